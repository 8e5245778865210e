"""The circuit of a local sweep.

Sites of one colour share no term, so they are updated together. For each colour, the circuit sorts
the sites into classes by their change in energy, and flips each class with its probability.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bmexplore.engines.lattice.assembly import FALSE, Circuit, Register
from bmexplore.engines.lattice.circuits import CircuitBuilder
from bmexplore.engines.lattice.folding import FoldedColour, Piece, find_folding
from bmexplore.engines.lattice.kernel_circuit import FLIPS
from bmexplore.engines.lattice.kernel_patterns import colour_sites
from bmexplore.engines.lattice.prices import circuit_price
from bmexplore.engines.lattice.site_sets import SiteSet, as_words, united_by_key
from bmexplore.engines.lattice.stencils import (
    Stencil,
    all_anchors,
    anchored_at,
    anchors_by_offset,
    find_stencils,
)
from bmexplore.kernels.decisions import NEGLIGIBLE_GAIN
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.terms import number_rows

_MAX_COLOURS = 16
#: With fewer sites, a colour fills so few vectors that folding cannot pay.
_FEWEST_TO_FOLD = 2048
#: Sites by their balance: the number of their satisfied terms less that of their broken terms.
_Classes = dict[int, Register]


class _SeenTerms(NamedTuple):
    """Terms with one size of coupling, each anchored at a site that sees it."""

    size: float
    stencil: Stencil
    negative: SiteSet  # the anchors of the terms with J < 0


def local_circuit(model: Model, heat_bath: bool) -> Circuit | None:
    """Return the circuit of a sweep, or None if the model does not suit the lattice engine."""
    seen_terms = _seen_terms(model)
    if seen_terms is None:
        return None
    neighbours = _earlier_neighbours(seen_terms)
    colours = _colours(neighbours, model.n_spins)
    if colours is None:
        return None
    foldings = [[Piece((1 << model.n_spins) - 1, shift=0)]]
    if model.n_spins >= _FEWEST_TO_FOLD:
        common = [each for each in neighbours if neighbours[each].bit_count() > model.n_spins / 8]
        if folding := find_folding(colours, common, model.n_spins):
            foldings.append(folding)
    circuits = []
    for folding in foldings:
        circuit = CircuitBuilder(model.n_spins)
        folded = [FoldedColour(circuit, colour, folding) for colour in colours]
        for colour in folded:
            colour.begin_stage()
            classes = _classes_by_gain(circuit, colour, folded, seen_terms)
            _flip_classes(circuit, colour, classes, model.beta, heat_bath)
        if not circuit.is_too_long:
            circuits.append(circuit.finish())
    return min(circuits, key=circuit_price, default=None)


def _classes_by_gain(
    circuit: CircuitBuilder,
    colour: FoldedColour,
    colours: Sequence[FoldedColour],
    seen_terms: Sequence[_SeenTerms],
) -> dict[tuple[float, ...], Register]:
    """Sort a colour's sites by Σ J Π s over their terms. A key has a sum for each size of J."""
    all_sites = colour.constant(colour.sites)
    known_spins: dict[frozenset[tuple[int, SiteSet]], Register] = {}

    def spins_at(stencil: Stencil, position: int) -> Register:
        sites_by_offset = anchors_by_offset(stencil, position)
        key = frozenset(sites_by_offset.items())
        if key not in known_spins:
            known_spins[key] = colour.gather(sites_by_offset, colours)
        return known_spins[key]

    by_size: dict[float, _Classes] = defaultdict(lambda: {0: all_sites})
    for size, stencil, negative in seen_terms:
        with_term = all_anchors(stencil) & colour.sites
        if with_term and not circuit.is_too_long:
            spins = [spins_at(stencil, position) for position in range(len(stencil[0].offsets))]
            is_broken = circuit.xor(*spins, colour.constant(negative))
            has_term = None if with_term == colour.sites else colour.constant(with_term)
            by_size[size] = _add_to_balance(circuit, by_size[size], is_broken, has_term)

    classes: dict[tuple[float, ...], Register] = {(): all_sites}
    for size, by_balance in by_size.items():
        if circuit.is_too_long:  # Each size multiplies the classes, so stop at once.
            return {}
        classes = {
            (*sums, size * balance): sites if both == all_sites else circuit.select(both, sites)
            for sums, both in classes.items()
            for balance, sites in by_balance.items()
        }
    return classes


def _add_to_balance(
    circuit: CircuitBuilder, classes: _Classes, is_broken: Register, has_term: Register | None
) -> _Classes:
    """Return the classes after one more term. `has_term` is None if all their sites have it."""

    def if_satisfied_and_if_broken(balance: int) -> tuple[int, int]:
        return balance + 1, balance - 1

    if has_term is None:
        return circuit.split(classes, is_broken, if_satisfied_and_if_broken)
    # Only some sites have the term, as at an open boundary. The others keep their balance.
    affected = {balance: circuit.select(has_term, sites) for balance, sites in classes.items()}
    new_classes = circuit.split(affected, is_broken, if_satisfied_and_if_broken)
    for balance, sites in classes.items():
        # Add all the class's old sites, and take the affected ones out again.
        new_classes[balance] = circuit.xor(
            new_classes.get(balance, FALSE), sites, affected[balance]
        )
    return new_classes


def _flip_classes(
    circuit: CircuitBuilder,
    colour: FoldedColour,
    classes: dict[tuple[float, ...], Register],
    beta: float,
    heat_bath: bool,
) -> None:
    """Flip the sites of each class from `_classes_by_gain` with that class's probability."""
    uncertain = defaultdict(list)
    for sums, sites in classes.items():
        threshold = _flip_threshold(-2 * beta * math.fsum(sums), heat_bath)
        if threshold < ALWAYS:
            uncertain[threshold].append(sites)
    by_threshold = {threshold: circuit.union(parts) for threshold, parts in uncertain.items()}
    if not heat_bath:
        # All the other sites flip for certain, so the gates of their classes can be dropped.
        any_uncertain = circuit.union(by_threshold.values())
        by_threshold[ALWAYS] = circuit.xor(colour.constant(colour.sites), any_uncertain)
    flips = circuit.draw(by_threshold)
    circuit.count(flips, FLIPS)
    colour.flip(flips)


def _flip_threshold(gain: float, heat_bath: bool) -> int:
    """Return ALWAYS times the probability of a flip that adds `gain` to log π.

    No flip is impossible, and a free flip is a coin toss.
    """
    if heat_bath or abs(gain) < NEGLIGIBLE_GAIN:
        return min(max(round(expit(gain) * ALWAYS), 1), ALWAYS - 1)
    return max(round(math.exp(min(gain, 0)) * ALWAYS), 1)


def _seen_terms(model: Model) -> list[_SeenTerms] | None:
    """Return the terms as each of their sites sees them, or None if they have too many patterns."""
    seen_terms = []
    for terms in negative_energy(model):
        kinds, first_of_kind = number_rows([terms.couplings])
        stencils = find_stencils(terms.sites, kinds, model.n_spins)
        if stencils is None:
            return None
        for stencil in stencils:
            seen_terms += _seen_from_each_site(stencil, terms.couplings[first_of_kind], terms.order)
    return seen_terms


def _seen_from_each_site(stencil: Stencil, coupling_of_kind: Array, order: int) -> list[_SeenTerms]:
    seen_terms = []
    sizes = {abs(coupling_of_kind[pattern.kind]) for pattern in stencil} - {0}
    for size in sorted(sizes):
        alike = [pattern for pattern in stencil if abs(coupling_of_kind[pattern.kind]) == size]
        for position in range(order):
            for moved in anchored_at(alike, position):
                negative = [pattern for pattern in moved if coupling_of_kind[pattern.kind] < 0]
                seen_terms.append(_SeenTerms(size, moved, all_anchors(negative)))
    return seen_terms


def _earlier_neighbours(seen_terms: list[_SeenTerms]) -> dict[int, SiteSet]:
    """Return, for each distance, the sites that share a term with the site that far before them."""
    patterns = [pattern for terms in seen_terms for pattern in terms.stencil]
    return united_by_key(
        (-offset, pattern.anchors)
        for pattern in patterns
        for offset in pattern.offsets
        if offset < 0
    )


def _colours(has_earlier_neighbour: dict[int, SiteSet], n_spins: int) -> list[SiteSet] | None:
    """Return the sites of each colour, or None if there are too many colours."""
    distances = np.array(list(has_earlier_neighbour), np.int64)
    colours = np.empty(n_spins, np.uint8)
    colour_sites(distances, as_words(has_earlier_neighbour.values(), n_spins), colours)
    n_colours = int(colours.max()) + 1
    if n_colours > _MAX_COLOURS:
        return None
    masks = [np.packbits(colours == colour, bitorder="little") for colour in range(n_colours)]
    return [int.from_bytes(mask, "little") for mask in masks]
