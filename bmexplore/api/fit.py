"""`fit`: fit a machine to samples."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from numpy.typing import ArrayLike

from bmexplore.api.common import File, seed_or_fresh
from bmexplore.errors import InputError
from bmexplore.inputs.request import Request
from bmexplore.inputs.targets import Target
from bmexplore.learning.fits import FitOptions, FitResult, run_fit
from bmexplore.learning.fitting import Method
from bmexplore.learning.selection import Features
from bmexplore.parameters import check
from bmexplore.storage.algorithm_files import algorithm_text, moves_text
from bmexplore.storage.writing import check_new_files, write_text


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
    """Fit a Boltzmann machine to samples of a model, and make an exact update from it.

    Args:
        target: The model, in any of the forms that `sample` takes.
        parameters: The model's parameters, such as `{"L": 16, "T": 2.5}`.
        features: What to fit, as one item or a list. An item is a feature set, its name, or the
            name of a learned rule's own features, such as "pairs" or "linear". A name may be
            followed by settings, as in "pairs:reach=3".
        method: "supervised" fits log p to log π on the samples by least squares. "unsupervised"
            maximises the likelihood of the states, and does not use their weights.
        states: The samples, as an array or the path of a .npy file, with the sites on the last
            axis. By default the samples are drawn here.
        samples: The number of states to draw if `states` is not given. The default is 1000, or
            more for a machine with many parameters.
        shared: Whether parameters that a symmetry relates are fitted as one parameter.
        out: The path of a new .toml file, to which the fitted algorithm is written.
        seed: The seed of the samples and of the fit. By default a fresh seed is drawn and recorded.
        plugins: Further plugins, as paths, classes, or objects with hooks.

    Returns:
        A result with the fitted `algorithm`, a `table` of the fit's errors, the fitted `couplings`
        beside those of the model, and a record `about` the fit.

    Raises:
        InputError: If an argument is wrong, the samples are too few, or the fit diverges.
    """
    request = Request(target, parameters, plugins, seed, None)
    options = check(FitOptions, {"method": method, "samples": samples, "shared": shared}, "option")
    # Check the output's name first, so that a long fit is not lost to a wrong name.
    if out is not None:
        if Path(out).suffix.lower() != ".toml":
            raise InputError(f"{out}: an algorithm file's name must end in .toml")
        check_new_files(Path(out))

    model_family = request.family()
    seed = seed_or_fresh(request.seed)
    result = run_fit(request.registry, model_family, features, states, options, seed)
    if out is not None:
        write_text(Path(out), algorithm_text(moves_text(result.algorithm), result.about))
    return result
