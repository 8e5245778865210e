"""`sample`: run one algorithm on one model."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from bmexplore.api.common import plan_of, seed_or_fresh
from bmexplore.errors import FaultyPlugin, InputError, NotApplicable
from bmexplore.execution import batches
from bmexplore.execution.jobs import run_job
from bmexplore.inputs.request import AnyAlgorithm, Request, Target
from bmexplore.kernels.jit import Array
from bmexplore.model.model import site_values
from bmexplore.model.values import Vartype
from bmexplore.reporting.frames import measurements_frame, series_frame
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.tables import render


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """What `sample` returns.

    Attributes:
        table: One row, with the same columns as a comparison.
        series: A row for each measurement of each chain, with its observables.
        states: The measured states as int8, shaped (chain, measurement, site), or None if they
            were not asked for. They hold ±1, or 0 and 1 if `vartype` is "binary".
        energies: The whole H of each measured state, shaped (chain, measurement).
        labels: The name of each site, in the order of the last axis of `states`.
        vartype: "spin" or "binary".
    """

    table: pd.DataFrame
    series: pd.DataFrame
    states: Array | None
    energies: Array
    labels: Sequence[Hashable]
    vartype: Vartype

    def __repr__(self) -> str:
        return render(self.table, "table")


def sample(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    algorithm: AnyAlgorithm | None = None,
    *,
    steps: int | None = None,
    burn: int | None = None,
    chains: int | None = None,
    thin: int | None = None,
    states: bool = False,
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> Samples:
    """Run one algorithm on one model.

    Args:
        target: The model: its name, a study file, a Hamiltonian, a Model or a ModelFamily.
        parameters: The model's parameters, such as `{"L": 32, "T": 2.3}`.
        algorithm: A name, an algorithm file, or an object such as a search's `best`. It may be
            left out if the study file names exactly one algorithm.
        steps: The steps per chain after burn-in. By default the run lasts until τ is trustworthy.
        burn: The steps of burn-in. By default a tenth of the run, and at least 100.
        chains: The number of independent chains, by default 4.
        thin: The steps between two measurements, by default 1.
        states: Whether to keep every measured state.
        jobs: The number of cores to use, by default all. The results do not depend on it.
        seed: The seed of all random numbers. By default a fresh one, which the table records.
        plugins: More plugins, as paths, classes, or objects that implement hooks.
        progress: Whether to show progress on stderr.

    Returns:
        The averages with τ and its status, the time series and, if asked for, the states.

    Raises:
        InputError: If an argument is wrong, or the run would be past a limit.
        NotApplicable: If the algorithm does not apply to this model, or its plugin fails.
    """
    request = Request(target, parameters, plugins, seed, jobs)
    options = request.run_options(steps=steps, burn=burn, chains=chains, thin=thin)
    family = request.family()
    chosen = request.algorithms([] if algorithm is None else [algorithm], family)
    if len(chosen) != 1:
        names = ", ".join(chosen or request.registry.classes["algorithm"])
        raise InputError(f"sample needs one algorithm; choose a file or one of: {names}")
    plan = plan_of(options, keep_states=states)
    (job,) = batches.grid_jobs(
        request.registry, [family], chosen, seed_or_fresh(request.seed), plan
    )
    with show_progress(progress) as shown:
        try:
            finished = run_job(job, request.jobs, batches.step_counter(job, shown))
        except FaultyPlugin as error:
            raise FaultyPlugin(f"{job.label} failed: {error}") from error
        except NotApplicable as error:
            raise NotApplicable(f"{job.label} does not apply: {error}") from None
    run = finished.run
    model = run.model
    kept_states = None
    if states:
        kept_states = site_values(model).show(np.moveaxis(run.series["states"], 0, -1))
    return Samples(
        table=measurements_frame([finished.measurement]),
        series=series_frame(run),
        states=kept_states,
        energies=run.series["energy"] * model.n_spins,
        labels=range(model.n_spins) if model.labels is None else model.labels,
        vartype=model.vartype,
    )
