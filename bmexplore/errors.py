"""The errors that bmexplore raises on purpose."""

import difflib
from collections.abc import Iterable


class InputError(ValueError):
    """What was asked for is wrong. The message names the cause."""


class NotApplicable(InputError):
    """An algorithm, a rule or a feature set does not apply to this model."""


class BrokenTies(InputError):
    """A feature's tied groups would make its update inexact."""


class NoWinner(RuntimeError):
    """A search ended with no algorithm that it can vouch for."""


def unknown(what: str, name: object, valid: Iterable[str]) -> str:
    """A message for a misspelt name, with the nearest valid one."""
    names = {option.lower(): option for option in valid}
    if not names:
        return f"unknown {what} {name!r}; there are none to choose from"
    nearest = difflib.get_close_matches(str(name).lower(), names, n=1, cutoff=0.4)
    hint = f" did you mean {names[nearest[0]]!r}?" if nearest else ""
    return f"unknown {what} {name!r};{hint} Choose from: {', '.join(names.values())}"
