"""The move of the block heat bath, and its price."""

import numpy as np

from bmexplore_plugins.blocks.factors import Scopes, Weights
from bmexplore_plugins.blocks.kernel import ScratchSizes, draw_blocks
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


def _price_per_site(plan: Plan) -> float:
    stages = plan.stages
    rows = np.exp2(np.bitwise_count(stages["after"] // LANES), dtype=float)
    rows_of_products = (stages["next_if_up"] - stages["if_up"]) / LANES
    uses = (stages["last_use"] - stages["first_use"]) * rows_of_products
    overflow = stages["next_table"].max() / _CACHED_ENTRIES
    row_price = min(_ROW_PRICE * (1 + overflow), _DEAREST_ROW_PRICE)
    return float(_STAGE_PRICE + _USE_PRICE * uses.mean() + row_price * rows.mean())
