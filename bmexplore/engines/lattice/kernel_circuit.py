"""Running a circuit: Boolean gates and random draws that act on the 64 sites of each word.

A plane has one bit per site, and MARGIN words at either end. A mask is a fixed set of sites,
without margins. A circuit passes over the sites in spans of SPAN words, so that its intermediate
results stay in the L1 cache. A register holds one such result for the span that is in hand.

Gates work on whole vectors. Masks are zero past the last site, so registers are zero there too.
The loops over vectors are too short to gain from unrolling, which `keep_scalar` prevents.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.engines.lattice.kernel_bits import (
    ZERO,
    lowest_bit,
    lowest_place,
    pack,
    unpack,
    without_lowest_bit,
)
from bmexplore.engines.lattice.kernel_vectors import (
    VECTOR,
    load,
    nonzero_words,
    rotate_down,
    rotate_up,
    store,
)
from bmexplore.kernels.intrinsics import keep_scalar, popcount
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import RandomStream, draw, reserve_words
from bmexplore.kernels.spins import require_plus_or_minus_one

#: The number of words in a register. A draw lists some of them in the 64 bits of one word.
SPAN = 64
#: A shifted vector may stick out this far past either end of a plane's sites.
MARGIN = 2 * VECTOR
#: A draw compares a random number with a threshold from the top bit down. This many bits are
#: compared at every site. The one site in 2^TOP_BITS that they leave open then draws the low bits.
TOP_BITS = 10
LOW_BITS = 31 - TOP_BITS
#: The number of the plane that holds the spins.
SPINS = 0
#: The number of the counter in which the circuit of a local sweep counts its flips.
FLIPS = 0

# The codes of the gates. The comments say what each does to word w, in the names of Gate's fields.
# Each code is one bit, because a CPU predicts tests of bits better than a jump through a table.
SELECT = 1  # result[w] = b[w] where a[w] is set, and c[w] elsewhere
XOR = 2  # result[w] = a[w] ^ b[w]
XOR4 = 4  # result[w] = a[w] ^ b[w] ^ c[w] ^ d[w]
CONSTANT = 8  # result[w] = mask[w]
GATHER = 16  # result[w] = a[w] ^ (rotate_down(plane[w + words_on], rotation) & mask[w])
DRAW = 32  # result[w] = random bits where a[w] is set, and 0 elsewhere
SCATTER = 64  # plane[w + words_on] |= rotate_up(a[w] & mask[w], rotation)
TOGGLE = 512  # plane[w + words_on] ^= rotate_up(a[w] & mask[w], rotation)
STORE = 128  # plane[w] = a[w]
COUNT = 256  # counter += the number of set bits in a[w]


class Gate(NamedTuple):
    """One gate. It uses only the fields that its code needs."""

    code: int
    # The register that the gate writes, and those that it reads.
    result: int = 0
    a: int = 0
    b: int = 0
    c: int = 0
    d: int = 0
    # The numbers of a plane, a mask and a counter.
    plane: int = 0
    mask: int = 0
    counter: int = 0
    # For GATHER, SCATTER and TOGGLE: a `Hop`, and the whole vectors in which the mask is not zero.
    words_on: int = 0
    rotation: int = 0
    first_word: int = 0
    end_word: int = 0
    # For DRAW: where its DRAW_ITEM records start, and how many there are of each sort.
    first_item: int = 0
    n_top_bits: int = 0
    n_classes: int = 0


# An unsigned index spares numba the test for an index that counts from the end.
GATE = np.dtype([(name, np.int32 if name == "words_on" else np.uint32) for name in Gate._fields])
#: A stage is a run of gates. It has passed over its words before the next stage begins.
STAGE = np.dtype([(name, np.int64) for name in ("variant", "n_words", "first_gate", "end_gate")])
#: A draw has one item for each top bit of the thresholds, whose register holds that bit. Then it
#: has one item for each class of sites, with the class's register and its threshold's low bits.
DRAW_ITEM = np.dtype([("register", np.uint32), ("low_bits", np.uint32)])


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
    spare: Array  # SPAN words, for use within one pass
    n_words: int  # the number of words that hold sites


@inline
def padded_words(scratch: CircuitScratch) -> slice:
    """Return the words of a plane that hold sites, and one word of padding at either end."""
    return slice(MARGIN - 1, MARGIN + scratch.n_words + 1)


@inline
def _gather(gate: Any, mask: Array, scratch: CircuitScratch, start: int, end: int) -> None:
    plane = scratch.planes[gate.plane]
    result, so_far = scratch.registers[gate.result], scratch.registers[gate.a]
    first, last = max(start, gate.first_word), min(end, gate.end_word)
    if gate.result != gate.a and last - first != end - start:
        for word in range(0, end - start, VECTOR):
            keep_scalar()
            store(result, word, load(so_far, word))
    shift, rotation = MARGIN + gate.words_on, gate.rotation
    for word in range(first, last, VECTOR):
        keep_scalar()
        bits = rotate_down(load(plane, word + shift), rotation) & load(mask, word)
        store(result, word - start, load(so_far, word - start) ^ bits)


@inline
def _scatter(gate: Any, mask: Array, scratch: CircuitScratch, start: int, end: int) -> None:
    plane, source = scratch.planes[gate.plane], scratch.registers[gate.a]
    shift, rotation, toggles = MARGIN + gate.words_on, gate.rotation, gate.code & TOGGLE
    for word in range(max(start, gate.first_word), min(end, gate.end_word), VECTOR):
        keep_scalar()
        bits = rotate_up(load(source, word - start) & load(mask, word), rotation)
        before = load(plane, word + shift)
        store(plane, word + shift, before ^ bits if toggles else before | bits)


@inline
def _compare_top_bits(
    gate: Any, top_bits: Array, stream: RandomStream, scratch: CircuitScratch, size: int
) -> Any:
    """Decide each site at the first bit in which its random number differs from its threshold.

    The number is the smaller, and the site's bit is set, if the threshold has a 1 there. The sites
    that stay undecided go to `scratch.spare`. Return a word with a bit for each word that has any.
    """
    registers, random_words = scratch.registers, stream.pool.view(np.uint64)
    open_words = ZERO
    for word in range(0, size, VECTOR):
        keep_scalar()
        place = reserve_words(stream, VECTOR * len(top_bits))
        undecided = load(registers[gate.a], word)
        drawn = load(registers[0], word)
        for item in top_bits:
            keep_scalar()
            threshold = load(registers[item.register], word)
            differs = undecided & (load(random_words, place) ^ threshold)
            drawn = drawn | (differs & threshold)
            undecided = undecided ^ differs
            place += VECTOR
        store(registers[gate.result], word, drawn)
        store(scratch.spare, word, undecided)
        open_words |= nonzero_words(undecided) << np.uint64(word)
    return open_words


@inline
def _compare_low_bits(
    classes: Array, stream: RandomStream, scratch: CircuitScratch, open_words: Any, out: Array
) -> None:
    """Decide, one at a time, the few sites whose top bits all equal those of their threshold."""
    while open_words:
        word = lowest_place(open_words)
        open_words = without_lowest_bit(open_words)
        remaining = scratch.spare[word]
        while remaining:
            site_bit = lowest_bit(remaining)
            threshold = 0
            for item in classes:
                keep_scalar()
                is_in_class = (scratch.registers[item.register, word] & site_bit) != 0
                threshold += item.low_bits * is_in_class
            is_set = (draw(stream) >> TOP_BITS) < threshold
            out[word] |= site_bit * np.uint64(is_set)
            remaining ^= site_bit


@helper
def _draw(
    gate: Any, draw_items: Array, stream: RandomStream, scratch: CircuitScratch, size: int
) -> None:
    """Set the bit of each site of `gate.a` with the probability threshold / ALWAYS."""
    items = draw_items[gate.first_item :]
    open_words = _compare_top_bits(gate, items[: gate.n_top_bits], stream, scratch, size)
    if gate.n_classes:
        classes = items[gate.n_top_bits : gate.n_top_bits + gate.n_classes]
        _compare_low_bits(classes, stream, scratch, open_words, scratch.registers[gate.result])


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
    result, a, b = registers[gate.result], registers[gate.a], registers[gate.b]
    code = gate.code
    size = end - start
    if code & SELECT:
        c = registers[gate.c]
        for word in range(0, size, VECTOR):
            keep_scalar()
            otherwise = load(c, word)
            store(result, word, otherwise ^ (load(a, word) & (load(b, word) ^ otherwise)))
    elif code & GATHER:
        _gather(gate, circuit.masks[gate.mask], scratch, start, end)
    elif code & XOR:
        for word in range(0, size, VECTOR):
            keep_scalar()
            store(result, word, load(a, word) ^ load(b, word))
    elif code & XOR4:
        c, d = registers[gate.c], registers[gate.d]
        for word in range(0, size, VECTOR):
            keep_scalar()
            store(result, word, load(a, word) ^ load(b, word) ^ load(c, word) ^ load(d, word))
    elif code & (SCATTER | TOGGLE):
        _scatter(gate, circuit.masks[gate.mask], scratch, start, end)
    elif code & CONSTANT:
        mask = circuit.masks[gate.mask]
        for word in range(0, size, VECTOR):
            keep_scalar()
            store(result, word, load(mask, start + word))
    elif code & STORE:
        plane = scratch.planes[gate.plane]
        for word in range(0, size, VECTOR):
            keep_scalar()
            store(plane, MARGIN + start + word, load(a, word))
    elif code & COUNT:
        total = 0
        for word in range(size):
            total += popcount(a[word])
        scratch.counters[gate.counter] += total
    else:
        _draw(gate, circuit.draw_items, stream, scratch, size)


@helper
def run_on_words(
    circuit: CircuitTables,
    stream: RandomStream,
    scratch: CircuitScratch,
    variant: Any,
    first_word: Any,
    end_word: Any,
) -> None:
    """Run the stages of one variant of a circuit on a range of whole vectors.

    Callers pass each number as an `np.int64`. For a plain 0, numba would compile a second copy.
    """
    for stage in circuit.stages:
        if stage.variant != variant:
            continue
        gates = circuit.gates[stage.first_gate : stage.end_gate]
        last = min(end_word, stage.n_words)
        for start in range(first_word, last, SPAN):
            end = min(start + SPAN, last)
            for gate in gates:
                _apply(circuit, stream, scratch, gate, start, end)


@inline
def run_circuit(
    circuit: CircuitTables, stream: RandomStream, scratch: CircuitScratch, variant: Any
) -> None:
    """Run the stages of one variant of a circuit on all their words."""
    run_on_words(circuit, stream, scratch, np.int64(variant), np.int64(0), circuit.masks.shape[1])


@inline
def load_spins(scratch: CircuitScratch, spins: Array) -> None:
    """Put int8 spins into the plane SPINS."""
    pack(spins, scratch.planes[SPINS][MARGIN:])


@inline
def save_spins(scratch: CircuitScratch, spins: Array) -> None:
    """Fill int8 spins from the plane SPINS."""
    unpack(scratch.planes[SPINS][MARGIN:], spins)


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
            run_circuit(circuit, stream, scratch, 0)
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
        run_circuit(circuit, stream, scratch, 0)
        for counter in range(out.shape[1]):
            out[row, counter] = scratch.counters[counter]
            scratch.counters[counter] = 0
