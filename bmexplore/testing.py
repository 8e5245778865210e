"""The checks of `verify`, as assertions for a plugin's tests."""

from collections.abc import Mapping, Sequence
from typing import Any

from bmexplore.api.verification import jobs_on_target
from bmexplore.errors import NotApplicable
from bmexplore.execution.verification import verify_job
from bmexplore.inputs.algorithms import AnyAlgorithm
from bmexplore.inputs.request import Request
from bmexplore.inputs.targets import Target

__all__ = ["assert_ergodic", "assert_exact"]


def assert_exact(
    algorithm: AnyAlgorithm,
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    *,
    plugins: Sequence[object] = (),
    seed: int = 1,
) -> None:
    """Assert that an algorithm keeps the Boltzmann distribution of a model.

    The test runs on a version of the model that is small enough to enumerate. It starts chains from
    exact samples, advances them, and compares the states that they reach with the exact weights.

    Args:
        algorithm: A name, an algorithm file or a Python object. If it is a feature set, each of
            its members is checked.
        target: A model's name, a study file, a `Hamiltonian`, a `Model` or a `ModelFamily`.
        parameters: The model's parameters.
        plugins: Plugins beside the installed ones, as paths, classes or objects with hooks.
        seed: The seed of the statistical test.

    Raises:
        AssertionError: The algorithm changes the distribution, crashes, or does not apply.
    """
    __tracebackhide__ = True  # pytest then shows the failure at the caller's line
    request = Request(target, parameters, plugins, seed, jobs=1)
    _assert_passes("distribution", algorithm, request)


def assert_ergodic(
    algorithm: AnyAlgorithm,
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    *,
    plugins: Sequence[object] = (),
    seed: int = 1,
) -> None:
    """Assert that an algorithm reaches every likely state of a model.

    The test runs on a version of the model that is small enough to enumerate.

    Args:
        algorithm: A name, an algorithm file or a Python object. If it is a feature set, each of
            its members is checked.
        target: A model's name, a study file, a `Hamiltonian`, a `Model` or a `ModelFamily`.
        parameters: The model's parameters.
        plugins: Plugins beside the installed ones, as paths, classes or objects with hooks.
        seed: The seed of the chains.

    Raises:
        AssertionError: From some start a chain misses a likely state, or the algorithm crashes or
            does not apply.
    """
    __tracebackhide__ = True
    request = Request(target, parameters, plugins, seed, jobs=1)
    _assert_passes("ergodicity", algorithm, request)


def _assert_passes(check: str, algorithm: AnyAlgorithm, request: Request) -> None:
    """Run one check. An algorithm that does not apply has not been checked, so it fails too."""
    __tracebackhide__ = True
    try:
        jobs = jobs_on_target(request, [algorithm], [check])
    except NotApplicable as error:
        raise AssertionError(str(error)) from None
    faults = []
    for job in jobs:
        for result in verify_job(job):
            if result.status != "passed":
                faults.append(f"{result.algorithm}, {result.check} {result.status}: {result.note}")
    if faults:
        raise AssertionError("\n".join(faults))
