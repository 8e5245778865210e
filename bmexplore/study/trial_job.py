"""What a worker does for one trial."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from bmexplore.execution.jobs import Job, blaming_plugins, run_move
from bmexplore.model.family import build_model
from bmexplore.moves.move import estimated_sweep_price
from bmexplore.sampling.measurement import Measurement
from bmexplore.study.canonical import canonical_form
from bmexplore.study.goals import seconds_per_tau
from bmexplore.updates.algorithm import Algorithm, resolve


@dataclass(frozen=True)
class TrialResult:
    """What a trial measured, its algorithm in words, and that algorithm's canonical form."""

    measurement: Measurement
    description: str = ""
    form: str = ""


@dataclass(frozen=True)
class Duplicate:
    """The answer for an algorithm that was not run, because it is another one in disguise.

    `form` is the algorithm's canonical form, if that is known. An earlier trial may have it too.
    """

    form: str = ""
    reason: str = "it repeats an earlier candidate"


def run_trial(
    job: Job, known_forms: Collection[str] = (), price_cutoff: float = 0.0
) -> TrialResult | Duplicate:
    """Measure the job's algorithm, unless its canonical form is one of the `known_forms`.

    The run goes on past the cutoff of its plan for as long as its estimated seconds per sample may
    be below `price_cutoff`.

    Raises:
        NotApplicable: The algorithm does not apply.
    """
    inputs = job.unpack()
    is_baseline = not isinstance(inputs.algorithm, Algorithm)
    with blaming_plugins():
        model = build_model(inputs.family)
        algorithm = resolve(inputs.algorithm, model)
        form = canonical_form(algorithm, model)
        if not is_baseline and form.idle_part is not None:
            return Duplicate(form.digest, form.idle_part)
        if not is_baseline and form.digest in known_forms:
            return Duplicate(form.digest)
        move = algorithm.build(model)

    objective, cutoff = job.plan.cutoff
    if objective == "sweeps":
        price = estimated_sweep_price(move, model.n_spins)
        if price > 0:
            cutoff = max(cutoff, price_cutoff / seconds_per_tau(price))
        job = replace(job, plan=replace(job.plan, cutoff=(objective, cutoff)))
    measurement = run_move(job, inputs, model, move).measurement
    return TrialResult(measurement, algorithm.describe(model), form.digest)
