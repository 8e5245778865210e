"""Single machine instructions and hints to the compiler, for which numba has no function.

Each definition returns a signature, and a function that writes the instruction in LLVM's language.
Callers leave out the first argument, which numba supplies.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic


@intrinsic
def keep_scalar(typing_context: Any) -> Any:
    """`keep_scalar()` emits no instruction, but keeps the loop around it from being vectorised.

    Vector gathers and the set-up of unrolled loops cost more than a loop over a few neighbours.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        return context.get_dummy_value()

    return numba.void(), emit


@intrinsic
def popcount(typing_context: Any, word: Any) -> Any:
    """`popcount(word)` counts the set bits, in one instruction where the CPU has it."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.ctpop(arguments[0])

    return numba.int64(numba.uint64), emit


@intrinsic
def select(typing_context: Any, condition: Any, then: Any, otherwise: Any) -> Any:
    """`select(condition, then, otherwise)` picks one of two words without a branch.

    Use it where the condition is as good as a coin toss, so that the CPU cannot predict a branch.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        chosen = builder.select(*arguments)
        chosen.set_metadata("unpredictable", builder.module.add_metadata([]))
        return chosen

    return numba.uint64(numba.boolean, numba.uint64, numba.uint64), emit
