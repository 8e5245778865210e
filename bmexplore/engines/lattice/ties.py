"""The circuit that draws a machine's units and marks the sites that they tie."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bmexplore.engines.lattice.circuits import FALSE, Circuit, word_range
from bmexplore.engines.lattice.passed_down import Memory, VaryingSheet, varying_sheets
from bmexplore.engines.lattice.sheets import Irregular, Sheet, find_sheets, moved, reach, united
from bmexplore.engines.thresholds import thresholds
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup, bond_group, transitions

#: Of the last outcome, the local state and the new outcome: a table has an axis for each.
_MAX_BITS = 12
#: Probabilities as (last outcome, local state, outcome), and the sites at which they hold.
_Tables = Sequence[tuple[Array, int]]


class TieCircuit(Circuit):
    """Variant 0 draws afresh; variant 1, of an antithetic machine, goes on from the last draw."""

    def __init__(self, machine: CompiledMachine, antithetic: float) -> None:
        super().__init__(machine.n_spins)
        if not machine.all_bonded:
            raise Irregular
        self.antithetic, self._variants = antithetic, range(2 if antithetic else 1)
        self._tie_planes: dict[int, int] = defaultdict(self.new_plane, {1: self.new_plane()})
        self._tied: dict[int, int] = defaultdict(int)
        parents = {part.unit_group for part in machine.varying}
        memories = [
            self._units(unit_group, i in parents)
            for i, unit_group in enumerate(machine.unit_groups)
        ]
        for terms in varying_sheets(machine, memories):
            self._bonds(terms)

    @property
    def has_ghost(self) -> bool:
        return 0 in self._tied

    def coins(self, probability: float) -> int:
        """A plane that each variant fills with independent bits."""
        plane, threshold = self.new_plane(), int(probability * ALWAYS)
        for variant in self._variants:
            self.stage(variant)
            self.store(self.draw({threshold: self.constant(self.everywhere)}), plane)
        return plane

    def ties(self) -> Array:
        """A row for each distance: 1, then the most common first, and the ghost last."""
        counts = {distance: sites.bit_count() for distance, sites in self._tied.items()}
        rows = []
        for each in [1, *sorted(set(counts) - {1}, key=lambda d: (not d, -counts[d], d))]:
            common = 4 * counts.get(each, 0) > self.n_spins
            rows.append(
                (self._tie_planes[each], each, *word_range(self._tied.get(each, 0)), common)
            )
        return np.array(rows, np.int64)

    def _units(self, unit_group: UnitGroup, is_parent: bool) -> Memory:
        sheets = find_sheets(unit_group.cells, unit_group.kinds, self.n_spins)
        table, depth = (
            transitions(unit_group, self.antithetic),
            (len(unit_group.outcomes) - 1).bit_length(),
        )
        stored = depth if self.antithetic or is_parent else 0
        memory = [[self.new_plane() for _ in range(stored)] for _ in sheets]
        for sheet, planes in zip(sheets, memory, strict=True):
            kinds = united((pattern.kind, pattern.anchors) for pattern in sheet)
            for variant in self._variants:
                self.stage(variant)
                rows = table[:, 1:] if variant else table[:, :1]
                tables = [(rows[kind], self.constant(sites)) for kind, sites in kinds.items()]
                self._step(unit_group, sheet, tables, planes, variant)
        return memory

    def _bonds(self, terms: VaryingSheet) -> None:
        """Bonds whose strength the outcomes of other units set."""
        planes = [self.new_plane()] if self.antithetic else []
        before: dict[float, int] = defaultdict(self.new_plane)
        for variant in self._variants:
            self.stage(variant)
            classes = terms.coefficients(self)
            unit_group = bond_group(terms.sites, np.array([*classes]))
            table, tables = transitions(unit_group, self.antithetic), []
            for kind, (value, sites) in zip(unit_group.kinds, classes.items(), strict=True):
                # A bond that was drawn for another coefficient is no sample of this one.
                same = self.select(sites, self.recall(before[value])) if variant else FALSE
                tables.append((table[kind, [0] * (1 + variant)], self.xor(sites, same)))
                if variant:
                    tables.append((table[kind, 1:], same))
                if self.antithetic:
                    self.store(sites, before[value])
            self._step(unit_group, terms.sheet, tables, planes, variant)

    def _step(
        self, unit_group: UnitGroup, sheet: Sheet, tables: _Tables, memory: list[int], variant: int
    ) -> None:
        """Draw the outcome's bits from the top down, each given those before it; and tie."""
        last = [self.recall(plane) for plane in memory] if variant else []
        if unit_group.by_parity:
            state = [self.parity(sheet)]
        else:
            state = [
                self.gather(reach(sheet, j)) for j in reversed(range(unit_group.cells.shape[1]))
            ]
        depth = (len(unit_group.outcomes) - 1).bit_length()
        if len(last) + len(state) + depth > _MAX_BITS:
            raise Irregular
        outcome: list[int] = []
        for done in range(depth):
            chances = [(_chances(table, len(last), depth, done), sites) for table, sites in tables]
            outcome.append(self.draw(self.look_up(chances, [*last, *state, *outcome])))
        for bit, plane in zip(outcome, memory, strict=False):
            self.store(bit, plane)
        self._tie(unit_group, sheet, outcome)

    def _tie(self, unit_group: UnitGroup, sheet: Sheet, outcome: list[int]) -> None:
        width = unit_group.cells.shape[1]
        tied = [each.ties.edges(width) for each in unit_group.outcomes]
        for a, b in sorted({edge for each in tied for edge in each}):
            flags = np.array([(a, b) in each for each in tied], int)
            bits = outcome[0]
            if flags.tolist() != [0, 1]:
                anywhere = self.constant(self.everywhere)
                bits = self.look_up([(flags, anywhere)], outcome).get(1, FALSE)
            places: dict[tuple[int, int], int] = defaultdict(int)
            for _, offsets, sites in sheet:
                ends = offsets[a], offsets[a if b == width else b]
                places[max(ends), max(ends) - min(ends)] |= sites
            for (upper, distance), sites in places.items():
                self.scatter(bits, sites, self._tie_planes[distance], upper)
                self._tied[distance] |= moved(sites, upper)


def _chances(table: Array, history_bits: int, depth: int, done: int) -> Array:
    """The thresholds for a set bit of the outcome, after `done` of its `depth` bits."""
    padded = np.zeros((2**history_bits, table.shape[1], 2**depth))
    padded[: len(table), :, : table.shape[2]] = table
    halves = padded.reshape(-1, 2, 2 ** (depth - done - 1)).sum(axis=-1)
    halves[:, 0] += ~halves.any(axis=-1)  # where the bits so far cannot occur
    return thresholds((halves / halves.sum(axis=-1, keepdims=True))[:, ::-1])
