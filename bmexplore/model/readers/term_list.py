"""Rows of sites and a weight; dimod's COO and qbsolv's format are of this form.

Almost any row reads as some term. So what is more likely a slip, such as a lost weight or a title
that ends in a number, is refused with its line.
"""

import re
from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.listing import Listing, settle_convention
from bmexplore.model.readers.preamble import Preamble, read_preamble
from bmexplore.model.readers.rows import NUMBER, Rows, split_rows

#: As numpy and spreadsheets write whole numbers, too. 007 is text.
_INTEGER = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_DECIMAL = re.compile(r"-?(0|[1-9][0-9]{0,14})[.,][0-9]+([eE][-+][0-9]{1,2})?")
_THOUSANDS = re.compile(r"[-+−]?[1-9][0-9]{0,2},[0-9]{3}")
_SPLICED = re.compile(r"[0-9]+([\s,;]+[0-9]+)+")
_TO_PYTHON = str.maketrans(",−", ".-")
_FIELD_HINT = "write a field as `i i w`"


def read_term_list(text: str, convention: str | None) -> Listing:
    rows = split_rows(text)
    top = read_preamble(rows)
    if top.start == len(rows):
        raise InputError("it holds no terms; each row should be sites and then a weight")
    body = _Body(rows, top.start)
    body.refuse_slips(introduced=top.start > 0)
    _check_counts(rows, top, body)
    roles = dict.fromkeys(top.titles, "a title or header")
    roles |= {row: "the counts" for row in (top.count_line, top.program_line) if row is not None}
    notes = [f"line {rows.lines[row]} is {role}" for row, role in sorted(roles.items())]
    notes += [f"comment lines: {len(rows.comments):,}"] * bool(rows.comments)
    convention = settle_convention(convention, top.declared)
    return Listing(body.labels, body.parts(), convention, notes=notes)


class _Body:
    """The rows of terms. `sites` holds them all, end to end, as indices into `labels`."""

    def __init__(self, rows: Rows, start: int) -> None:
        self._rows, self._start, self.orders = rows, start, rows.lengths[start:] - 1
        self._texts = rows.cells[rows.ends[start:] - 1]
        self.weights = self._weights()
        self._refuse(self.orders == 0, "a term is at least one site and then a weight")
        is_site = np.arange(len(rows.cells)) >= rows.ends[start] - rows.lengths[start]
        is_site[rows.ends - 1] = False
        codes, self._names = pd.factorize(rows.cells[is_site])
        self.labels, numbers = _labels(self._names)
        self._codes, self.sites, self._ends = codes, numbers[codes], np.cumsum(self.orders)

    def parts(self) -> list[tuple[Array, Array]]:
        return [
            (self.sites[self._ends[rows, None] + np.arange(-order, 0)], self.weights[rows])
            for order in np.flatnonzero(np.bincount(self.orders))
            for rows in [self.orders == order]
        ]

    def _refuse(self, wrong: Array | Sequence[bool], cause: str) -> None:
        for row in np.flatnonzero(wrong)[:1]:
            raise self._rows.fault(self._start + row, cause)

    def _weights(self) -> Array:
        codes, texts = pd.factorize(self._texts)
        is_number = np.array([NUMBER.fullmatch(text) is not None for text in texts])
        self._refuse(~is_number[codes], "it does not end in a weight that is a finite number")
        commas, joined = [text for text in texts if "," in text], "\n".join(texts)
        if commas and "." in joined:
            self._refuse(
                ["," in text for text in self._texts],
                "its weight has a comma, and others have a decimal point",
            )
        if commas and self._rows.separator != ";" and all(map(_THOUSANDS.fullmatch, commas)):
            self._refuse(
                ["," in text for text in self._texts],
                "its comma could mark decimals or thousands; use a point for decimals alone",
            )
        weights = np.array(joined.translate(_TO_PYTHON).split("\n"), float)[codes]
        self._refuse(np.isinf(weights), "its weight is too large")
        return weights

    def refuse_slips(self, introduced: bool) -> None:
        """`introduced` says that a header or a count line stands above the first row."""
        self._refuse_matrix()
        self._refuse_lost_weights()
        if not isinstance(self.labels[0], int):
            self._refuse_strays(introduced)

    def _any_site(self, flagged: Sequence[bool] | Array) -> Array:
        """For each row, whether one of its sites has a flagged name."""
        return np.logical_or.reduceat(np.array(flagged)[self._codes], self._ends - self.orders)

    def _refuse_matrix(self) -> None:
        size = len(self.orders)
        if size > 2 and (self.orders == size - 1).all() and all(map(NUMBER.fullmatch, self._names)):
            names = np.array([name.translate(_TO_PYTHON) for name in self._names], float)
            matrix = np.column_stack([names[self._codes].reshape(size, -1), self.weights])
            shaped = (matrix == matrix.T).all() or not np.tril(matrix, -1).any()
            if shaped and (size > 3 or not matrix.diagonal().any()):
                raise InputError("it looks like a matrix, not a list of terms; use numpy.save")

    def _refuse_lost_weights(self) -> None:
        short, reach = self.orders < self.orders.max(), self._rows.reach[self._start :]
        bare = not short.any() and self.orders[0] == 1 and len(short) > 1
        if not (short.any() or bare):
            return
        is_site = pd.Index(self._texts).isin(self._names)
        if bare and 2 * is_site.sum() >= len(short) and len(set(self._codes)) < len(short):
            raise InputError(f"it looks like edges without weights; add them, or {_FIELD_HINT}")
        doubtful = short & is_site & (reach < reach.max())
        if short.sum() > 1 or len(short) < 10:
            padded = (len(self._rows.columns(self._start + row)) for row in doubtful.nonzero()[0])
            doubtful[doubtful] = [width >= reach.max() for width in padded]
        self._refuse(doubtful, "its weight may be missing; if not, write it with a decimal point")

    def _refuse_strays(self, introduced: bool) -> None:
        integers = np.array([_INTEGER.fullmatch(name) is not None for name in self._names])
        numbers = np.array([NUMBER.fullmatch(name) is not None for name in self._names])
        fractions = np.array([any(mark in name for mark in ".,") for name in self._names])
        if numbers.all() and integers.any():
            self._refuse(
                self._any_site(fractions), "a site is a fraction; the one weight must come last"
            )
        if integers.any():
            spliced = [_SPLICED.fullmatch(name) is not None for name in self._names]
            self._refuse(self._any_site(spliced), "it is separated otherwise than the other rows")
        if len(self.orders) < 3:
            return
        alone = self._any_site(~numbers & (np.bincount(self._codes) == 1))
        worded = self._any_site(~numbers)
        unshared = ~self._any_site(np.bincount(self._codes) > 1)
        unlike = np.bincount(self.orders)[self.orders] == 1
        odd = alone & ((worded.sum() <= 2 < 2 * (~worded).sum()) | (unshared & unlike))
        odd[1 - introduced : -1] = False
        self._refuse(odd, "it could be a term or a remark; begin a remark with #")


def _labels(names: Array) -> tuple[Sequence[Hashable], Array]:
    """The labels in order, integers if all are, and the place of each name among them."""
    values: Array = names
    if all(map(_INTEGER.fullmatch, names)):
        values = names.astype(np.int64)
    elif all(_INTEGER.fullmatch(name) or _DECIMAL.fullmatch(name) for name in names):
        floats = np.array([name.translate(_TO_PYTHON) for name in names], float)
        whole = (floats == floats.round()) & (np.abs(floats) < 2**53)
        values = floats.astype(np.int64) if whole.all() else names
    places, labels = pd.factorize(values, sort=True)
    return labels.tolist(), places


def _check_counts(rows: Rows, top: Preamble, body: _Body) -> None:
    n_labels, n_rows = len(body.labels), len(body.orders)
    if top.count_line is not None:
        stated = [*map(int, " ".join(rows[top.count_line]).split())]
        if stated != [n_labels, n_rows][: len(stated)]:
            raise rows.fault(
                top.count_line,
                f"as a count line it disagrees with the {n_labels:,} variables and {n_rows:,} rows "
                f"below. Give a variable with no terms a zero field, and {_FIELD_HINT}",
            )
    if top.program_line is not None:
        most, *stated = map(int, " ".join(rows[top.program_line]).split()[3:])
        linear = sum(int((sites == sites[:, :1]).all(axis=1).sum()) for sites, _ in body.parts())
        if stated != [linear, n_rows - linear] or n_labels > most:
            raise rows.fault(
                top.program_line,
                f"it disagrees with the {n_labels:,} variables, {linear:,} linear terms and "
                f"{n_rows - linear:,} pairs below",
            )
