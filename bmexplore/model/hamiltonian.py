"""A user's own energy function, with their labels, variable type and sign."""

import functools
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model import objects
from bmexplore.model.cells import find_cells
from bmexplore.model.listing import CONVENTIONS, Listing, in_spins, settle_convention, summed
from bmexplore.model.model import Model, Vartype
from bmexplore.model.readers import read_listing

_NAMES = {1: "field", 2: "link", 3: "triplet", 4: "quartet"}
_PIECE_SITES, _WHOLE_SITES = 12, 16


class Hamiltonian:
    """H as a polynomial in labelled variables. Make one with a `from_` method.

    It is a target for any command, with the parameter `T` or `beta`. `str()` says what was read.
    """

    def __init__(self, listing: Listing, source: str = "") -> None:
        convention, given = CONVENTIONS[listing.convention], summed(listing)
        spins, constant = in_spins(given, convention)
        self.labels: tuple[Hashable, ...] = tuple(listing.labels)
        self.vartype: Vartype = convention.vartype
        #: 1 for what describes a distribution, such as a Boltzmann machine; else None.
        self.temperature = listing.temperature
        self._constant, self._polynomial = constant + listing.constant, spins
        self._terms = {_NAMES.get(each.order, f"order-{each.order}"): each for each in spins}
        orders = [f"{len(t.sites):,} of order {t.order}" for t in given if len(t.sites)]
        self._text = "; ".join(
            [
                f"{source}{len(self.labels):,} variables",
                f"terms: {', '.join(orders) or 'none'}",
                f"{convention.formula} ({listing.convention})",
                *[f"a constant {listing.constant:.9g} is added"] * bool(listing.constant),
                *listing.notes,
            ]
        )

    @staticmethod
    def from_terms(terms: Any, convention: str | None = None) -> "Hamiltonian":
        """From a dict such as `{("a", "b"): 1.0, "a": 0.5, (): 3.0}`, or from arrays.

        Arrays are a pair `(sites, weights)` with a row of sites per term, or a list of such pairs.
        """
        convention = settle_convention(convention)
        if isinstance(terms, Mapping):
            return Hamiltonian(objects.of_terms(terms.items(), convention))
        parts = terms if isinstance(terms, list) else [terms]
        if not all(isinstance(part, tuple) and len(part) == 2 for part in parts):
            raise InputError("terms must be a dict, a tuple (sites, weights), or a list of those")
        return Hamiltonian(objects.of_arrays(parts, convention))

    @staticmethod
    def from_boltzmann(
        weights: Any,
        biases: ArrayLike | None = None,
        hidden_biases: ArrayLike | None = None,
        *,
        vartype: Vartype,
        labels: Sequence[Hashable] | None = None,
    ) -> "Hamiltonian":
        """H = −Σ_{i<j} W_ij x_i x_j − Σ b_i x_i, for a symmetric or triangular W, dense or sparse.

        With `hidden_biases`, W is (visible, hidden), and the hidden units follow the visible ones.
        """
        return Hamiltonian(objects.of_boltzmann(weights, biases, hidden_biases, vartype, labels))

    @staticmethod
    def from_networkx(
        graph: Any, convention: str | None = None, *, weight: str = "weight", field: str = "field"
    ) -> "Hamiltonian":
        """`weight` and `field` name attributes of edges and nodes. Bare edges have weight 1."""
        return Hamiltonian(objects.of_graph(graph, settle_convention(convention), weight, field))

    @staticmethod
    def from_dimod(model: Any) -> "Hamiltonian":
        """From a BinaryQuadraticModel or a BinaryPolynomial."""
        return Hamiltonian(objects.of_dimod(model))

    @staticmethod
    def from_file(path: str | os.PathLike[str], convention: str | None = None) -> "Hamiltonian":
        """From a file of terms, a NumPy matrix or a UAI file. Some declare their convention."""
        try:
            status = os.stat(path)
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            return _read(Path(path), convention, version)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def __repr__(self) -> str:
        return self._text

    def energy(self, states: ArrayLike) -> Array:
        """H of each state. The last axis holds the variables, in the order of `labels`."""
        values, low = np.asarray(states), -1 if self.vartype == "spin" else 0
        if values.shape[-1:] != (len(self.labels),) or not np.isin(values, (low, 1)).all():
            raise InputError(f"a state is {len(self.labels)} values, each {low} or 1")
        spins = np.where(values == 1, np.int8(1), np.int8(-1)).reshape(-1, len(self.labels))
        total = self._polynomial.evaluate(np.ascontiguousarray(spins.T))
        return (self._constant - total).reshape(values.shape[:-1])

    def model(self, beta: float) -> Model:
        """As a model in spins, with the cells that its graph has."""
        return Model(
            len(self.labels),
            beta,
            self._terms,
            self._cells,
            order="overlap",
            constant=self._constant,
            labels=self.labels,
            vartype=self.vartype,
        )

    def piece(self) -> "Hamiltonian":
        """Itself if it is small; else the terms among a dozen neighbouring sites, for `verify`."""
        if len(self.labels) <= _WHOLE_SITES:
            return self
        tables = [*self._cells.values(), *(each.sites for each in reversed(self._terms.values()))]
        inside = _neighbourhood(tables, len(self.labels))
        number = np.cumsum(inside) - 1
        parts = [
            (number[each.sites[rows]], each.couplings[rows])
            for each in self._polynomial
            for rows in [inside[each.sites].all(axis=1)]
        ]
        labels = [self.labels[site] for site in np.flatnonzero(inside)]
        return Hamiltonian(Listing(labels, parts, "physics", temperature=self.temperature))

    @functools.cached_property
    def _cells(self) -> dict[str, Array]:
        return find_cells(self._terms, len(self.labels))


@functools.lru_cache(maxsize=2)
def _read(path: Path, convention: str | None, version: object) -> Hamiltonian:
    """A command builds its model many times."""
    return Hamiltonian(read_listing(path, convention), f"{path.name}: ")


def _neighbourhood(tables: Sequence[Array], n_sites: int) -> Array:
    """A row of each table, and then whichever rows add the fewest sites, while there is room."""
    inside = np.zeros(n_sites, bool)

    def add(table: Array, grow: bool) -> None:
        missing = (~inside[table]).sum(axis=1)
        row = np.where(grow & (missing == 0), n_sites, missing).argmin()
        if inside.sum() + missing[row] <= _PIECE_SITES:
            inside[table[row]] = True

    for table in tables:
        add(table, grow=False)
    for table in [*tables] * _PIECE_SITES:
        if inside.sum() < _PIECE_SITES:
            add(table, grow=True)
    inside[0] |= not inside.any()
    return inside
