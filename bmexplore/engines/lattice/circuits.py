"""Writing a circuit, gate by gate. A register is its number, and stands for one bit per site."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import reduce
from typing import TypeVar

import numpy as np

from bmexplore.engines.lattice.sheets import Irregular, Reach, Sheet, as_words, reach
from bmexplore.kernels import circuit as codes
from bmexplore.kernels.circuit import LOW_BITS, ROUNDS, SPAN, SPINS, Board, Gates
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS, new_stream

FALSE = 0
MAX_GATES = 4000
_Key = TypeVar("_Key", bound=Hashable)
#: Rough prices in nanoseconds: of a gate, and of a word in it. They only choose between paths.
_GATE_PRICE, _WORD_PRICE = 12.0, 0.3


class Circuit:
    """Gates that repeat an earlier one of their stage, or have no effect, are left out."""

    def __init__(self, n_spins: int) -> None:
        self.n_spins, self.words = n_spins, -(-n_spins // 64)
        self.everywhere = (1 << n_spins) - 1
        self._planes = self._registers = self._counts = 1
        self._gates: list[tuple[int, ...]] = []
        self._stages: list[list[int]] = []
        self._masks: dict[int, int] = {}
        self._lists: list[int] = []
        self._known: dict[Hashable, int] = {}
        self._next = self._passes = 0

    def stage(self, variant: int = 0) -> None:
        """What follows sees all that earlier stages stored, and none of their registers."""
        self._stages.append([variant, len(self._gates), len(self._gates)])
        self._known, self._next = {}, 1

    def new_plane(self) -> int:
        self._planes += 1
        return self._planes - 1

    @property
    def price(self) -> float:
        """Of a run of one variant, roughly, in nanoseconds."""
        variants = len({stage[0] for stage in self._stages}) or 1
        return self._passes / variants * (_GATE_PRICE + _WORD_PRICE * self.words)

    def constant(self, sites: int) -> int:
        return self._once(codes.CONSTANT, self._mask(sites)) if sites else FALSE

    def gather(self, where: Reach, plane: int = SPINS) -> int:
        key = (plane, *sorted((offset, self._mask(sites)) for offset, sites in where.items()))
        if key not in self._known:
            self._known[key] = out = self._emit(codes.CLEAR, self._register())
            for offset, sites in where.items():
                self._emit(codes.GATHER, out, plane, self._mask(sites), offset, *word_range(sites))
        return self._known[key]

    def recall(self, plane: int) -> int:
        return self.gather({0: self.everywhere}, plane)

    def scatter(self, bits: int, sites: int, plane: int, offset: int) -> None:
        """Where `bits` is set among `sites`, set the plane's bit `offset` further on."""
        self._emit(codes.SCATTER, bits, plane, self._mask(sites), offset, *word_range(sites))

    def store(self, bits: int, plane: int) -> None:
        self._emit(codes.STORE, bits, plane)

    def count(self, bits: int, counter: int) -> None:
        self._counts = max(self._counts, counter + 1)
        self._emit(codes.COUNT, bits, counter)

    def xor(self, a: int, b: int) -> int:
        return self._once(codes.XOR, *sorted((a, b))) if a and b else a or b

    def select(self, condition: int, then: int, otherwise: int = FALSE) -> int:
        if condition == FALSE or then == otherwise:
            return otherwise
        return self._once(codes.SELECT, condition, then, otherwise)

    def union(self, disjoint: Sequence[int]) -> int:
        return reduce(self.xor, disjoint, FALSE)

    def parity(self, sheet: Sheet) -> int:
        """Set at the anchors of rows whose spins have the product −1."""
        positions = range(len(sheet[0].offsets))
        return reduce(self.xor, (self.gather(reach(sheet, j)) for j in positions))

    def split(
        self,
        classes: Mapping[_Key, int],
        condition: int,
        keys: Callable[[_Key], tuple[_Key, _Key]],
    ) -> dict[_Key, int]:
        """Sort disjoint classes of sites anew: `keys` gives their keys without and with the bit."""
        parts: dict[_Key, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for key, sites in classes.items():
            for side, new in enumerate(keys(key)):
                parts[new][side].append(sites)
        found = {
            key: self.select(condition, self.union(on), self.union(off))
            for key, (off, on) in parts.items()
        }
        return {key: sites for key, sites in found.items() if sites != FALSE}

    def look_up(self, tables: Sequence[tuple[Array, int]], bits: Sequence[int]) -> dict[int, int]:
        """Sites by their value, 0 excepted. The bits, top first, index each site's table."""
        classes: dict[tuple[int, ...], int] = defaultdict(int)
        for table, sites in tables:
            key = (*table.ravel().tolist(), *[0] * (2 ** len(bits) - table.size))
            classes[key] = self.xor(classes[key], sites)
        for bit in bits:
            live = {key: sites for key, sites in classes.items() if any(key)}
            classes = self.split(live, bit, lambda k: (k[: len(k) // 2], k[len(k) // 2 :]))
        return {value: sites for (value,), sites in classes.items() if value}

    def draw(self, classes: Mapping[int, int]) -> int:
        """A random bit at the sites of each class, set with the probability key / ALWAYS."""
        open_ = {key: sites for key, sites in classes.items() if 0 < key < ALWAYS}
        if not open_:
            return classes.get(ALWAYS, FALSE)
        tops = [
            self.union([sites for key, sites in open_.items() if key >> (30 - turn) & 1])
            for turn in range(ROUNDS)
        ]
        lows = [(sites, key % 2**LOW_BITS) for key, sites in open_.items() if key % 2**LOW_BITS]
        while not lows and tops[-1] == FALSE:
            tops.pop()
        sites, first = self.union([*open_.values()]), len(self._lists)
        self._lists += [*tops, *(item for low in lows for item in low)]
        self._passes += 3 * len(tops)
        drawn = self._emit(codes.DRAW, self._register(), sites, len(tops), len(lows), first)
        return self.xor(drawn, classes.get(ALWAYS, FALSE))

    def gates(self) -> Gates:
        return Gates(
            np.array(self._gates, codes.GATE),
            np.array(self._stages, np.int64).reshape(-1, 3),
            as_words(self._masks or [0], self.n_spins),
            np.array(self._lists, np.int64),
        )

    def board(self, rng: np.random.Generator) -> Board:
        registers = np.zeros((self._registers, min(SPAN, self.words)), np.uint64)
        return Board(
            stream=new_stream(rng),
            planes=np.zeros((self._planes, self.words + 2), np.uint64),
            registers=registers,
            counts=np.zeros(self._counts, np.int64),
            scratch=np.zeros(2 * SPAN, np.uint64),
        )

    def _mask(self, sites: int) -> int:
        return self._masks.setdefault(sites, len(self._masks))

    def _register(self) -> int:
        self._next += 1
        self._registers = max(self._registers, self._next)
        return self._next - 1

    def _once(self, code: int, *operands: int) -> int:
        key = ("gate", code, *operands)
        if key not in self._known:
            self._known[key] = self._emit(code, self._register(), *operands)
        return self._known[key]

    def _emit(self, code: int, out: int, *operands: int) -> int:
        if len(self._gates) == MAX_GATES:
            raise Irregular
        self._gates.append((code, out, *operands, *[0] * (5 - len(operands))))
        self._stages[-1][2] += 1
        self._passes += 1
        return out


def word_range(sites: int) -> tuple[int, int]:
    """The first word that holds any of these sites, and the end of those that do."""
    return max((sites & -sites).bit_length() - 1, 0) // 64, -(-sites.bit_length() // 64)
