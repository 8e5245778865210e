"""`verify`: check algorithms against exact enumeration."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bmexplore.api.common import require_some_result
from bmexplore.api.verification import jobs_on_any_model, jobs_on_target
from bmexplore.errors import InputError
from bmexplore.execution.verification import CheckResult, verify_all
from bmexplore.inputs.algorithms import AnyAlgorithm
from bmexplore.inputs.request import Request, check_common
from bmexplore.inputs.targets import Target
from bmexplore.registry import Registry
from bmexplore.reporting.progress import show_progress


def verify(
    target: Target | None = None,
    parameters: Mapping[str, Any] | None = None,
    algorithms: Sequence[AnyAlgorithm] = (),
    *,
    jobs: int | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
    progress: bool = False,
) -> pd.DataFrame:
    """Check algorithms against the exact enumeration of a small instance of a model.

    Args:
        target: A model's name, a study file, a `Hamiltonian`, a `Model` or a `ModelFamily`. Without
            a target, each algorithm is checked on the first model to which it applies.
        parameters: The model's parameters.
        algorithms: Names, algorithm files or Python objects. For a feature set, each member is
            checked. The default is the study file's algorithms, or else every algorithm and
            feature set.
        jobs: The number of cores to use. By default, all.
        seed: The seed. By default a new one is drawn, and the column `seed` shows it.
        plugins: Plugins beside the installed ones, as paths, classes or objects with hooks.
        progress: Whether to show progress on stderr.

    Returns:
        A table with a row for each `check` of each algorithm. Its `status` is `passed`, `failed` or
        `not-applicable`, and its `note` gives the evidence or the cause.

    Raises:
        InputError: An argument is wrong.
        NotApplicable: None of the algorithms applies.
    """
    if target is None:
        if parameters:
            raise InputError(f"{', '.join(parameters)}: parameters are unused without a model")
        processes = check_common(seed=seed, jobs=jobs).jobs
        check_jobs = jobs_on_any_model(Registry(plugins), algorithms, seed)
    else:
        request = Request(target, parameters, plugins, seed, jobs)
        processes = request.jobs
        check_jobs = jobs_on_target(request, algorithms)
    with show_progress(progress) as show:
        table = _checks_frame(verify_all(check_jobs, processes, show))
    require_some_result(table, without_result=["not-applicable"])
    return table


def _checks_frame(checks: Sequence[CheckResult]) -> pd.DataFrame:
    """Return the table of checks, with a column for each parameter of any of their models."""

    def columns(*fields: str) -> pd.DataFrame:
        return pd.DataFrame({name: [getattr(check, name) for check in checks] for name in fields})

    parameters = pd.DataFrame([check.parameters for check in checks])
    results = columns("n_spins", "check", "status", "seed", "note")
    return pd.concat([columns("algorithm", "model"), parameters, results], axis="columns")
