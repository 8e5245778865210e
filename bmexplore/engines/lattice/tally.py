"""The circuit that evaluates polynomials, by counting the terms whose product is −1."""

from collections.abc import Sequence

import numpy as np

from bmexplore.engines.lattice.choice import require_gain
from bmexplore.engines.lattice.circuits import Circuit
from bmexplore.engines.lattice.sheets import find_sheets, united
from bmexplore.kernels.circuit import SPINS, count_states
from bmexplore.kernels.jit import Array
from bmexplore.model.terms import Polynomial, number_rows

#: Roughly, the nanoseconds per spin that it takes to measure a state of any graph.
_GENERAL_PRICE = 1.5


class Tally(Circuit):
    """Raises Irregular where the path for any graph is better."""

    def __init__(self, polynomials: Sequence[Polynomial], n_spins: int) -> None:
        super().__init__(n_spins)
        #: Per counter: its polynomial, its terms' coupling, and how many they are.
        self._counters: list[tuple[int, float, int]] = []
        self._size = 1 + len(polynomials)
        self.stage()
        self._add(self.recall(SPINS), 0, 1.0, n_spins)
        for index, polynomial in enumerate(polynomials, 1):
            for terms in polynomial:
                kinds, first = number_rows([terms.couplings])
                for sheet in find_sheets(terms.sites, kinds, n_spins):
                    parity, alike = self.parity(sheet), united((p.kind, p.anchors) for p in sheet)
                    for kind, sites in alike.items():
                        odd = (
                            self.select(self.constant(sites), parity) if len(alike) > 1 else parity
                        )
                        self._add(odd, index, terms.couplings[first[kind]], sites.bit_count())
        require_gain(self.price, _GENERAL_PRICE * n_spins)
        self._compiled = self.gates()

    def _add(self, odd: int, polynomial: int, coupling: float, total: int) -> None:
        self.count(odd, len(self._counters))
        self._counters.append((polynomial, coupling, total))

    def evaluate(self, states: Array) -> Array:
        """A row for Σ s, then one for each polynomial. `states` is int8, shaped (state, site)."""
        counts = np.empty((len(states), len(self._counters)), np.int64)
        count_states(self._compiled, self.board(np.random.default_rng(0)), states, counts)
        values = np.zeros((self._size, len(states)))
        for (index, coupling, total), odd in zip(self._counters, counts.T, strict=True):
            values[index] += coupling * (total - 2 * odd)
        return values
