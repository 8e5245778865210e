"""The step of a compiled move, in a form that other compiled code can call.

Schedules and mixtures use it to take many steps without a return to Python. kernel_steps.py
explains how it works. Nothing is compiled for a combination of moves, only for each kernel.
"""

import functools
import hashlib
import types
from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np

from bmexplore.kernels.jit import Array, kernel
from bmexplore.moves.kernel_steps import KernelCall, pack_call, take_packed_step
from bmexplore.moves.move import Move, Work


class _Adapter(NamedTuple):
    """The compiled functions that pack and make the calls of one kernel."""

    kernel_address: int
    example_counts: Any
    words_of_memory: int
    pack: Callable[[Array, KernelCall], None]
    step_address: int


def _address(compiled: Any) -> int:
    """Return the address of the machine code in one of numba's results of compiling."""
    return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)


def _compile_copy(function: Any, label: str, argument_types: tuple[Any, ...]) -> Any:
    """Compile a copy of a function for some types, and return numba's result of compiling.

    The label gives the copy cache files of its own. numba numbers a function's files without a
    lock, so processes that compiled one function for different types could mix their code up.
    """
    copy = types.FunctionType(function.__code__, function.__globals__)
    copy.__qualname__ = f"{function.__name__}_{label}"
    dispatcher: Any = kernel(copy)
    dispatcher.compile(argument_types)
    return dispatcher.overloads[argument_types]


def _zero_counts(count_type: Any) -> Any:
    """Return a number or a tuple of numbers that has this type in numba."""
    if isinstance(count_type, numba.types.UniTuple):
        return (_zero_counts(count_type.dtype),) * count_type.count
    return np.dtype(count_type.name).type(0)


@functools.cache
def _adapter(move_kernel: Any, kernel_types: tuple[Any, ...]) -> _Adapter:
    """Compile the adapter of a kernel that is compiled for these types, or load it from disk."""
    compiled = move_kernel.overloads[kernel_types]
    *bound_types, spins_type, _, out_type = kernel_types
    count_type = compiled.signature.return_type
    field_types = [
        numba.int64,
        numba.types.Tuple(bound_types),
        count_type,
        numba.float64[::1],
        numba.boolean[::1],
    ]
    call_type = numba.types.NamedTuple(field_types, KernelCall)
    # The kernel's name changes with its source, so a label never meets types that are out of date.
    identity = f"{move_kernel.py_func.__qualname__} {call_type}"
    label = hashlib.sha256(identity.encode()).hexdigest()[:12]
    pack = _compile_copy(pack_call, label, (numba.int64[::1], call_type))
    step_types = (numba.types.CPointer(call_type), numba.boolean, spins_type, out_type)
    context = compiled.target_context
    return _Adapter(
        kernel_address=_address(compiled),
        example_counts=_zero_counts(count_type),
        words_of_memory=1 + context.get_abi_sizeof(context.get_value_type(call_type)) // 8,
        pack=pack.entry_point,
        step_address=_address(_compile_copy(take_packed_step, label, step_types)),
    )


class PackedStep:
    """One chain's step under a compiled move. It holds addresses, so it is no part of a state.

    Args:
        move_kernel: A kernel of `(*arguments, spins, thin, out)`. It returns a count, or a tuple of
            counts of one type.
        kernel_types: The types for which the kernel has been compiled.
        arguments: The tables, the chain's state and the scratch arrays.
        is_current: The flag whose clearing makes the move forget its draws.
        work: Turns the summed counts and the number of steps into their work.

    Attributes:
        addresses: The step's row in the table of addresses that `take_steps` reads.
    """

    def __init__(
        self,
        move_kernel: Any,
        kernel_types: tuple[Any, ...],
        arguments: tuple[Any, ...],
        is_current: Array,
        work: Callable[[Any, int], Work],
    ) -> None:
        adapter = _adapter(move_kernel, kernel_types)
        totals = np.zeros(np.size(adapter.example_counts) + 1)
        # The memory points into the call's arrays, so the call must live as long as the memory.
        self._call = KernelCall(
            adapter.kernel_address, arguments, adapter.example_counts, totals, is_current
        )
        self._memory = np.empty(adapter.words_of_memory, np.int64)
        adapter.pack(self._memory, self._call)
        self._work = work
        self.addresses = (adapter.step_address, self._memory.ctypes.data)

    def start_counting(self) -> None:
        """Drop the counts of earlier steps."""
        self._call.totals.fill(0)

    def work(self) -> Work:
        """Return the work of the steps that were taken since `start_counting`."""
        *totals, steps = self._call.totals.tolist()
        has_many_counts = isinstance(self._call.example_counts, tuple)
        return self._work(tuple(totals) if has_many_counts else totals[0], int(steps))


class PackableMove(Move):
    """A move whose steps compiled code can take."""

    n_spins: int

    @abstractmethod
    def packed_step(self, state: Any) -> PackedStep | None:
        """Return a chain's step, or None if it takes Python to do what `advance` does."""
