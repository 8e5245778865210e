"""The base of the moves that run in a kernel, and the state of their chains.

A move's kernel takes four kinds of argument:

- The tables belong to the move, and never change.
- The state belongs to the chain. It is all that must be saved for the chain to continue.
- The scratch arrays carry nothing from one call to the next, so they can be made anew at any time.
- The last three arguments are always `spins, thin, out`, as in `Move.record`.

A kernel returns a count, or a tuple of counts of one type. Schedules add them up over many calls.
"""

import functools
from abc import abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import numba
import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import RandomStream
from bmexplore.moves import Work
from bmexplore.moves.packed_steps import PackableMove, PackedStep
from bmexplore.moves.spin_arrays import require_spin_array, require_spin_rows

_TYPES_OF_SPINS_THIN_OUT = (numba.int8[::1], numba.int64, numba.int8[:, ::1])

BoundKernel = Callable[[Array, int, Array], Any]


@dataclass(frozen=True, eq=False)
class KernelState:
    """One chain's state under a compiled move. The kernel changes its arrays in place."""

    stream: RandomStream
    #: A named tuple of arrays with the hidden units that are kept between steps, if there are any.
    #: If they depend on the spins, it has a field `is_current`: one flag, which `forget` clears.
    hidden: Any = ()


@dataclass(eq=False)
class _Binding:
    move: "CompiledMove"
    kernel: BoundKernel
    #: It is made only when a schedule or a mixture asks for it.
    packed_step: PackedStep | None = None


#: For each live state, its move's kernel with the tables, the state and the scratch arrays filled
#: in. This is kept apart from the state, so that a copy of a state gets scratch arrays of its own.
#: An entry goes when its state does.
_BINDINGS: WeakKeyDictionary[KernelState, _Binding] = WeakKeyDictionary()
#: The compiled code of each kernel, for each set of types with which it has been bound.
_COMPILED: dict[Hashable, Callable[..., Any]] = {}
#: For each value of _COMPILED: the kernel, and the types for which that code was compiled.
_SOURCES: dict[Callable[..., Any], tuple[Any, tuple[Any, ...]]] = {}


def bind(
    kernel: Any, *arguments: Any, last_types: tuple[Any, ...] = _TYPES_OF_SPINS_THIN_OUT
) -> Callable[..., Any]:
    """Return a kernel of `(*arguments, spins, thin, out)` as a function of its last three.

    On a small model, numba takes longer to work out the arguments' types than to make a sweep. So
    the types are worked out once, here. The function that is returned does not check its arguments.
    A kernel whose last arguments are other than those three gives their types as `last_types`.
    """
    key = (kernel, _type_key(arguments))
    if key not in _COMPILED:
        types = (*(numba.typeof(argument) for argument in arguments), *last_types)
        code = kernel.compile(types)
        _SOURCES[code] = (kernel, types)
        _COMPILED[key] = code
    return functools.partial(_COMPILED[key], *arguments)


def _type_key(value: Any) -> Hashable:
    """Return all that decides a value's type in numba, much faster than `numba.typeof` does."""
    if type(value) is np.ndarray:
        flags = value.flags
        return (value.dtype, value.ndim, flags.c_contiguous, flags.f_contiguous, flags.writeable)
    if isinstance(value, tuple):
        return (type(value), *(_type_key(item) for item in value))
    return numba.typeof(value)


class CompiledMove(PackableMove):
    """A move whose `advance` and `record` are each one call to a kernel."""

    def __init__(self, n_spins: int, cost: float) -> None:
        self.n_spins = n_spins
        self.cost = cost

    def _new_state(self, rng: np.random.Generator) -> KernelState:
        """Return the state of a chain that has taken no step."""
        return KernelState(RandomStream.seeded(rng))

    @abstractmethod
    def _bind(self, state: KernelState) -> BoundKernel:
        """Make scratch arrays, and return the kernel bound to them, the tables and `state`."""

    @abstractmethod
    def _work(self, counts: Any, steps: int) -> Work:
        """Return the work of `steps` steps, given the `counts` that the kernel returned."""

    def start(self, rng: np.random.Generator) -> KernelState:
        state = self._new_state(rng)
        # Binding may compile the kernel, which must not be timed as a part of the first step.
        _BINDINGS[state] = _Binding(self, self._bind(state))
        return state

    def advance(self, state: KernelState, spins: Array, steps: int) -> Work:
        require_spin_array(spins, self.n_spins)
        # The one row that the kernel fills is the array of spins itself.
        counts = self._binding_for(state).kernel(spins, steps, spins[None])
        return self._work(counts, steps)

    def record(self, state: KernelState, spins: Array, thin: int, out: Array) -> Work:
        require_spin_array(spins, self.n_spins)
        require_spin_rows(out, self.n_spins)
        counts = self._binding_for(state).kernel(spins, thin, out)
        return self._work(counts, thin * len(out))

    def forget(self, state: KernelState) -> None:
        if hasattr(state.hidden, "is_current"):
            state.hidden.is_current[0] = False

    def packed_step(self, state: KernelState) -> PackedStep | None:
        kind = type(self)
        if kind.advance is not CompiledMove.advance or kind.forget is not CompiledMove.forget:
            return None
        binding = self._binding_for(state)
        bound = binding.kernel
        if binding.packed_step is None and isinstance(bound, functools.partial):
            kernel, types = _SOURCES[bound.func]
            is_current = getattr(state.hidden, "is_current", np.zeros(1, bool))
            binding.packed_step = PackedStep(kernel, types, bound.args, is_current, self._work)
        return binding.packed_step

    def _binding_for(self, state: KernelState) -> _Binding:
        """Return the state's binding. A state that is new to this move is checked first."""
        binding = _BINDINGS.get(state) if isinstance(state, KernelState) else None
        if binding is None or binding.move is not self:
            self._require_own_kind(state)
            binding = _Binding(self, self._bind(state))
            _BINDINGS[state] = binding
        return binding

    def _require_own_kind(self, state: KernelState) -> None:
        """Refuse a state whose arrays the kernel would overrun, since kernels check no bounds."""
        own = self._new_state(np.random.default_rng(0))
        if type(state) is not type(own) or _shapes(state.hidden) != _shapes(own.hidden):
            raise InputError(
                "this state was not made by this move, or by a move that was built in the same way"
            )


def _shapes(arrays: tuple[Array, ...]) -> list[tuple[int, ...]]:
    return [array.shape for array in arrays]


class LocalSweepMove(CompiledMove):
    """The base of both engines' local sweeps. The kernel returns the number of flips."""

    def __init__(self, n_spins: int, cost: float, heat_bath: bool) -> None:
        super().__init__(n_spins, cost)
        self._heat_bath = heat_bath

    def _work(self, flips: int, steps: int) -> Work:
        accepted = steps if self._heat_bath else flips / self.n_spins
        return Work(steps, steps, accepted)


class AllClustersMove(CompiledMove):
    """The base of both engines' moves that decide every cluster.

    The kernel returns the number of accepted steps. The state's hidden units have a flag
    `is_current`, which says whether they were drawn for the chain's present spins.
    """

    def _work(self, accepted: int, steps: int) -> Work:
        return Work(steps, steps, accepted)
