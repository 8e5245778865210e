"""The circuit that draws a machine's units and marks the sites that they tie."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.banks import Bank, thresholds, transitions
from bmexplore.machine.planes.circuits import FALSE, Circuit, word_range
from bmexplore.machine.planes.sheets import Irregular, Sheet, find_sheets, moved, reach, united

#: Of the local state, the last outcome and the new one: a table has an axis for each.
_MAX_BITS = 12


class TieCircuit(Circuit):
    """Variant 0 draws afresh; variant 1, of an antithetic machine, goes on from the last draw."""

    def __init__(self, banks: Sequence[Bank], n_spins: int, antithetic: float) -> None:
        super().__init__(n_spins)
        self._tie_planes: dict[int, int] = defaultdict(self.new_plane, {1: self.new_plane()})
        self._tied: dict[int, int] = defaultdict(int)
        for bank in banks:
            sheets = find_sheets(bank.cells, bank.kinds, n_spins)
            tables = transitions(bank, antithetic)
            for sheet in sheets:
                depth = (len(bank.outcomes) - 1).bit_length()
                memory = [self.new_plane() for _ in range(depth if antithetic else 0)]
                for variant in range(2 if antithetic else 1):
                    self.stage(variant)
                    last = [self.gather({0: self.everywhere}, each) for each in memory * variant]
                    table = tables[:, 1:] if variant else tables[:, :1]
                    outcome = self._outcome(bank, sheet, table, last, depth)
                    for bit, plane in zip(outcome, memory, strict=False):
                        self.store(bit, plane)
                    self._tie(bank, sheet, outcome)

    @property
    def has_ghost(self) -> bool:
        return 0 in self._tied

    def ties(self) -> Array:
        """A row for each distance: 1, and then the most common first."""
        rest = sorted(set(self._tied) - {1}, key=lambda d: (not d, -self._tied[d].bit_count(), d))
        return np.array([(self._tie_planes[d], d, *word_range(self._tied[d])) for d in [1, *rest]])

    def _outcome(
        self, bank: Bank, sheet: Sheet, table: Array, last: list[int], depth: int
    ) -> list[int]:
        """Draw its bits from the top down, each given those before it."""
        if bank.by_parity:
            state = [self.parity(sheet)]
        else:
            state = [self.gather(reach(sheet, j)) for j in reversed(range(bank.cells.shape[1]))]
        if len(last) + len(state) + depth > _MAX_BITS:
            raise Irregular
        padded = np.zeros((len(table), 2 ** len(last), table.shape[2], 2**depth))
        padded[:, : table.shape[1], :, : table.shape[3]] = table
        kinds = united((pattern.kind, pattern.anchors) for pattern in sheet)
        outcome: list[int] = []
        for done in range(depth):
            halves = padded.reshape(len(table), -1, 2, 2 ** (depth - done - 1)).sum(axis=-1)
            halves[..., 0] += ~halves.any(axis=-1)  # where the bits so far cannot occur
            chances = thresholds((halves / halves.sum(axis=-1, keepdims=True))[..., ::-1])
            tables = [(chances[kind], self.constant(sites)) for kind, sites in kinds.items()]
            outcome.append(self.draw(self.look_up(tables, [*last, *state, *outcome])))
        return outcome

    def _tie(self, bank: Bank, sheet: Sheet, outcome: list[int]) -> None:
        width = bank.cells.shape[1]
        tied = [each.ties.edges(width) for each in bank.outcomes]
        for a, b in sorted({edge for each in tied for edge in each}):
            table = np.zeros(2 ** len(outcome), int)
            table[: len(tied)] = [(a, b) in each for each in tied]
            bits = outcome[0]
            if table.tolist() != [0, 1]:
                anywhere = self.constant(self.everywhere)
                bits = self.look_up([(table, anywhere)], outcome).get(1, FALSE)
            places: dict[tuple[int, int], int] = defaultdict(int)
            for _, offsets, sites in sheet:
                ends = offsets[a], offsets[a if b == width else b]
                places[max(ends), max(ends) - min(ends)] |= sites
            for (upper, distance), sites in places.items():
                self.scatter(bits, sites, self._tie_planes[distance], upper)
                self._tied[distance] |= moved(sites, upper)
