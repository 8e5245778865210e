"""Asking the moves of some chains for their own judgement of a run."""

from typing import Any

from bmexplore.moves.diagnostic_calls import diagnostics_from, reset_diagnostics_of
from bmexplore.moves.diagnostics import Diagnostics
from bmexplore.sampling.chains import Chains


def reset_diagnostics(chains: Chains) -> None:
    """Tell the move of every chain that the measurements begin."""
    for move, states in zip(chains.moves, chains.move_states, strict=True):
        for state in states:
            reset_diagnostics_of(move, state)


def diagnostics_of(chains: Chains) -> Diagnostics:
    """Return what the chains' move says about them.

    Chains that are clamped to different values have different moves. Then the answer with the
    largest shortfall is returned.
    """
    chains_of_move: dict[int, list[int]] = {}
    for chain, move in enumerate(chains.moves):
        chains_of_move.setdefault(id(move), []).append(chain)

    answers = []
    for numbers in chains_of_move.values():
        states: list[Any] = [state for chain in numbers for state in chains.move_states[chain]]
        answers.append(diagnostics_from(chains.moves[numbers[0]], states))
    return max(answers, key=lambda answer: answer.shortfall)
