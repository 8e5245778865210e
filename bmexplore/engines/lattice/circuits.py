"""Writing a circuit, gate by gate. kernel_circuit.py says what each gate does.

A register is known by its number, and stands for one bit per site. It can also be read as the set
of sites whose bit is set when the circuit runs. "Classes" are registers that share no site, in a
dict whose keys say what the sites of each class have in common.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from bmexplore.engines.lattice import kernel_circuit as codes
from bmexplore.engines.lattice.kernel_circuit import (
    LOW_BITS,
    SPAN,
    SPINS,
    TOP_BITS,
    CircuitScratch,
    CircuitTables,
    Gate,
)
from bmexplore.engines.lattice.site_sets import SiteSet, as_words, word_count, word_range
from bmexplore.engines.lattice.stencils import Stencil, anchors_by_offset
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS

Register = int
#: The register that is zero at every site.
FALSE = 0
#: A task that needs more gates than this is left to the general engine.
MAX_GATES = 4000
# Rough prices in nanoseconds, of starting a pass over a register and of each word in the pass.
_PASS_PRICE = 12.0
_WORD_PRICE = 0.3
#: To draw and compare one top bit costs about as much as this many gates.
_PASSES_PER_TOP_BIT = 3

_Key = TypeVar("_Key", bound=Hashable)


@dataclass(frozen=True, eq=False)
class Circuit:
    """A finished circuit, and the sizes of the scratch space that it needs."""

    tables: CircuitTables
    n_spins: int
    n_planes: int
    n_registers: int
    n_counters: int

    @property
    def words_per_plane(self) -> int:
        """The length of a plane, with its padding."""
        return word_count(self.n_spins) + 2

    def new_scratch(self) -> CircuitScratch:
        """Return the scratch space for one chain."""
        words_per_register = min(SPAN, word_count(self.n_spins))
        return CircuitScratch(
            planes=np.zeros((self.n_planes, self.words_per_plane), np.uint64),
            registers=np.zeros((self.n_registers, words_per_register), np.uint64),
            counters=np.zeros(self.n_counters, np.int64),
            spare=np.zeros(2 * SPAN, np.uint64),
        )


class CircuitBuilder:
    """Collects gates. One that repeats an earlier gate of its stage, or does nothing, is left out.

    A method that computes something returns the register of the result.
    """

    def __init__(self, n_spins: int) -> None:
        self.n_spins = n_spins
        self.all_sites: SiteSet = (1 << n_spins) - 1
        self._gates: list[Gate] = []
        self._stage_variants: list[int] = []
        self._stage_starts: list[int] = []
        self._mask_numbers: dict[SiteSet, int] = {}
        self._draw_items: list[tuple[Register, int]] = []
        self._n_planes = 1  # SPINS
        self._n_registers = 1  # FALSE
        self._n_counters = 1
        self._passes = 0
        # These two belong to the present stage.
        self._known_results: dict[Hashable, Register] = {}
        self._next_register = 1

    @property
    def is_too_long(self) -> bool:
        """Whether the circuit has too many gates. It may then be incomplete, and must not run."""
        return len(self._gates) > MAX_GATES

    @property
    def price(self) -> float:
        """Roughly, the nanoseconds for one run of one variant."""
        n_variants = max(len(set(self._stage_variants)), 1)
        return self._passes / n_variants * (_PASS_PRICE + _WORD_PRICE * word_count(self.n_spins))

    def finish(self) -> Circuit:
        """Return the circuit of all the gates so far."""
        stages = np.zeros(len(self._stage_starts), codes.STAGE)
        stages["variant"] = self._stage_variants
        boundaries = [*self._stage_starts, len(self._gates)]
        stages["first_gate"] = boundaries[:-1]
        stages["end_gate"] = boundaries[1:]
        tables = CircuitTables(
            gates=np.array(self._gates, codes.GATE),
            stages=stages,
            # The kernel reads the number of words from the masks, so there must be at least one.
            masks=as_words(self._mask_numbers or [0], self.n_spins),
            draw_items=np.array(self._draw_items, codes.DRAW_ITEM),
        )
        return Circuit(tables, self.n_spins, self._n_planes, self._n_registers, self._n_counters)

    def begin_stage(self, variant: int = 0) -> None:
        """Start a stage. It sees all that earlier stages stored, and none of their registers."""
        self._stage_variants.append(variant)
        self._stage_starts.append(len(self._gates))
        self._known_results = {}
        self._next_register = 1

    def new_plane(self) -> int:
        """Return the number of an unused plane."""
        self._n_planes += 1
        return self._n_planes - 1

    def constant(self, sites: SiteSet) -> Register:
        """Compute a fixed set of sites."""
        if not sites:
            return FALSE
        return self._compute_once(codes.CONSTANT, mask=self._mask(sites))

    def gather(self, sites_by_offset: Mapping[int, SiteSet], plane: int = SPINS) -> Register:
        """Let the sites that are listed under each offset read the plane's bit that far on."""
        masks = {offset: self._mask(sites) for offset, sites in sites_by_offset.items()}
        key = (codes.GATHER, plane, frozenset(masks.items()))
        if key not in self._known_results:
            register = self._new_register()
            self._add(Gate(codes.CLEAR, register))
            for offset, sites in sites_by_offset.items():
                self._add_shifting(codes.GATHER, register, sites, plane, offset)
            self._known_results[key] = register
        return self._known_results[key]

    def recall(self, plane: int) -> Register:
        """Let every site read its own bit of a plane."""
        return self.gather({0: self.all_sites}, plane)

    def scatter(self, bits: Register, sites: SiteSet, plane: int, offset: int) -> None:
        """Where `bits` is set among `sites`, set the plane's bit `offset` further on."""
        self._add_shifting(codes.SCATTER, bits, sites, plane, offset)

    def store(self, bits: Register, plane: int) -> None:
        """Overwrite a plane with a register."""
        self._add(Gate(codes.STORE, bits, plane=plane))

    def count(self, bits: Register, counter: int) -> None:
        """Add the number of set bits to a counter."""
        self._n_counters = max(self._n_counters, counter + 1)
        self._add(Gate(codes.COUNT, bits, counter=counter))

    def xor(self, a: Register, b: Register) -> Register:
        """Compute the sites that are in exactly one of two registers."""
        if a == FALSE:
            return b
        if b == FALSE:
            return a
        return self._compute_once(codes.XOR, left=min(a, b), right=max(a, b))

    def union(self, disjoint: Iterable[Register]) -> Register:
        """Compute the union of registers that share no site."""
        return functools.reduce(self.xor, disjoint, FALSE)

    def select(self, condition: Register, then: Register, otherwise: Register = FALSE) -> Register:
        """Compute `then` where `condition` is set, and `otherwise` elsewhere."""
        if condition == FALSE or then == otherwise:
            return otherwise
        return self._compute_once(codes.SELECT, condition=condition, left=then, right=otherwise)

    def parity(self, stencil: Stencil) -> Register:
        """Compute the anchors of the rows whose spins have the product −1."""
        parity = FALSE
        for position in range(len(stencil[0].offsets)):
            parity = self.xor(parity, self.gather(anchors_by_offset(stencil, position)))
        return parity

    def split(
        self,
        classes: Mapping[_Key, Register],
        bit: Register,
        new_keys: Callable[[_Key], tuple[_Key, _Key]],
    ) -> dict[_Key, Register]:
        """Sort the sites of `classes` into new classes, by one more bit.

        `new_keys` turns a class's key into the new keys of its sites without and with the bit.
        """
        without_bit: dict[_Key, list[Register]] = defaultdict(list)
        with_bit: dict[_Key, list[Register]] = defaultdict(list)
        keys_in_order: list[_Key] = []
        for key, sites in classes.items():
            key_without, key_with = new_keys(key)
            without_bit[key_without].append(sites)
            with_bit[key_with].append(sites)
            keys_in_order += [key_without, key_with]
        new_classes = {}
        for key in dict.fromkeys(keys_in_order):
            sites = self.select(bit, self.union(with_bit[key]), self.union(without_bit[key]))
            if sites != FALSE:
                new_classes[key] = sites
        return new_classes

    def look_up(
        self, tables: Sequence[tuple[Array, Register]], bits: Sequence[Register]
    ) -> dict[int, Register]:
        """Sort sites into classes by the integer that they read from a table.

        Each of `tables` comes with the sites that read it. `bits` spell the index, top bit first.
        A short table is padded with 0, and the sites that read 0 are left out.
        """
        # The key of a class is the part of its table that the bits so far leave possible.
        classes: dict[tuple[int, ...], Register] = {}
        for table, sites in tables:
            padding = [0] * (2 ** len(bits) - table.size)
            entries = tuple(table.ravel().tolist() + padding)
            classes[entries] = self.xor(classes.get(entries, FALSE), sites)
        for bit in bits:
            if self.is_too_long:  # Each bit may double the gates, so stop at once.
                return {}
            nonzero = {entries: sites for entries, sites in classes.items() if any(entries)}
            classes = self.split(nonzero, bit, _halves)
        return {entries[0]: sites for entries, sites in classes.items() if entries[0]}

    def draw(self, classes: Mapping[int, Register]) -> Register:
        """Draw a bit at the sites of each class, which is set with the probability key / ALWAYS."""
        certain = classes.get(ALWAYS, FALSE)
        uncertain = {key: sites for key, sites in classes.items() if 0 < key < ALWAYS}
        if not uncertain:
            return certain
        top_bits = []
        for place in reversed(range(LOW_BITS, LOW_BITS + TOP_BITS)):
            with_bit = [sites for key, sites in uncertain.items() if (key >> place) & 1]
            top_bits.append(self.union(with_bit))
        low_bits = [(sites, key % 2**LOW_BITS) for key, sites in uncertain.items()]
        low_bits = [(sites, bits) for sites, bits in low_bits if bits]
        # No number is below a threshold of which only zeros are left, so they need no comparison.
        while not low_bits and top_bits[-1] == FALSE:
            top_bits.pop()
        condition = self.union(uncertain.values())
        gate = Gate(
            codes.DRAW,
            self._new_register(),
            condition=condition,
            first_item=len(self._draw_items),
            n_top_bits=len(top_bits),
            n_classes=len(low_bits),
        )
        self._add(gate)
        self._draw_items += [(register, 0) for register in top_bits] + low_bits
        self._passes += _PASSES_PER_TOP_BIT * len(top_bits)
        return self.xor(gate.register, certain)

    def _mask(self, sites: SiteSet) -> int:
        return self._mask_numbers.setdefault(sites, len(self._mask_numbers))

    def _new_register(self) -> Register:
        self._next_register += 1
        self._n_registers = max(self._n_registers, self._next_register)
        return self._next_register - 1

    def _compute_once(self, code: int, **operands: int) -> Register:
        key = (code, *operands.values())
        if key not in self._known_results:
            register = self._new_register()
            self._add(Gate(code, register, **operands))
            self._known_results[key] = register
        return self._known_results[key]

    def _add_shifting(
        self, code: int, register: Register, sites: SiteSet, plane: int, offset: int
    ) -> None:
        first_word, end_word = word_range(sites)
        gate = Gate(code, register, plane=plane, mask=self._mask(sites), offset=offset)
        self._add(gate._replace(first_word=first_word, end_word=end_word))

    def _add(self, gate: Gate) -> None:
        self._gates.append(gate)
        self._passes += 1


def _halves(entries: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    middle = len(entries) // 2
    return entries[:middle], entries[middle:]
