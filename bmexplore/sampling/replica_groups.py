"""Replicas that one thread advances side by side.

A replica is a set of spins with a state of the move. Every chain is one. So is a partner, which
runs beside a chain only so that their overlap can be measured, and whose work is not counted.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.moves import Move, Work
from bmexplore.moves.batched import BatchedMove
from bmexplore.sampling.recording import Recording, Stopwatch


class Replica(NamedTuple):
    """One replica. `spins` is a view, through which a group changes the owner's array."""

    chain: int
    is_partner: bool
    state: Any
    spins: Array


class ReplicaGroup:
    """Replicas under one move. A `BatchedMove` advances them all in one call.

    Args:
        move: The move of all the replicas.
        replicas: The replicas. Two whose overlap is measured follow each other.
        steps_per_call: The most steps that one call of the move is asked for.
        stop: Once this is set, the group's methods return early.
        idle_buffers: Room for batches, which groups take out and put back. New memory is slow.
    """

    def __init__(
        self,
        move: Move,
        replicas: Sequence[Replica],
        steps_per_call: int,
        stop: threading.Event,
        idle_buffers: list[Array],
    ) -> None:
        self.replicas = replicas
        self._n_chains = sum(not replica.is_partner for replica in replicas)
        self._move = move
        self._states = [replica.state for replica in replicas]
        self._steps_per_call = steps_per_call
        self._stop = stop
        self._idle_buffers = idle_buffers

    def advance(self, steps: int, on_steps: Callable[[int], None], is_burn_in: bool) -> None:
        """Advance every replica by `steps`, and tell `on_steps` of the steps that chains make."""
        if isinstance(self._move, BatchedMove):
            spins = self._copy_of_spins()
            for piece in self._pieces(steps, max(1, self._steps_per_call // len(spins))):
                self._move.advance_batch(self._states, spins, piece)
                self._set_spins(spins)
                on_steps(self._n_chains * piece)
            return
        take_steps = self._move.burn if is_burn_in else self._move.advance
        for piece in self._pieces(steps, self._steps_per_call):
            for replica in self.replicas:
                take_steps(replica.state, replica.spins, piece)
            on_steps(self._n_chains * piece)

    def record(
        self, measurements: int, thin: int, batch_size: int, recordings: Sequence[Recording]
    ) -> Iterator[Array]:
        """Yield the states after every `thin` steps, in batches shaped (replica, state, site).

        Each replica's work and time are added to its recording.
        """
        n_replicas, n_spins = len(self.replicas), len(self.replicas[0].spins)
        batch_size = min(batch_size, measurements)
        buffer = self._take_buffer(n_replicas * batch_size * n_spins)
        for count in self._pieces(measurements, batch_size):
            batch = buffer[: n_replicas * count * n_spins].reshape(n_replicas, count, n_spins)
            # If one measurement takes several calls, the batch has a single state.
            for steps in self._pieces(thin, self._steps_per_call):
                works = self._fill(batch, steps, [each.stopwatch for each in recordings])
                for recording, work in zip(recordings, works, strict=True):
                    recording.work += work
            yield batch
        self._idle_buffers.append(buffer)

    def _take_buffer(self, size: int) -> Array:
        try:
            buffer = self._idle_buffers.pop()
        except IndexError:
            buffer = np.empty(0, np.int8)
        # Filling a new buffer makes the system provide its memory now, and not while it is timed.
        return buffer if len(buffer) >= size else np.ones(size, np.int8)

    def _fill(self, batch: Array, thin: int, stopwatches: list[Stopwatch]) -> list[Work]:
        move = self._move
        if not isinstance(move, BatchedMove):
            return [
                stopwatch.time(move.record, replica.state, replica.spins, thin, out)
                for replica, out, stopwatch in zip(self.replicas, batch, stopwatches, strict=True)
            ]
        spins = self._copy_of_spins()
        shared = Stopwatch()
        works = shared.time(move.record_batch, self._states, spins, thin, batch)
        self._set_spins(spins)
        for stopwatch in stopwatches:
            stopwatch.add_part_of(shared, 1 / len(stopwatches))
        return works

    def _copy_of_spins(self) -> Array:
        return np.array([replica.spins for replica in self.replicas])

    def _set_spins(self, spins: Array) -> None:
        for replica, own_spins in zip(self.replicas, spins, strict=True):
            replica.spins[:] = own_spins

    def _pieces(self, total: int, size: int) -> Iterator[int]:
        """Split `total` into pieces of at most `size`. They end early if the run is stopped."""
        for done in range(0, total, size):
            if self._stop.is_set():
                return
            yield min(size, total - done)
