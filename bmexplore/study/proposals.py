"""What a search tries next: baselines, structures, dear rules, exact values, and then tuning."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from bmexplore.study.choices import Point
from bmexplore.study.context import NEIGHBOUR_STREAM, SearchContext
from bmexplore.study.goals import Goal, promise, value_to_beat
from bmexplore.study.space import Space
from bmexplore.study.trials import Trial

#: For each goal, corners and neighbours are derived from this many of the best trials.
_PARENTS = 3
#: A neighbour that has been proposed before is drawn again, at most this many times.
_MOST_DRAWS = 10


@dataclass(frozen=True)
class Proposal:
    """What the next trial should run: the named `baseline`, or else a point of the space.

    `point` may be incomplete. An optuna sampler chooses the values that it lacks. It may not
    choose one of the `withheld` dear rules.
    """

    stage: str
    point: Point = field(default_factory=dict)
    baseline: str | None = None
    withheld: tuple[str, ...] = ()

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
    for name in context.baselines:
        yield Proposal("baseline", baseline=name)

    history.wait_for_all()
    withheld = tuple(context.space.dear_rules)
    for point in context.space.withholding(withheld).structures():
        yield Proposal("structure", point, withheld=withheld)

    history.wait_for_all()
    withheld = yield from _dear_proposals(context, history)
    space = context.space.withholding(withheld)
    structures = _structures(history)
    for goal in context.goals:
        for parent in _most_promising(structures, goal):
            for point in space.corners(parent.point):
                if point not in history.proposed_points:
                    yield Proposal("corner", point, withheld=withheld)

    history.wait_for_all()
    while True:
        # TPE alone seldom keeps all that is good in a trial, so it takes turns with neighbours.
        for goal in context.goals:
            point = _neighbour_of_a_good_trial(goal, space, context, history)
            yield Proposal("neighbour", point, withheld=withheld)
        yield Proposal("tpe", withheld=withheld)


def _dear_proposals(
    context: SearchContext, history: History
) -> Generator[Proposal, None, tuple[str, ...]]:
    """Try the dear rules for as long as τ is large enough for them. Return those that are left."""
    dear_rules = context.space.dear_rules
    withheld = tuple(dear_rules)
    for needed_tau, group in itertools.groupby(dear_rules, dear_rules.__getitem__):
        if (
            value_to_beat([trial.measurement for trial in history.known_trials], "sweeps")
            <= needed_tau
        ):
            break
        rules = list(group)
        withheld = withheld[len(rules) :]
        structures = _structures(history)
        leaders = [
            trial.point for goal in context.goals for trial in _most_promising(structures, goal)[:1]
        ]
        space = context.space.withholding(withheld)
        points = [point for rule in rules for point in space.dear_structures(rule, leaders)]
        # Wrapped companions are the cheapest, so they come first and set the pace for the others.
        for is_cheapest in (True, False):
            for point in points:
                if space.is_companion(point["rule"]) == is_cheapest:
                    yield Proposal("dear", point, withheld=withheld)
            history.wait_for_all()
    return withheld


def _structures(history: History) -> list[Trial]:
    return [trial for trial in history.known_trials if trial.stage in ("structure", "dear")]


def _neighbour_of_a_good_trial(
    goal: Goal, space: Space, context: SearchContext, history: History
) -> Point:
    number = len(history.proposed_points)
    rng = np.random.default_rng(context.seed_sequence(NEIGHBOUR_STREAM, number))
    measured = [trial for trial in history.known_trials if trial.point and trial.description]
    parents = _most_promising(measured, goal)
    for _ in range(_MOST_DRAWS):
        point = parents[rng.integers(len(parents))].point if parents else {}
        neighbour = space.neighbour(point, rng)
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
