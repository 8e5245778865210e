"""`sample`: run one algorithm on one model."""

import dataclasses
import hashlib
import logging
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from bmexplore.api.common import File, plan_of, seed_or_fresh
from bmexplore.api.samples import Samples, require_room, samples_of, states_going_to, states_path
from bmexplore.api.setup import Setup
from bmexplore.errors import InputError
from bmexplore.execution.batches import step_counter
from bmexplore.execution.jobs import Progress
from bmexplore.inputs.algorithms import AnyAlgorithm
from bmexplore.inputs.observables import GivenObservables, named_observables
from bmexplore.inputs.request import Request
from bmexplore.inputs.states import (
    GivenClamp,
    GivenStates,
    checked_clamp,
    internal_states,
    read_states,
)
from bmexplore.inputs.targets import Target
from bmexplore.kernels.jit import Array
from bmexplore.model.clamping import Clamp
from bmexplore.model.model import warn_if_frozen
from bmexplore.model.user_observables import AnyObservable
from bmexplore.registry import dump_algorithm
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.tables import to_csv
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.run_result import Run
from bmexplore.sampling.runs import RunPosition, continue_run, disperse
from bmexplore.sampling.summary import summarise
from bmexplore.storage.fingerprints import describe_observables, take_fingerprints
from bmexplore.storage.folders import claimed, model_definition
from bmexplore.storage.run_folders import DEFINITION_FILE, RunFolder, define_run, stored_definition
from bmexplore.storage.writing import write_text, written_aside

_log = logging.getLogger("bmexplore")


def sample(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    algorithm: AnyAlgorithm | None = None,
    *,
    steps: int | None = None,
    burn: int | None = None,
    chains: int | None = None,
    thin: int | None = None,
    states: bool | File = False,
    initial: GivenStates | None = None,
    clamp: GivenClamp | None = None,
    observables: GivenObservables = None,
    out: File | None = None,
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> Samples:
    """Run one algorithm on one model. To hold the chains and go on later, use `Sampler`.

    Args:
        target: The model: its name, a study file, a Hamiltonian, a Model or a ModelFamily.
        parameters: The model's parameters, such as `{"L": 32, "T": 2.3}`.
        algorithm: A name, an algorithm file, or an object such as a search's `best`. It may be
            left out if the study file names exactly one algorithm.
        steps: The steps per chain after burn-in. By default the run lasts until τ is trustworthy.
        burn: The steps of burn-in. By default a tenth of the run, and at least 100.
        chains: The number of independent chains, by default 4.
        thin: The steps between two measurements, by default 1.
        states: True to return every measured state, or a new .npy file to write them to. With a
            file or with `out`, the states go to disk as the run proceeds.
        initial: The states from which burn-in starts, as for `Sampler`.
        clamp: The sites to hold fixed, as for `Sampler`.
        observables: More observables, as for `Sampler.sample`.
        out: A folder for checkpoints and results. If you repeat the call, the run continues from
            its last checkpoint. If you repeat it with more `steps`, the run is extended.
        jobs: The number of cores to use, by default all. The results do not depend on it.
        seed: The seed of all random numbers. By default a fresh one, which the table records.
        plugins: More plugins, as paths, classes, or objects that implement hooks.
        progress: Whether to show progress on stderr.

    Returns:
        The averages with τ and its status, the time series and, if asked for, the states.

    Raises:
        InputError: If an argument is wrong, the run would be past a limit, or `out` holds another
            run.
        NotApplicable: If the algorithm does not apply to this model, or its plugin fails.
    """
    request = Request(target, parameters, plugins, seed, jobs)
    options = request.run_options(steps=steps, burn=burn, chains=chains, thin=thin)
    setup = Setup.of(request, algorithm)
    model = setup.model
    path = states_path(states)
    start = None
    if initial is not None:
        start = internal_states(read_states(initial, "initial"), model, options.chains, "initial")
    if observables is None:
        observables = options.observables
    task = _Task(
        setup=setup,
        plan=plan_of(options, keep_states=bool(states) and path is None and out is None),
        seed=request.seed,
        threads=request.jobs,
        initial=start,
        clamp=checked_clamp(clamp, model, options.chains),
        observables=named_observables(observables, setup.registry, setup.family),
        wants_states=bool(states),
        states_path=path,
    )
    require_room(task.plan, model, None if path is None else path.parent)
    warn_if_frozen(model)
    with show_progress(progress) as shown:
        if out is None:
            return _run_unbroken(task, shown)
        return _run_in_folder(task, Path(out), shown)


@dataclass(frozen=True)
class _Task:
    """The checked arguments of `sample`."""

    setup: Setup
    plan: Plan
    seed: int | None
    threads: int
    initial: Array | None
    clamp: Clamp | None
    observables: Mapping[str, AnyObservable]
    wants_states: bool
    states_path: Path | None

    def new_chains(self, seed: int) -> Chains:
        plan = self.plan
        observed = self.setup.prepare(self.observables, self.clamp)
        chains = self.setup.new_chains(
            plan.chains, seed, self.threads, self.initial, self.clamp, observed
        )
        chains.start_recording(plan.thin, plan.keep_states, observed)
        return chains

    def run(self, chains: Chains, progress: Progress, folder: RunFolder | None = None) -> Run:
        """Run the chains to the end of the plan, from the folder's position if there is one."""
        position = RunPosition() if folder is None else folder.position
        chains.on_steps = step_counter(self.setup.label, self.plan, progress)
        chains.on_steps(len(chains) * (position.burnt_steps + position.measurements * chains.thin))
        with self.setup.naming_faults():
            if position == RunPosition() and self.initial is None:
                disperse(chains, self.plan.first_burn)
            at_pause = None if folder is None else folder.save_if_due
            return continue_run(chains, self.plan, position, at_pause)


def _run_unbroken(task: _Task, progress: Progress) -> Samples:
    seed = seed_or_fresh(task.seed)
    chains = task.new_chains(seed)
    on_disk = None
    with states_going_to(task.states_path, chains) as state_files:
        run = task.run(chains, progress)
        if state_files is not None and task.states_path is not None:
            on_disk = state_files.write_npy(task.states_path, run.skipped, run.length)
    return samples_of(run, task.setup, seed, on_disk)


def _run_in_folder(task: _Task, path: Path, progress: Progress) -> Samples:
    setup = task.setup
    with claimed(path, "run", DEFINITION_FILE):
        task = _as_stored(task, stored_definition(path))
        seed = seed_or_fresh(task.seed)
        if task.wants_states and task.states_path is None:
            require_room(task.plan, setup.model, path)
        # The chains come first, so that an algorithm that does not apply leaves no run behind.
        chains = task.new_chains(seed)
        fingerprints = take_fingerprints([setup.family], [setup.algorithm], (), task.observables)
        define_run(path, _definition(task, seed), fingerprints, setup.family, setup.registry)

        folder = RunFolder(path, chains, task.wants_states)
        with setup.naming_faults():
            if folder.restore():
                _check_length(folder.position, task.plan, path)
        if folder.state_files is not None:
            folder.state_files.cut_to(folder.position.measurements)
            chains.on_states = folder.state_files.append
        run = task.run(chains, progress, folder)
        folder.save()

        on_disk = None
        if folder.state_files is not None:
            states_file = task.states_path or path / "states.npy"
            on_disk = folder.state_files.write_npy(states_file, run.skipped, run.length)
        samples = samples_of(run, setup, seed, on_disk, folder.note)
        _write_results(path, samples, run)
    return samples


def _as_stored(task: _Task, stored: Mapping[str, Any] | None) -> _Task:
    """Take the seed and the burn-in from the folder's run, where the user has given none.

    The default burn-in depends on the steps, and a run that is extended keeps the burn-in it had.
    """
    if stored is None:
        return task
    plan = task.plan
    if plan.burn is None and plan.first_burn != stored["burn"]:
        plan = replace(plan, burn=stored["burn"])
    return replace(task, plan=plan, seed=stored["seed"] if task.seed is None else task.seed)


def _definition(task: _Task, seed: int) -> dict[str, Any]:
    """Return all that must stay the same when the run is continued. Its length may grow."""
    setup, plan = task.setup, task.plan
    clamp = (
        None if task.clamp is None else _digest(task.clamp.sites.astype(np.int64), task.clamp.spins)
    )
    return {
        **model_definition(setup.family),
        "algorithm": setup.label,
        "settings": dump_algorithm(setup.algorithm),
        "burn": plan.first_burn,
        "chains": plan.chains,
        "thin": plan.thin,
        "seed": seed,
        "initial": None if task.initial is None else _digest(task.initial),
        "clamp": clamp,
        "observables": describe_observables(task.observables),
        "states": task.wants_states,
    }


def _digest(*arrays: Array) -> str:
    return hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:16]


def _check_length(position: RunPosition, plan: Plan, path: Path) -> None:
    steps_done = (position.measurements - position.skipped) * plan.thin
    if plan.steps is not None and plan.steps < steps_done:
        raise InputError(
            f"{path} holds {steps_done} steps, more than the {plan.steps} asked for; "
            "ask for at least as many, or choose another folder"
        )
    _log.info("continuing the run in %s, which has %d measured steps so far", path, steps_done)


def _write_results(path: Path, samples: Samples, run: Run) -> None:
    """Write the row, the move's curves, and two .npy files for each observable that is an array."""
    if samples.diagnostics:
        # This imports matplotlib, for which other runs need not wait.
        from bmexplore.reporting import move_curves

        row = dataclasses.replace(summarise(run), algorithm=samples.table["algorithm"][0])
        move_curves.write_files(path, [row])
    columns_of_arrays = []
    for name, result in run.observed.items():
        if np.ndim(result.quantity.value) > 0:
            columns_of_arrays += [name, f"{name}_err"]
    for column in columns_of_arrays:
        with written_aside(path / f"{column}.npy") as temporary, temporary.open("wb") as file:
            np.save(file, samples.table[column].iloc[0])
    write_text(path / "summary.csv", to_csv(samples.table.drop(columns=columns_of_arrays)))
