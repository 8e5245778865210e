"""A spin model at one temperature."""

import itertools
import logging
import math
import operator
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, get_args

import numpy as np

from bmexplore.errors import InputError, cause_of, unknown
from bmexplore.kernels.jit import Array
from bmexplore.model.deferred_cells import DeferredCells
from bmexplore.model.estimators import Estimators
from bmexplore.model.layout import Layout, find_layout
from bmexplore.model.orbits import find_exact_symmetries, orbits_under
from bmexplore.model.packings import pack
from bmexplore.model.symmetries import checked_symmetries
from bmexplore.model.table_expansion import split_tables
from bmexplore.model.tables import (
    Tables,
    flat_energies,
    forbids_states,
    largest_energy,
    lowest_excitations,
    summed_energies,
)
from bmexplore.model.terms import Polynomial, Terms, find_terms, number_rows, site_table, strongest
from bmexplore.model.values import SITE_VALUES, SiteValues, Vartype, checked_values, checked_vectors

MAX_SPINS = 2**26
MAX_CELL_WIDTH = 8
#: The limit on β·|J|. Beyond it, too few digits are left for the differences in a remainder.
MAX_STRENGTH = 1e6
#: The limit on energies and temperatures. Errors need the energy's fourth power to fit a double.
MAX_SCALE = 1e50

#: At this β·|J|, a satisfied term is left without a bond only once in 20,000 sweeps.
_FROZEN_STRENGTH = 5.0
#: The typical coupling is the median of about this many terms of each order.
_SAMPLED_TERMS = 10_000
_SPINS_SHOWN = 64

EngineName = Literal["general", "lattice", "matrix"]
_ENGINES = get_args(EngineName)

#: Places within a cell, such as (0, 1) for the link between a plaquette's first two sites.
Positions = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Model:
    """A spin model at one temperature, whose states have the distribution π ∝ e^(−βH).

    The Hamiltonian is H = `constant` − Σ J Π s, where the sum runs over the `terms`. The energies
    of any `tables` are added to H.

    Args:
        n_spins: The number of sites. They are numbered from 0.
        beta: The inverse temperature.
        terms: The terms of H, in named groups such as "link" and "field".
        cells: A dict from names, such as "plaquette", to arrays with one row of sites for each
            cell. Feature sets put their hidden units on cells. If a model of two values names no
            cells, its `tables` of three or more sites serve as cells.
        order: The order parameter. An array has one row of weights w for each component w · s.
            "overlap" means the overlap of two replicas, and None the magnetisation per spin.
        shape: The shape of the array in which pictures show the sites, such as (L, L).
        constant: A number that is added to H.
        labels: The user's names of the sites, which samples carry.
        vartype: "binary" if samples should hold x = (1 + s)/2 in place of the spins s.
        log_weight: An opaque weight: any finite function of the spins, which is added to log π.
        energy: The opaque weight's part of H. By default it is −log_weight(s)/β.
        preferred_engine: "general", "lattice" or "matrix", to run the built-in moves on that engine
            wherever it can run them. By default each move runs on the cheapest engine.
        tables: More terms of H, in named groups of tables, which may forbid states. In a model of
            two values, the finite energies of the group NAME move into `constant` and into the
            `terms` NAME-1, NAME-2 and so on. Only the forbidden states then stay in `tables`.
        values: The values that a site takes, if they are more than two: up to 16 integers, such as
            (−1, 0, 1). All of H is then in `tables`, and a move sees each site's index in `values`.
        draw_start: A function that takes a NumPy generator and returns an allowed state, in the
            user's values. Its states should differ as widely as the allowed states do. A model
            with forbidden states gives it if a start is hard to find.
        symmetries: For a model of more than two `values`, permutations of the values that change
            no interaction between sites. Each is a list of indices into `values`. Cluster updates
            use the permutations that are their own inverse as reflections. If they need more
            reflections, they find them from the tables.
        value_vectors: For a model of more than two `values`, an array with a vector for each value.
            The vector replaces the spin s in the magnetisation and in `order`. By default the
            vectors point to the corners of a regular simplex, as suits a Potts model.
        estimators: What is measured in place of the classical averages, if the spins stand for
            another system, such as a quantum model.

    Raises:
        InputError: If an argument is past a limit, or the arguments do not fit together.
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
    preferred_engine: EngineName | None = field(default=None, kw_only=True)
    tables: Mapping[str, Tables] = field(default_factory=dict, kw_only=True)
    values: Sequence[int] | None = field(default=None, kw_only=True)
    draw_start: Callable[[np.random.Generator], Array] | None = field(default=None, kw_only=True)
    symmetries: Sequence[Sequence[int]] | None = field(default=None, kw_only=True)
    value_vectors: Array | None = field(default=None, kw_only=True)
    estimators: Estimators | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if not 1 <= self.n_spins <= MAX_SPINS:
            raise InputError(f"a model has 1 to {MAX_SPINS:,} spins, not {self.n_spins:,}")
        # The lattice engine shifts bits by this number, which a NumPy integer would overflow.
        object.__setattr__(self, "n_spins", operator.index(self.n_spins))
        if not 1 / MAX_SCALE <= self.beta <= MAX_SCALE:
            raise InputError(
                f"beta must be positive, with it and T at most {MAX_SCALE:g}, not {self.beta:g}"
            )
        if not isinstance(self.cells, DeferredCells):
            self._check_cells()
        self._check_values()
        self._check_tables()
        if self.symmetries is not None:
            symmetries = checked_symmetries(self.symmetries, self.tables, self.n_values)
            object.__setattr__(self, "symmetries", symmetries)
        if self.tables and self.n_values == 2:
            self._move_energies_into_terms()
        for name, terms in self.terms.items():
            self._check_sites(name, terms.sites)
            self._check_strength(name, terms)
        self._check_optional_fields()
        self._check_estimators()

    def _check_cells(self) -> None:
        cells = {name: site_table(rows, f"the cells {name!r}") for name, rows in self.cells.items()}
        object.__setattr__(self, "cells", cells)  # the way to set a field of a frozen dataclass
        for name, table in cells.items():
            self._check_sites(name, table)

    def _check_values(self) -> None:
        if self.values is None:
            return
        values = checked_values(self.values)
        if len(values) == 2:
            object.__setattr__(self, "vartype", "binary" if values == (0, 1) else "spin")
            object.__setattr__(self, "values", None)
            return
        object.__setattr__(self, "values", values)
        if self.terms or self.log_weight is not None:
            raise InputError(
                f"terms and log_weight are functions of spins; a model of {len(values)} values "
                "gives all of H as tables"
            )
        if isinstance(self.estimators, Estimators) and self.estimators.sums:
            raise InputError(f"the estimators' sums are of spins, not of {len(values)} values")

    def _check_tables(self) -> None:
        if not isinstance(self.tables, Mapping):
            raise InputError('tables must be a dict from names to Tables, such as {"link": tables}')
        for name, tables in self.tables.items():
            if not isinstance(tables, Tables):
                raise InputError(f"the tables {name!r} must be a Tables, not {tables!r:.80}")
            if tables.n_values != self.n_values:
                raise InputError(
                    f"the tables {name!r} are for sites of {tables.n_values} values, but the "
                    f"model's sites take {self.n_values}; list them in the model's values"
                )
            self._check_sites(name, tables.sites)
            strength = self.beta * largest_energy(tables)
            if strength > MAX_STRENGTH:
                raise InputError(
                    f"beta times an energy of the tables {name!r} is {strength:.3g}, past the "
                    f"limit of {MAX_STRENGTH:g}; raise T, or forbid the state with inf"
                )

    def _move_energies_into_terms(self) -> None:
        """Leave only constraints in `tables`. A second call would change nothing."""
        if not isinstance(self.cells, DeferredCells) and not self.cells:
            cells = {name: each.sites for name, each in self.tables.items() if each.width > 2}
            object.__setattr__(self, "cells", cells)
        split = split_tables(self.tables, set(self.terms))
        object.__setattr__(self, "terms", {**self.terms, **split.terms})
        object.__setattr__(self, "constant", self.constant + split.constant)
        object.__setattr__(self, "tables", split.constraints)

    def _check_sites(self, name: str, table: Array) -> None:
        if table.max(initial=0) >= self.n_spins:
            raise InputError(f"{name!r} holds site {table.max()} of {self.n_spins} spins")

    def _check_strength(self, name: str, terms: Terms) -> None:
        strength = self.beta * strongest(terms)
        if strength > MAX_STRENGTH:
            raise InputError(
                f"beta times the {name} coupling is {strength:.3g}, "
                f"past the limit of {MAX_STRENGTH:g}; raise T"
            )

    def _check_optional_fields(self) -> None:
        if self.energy is not None and self.log_weight is None:
            raise InputError("energy is unused without a log_weight")
        if self.log_weight is not None and self.has_forbidden_states:
            raise InputError("a model with a log_weight cannot have forbidden states")
        if self.labels is not None and len(self.labels) != self.n_spins:
            raise InputError(f"{len(self.labels)} labels do not name {self.n_spins} spins")
        if math.isnan(self.constant) or abs(self.constant) > MAX_SCALE:
            raise InputError(f"the constant is {self.constant}; the limit is {MAX_SCALE:g}")
        if isinstance(self.order, np.ndarray):
            if self.order.shape[1:] != (self.n_spins,):
                raise InputError(
                    f"order must be shaped (k, {self.n_spins}), not {self.order.shape}"
                )
        elif self.order not in (None, "overlap"):
            raise InputError(
                f'order must be a NumPy array, "overlap" or None, not {self.order!r:.80}'
            )
        if self.n_values > 2 or self.value_vectors is not None:
            vectors = checked_vectors(self.value_vectors, self.n_values)
            object.__setattr__(self, "value_vectors", vectors)
        if self.vartype not in SITE_VALUES:
            raise InputError(unknown("vartype", self.vartype, SITE_VALUES))
        if self.preferred_engine is not None and self.preferred_engine not in _ENGINES:
            raise InputError(unknown("engine", self.preferred_engine, _ENGINES))

    def _check_estimators(self) -> None:
        if self.estimators is None:
            return
        if not isinstance(self.estimators, Estimators):
            raise InputError(f"estimators must be an Estimators, not {self.estimators!r:.80}")
        if self.order is not None:
            raise InputError(
                "order is unused with estimators; leave it out, and name the order parameter "
                "among the estimators' averages"
            )
        if self.estimators.sums and self.n_values > 2:
            raise InputError(
                "the estimators' sums are functions of spins, so they need a model of two values"
            )
        for name, terms in self.estimators.sums.items():
            self._check_sites(name, terms.sites)

    @cached_property
    def _polynomial(self) -> Polynomial:
        """The sum Σ J Π s of all the terms."""
        return Polynomial(self.terms.values())

    @cached_property
    def _has_couplings(self) -> bool:
        return any(strongest(terms) > 0 for terms in self._polynomial)

    @cached_property
    def _known_terms_in(self) -> dict[str, dict[Positions, str]]:
        """The answers that `terms_in` has given so far."""
        return {}

    @cached_property
    def _terms_by_name(self) -> Mapping[str, Terms]:
        """The terms or, with more than two values, terms that say where the tables lie."""
        if self.n_values == 2:
            return self.terms
        return {name: Terms(tables.sites, 1.0) for name, tables in self.tables.items()}

    @cached_property
    def _exact_symmetries(self) -> Array:
        assert self.value_vectors is not None
        # Two ordered phases have the same |m| only if the symmetry between them also keeps the
        # scalar products of the vectors. So those products count as one more table.
        products = Tables([(0, 1)], self.value_vectors @ self.value_vectors.T)
        groups = [*self.tables.values(), products]
        return find_exact_symmetries(groups, self.n_values, self.symmetries or ())

    @property
    def value_orbits(self) -> list[list[int]]:
        """The sets of values that a symmetry of all of H, fields included, turns into each other.

        Each value is given by its place in `values`. So a Potts model with three values has the
        one orbit [0, 1, 2], and in a field it has [0] and [1, 2]. A symmetry counts only if it
        also keeps the lengths of the `value_vectors` and the angles between them.
        """
        if self.n_values == 2:
            return [[0], [1]] if self.has_odd_terms else [[0, 1]]
        return orbits_under(self._exact_symmetries)

    @property
    def n_values(self) -> int:
        """The number of values that a site takes."""
        return 2 if self.values is None else len(self.values)

    @property
    def has_forbidden_states(self) -> bool:
        """Whether any of the model's tables gives some state the weight zero."""
        return any(forbids_states(tables) for tables in self.tables.values())

    @property
    def has_odd_terms(self) -> bool:
        """Whether flipping all spins can change the weight of a state.

        That is so with a field or another term of odd order, and it may be so with an opaque
        weight. It is also so if the flip can turn an allowed state into a forbidden one. Sites
        with more than two values have no such flip, and the answer is then True.
        """
        if self.log_weight is not None or self.n_values > 2:
            return True
        for constraints in self.tables.values():
            # Reversing the order of a table's entries flips all its spins.
            entries = flat_energies(constraints)
            if (entries != entries[:, ::-1]).any():
                return True
        return any(terms.order % 2 == 1 and terms.couplings.any() for terms in self._polynomial)

    def couplings(self, sites: Array) -> Array:
        """Look up the couplings on some sets of sites.

        Args:
            sites: A table with one set of sites in each row, in any order.

        Returns:
            The coupling J for each row, or 0 where the model has no term on those sites.
        """
        return np.require(self._polynomial.couplings_on(sites), requirements="W")

    def terms_in(self, cell: str) -> dict[Positions, str]:
        """Find the terms, or a many-valued model's tables, that lie inside one kind of cell.

        Args:
            cell: A name in `cells`.

        Returns:
            The name of the term at each set of positions that holds a term in any of the cells,
            such as `{(0, 1): "link", (0, 1, 2, 3): "plaquette"}`.
        """
        if cell not in self._known_terms_in:
            cells = self.cells[cell]
            found = {}
            for name, terms in self._terms_by_name.items():
                for positions in itertools.combinations(range(cells.shape[1]), terms.order):
                    # On a lattice the first cell nearly always has the term, which saves a search.
                    in_first_cell = _holds_term(cells[:1], positions, terms)
                    if in_first_cell or _holds_term(cells, positions, terms):
                        found[positions] = name
            self._known_terms_in[cell] = found
        return dict(self._known_terms_in[cell])

    def packings(self, cell: str, *, regular: bool = False) -> list[Array]:
        """Find sets of cells that share no link, such as the black and the white plaquettes.

        Args:
            cell: A name in `cells`.
            regular: If the model is a lattice whose sites are shuffled, follow that lattice and not
                the order of the cells. Such packings are cheaper to run.

        Returns:
            A table of cells for each packing. No cell could be added to any packing, and together
            the packings hold every cell.
        """
        cells = self.cells[cell]
        link_positions = [positions for positions in self.terms_in(cell) if len(positions) == 2]
        if not link_positions:
            return [cells]
        if (
            regular
            and self.terms
            and (layout := find_layout(list(self.terms.values()), self.n_spins))
        ):
            cells = cells[layout.arranged(cells).rows]
        pairs = np.sort(cells[:, link_positions]).reshape(-1, 2)
        link_numbers, _ = number_rows(pairs.T)
        # Some cells may lack a link that others have. Such a pair of sites gets a number of its
        # own, so that it never keeps two cells out of one packing.
        groups = self._terms_by_name.values()
        is_link = np.any([find_terms(terms, pairs) >= 0 for terms in groups], axis=0)
        link_numbers = np.where(is_link, link_numbers, len(pairs) + np.arange(len(pairs)))
        return [cells[chosen] for chosen in pack(link_numbers.reshape(len(cells), -1))]


def _holds_term(cells: Array, positions: Positions, terms: Terms) -> bool:
    return bool((find_terms(terms, cells, positions) >= 0).any())


def site_values(model: Model) -> SiteValues:
    """Return the values that the model's sites take."""
    if model.values is None:
        return SITE_VALUES[model.vartype]
    return SiteValues(internal=tuple(range(model.n_values)), shown=tuple(model.values))


def exact_symmetries(model: Model) -> Array:
    """Return permutations of more than two values that keep H, shaped (permutation, value)."""
    return model._exact_symmetries


def unbroken_orbits(model: Model, is_clamped: bool) -> list[list[int]]:
    """Return the model's `value_orbits`, or each value alone if a clamp breaks its symmetries."""
    return [[place] for place in range(model.n_values)] if is_clamped else model.value_orbits


def negative_energy(model: Model) -> Polynomial:
    """Return Σ J Π s, which is −H without the constant and without any opaque weight."""
    return model._polynomial


def layout_of(model: Model) -> Layout | None:
    """Return the numbering and gauge in which the engines run a model, or None for its own."""
    if model.preferred_engine == "general":
        return None
    return find_layout(list(model.terms.values()), model.n_spins)


def has_couplings(model: Model) -> bool:
    """Return whether any of the model's couplings differs from zero."""
    return model._has_couplings


def warn_if_frozen(model: Model) -> bool:
    """Log a warning if T is far below the model's typical coupling, and return whether it is."""
    typical_coupling = 0.0
    for terms in negative_energy(model):
        stride = 1 + len(terms.sites) // _SAMPLED_TERMS
        sizes = np.abs(terms.couplings[::stride])
        if sizes.any():
            typical_coupling = max(typical_coupling, float(np.median(sizes[sizes > 0])))
    for tables in model.tables.values():
        if tables.width > 1 and len(tables.sites) > 0:
            stride = 1 + len(tables.sites) // _SAMPLED_TERMS
            # A coupling J between spins has a gap of 2J.
            half_gaps = lowest_excitations(tables)[tables.kinds[::stride]] / 2
            typical_coupling = max(typical_coupling, float(np.median(half_gaps)))
    strength = model.beta * typical_coupling
    if strength <= _FROZEN_STRENGTH:
        return False
    logging.getLogger("bmexplore").warning(
        f"warning: beta times the typical coupling is {strength:.3g}, so the model is all but "
        f"frozen at T = {1 / model.beta:.6g}; a temperature comparable to its couplings would be "
        f"T = {typical_coupling:.2g}"
    )
    return True


def log_weights(model: Model, states: Array) -> Array:
    """Return log π, up to a constant, for each row of `states`. It is −inf if forbidden."""
    values = np.zeros(len(states))
    if has_couplings(model):
        values = model.beta * negative_energy(model).evaluate(np.ascontiguousarray(states.T))
    if model.tables:
        values -= model.beta * table_energies(model, states)
    if model.log_weight is not None:
        values += [_checked_call(model.log_weight, "log_weight", spins) for spins in states]
    return values


def table_energies(model: Model, states: Array) -> Array:
    """Return the tables' part of H for each row of `states`. It is inf for a forbidden state."""
    return summed_energies(model.tables.values(), site_values(model).table_indices(states))


def opaque_energies(model: Model, states: Array) -> Array:
    """Return the opaque weight's part of H for each row of `states`."""
    if model.log_weight is None:
        return np.zeros(len(states))
    # A rejected proposal repeats a state, and the function is too slow to call for it again.
    is_new = np.append(True, (states[1:] != states[:-1]).any(axis=1))
    if model.energy is not None:
        energies = [_checked_call(model.energy, "energy", spins) for spins in states[is_new]]
    else:
        energies = [
            -_checked_call(model.log_weight, "log_weight", spins) / model.beta
            for spins in states[is_new]
        ]
    last_new_state = is_new.cumsum() - 1
    return np.array(energies)[last_new_state]


def _checked_call(function: Callable[[Array], float], name: str, spins: Array) -> float:
    """Call a function that the user wrote, and turn any fault of it into an InputError."""
    try:
        # The function gets a copy in 64 bits, in which a sum of spins cannot overflow.
        value = float(function(spins.astype(np.int64)))
    except (Exception, SystemExit) as error:
        raise InputError(f"the model's {name}: {cause_of(error)}") from error
    if not math.isfinite(value):
        state = "".join("+" if spin > 0 else "-" for spin in spins[:_SPINS_SHOWN])
        if len(spins) > _SPINS_SHOWN:
            state += "..."
        raise InputError(f"the model's {name} is {value} for the state {state}; it must be finite")
    return value
