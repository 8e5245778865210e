"""The circuit that evaluates polynomials, by counting the terms whose product is −1."""

from collections.abc import Sequence

import numpy as np

from bmexplore.kernels.circuit import Board, count_states
from bmexplore.kernels.jit import Array
from bmexplore.machine.planes.circuits import Circuit
from bmexplore.machine.planes.sheets import find_sheets, united
from bmexplore.model.terms import Polynomial, number_rows


class Tally(Circuit):
    def __init__(self, polynomials: Sequence[Polynomial], n_spins: int) -> None:
        super().__init__(n_spins)
        #: Per counter: its polynomial, its terms' coupling, and how many they are.
        self._counters: list[tuple[int, float, int]] = []
        self._size = len(polynomials)
        self.stage()
        for index, polynomial in enumerate(polynomials):
            for terms in polynomial:
                kinds, first = number_rows([terms.couplings])
                for sheet in find_sheets(terms.sites, kinds, n_spins):
                    parity, alike = self.parity(sheet), united((p.kind, p.anchors) for p in sheet)
                    for kind, sites in alike.items():
                        odd = (
                            self.select(self.constant(sites), parity) if len(alike) > 1 else parity
                        )
                        self.count(odd, len(self._counters))
                        coupling = terms.couplings[first[kind]]
                        self._counters.append((index, coupling, sites.bit_count()))
        self._compiled = self.gates()

    def evaluate(self, board: Board, states: Array) -> Array:
        """(polynomial, state), from int8 states shaped (state, site)."""
        counts = np.empty((len(states), len(self._counters)), np.int64)
        count_states(self._compiled, board, states, counts)
        values = np.zeros((self._size, len(states)))
        for (index, coupling, total), odd in zip(self._counters, counts.T, strict=True):
            values[index] += coupling * (total - 2 * odd)
        return values
