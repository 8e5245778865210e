"""`fit`: fit a machine to samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from bmexplore.api.common import File, seed_or_fresh
from bmexplore.errors import InputError
from bmexplore.inputs.request import Request, Target
from bmexplore.learning.fits import Features, FitOptions, FitResult, run_fit
from bmexplore.learning.fitting import Method
from bmexplore.parameters import check
from bmexplore.storage.files import (
    algorithm_text,
    check_new_files,
    moves_text,
    write_text,
)


def fit(
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    features: Features | Sequence[Features] = (),
    *,
    method: Method = "supervised",
    states: ArrayLike | File | None = None,
    samples: int | None = None,
    shared: bool = True,
    out: File | None = None,
    seed: int | None = None,
    plugins: Sequence[object] = (),
) -> FitResult:
    """Fit a machine to `states`, or to `samples` drawn here, and write its algorithm to `out`."""
    request = Request(target, parameters, plugins, seed, None)
    options = check(FitOptions, {"method": method, "samples": samples, "shared": shared}, "option")
    if out is not None and Path(out).suffix.lower() != ".toml":
        raise InputError(f"{out}: an algorithm file's name must end in .toml")
    check_new_files(None if out is None else Path(out))
    family = request.family()
    result = run_fit(
        request.registry, family, features, states, options, seed_or_fresh(request.seed)
    )
    if out is not None:
        write_text(Path(out), algorithm_text(moves_text(result.algorithm), result.about))
    return result
