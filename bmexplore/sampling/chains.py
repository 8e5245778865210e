"""Markov chains of one move, which are advanced and measured in short pieces."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, site_values
from bmexplore.moves import Move, Work
from bmexplore.sampling.observables import Observables

#: Ctrl-C has to wait until a kernel returns. So one call updates at most this many spins, unless a
#: single step has more.
_SPINS_PER_CALL = 2**21
#: A guess at the price of evaluating an opaque weight, in sweeps of a polynomial.
_OPAQUE_PRICE = 32
#: States are measured in batches that fit the CPU's cache, yet hold enough states to fill its
#: vector registers.
_BATCH_BYTES = 2**19
_FEWEST_STATES_PER_BATCH = 64
_MOST_STATES_PER_BATCH = 4096


@dataclass
class Stopwatch:
    """Adds up the time that one chain spends in its move."""

    cpu_seconds: float = 0.0
    wall_seconds: float = 0.0
    #: Windows counts CPU time in ticks of 15.6 ms, so a short piece of work seems to take none.
    cpu_clock_is_coarse: bool = False

    def time(self, function: Callable[..., Work], *arguments: Any) -> Work:
        """Call the function, add the time that it takes, and return its result."""
        wall_start = time.perf_counter()
        cpu_start = time.thread_time()
        work = function(*arguments)
        cpu_seconds = time.thread_time() - cpu_start
        self.wall_seconds += time.perf_counter() - wall_start
        self.cpu_seconds += cpu_seconds
        if cpu_seconds == 0:
            self.cpu_clock_is_coarse = True
        return work


@dataclass
class Chain:
    """One chain, and what has been measured on it.

    To measure an overlap, a chain carries a second replica. That replica's work is not counted.
    """

    spins: Array  # shaped (replica, site)
    move_states: list[Any]  # what `Move.start` returned, for each replica
    batches: list[dict[str, Array]] = field(default_factory=list)
    work: Work = field(default_factory=Work)
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def series(self, name: str) -> Array:
        """Return all the values of one observable, with the measurements along the last axis."""
        return np.concatenate([batch[name] for batch in self.batches], axis=-1)


class Chains:
    """Independent chains of one move. The first starts with all spins up, and the rest at random.

    Each chain has random numbers of its own, so the results do not depend on `threads`.
    `on_steps` is told the number of steps whenever a chain has made some.
    """

    def __init__(
        self,
        model: Model,
        move: Move,
        seed: np.random.SeedSequence,
        count: int,
        thin: int = 1,
        threads: int = 1,
        keep_states: bool = False,
        on_steps: Callable[[int], None] = lambda steps: None,
    ) -> None:
        self.model = model
        self.thin = thin
        self.observables = Observables(model)
        self._move = move
        self._threads = threads
        self._keep_states = keep_states
        self._on_steps = on_steps
        self._stop = threading.Event()

        price = 1 if model.log_weight is None else _OPAQUE_PRICE * model.n_spins
        self._steps_per_call = max(1, _SPINS_PER_CALL // (price * model.n_spins))

        ordered = site_values(model).ordered_state(model.n_spins)
        self._chains = [self._random_chain(each) for each in seed.spawn(count)]
        self._chains[0].spins[:] = ordered
        # This step compiles the move's kernels, which must not be timed as sampling.
        move.advance(move.start(np.random.default_rng(0)), ordered, 1)

    @property
    def spins(self) -> Array:
        """The present spins, shaped (chain, replica, site)."""
        return np.stack([chain.spins for chain in self._chains])

    @property
    def work(self) -> Work:
        """The work of all chains since their burn-in."""
        return sum((chain.work for chain in self._chains), Work())

    @property
    def seconds(self) -> float:
        """The CPU time that `work` took, or its wall time if the CPU clock is too coarse."""
        stopwatches = [chain.stopwatch for chain in self._chains]
        if any(stopwatch.cpu_clock_is_coarse for stopwatch in stopwatches):
            return sum(stopwatch.wall_seconds for stopwatch in stopwatches)
        return sum(stopwatch.cpu_seconds for stopwatch in stopwatches)

    def series(self, skip: int = 0) -> dict[str, Array]:
        """Return each observable, shaped (..., chain, measurement), without the first `skip`."""
        series = {}
        for name in self._chains[0].batches[0]:
            by_chain = [chain.series(name)[..., skip:] for chain in self._chains]
            series[name] = np.stack(by_chain, axis=-2)
        return series

    def restart_from(self, spins: Array) -> None:
        """Give the chains new spins, shaped (chain, replica, site)."""
        for chain, start in zip(self._chains, spins, strict=True):
            self._set_spins(chain, start)

    def oppose_first_chains(self, steps: int) -> None:
        """Let the first chain settle for `steps`, and start the second in the opposite state.

        If the model has two ordered states, the two chains then lie in one each, in any gauge.
        """
        if len(self._chains) < 2:
            return
        first, second = self._chains[:2]
        self._burn_chain(first, steps, lambda steps: None)
        self._set_spins(second, site_values(self.model).opposite(first.spins))

    def burn(self, steps: int) -> None:
        """Advance every chain by `steps`, without measuring or timing it."""
        self._on_each_chain(lambda chain: self._burn_chain(chain, steps, self._on_steps))

    def extend(self, measurements: int) -> None:
        """Advance every chain until it has this many measurements more."""
        self._on_each_chain(lambda chain: self._extend_chain(chain, measurements, self._on_steps))

    def scout(self, seed: np.random.SeedSequence, measurements: int) -> Iterator[dict[str, Array]]:
        """Start one more chain at random, and yield block after block of its measurements.

        The new chain is burnt in for the length of one block. It is not one of these chains, so
        it leaves their series, work and time as they are.
        """
        chain = self._random_chain(seed)
        self._burn_chain(chain, measurements * self.thin, lambda steps: None)
        while True:
            chain.batches.clear()
            self._extend_chain(chain, measurements, lambda steps: None)
            yield {name: chain.series(name) for name in chain.batches[0]}

    def _random_chain(self, seed: np.random.SeedSequence) -> Chain:
        rng = np.random.default_rng(seed)
        replicas = self.observables.definitions.replicas
        spins = site_values(self.model).random_states(rng, (replicas, self.model.n_spins))
        return Chain(spins, [self._move.start(each) for each in rng.spawn(replicas)])

    def _set_spins(self, chain: Chain, spins: Array) -> None:
        chain.spins[:] = spins
        for state in chain.move_states:
            self._move.forget(state)

    def _burn_chain(self, chain: Chain, steps: int, on_steps: Callable[[int], None]) -> None:
        for piece in self._pieces(steps, self._steps_per_call):
            for state, spins in zip(chain.move_states, chain.spins, strict=True):
                self._move.burn(state, spins, piece)
            on_steps(piece)

    def _extend_chain(
        self, chain: Chain, measurements: int, on_steps: Callable[[int], None]
    ) -> None:
        replicas, n_spins = chain.spins.shape
        batch_size = min(self._states_per_batch(), measurements)
        # Filling the buffer makes the system provide its memory now, and not while it is timed.
        buffer = np.ones((replicas, batch_size, n_spins), np.int8)
        for count in self._pieces(measurements, batch_size):
            states = buffer[:, :count]
            chain.work += chain.stopwatch.time(self._record, chain, 0, states[0])
            for replica in range(1, replicas):
                self._record(chain, replica, states[replica])
            batch = self.observables.measure(states)
            if self._keep_states:
                batch["states"] = states[0].copy().T
            chain.batches.append(batch)
            on_steps(count * self.thin)

    def _states_per_batch(self) -> int:
        fitting_cache = _BATCH_BYTES // self.model.n_spins
        wanted = min(max(fitting_cache, _FEWEST_STATES_PER_BATCH), _MOST_STATES_PER_BATCH)
        return max(1, min(wanted, self._steps_per_call // self.thin))

    def _record(self, chain: Chain, replica: int, out: Array) -> Work:
        """Fill each row of `out` with the spins of one replica after `thin` more steps."""
        state = chain.move_states[replica]
        spins = chain.spins[replica]
        if self.thin <= self._steps_per_call:
            return self._move.record(state, spins, self.thin, out)
        # One measurement takes several calls, and `out` then has a single row.
        work = Work()
        for piece in self._pieces(self.thin, self._steps_per_call):
            work += self._move.advance(state, spins, piece)
        out[0] = spins
        return work

    def _pieces(self, total: int, size: int) -> Iterator[int]:
        """Split `total` into pieces of at most `size`. They end early if the run is stopped."""
        for done in range(0, total, size):
            if self._stop.is_set():
                return
            yield min(size, total - done)

    def _on_each_chain(self, function: Callable[[Chain], None]) -> None:
        with ThreadPoolExecutor(self._threads) as pool:
            try:
                list(pool.map(function, self._chains))
            except BaseException:
                # After Ctrl-C or a failure in one chain, the other threads must end soon too.
                self._stop.set()
                raise
