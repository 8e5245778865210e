"""What has been measured on one chain."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.moves import Work
from bmexplore.sampling.bins import Bins

_Result = TypeVar("_Result")


@dataclass
class Stopwatch:
    """Adds up the time that one chain spends in its move."""

    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    #: Windows counts CPU time in ticks of 15.6 ms, so a short piece of work seems to take none.
    cpu_clock_is_coarse: bool = False

    def time(self, function: Callable[..., _Result], *arguments: Any) -> _Result:
        """Call the function, add the time that it takes, and return its result."""
        wall_start = time.perf_counter()
        cpu_start = time.thread_time()
        result = function(*arguments)
        cpu_seconds = time.thread_time() - cpu_start
        self.wall_seconds += time.perf_counter() - wall_start
        self.cpu_seconds += cpu_seconds
        if cpu_seconds == 0:
            self.cpu_clock_is_coarse = True
        return result

    def add_part_of(self, other: "Stopwatch", fraction: float) -> None:
        """Add this chain's part of the time that a whole batch of chains has taken."""
        self.cpu_seconds += fraction * other.cpu_seconds
        self.wall_seconds += fraction * other.wall_seconds
        self.cpu_clock_is_coarse |= other.cpu_clock_is_coarse


@dataclass
class Recording:
    """The measurements of one chain, and the work and the time that its move took for them.

    What is measured on a pair of chains, as an overlap is, is in the first chain's recording only.
    """

    #: For each batch of states, the values of each series.
    batches: list[dict[str, Array]] = field(default_factory=list)
    #: The sums of the observables whose whole series is not kept, by name.
    bins: dict[str, Bins] = field(default_factory=dict)
    work: Work = field(default_factory=Work)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def series(self, name: str) -> Array:
        """Return all the values of one series, with the measurements along the last axis."""
        return np.concatenate([batch[name] for batch in self.batches], axis=-1)
