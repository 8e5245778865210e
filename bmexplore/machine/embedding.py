"""The problem of two values that a reflection embeds in a model of many values.

Given a reflection and the *pattern* of orbits on a row's sites, a table is a polynomial in the
spins of those sites. A step changes neither, so all that is known for spins applies within a step.
A site whose value the reflection leaves fixed gets a random spin, on which no term depends.
"""

import dataclasses
import math
from dataclasses import dataclass
from weakref import WeakKeyDictionary

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_states import characters, polynomial_coefficients
from bmexplore.machine.reflections import Reflections, find_reflections
from bmexplore.machine.unit_groups import UnitGroup
from bmexplore.memory import require_memory
from bmexplore.model.model import Model
from bmexplore.model.tables import Tables, flat_energies, forbids_states, largest_energy
from bmexplore.model.terms import Terms

#: The most entries, over all kinds, reflections and patterns, that one embedded table may have.
MAX_ENTRIES = 2**26
#: Roughly the memory that each of those entries takes while a move is built.
_BYTES_PER_ENTRY = 40
#: A coefficient this small beside the model's largest energy is rounding error.
_RELATIVE_ROUNDING = 1e-12


@dataclass(frozen=True, eq=False)
class EmbeddedTables:
    """A group of tables, as it is under each reflection.

    Attributes:
        sites: The sites, shaped (row, position).
        kinds: The kind of each row.
        entries: The coefficients of a polynomial, shaped (kind, reflection, pattern, subset).
    """

    sites: Array
    kinds: Array
    entries: Array

    @property
    def width(self) -> int:
        """The number of sites in each row."""
        return self.sites.shape[1]


@dataclass(frozen=True, eq=False)
class Embedding:
    """A many-valued model under each of its reflections.

    Attributes:
        reflections: The reflections.
        energies: The finite part of each group of the model's tables, as its part of log π.
        constraints: For each group that forbids states, the polynomial that is 1 in those states
            and 0 in all others.
        negligible: A coefficient no larger than this is rounding error.
        outline: A model of spins with the same sites and cells, which is what a feature set is
            shown. It has a term for each row of a table, with that row's strongest coupling.
    """

    reflections: Reflections
    energies: dict[str, EmbeddedTables]
    constraints: dict[str, EmbeddedTables]
    negligible: float
    outline: Model


#: A search builds many moves on one model. An entry goes when its model does.
_EMBEDDINGS: WeakKeyDictionary[Model, Embedding] = WeakKeyDictionary()


def embedding_of(model: Model) -> Embedding:
    """Return the embedding of a many-valued model. Raise NotApplicable if it is too large."""
    if model not in _EMBEDDINGS:
        _EMBEDDINGS[model] = _embed(model)
    return _EMBEDDINGS[model]


def as_spins(model: Model) -> Model:
    """Return the model on which features are placed: the model itself, or its outline."""
    return model if model.n_values == 2 else embedding_of(model).outline


def may_need_ghost(model: Model) -> bool:
    """Return whether the model has odd terms, or gets them under any of its reflections."""
    if model.n_values == 2:
        return model.has_odd_terms
    for tables in embedding_of(model).energies.values():
        is_odd = np.bitwise_count(np.arange(2**tables.width)) % 2 == 1
        if tables.entries[..., is_odd].any():
            return True
    return False


def require_few_entries(
    n_kinds: int, width: int, reflections: Reflections, what: str, limit: int = MAX_ENTRIES
) -> None:
    """Raise NotApplicable if embedded tables of this width would be too large."""
    n_entries = n_kinds * len(reflections) * (2 * reflections.n_orbits) ** width
    if n_entries > limit:
        raise NotApplicable(
            f"{what} would need {n_entries:,} entries for {width} sites of "
            f"{reflections.n_values} values under {len(reflections)} reflections; "
            f"the limit is {limit:,}"
        )
    require_memory(_BYTES_PER_ENTRY * n_entries, what, "ask for a smaller model")


def example_cells(n_examples: int, width: int) -> Array:
    """Return cells that share no site. Each stands for one distinct problem of a cell."""
    return np.arange(n_examples * width, dtype=np.uint32).reshape(n_examples, width)


def placed(group: UnitGroup, cells: Array, kinds: Array, examples: Array) -> UnitGroup:
    """Return the units of some example cells as units on the model's own `cells`.

    `kinds` has an entry for each of those cells, and `examples` gives the number of the example for
    each (kind, reflection, pattern).
    """
    embedded_kinds = group.kinds[examples]
    return dataclasses.replace(group, cells=cells, kinds=kinds, embedded_kinds=embedded_kinds)


def forbidden_states(indicators: Array, width: int) -> Array:
    """Return which states some sums of constraints forbid. Both are shaped (example, 2^width)."""
    is_forbidden = indicators @ characters(width) > 0.5
    # A pattern of orbits that has no allowed state never occurs, so any table will do for it.
    return is_forbidden & ~is_forbidden.all(axis=1, keepdims=True)


def rounded(coefficients: Array, negligible: float) -> Array:
    """Round off errors, so that coefficients that should be equal, or zero, are exactly so."""
    step = 2.0 ** math.floor(math.log2(negligible / 8))
    return np.where(np.abs(coefficients) > negligible, np.rint(coefficients / step) * step, 0.0)


def _embed(model: Model) -> Embedding:
    reflections = find_reflections(model)
    groups = {name: tables for name, tables in model.tables.items() if len(tables.sites) > 0}
    for name, tables in groups.items():
        require_few_entries(len(tables.energies), tables.width, reflections, f"the tables {name!r}")
    largest = max((model.beta * largest_energy(tables) for tables in groups.values()), default=0.0)
    negligible = _RELATIVE_ROUNDING * max(largest, 1.0)

    energies = {}
    constraints = {}
    for name, tables in groups.items():
        entries = flat_energies(tables)
        is_allowed = np.isfinite(entries)
        # Any finite energy will do for a forbidden state. The highest keeps every symmetry.
        highest = entries.max(axis=1, where=is_allowed, initial=-np.inf, keepdims=True)
        log_weights = _embedded(-model.beta * np.minimum(entries, highest), tables, reflections)
        coefficients = rounded(polynomial_coefficients(log_weights, tables.width), negligible)
        coefficients[..., 0] = 0  # No flip changes the constant.
        energies[name] = EmbeddedTables(tables.sites, tables.kinds, coefficients)
        if forbids_states(tables):
            is_forbidden = _embedded(~is_allowed, tables, reflections)
            indicator = polynomial_coefficients(is_forbidden, tables.width)
            constraints[name] = EmbeddedTables(tables.sites, tables.kinds, indicator)
    return Embedding(reflections, energies, constraints, negligible, _outline(model, energies))


def _embedded(entries: Array, tables: Tables, reflections: Reflections) -> Array:
    """Turn entries shaped (kind, entry) into entries shaped (kind, reflection, pattern, state)."""
    strides = tables.n_values ** np.arange(tables.width)[::-1]
    return entries[:, reflections.cell_values(tables.width) @ strides]


def _outline(model: Model, energies: dict[str, EmbeddedTables]) -> Model:
    terms = {}
    for name, tables in energies.items():
        on_all_sites = tables.entries[..., -1].reshape(len(tables.entries), -1)
        strongest = np.abs(on_all_sites).argmax(axis=1, keepdims=True)
        couplings = np.take_along_axis(on_all_sites, strongest, axis=1)[:, 0] / model.beta
        by_row = couplings[0] if len(couplings) == 1 else couplings[tables.kinds]
        terms[name] = Terms(tables.sites, by_row)
    return Model(
        model.n_spins, model.beta, terms, model.cells, shape=model.shape, labels=model.labels
    )
