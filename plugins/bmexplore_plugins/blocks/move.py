"""The move of the block heat bath, and its price."""

import numpy as np

from bmexplore_plugins.blocks.factors import Scopes, Weights
from bmexplore_plugins.blocks.kernel import ScratchSizes, draw_blocks
from bmexplore_plugins.blocks.many_values import draw_value_blocks, scratch_size, value_plan_for
from bmexplore_plugins.blocks.plans import Plan, plan_for
from bmexplore_plugins.blocks.rows import LANES
from bmexplore_plugins.kernel_move import KernelMove

#: Nanoseconds for a stage, for a factor in a row of products, and for a row of a table.
_STAGE_PRICE = 30.0
_USE_PRICE = 4.0
_ROW_PRICE = 1.0
#: Tables that outgrow the CPU's cache make a row dearer: by one more `_ROW_PRICE` for each this
#: many entries of a block, up to a limit.
_CACHED_ENTRIES = 2**18
_DEAREST_ROW_PRICE = 3.5
#: With many values, nanoseconds for each entry that a stage or one of its factors multiplies.
_ENTRY_PRICE = 0.4
#: The same for each value of a site, in a stage or in one of its factors.
_VALUE_PRICE = 4.0


class BlockMove(KernelMove):
    """A step draws every block of a random partition of the sites, so it is exactly one sweep."""

    def __init__(self, n_spins: int, scopes: Scopes, weights: Weights, width: int) -> None:
        self.plan = plan = plan_for(n_spins, scopes, width)
        # A block's last table is one row.
        sizes = ScratchSizes(
            tables=int(plan.stages["next_table"].max()) + LANES,
            products=int(plan.stages["next_if_up"].max()),
            least=int(np.diff(plan.block_starts).max()),
        )
        super().__init__(n_spins, draw_blocks, (plan, weights, sizes), sum(sizes))
        self.sweep_price = n_spins * _price_per_site(plan)
        self.cost = float(np.mean(plan.stages["next_table"] - plan.stages["table"]))


class ValueBlockMove(KernelMove):
    """The same move for sites of more than two values."""

    def __init__(
        self, n_sites: int, scopes: Scopes, weights: Weights, width: int, n_values: int
    ) -> None:
        self.plan = plan = value_plan_for(n_sites, scopes, width, n_values)
        super().__init__(n_sites, draw_value_blocks, (plan, weights), scratch_size(plan))
        self.valid_spins = f"from 0 to {n_values - 1}"
        passes = 2 + len(plan.uses) / len(plan.stages)
        self.cost = float(n_values * plan.digits.shape[1])
        price_of_pass = _ENTRY_PRICE * self.cost + _VALUE_PRICE * n_values
        self.sweep_price = n_sites * (_STAGE_PRICE + passes * price_of_pass)


def _price_per_site(plan: Plan) -> float:
    stages = plan.stages
    rows = np.exp2(np.bitwise_count(stages["after"] // LANES), dtype=float)
    rows_of_products = (stages["next_if_up"] - stages["if_up"]) / LANES
    # A look-up goes through all the entries of its factor, of which a term has two.
    look_ups = np.append(0, np.cumsum(plan.uses["size"] / 2))
    uses = (look_ups[stages["last_use"]] - look_ups[stages["first_use"]]) * rows_of_products
    overflow = stages["next_table"].max() / _CACHED_ENTRIES
    row_price = min(_ROW_PRICE * (1 + overflow), _DEAREST_ROW_PRICE)
    return float(_STAGE_PRICE + _USE_PRICE * uses.mean() + row_price * rows.mean())
