"""What every part of a search needs to know: the model, the space, the objective and the seed."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bmexplore.model.family import ModelFamily
from bmexplore.model.model import Model
from bmexplore.registry import Registry
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.sampling.plan import Objective
from bmexplore.study.goals import Goal, score, value_for
from bmexplore.study.space import Space
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm

#: The column of results that each objective minimises.
OBJECTIVE_COLUMNS = {"sweeps": "tau", "seconds": "seconds_per_sample"}

# Each use of random numbers in a search has its own stream of the study's seed.
TRIAL_STREAM = 0
FOLLOW_UP_STREAM = 1
SAMPLER_STREAM = 2
NEIGHBOUR_STREAM = 3
RACE_STREAM = 4


@dataclass(frozen=True)
class SearchContext:
    """The things that stay the same throughout a search. `timeout` is a trial's, in seconds."""

    registry: Registry
    family: ModelFamily
    model: Model
    space: Space
    baselines: Mapping[str, Algorithm | NamedAlgorithm]
    objective: Objective
    seed: int
    timeout: float

    @property
    def goals(self) -> tuple[Goal, ...]:
        """What the trials aim at. The first goal leads to `best`, and the last to `fastest`."""
        return ("sweeps", "price") if self.objective == "sweeps" else ("seconds",)

    def objective_of(self, measurement: Measurement) -> Quantity:
        """Return the measured quantity that `best` minimises."""
        return value_for(measurement, self.objective)

    def score(self, measurement: Measurement) -> float:
        """Return the objective's value, or infinity if it is unknown or not to be believed."""
        return score(measurement, self.objective)

    def seed_sequence(self, stream: int, trial_number: int) -> np.random.SeedSequence:
        """Return the seed that one trial has in one of the streams above."""
        return np.random.SeedSequence(self.seed, spawn_key=(stream, trial_number))
