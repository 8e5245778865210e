"""Running a circuit: Boolean gates and random draws that act on the 64 sites of each word.

A plane has one bit per site, and a word of padding at either end. A mask is a fixed set of sites,
without padding. A circuit passes over the sites in spans of SPAN words, so that its intermediate
results stay in the L1 cache. A register holds one such result for the span that is in hand.

Every loop over words is a plain one, which the compiler vectorises.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.lattice.kernel_bits import ZERO, lowest_bit, pack, straddle, unpack
from bmexplore.kernels.intrinsics import popcount
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import RandomStream, draw, reserve_words
from bmexplore.kernels.spins import require_plus_or_minus_one

#: The number of words in a register.
SPAN = 256
#: A draw compares a random number with a threshold from the top bit down. This many bits are
#: compared at every site. The one site in 2^TOP_BITS that they leave open then draws the low bits.
TOP_BITS = 8
LOW_BITS = 31 - TOP_BITS
#: The number of the plane that holds the spins.
SPINS = 0
#: The number of the counter in which the circuit of a local sweep counts its flips.
FLIPS = 0

# The codes of the gates. The comments say what each does at site i, in the names of Gate's fields.
CLEAR = 0  # register[i] = 0
CONSTANT = 1  # register[i] = mask[i]
GATHER = 2  # register[i] ^= plane[i + offset] & mask[i]
SCATTER = 3  # plane[i + offset] |= register[i] & mask[i]
STORE = 4  # plane[i] = register[i]
XOR = 5  # register[i] = left[i] ^ right[i]
SELECT = 6  # register[i] = left[i] if condition[i] else right[i]
DRAW = 7  # register[i] = a random bit if condition[i] else 0
COUNT = 8  # counter += register[i]


class Gate(NamedTuple):
    """One gate. It uses only the fields that its code needs."""

    code: int
    register: int
    # The registers that the gate reads.
    left: int = 0
    right: int = 0
    condition: int = 0
    # The numbers of a plane, a mask and a counter.
    plane: int = 0
    mask: int = 0
    counter: int = 0
    # For GATHER and SCATTER: the distance in sites, and the words in which the mask is not zero.
    offset: int = 0
    first_word: int = 0
    end_word: int = 0
    # For DRAW: where its DRAW_ITEM records start, and how many there are of each sort.
    first_item: int = 0
    n_top_bits: int = 0
    n_classes: int = 0


GATE = np.dtype([(name, np.int32) for name in Gate._fields])
#: A stage is a run of gates. It has passed over all sites before the next stage begins.
STAGE = np.dtype([("variant", np.int64), ("first_gate", np.int64), ("end_gate", np.int64)])
#: A draw has one item for each top bit of the thresholds, whose register holds that bit. Then it
#: has one item for each class of sites, with the class's register and its threshold's low bits.
DRAW_ITEM = np.dtype([("register", np.int64), ("low_bits", np.int64)])


class CircuitTables(NamedTuple):
    """A circuit, as the kernels read it."""

    gates: Array
    stages: Array
    masks: Array  # (mask, word)
    draw_items: Array


class CircuitScratch(NamedTuple):
    """What a circuit works on."""

    planes: Array  # (plane, word)
    registers: Array  # (register, word). Register 0 is always zero.
    counters: Array
    spare: Array  # 2 * SPAN words, for use within one pass


@inline
def _gather(bits: Array, source: Array, mask: Array, shift: Any) -> None:
    for word in range(len(mask)):
        bits[word] ^= straddle(source[word], source[word + 1], shift) & mask[word]


@inline
def _scatter(bits: Array, target: Array, mask: Array, shift: Any) -> None:
    for word in range(len(mask)):
        target[word] |= (bits[word] & mask[word]) << shift
    if shift:
        for word in range(len(mask)):
            target[word + 1] |= (bits[word] & mask[word]) >> (np.uint64(64) - shift)


@inline
def _gather_or_scatter(
    circuit: CircuitTables, scratch: CircuitScratch, gate: Any, start: int, end: int
) -> None:
    first = max(start, gate.first_word)
    last = min(end, gate.end_word)
    if first >= last:
        return
    whole_words, shift = gate.offset >> 6, np.uint64(gate.offset & 63)
    bits = scratch.registers[gate.register, first - start :]
    mask = circuit.masks[gate.mask, first:last]
    plane = scratch.planes[gate.plane, 1 + first + whole_words :]
    if gate.code == GATHER:
        _gather(bits, plane, mask, shift)
    else:
        _scatter(bits, plane, mask, shift)


@inline
def _compare_top_bits(
    top_bits: Array, stream: RandomStream, registers: Array, undecided: Array, out: Array
) -> None:
    """Decide each site at the first bit in which its random number differs from its threshold.

    The number is the smaller, and the site's bit of `out` is set, if the threshold has a 1 there.
    """
    random_words = stream.pool.view(np.uint64)
    for item in top_bits:
        numbers = random_words[reserve_words(stream, len(out)) :]
        threshold = registers[item.register]
        for word in range(len(out)):
            differs = undecided[word] & (numbers[word] ^ threshold[word])
            out[word] |= differs & threshold[word]
            undecided[word] ^= differs


@inline
def _compare_low_bits(
    classes: Array, stream: RandomStream, scratch: CircuitScratch, undecided: Array, out: Array
) -> None:
    """Decide, one at a time, the few sites whose top bits all equal those of their threshold."""
    # Every word is written to the list, which grows only if the word has such a site. A branch in
    # its place could not be predicted.
    open_words = scratch.spare[SPAN:]
    n_open = 0
    for word in range(len(out)):
        open_words[np.uintp(n_open)] = word
        n_open += undecided[word] != ZERO
    for index in range(n_open):
        open_word = open_words[index]
        remaining = undecided[open_word]
        while remaining:
            site_bit = lowest_bit(remaining)
            threshold = 0
            for item in classes:
                is_in_class = (
                    scratch.registers[np.uintp(item.register), open_word] & site_bit
                ) != 0
                threshold += item.low_bits * is_in_class
            is_set = (draw(stream) >> TOP_BITS) < threshold
            out[open_word] |= site_bit * np.uint64(is_set)
            remaining ^= site_bit


@helper
def _draw(
    gate: Any, draw_items: Array, stream: RandomStream, scratch: CircuitScratch, out: Array
) -> None:
    """Set the bit of each site of `gate.condition` with the probability threshold / ALWAYS."""
    sites = scratch.registers[gate.condition]
    undecided = scratch.spare[:SPAN]
    for word in range(len(out)):
        out[word] = ZERO
        undecided[word] = sites[word]
    items = draw_items[gate.first_item :]
    _compare_top_bits(items[: gate.n_top_bits], stream, scratch.registers, undecided, out)
    if gate.n_classes:
        classes = items[gate.n_top_bits : gate.n_top_bits + gate.n_classes]
        _compare_low_bits(classes, stream, scratch, undecided, out)


@inline
def _apply(
    circuit: CircuitTables,
    stream: RandomStream,
    scratch: CircuitScratch,
    gate: Any,
    start: int,
    end: int,
) -> None:
    """Apply one gate to the words from `start` up to `end`. The commonest gates come first."""
    registers = scratch.registers
    register = registers[gate.register]
    code = gate.code
    size = end - start
    if code == SELECT:
        condition, left, right = (
            registers[gate.condition],
            registers[gate.left],
            registers[gate.right],
        )
        for word in range(size):
            register[word] = right[word] ^ (condition[word] & (left[word] ^ right[word]))
    elif code in (GATHER, SCATTER):
        _gather_or_scatter(circuit, scratch, gate, start, end)
    elif code == XOR:
        left, right = registers[gate.left], registers[gate.right]
        for word in range(size):
            register[word] = left[word] ^ right[word]
    elif code == CLEAR:
        for word in range(size):
            register[word] = ZERO
    elif code == CONSTANT:
        mask = circuit.masks[gate.mask, start:]
        for word in range(size):
            register[word] = mask[word]
    elif code == STORE:
        plane = scratch.planes[gate.plane, 1 + start :]
        for word in range(size):
            plane[word] = register[word]
    elif code == COUNT:
        total = 0
        for word in range(size):
            total += popcount(register[word])
        scratch.counters[gate.counter] += total
    else:
        _draw(gate, circuit.draw_items, stream, scratch, register[:size])


@helper
def run_circuit(
    circuit: CircuitTables, stream: RandomStream, scratch: CircuitScratch, variant: Any
) -> None:
    """Run the stages of one variant of a circuit.

    Callers pass `variant` as an `np.int64`. For a plain 0, numba would compile a second copy.
    """
    n_words = circuit.masks.shape[1]
    for stage in circuit.stages:
        if stage.variant != variant:
            continue
        for start in range(0, n_words, SPAN):
            end = min(start + SPAN, n_words)
            for index in range(stage.first_gate, stage.end_gate):
                _apply(circuit, stream, scratch, circuit.gates[index], start, end)


@inline
def load_spins(scratch: CircuitScratch, spins: Array) -> None:
    """Put int8 spins into the plane SPINS."""
    pack(spins, scratch.planes[SPINS][1:], scratch.spare)


@inline
def save_spins(scratch: CircuitScratch, spins: Array) -> None:
    """Fill int8 spins from the plane SPINS."""
    unpack(scratch.planes[SPINS][1:], spins, scratch.spare)


@inline
def save_last_spins(scratch: CircuitScratch, spins: Array, out: Array) -> None:
    """Leave the chain's spins in `spins`, unless that array is the one row of `out`."""
    if spins.ctypes.data != out.ctypes.data:
        save_spins(scratch, spins)


@kernel
def sweep_planes(
    circuit: CircuitTables,
    stream: RandomStream,
    scratch: CircuitScratch,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` with the spins after `thin` more sweeps. Return the flips."""
    require_plus_or_minus_one(spins)
    load_spins(scratch, spins)
    scratch.counters[FLIPS] = 0
    for row in range(len(out)):
        for _ in range(thin):
            run_circuit(circuit, stream, scratch, np.int64(0))
        save_spins(scratch, out[row])
    save_last_spins(scratch, spins, out)
    return scratch.counters[FLIPS]


@kernel
def count_states(
    circuit: CircuitTables, stream: RandomStream, scratch: CircuitScratch, states: Array, out: Array
) -> None:
    """Fill each row of `out` with the circuit's counts on that row of `states`."""
    for row in range(len(states)):
        load_spins(scratch, states[row])
        run_circuit(circuit, stream, scratch, np.int64(0))
        for counter in range(out.shape[1]):
            out[row, counter] = scratch.counters[counter]
            scratch.counters[counter] = 0
