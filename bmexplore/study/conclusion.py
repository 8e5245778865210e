"""All that follows a search's trials: the finals for both answers, and the explanation."""

from collections.abc import Mapping

from bmexplore.execution.jobs import Progress
from bmexplore.execution.workers import Pool
from bmexplore.sampling.measurement import Measurement
from bmexplore.storage.algorithm_files import moves_text
from bmexplore.study.context import SearchContext
from bmexplore.study.explanation import measure_ablations, measure_larger_sizes
from bmexplore.study.fastest import ClockFinals
from bmexplore.study.finals import Finals
from bmexplore.study.follow_up import FollowUpRunner
from bmexplore.study.kept_results import KeptResults
from bmexplore.study.outcome import (
    BEST_LABEL,
    FASTEST_LABEL,
    Finalist,
    Outcome,
    Verification,
    Winner,
)
from bmexplore.study.trials import Trial
from bmexplore.updates.recipe import recipe


def conclude(
    trials: list[Trial], context: SearchContext, pool: Pool, progress: Progress, kept: KeptResults
) -> Outcome:
    """Hold the finals among the trials, explain the winner, and return the outcome."""
    runner = FollowUpRunner(context, len(trials), pool, progress, kept)
    finals = Finals(trials, context, runner).run()
    if finals.winner is None:
        return Outcome(
            trial_count=len(trials),
            winner=None,
            fastest=None,
            comparison=finals.comparison,
            finalists=_finalists(finals.finalists, context),
        )

    on_the_clock = ClockFinals(trials, finals, context, runner).run()
    comparison = on_the_clock.comparison
    best = finals.winner.algorithm(context)
    answers = {BEST_LABEL: best, FASTEST_LABEL: on_the_clock.winner.algorithm(context)}
    return Outcome(
        trial_count=len(trials),
        winner=_winner(finals.winner, finals.verified, context),
        fastest=_winner(on_the_clock.winner, on_the_clock.verified, context),
        comparison=comparison,
        finalists=_finalists(on_the_clock.finalists, context),
        ablations=measure_ablations(best, comparison[0].measurement, context, runner),
        larger_sizes=measure_larger_sizes(answers, comparison, context, runner),
    )


def _winner(trial: Trial, verified: Verification, context: SearchContext) -> Winner:
    algorithm = trial.algorithm(context)
    return Winner(
        trial=trial.number,
        baseline=trial.label if trial.is_baseline else "",
        description=algorithm.describe(context.model),
        moves=moves_text(algorithm),
        recipe=recipe(algorithm, context.model),
        verified=verified,
    )


def _finalists(runs: Mapping[Trial, Measurement], context: SearchContext) -> list[Finalist]:
    return [
        Finalist(trial.number, run, trial.description, moves_text(trial.algorithm(context)))
        for trial, run in runs.items()
    ]
