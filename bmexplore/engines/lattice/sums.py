"""Evaluating polynomials on many states, by counting the terms whose product is −1."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numba
import numpy as np

from bmexplore.engines.compiled import bind
from bmexplore.engines.lattice.assembly import Circuit, Register
from bmexplore.engines.lattice.circuits import CircuitBuilder
from bmexplore.engines.lattice.kernel_circuit import SPINS, count_states
from bmexplore.engines.lattice.stencils import Stencil, anchors_by_kind, find_stencils
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import RandomStream
from bmexplore.model.terms import Polynomial, number_rows

#: The circuit draws nothing, but the kernel that runs circuits needs a stream.
_UNUSED_STREAM = RandomStream.seeded(np.random.default_rng(0))
_TYPES_OF_STATES_AND_COUNTS = (numba.int8[:, ::1], numba.int64[:, ::1])
#: For each live function, its kernels, each bound to a scratch space of its own. Several threads
#: may call at once, so a call takes a kernel out of the list, and then puts it back.
_IDLE_KERNELS: WeakKeyDictionary["LatticeSums", list[Callable[..., None]]] = WeakKeyDictionary()


class _Counter(NamedTuple):
    """Some terms with one coupling, among which the circuit counts those with the product −1."""

    row: int  # the row of the result to which the terms add
    coupling: float
    n_terms: int


@dataclass(frozen=True, eq=False)
class LatticeSums:
    """The function that `polynomial_sums` returns on the lattice engine."""

    circuit: Circuit
    counters: Sequence[_Counter]
    n_rows: int

    def __call__(self, states: Array) -> Array:
        states = np.ascontiguousarray(states, np.int8)  # The kernel reads 64 spins at once.
        counts = np.empty((len(states), len(self.counters)), np.int64)
        idle_kernels = _IDLE_KERNELS.setdefault(self, [])
        try:
            count = idle_kernels.pop()
        except IndexError:
            arguments = (self.circuit.tables, _UNUSED_STREAM, self.circuit.new_scratch())
            count = bind(count_states, *arguments, last_types=_TYPES_OF_STATES_AND_COUNTS)
        count(states, counts)
        idle_kernels.append(count)
        values = np.zeros((self.n_rows, len(states)))
        for counter, n_negative in zip(self.counters, counts.T, strict=True):
            values[counter.row] += counter.coupling * (counter.n_terms - 2 * n_negative)
        return values


class SumsCircuit(CircuitBuilder):
    """A circuit whose counts give Σ s, in row 0 of the result, and then some polynomials."""

    def __init__(self, n_spins: int, n_polynomials: int) -> None:
        super().__init__(n_spins)
        self._n_rows = 1 + n_polynomials
        self._counters: list[_Counter] = []
        self.begin_stage()
        self._add_counter(self.recall(SPINS), _Counter(row=0, coupling=1.0, n_terms=n_spins))

    def add_terms(self, row: int, stencil: Stencil, coupling_of_kind: Array) -> None:
        """Add a stencil's terms to one row of the result."""
        parity = self.parity(stencil)
        by_kind = anchors_by_kind(stencil)
        for kind, anchors in by_kind.items():
            negative = parity
            if len(by_kind) > 1:
                negative = self.select(self.constant(anchors), parity)
            self._add_counter(negative, _Counter(row, coupling_of_kind[kind], anchors.bit_count()))

    def function(self) -> LatticeSums:
        """Return the function that runs this circuit on states."""
        return LatticeSums(self.finish(), self._counters, self._n_rows)

    def _add_counter(self, negative: Register, counter: _Counter) -> None:
        self.count(negative, len(self._counters))
        self._counters.append(counter)


def sums_circuit(polynomials: Sequence[Polynomial], n_spins: int) -> SumsCircuit | None:
    """Return the polynomials' circuit, or None if they do not suit the lattice engine."""
    circuit = SumsCircuit(n_spins, len(polynomials))
    for row, polynomial in enumerate(polynomials, start=1):
        for terms in polynomial:
            kinds, first_of_kind = number_rows([terms.couplings])
            stencils = find_stencils(terms.sites, kinds, n_spins)
            if stencils is None:
                return None
            for stencil in stencils:
                circuit.add_terms(row, stencil, terms.couplings[first_of_kind])
            if circuit.is_too_long:
                return None
    return circuit
