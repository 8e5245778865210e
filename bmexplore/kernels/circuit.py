"""Running a circuit: Boolean gates and random draws that act on 64 sites in each word.

A plane has one bit per site and a word of padding at either end. A register holds the part of a
plane that is in hand. Every loop over words is a plain one, which the compiler vectorises.
"""

from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.bits import ZERO, pack, popcount, straddle, unpack
from bmexplore.kernels.jit import Array, helper, inline, kernel
from bmexplore.kernels.random import Stream, draw, reserve_words

#: Words in a register.
SPAN = 256
#: A draw compares a random number with a threshold from the top bit down. This many bits are
#: compared at every site; the one site in 2^ROUNDS that they leave open then draws the others.
ROUNDS = 8
LOW_BITS = 31 - ROUNDS
SPINS = 0  # the plane that holds them

CLEAR, CONSTANT, GATHER, SCATTER, STORE, XOR, SELECT, DRAW, COUNT = range(9)
GATE = np.dtype([(name, np.int64) for name in ("code", "out", "a", "b", "c", "first", "end")])


class Gates(NamedTuple):
    """A circuit. Each stage has passed over all sites before the next begins."""

    gates: Array
    stages: Array  # rows: the variant that runs it, its first gate, and its end
    masks: Array
    lists: Array  # per draw: the registers of the threshold's top bits; then (register, low bits)


class Board(NamedTuple):
    """What a circuit works on. Register 0 is all zeros."""

    stream: Stream
    planes: Array
    registers: Array
    counts: Array
    scratch: Array  # two registers' worth of words


@inline
def _gather(out: Array, source: Array, mask: Array, offset: Any) -> None:
    for word in range(len(mask)):
        out[word] ^= straddle(source[word], source[word + 1], offset) & mask[word]


@inline
def _scatter(target: Array, bits: Array, mask: Array, offset: Any) -> None:
    for word in range(len(mask)):
        target[word] |= (bits[word] & mask[word]) << offset
    if offset:
        for word in range(len(mask)):
            target[word + 1] |= (bits[word] & mask[word]) >> (np.uint64(64) - offset)


@helper
def _draw(board: Board, out: Array, sites: Array, rounds: int, classes: int, items: Array) -> None:
    """Set each of `sites` with the probability of its class."""
    registers, undecided, words = board.registers, board.scratch[:SPAN], board.scratch[SPAN:]
    for word in range(len(out)):
        out[word], undecided[word] = ZERO, sites[word]
    for turn in range(rounds):
        numbers = board.stream.words[reserve_words(board.stream, len(out)) :]
        threshold = registers[items[turn]]
        for word in range(len(out)):
            differ = undecided[word] & (numbers[word] ^ threshold[word])
            out[word] |= differ & threshold[word]
            undecided[word] ^= differ
    found = 0
    for word in range(len(out) if classes else 0):
        words[np.uintp(found)] = word
        found += undecided[word] != ZERO
    for index in range(found):
        at = words[index]
        left = undecided[at]
        while left:
            bit, low = left & (ZERO - left), 0
            for item in range(rounds, rounds + 2 * classes, 2):
                low += items[item + 1] * (registers[np.uintp(items[item]), at] & bit != ZERO)
            out[at] |= bit * np.uint64(draw(board.stream) >> ROUNDS < low)
            left ^= bit


@inline
def _apply(circuit: Gates, board: Board, gate: Any, start: int, end: int) -> None:
    registers, code, size = board.registers, gate.code, end - start
    if code == SELECT:
        out, a, b, c = registers[gate.out], registers[gate.a], registers[gate.b], registers[gate.c]
        for word in range(size):
            out[word] = c[word] ^ (a[word] & (b[word] ^ c[word]))
    elif code in (GATHER, SCATTER):
        first, last = max(start, gate.first), min(end, gate.end)
        if first < last:
            bits, mask = registers[gate.out, first - start :], circuit.masks[gate.b, first:last]
            plane, offset = board.planes[gate.a, 1 + first + (gate.c >> 6) :], gate.c & 63
            if code == GATHER:
                _gather(bits, plane, mask, np.uint64(offset))
            else:
                _scatter(plane, bits, mask, np.uint64(offset))
    elif code == XOR:
        out, a, b = registers[gate.out], registers[gate.a], registers[gate.b]
        for word in range(size):
            out[word] = a[word] ^ b[word]
    elif code == CLEAR:
        out = registers[gate.out]
        for word in range(size):
            out[word] = ZERO
    elif code == CONSTANT:
        out, a = registers[gate.out], circuit.masks[gate.a, start:]
        for word in range(size):
            out[word] = a[word]
    elif code == STORE:
        out, a = board.planes[gate.a, 1 + start :], registers[gate.out]
        for word in range(size):
            out[word] = a[word]
    elif code == COUNT:
        a, total = registers[gate.out], 0
        for word in range(size):
            total += popcount(a[word])
        board.counts[gate.a] += total
    else:
        out, sites = registers[gate.out, :size], registers[gate.a]
        _draw(board, out, sites, gate.b, gate.c, circuit.lists[gate.first :])


@helper
def run(circuit: Gates, board: Board, variant: Any) -> None:
    words = circuit.masks.shape[1]
    for stage in circuit.stages:
        for start in range(0, words if stage[0] == variant else 0, SPAN):
            for index in range(stage[1], stage[2]):
                _apply(circuit, board, circuit.gates[index], start, min(start + SPAN, words))


@inline
def load(board: Board, spins: Array) -> None:
    pack(spins, board.planes[SPINS][1:], board.scratch)


@inline
def save(board: Board, spins: Array) -> None:
    unpack(board.planes[SPINS][1:], spins, board.scratch)


@inline
def save_last(board: Board, spins: Array, out: Array) -> None:
    """Leave the chain's state in `spins`, unless that is the row of `out` just filled."""
    if spins.ctypes.data != out.ctypes.data:
        save(board, spins)


@kernel
def sweep_planes(circuit: Gates, board: Board, spins: Array, thin: int, out: Array) -> int:
    """Fill each row of `out` with the spins after `thin` more runs. Returns the first count."""
    load(board, spins)
    board.counts[0] = 0
    for row in range(len(out)):
        for _ in range(thin):
            run(circuit, board, np.int64(0))
        save(board, out[row])
    save_last(board, spins, out)
    return board.counts[0]


@kernel
def count_states(circuit: Gates, board: Board, states: Array, out: Array) -> None:
    """Fill each row of `out` with the circuit's counts on that row of `states`."""
    for row in range(len(states)):
        load(board, states[row])
        run(circuit, board, np.int64(0))
        for index in range(out.shape[1]):
            out[row, index], board.counts[index] = board.counts[index], 0
