"""What a search tries next: baselines, structures, their exact values, and then tuning."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from bmexplore.study.choices import Point
from bmexplore.study.context import NEIGHBOUR_STREAM, SearchContext
from bmexplore.study.goals import Goal, promise
from bmexplore.study.trials import Trial

#: For each goal, corners and neighbours are derived from this many of the best trials.
_PARENTS = 3
#: A neighbour that has been proposed before is drawn again, at most this many times.
_MOST_DRAWS = 10


@dataclass(frozen=True)
class Proposal:
    """What the next trial should run: the named `baseline`, or else a point of the space.

    `point` may be incomplete. An optuna sampler chooses the values that it lacks.
    """

    stage: str
    point: Point = field(default_factory=dict)
    baseline: str | None = None

    @property
    def label(self) -> str:
        """The value of the trial's column `algorithm`."""
        return self.baseline or "trial"


class History(Protocol):
    """What the next proposal may know of the earlier ones."""

    #: The results that may be used. A proposal that was a duplicate is here with its own stage and
    #: point, and with the number and the measurement of the trial that it repeats.
    known_trials: list[Trial]
    #: The points of all proposals so far, whether they have a result or not.
    proposed_points: list[Point]

    def wait_for_all(self) -> None:
        """Wait until all proposals so far have results, and make those results known."""


def propose(context: SearchContext, history: History) -> Iterator[Proposal]:
    """Yield one proposal after another, without end."""
    space = context.space
    for name in context.baselines:
        yield Proposal("baseline", baseline=name)

    history.wait_for_all()
    for point in space.structures():
        yield Proposal("structure", point)

    history.wait_for_all()
    structures = [trial for trial in history.known_trials if trial.stage == "structure"]
    for goal in context.goals:
        for parent in _most_promising(structures, goal):
            for point in space.corners(parent.point):
                if point not in history.proposed_points:
                    yield Proposal("corner", point)

    history.wait_for_all()
    while True:
        # TPE alone seldom keeps all that is good in a trial, so it takes turns with neighbours.
        for goal in context.goals:
            yield Proposal("neighbour", _neighbour_of_a_good_trial(goal, context, history))
        yield Proposal("tpe")


def _neighbour_of_a_good_trial(goal: Goal, context: SearchContext, history: History) -> Point:
    number = len(history.proposed_points)
    rng = np.random.default_rng(context.seed_sequence(NEIGHBOUR_STREAM, number))
    measured = [trial for trial in history.known_trials if trial.point and trial.description]
    parents = _most_promising(measured, goal)
    for _ in range(_MOST_DRAWS):
        point = parents[rng.integers(len(parents))].point if parents else {}
        neighbour = context.space.neighbour(point, rng)
        if neighbour not in history.proposed_points:
            break
    return neighbour


def _most_promising(trials: Sequence[Trial], goal: Goal) -> list[Trial]:
    """Return the best few trials for the goal. Of several duplicates, only the first counts."""
    by_number: dict[int, Trial] = {}
    for trial in trials:
        by_number.setdefault(trial.number, trial)
    ranked = sorted(by_number.values(), key=lambda trial: promise(trial.measurement, goal))
    return ranked[:_PARENTS]
