"""Calling a move's optional methods for diagnostics.

A plugin that is older than these methods may use their names for a purpose of its own. Whatever
does not take the argument that `Move` describes is therefore left alone.
"""

import inspect
from collections.abc import Sequence
from typing import Any

from bmexplore.errors import FaultyPlugin
from bmexplore.moves.diagnostics import Diagnostics
from bmexplore.moves.move import Move


def reset_diagnostics_of(move: Move, state: Any) -> None:
    """Tell the move that the measurements of one chain begin."""
    if len(_required_arguments(move.reset_diagnostics)) == 1:
        move.reset_diagnostics(state)


def diagnostics_from(move: Move, states: Sequence[Any]) -> Diagnostics:
    """Return what the move says about the chains that have these states."""
    arguments = _required_arguments(move.diagnostics)
    # A method that takes a single `state` is not meant for the states of all chains.
    if len(arguments) != 1 or arguments == ["state"]:
        return Diagnostics()
    answer = move.diagnostics(states)
    if not isinstance(answer, Diagnostics):
        raise FaultyPlugin(f"the move's diagnostics gave {answer!r:.80}, not Diagnostics")
    return answer


def _required_arguments(method: object) -> list[str]:
    """Return the names of the arguments that have no default, or none if this is no method."""
    if not callable(method):
        return []
    parameters = inspect.signature(method).parameters.values()
    return [each.name for each in parameters if each.default is each.empty]
