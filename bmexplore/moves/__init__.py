"""Moves: what update rules build and chains run."""

from bmexplore.moves.composite import CompositeMove, Mixture, Schedule
from bmexplore.moves.move import Move, Work

__all__ = ["CompositeMove", "Mixture", "Move", "Schedule", "Work"]
