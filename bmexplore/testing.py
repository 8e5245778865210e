"""The checks of `verify`, as assertions for a plugin's tests."""

from collections.abc import Mapping, Sequence
from typing import Any

from bmexplore.api.verification import checks_table, jobs_on_target
from bmexplore.errors import NotApplicable
from bmexplore.inputs.request import AnyAlgorithm, Request, Target

__all__ = ["assert_ergodic", "assert_exact"]


def assert_exact(
    algorithm: AnyAlgorithm,
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    *,
    plugins: Sequence[object] = (),
    seed: int = 1,
) -> None:
    """The algorithm, or each member of a feature set, keeps π on the target's small instance."""
    __tracebackhide__ = True
    _require("distribution", algorithm, Request(target, parameters, plugins, seed, jobs=1))


def assert_ergodic(
    algorithm: AnyAlgorithm,
    target: Target,
    parameters: Mapping[str, Any] | None = None,
    *,
    plugins: Sequence[object] = (),
    seed: int = 1,
) -> None:
    """Its chains reach every likely state of the small instance, from any start."""
    __tracebackhide__ = True
    _require("ergodicity", algorithm, Request(target, parameters, plugins, seed, jobs=1))


def _require(check: str, algorithm: AnyAlgorithm, request: Request) -> None:
    """What does not apply has not been checked, so it fails too."""
    __tracebackhide__ = True
    try:
        table = checks_table(jobs_on_target(request, [algorithm], [check]), 1, lambda *_: None)
    except NotApplicable as error:
        raise AssertionError(str(error)) from None
    faults = table[table["status"] != "passed"]
    if len(faults):
        lines = faults["algorithm"] + ", " + faults["check"] + " " + faults["status"]
        raise AssertionError("\n".join(lines + ": " + faults["note"]))
