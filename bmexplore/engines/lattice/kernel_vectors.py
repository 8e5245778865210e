"""Vectors of eight words, which compiled code combines with `&`, `|` and `^`.

A gate acts on so few words that a loop which the compiler vectorises by itself would spend most of
its time on checks for overlap and on left-over words. A vector is one instruction's operand on a
CPU with AVX-512, and LLVM splits it into smaller operands on any other CPU.

Each intrinsic returns a signature, and a function that writes the instruction in LLVM's language.
Callers leave out the first argument, which numba supplies.
"""

import operator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from bmexplore.kernels.jit import Array, inline

#: The number of words in a vector.
VECTOR = 8
_WORD_TYPE = ir.IntType(64)
_VECTOR_TYPE = ir.VectorType(_WORD_TYPE, VECTOR)
#: The int8 spins of one word's sites.
_SPINS_TYPE = ir.VectorType(ir.IntType(8), 64)


def aligned_zeros(n_rows: int, n_words: int) -> Array:
    """Return rows of zero words that start on a cache line, so that no vector straddles two."""
    size = n_rows * n_words
    words = np.zeros(size + VECTOR, np.uint64)
    start = -(words.ctypes.data // 8) % VECTOR
    return words[start : start + size].reshape(n_rows, n_words)


def whole_vectors(n_words: int) -> int:
    """Round a number of words up to whole vectors."""
    return n_words + -n_words % VECTOR


class _Vector(numba.types.Type):
    """numba's type of a vector."""


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR_TYPE)


_vector = _Vector("vector")


def _define_operator(function: Any, instruction: str) -> None:
    @type_callable(function)
    def result_type(typing_context: Any) -> Any:
        return lambda left, right: _vector if left == right == _vector else None

    @lower_builtin(function, _Vector, _Vector)
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return getattr(builder, instruction)(*arguments)


_define_operator(operator.and_, "and_")
_define_operator(operator.or_, "or_")
_define_operator(operator.xor, "xor")


def _address(
    context: Any, builder: Any, signature: Any, arguments: Any, pointee: Any = _VECTOR_TYPE
) -> Any:
    """Return the address of `words[start]`, where these are the first two arguments."""
    words = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(words.data, [arguments[1]]), pointee.as_pointer())


@intrinsic
def load(typing_context: Any, words: Any, start: Any) -> Any:
    """`load(words, start)` returns the vector that begins at `words[start]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=8)

    return _vector(words, numba.int64), emit


@intrinsic
def store(typing_context: Any, words: Any, start: Any, vector: Any) -> Any:
    """`store(words, start, vector)` writes a vector into `words`, from `words[start]` on."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)
        return context.get_dummy_value()

    return numba.void(words, numba.int64, _vector), emit


@intrinsic
def load_signs(typing_context: Any, spins: Any, start: Any) -> Any:
    """`load_signs(spins, start)` returns a word whose bit i is set if spin `start + i` is down."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, _SPINS_TYPE)
        is_down = builder.icmp_signed("<", builder.load(address, align=1), _SPINS_TYPE(None))
        return builder.bitcast(is_down, _WORD_TYPE)

    return numba.uint64(spins, numba.int64), emit


@intrinsic
def store_signs(typing_context: Any, spins: Any, start: Any, word: Any) -> Any:
    """`store_signs(spins, start, word)` writes 64 int8 spins. It is the inverse of `load_signs`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        is_down = builder.bitcast(arguments[2], ir.VectorType(ir.IntType(1), 64))
        values = builder.select(is_down, _SPINS_TYPE([-1] * 64), _SPINS_TYPE([1] * 64))
        builder.store(
            values, _address(context, builder, signature, arguments, _SPINS_TYPE), align=1
        )
        return context.get_dummy_value()

    return numba.void(spins, numba.int64, numba.uint64), emit


@intrinsic
def funnel(typing_context: Any, low: Any, high: Any, places: Any) -> Any:
    """`funnel(low, high, places)` returns the 64 bits from bit `places` % 64 of two words on.

    `low` and `high` are words, or vectors whose words are taken in pairs.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        low_bits, high_bits, count = arguments
        name = "llvm.fshr.i64"
        if low == _vector:
            name = f"llvm.fshr.v{VECTOR}i64"
            counts = ir.Constant(_VECTOR_TYPE, None)
            for lane in range(VECTOR):
                counts = builder.insert_element(counts, count, ir.IntType(32)(lane))
            count = counts
        function_type = ir.FunctionType(count.type, [count.type] * 3)
        funnel_shift = cgutils.get_or_insert_function(builder.module, function_type, name)
        return builder.call(funnel_shift, [high_bits, low_bits, count])

    return low(low, low, numba.int64), emit


@inline
def rotate_down(bits: Any, places: Any) -> Any:
    """Move bit i to bit (i − places) % 64, in a word or in each word of a vector."""
    return funnel(bits, bits, places)


@inline
def rotate_up(bits: Any, places: Any) -> Any:
    """Move bit i to bit (i + places) % 64, in a word or in each word of a vector."""
    return funnel(bits, bits, -np.int64(places))


@inline
def load_shifted(plane: Array, word: int, offset: int) -> Any:
    """Return the vector at `word`, in which each site reads the bit `offset` further on."""
    start = word + (offset >> 6)
    return funnel(load(plane, start), load(plane, start + 1), offset)


@intrinsic
def highest_place(typing_context: Any, word: Any) -> Any:
    """`highest_place(word)` returns the place of the highest set bit of a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.xor(builder.ctlz(arguments[0], cgutils.true_bit), _WORD_TYPE(63))

    return numba.uint64(numba.uint64), emit


@intrinsic
def nonzero_words(typing_context: Any, vector: Any) -> Any:
    """`nonzero_words(vector)` returns a word whose bit i is set if word i is not zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        flags = builder.icmp_unsigned("!=", arguments[0], ir.Constant(_VECTOR_TYPE, None))
        return builder.zext(builder.bitcast(flags, ir.IntType(VECTOR)), _WORD_TYPE)

    return numba.uint64(_vector), emit
