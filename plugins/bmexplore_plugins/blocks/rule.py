"""The rule `block-heat-bath`, and the algorithm `block-gibbs`."""

from typing import Annotated

from pydantic import Field

from bmexplore import Model, Move, NamedAlgorithm, NotApplicable, Search, UpdateRule
from bmexplore_plugins.blocks.factors import factors_of
from bmexplore_plugins.blocks.move import BlockMove

MAX_WIDTH = 16
DEFAULT_WIDTH = 8

Width = Annotated[int, Field(ge=1, le=MAX_WIDTH)]


class BlockHeatBath(UpdateRule):
    name = "block-heat-bath"
    width: Width = DEFAULT_WIDTH

    def build(self, model: Model) -> Move:
        return BlockMove(model.n_spins, *factors_of(model), self.width)
