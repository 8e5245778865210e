"""What `sample` and `Sampler.sample` return, and how a run's states get there."""

import os
import tempfile
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from bmexplore.api.common import File
from bmexplore.api.setup import Setup
from bmexplore.errors import InputError
from bmexplore.inputs.states import ShownVartype, labels_of, values_of, vartype_of
from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.family import resolved_parameters
from bmexplore.model.model import Model, site_values
from bmexplore.reporting.frames import measurements_frame, series_frame
from bmexplore.reporting.tables import render
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.run_result import Run
from bmexplore.sampling.summary import summarise
from bmexplore.storage.state_files import StateFiles, require_disk_space
from bmexplore.storage.writing import check_new_files


@dataclass(frozen=True, eq=False, repr=False)
class Samples:
    """The results of one run, as `sample` and `Sampler.sample` return them.

    Attributes:
        table: One row, with the same columns as a comparison.
        series: A row for each measurement of each chain, with its observables.
        states: The measured states as int8, shaped (chain, measurement, site), or None if they
            were not asked for. Each entry is one of the `values`.
        diagnostics: The curves that the move reports about the run, by name, as pandas Series.
        energies: The whole H of each measured state, shaped (chain, measurement). For a quantum
            model it is the estimator whose mean is the quantum ⟨H⟩.
        labels: The name of each site, in the order of the last axis of `states`.
        vartype: "spin" for ±1, "binary" for 0 and 1, or "discrete" for more than two values.
        values: The values that a site takes, in the order of the axes of the model's tables.
    """

    table: pd.DataFrame
    series: pd.DataFrame
    states: Array | None
    energies: Array
    labels: Sequence[Hashable]
    vartype: ShownVartype
    diagnostics: Mapping[str, pd.Series]
    values: tuple[int, ...]

    def __repr__(self) -> str:
        return render(self.table, "table")


def states_path(states: bool | File) -> Path | None:
    """Return the new file that the argument `states` names, or None if it names no file."""
    if isinstance(states, str | os.PathLike):
        check_new_files(Path(states))
        return Path(states)
    if states not in (True, False, None):
        raise InputError(f"states must be True, False or the name of a file, not {states!r:.80}")
    return None


def require_room(plan: Plan, model: Model, states_folder: Path | None) -> None:
    """Refuse a run that is past a limit, or would not fit in the memory or on the disk."""
    advice = "ask for fewer spins, chains, measurements or jobs"
    require_memory(plan.memory(model), "the run", advice)
    if states_folder is not None and plan.steps is not None:
        require_disk_space(states_folder, plan.chains * plan.longest(model.n_spins), model)


@contextmanager
def states_going_to(path: Path | None, chains: Chains) -> Iterator[StateFiles | None]:
    """Let the chains write their states to temporary files beside `path`, if there is a path."""
    if path is None:
        yield None
        return
    with tempfile.TemporaryDirectory(prefix=".states-", dir=path.parent) as folder:
        files = StateFiles(Path(folder), chains.model, len(chains))
        previous = chains.on_states
        chains.on_states = files.append
        try:
            yield files
        finally:
            chains.on_states = previous


def samples_of(
    run: Run, setup: Setup, seed: int, states_on_disk: Array | None = None, note: str = ""
) -> Samples:
    """Return a run's results as the user gets them. `note` is added to the row's own."""
    model = run.model
    measurement = summarise(run)
    measurement = replace(
        measurement,
        algorithm=setup.label,
        parameters=resolved_parameters(setup.family),
        seed=seed,
        note="; ".join(part for part in (measurement.note, note) if part),
    )
    states = states_on_disk
    if "states" in run.series:
        states = site_values(model).show(np.moveaxis(run.series["states"], 0, -1))
    n_sites = model.n_spins if model.estimators is None else model.estimators.n_sites
    return Samples(
        table=measurements_frame([measurement]),
        series=series_frame(run),
        states=states,
        energies=run.series["energy"] * n_sites,
        labels=labels_of(model),
        vartype=vartype_of(model),
        values=values_of(model),
        diagnostics=dict(run.diagnostics.curves),
    )
