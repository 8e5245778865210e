"""Writing a circuit, gate by gate. kernel_circuit.py says what each gate does.

A register is known by its number, and stands for one bit per site. It can also be read as the set
of sites whose bit is set when the circuit runs. "Classes" are registers that share no site, in a
dict whose keys say what the sites of each class have in common.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import TypeVar

from bmexplore.engines.lattice import kernel_circuit as codes
from bmexplore.engines.lattice.assembly import FALSE, Circuit, DrawItem, Register, Stage, assemble
from bmexplore.engines.lattice.kernel_circuit import LOW_BITS, SPINS, TOP_BITS, Gate
from bmexplore.engines.lattice.kernel_vectors import VECTOR, whole_vectors
from bmexplore.engines.lattice.site_sets import Hop, SiteSet, hops, word_count, word_range
from bmexplore.engines.lattice.stencils import Stencil, anchors_by_offset
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import ALWAYS

#: A task that needs more gates than this is left to the general engine.
MAX_GATES = 4000

_Key = TypeVar("_Key", bound=Hashable)


class CircuitBuilder:
    """Collects gates. One that repeats an earlier gate of its stage, or does nothing, is left out.

    A method that computes something returns the register of the result. Each result has a register
    of its own until the circuit is finished.
    """

    def __init__(self, n_spins: int) -> None:
        self.n_spins = n_spins
        self.all_sites: SiteSet = (1 << n_spins) - 1
        self._stages: list[Stage] = []
        self._mask_numbers: dict[SiteSet, int] = {}
        self._draw_items: list[DrawItem] = []
        self._n_planes = 1  # SPINS
        self._n_gates = 0
        #: The results of the present stage.
        self._known_results: dict[Hashable, Register] = {}

    @property
    def is_too_long(self) -> bool:
        """Whether the circuit has too many gates. It may then be incomplete, and must not run."""
        return self._n_gates > MAX_GATES

    def finish(self) -> Circuit:
        """Return the circuit of all the gates so far."""
        masks = list(self._mask_numbers)
        return assemble(self._stages, self._draw_items, masks, self.n_spins, self._n_planes)

    def begin_stage(self, variant: int = 0, n_sites: int | None = None) -> None:
        """Start a stage. It sees all that earlier stages stored, and none of their registers.

        The stage passes over the first `n_sites` sites, or by default over all.
        """
        n_words = whole_vectors(word_count(self.n_spins if n_sites is None else n_sites))
        self._stages.append(Stage(variant, n_words, gates=[]))
        self._known_results = {}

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
        register = FALSE
        # The hop of most sites goes first, so that the others need visit only their own words.
        by_use = sorted(hops(sites_by_offset).items(), key=_most_sites_first)
        for hop, sites in by_use:
            fields = self._hop_fields(hop, sites)
            register = self._compute_once(codes.GATHER, a=register, plane=plane, **fields)
        return register

    def recall(self, plane: int) -> Register:
        """Let every site read its own bit of a plane."""
        return self.gather({0: self.all_sites}, plane)

    def scatter(self, bits: Register, sites_by_offset: Mapping[int, SiteSet], plane: int) -> None:
        """Where `bits` is set among the sites of each offset, set the plane's bit that far on."""
        for hop, sites in hops(sites_by_offset).items():
            self._add(Gate(codes.SCATTER, a=bits, plane=plane, **self._hop_fields(hop, sites)))

    def flip(self, bits: Register, sites_by_offset: Mapping[int, SiteSet], plane: int) -> None:
        """Where `bits` is set among the sites of each offset, flip the plane's bit that far on."""
        for hop, sites in hops(sites_by_offset).items():
            self._add(Gate(codes.TOGGLE, a=bits, plane=plane, **self._hop_fields(hop, sites)))

    def store(self, bits: Register, plane: int) -> None:
        """Overwrite a plane with a register."""
        self._add(Gate(codes.STORE, a=bits, plane=plane))

    def count(self, bits: Register, counter: int) -> None:
        """Add the number of set bits to a counter."""
        self._add(Gate(codes.COUNT, a=bits, counter=counter))

    def xor(self, *registers: Register) -> Register:
        """Compute the sites that are in an odd number of some registers."""
        parts = [register for register in registers if register != FALSE]
        while len(parts) > 1:
            operands = sorted(parts[:4], reverse=True)
            code = codes.XOR if len(operands) == 2 else codes.XOR4
            total = self._compute_once(code, **dict(zip("abcd", operands, strict=False)))
            parts = [*parts[4:], total]
        return parts[0] if parts else FALSE

    def union(self, disjoint: Iterable[Register]) -> Register:
        """Compute the union of registers that share no site."""
        return self.xor(*disjoint)

    def select(self, condition: Register, then: Register, otherwise: Register = FALSE) -> Register:
        """Compute `then` where `condition` is set, and `otherwise` elsewhere."""
        if condition == FALSE or then == otherwise:
            return otherwise
        return self._compute_once(codes.SELECT, a=condition, b=then, c=otherwise)

    def parity(self, stencil: Stencil) -> Register:
        """Compute the anchors of the rows whose spins have the product −1."""
        positions = range(len(stencil[0].offsets))
        return self.xor(*(self.gather(anchors_by_offset(stencil, each)) for each in positions))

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
        low_bits = [DrawItem(sites, key % 2**LOW_BITS) for key, sites in uncertain.items()]
        low_bits = [item for item in low_bits if item.low_bits]
        # No number is below a threshold of which only zeros are left, so they need no comparison.
        while not low_bits and top_bits[-1] == FALSE:
            top_bits.pop()
        drawn = self._compute_once(
            codes.DRAW,
            a=self.union(uncertain.values()),
            # Each draw has items of its own, so no draw is taken for a repeat of another.
            first_item=len(self._draw_items),
            n_top_bits=len(top_bits),
            n_classes=len(low_bits),
        )
        self._draw_items += [DrawItem(register) for register in top_bits] + low_bits
        return self.xor(drawn, certain)

    def _mask(self, sites: SiteSet) -> int:
        return self._mask_numbers.setdefault(sites, len(self._mask_numbers))

    def _hop_fields(self, hop: Hop, sites: SiteSet) -> dict[str, int]:
        """Return the fields of a gate in which these sites take a hop."""
        first_word, end_word = word_range(sites)
        return {
            **hop._asdict(),
            "mask": self._mask(sites),
            "first_word": first_word - first_word % VECTOR,
            "end_word": whole_vectors(end_word),
        }

    def _compute_once(self, code: int, **operands: int) -> Register:
        key = (code, *operands.values())
        if key not in self._known_results:
            self._known_results[key] = register = len(self._known_results) + 1
            self._add(Gate(code, register, **operands))
        return self._known_results[key]

    def _add(self, gate: Gate) -> None:
        self._stages[-1].gates.append(gate)
        self._n_gates += 1


def _most_sites_first(item: tuple[Hop, SiteSet]) -> tuple[int, Hop]:
    hop, sites = item
    return -sites.bit_count(), hop


def _halves(entries: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[int, ...]]:
    middle = len(entries) // 2
    return entries[:middle], entries[middle:]
