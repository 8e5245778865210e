"""How long a trial may run. It starts short, and is pruned once it is behind for every goal."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from bmexplore.sampling.measurement import Measurement
from bmexplore.sampling.plan import Plan, ordinary_step_price
from bmexplore.study.context import SearchContext
from bmexplore.study.goals import value_to_beat

#: The plan from which those of all runs of a search are made. A step of a ladder of replicas or of
#: wide blocks can cost as much as a hundred other steps, so the budgets count a step by its price.
SEARCH_PLAN = Plan(counts_price=True)
_MOST_STEPS = 80_000
#: A run that may be pruned is first looked at after this many measurements per chain.
FIRST_ROUND = 125


@dataclass(frozen=True)
class Effort:
    """A trial's plan. The plan's cutoff is waived while the trial may beat `price_cutoff`."""

    plan: Plan
    price_cutoff: float = 0.0


@dataclass(frozen=True)
class _Limits:
    """A trial runs until its τ has the relative error `precision`.

    It is pruned before that if it is clearly `room` times slower than the best trial so far.
    """

    precision: float
    room: float


_TUNING_LIMITS = _Limits(precision=0.07, room=1.05)
_LIMITS_BY_STAGE = {
    # A structure is compared only with the other structures, since none of them is tuned yet.
    "structure": _Limits(precision=0.12, room=1.5),
    "dear": _Limits(precision=0.12, room=1.15),
    "corner": _Limits(precision=0.07, room=1.15),
}
#: The price of a sweep is only an estimate, so a trial gets this much more room for that goal.
_ROOM_FOR_PRICE = 1.2
#: The averages of other trials are checked against a baseline's. So a baseline is never pruned for
#: being behind, but only if it is too slow to become `ok` at all.
_BASELINE_PLAN = replace(
    SEARCH_PLAN, precision=0.12, most_steps=_MOST_STEPS, quits_if_out_of_reach=True
)


def effort_for(stage: str, known: Sequence[Measurement], context: SearchContext) -> Effort:
    """Return the effort for a trial of this stage, given the runs that are `known` so far."""
    if stage == "baseline":
        return Effort(_BASELINE_PLAN)
    limits = _LIMITS_BY_STAGE.get(stage, _TUNING_LIMITS)
    # A run that cannot become `ok` matters only as long as there is no better hope.
    dear_rules_come_next = stage == "structure" and bool(context.space.dear_rules)
    plan = replace(
        SEARCH_PLAN,
        precision=limits.precision,
        most_steps=_MOST_STEPS,
        first_round=FIRST_ROUND,
        quits_if_out_of_reach=dear_rules_come_next or any(run.is_ok for run in known),
        cutoff=(context.objective, limits.room * value_to_beat(known, context.objective)),
    )
    if "price" not in context.goals:
        return Effort(plan)
    to_beat = value_to_beat(known, "price")
    # The trials of a study of format 1 have no price. They must not waive every cutoff.
    return Effort(plan, _ROOM_FOR_PRICE * limits.room * to_beat if to_beat < math.inf else 0.0)


def budgets_spent(run: Measurement, context: SearchContext) -> float:
    """Return the estimated price of a trial's run, in units of the budget of one trial."""
    if run.steps is None or run.burn is None or run.chains is None or not run.sweep_price > 0:
        return 0.0
    price = (run.steps + run.burn) * run.chains * run.sweeps_per_step * run.sweep_price
    return price / (_MOST_STEPS * ordinary_step_price(context.model))
