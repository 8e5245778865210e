"""Parallel tempering (Hukushima and Nemoto, 1996) and replica clusters (Houdayer, 2001)."""

from bmexplore_plugins.tempering.rules import (
    Houdayer,
    ParallelTempering,
    ReplicaClusters,
    Tempering,
)

__all__ = ["Houdayer", "ParallelTempering", "ReplicaClusters", "Tempering"]
