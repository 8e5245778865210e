"""The block heat bath for sites of q > 2 values, by the same variable elimination.

Each stage has a *table* over all the slots, whose index has one digit in base q for each slot. A
table is the same for all the digits of a slot that is not in use. As for two values, a block is
summed again in logarithms if any number could underflow.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from bmexplore import RandomStream, random_index, random_uniform
from bmexplore_plugins.blocks.factors import FactorGraph, Scopes, Weights
from bmexplore_plugins.blocks.plans import Records, fixed_partitions, record_type
from bmexplore_plugins.compiling import helper, inline, kernel
from bmexplore_plugins.kernel_move import Array

#: The slot of a site that is held, since it lies outside the block.
_HELD = 255
#: No entry of a table may fall below this, unless it is zero.
_FLOOR = 1e-300

#: A *stage* sums one site out, with those factors of the site that no earlier stage has used.
_STAGE = record_type("site", "slot", "first_use", "last_use")
#: A factor in a stage: the place of its weights, the stride of the stage's site, and its others.
_USE = record_type("weights", "stride", "first_other", "last_other")
_OTHER = record_type("site", "stride", "slot")


class ValuePlan(NamedTuple):
    """Partitions, blocks and stages, laid out as in the `Plan` for two values."""

    partition_starts: Array
    block_starts: Array
    stages: Array
    uses: Array
    others: Array
    #: The digit of each slot in each index of a table, shaped (slot, index).
    digits: Array
    n_values: int


class Scratch(NamedTuple):
    """The arrays in which one block is summed."""

    #: The table of one stage after another.
    tables: Array
    #: The weights before the sum over a stage's site, for one value of that site after another.
    joint: Array
    #: For each index of a table, the place in a factor's weights, without the stage's site.
    places: Array


def scratch_size(plan: ValuePlan) -> int:
    """Return the number of float64 that `draw_value_blocks` needs."""
    longest_block = int(np.diff(plan.block_starts).max())
    return (longest_block + plan.n_values + 2) * plan.digits.shape[1]


def value_plan_for(n_sites: int, scopes: Scopes, width: int, n_values: int) -> ValuePlan:
    """Return the plan for these factors. The last few plans are remembered."""
    return _remembered_plan(n_sites, scopes.as_key(), width, n_values)


@functools.lru_cache(maxsize=8)
def _remembered_plan(n_sites: int, key: tuple[bytes, ...], width: int, q: int) -> ValuePlan:
    scopes = Scopes.from_key(key)
    factors = FactorGraph(n_sites, scopes)
    stages, uses, others = Records(_STAGE), Records(_USE), Records(_OTHER)
    partition_starts, block_starts = [0], [0]
    n_slots = 1
    for blocks in fixed_partitions(n_sites, scopes, width, q):
        for block in blocks:
            for (site, slot, _, _, slot_of), bucket in factors.buckets(block):
                first_use = uses.count
                for factor in bucket:
                    strides = factors.codes[factor]
                    first_other = others.count
                    for other in sorted(strides.keys() - {site}):
                        others.add(other, strides[other], slot_of.get(other, _HELD))
                    uses.add(scopes.table_starts[factor], strides[site], first_other, others.count)
                stages.add(site, slot, first_use, uses.count)
                n_slots = max(n_slots, slot + 1)
            block_starts.append(stages.count)
        partition_starts.append(len(block_starts) - 1)
    digits = np.arange(q**n_slots) // q ** np.arange(n_slots)[:, None] % q
    return ValuePlan(
        np.array(partition_starts),
        np.array(block_starts),
        stages.finish(),
        uses.finish(),
        others.finish(),
        digits.astype(np.uint8),
        q,
    )


@kernel
def draw_value_blocks(
    plan: ValuePlan,
    weights: Weights,
    numbers: Array,
    stream: RandomStream,
    spins: Array,
    thin: int,
    out: Array,
) -> int:
    """Fill each row of `out` after `thin` steps, and return the number of sites that were drawn."""
    for site in range(len(spins)):
        if not 0 <= spins[site] < plan.n_values:
            return -1
    size = plan.digits.shape[1]
    rest = numbers[size:]
    places = numbers[:size].view(np.uint32)
    scratch = Scratch(rest[plan.n_values * size :], rest[: plan.n_values * size], places)
    for row in range(len(out)):
        for _ in range(thin):
            chosen = random_index(stream, len(plan.partition_starts) - 1)
            for block in range(plan.partition_starts[chosen], plan.partition_starts[chosen + 1]):
                stages = plan.stages[plan.block_starts[block] : plan.block_starts[block + 1]]
                # A plain False would make numba compile each pass once more for that constant.
                in_logs: Any = np.bool_(False)
                while not _sum_forwards(stages, plan, weights, spins, scratch, in_logs):
                    in_logs = np.bool_(True)
                _draw_backwards(stages, plan, weights, stream, spins, scratch, in_logs)
        for site in range(len(spins)):
            out[row, site] = spins[site]
    return len(out) * thin * len(spins)


@helper
def _sum_forwards(
    stages: Array, plan: ValuePlan, weights: Weights, spins: Array, scratch: Scratch, in_logs: Any
) -> bool:
    """Fill each stage's table, up to a factor. Return False as soon as an entry could underflow."""
    size = plan.digits.shape[1]
    for index in range(size):
        scratch.tables[index] = 0.0 if in_logs else 1.0
    # The largest entry of a table is 1, and `lowest` bounds those that are not zero.
    lowest = 1.0
    for number in range(len(stages)):
        stage = stages[number]
        for place in range(stage.first_use, stage.last_use):
            lowest *= weights.least[plan.uses[place].weights]
        if lowest < _FLOOR and not in_logs:
            return False
        _fill_joint(stage, plan, weights, spins, scratch.tables[number * size :], scratch, in_logs)
        next_table = scratch.tables[(number + 1) * size : (number + 2) * size]
        if in_logs:
            _sum_in_logs(scratch.joint, plan.n_values, next_table)
        else:
            lowest = _sum_and_rescale(scratch.joint, plan.n_values, next_table)
    return True


@inline
def _fill_joint(
    stage: Any,
    plan: ValuePlan,
    weights: Weights,
    spins: Array,
    table: Array,
    scratch: Scratch,
    in_logs: Any,
) -> None:
    """Multiply a stage's table by its factors, for each value of its site and each next index."""
    size = plan.digits.shape[1]
    step = _stride_of_slot(plan, stage.slot)
    places = scratch.places
    digits = plan.digits[stage.slot]
    for value in range(plan.n_values):
        joint = scratch.joint[value * size :]
        for index in range(size):
            joint[index] = table[np.uint64(index + (value - np.int64(digits[index])) * step)]

    for place in range(stage.first_use, stage.last_use):
        use = plan.uses[place]
        _find_places(use, plan, spins, places)
        for value in range(plan.n_values):
            joint = scratch.joint[value * size :]
            first = use.weights + value * use.stride
            if in_logs:
                logarithms = weights.logarithms[first:]
                for index in range(size):
                    joint[index] += logarithms[places[index]]
            else:
                values = weights.values[first:]
                for index in range(size):
                    joint[index] *= values[places[index]]


@inline
def _stride_of_slot(plan: ValuePlan, slot: Any) -> int:
    stride = 1
    for _ in range(slot):
        stride *= plan.n_values
    return stride


@inline
def _find_places(use: Any, plan: ValuePlan, spins: Array, places: Array) -> None:
    size = plan.digits.shape[1]
    for index in range(size):
        places[index] = 0
    for row in range(use.first_other, use.last_other):
        other = plan.others[row]
        stride = other.stride
        if other.slot == _HELD:
            shift = stride * spins[other.site]
            for index in range(size):
                places[index] += shift
        else:
            digits = plan.digits[other.slot]
            for index in range(size):
                places[index] += stride * digits[index]


@inline
def _sum_and_rescale(joint: Array, n_values: int, table: Array) -> float:
    """Fill a table whose largest entry is 1. Return its least entry that is not zero."""
    size = len(table)
    for index in range(size):
        table[index] = joint[index]
    for value in range(1, n_values):
        of_value = joint[value * size :]
        for index in range(size):
            table[index] += of_value[index]
    lowest = math.inf
    highest = _FLOOR
    for index in range(size):
        lowest = min(lowest, table[index] if table[index] > 0 else math.inf)
        highest = max(highest, table[index])
    scale = 1 / highest
    for index in range(size):
        table[index] *= scale
    return lowest * scale


@inline
def _sum_in_logs(joint: Array, n_values: int, table: Array) -> None:
    size = len(table)
    for index in range(size):
        largest = -math.inf
        for value in range(n_values):
            largest = max(largest, joint[value * size + index])
        if largest > -math.inf:
            total = 0.0
            for value in range(n_values):
                total += math.exp(joint[value * size + index] - largest)
            largest += math.log(total)
        table[index] = largest


@helper
def _draw_backwards(
    stages: Array,
    plan: ValuePlan,
    weights: Weights,
    stream: RandomStream,
    spins: Array,
    scratch: Scratch,
    in_logs: Any,
) -> None:
    """Draw each site given those that were summed out after it. `index` holds their digits."""
    size = plan.digits.shape[1]
    odds = scratch.joint[: plan.n_values]
    index = np.int64(0)
    for number in range(len(stages) - 1, -1, -1):
        stage = stages[number]
        step = _stride_of_slot(plan, stage.slot)
        index -= step * np.int64(plan.digits[stage.slot, index])
        for value in range(plan.n_values):
            odds[value] = scratch.tables[number * size + index + value * step]
        for place in range(stage.first_use, stage.last_use):
            use = plan.uses[place]
            first = np.int64(use.weights)
            for row in range(use.first_other, use.last_other):
                first += plan.others[row].stride * spins[plan.others[row].site]
            for value in range(plan.n_values):
                if in_logs:
                    odds[value] += weights.logarithms[first + value * use.stride]
                else:
                    odds[value] *= weights.values[first + value * use.stride]
        spins[stage.site] = _draw_value(odds, stream, in_logs)
        index += step * spins[stage.site]


@inline
def _draw_value(odds: Array, stream: RandomStream, in_logs: Any) -> int:
    """Draw a value by its odds, which are overwritten. Odds of zero are never drawn."""
    largest = -math.inf
    for value in range(len(odds)):
        largest = max(largest, odds[value])
    total = 0.0
    for value in range(len(odds)):
        total += math.exp(odds[value] - largest) if in_logs else odds[value]
        odds[value] = total
    drawn = random_uniform(stream) * total
    chosen = 0
    for value in range(len(odds) - 1):
        chosen += drawn >= odds[value]
    return chosen
