"""Layers of many-valued hidden units, whose value is a graph on their cell.

Such a layer splits its share of every term among the cells that hold the term. That gives each
cell a weight w(σ) over its states σ, which `linear_program` writes as a sum over graphs. Whatever
the share, w is zero in the states that the constraints inside the cell forbid.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.machine.cell_states import characters, subset_of
from bmexplore.machine.constraints import (
    Constraints,
    forbidden_in_cells,
    is_flip_symmetric,
    lie_in_cells,
)
from bmexplore.machine.features import CellGraphs
from bmexplore.machine.layers import Layer, exponent_of, share_of
from bmexplore.machine.linear_program import (
    Partition,
    count_graphs,
    partitions,
    solve_alike_once,
    standard_gauge,
)
from bmexplore.machine.tabulate import checked_cells
from bmexplore.machine.ties import Ties
from bmexplore.machine.unit_groups import Outcome, UnitGroup
from bmexplore.machine.units import CompiledUnits
from bmexplore.model.model import Model
from bmexplore.model.starts import NoAllowedState
from bmexplore.model.terms import Polynomial, Terms, find_terms, number_rows

#: The most sites in a graph. Odd terms need the ghost as one more site, so cells of this width
#: leave their odd terms to the remainder. So they do with constraints that a flip changes.
MAX_WIDTH = 6
_MAX_KINDS = 10_000
#: The most unknowns in all the linear programmes of one unit group. This allows about 5,100
#: programmes on four sites, or 160 on six.
_MAX_UNKNOWNS = 250_000
#: A programme takes about as long as to reorder this many solved ones.
_ORDERS_PER_PROGRAMME = 4
#: Roughly the memory that solving a layer takes, for each site of each cell.
_BYTES_PER_SITE = 100

#: What the cells of one variant take from the remainder. For each subset of a cell's positions, it
#: holds the coefficient that each cell takes there.
_Taken = dict[int, Array]


def graph_cells(variant: CellGraphs, model: Model, label: str) -> Array:
    """Return the checked cells of a variant. Errors name the variant by `label`."""
    return checked_cells(
        variant.cells, model, label, max_width=MAX_WIDTH, bytes_per_site=_BYTES_PER_SITE
    )


def graph_units(
    layer: Layer,
    variants: Sequence[Array],
    remainder: Polynomial,
    constraints: Sequence[Constraints] = (),
) -> list[CompiledUnits]:
    """Return the units of a layer of cell graphs: a group for each variant that takes anything.

    Args:
        layer: The layer's settings.
        variants: The cells of each of the variants that are in use together.
        remainder: The fixed part of the remainder that earlier layers have left.
        constraints: The constraints that earlier layers have left.
    """
    taken_by_variant: list[_Taken] = [{} for _ in variants]
    for terms in remainder:
        parts = _split_evenly(terms, variants, share_of(layer))
        for taken, part in zip(taken_by_variant, parts, strict=True):
            taken.update(part)

    units = []
    for cells, taken in zip(variants, taken_by_variant, strict=True):
        is_forbidden = _forbidden_states(constraints, cells)
        if taken or is_forbidden is not None:
            units.append(compile_graphs(cells, taken, is_forbidden, exponent_of(layer)))
    if not units:
        raise NotApplicable("the layer's cells hold none of the model's terms")
    return units


def constraints_left(
    constraints: Sequence[Constraints], variants: Sequence[Array]
) -> tuple[Constraints, ...]:
    """Return the constraints that a layer of graphs on these cells does not take."""
    left = []
    for part in constraints:
        is_taken = np.zeros(len(part.sites), bool)
        for cells in variants:
            is_taken |= lie_in_cells(part, cells) & _can_be_taken(part, cells)
        if not is_taken.all():
            left.append(part.selected(~is_taken))
    return tuple(left)


def _can_be_taken(constraints: Constraints, cells: Array) -> Array:
    """Return for each row whether cells of this width have room for the ghost that it may need."""
    has_room = cells.shape[1] < MAX_WIDTH
    return has_room | is_flip_symmetric(constraints.is_forbidden)[constraints.kinds]


def _forbidden_states(constraints: Sequence[Constraints], cells: Array) -> Array | None:
    """Return the states that each cell must forbid, shaped (cell, state), or None if none."""
    if not constraints:
        return None
    within_reach = [part.selected(_can_be_taken(part, cells)) for part in constraints]
    is_forbidden = forbidden_in_cells(within_reach, cells)
    if is_forbidden.all(axis=1).any():
        raise NoAllowedState("the model has no allowed state: its tables contradict each other")
    return is_forbidden if is_forbidden.any() else None


def _split_evenly(terms: Terms, variants: Sequence[Array], share: float) -> list[_Taken]:
    """Split a share of each term among the cells that hold it. Return what each variant takes."""
    indices_by_variant = [_terms_in_cells(terms, cells) for cells in variants]

    # The arrays over terms have one entry more, which the index −1 of "no term" selects.
    n_entries = len(terms.sites) + 1
    cells_per_term = np.zeros(n_entries)
    for indices_by_subset in indices_by_variant:
        for indices in indices_by_subset.values():
            np.add.at(cells_per_term, indices, 1.0)
    part_per_cell = share * np.append(terms.couplings, 0) / np.maximum(cells_per_term, 1)

    taken_by_variant = []
    for indices_by_subset in indices_by_variant:
        taken = {}
        for subset, indices in indices_by_subset.items():
            coefficients = part_per_cell[indices]
            if coefficients.any():
                taken[subset] = coefficients
        taken_by_variant.append(taken)
    return taken_by_variant


def _terms_in_cells(terms: Terms, cells: Array) -> dict[int, Array]:
    """For each subset of positions, return the index of the term that each cell has, or −1."""
    width = cells.shape[1]
    if terms.order % 2 == 1 and width == MAX_WIDTH:
        return {}
    return {
        subset_of(positions): find_terms(terms, cells, positions)
        for positions in itertools.combinations(range(width), terms.order)
    }


def compile_graphs(
    cells: Array, taken: _Taken, is_forbidden: Array | None, exponent: float
) -> CompiledUnits:
    """Return the units that take these coefficients, and keep these states (cell, state) out."""
    width = cells.shape[1]
    n_states = 2**width
    columns = list(taken.values())
    if is_forbidden is not None:
        columns.extend(np.packbits(is_forbidden, axis=1).T)
    kinds, example_cells = number_rows(columns)
    n_kinds = len(example_cells)
    if n_kinds > _MAX_KINDS:
        raise NotApplicable(
            f"the layer has {n_kinds:,} distinct cells (cells with different couplings); the "
            f"limit is {_MAX_KINDS:,}"
        )

    coefficients = np.zeros((n_kinds, n_states))  # (kind, subset)
    for subset, column in taken.items():
        coefficients[:, subset] = column[example_cells]
    log_weights = coefficients @ characters(width)  # (kind, state)
    needs_ghost = any(subset.bit_count() % 2 == 1 for subset in taken)
    if is_forbidden is not None:
        log_weights[is_forbidden[example_cells]] = -np.inf
        needs_ghost |= not is_flip_symmetric(is_forbidden[example_cells]).all()

    group = graph_group(cells, kinds, log_weights, needs_ghost, exponent)
    # Every outcome takes the same terms, so broadcasting saves a copy for each outcome.
    changes = np.broadcast_to(-coefficients[:, None], (n_kinds, len(group.outcomes), n_states))
    return CompiledUnits(group, changes)


def graph_group(
    cells: Array,
    kinds: Array,
    log_weights: Array,
    needs_ghost: bool,
    exponent: float,
    joins_all: bool = False,
) -> UnitGroup:
    """Return the units that draw a graph on each cell.

    Args:
        cells: The sites, shaped (cell, position).
        kinds: The kind of each cell.
        log_weights: log w, shaped (kind, state). It is −inf in a forbidden state.
        needs_ghost: Whether a flip of all spins changes any weight.
        exponent: The exponent in the cost of a graph.
        joins_all: As for `partition_probabilities`.
    """
    width = cells.shape[1]
    n_states = 2**width
    # The linear programme needs weights that a flip of all spins keeps, and odd terms break that
    # symmetry. The ghost restores it as one more site: a state with the ghost down has the weight
    # of the state with all other spins flipped. Reversing the order of the states flips them all.
    n_sites = width
    if needs_ghost:
        n_sites = width + 1
        log_weights = np.concatenate([log_weights, log_weights[:, ::-1]], axis=1)
    # The ghost is always up, so only the first `n_states` states occur.
    probabilities = _solve_kinds(log_weights, n_sites, exponent, joins_all)[:, :n_states]

    # Drop the partitions that are never drawn. A unit group always has the outcome that ties
    # nothing, and needs at least one more.
    is_used = probabilities.max(axis=(0, 1)) > 0
    is_used[0] = True
    if not is_used[1:].any():
        is_used[-1] = True
    used_partitions = itertools.compress(partitions(n_sites), is_used)
    outcomes = [_outcome(partition, ghost=width) for partition in used_partitions]

    return UnitGroup(cells, kinds, outcomes, probabilities[..., is_used])


def _outcome(partition: Partition, ghost: int) -> Outcome:
    """Return the outcome that ties each group of a partition. `ghost` is the ghost's position."""
    free = []
    held: tuple[int, ...] = ()
    for group in partition:
        if ghost in group:
            held = tuple(position for position in group if position != ghost)
        else:
            free.append(group)
    n_ties = sum(len(group) - 1 for group in partition)
    return Outcome(level=n_ties, ties=Ties(tuple(free), held))


def _solve_kinds(log_weights: Array, n_sites: int, exponent: float, joins_all: bool) -> Array:
    """Return P(partition | state) for the weights of each kind, shaped (kind, state, partition).

    Cells that differ only by a gauge, that is, by a flip of some of their spins, share one
    linear programme. So each kind is brought into a standard gauge, solved there, and taken back.
    """
    states = np.arange(2**n_sites)
    # Each of these permutations of the states is its own inverse.
    permutations = [states ^ standard_gauge(row) for row in log_weights]
    # Rounding lets equal problems compare as equal, so that the solver's cache finds them.
    problems = [
        tuple(row[permutation].round(14).tolist())
        for row, permutation in zip(log_weights, permutations, strict=True)
    ]

    # Problems that differ only by the order of their sites are solved once, so they count as one.
    # To find such an order takes time too, which the second number allows for.
    distinct = set(problems)
    n_spectra = len({tuple(sorted(problem)) for problem in distinct})
    n_distinct = max(n_spectra, len(distinct) // _ORDERS_PER_PROGRAMME)
    limit = _MAX_UNKNOWNS // count_graphs(n_sites)
    if n_distinct > limit:
        raise NotApplicable(
            f"the layer's cell graphs need {n_distinct:,} linear programmes; the limit is {limit:,}"
        )

    solutions = solve_alike_once(problems, exponent, joins_all)
    tables = []
    for problem, permutation in zip(problems, permutations, strict=True):
        in_standard_gauge = solutions[problem].T  # (state, partition)
        tables.append(in_standard_gauge[permutation])
    return np.array(tables)
