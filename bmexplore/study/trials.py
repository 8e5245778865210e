"""A finished trial, and how an optuna study stores it."""

import json
import math
from dataclasses import dataclass, replace

import optuna
from optuna.trial import TrialState

from bmexplore.sampling.measurement import Measurement
from bmexplore.study.choices import Point
from bmexplore.study.context import SearchContext
from bmexplore.study.goals import is_resolved
from bmexplore.updates.algorithm import Algorithm, resolve

#: A stored text is cut off after this many characters. On MySQL, an attribute of a trial holds only
#: 65,535 bytes of JSON, and JSON may need 12 bytes for one character.
_LONGEST_TEXT = 2000


@dataclass(frozen=True, eq=False)
class Trial:
    """One algorithm that a search tried, and what was measured.

    `point` is the algorithm's place in the search space. A baseline has an empty point, and its
    name is the measurement's `algorithm`. A trial that could not be run has no `description`.

    `form` is the algorithm's canonical form. `skips_before` has an entry for each proposal since
    the last trial that made no trial: the number of the trial that it repeats, or else None. A
    trial of format 1 has neither.
    """

    number: int
    stage: str
    point: Point
    measurement: Measurement
    description: str = ""
    form: str = ""
    skips_before: tuple[int | None, ...] = ()

    @property
    def is_baseline(self) -> bool:
        return self.stage == "baseline"

    @property
    def label(self) -> str:
        """The name of this trial's row in the finals."""
        return self.measurement.algorithm if self.is_baseline else f"trial {self.number}"

    def algorithm(self, context: SearchContext) -> Algorithm:
        """Return the algorithm that this trial ran."""
        if self.is_baseline:
            return resolve(context.baselines[self.measurement.algorithm], context.model)
        return context.space.algorithm_at(self.point)


@dataclass(frozen=True)
class Rating:
    """A trial's result in optuna's terms. The values are logarithms of the objective.

    A trial that is not `ok` counts as pruned, and has no value. If it has an estimate, that is its
    one intermediate value. TPE ranks pruned trials by the step of that value, and then by the value
    itself, so the step is 1 if the run resolves its τ and 0 otherwise.
    """

    state: TrialState
    value: float | None
    intermediate_values: dict[int, float]


def rating_of(measurement: Measurement, context: SearchContext) -> Rating:
    """Return what optuna is told about a trial with this measurement."""
    log_score = math.log(context.score(measurement))
    if measurement.is_ok:
        return Rating(TrialState.COMPLETE, log_score, {})
    if math.isfinite(log_score):
        return Rating(TrialState.PRUNED, None, {int(is_resolved(measurement)): log_score})
    return Rating(TrialState.PRUNED, None, {})


def store_trial(
    study: optuna.Study,
    trial: Trial,
    rating: Rating,
    distributions: dict[str, optuna.distributions.BaseDistribution],
) -> None:
    """Add a finished trial to the study. `distributions` are those of the trial's point."""
    attributes = {
        "stage": trial.stage,
        "row": _bounded(trial.measurement).to_json(),
        "description": _shortened(trial.description),
        "form": trial.form,
        "skips before": list(trial.skips_before),
    }
    study.add_trial(
        optuna.trial.create_trial(
            state=rating.state,
            value=rating.value,
            intermediate_values=rating.intermediate_values,
            params=trial.point,
            distributions=distributions,
            user_attrs=attributes,
        )
    )


def finished_trials(study: optuna.Study) -> list[Trial]:
    """Return the trials that the study holds, in the order of their numbers."""
    stored_trials = study.get_trials(
        deepcopy=False, states=(TrialState.COMPLETE, TrialState.PRUNED)
    )
    return [
        Trial(
            number=stored.number,
            stage=stored.user_attrs["stage"],
            point=stored.params,
            measurement=Measurement.from_json(stored.user_attrs["row"]),
            description=stored.user_attrs["description"],
            form=stored.user_attrs.get("form", ""),
            skips_before=tuple(stored.user_attrs.get("skips before", ())),
        )
        for stored in stored_trials
    ]


def _bounded(measurement: Measurement) -> Measurement:
    """Return the measurement with a long note, or a parameter such as a long list, cut off."""
    parameters = dict(measurement.parameters)
    for name, value in parameters.items():
        if len(json.dumps(value)) > _LONGEST_TEXT:
            parameters[name] = _shortened(str(value))
    return replace(measurement, note=_shortened(measurement.note), parameters=parameters)


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."
