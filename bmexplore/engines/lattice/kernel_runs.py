"""Going between the 64 sites of a word and the runs that hold them, without a loop over bits.

A CPU cannot predict the end of such a loop. Three of these intrinsics use instructions that only
some CPUs have. Any other CPU runs a plain function, which gives the same result.

Intrinsics are written as in kernel_vectors.py.
"""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic

from bmexplore.engines.lattice.kernel_bits import (
    ONE,
    ZERO,
    lowest_bit,
    spread_down,
    spread_up,
    up_to_lowest_bit,
    without_lowest_bit,
)
from bmexplore.kernels.intrinsics import keep_scalar, popcount

_BYTE, _NUMBER, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
# The 64 sites of a word, with a bit each and with a byte each.
_BITS, _BYTES = ir.VectorType(ir.IntType(1), 64), ir.VectorType(_BYTE, 64)


def _cpu_has(context: Any, *features: str) -> bool:
    _, _, all_features = context.codegen().magic_tuple()
    return all(f"+{feature}" in all_features.split(",") for feature in features)


def _has_fast_deposit(context: Any) -> bool:
    """Return whether the CPU has pdep and pext. The first Zen CPUs only imitate them, slowly."""
    _, name, _ = context.codegen().magic_tuple()
    return _cpu_has(context, "bmi2") and name not in ("znver1", "znver2")


def _call(builder: Any, name: str, result_type: Any, *operands: Any) -> Any:
    function_type = ir.FunctionType(result_type, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, function_type, name)
    return builder.call(function, operands)


def _element(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """Return the address of `array[start]`, where these are the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(array.data, [arguments[1]])


def _pick(builder: Any, vector: Any, lanes: list[int]) -> Any:
    """Return the vector that consists of these lanes of another."""
    return builder.shuffle_vector(vector, vector, ir.VectorType(_NUMBER, len(lanes))(lanes))


def _repeat(builder: Any, value: Any, count: int) -> Any:
    """Return a vector with the same value in each lane."""
    return _pick(builder, builder.bitcast(value, ir.VectorType(value.type, 1)), [0] * count)


@intrinsic
def store_as_bytes(typing_context: Any, flags: Any, start: Any, word: Any) -> Any:
    """`store_as_bytes(flags, start, word)` writes a word's bits as 64 int8 values, 0 or −1."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values = builder.sext(builder.bitcast(arguments[2], _BITS), _BYTES)
        address = _element(context, builder, signature, arguments)
        builder.store(values, builder.bitcast(address, _BYTES.as_pointer()), align=1)
        return context.get_dummy_value()

    return numba.void(flags, numba.int64, numba.uint64), emit


@intrinsic
def load_as_bits(typing_context: Any, flags: Any, start: Any) -> Any:
    """`load_as_bits(flags, start)` returns a word whose bit i says that `flags[start + i]` < 0."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _element(context, builder, signature, arguments)
        values = builder.load(builder.bitcast(address, _BYTES.as_pointer()), align=1)
        return builder.bitcast(builder.icmp_signed("<", values, _BYTES(None)), _WORD)

    return numba.uint64(flags, numba.int64), emit


def plain_deposit(bits: Any, places: Any) -> Any:
    """Do what `deposit` does, one bit at a time."""
    result = ZERO
    while places:
        result |= lowest_bit(places) * (bits & ONE)
        bits >>= ONE
        places = without_lowest_bit(places)
    return result


@intrinsic
def deposit(typing_context: Any, bits: Any, places: Any) -> Any:
    """`deposit(bits, places)` moves bit k of `bits` to the kth lowest set bit of `places`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _has_fast_deposit(context):
            return context.compile_internal(builder, plain_deposit, signature, arguments)
        return _call(builder, "llvm.x86.bmi.pdep.64", _WORD, *arguments)

    return numba.uint64(numba.uint64, numba.uint64), emit


def plain_whole_runs(sites: Any, tied: Any) -> Any:
    """Do what `whole_runs` does, by shifts and an addition."""
    return spread_down(sites, tied >> ONE) | spread_up((sites << ONE) & tied, tied)


@intrinsic
def whole_runs(typing_context: Any, sites: Any, tied: Any) -> Any:
    """`whole_runs(sites, tied)` returns all the sites of a word that share a run with `sites`.

    A bit of `tied` ties its site to the one before.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _has_fast_deposit(context):
            return context.compile_internal(builder, plain_whole_runs, signature, arguments)
        seeds, ties = arguments
        goes_on = builder.lshr(ties, _WORD(1))
        starts, ends = builder.or_(builder.not_(ties), _WORD(1)), builder.not_(goes_on)
        # The carry of the addition runs from any seed to the end of its run.
        reached = builder.or_(builder.add(builder.and_(seeds, goes_on), goes_on), seeds)
        by_run = _call(builder, "llvm.x86.bmi.pext.64", _WORD, reached, ends)
        first_sites = _call(builder, "llvm.x86.bmi.pdep.64", _WORD, by_run, starts)
        return builder.sub(builder.shl(builder.and_(reached, ends), _WORD(1)), first_sites)

    return numba.uint64(numba.uint64, numba.uint64), emit


def plain_list_runs(out: Any, start: int, sites: Any, starts: Any, run_before: int) -> None:
    """Do what `list_runs` does, one site at a time."""
    while sites:
        keep_scalar()
        out[np.uintp(start)] = run_before + popcount(starts & up_to_lowest_bit(sites))
        start += 1
        sites = without_lowest_bit(sites)


def _running_counts(builder: Any, word: Any) -> Any:
    """Return 64 bytes, of which byte i counts the set bits among the bits 0 to i of a word."""
    words = ir.VectorType(_WORD, 8)
    copies = _repeat(builder, word, 8)
    # Lane j of `copies` serves the bits of byte j. It counts the bytes below, and then within.
    below = builder.and_(copies, words([2 ** (8 * byte) - 1 for byte in range(8)]))
    below = builder.bitcast(_call(builder, "llvm.ctpop.v8i64", words, below), _BYTES)
    below = _pick(builder, below, [8 * (bit // 8) for bit in range(64)])
    within = _pick(builder, builder.bitcast(copies, _BYTES), [9 * (bit // 8) for bit in range(64)])
    within = builder.and_(within, _BYTES([2 ** (bit % 8 + 1) - 1 for bit in range(64)]))
    return builder.add(below, _call(builder, "llvm.ctpop.v64i8", _BYTES, within))


@intrinsic
def list_runs(
    typing_context: Any, out: Any, start: Any, sites: Any, starts: Any, run_before: Any
) -> Any:
    """`list_runs(out, start, sites, starts, run_before)` lists the run of each of a word's `sites`.

    That run is `run_before` plus the number of `starts` up to the site. The list goes into the
    uint32 array `out` from `start` on, where 64 places may be overwritten.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        if not _cpu_has(context, "avx512bw", "avx512vbmi2"):
            return context.compile_internal(builder, plain_list_runs, signature, arguments)
        _, _, site_bits, start_bits, before = arguments
        operands = (_running_counts(builder, start_bits), _BYTES(None))
        chosen = builder.bitcast(site_bits, _BITS)
        counts = _call(builder, "llvm.x86.avx512.mask.compress.v64i8", _BYTES, *operands, chosen)
        address = _element(context, builder, signature, arguments)

        def write(first: int, end: int) -> None:
            numbers = ir.VectorType(_NUMBER, end - first)
            values = builder.zext(_pick(builder, counts, list(range(first, end))), numbers)
            offset = _repeat(builder, builder.trunc(before, _NUMBER), end - first)
            target = builder.bitcast(builder.gep(address, [_WORD(first)]), numbers.as_pointer())
            builder.store(builder.add(values, offset), target, align=4)

        write(0, 32)
        n_sites = builder.ctpop(site_bits)
        with builder.if_then(builder.icmp_unsigned(">", n_sites, _WORD(32)), likely=False):
            write(32, 64)
        return context.get_dummy_value()

    return numba.void(out, numba.int64, numba.uint64, numba.uint64, numba.int64), emit
