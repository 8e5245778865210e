"""What a worker does for one trial."""

from dataclasses import dataclass

from bmexplore.errors import NotApplicable
from bmexplore.execution.jobs import Job, run_job
from bmexplore.model.family import build_model
from bmexplore.model.model import Model
from bmexplore.sampling.measurement import Measurement
from bmexplore.updates.algorithm import Algorithm, resolve
from bmexplore.updates.machine_rule import MachineRule, machines_of

#: A hidden unit that stays off with at least this probability, in every state, does nothing.
_ALWAYS_OFF = 1 - 1e-9


@dataclass(frozen=True)
class TrialResult:
    """What a trial measured, and its algorithm in words."""

    measurement: Measurement
    description: str = ""


def run_trial(job: Job) -> TrialResult:
    """Measure the job's algorithm, and return the result.

    Raises:
        NotApplicable: The algorithm does not apply, or has a part that does nothing.
    """
    inputs = job.unpack()
    is_baseline = not isinstance(inputs.algorithm, Algorithm)
    model = build_model(inputs.family)
    algorithm = resolve(inputs.algorithm, model)
    if not is_baseline:
        reason = idle_part(algorithm, model)
        if reason is not None:
            raise NotApplicable(reason)
    return TrialResult(run_job(job).measurement, algorithm.describe(model))


def idle_part(algorithm: Algorithm, model: Model) -> str | None:
    """Say which part of the algorithm has no effect on this model, or return None.

    Such an algorithm is a simpler one in disguise, and could beat the simpler one only by luck.
    """
    for rule in algorithm.moves:
        if not isinstance(rule, MachineRule) or not rule.layers:
            continue
        machines = machines_of(rule, model)
        for unit_group in machines[0].unit_groups:
            if unit_group.by_parity:
                continue
            probability_of_off = unit_group.probabilities[..., 0]
            if probability_of_off.min() > _ALWAYS_OFF:
                return "a layer has nothing to take"
        leaves_terms_open = rule.bonds < 1 or not rule.ghost
        if leaves_terms_open and all(machine.all_bonded for machine in machines):
            return "the layers leave nothing to close"
    return None
