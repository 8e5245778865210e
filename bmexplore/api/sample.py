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
from bmexplore.model.model import Vartype
from bmexplore.reporting.frames import measurements_frame, series_frame
from bmexplore.reporting.progress import show_progress
from bmexplore.reporting.tables import render


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """`table` has one row. Arrays are in (chain, draw) order.

    `energies` is the whole H. `states`, if asked for, is int8 with a last axis of sites, in the
    order of `labels`: ±1, or 0 and 1 if `vartype` is "binary".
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
    """Run one algorithm, and return its averages, its time series and, if asked, its states."""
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
    model, kept = run.model, None
    if states:
        kept = np.ascontiguousarray(np.moveaxis(run.series["states"], 0, -1))
        kept = kept.clip(0) if model.vartype == "binary" else kept
    return Samples(
        table=measurements_frame([finished.measurement]),
        series=series_frame(run),
        states=kept,
        energies=run.series["energy"] * model.n_spins,
        labels=range(model.n_spins) if model.labels is None else model.labels,
        vartype=model.vartype,
    )
