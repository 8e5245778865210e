"""Choosing the few trials that enter the finals."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from bmexplore.machine.features import FeatureSet
from bmexplore.registry import all_rules
from bmexplore.sampling.measurement import least_plausible
from bmexplore.study.choices import tuned_values
from bmexplore.study.context import SearchContext
from bmexplore.study.goals import Goal, is_resolved, promise
from bmexplore.study.trials import Trial
from bmexplore.updates.algorithm import Algorithm
from bmexplore.updates.update_rule import layers_of

_MOST_FINALISTS = 6
#: This many places go to the best trials that have only exact values, and no tuned ones.
_PLACES_FOR_EXACT_VALUES = 3
#: A sweep is far dearer than another if its price is this many times as high.
_FAR_DEARER = 10


@dataclass(frozen=True)
class MoveStructure:
    """A move without its numbers: its rule, and the feature set and member of each layer."""

    rule: str
    feature_sets: tuple[FeatureSet, ...]
    members: tuple[str | None, ...]


def structure_of(algorithm: Algorithm) -> list[MoveStructure]:
    """Return what stays the same when the algorithm's numbers are tuned."""
    structure = []
    for rule in all_rules(algorithm):
        layers = layers_of(rule)
        feature_sets = tuple(layer.features for layer in layers)
        members = tuple(layer.member for layer in layers)
        structure.append(MoveStructure(rule.name, feature_sets, members))
    return structure


def choose_finalists(
    trials: Sequence[Trial], context: SearchContext, goal: Goal | None = None
) -> list[Trial]:
    """Return the best baseline, the best trials at exact values, and the best of each structure.

    The places are filled in that order, and no algorithm gets two of them. The trials are ranked
    for the `goal`, which by default is the search's objective.
    """
    algorithms = {trial: trial.algorithm(context) for trial in trials}
    ranked = sorted(trials, key=lambda trial: promise(trial.measurement, goal or context.objective))
    baselines = [trial for trial in ranked if trial.is_baseline]
    distinct = _first_of_each(ranked, lambda trial: trial.form or algorithms[trial])
    at_exact_values = [trial for trial in distinct if tuned_values(trial.point) == 0]
    best_of_each_structure = _first_of_each(distinct, lambda trial: structure_of(algorithms[trial]))

    chosen = baselines[:1] + at_exact_values[:_PLACES_FOR_EXACT_VALUES] + best_of_each_structure
    finalists = _first_of_each(chosen, lambda trial: algorithms[trial])[:_MOST_FINALISTS]
    return [trial for trial in finalists if not _is_outclassed(trial, ranked[0])]


def _is_outclassed(trial: Trial, leader: Trial) -> bool:
    """Return whether a trial clearly has a larger τ than the leader, and a far dearer sweep too.

    Such a trial could hardly win, yet its runs would take most of the finals' time.
    """
    run, lead = trial.measurement, leader.measurement
    if trial.is_baseline or not is_resolved(lead):
        return False
    is_behind = least_plausible(run.tau) > lead.tau.value
    return is_behind and run.sweep_price > _FAR_DEARER * lead.sweep_price


def _first_of_each(trials: Sequence[Trial], key: Callable[[Trial], object]) -> list[Trial]:
    """Return the trials without those whose key equals the key of an earlier trial."""
    seen_keys = []  # not a set, because a plugin's values need not be hashable
    firsts = []
    for trial in trials:
        trial_key = key(trial)
        if trial_key not in seen_keys:
            seen_keys.append(trial_key)
            firsts.append(trial)
    return firsts
