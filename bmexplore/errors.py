"""The errors that bmexplore raises on purpose."""

import difflib
import os
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """What was asked for is wrong. The message names the cause."""


class NotApplicable(InputError):
    """An algorithm, a rule or a feature set does not apply to this model."""


class FaultyPlugin(NotApplicable):
    """A plugin gave something that cannot be used. Its row says so, and the others still run."""


class BrokenTies(FaultyPlugin):
    """A feature's tied groups would make its update inexact."""


class NoWinner(RuntimeError):
    """A search ended with no algorithm that it can vouch for."""


def cause_of(error: BaseException) -> str:
    """An error in a plugin's code, and the last line outside bmexplore and libraries."""
    others = (str(Path(__file__).parent) + os.sep, sysconfig.get_path("stdlib"), "<frozen")
    frames = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if not frame.filename.startswith(others) and "site-packages" not in frame.filename
    ]
    where = "".join(f" ({Path(frame.filename).name}, line {frame.lineno})" for frame in frames[-1:])
    return (
        str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}{where}"
    )


@contextmanager
def blaming(plugin: str) -> Iterator[None]:
    """Around a call of a plugin's code: whatever goes wrong in it names the plugin."""
    try:
        yield
    except (NotApplicable, MemoryError):
        raise
    except Exception as error:
        raise FaultyPlugin(f"{plugin}: {cause_of(error)}") from error


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """A message for a misspelt name, with the nearest valid one."""
    names = {option.lower(): option for option in valid}
    if not names:
        return f"unknown {what} {name!r}; there are none to choose from"
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.4)
    hint = f" did you mean {names[nearest[0]]!r}?" if nearest else ""
    return f"unknown {what} {name!r};{hint} Choose from: {', '.join(names.values())}"
