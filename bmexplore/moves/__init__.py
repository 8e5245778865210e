"""Moves: what update rules build and chains run."""

from bmexplore.moves.composite import CompositeMove
from bmexplore.moves.move import Move, Work
from bmexplore.moves.schedules import Mixture, Schedule

__all__ = ["CompositeMove", "Mixture", "Move", "Schedule", "Work"]
