"""Moves: what update rules build and chains run."""

from bmexplore.moves.move import Mixture, Move, Schedule, Work

__all__ = ["Mixture", "Move", "Schedule", "Work"]
