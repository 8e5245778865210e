"""What a search tries next: baselines, structures, dear rules, exact values, and then tuning."""

import itertools
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from bmexplore.study.choices import Point
from bmexplore.study.context import NEIGHBOUR_STREAM, SearchContext
from bmexplore.study.effort import budgets_spent
from bmexplore.study.goals import Goal, promise, value_to_beat
from bmexplore.study.trials import Trial

#: For each goal, corners and neighbours are derived from this many of the best trials.
_PARENTS = 3
#: A neighbour that has been proposed before is drawn again, at most this many times.
_MOST_DRAWS = 10
#: The trials of dear rules may together spend this many budgets of a trial, and a little more for
#: each trial of the study. While they are above that, the cheap rules are tuned alone.
_DEAR_BUDGETS = 4
_DEAR_BUDGETS_PER_TRIAL = 0.1
_LATEST = 5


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
    needless = yield from _dear_proposals(context, history)
    structures = _structures(history)
    for goal in context.goals:
        for parent in _most_promising(structures, goal):
            for point in context.space.withholding(needless).corners(parent.point):
                is_barred = context.space.is_dear(point) and _dear_rules_must_wait(context, history)
                if point not in history.proposed_points and not is_barred:
                    yield Proposal("corner", point, withheld=needless)

    history.wait_for_all()
    # TPE alone seldom keeps all that is good in a trial, so it takes turns with neighbours.
    for turn in itertools.cycle([*context.goals, None]):
        must_wait = _dear_rules_must_wait(context, history)
        withheld = tuple(context.space.dear_rules) if must_wait else needless
        if turn is None:
            yield Proposal("tpe", withheld=withheld)
        else:
            point = _neighbour_of_a_good_trial(turn, withheld, context, history)
            yield Proposal("neighbour", point, withheld=withheld)


def _dear_rules_must_wait(context: SearchContext, history: History) -> bool:
    """Return whether the dear rules have used up what they may spend in a study of this length."""
    space = context.space
    trials = _without_duplicates(history.known_trials)
    dear_trials = [trial for trial in trials if space.is_dear(trial.point)]
    spent = sum(budgets_spent(trial.measurement, context) for trial in dear_trials)
    # The latest proposals may still be running, so each counts as a whole budget.
    spent += sum(space.is_dear(point) for point in history.proposed_points[-_LATEST:])
    return spent > _DEAR_BUDGETS + _DEAR_BUDGETS_PER_TRIAL * len(trials)


def _dear_proposals(
    context: SearchContext, history: History
) -> Generator[Proposal, None, tuple[str, ...]]:
    """Try the dear rules for as long as τ is large enough for them. Return those that are left."""
    dear_rules = context.space.dear_rules
    withheld = tuple(dear_rules)
    for rule, needed_tau in dear_rules.items():
        known = [trial.measurement for trial in history.known_trials]
        if value_to_beat(known, "sweeps") <= needed_tau:
            break
        withheld = withheld[1:]
        leaders = _most_promising(_structures(history), context.objective)[:1]
        space = context.space.withholding(withheld)
        for point in space.dear_structures(rule, [leader.point for leader in leaders]):
            yield Proposal("dear", point, withheld=withheld)
            history.wait_for_all()  # Each result can prune the next trial, which may be dearer.
    return withheld


def _structures(history: History) -> list[Trial]:
    return [trial for trial in history.known_trials if trial.stage in ("structure", "dear")]


def _neighbour_of_a_good_trial(
    goal: Goal, withheld: Sequence[str], context: SearchContext, history: History
) -> Point:
    number = len(history.proposed_points)
    rng = np.random.default_rng(context.seed_sequence(NEIGHBOUR_STREAM, number))
    measured = [trial for trial in history.known_trials if trial.point and trial.description]
    space = context.space.withholding(withheld)
    parents = _most_promising([trial for trial in measured if space.allows(trial.point)], goal)
    for _ in range(_MOST_DRAWS):
        point = parents[rng.integers(len(parents))].point if parents else {}
        neighbour = space.neighbour(point, rng)
        if neighbour not in history.proposed_points:
            break
    return neighbour


def _most_promising(trials: Sequence[Trial], goal: Goal) -> list[Trial]:
    """Return the best few trials for the goal. Of several duplicates, only the first counts."""
    ranked = sorted(_without_duplicates(trials), key=lambda trial: promise(trial.measurement, goal))
    return ranked[:_PARENTS]


def _without_duplicates(trials: Sequence[Trial]) -> list[Trial]:
    by_number: dict[int, Trial] = {}
    for trial in trials:
        by_number.setdefault(trial.number, trial)
    return list(by_number.values())
