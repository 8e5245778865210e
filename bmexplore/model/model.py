"""A spin model at one temperature."""

import itertools
import logging
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from bmexplore.errors import InputError, cause_of
from bmexplore.kernels.jit import Array
from bmexplore.model.packings import pack
from bmexplore.model.terms import Polynomial, Terms, find_terms, number_rows, site_table, strongest

MAX_SPINS = 2**26
MAX_CELL_WIDTH = 8
#: Beyond this, β·J leaves too few digits for the differences that make up a remainder.
MAX_STRENGTH = 1e6
#: Errors take fourth powers of the energy, which must fit a double.
MAX_SCALE = 1e50

#: At this β·|J|, a satisfied term is left without a bond once in 20,000 sweeps.
_FROZEN = 5.0

Positions = tuple[int, ...]
Vartype = Literal["spin", "binary"]


@dataclass(frozen=True, eq=False)
class Model:
    """π ∝ e^(−βH), with H = `constant` − Σ J Π s over the named `terms`.

    `cells` are named tables of sites, one ordered row per cell, on which features are built.
    `order` sets the squared order parameter Σ_k (w_k · s)²: one row of weights w_k per component,
    or "overlap" for the squared overlap of two replicas. By default it is m².
    `shape` says how to lay the sites out in a picture. Samples carry the sites' `labels`, and
    for the `vartype` "binary" hold (1 + s)/2.

    `log_weight(s)`, if given, is opaque and is added to log π. `energy(s)` is then its part of H,
    by default −log_weight(s)/β.
    """

    n_spins: int
    beta: float
    terms: Mapping[str, Terms]
    cells: Mapping[str, Array] = field(default_factory=dict)
    order: Array | Literal["overlap"] | None = None
    shape: tuple[int, ...] | None = None
    constant: float = 0.0
    labels: Sequence[Hashable] | None = None
    vartype: Vartype = "spin"
    log_weight: Callable[[Array], float] | None = None
    energy: Callable[[Array], float] | None = None
    preferred_engine: Literal["general", "lattice"] | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not 1 <= self.n_spins <= MAX_SPINS:
            raise InputError(f"a model has 1 to {MAX_SPINS:,} spins, not {self.n_spins:,}")
        if not 1 / MAX_SCALE <= self.beta <= MAX_SCALE:
            raise InputError(
                f"beta must be positive, with it and T at most {MAX_SCALE:g}, not {self.beta:g}"
            )
        cells = {name: site_table(rows, f"the cells {name!r}") for name, rows in self.cells.items()}
        object.__setattr__(self, "cells", cells)
        tables = [*cells.items(), *((name, terms.sites) for name, terms in self.terms.items())]
        for name, table in tables:
            if table.max(initial=0) >= self.n_spins:
                raise InputError(f"{name!r} holds site {table.max()} of {self.n_spins} spins")
        for name, terms in self.terms.items():
            strength = self.beta * strongest(terms)
            if strength > MAX_STRENGTH:
                raise InputError(
                    f"beta times the {name} coupling is {strength:.3g}, "
                    f"past the limit of {MAX_STRENGTH:g}; raise T"
                )
        if self.energy is not None and self.log_weight is None:
            raise InputError("energy is unused without a log_weight")
        if self.labels is not None and len(self.labels) != self.n_spins:
            raise InputError(f"{len(self.labels)} labels do not name {self.n_spins} spins")
        if not abs(self.constant) <= MAX_SCALE:
            raise InputError(f"the constant is {self.constant}; the limit is {MAX_SCALE:g}")
        if isinstance(self.order, np.ndarray) and self.order.shape[1:] != (self.n_spins,):
            raise InputError(f"order must be shaped (k, {self.n_spins}), not {self.order.shape}")

    @cached_property
    def _polynomial(self) -> Polynomial:
        """−H."""
        return Polynomial(self.terms.values())

    @cached_property
    def _terms_in(self) -> dict[str, dict[Positions, str]]:
        return {}

    @property
    def has_odd_terms(self) -> bool:
        """Whether flipping all spins can change the energy, as it may if the weight is opaque."""
        odd = any(terms.order % 2 and terms.couplings.any() for terms in self._polynomial)
        return odd or self.log_weight is not None

    @cached_property
    def _has_couplings(self) -> bool:
        return any(map(strongest, self._polynomial))

    def couplings(self, sites: Array) -> Array:
        """The coupling J on each row of `sites`; 0 where the model has no such term."""
        return self._polynomial.couplings_on(sites)

    def terms_in(self, cell: str) -> dict[Positions, str]:
        """The terms inside the cells of this name: their positions in the cell, and their names."""
        cells = self.cells[cell]
        if cell not in self._terms_in:
            self._terms_in[cell] = {
                positions: name
                for name, terms in self.terms.items()
                for positions in itertools.combinations(range(cells.shape[1]), terms.order)
                if any(
                    (find_terms(terms, part.take(positions, axis=1)) >= 0).any()
                    for part in (cells[:1], cells)
                )
            }
        return dict(self._terms_in[cell])

    def packings(self, cell: str) -> list[Array]:
        """Full sets of these cells that share no link, such as black and white squares."""
        cells = self.cells[cell]
        links = [positions for positions in self.terms_in(cell) if len(positions) == 2]
        if not links:
            return [cells]
        pairs = np.sort(cells[:, links]).reshape(-1, 2)
        numbers, _ = number_rows(pairs.T)
        # Where cells differ in shape, positions that hold no link get a number of their own.
        linked = np.any([find_terms(terms, pairs) >= 0 for terms in self.terms.values()], axis=0)
        numbers = np.where(linked, numbers, len(pairs) + np.arange(len(pairs)))
        return [cells[mask] for mask in pack(numbers.reshape(len(cells), -1))]


def warn_if_frozen(model: Model) -> bool:
    sizes = [np.abs(t.couplings[:: 1 + len(t.sites) // 10_000]) for t in model._polynomial]
    sizes = [each[each > 0] for each in sizes if each.any()]
    scale = max(map(np.median, sizes), default=0.0)
    if frozen := bool(model.beta * scale > _FROZEN):
        logging.getLogger("bmexplore").warning(
            "warning: beta times the typical coupling is %.3g, so the model is all but frozen "
            "at T = %.6g; its couplings are of the size of T = %.2g",
            *(model.beta * scale, 1 / model.beta, scale),
        )
    return frozen


def negative_energy(model: Model) -> Polynomial:
    """−H as a polynomial."""
    return model._polynomial


def has_couplings(model: Model) -> bool:
    return model._has_couplings


def log_weights(model: Model, states: Array) -> Array:
    """log π, up to a constant, of each row of `states`."""
    values = np.zeros(len(states))
    if model._has_couplings:
        values = model.beta * model._polynomial.evaluate(np.ascontiguousarray(states.T))
    if model.log_weight is not None:
        values += [_called(model.log_weight, "log_weight", spins) for spins in states]
    return values


def opaque_energies(model: Model, states: Array) -> Array:
    """The opaque part of H. A state that a rejection repeats is not worked out anew."""
    if model.log_weight is None:
        return np.zeros(len(states))
    name, function = ("energy", model.energy) if model.energy else ("log_weight", model.log_weight)
    new = np.append(True, (states[1:] != states[:-1]).any(axis=1))
    values = np.array([_called(function, name, spins) for spins in states[new]])[new.cumsum() - 1]
    return values if model.energy else -values / model.beta


def _called(function: Callable[[Array], float], name: str, spins: Array) -> float:
    try:
        value = float(function(spins.astype(np.int64)))  # a copy, in which sums cannot overflow
    except Exception as error:
        raise InputError(f"the model's {name}: {cause_of(error)}") from error
    if not math.isfinite(value):
        state = "".join("+" if spin > 0 else "-" for spin in spins[:64]) + "..." * (len(spins) > 64)
        raise InputError(f"the model's {name} is {value} for the state {state}; it must be finite")
    return value
