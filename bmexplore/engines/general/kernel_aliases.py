"""Walker's alias tables (Walker, 1977), built in integers by the method of Vose (1991).

A table has a power of two of columns. The low bits of a random number pick a column, and its high
bits are compared with that column's cut. Below the cut the outcome is the column's own number, and
otherwise it is the column's alias. An entry holds the cut in its high bits and the alias in its low
bits. Nothing is rounded, so each outcome is picked by as many numbers as its thresholds give it.
"""

from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array, inline, kernel
from bmexplore.kernels.random import ALWAYS


@inline
def _fill_table(widths: Array, short: Array, long: Array, table: Array) -> None:
    """Fill up each column whose outcome is too narrow for it from an outcome that is too wide."""
    n_columns = len(table)
    capacity = ALWAYS // n_columns
    n_short = n_long = 0
    for outcome in range(n_columns):
        table[outcome] = outcome  # This is right for an outcome that just fills its column.
        short[n_short] = long[n_long] = outcome
        n_short += widths[outcome] < capacity
        n_long += widths[outcome] > capacity
    # The widths add up to all the capacities, so both lists run out together.
    while n_short:
        n_short -= 1
        outcome, alias = short[n_short], long[n_long - 1]
        table[outcome] = widths[outcome] * n_columns + alias
        widths[alias] -= capacity - widths[outcome]
        if widths[alias] <= capacity:
            n_long -= 1
        if widths[alias] < capacity:
            short[n_short] = alias
            n_short += 1


@kernel
def fill_alias_tables(cumulative: Array, scratch: Array, tables: Array) -> None:
    """Fill a row of `tables` for each row of thresholds. `scratch` has three such rows."""
    widths = scratch[0]
    for row in range(len(tables)):
        start: Any = 0
        for outcome in range(len(widths)):
            end = np.int64(cumulative[row, outcome]) if outcome < cumulative.shape[1] else ALWAYS
            widths[outcome] = end - start
            start = end
        _fill_table(widths, scratch[1], scratch[2], tables[row])
