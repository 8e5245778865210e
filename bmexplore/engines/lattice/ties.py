"""The circuit that draws a machine's units and marks the sites that they tie."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bmexplore.engines.lattice.assembly import Register
from bmexplore.engines.lattice.circuits import CircuitBuilder
from bmexplore.engines.lattice.kernel_ties import LADDER, TIE_PLANE, TieTables
from bmexplore.engines.lattice.outcomes import cheapest_edges, with_coin_tosses
from bmexplore.engines.lattice.passed_down import OutcomePlanes, VaryingStencil, varying_stencils
from bmexplore.engines.lattice.site_sets import SiteSet, shifted, word_range
from bmexplore.engines.lattice.stencils import (
    Stencil,
    anchors_by_kind,
    anchors_by_offset,
    find_stencils,
)
from bmexplore.engines.thresholds import thresholds
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup, bond_group, transitions

# The variants of the circuit. The second exists only for an antithetic machine.
_FRESH = 0
_FROM_LAST_DRAW = 1
#: A unit's table is indexed by the bits of its last outcome, its local state and its new outcome.
#: Units that need more bits than this are left to the general engine.
_MAX_BITS = 12
#: The distance that stands for a tie to the ghost.
_GHOST = 0
#: Probabilities shaped (last outcome, local state, outcome), each with the units that have them.
_Tables = Sequence[tuple[Array, Register]]


class TiePlane(NamedTuple):
    """A plane of ties, with their distance and the sites at which the plane can be set."""

    plane: int
    distance: int
    upper_sites: SiteSet


def tie_circuit(machine: CompiledMachine, antithetic: float) -> "TieCircuit | None":
    """Return a machine's circuit, or None if the machine does not suit the lattice engine."""
    if not machine.all_bonded:
        return None
    circuit = TieCircuit(machine.n_spins, antithetic)
    parent_groups = {part.unit_group for part in machine.varying}
    outcome_planes = []
    for index, group in enumerate(machine.unit_groups):
        stencils = find_stencils(group.cells, group.kinds, machine.n_spins)
        if stencils is None or _table_bits(group, antithetic) > _MAX_BITS:
            return None
        is_parent = index in parent_groups
        if not is_parent:  # A varying term reads the outcomes by their own numbers.
            renumbered = with_coin_tosses(group)
            if _table_bits(renumbered, antithetic) <= _MAX_BITS:
                group = renumbered
        outcome_planes.append(circuit.add_units(group, stencils, is_parent))
        if circuit.is_too_long:
            return None
    varying = varying_stencils(machine, outcome_planes)
    if varying is None:
        return None
    for terms in varying:
        if not circuit.try_to_add_bonds(terms):
            return None
    return circuit


def _outcome_bits(group: UnitGroup) -> int:
    return (len(group.outcomes) - 1).bit_length()


def _table_bits(group: UnitGroup, antithetic: float) -> int:
    history_bits = _outcome_bits(group) if antithetic else 0
    state_bits = 1 if group.by_parity else group.cells.shape[1]
    return history_bits + state_bits + _outcome_bits(group)


class TieCircuit(CircuitBuilder):
    """A circuit that draws units and fills planes of ties, as described in kernel_ties.py."""

    def __init__(self, n_spins: int, antithetic: float) -> None:
        super().__init__(n_spins)
        self._antithetic = antithetic
        self._variants = [_FRESH, _FROM_LAST_DRAW] if antithetic else [_FRESH]
        #: The planes that an antithetic draw reads from the step before.
        self.kept_planes: list[int] = []
        #: For each distance: its plane of ties, and the sites at which that plane can be set.
        self._tie_planes = {1: self.new_plane()}
        self._can_be_tied: dict[int, SiteSet] = {1: 0}
        #: For each distance, the number of edges of cells that can make such a tie.
        self._uses: Counter[int] = Counter()
        #: The farthest that a site of a unit lies from its anchor, counting around the lattice.
        self.reach = 0
        self._plane_of_zeros = self.new_plane()

    @property
    def has_ghost(self) -> bool:
        """Whether any unit can tie a site to the ghost."""
        return _GHOST in self._tie_planes

    def tie_planes(self) -> list[TiePlane]:
        """Return the planes of ties: distance 1, the others by falling use, and the ghost."""
        uses = self._uses
        others = sorted(set(uses) - {1, _GHOST}, key=lambda distance: (-uses[distance], distance))
        distances = [1, *others, _GHOST] if self.has_ghost else [1, *others]
        return [
            TiePlane(self._tie_planes[distance], distance, self._can_be_tied[distance])
            for distance in distances
        ]

    def tie_tables(self) -> TieTables:
        """Return the planes of ties and their ladders, as the kernels read them."""
        links, *others = self.tie_planes()
        # Ladders add ties of distance 1, which may lie anywhere.
        planes = [(links.plane, 1, *word_range(self.all_sites))]
        ladders = {}
        for plane, distance, upper_sites in others:
            words = word_range(upper_sites)
            is_common = upper_sites.bit_count() > self.n_spins / 4 and distance > 2
            if is_common and distance - 1 not in ladders and distance + 1 not in ladders:
                shorter = self._tie_planes.get(distance - 1, self._plane_of_zeros)
                longer = self._tie_planes.get(distance + 1, self._plane_of_zeros)
                # A diagonal may become a rung at any site that has another this far below it.
                words = word_range(self.all_sites >> distance << distance)
                ladders[distance] = (plane, shorter, longer, distance, *words)
            planes.append((plane, distance, *words))
        return TieTables(np.array(planes, TIE_PLANE), np.array(list(ladders.values()), LADDER))

    def add_coins(self, probability: float) -> int:
        """Let every variant fill a plane with independent random bits. Return that plane."""
        plane = self.new_plane()
        threshold = int(probability * ALWAYS)
        for variant in self._variants:
            self.begin_stage(variant)
            self.store(self.draw({threshold: self.constant(self.all_sites)}), plane)
        return plane

    def add_units(
        self, group: UnitGroup, stencils: list[Stencil], is_parent: bool
    ) -> OutcomePlanes:
        """Draw and tie a group's units. Return the planes that hold their outcomes.

        Outcomes are stored only if the next antithetic draw or a varying term will read them.
        """
        probabilities = transitions(group, self._antithetic)
        n_planes = _outcome_bits(group) if self._antithetic or is_parent else 0
        outcome_planes = []
        for stencil in stencils:
            offsets = np.abs([pattern.offsets for pattern in stencil])
            self.reach = max(self.reach, int(np.minimum(offsets, self.n_spins - offsets).max()))
            planes = [self._new_memory_plane() for _ in range(n_planes)]
            outcome_planes.append(planes)
            for variant in self._variants:
                self.begin_stage(variant)
                # History 0 is a fresh draw, and history 1 + o follows the outcome o.
                histories = slice(0, 1) if variant == _FRESH else slice(1, None)
                tables = [
                    (probabilities[kind, histories], self.constant(anchors))
                    for kind, anchors in anchors_by_kind(stencil).items()
                ]
                self._draw_and_tie(group, stencil, tables, planes, variant)
        return outcome_planes

    def try_to_add_bonds(self, terms: VaryingStencil) -> bool:
        """Draw and tie the bonds on varying terms. Return False if they do not suit the engine."""
        self.reach = self.n_spins  # These bonds must wait until all their parents are drawn.
        bond_planes = [self._new_memory_plane()] if self._antithetic else []
        # For each coefficient, the plane of the terms that had it at the last draw.
        last_had: dict[float, int] = defaultdict(self._new_memory_plane)
        for variant in self._variants:
            self.begin_stage(variant)
            classes = terms.coefficients(self)
            if classes is None:
                return False
            bonds = bond_group(terms.sites, np.array(list(classes)))
            probabilities = transitions(bonds, self._antithetic)
            tables = []
            for kind, (coefficient, sites) in zip(bonds.kinds, classes.items(), strict=True):
                if variant == _FRESH:
                    tables.append((probabilities[kind, :1], sites))
                else:
                    # A bond that was drawn for another coefficient is no sample of this one. So it
                    # gets the row of a fresh draw, both if it was off and if it was on.
                    unchanged = self.select(sites, self.recall(last_had[coefficient]))
                    tables.append((probabilities[kind, [0, 0]], self.xor(sites, unchanged)))
                    tables.append((probabilities[kind, 1:], unchanged))
                if self._antithetic:
                    self.store(sites, last_had[coefficient])
            self._draw_and_tie(bonds, terms.stencil, tables, bond_planes, variant)
        return not self.is_too_long

    def _new_memory_plane(self) -> int:
        """Return a plane for a part of a draw. An antithetic machine keeps it for the next step."""
        plane = self.new_plane()
        if self._antithetic:
            self.kept_planes.append(plane)
        return plane

    def _draw_and_tie(
        self, group: UnitGroup, stencil: Stencil, tables: _Tables, planes: list[int], variant: int
    ) -> None:
        """Draw the outcome's bits from the top down, each given those before it, and tie."""
        last_outcome = []
        if variant == _FROM_LAST_DRAW:
            last_outcome = [self.recall(plane) for plane in planes]
        state = self._local_state(group, stencil)
        if len(state) > 1 and all(np.array_equal(each, each[:, ::-1]) for each, _ in tables):
            # Flipping all the spins changes nothing, so flip them where the top one is down.
            state = [self.xor(bit, state[0]) for bit in state[1:]]
            tables = [(table[:, : 2 ** len(state)], units) for table, units in tables]
        n_bits = _outcome_bits(group)
        outcome: list[Register] = []
        for n_drawn in range(n_bits):
            bit_tables = [
                (_next_bit_thresholds(table, len(last_outcome), n_bits, n_drawn), units)
                for table, units in tables
            ]
            by_threshold = self.look_up(bit_tables, last_outcome + state + outcome)
            outcome.append(self.draw(by_threshold))
        for index, plane in enumerate(planes):
            self.store(outcome[index], plane)
        self._tie(group, stencil, outcome)

    def _local_state(self, group: UnitGroup, stencil: Stencil) -> list[Register]:
        """Compute the bits of each unit's local state, top bit first."""
        if group.by_parity:
            return [self.parity(stencil)]
        positions = reversed(range(group.cells.shape[1]))
        return [self.gather(anchors_by_offset(stencil, position)) for position in positions]

    def _tie(self, group: UnitGroup, stencil: Stencil, outcome: list[Register]) -> None:
        """Mark the ties of the units' outcomes, one edge of the cell at a time."""
        width = group.cells.shape[1]
        offsets = max(stencil, key=lambda pattern: pattern.anchors.bit_count()).offsets
        edges_of_outcome = [cheapest_edges(each.ties, offsets) for each in group.outcomes]
        if len(outcome) == 1 and not edges_of_outcome[0]:  # The outcome's one bit is the answer.
            units_by_number = {2: outcome[0]}
        else:
            # `look_up` leaves out the units that read 0, so the outcomes are numbered from 1.
            numbers = [number if edges else 0 for number, edges in enumerate(edges_of_outcome, 1)]
            table = (np.array(numbers), self.constant(self.all_sites))
            units_by_number = self.look_up([table], outcome)
        for left, right in sorted(set().union(*edges_of_outcome)):
            tied = self.union(
                units
                for number, units in units_by_number.items()
                if (left, right) in edges_of_outcome[number - 1]
            )
            # The position `width` is the ghost. A tie to it has both its ends at one site.
            self._mark_edge(tied, stencil, left, left if right == width else right)

    def _mark_edge(self, tied: Register, stencil: Stencil, left: int, right: int) -> None:
        """For the `tied` units, set the bit at the upper of the sites at two positions."""
        # For each distance, the anchors whose upper site is at each offset.
        by_distance: dict[int, dict[int, SiteSet]] = defaultdict(lambda: defaultdict(int))
        for pattern in stencil:
            lower, upper = sorted((pattern.offsets[left], pattern.offsets[right]))
            by_distance[upper - lower][upper] |= pattern.anchors
        for distance, anchors_by_upper in by_distance.items():
            if distance not in self._tie_planes:
                self._tie_planes[distance] = self.new_plane()
                self._can_be_tied[distance] = 0
            self.scatter(tied, anchors_by_upper, self._tie_planes[distance])
            for upper, anchors in anchors_by_upper.items():
                self._can_be_tied[distance] |= shifted(anchors, upper)
                self._uses[distance] += anchors.bit_count()


def _next_bit_thresholds(table: Array, history_bits: int, n_bits: int, n_drawn: int) -> Array:
    """Return the thresholds for an outcome's next bit, when `n_drawn` of its `n_bits` are known.

    `table` holds probabilities shaped (last outcome, local state, outcome). The result has a row
    for each last outcome, local state and value of the known bits.
    """
    n_histories, n_states, n_outcomes = table.shape
    padded = np.zeros((2**history_bits, n_states, 2**n_bits))
    padded[:n_histories, :, :n_outcomes] = table
    clear_and_set = padded.reshape(-1, 2, 2 ** (n_bits - n_drawn - 1)).sum(axis=-1)
    cannot_occur = ~clear_and_set.any(axis=-1)
    clear_and_set[cannot_occur, 0] = 1
    given_known_bits = clear_and_set / clear_and_set.sum(axis=-1, keepdims=True)
    # A draw sets its bit when it is below the threshold, so the set bit must come first.
    return thresholds(given_known_bits[:, ::-1])
