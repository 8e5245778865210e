"""The update rule `worm`, and the named algorithm that runs it."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from bmexplore import Model, NamedAlgorithm, NotApplicable, Search, UpdateRule
from bmexplore_plugins.rules import Local
from bmexplore_plugins.worm.description import worm_recipe
from bmexplore_plugins.worm.faces import find_surface
from bmexplore_plugins.worm.move import WormMove
from bmexplore_plugins.worm.weights import frustrated_fraction, sort_faces

#: Worms may pay if at least this fraction of the faces is frustrated.
_TELLING_FRUSTRATION = 0.02
_SWEEPS = 2.0
_STRAIGHT = 0.9
_WINDING_WEIGHT = 0.2

Sweeps = Annotated[float, Field(ge=0.1, le=1000), Search(0.5, 8, exact=(_SWEEPS,))]
#: At 1, a worm on squares at a high temperature could never turn.
Straight = Annotated[float, Field(ge=0, le=0.98), Search(0, 0.98, exact=(_STRAIGHT,))]
#: At 0, the spins along the windings could never change relative to each other.
WindingWeight = Annotated[float, Field(ge=0.001, le=1), Search(0.01, 1, exact=(_WINDING_WEIGHT,))]


class Worm(UpdateRule):
    """Flip closed loops of links in a two-dimensional model, each the path of a worm.

    The method is that of Hitchcock, Sørensen and Alet (2004), and of Rakala and Damle (2017).

    Args:
        sweeps: The work at which a step aims. N moves through a face are one sweep.
        straight: The share of the exit table that has the fewest bounces and tends straight on.
            The rest of the table spreads the worm over all the exits.
        winding_weight: The weight of the link states that wind round a torus an odd number of
            times, and so describe no spins. At 1 the worm crosses the torus freely.
    """

    name = "worm"
    sweeps: Sweeps = _SWEEPS
    straight: Straight = _STRAIGHT
    winding_weight: WindingWeight = _WINDING_WEIGHT

    def build(self, model: Model) -> WormMove:
        return WormMove(model, self.sweeps, self.straight, self.winding_weight)

    def describe(self, model: Model) -> str:
        return (
            f"run worms on the faces for about {self.sweeps:.3g} sweeps (Hitchcock, Sørensen and "
            f"Alet, 2004), with straight = {self.straight:.3g} and winding_weight = "
            f"{self.winding_weight:.3g}"
        )

    def describe_details(self, model: Model) -> Iterator[str]:
        return worm_recipe(self.build(model), model, self.straight)

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Say whether worms apply to a model and may beat frozen clusters, without running any.

        Args:
            model: The model. Its temperature does not matter.

        Returns:
            True if the model has faces, and more than a few of them are frustrated.
        """
        if not super().joins_search(model):
            return False
        try:
            surface = find_surface(model)
        except NotApplicable:
            return False
        return frustrated_fraction(sort_faces(model, surface)) >= _TELLING_FRUSTRATION


class Worms(NamedAlgorithm):
    """Worms for two-dimensional models without a field (Hitchcock, Sørensen and Alet, 2004).

    Args:
        sweeps: As for the rule `Worm`.
        straight: As for the rule `Worm`.
        winding_weight: As for the rule `Worm`.
        local: Whether a Metropolis sweep follows each step.
    """

    name = "worm"
    sweeps: Sweeps = _SWEEPS
    straight: Straight = _STRAIGHT
    winding_weight: WindingWeight = _WINDING_WEIGHT
    local: bool = False

    def moves(self, model: Model) -> list[UpdateRule]:
        find_surface(model)  # This raises NotApplicable, with the reason.
        worm = Worm(sweeps=self.sweeps, straight=self.straight, winding_weight=self.winding_weight)
        return [worm, Local()] if self.local else [worm]
