"""Listings from Python objects. networkx and dimod are used without being imported."""

import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from bmexplore.errors import InputError, unknown
from bmexplore.kernels.jit import Array
from bmexplore.model.conventions import CONVENTION_OF_DIMOD_VARTYPE, CONVENTIONS
from bmexplore.model.listing import Listing, Part, require_few_terms

#: Text that spells a whole term, such as "(0, 1)", "[0, 1]", "a,b" or "0 1".
_SPELT_TERM = re.compile(r"\(.*\)|\[.*\]|\w+(\s*,\s*\w+)+|[0-9]+([\s;]+[0-9]+)+")


def real_numbers(values: Any, what: str) -> Array:
    """Return `values` as an array of floats. `what` names them if they are not real numbers."""
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":  # Bools, integers, floats and Python objects can do.
            raise TypeError(f"they are {array.dtype}")
        return array.astype(float, copy=False)
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"{what} must be real numbers: {error}") from None


def listing_of_dict(terms: Mapping[Any, Any], convention: str) -> Listing:
    """Return the listing of a dict whose keys are tuples of labels, or single labels."""
    _refuse_keys_that_spell_terms(terms)
    return listing_of_items(terms.items(), convention)


def _refuse_keys_that_spell_terms(terms: Mapping[Any, Any]) -> None:
    """JSON turns the key (0, 1) into "(0, 1)", which would be read as a field on a new site."""
    suspects = [key for key in terms if isinstance(key, str) and _SPELT_TERM.fullmatch(key.strip())]
    if not suspects:
        return
    known_labels: set[Hashable] = set()
    for key in terms:
        if isinstance(key, tuple | frozenset):
            known_labels.update(key)
    for key in suspects:
        if key not in known_labels:
            raise InputError(
                f"the key {key!r} is text, but looks like a term; write the term as a tuple, or "
                f"read a JSON file with from_file. If it is one site's label, write ({key!r},)"
            )


def listing_of_items(
    items: Iterable[tuple[Any, Any]],
    convention: str,
    constant: float = 0.0,
    labels: Sequence[Hashable] | None = None,
) -> Listing:
    """Return the listing of (key, weight) items. A key is a tuple of labels, or one label.

    The weight of the empty tuple is added to `constant`.
    """
    sites_by_order: dict[int, list[Hashable]] = defaultdict(list)
    weights_by_order: dict[int, list[Any]] = defaultdict(list)
    for key, weight in items:
        sites = key if isinstance(key, tuple | frozenset) else (key,)
        sites_by_order[len(sites)].extend(sites)
        weights_by_order[len(sites)].append(weight)
    constant += real_numbers(weights_by_order.pop(0, []), "weights").sum()
    arrays = []
    for order, weights in weights_by_order.items():
        # np.array would unpack the labels that are tuples themselves, and np.fromiter does not.
        table = np.fromiter(sites_by_order[order], object).reshape(-1, order)
        arrays.append((table, weights))
    return listing_of_arrays(arrays, convention, constant, labels)


def listing_of_arrays(
    arrays: Sequence[tuple[Any, Any]],
    convention: str,
    constant: float = 0.0,
    labels: Sequence[Hashable] | None = None,
) -> Listing:
    """Return the listing of (sites, weights) pairs, where `sites` has a row of labels per term.

    The variables are `labels`, or else the labels in the tables, sorted if they can be.
    """
    labelled_parts = [_checked_part(sites, weights) for sites, weights in arrays]
    require_few_terms(sum(len(part.sites) for part in labelled_parts))
    codes_by_part = []
    labels_by_part = []
    for part in labelled_parts:
        flat_codes, distinct_labels = pd.factorize(part.sites.ravel())
        if (flat_codes < 0).any():
            raise InputError("a site's label is None or NaN")
        codes_by_part.append(flat_codes.reshape(part.sites.shape))
        labels_by_part.append(distinct_labels.tolist())

    if labels is None:
        labels = _sorted_union(labels_by_part)
    index_of = {label: index for index, label in enumerate(labels)}
    parts = []
    for part, codes, own_labels in zip(labelled_parts, codes_by_part, labels_by_part, strict=True):
        index_of_code = np.array([index_of[label] for label in own_labels], int)
        parts.append(Part(index_of_code[codes], part.weights))
    listing = Listing(labels, parts, convention, constant)
    refuse_squared_spins(listing)
    return listing


def _checked_part(sites: Any, weights: Any) -> Part:
    """Return a part whose sites are still labels, with a row and a weight for each term."""
    try:
        table = np.asarray(sites)
    except ValueError:
        raise InputError(
            "the rows of sites differ in length; give one pair (sites, weights) for each order"
        ) from None
    values = real_numbers(weights, "weights")
    is_table = table.ndim == 1 or (table.ndim == 2 and table.shape[1] > 0)
    if not is_table or values.shape not in ((), table.shape[:1]):
        raise InputError(
            f"sites shaped {table.shape} and weights shaped {values.shape} do not fit: "
            "give a row of sites and a weight for each term"
        )
    if len(table) == 0:
        return Part(np.empty((0, 1), int), np.empty(0))
    return Part(table.reshape(len(table), -1), np.broadcast_to(values, len(table)))


def _sorted_union(label_lists: Iterable[list[Any]]) -> list[Hashable]:
    union: dict[Any, None] = {}
    for labels in label_lists:
        union.update(dict.fromkeys(labels))
    try:
        return sorted(union)
    except TypeError:  # Labels that have no order stay as they came.
        return list(union)


def refuse_squared_spins(listing: Listing) -> None:
    """Refuse a term (i, i) of spins. Some programs mean a field by it, and others s² = 1."""
    if CONVENTIONS[listing.convention].vartype != "spin":
        return
    for part in listing.parts:
        if part.sites.shape[1] < 2:
            continue
        is_ambiguous = (part.sites == part.sites[:, :1]).all(axis=1) & (part.weights != 0)
        if is_ambiguous.any():
            sites = part.sites[is_ambiguous.argmax()]
            raise InputError(
                f"{listing.name_of_term(sites)} repeats a site, which could mean a field or "
                "s² = 1; give a field as a term of one site, and a constant as the term ()"
            )


def listing_of_graph(graph: Any, convention: str, weight: str, field: str) -> Listing:
    """Return the listing of a networkx graph. `weight` and `field` name its attributes."""
    edges = list(graph.edges(data=weight))
    unweighted = [(a, b) for a, b, value in edges if value is None]
    if unweighted:
        if len(unweighted) < len(edges):
            raise InputError(f"the edge {unweighted[0]} has no {weight!r}, though others have")
        attributes: set[str] = set()
        for _, _, data in graph.edges(data=True):
            attributes.update(str(key) for key in data)
        if attributes:
            raise InputError(unknown("edge attribute", weight, attributes))

    items: list[tuple[Any, Any]] = []
    for a, b, value in edges:
        items.append(((a, b), 1.0 if value is None else value))
    for node, value in graph.nodes(data=field):
        if value is not None:
            items.append(((node,), value))
    return listing_of_items(items, convention, labels=list(graph.nodes))


def listing_of_dimod_model(model: Any) -> Listing:
    """Return the listing of a dimod BinaryQuadraticModel or BinaryPolynomial."""
    vartype = getattr(getattr(model, "vartype", None), "name", None)
    if vartype not in CONVENTION_OF_DIMOD_VARTYPE:
        raise InputError(
            f"a {type(model).__name__} is not a dimod binary quadratic model or binary polynomial"
        )
    convention = CONVENTION_OF_DIMOD_VARTYPE[vartype]
    if isinstance(model, Mapping):  # A BinaryPolynomial maps sets of labels to weights.
        return listing_of_items(model.items(), convention)
    labels = list(model.variables)
    fields, (heads, tails, weights), offset = model.to_numpy_vectors(labels)
    parts = [
        Part(np.stack([heads, tails], axis=1).astype(int), real_numbers(weights, "weights")),
        Part.of_fields(real_numbers(fields, "weights")),
    ]
    return Listing(labels, parts, convention, float(offset))
