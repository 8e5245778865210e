"""Compiled code that calls any kernels in any order, without being compiled for them.

Each kernel has its own kinds of argument. So a chain's arguments are packed into a block of memory,
and a small function for each kernel, `take_packed_step`, unpacks them and calls the kernel. All
these functions look alike to their caller, `take_steps`, which knows only their addresses.
"""

from typing import Any, NamedTuple

import numba
from numba.core import cgutils
from numba.extending import intrinsic

from bmexplore.kernels.jit import Array, kernel
from bmexplore.kernels.spins import copy_spins

#: The columns of the table of addresses, which has a row for each move.
FUNCTION, MEMORY = range(2)


class KernelCall(NamedTuple):
    """All that one step of a compiled move needs, apart from the spins."""

    address: int  # of the kernel's machine code
    arguments: Any  # the kernel's arguments before `spins, thin, out`
    example_counts: Any  # a value of the type that the kernel returns
    totals: Array  # the sums of the counts that the kernel has returned, and then the steps
    is_current: Array  # one element, which is cleared to make the move forget its draws


@intrinsic
def _store(typing_context: Any, memory: Any, value: Any) -> Any:
    """`_store(memory, value)` copies a value into an array. Of an array it copies the address."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        start = context.make_array(memory)(context, builder, arguments[0]).data
        builder.store(arguments[1], builder.bitcast(start, arguments[1].type.as_pointer()))
        return context.get_dummy_value()

    return numba.void(memory, value), emit


@intrinsic
def _load(typing_context: Any, pointer: Any) -> Any:
    """`_load(pointer)` returns the value that `_store` has left at a typed pointer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value_type = context.get_value_type(pointer.dtype)
        return builder.load(builder.bitcast(arguments[0], value_type.as_pointer()))

    return pointer.dtype(pointer), emit


@intrinsic
def _as_pointer(typing_context: Any, address: Any) -> Any:
    """`_as_pointer(address)` turns an integer into a pointer."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], cgutils.voidptr_t)

    return numba.types.voidptr(address), emit


@intrinsic
def _call(typing_context: Any, address: Any, arguments: Any, example: Any) -> Any:
    """`_call(address, arguments, example)` calls a compiled function as numba itself would.

    The function must take exactly the types in the tuple `arguments`, and return the type of
    `example`. An exception that it raises is passed on.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        convention = context.call_conv
        function_type = convention.get_function_type(example, arguments.types)
        function = builder.inttoptr(values[0], function_type.as_pointer())
        unpacked = cgutils.unpack_tuple(builder, values[1])
        status, result = convention.call_function(
            builder, function, example, arguments.types, unpacked
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    return example(address, arguments, example), emit


@intrinsic
def _as_tuple(typing_context: Any, counts: Any) -> Any:
    """`_as_tuple(counts)` puts a single count into a tuple, and returns a tuple as it is."""
    is_tuple = isinstance(counts, numba.types.BaseTuple)
    result = counts if is_tuple else numba.types.UniTuple(counts, 1)

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return arguments[0] if is_tuple else context.make_tuple(builder, result, arguments)

    return result(counts), emit


def pack_call(memory: Array, call: KernelCall) -> None:
    """Pack a call into `memory`. It is compiled once for each kernel, in packed_steps.py."""
    _store(memory, call)


def take_packed_step(memory: Any, forgets: bool, spins: Array, spare_row: Array) -> bool:
    """Take one step of the call in `memory`. It is compiled once for each kernel, as `pack_call`.

    `spare_row` is the one row of `out` that the kernel fills. The result is always True.
    """
    # Each use loads the call anew. Otherwise all of it would be copied aside before the store.
    if forgets:
        _load(memory).is_current[0] = False
    call = _load(memory)
    arguments = (*call.arguments, spins, numba.int64(1), spare_row)
    counts = _as_tuple(_call(call.address, arguments, call.example_counts))
    totals = _load(memory).totals
    for index in range(len(counts)):
        totals[index] += counts[index]
    totals[len(counts)] += 1
    return True


@kernel
def take_steps(
    addresses: Array,
    order: Array,
    forgets: Array,
    spins: Array,
    spare_row: Array,
    steps_done: int,
    thin: int,
    out: Array,
) -> None:
    """Take a step for each row of `order`, which lists the moves of that step in turn.

    The moves forget their draws first where `forgets` is set for the step. After every `thin`
    steps, counting the `steps_done` of earlier calls, the spins are copied to their row of `out`.
    Each move's own kernel checks the values of the spins.
    """
    row = steps_done // thin
    steps_to_row = thin - steps_done % thin
    for step in range(len(order)):
        for turn in range(order.shape[1]):
            move = order[step, turn]
            memory = _as_pointer(addresses[move, MEMORY])
            _call(addresses[move, FUNCTION], (memory, forgets[step], spins, spare_row), True)
        steps_to_row -= 1
        if steps_to_row == 0:
            copy_spins(spins, out, row)
            row += 1
            steps_to_row = thin
