"""The arrays that tell the kernel how to sum over each block.

A plan depends only on which sites the factors read. So it is made once, and shared by all the
temperatures and couplings of a model.
"""

import array
import functools
import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmexplore_plugins.blocks.factors import FactorGraph, Scopes
from bmexplore_plugins.blocks.ordering import Block, patches, strips
from bmexplore_plugins.blocks.rows import LANES
from bmexplore_plugins.kernel_move import Array

#: A plan has as many partitions as make about this many sites of factors, within these limits.
_PLAN_SIZE = 2**18
_FEWEST_PARTITIONS = 8
_MOST_PARTITIONS = 64


def record_type(*fields: str) -> np.dtype:
    """Return the type of a record of unsigned integers."""
    return np.dtype([(name, np.uint32) for name in fields], align=True)


#: A *stage* sums one site out. Its *bucket* is the factors of that site that no earlier stage of
#: the block has used. `before`, `after` and `read` are masks of slots: those in use before and
#: after the stage, and those of the other sites that the bucket reads. The last five fields are
#: places in the scratch arrays: where the stage's table and the next begin, and where the bucket's
#: products with the site up and down begin and end.
STAGE = record_type(
    *("site", "slot", "before", "after", "read", "first_use", "last_use"),
    *("table", "next_table", "if_up", "if_down", "next_if_up"),
)
#: A factor in a bucket, with the place and the size of its weights. Its *pattern* has an entry for
#: each of the bucket's products: the exclusive or of the codes of the block's down spins.
USE = record_type("weights", "size", "pattern", "first_held", "last_held")
#: A site that a factor reads outside the block.
HELD = record_type("site", "code")


class Plan(NamedTuple):
    """Some partitions of the sites into blocks, and the stages that sum over each block."""

    #: Partition p has the blocks from `partition_starts[p]` up to `partition_starts[p + 1]`.
    partition_starts: Array
    #: Block b has the stages from `block_starts[b]` up to `block_starts[b + 1]`.
    block_starts: Array
    stages: Array
    uses: Array
    held: Array
    patterns: Array


def count_partitions(n_spins: int, scopes: Scopes) -> int:
    """Return the number of partitions in the plan for these factors."""
    affordable = _PLAN_SIZE // (n_spins + len(scopes.sites))
    return min(max(affordable, _FEWEST_PARTITIONS), _MOST_PARTITIONS)


def count_slots(width: int, n_values: int) -> int:
    """Return the most sites of a frontier whose table has at most 2^width entries, or 1."""
    return max(slots for slots in range(1, width + 1) if slots == 1 or n_values**slots <= 2**width)


def fixed_partitions(
    n_spins: int, scopes: Scopes, width: int, n_values: int
) -> Iterator[list[Block]]:
    """Yield the partitions of a plan. With forbidden states, every second one is into patches."""
    factors = FactorGraph(n_spins, scopes)
    graph = factors.neighbours()
    constrained = factors.neighbours(scopes.forbids) if scopes.forbids.any() else None
    slots = count_slots(width, n_values)
    # The blocks are a fixed part of the move, so they do not depend on the seed of a run.
    rng = random.Random(0)
    for number in range(count_partitions(n_spins, scopes)):
        if constrained is not None and number % 2 == 1:
            yield patches(graph, constrained, slots, n_values, rng)
        else:
            yield strips(graph, slots, n_values, rng)


def enclosed_fraction(n_spins: int, scopes: Scopes, width: int, n_values: int) -> float:
    """Return the fraction of the pairs of neighbours that lie within a block, in one partition."""
    graph = FactorGraph(n_spins, scopes).neighbours()
    blocks = strips(graph, count_slots(width, n_values), n_values, random.Random(0))
    enclosed = sum(len(elimination.neighbour_slots) for block in blocks for elimination in block)
    return 2 * enclosed / max(1, sum(len(neighbours) for neighbours in graph))


def plan_for(n_spins: int, scopes: Scopes, width: int) -> Plan:
    """Return the plan for these factors. The last few plans are remembered."""
    return _remembered_plan(n_spins, scopes.as_key(), width)


@functools.lru_cache(maxsize=8)
def _remembered_plan(n_spins: int, key: tuple[bytes, ...], width: int) -> Plan:
    scopes = Scopes.from_key(key)
    writer = _PlanWriter(n_spins, scopes)
    for blocks in fixed_partitions(n_spins, scopes, width, n_values=2):
        writer.add_partition(blocks)
    return writer.finish()


class Records:
    """A growing array of records. It takes a fraction of the memory of a list of tuples."""

    def __init__(self, dtype: np.dtype) -> None:
        self.dtype = dtype
        self.numbers = array.array("I")
        self.count = 0

    def add(self, *fields: int) -> None:
        self.numbers.extend(fields)
        self.count += 1

    def finish(self) -> Array:
        return np.array(self.numbers, np.uint32).view(self.dtype)


class _PlanWriter:
    """Collects the stages of one block after another."""

    def __init__(self, n_spins: int, scopes: Scopes) -> None:
        self.factors = FactorGraph(n_spins, scopes)
        self.codes = self.factors.codes
        self.table_starts = scopes.table_starts.tolist()
        self.table_sizes = scopes.table_sizes.tolist()
        self.partition_starts = [0]
        self.block_starts = [0]
        self.stages = Records(STAGE)
        self.uses = Records(USE)
        self.held = Records(HELD)
        self.patterns: list[int] = []
        self.start_of_pattern: dict[tuple[int, ...], int] = {}

    def add_partition(self, blocks: list[Block]) -> None:
        for block in blocks:
            self._add_block(block)
            self.block_starts.append(self.stages.count)
        self.partition_starts.append(len(self.block_starts) - 1)

    def finish(self) -> Plan:
        return Plan(
            np.array(self.partition_starts),
            np.array(self.block_starts),
            self.stages.finish(),
            self.uses.finish(),
            self.held.finish(),
            np.array(self.patterns, np.uint8),
        )

    def _add_block(self, block: Block) -> None:
        table = if_up = 0
        for (site, slot, before, after, slot_of), bucket in self.factors.buckets(block):
            read_sites = {other for factor in bucket for other in self.codes[factor]}
            read_sites.intersection_update(slot_of)
            read = sum(1 << slot_of[other] for other in read_sites)
            # These sites are the bits in the index of a product, the lowest bit first.
            variables = [*sorted(read_sites, key=slot_of.__getitem__), site]
            first_use = self.uses.count
            for factor in bucket:
                self._add_use(factor, variables)

            next_table = table + max(LANES, 1 << before.bit_length())
            if_down = if_up + (1 << len(read_sites))
            next_if_up = if_up + max(LANES, 1 << len(variables))
            self.stages.add(
                *(site, slot, before, after, read, first_use, self.uses.count),
                *(table, next_table, if_up, if_down, next_if_up),
            )
            table, if_up = next_table, next_if_up

    def _add_use(self, factor: int, variables: list[int]) -> None:
        codes = self.codes[factor]
        first_held = self.held.count
        for site, code in codes.items():
            if site not in variables:
                self.held.add(site, code)
        start, size = self.table_starts[factor], self.table_sizes[factor]
        pattern = self._pattern(tuple([codes.get(site, 0) for site in variables]))
        self.uses.add(start, size, pattern, first_held, self.held.count)

    def _pattern(self, codes: tuple[int, ...]) -> int:
        """Return the start of the list of the exclusive or of each subset of `codes`."""
        if codes not in self.start_of_pattern:
            pattern = [0]
            for code in codes:
                pattern += [entry ^ code for entry in pattern]
            self.start_of_pattern[codes] = len(self.patterns)
            self.patterns += pattern + [0] * (LANES - len(pattern))
        return self.start_of_pattern[codes]
