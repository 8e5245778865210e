"""Timing several algorithms in turns, so that a drifting clock treats them all alike."""

import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bmexplore.execution.jobs import Job, blaming_plugins
from bmexplore.model.family import build_model
from bmexplore.model.model import Model
from bmexplore.moves import Move
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.study.goals import seconds_per_tau
from bmexplore.updates.algorithm import resolve

#: Each algorithm gets this many blocks of turns. Successive turns share the clock's drift, so the
#: error comes from the scatter between the blocks.
_BLOCKS = 5
_TURNS_PER_BLOCK = 2
_SECONDS_PER_TURN = 0.01
#: The price of a sweep may depend on the state. So the chains are first burnt in for this many
#: steps, or for this many seconds if that is less.
_BURN_STEPS = 400
_BURN_SECONDS = 0.5
_FIRST_BURN_STEPS = 4


def time_in_turns(job: Job, algorithms: Sequence[Mapping[str, Any]]) -> list[Quantity]:
    """Return the CPU nanoseconds per spin and sweep of each algorithm on the job's model.

    The `algorithms` are written as a job's own algorithm is.
    """
    with blaming_plugins():
        model = build_model(job.unpack().family)
        timers = []
        for algorithm in algorithms:
            inputs = replace(job, algorithm=algorithm).unpack()
            move = resolve(inputs.algorithm, model).build(model)
            timers.append(_Timer(model, move, inputs.seed, job.plan.chains))
        turns = [[timer.take_turn() for timer in timers] for _ in range(_BLOCKS * _TURNS_PER_BLOCK)]

    block_means = np.reshape(turns, (_BLOCKS, _TURNS_PER_BLOCK, len(timers))).mean(axis=1)
    means = block_means.mean(axis=0)
    errors = block_means.std(axis=0, ddof=1) / math.sqrt(_BLOCKS)
    return [Quantity(float(mean), float(error)) for mean, error in zip(means, errors, strict=True)]


def with_timing(measurement: Measurement, ns_per_spin: Quantity | None) -> Measurement:
    """Return the measurement with a time from `time_in_turns`, if there is one.

    The error of the seconds per sample then holds the noise of the clock as well as that of τ.
    """
    tau = measurement.tau
    if ns_per_spin is None or measurement.n_spins is None or not tau.value > 0:
        return measurement
    seconds = tau.value * seconds_per_tau(ns_per_spin.value * measurement.n_spins)
    relative_error = math.hypot(tau.error / tau.value, ns_per_spin.error / ns_per_spin.value)
    return replace(
        measurement,
        ns_per_spin=ns_per_spin.value,
        seconds_per_sample=Quantity(seconds, seconds * relative_error),
    )


class _Timer:
    """Chains of one move, which are timed just as those of any other run are."""

    def __init__(self, model: Model, move: Move, seed: np.random.SeedSequence, count: int) -> None:
        self._chains = Chains(model, move, seed, count)
        self._burn_in()
        steps = 1
        while (seconds := self._seconds_of(steps)) < _SECONDS_PER_TURN / 2:
            steps *= 2
        self._steps_per_turn = math.ceil(steps * _SECONDS_PER_TURN / seconds)

    def take_turn(self) -> float:
        """Run for one turn, and return its nanoseconds per spin and sweep."""
        chains = self._chains
        sweeps_before, seconds_before = chains.work.sweeps, chains.seconds
        chains.extend(self._steps_per_turn)
        spin_updates = (chains.work.sweeps - sweeps_before) * chains.model.n_spins
        return (chains.seconds - seconds_before) / spin_updates * 1e9

    def _burn_in(self) -> None:
        started = time.monotonic()
        steps = _FIRST_BURN_STEPS
        done = 0
        while done < _BURN_STEPS and time.monotonic() - started < _BURN_SECONDS:
            self._chains.burn(steps)
            done += steps
            steps = done

    def _seconds_of(self, steps: int) -> float:
        before = self._chains.seconds
        self._chains.extend(steps)
        return self._chains.seconds - before
