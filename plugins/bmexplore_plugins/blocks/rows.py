"""Rows of eight numbers that compiled code treats as one vector.

numba vectorises only long loops over successive numbers, and a transfer matrix also mixes numbers
that lie close together. These few operations compile to the widest instructions that the CPU has.

Each definition returns a signature, and a function that writes the operation in LLVM's language.
Callers leave out the first argument, which numba supplies. No index is checked.
"""

from typing import Any

import numba
from llvmlite import ir
from numba.extending import intrinsic, models, register_model

#: A row has a lane for each state of the first three slots.
LANE_SLOTS = 3
LANES = 2**LANE_SLOTS

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_INT32 = ir.IntType(32)


class _RowType(numba.types.Type):
    """numba's name for a row."""


_ROW = _RowType("Row")


@register_model(_RowType)
class _RowModel(models.PrimitiveModel):
    def __init__(self, manager: Any, row_type: Any) -> None:
        super().__init__(manager, row_type, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any, vector: Any) -> Any:
    """Return a pointer to a vector, given an array and an index as the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), vector.as_pointer())


@intrinsic
def load(typing_context: Any, array: Any, start: Any) -> Any:
    """`load(array, start)` is the row `array[start : start + 8]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments, _VECTOR), align=8)

    return _ROW(array, numba.int64), emit


@intrinsic
def store(typing_context: Any, array: Any, start: Any, row: Any) -> Any:
    """`store(array, start, row)` sets `array[start : start + 8]`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments, _VECTOR)
        builder.store(arguments[2], address, align=8)
        return context.get_dummy_value()

    return numba.void(array, numba.int64, _ROW), emit


def _in_all_lanes(builder: Any, value: Any) -> Any:
    """Return a vector that has `value` in each lane."""
    vector = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, LANES)(None))


@intrinsic
def filled(typing_context: Any, value: Any) -> Any:
    """`filled(value)` is a row of eight equal numbers."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _in_all_lanes(builder, arguments[0])

    return _ROW(numba.float64), emit


@intrinsic
def plus(typing_context: Any, first: Any, second: Any) -> Any:
    """`plus(first, second)` adds two rows."""
    return _ROW(_ROW, _ROW), lambda context, builder, signature, rows: builder.fadd(*rows)


@intrinsic
def times(typing_context: Any, first: Any, second: Any) -> Any:
    """`times(first, second)` multiplies two rows."""
    return _ROW(_ROW, _ROW), lambda context, builder, signature, rows: builder.fmul(*rows)


@intrinsic
def where(typing_context: Any, keys: Any, start: Any, key: Any, value: Any, row: Any) -> Any:
    """`where(keys, start, key, value, row)` is `np.where(keys[start:][:8] == key, value, row)`.

    `keys` is an array of uint8, and `value` is one number.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        key, value, row = arguments[2:]
        keys = builder.load(_address(context, builder, signature, arguments, _BYTES), align=1)
        is_equal = builder.icmp_unsigned("==", keys, _in_all_lanes(builder, key))
        return builder.select(is_equal, _in_all_lanes(builder, value), row)

    return _ROW(keys, numba.int64, numba.uint8, numba.float64, _ROW), emit


@intrinsic(prefer_literal=True)
def halves(typing_context: Any, row: Any, slot: Any) -> Any:
    """`halves(row, slot)` is two rows: `row` read with that bit of each lane cleared, and set.

    `slot` must be written as the literal 0, 1 or 2.
    """
    bit = 1 << slot.literal_value

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        rows = []
        for value in (0, bit):
            lanes = ir.VectorType(_INT32, LANES)([lane & ~bit | value for lane in range(LANES)])
            rows.append(builder.shuffle_vector(arguments[0], arguments[0], lanes))
        return context.make_tuple(builder, signature.return_type, rows)

    return numba.types.UniTuple(_ROW, 2)(_ROW, slot), emit
