"""A JSON or Python dict from terms to weights, such as `{"(0, 1)": 0.5}` or `{(0, 1): 0.5}`."""

import re
from collections.abc import Hashable
from typing import Any

from bmexplore.errors import InputError
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.documents import as_label, parse_dict, parse_literal
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.listing import Listing, require_few_terms
from bmexplore.model.objects import listing_of_items

_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
#: A key that begins with a bracket, or with a word and a comma, was meant as a tuple.
_START_OF_TUPLE = re.compile(r"[(\[]|\w+\s*,")


def read_term_dict(file: ModelFile) -> Listing:
    """Return the listing of a dict of terms. The weight of the key `()` is added to H."""
    document = parse_dict(file.text)
    require_few_terms(len(document))
    weights = [_weight(key, value) for key, value in document.items()]

    # The tuples come first, because their labels say what a bare key such as "0" refers to.
    tuples = [_as_tuple(key) for key in document]
    labels: set[Hashable] = set()
    for sites in tuples:
        labels.update(sites or ())
    terms = []
    for key, sites in zip(document, tuples, strict=True):
        is_label_of_other_term = isinstance(key, str) and key in labels
        if sites is None or is_label_of_other_term:
            sites = _field_on(key, labels, is_trusted=file.form == "terms")
        terms.append(sites)
    return listing_of_items(zip(terms, weights, strict=True), settle_convention(file.convention))


def _weight(key: Any, value: Any) -> float:
    """Return a weight, which may be written as a number or as text."""
    if isinstance(value, int | float | str) and not isinstance(value, bool):
        try:
            return float(value)
        except (ValueError, OverflowError):
            pass
    raise InputError(
        f"the value of the key {key!r:.60} is {value!r:.40}, which is no number; a dict must map "
        'terms to weights, as in {"(0, 1)": 0.5}, unless it is a dimod model or bqpjson'
    )


def _as_tuple(key: Any) -> tuple[Hashable, ...] | None:
    """Return the labels of a key that is a tuple or spells one, and None for any other key."""
    value = parse_literal(key.strip()) if isinstance(key, str) else key
    return as_label(value) if isinstance(value, tuple | list) else None


def _field_on(key: Any, labels: set[Hashable], is_trusted: bool) -> tuple[Hashable, ...]:
    """Return the term of a key that is one label. `labels` are those of the other terms.

    `is_trusted` says that the user has set `form`, and so vouches for labels that no tuple has.
    """
    if not isinstance(key, str) or key in labels:
        return (key,)
    bare = key.strip().removeprefix("(").removesuffix(")")
    if _INTEGER.fullmatch(bare):
        return (int(bare),)
    if is_trusted and not _START_OF_TUPLE.match(key):
        return (key,)
    raise InputError(
        f"the key {key!r:.60} is neither a tuple, such as \"(0, 1)\" or \"('a', 'b')\", nor a "
        'label in one; write a constant as "()". If it is a label of its own, set form to terms'
    )
