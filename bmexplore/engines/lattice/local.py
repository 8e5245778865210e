"""The circuit of a local sweep.

Sites of one colour share no term, so they are updated together. For each colour, the circuit sorts
the sites into classes by their change in energy, and flips each class with its probability.
"""

import math
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from bmexplore.engines.lattice.circuits import FALSE, CircuitBuilder, Register
from bmexplore.engines.lattice.kernel_circuit import FLIPS, SPINS
from bmexplore.engines.lattice.kernel_patterns import colour_sites
from bmexplore.engines.lattice.site_sets import SiteSet, as_words
from bmexplore.engines.lattice.stencils import Stencil, all_anchors, anchored_at, find_stencils
from bmexplore.kernels.decisions import NEGLIGIBLE_GAIN
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.terms import number_rows

_MAX_COLOURS = 16
#: For each size of coupling, the number of a site's satisfied terms less that of its broken terms.
_Balance = tuple[int, ...]
_Classes = dict[_Balance, Register]


class _SeenTerms(NamedTuple):
    """Terms with one size of coupling, each anchored at a site that sees it."""

    size: float
    stencil: Stencil
    negative: SiteSet  # the anchors of the terms with J < 0


def local_circuit(model: Model, heat_bath: bool) -> CircuitBuilder | None:
    """Return the circuit of a sweep, or None if the model does not suit the lattice engine."""
    seen_terms = _seen_terms(model)
    if seen_terms is None:
        return None
    colours = _colours(seen_terms, model.n_spins)
    if colours is None:
        return None
    sizes = sorted({terms.size for terms in seen_terms})
    circuit = CircuitBuilder(model.n_spins)
    for colour in colours:
        circuit.begin_stage()
        no_terms_yet = (0,) * len(sizes)
        classes = {no_terms_yet: circuit.constant(colour)}
        for terms in seen_terms:
            classes = _add_to_balance(circuit, classes, colour, terms, sizes.index(terms.size))
            if circuit.is_too_long:  # Each term may double the classes, so stop at once.
                return None
        by_threshold: dict[int, Register] = {}
        for balance, sites in classes.items():
            gain = -2 * model.beta * math.fsum(np.multiply(balance, sizes))
            threshold = _flip_threshold(gain, heat_bath)
            by_threshold[threshold] = circuit.xor(by_threshold.get(threshold, FALSE), sites)
        flips = circuit.draw(by_threshold)
        circuit.count(flips, FLIPS)
        circuit.store(circuit.xor(circuit.recall(SPINS), flips), SPINS)
    return None if circuit.is_too_long else circuit


def _add_to_balance(
    circuit: CircuitBuilder, classes: _Classes, colour: SiteSet, terms: _SeenTerms, size_index: int
) -> _Classes:
    """Return the classes of a colour's sites after one more term, for the sites that have it."""

    def if_satisfied_and_if_broken(balance: _Balance) -> tuple[_Balance, _Balance]:
        satisfied, broken = list(balance), list(balance)
        satisfied[size_index] += 1
        broken[size_index] -= 1
        return tuple(satisfied), tuple(broken)

    is_broken = circuit.xor(circuit.parity(terms.stencil), circuit.constant(terms.negative))
    with_term = all_anchors(terms.stencil)
    if not colour & with_term:
        return classes
    if not colour & ~with_term:
        return circuit.split(classes, is_broken, if_satisfied_and_if_broken)
    # Only some sites have the term, as at an open boundary. The others keep their balance.
    has_term = circuit.constant(with_term)
    affected = {balance: circuit.select(has_term, sites) for balance, sites in classes.items()}
    new_classes = circuit.split(affected, is_broken, if_satisfied_and_if_broken)
    for balance, sites in classes.items():
        # Add all the class's old sites, and take the affected ones out again.
        with_old_sites = circuit.xor(new_classes.get(balance, FALSE), sites)
        new_classes[balance] = circuit.xor(with_old_sites, affected[balance])
    return new_classes


def _flip_threshold(gain: float, heat_bath: bool) -> int:
    """Return ALWAYS times the probability of a flip that adds `gain` to log π.

    As in the general engine, no flip is impossible, and a free flip is a coin toss.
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


def _colours(seen_terms: list[_SeenTerms], n_spins: int) -> list[SiteSet] | None:
    """Return the sites of each colour, or None if there are too many colours."""
    has_earlier_neighbour: dict[int, SiteSet] = defaultdict(int)  # by that neighbour's distance
    for terms in seen_terms:
        for pattern in terms.stencil:
            for offset in pattern.offsets:
                if offset < 0:
                    has_earlier_neighbour[-offset] |= pattern.anchors
    distances = np.array(list(has_earlier_neighbour), np.int64)
    colours = np.empty(n_spins, np.uint8)
    colour_sites(distances, as_words(has_earlier_neighbour.values(), n_spins), colours)
    n_colours = int(colours.max()) + 1
    if n_colours > _MAX_COLOURS:
        return None
    masks = [np.packbits(colours == colour, bitorder="little") for colour in range(n_colours)]
    return [int.from_bytes(mask, "little") for mask in masks]
