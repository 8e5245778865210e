"""Finishing a circuit: dropping the gates that nothing needs, and reusing registers.

With few registers, all of a circuit's intermediate results fit in the L1 cache.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmexplore.engines.lattice import kernel_circuit as codes
from bmexplore.engines.lattice.kernel_circuit import (
    MARGIN,
    SPAN,
    CircuitScratch,
    CircuitTables,
    Gate,
)
from bmexplore.engines.lattice.kernel_vectors import aligned_zeros, whole_vectors
from bmexplore.engines.lattice.site_sets import SiteSet, as_words, word_count

Register = int
#: The register that is zero at every site. A gate that has no result names it as its result.
FALSE = 0


def plane_length(n_spins: int) -> int:
    """Return the number of words in a plane: whole vectors, and a margin at either end."""
    return whole_vectors(word_count(n_spins)) + 2 * MARGIN


class Stage(NamedTuple):
    """Gates that run in one variant of a circuit, on its first `n_words` words."""

    variant: int
    n_words: int
    gates: list[Gate]


class DrawItem(NamedTuple):
    """A record of the type DRAW_ITEM."""

    register: Register
    low_bits: int = 0


@dataclass(frozen=True, eq=False)
class Circuit:
    """A finished circuit, and the sizes of the scratch space that it needs."""

    tables: CircuitTables
    n_spins: int
    n_planes: int

    @property
    def words_per_plane(self) -> int:
        """The number of words in the slice `padded_words`."""
        return word_count(self.n_spins) + 2

    def new_scratch(self) -> CircuitScratch:
        """Return the scratch space for one chain."""
        gates, n_words = self.tables.gates, word_count(self.n_spins)
        return CircuitScratch(
            planes=aligned_zeros(self.n_planes, plane_length(self.n_spins)),
            registers=aligned_zeros(1 + int(gates["result"].max(initial=0)), SPAN),
            counters=np.zeros(1 + int(gates["counter"].max(initial=0)), np.int64),
            spare=aligned_zeros(1, SPAN)[0],
            n_words=n_words,
        )


def assemble(
    stages: Sequence[Stage],
    draw_items: Sequence[DrawItem],
    masks: Sequence[SiteSet],
    n_spins: int,
    n_planes: int,
) -> Circuit:
    """Return the circuit of some stages, in each of which no two gates write one register."""
    gates: list[Gate] = []
    items = list(draw_items)
    stage_records = []
    for stage in stages:
        first_gate = len(gates)
        gates += _with_reused_registers(stage.gates, items)
        stage_records.append((stage.variant, stage.n_words, first_gate, len(gates)))
    mask_words = aligned_zeros(len(masks), plane_length(n_spins) - 2 * MARGIN)
    for row, sites in zip(mask_words, masks, strict=True):
        row[: word_count(n_spins)] = as_words([sites], n_spins)[0]
    tables = CircuitTables(
        gates=np.array(gates, codes.GATE),
        stages=np.array(stage_records, codes.STAGE),
        masks=mask_words,
        draw_items=np.array(items, codes.DRAW_ITEM),
    )
    return Circuit(tables, n_spins, n_planes)


def _with_reused_registers(gates: Sequence[Gate], items: list[DrawItem]) -> list[Gate]:
    """Return the gates that matter, with new registers. Their `items` are changed in place.

    Going backwards, a result takes a free register at its last use, and frees it where it is made.
    """
    place_of = {FALSE: FALSE}
    free: list[Register] = []

    def place(register: Register) -> Register:
        if register not in place_of:
            place_of[register] = free.pop() if free else len(place_of)
        return place_of[register]

    needed = []
    for gate in reversed(gates):
        if gate.result not in place_of:
            continue
        result = place_of[gate.result]
        # A draw still reads its items after it has written its result, so they must lie elsewhere.
        for index in range(gate.first_item, gate.first_item + gate.n_top_bits + gate.n_classes):
            items[index] = DrawItem(place(items[index].register), items[index].low_bits)
        if result != FALSE:
            del place_of[gate.result]
            free.append(result)
        a, b, c, d = place(gate.a), place(gate.b), place(gate.c), place(gate.d)
        needed.append(gate._replace(result=result, a=a, b=b, c=c, d=d))
    return needed[::-1]
