"""`verify`: check algorithms against exact enumeration."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bmexplore.api import verification
from bmexplore.api.common import require_some
from bmexplore.errors import InputError
from bmexplore.inputs.request import AnyAlgorithm, Request, Target, check_common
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
    """Check algorithms and feature sets (by default all) against a small instance's enumeration.

    There is a row for each check, with the status `passed`, `failed` or `not-applicable`.
    Without a target, each algorithm is checked on the first model to which it applies.
    """
    if target is None:
        if parameters:
            raise InputError(f"{', '.join(parameters)}: parameters are unused without a model")
        processes = check_common(seed=seed, jobs=jobs).jobs
        work = verification.jobs_on_any_model(Registry(plugins), algorithms, seed)
    else:
        request = Request(target, parameters, plugins, seed, jobs)
        work, processes = verification.jobs_on_target(request, algorithms), request.jobs
    with show_progress(progress) as shown:
        table = verification.checks_table(work, processes, shown)
    require_some(table, ["not-applicable"])
    return table
