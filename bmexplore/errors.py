"""The errors that bmexplore raises on purpose, and the wording that they share."""

import difflib
import os
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """An argument or an input file is wrong. The message names the cause.

    This is a subclass of `ValueError`.
    """


class NotApplicable(InputError):
    """An algorithm, a rule or a feature set does not apply to this model.

    A plugin raises it with the reason as its message. The algorithm's row then has the status
    `not-applicable`, and the other algorithms still run. This is a subclass of `InputError`.
    """


class FaultyPlugin(NotApplicable):
    """A plugin gave something that cannot be used. Its row says so, and the others still run."""


class BrokenTies(FaultyPlugin):
    """A feature's tied groups would make its update inexact."""


class NoWinner(RuntimeError):
    """A search ended without an algorithm that both has the status `ok` and is exact.

    The search has still written its folder. This is a subclass of `RuntimeError`.
    """


class ForeignError(RuntimeError):
    """Stands in for another exception that cannot be passed on. The message describes that one."""


def cause_of(error: BaseException) -> str:
    """Return a line that describes an error, with the place in a plugin's code that raised it."""
    if isinstance(error, InputError | ForeignError):
        return str(error)
    text = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        if _is_users_file(frame.filename):
            return f"{text} ({Path(frame.filename).name}, line {frame.lineno})"
    return text


def _is_users_file(filename: str) -> bool:
    """Return whether a file lies outside bmexplore, Python's own library and other libraries."""
    bmexplore_folder = str(Path(__file__).parent) + os.sep
    if filename.startswith((bmexplore_folder, sysconfig.get_path("stdlib"), "<frozen")):
        return False
    return "site-packages" not in filename


@contextmanager
def blaming(plugin: str) -> Iterator[None]:
    """Turn whatever goes wrong in a plugin's code into a FaultyPlugin that names the plugin.

    That includes a call of `sys.exit`, which would otherwise end the user's whole run.
    """
    try:
        yield
    except (NotApplicable, MemoryError):
        raise
    except (Exception, SystemExit) as error:
        raise FaultyPlugin(f"{plugin}: {cause_of(error)}") from error


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """Return the message for a misspelt name. It suggests the nearest of the `valid` names."""
    by_lower_case = {option.lower(): option for option in valid}
    if not by_lower_case:
        return f"unknown {what} {name!r}; there are none to choose from"
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.4)
    hint = f" did you mean {by_lower_case[nearest[0]]!r}?" if nearest else ""
    return f"unknown {what} {name!r};{hint} Choose from: {', '.join(by_lower_case.values())}"
