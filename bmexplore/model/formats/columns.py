"""Turning the cells of rows into weights and labels.

A large file repeats the same few texts, so each distinct text is examined only once.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bmexplore.kernels.jit import Array
from bmexplore.model.formats.rows import NUMBER, Rows

#: An integer label. 007 is text, because turning it into 7 could merge two labels.
INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
#: numpy and spreadsheets also write whole numbers as 7.0 or 7.000e+00.
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})[.,][0-9]+([eE][-+][0-9]{1,2})?")
_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2},[0-9]{3}")
_TO_PYTHON = str.maketrans(",−", ".-")


@dataclass(frozen=True, eq=False)
class Sites:
    """The cells that name sites, with the labels that they stand for."""

    #: The distinct texts in the cells, and for each cell the index of its text.
    texts: Array
    text_indices: Array
    #: The sorted labels, and for each cell the index of its label.
    labels: list[Hashable]
    indices: Array

    @property
    def are_integers(self) -> bool:
        """Whether the labels are integers. Otherwise all of them are text."""
        return isinstance(self.labels[0], int)


def matches(pattern: re.Pattern[str], texts: Array) -> Array:
    """Return, for each text, whether all of it matches the pattern."""
    return np.array([pattern.fullmatch(text) is not None for text in texts], bool)


def to_floats(numbers: Array) -> Array:
    """Return the values of texts that match `NUMBER`."""
    return np.array("\n".join(numbers).translate(_TO_PYTHON).split("\n"), float)


def parse_weights(rows: Rows, cells: Array, not_a_number: str) -> Array:
    """Return the numbers in `cells`, which has one cell or one row of cells for each of `rows`.

    `not_a_number` is the cause to give for a row with anything else in it.
    """
    flat_codes, texts = pd.factorize(cells.ravel())
    codes = flat_codes.reshape(cells.shape)
    rows.refuse(~matches(NUMBER, texts)[codes], not_a_number)
    has_comma = np.array(["," in text for text in texts])
    if has_comma.any():
        if any("." in text for text in texts):
            rows.refuse(has_comma[codes], "its weight has a comma, and others have a decimal point")
        # Semicolons separate cells only where the comma is the decimal mark.
        if rows.separator != ";" and matches(_THOUSANDS, texts[has_comma]).all():
            rows.refuse(
                has_comma[codes],
                "its comma could mark decimals or thousands; use a point for decimals alone",
            )
    weights = to_floats(texts)[codes]
    rows.refuse(np.isinf(weights), "its weight is too large")
    return weights


def parse_sites(cells: Array) -> Sites:
    """Return the labels in a flat array of cells. They are integers if all of them can be."""
    text_indices, texts = pd.factorize(cells)
    label_of_text, labels = pd.factorize(as_integers_if_possible(texts), sort=True)
    return Sites(texts, text_indices, labels.tolist(), label_of_text[text_indices])


def as_integers_if_possible(texts: Array) -> Array:
    """Return the texts as integers if all of them are whole numbers, and otherwise unchanged."""
    is_integer = matches(INTEGER, texts)
    if is_integer.all():
        return texts.astype(np.int64)
    if not matches(_DECIMAL, texts[~is_integer]).all():
        return texts
    values = to_floats(texts)
    is_whole = (values == values.round()) & (np.abs(values) < 2**53)
    return values.astype(np.int64) if is_whole.all() else texts


def are_natural_numbers(values: Array) -> bool:
    """Return whether all values are 0, 1, 2, ..., as the numbers of sites usually are."""
    return bool(((values >= 0) & (values == values.round())).all())


def are_consecutive(labels: Array) -> bool:
    """Return whether sorted and distinct whole numbers have no gap."""
    return bool(labels[-1] - labels[0] == len(labels) - 1)
