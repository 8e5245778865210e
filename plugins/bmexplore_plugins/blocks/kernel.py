"""Drawing blocks by variable elimination: multiply each bucket, sum forwards, draw backwards.

Each stage has a *table* over the frontier, whose index has a bit for each slot. The bit is 1 where
the slot's spin is down. An entry is the total weight of the factors that earlier stages have used,
summed over the sites of those stages.

The fast sum works with the weights themselves, and gives up before any number could underflow. The
block is then summed again in logarithms, which is slow but has no limit on the temperature.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from bmexplore import RandomStream, random_index, random_uniform
from bmexplore_plugins.blocks.factors import Weights
from bmexplore_plugins.blocks.plans import Plan
from bmexplore_plugins.blocks.rows import (
    LANE_SLOTS,
    LANES,
    filled,
    halves,
    load,
    plus,
    store,
    times,
    where,
)
from bmexplore_plugins.compiling import helper, inline, kernel
from bmexplore_plugins.kernel_move import Array, are_spins

#: Tables stay between these limits. They start high, because most of their entries shrink.
_FLOOR = 1e-300
_START = 1e230
_CEILING = 1e300


class Scratch(NamedTuple):
    """The arrays in which one block is summed. They carry nothing from one block to the next."""

    tables: Array
    #: For each stage, the product of its bucket for each state of the slots that the bucket reads.
    products: Array
    #: For each stage, a lower bound on those of its products that belong to allowed states.
    least: Array


class ScratchSizes(NamedTuple):
    """The length of each array of `Scratch`."""

    tables: int
    products: int
    least: int


@inline
def _packed(index: int, mask: Any) -> int:
    """Return the bits of `index` that `mask` selects, moved together."""
    result = 0
    place = 1
    while mask:
        result += place * (index & mask & -mask != 0)
        mask &= mask - 1
        place *= 2
    return result


#: For one mask of the first three slots after another, `_packed(lane, mask)` for each lane. That is
#: the place of `lane & mask` among the subsets of the mask.
_PRODUCT_OF_LANE = np.concatenate(
    [np.unique(np.arange(LANES) & mask, return_inverse=True)[1] for mask in range(LANES)]
).astype(np.uint8)
_PRODUCTS_PER_ROW = np.array([1 << mask.bit_count() for mask in range(LANES)])


@kernel
def draw_blocks(
    plan: Plan,
    weights: Weights,
    sizes: ScratchSizes,
    numbers: Array,
    stream: RandomStream,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` after `thin` steps, and return the number of sites that were drawn.

    A step draws every block of a random partition.
    """
    if not are_spins(spins):
        return -1
    rest = numbers[sizes.tables :]
    scratch = Scratch(numbers[: sizes.tables], rest[: sizes.products], rest[sizes.products :])
    for row in range(len(out)):
        for _ in range(thin):
            chosen = random_index(stream, len(plan.partition_starts) - 1)
            for block in range(plan.partition_starts[chosen], plan.partition_starts[chosen + 1]):
                stages = plan.stages[plan.block_starts[block] : plan.block_starts[block + 1]]
                # A plain False would make numba compile each pass once more for that constant.
                in_logs: Any = np.bool_(False)
                _multiply_buckets(stages, plan, weights, spins, scratch, in_logs)
                if not _sum_forwards(stages, scratch):
                    in_logs = np.bool_(True)
                    _multiply_buckets(stages, plan, weights, spins, scratch, in_logs)
                    _sum_forwards_in_logs(stages, scratch)
                _draw_backwards(stages, scratch, stream, spins, in_logs)
        for site in range(len(spins)):
            out[row, site] = spins[site]
    return len(out) * thin * len(spins)


@helper
def _multiply_buckets(
    stages: Array, plan: Plan, weights: Weights, spins: Array, scratch: Scratch, in_logs: Any
) -> None:
    """Fill `scratch.products` and `scratch.least`, given the spins outside the block."""
    values = weights.logarithms if in_logs else weights.values
    neutral = 0.0 if in_logs else 1.0
    for number in range(len(stages)):
        stage = stages[number]
        for start in range(0, np.int64(stage.next_if_up) - stage.if_up, LANES):
            product = filled(neutral)
            least = 1.0
            for place in range(stage.first_use, stage.last_use):
                use = plan.uses[place]
                least *= weights.least[use.weights]
                entry = _entry_of_held_spins(use, plan.held, spins)
                found = _look_up(
                    values, use.weights, use.size, plan.patterns, use.pattern + start, entry
                )
                product = plus(product, found) if in_logs else times(product, found)
            store(scratch.products, stage.if_up + start, product)
            scratch.least[number] = least


@inline
def _look_up(values: Array, first: Any, count: Any, keys: Array, start: Any, change: int) -> Any:
    """Return the row `values[first + (keys[start : start + 8] ^ change)]`, of `count` values.

    Setting the lanes of one value after another is faster than gathering them, as values are few.
    """
    row = filled(values[np.uint64(first)])
    index = 1
    while index != count:
        row = where(keys, start, index ^ change, values[np.uint64(first + index)], row)
        index += 1
    return row


@inline
def _entry_of_held_spins(use: Any, held: Array, spins: Array) -> int:
    """Return the exclusive or of the codes of a factor's down spins outside the block."""
    entry = 0
    place = np.uint64(use.first_held)
    # The compiler would vectorise a `for` loop, which costs more than these few sites do.
    while place != use.last_held:
        entry ^= np.int64(held[place].code) * (spins[held[place].site] < 0)
        place += np.uint64(1)
    return entry


@helper
def _sum_forwards(stages: Array, scratch: Scratch) -> bool:
    """Fill each stage's table, up to a factor. Return False as soon as an entry could underflow.

    `lowest` and `highest` bound the entries that are not zero. A stage multiplies an entry by at
    least its `least`, and by at most 2, so a table must be looked at only once in many stages.
    """
    tables = scratch.tables
    for entry in range(stages[0].next_table):
        tables[entry] = _START
    lowest = highest = _START
    for number in range(len(stages)):
        stage = stages[number]
        least = scratch.least[number]
        if least < _FLOOR:
            return False
        if lowest * least < _FLOOR or highest > _CEILING:
            lowest = _rescale(tables, np.int64(stage.table), np.int64(stage.before))
            highest = _START
            if lowest * least < _FLOOR:
                return False
        _sum_out(stage, tables, scratch.products)
        lowest *= least
        highest *= 2
    return True


@inline
def _sum_out(stage: Any, tables: Array, products: Array) -> None:
    """Make the next table from that of a stage, a row at a time.

    The first three slots select a lane, and the others a row. A table has the same value in all
    the lanes that differ only in slots that are not in use, and it has no rows for such slots.
    """
    slot = stage.slot
    bit = 1 << np.int64(slot)
    source = np.int64(stage.table)
    target = np.int64(stage.next_table)
    source_rows = np.int64(stage.before) & ~bit & -LANES
    read_lanes = np.int64(stage.read) & (LANES - 1)
    read_rows = np.int64(stage.read) & -LANES
    other_rows = np.int64(stage.after) & ~read_rows & -LANES
    per_row = _PRODUCTS_PER_ROW[read_lanes]
    keys = LANES * read_lanes

    # All the rows that agree in the slots that the bucket reads take the same products.
    product = 0
    read_state = 0
    while True:
        if_up = _look_up(products, stage.if_up + product, per_row, _PRODUCT_OF_LANE, keys, 0)
        if_down = _look_up(products, stage.if_down + product, per_row, _PRODUCT_OF_LANE, keys, 0)
        other_state = 0
        while True:
            row = read_state | other_state
            start = source + (row & source_rows)
            up = load(tables, start)
            if slot >= LANE_SLOTS:
                down = load(tables, start + bit)
            elif slot == 0:
                up, down = halves(up, 0)
            elif slot == 1:
                up, down = halves(up, 1)
            else:
                up, down = halves(up, 2)
            store(tables, target + row, plus(times(if_up, up), times(if_down, down)))
            other_state = _next_subset(other_state, other_rows)
            if other_state == 0:
                break
        product += per_row
        read_state = _next_subset(read_state, read_rows)
        if read_state == 0:
            break


@inline
def _next_subset(subset: Any, mask: Any) -> Any:
    """Return the next larger number whose bits are all in `mask`, or 0 after the last."""
    return (subset - mask) & mask


@helper
def _rescale(tables: Array, start: Any, slots: Any) -> float:
    """Scale a table so that its largest entry is `_START`. Return its least entry that is not 0."""
    slots |= LANES - 1
    lowest = math.inf
    highest = _FLOOR
    for state in range(slots + 1):
        if state & ~slots == 0 and tables[start + state] > 0:
            lowest = min(lowest, tables[start + state])
            highest = max(highest, tables[start + state])
    # The scale itself could overflow, so its square root is applied twice.
    root = math.sqrt(_START) / math.sqrt(highest)
    for state in range(slots + 1):
        if state & ~slots == 0:
            tables[start + state] = tables[start + state] * root * root
    return lowest * root * root


@helper
def _sum_forwards_in_logs(stages: Array, scratch: Scratch) -> None:
    """Fill each stage's table with the logarithms of its entries."""
    for entry in range(stages[0].next_table):
        scratch.tables[entry] = 0.0
    for number in range(len(stages)):
        stage = stages[number]
        state = np.int64(0)
        while True:
            up, down = _both_choices(stage, state, scratch, np.bool_(True))
            total = max(up, down)
            if total > -math.inf:
                total += math.log1p(math.exp(-abs(up - down)))
            scratch.tables[stage.next_table + state] = total
            state = _next_subset(state, np.int64(stage.after))
            if state == 0:
                break


@inline
def _both_choices(stage: Any, state: Any, scratch: Scratch, in_logs: Any) -> tuple[float, float]:
    """Return the weights with a stage's site up and down, given the frontier after it."""
    bit = 1 << np.int64(stage.slot)
    entry = stage.table + (state & np.int64(stage.before) & ~bit)
    product = _packed(state, np.int64(stage.read))
    up = scratch.tables[np.uint64(entry)]
    down = scratch.tables[np.uint64(entry + bit)]
    if_up = scratch.products[np.uint64(stage.if_up + product)]
    if_down = scratch.products[np.uint64(stage.if_down + product)]
    if in_logs:
        return up + if_up, down + if_down
    return up * if_up, down * if_down


@helper
def _draw_backwards(
    stages: Array, scratch: Scratch, stream: RandomStream, spins: Array, in_logs: Any
) -> None:
    """Draw each site given those that were summed out after it. `state` holds their bits."""
    state = np.int64(0)
    for number in range(len(stages) - 1, -1, -1):
        stage = stages[number]
        up, down = _both_choices(stage, state, scratch, in_logs)
        if in_logs:
            larger = max(up, down)
            up, down = math.exp(up - larger), math.exp(down - larger)
        is_down = np.int64(random_uniform(stream) * (up + down) < down)
        spins[stage.site] = 1 - 2 * is_down
        slot = np.int64(stage.slot)
        state = state & ~(1 << slot) | is_down << slot
