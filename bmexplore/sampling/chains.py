"""Markov chains on one model, which are advanced and measured in short pieces.

`Chains` is the one place that runs moves. A `Sampler` holds it for a user, and each row of
`compare` and each trial of a search is a run of it.
"""

import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.clamping import Clamp
from bmexplore.model.model import Model, site_values
from bmexplore.model.observables import replicas_needed
from bmexplore.model.user_observables import PreparedObservable
from bmexplore.moves import Move, Work
from bmexplore.moves.batched import BatchedMove
from bmexplore.sampling.observables import Observables
from bmexplore.sampling.recording import Recording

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
#: A batch holds at most this many numbers of a user's observable, unless one state has more.
_OBSERVED_NUMBERS_PER_BATCH = 2**21
#: A `BatchedMove` is given this many chains at once. More would not fit the CPU's cache.
_CHAINS_PER_BATCH = 64
#: The purposes for which `side_seed` gives seeds.
SCOUT_STREAM, HEAT_BATH_STREAM, _RESTART_STREAM = range(3)


def side_seed(seed: np.random.SeedSequence, *key: int) -> np.random.SeedSequence:
    """Return a seed for some purpose beside the chains, which changes none of their numbers."""
    # The chains' own seeds have small numbers in the place of 2**31.
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 2**31, *key))


def _ignore(*arguments: Any) -> None:
    """The default of a callback."""


class Chains:
    """Independent chains. The first starts with all spins up, and the others at random.

    Each chain has random numbers of its own, so the results do not depend on `threads`. To measure
    an overlap, each chain carries a second replica, whose work is not counted.

    Args:
        model: The model whose observables are measured.
        move: The move of all chains, or one move for each chain.
        seed: The source of all random numbers.
        count: The number of chains.
        thin: The steps between two measurements.
        threads: The number of chains that run at once.
        keep_states: Whether the measured states are kept in memory, as the series "states".
        on_steps: It is told the number of steps whenever a chain has made some.
        clamp: The sites that the moves hold fixed, if any.
        observed: The user's observables.

    Attributes:
        spins: The present spins, shaped (chain, replica, site).
        move_states: For each chain and replica, the state that `Move.start` returned.
        recordings: What has been measured on each chain.
        restarts: How often the states of the moves were made anew, each time from new seeds.
        postponed_steps: The steps that the second replicas have yet to make. See `advance`.
        on_states: It is given a chain's number and each batch of that chain's measured states.
    """

    def __init__(
        self,
        model: Model,
        move: Move | Sequence[Move],
        seed: np.random.SeedSequence,
        count: int,
        thin: int = 1,
        threads: int = 1,
        keep_states: bool = False,
        on_steps: Callable[[int], None] = _ignore,
        *,
        clamp: Clamp | None = None,
        observed: Sequence[PreparedObservable] = (),
    ) -> None:
        self.model = model
        self.moves = [move] * count if isinstance(move, Move) else list(move)
        self.clamp = clamp
        self.seed = seed
        self.threads = threads
        self.on_steps = on_steps
        self.on_states: Callable[[int, Array], None] = _ignore
        self.restarts = 0
        self.postponed_steps = 0
        self._stop = threading.Event()

        replicas = replicas_needed(model, observed)
        self.spins = np.empty((count, replicas, model.n_spins), np.int8)
        self.move_states = []
        for chain, chain_seed in enumerate(seed.spawn(count)):
            self.spins[chain], states = self._random_start(self.moves[chain], chain_seed, replicas)
            self.move_states.append(states)
        self.spins[0] = site_values(model).ordered_state(model.n_spins)
        self._impose_clamp()
        self.start_recording(thin, keep_states, observed)

    def __len__(self) -> int:
        return len(self.spins)

    @property
    def replicas(self) -> int:
        return self.spins.shape[1]

    def set_spins(self, spins: Array) -> None:
        """Give the chains new spins, shaped (chain, replica, site). Clamped sites do not change."""
        self.spins[:] = spins
        self.postponed_steps = 0
        self._impose_clamp()
        for chain in range(len(self)):
            self._forget(chain)

    def start_from(self, states: Array) -> None:
        """Give each chain a new state. `states` is shaped (chain, site)."""
        replicas = [states, self._partners(states)][: self.replicas]
        self.set_spins(np.stack(replicas, axis=1))

    def change_moves(self, model: Model, moves: Sequence[Move], clamp: Clamp | None) -> None:
        """Go on from the present spins with other moves, on a model that has the same sites."""
        # A state that is just a generator suits any move with the default `start`. To keep it is
        # much cheaper than to seed a new one, which matters when a machine is being trained.
        keeps_generators = all(type(move).start is Move.start for move in {*self.moves, *moves})
        if not keeps_generators:
            self.restart_moves(moves, self.restarts + 1)
        self.model = model
        self.moves = list(moves)
        self.clamp = clamp
        self._impose_clamp()
        self.start_recording(self.thin)

    def restart_moves(self, moves: Sequence[Move], restarts: int) -> None:
        """Make new states for these moves, from seeds that depend on the number `restarts`."""
        move_states = []
        for chain, move in enumerate(moves):
            seeds = side_seed(self.seed, _RESTART_STREAM, restarts, chain).spawn(self.replicas)
            move_states.append([move.start(np.random.default_rng(seed)) for seed in seeds])
        self.move_states = move_states
        self.restarts = restarts

    def add_second_replica(self) -> None:
        """Let each chain carry a second replica from now on, unless it has one."""
        if self.replicas == 1:
            states = self.spins[:, 0]
            self.spins = np.stack([states, self._partners(states)], axis=1)
            self.restart_moves(self.moves, self.restarts + 1)

    def oppose_first_chains(self, steps: int) -> None:
        """Let the first chain settle for `steps`, and start the second in the opposite state.

        If the model has two ordered states, the two chains then lie in one each, in any gauge.
        """
        if len(self) < 2:
            return
        self._stop.clear()
        self._burn_chain(self.moves[0], self.move_states[0], self.spins[0], steps, _ignore)
        self.spins[1] = site_values(self.model).opposite(self.spins[0])
        self._impose_clamp()
        self._forget(1)

    def burn(self, steps: int) -> None:
        """Bring every chain towards equilibrium by at least `steps`, without measuring it."""

        def burn_chain(chain: int) -> None:
            move = self.moves[chain]
            self._burn_chain(move, self.move_states[chain], self.spins[chain], steps, self.on_steps)

        self._on_each_chain(burn_chain)

    def advance(self, steps: int) -> None:
        """Advance every chain by exactly `steps`, without measuring it.

        Under a `BatchedMove`, second replicas wait until they are measured. A training loop never
        measures them, and would otherwise spend half its time on them. They then make up all their
        steps, with the moves and the model of that time.
        """
        self._advance_replica(0, steps)
        if self.replicas == 1:
            return
        if self._batched_move() is None:
            self._advance_replica(1, steps)
        else:
            self.postponed_steps += steps

    def start_recording(
        self, thin: int, keep_states: bool = False, observed: Sequence[PreparedObservable] = ()
    ) -> None:
        """Drop what has been measured, and say what `extend` is to measure from now on."""
        self.thin = thin
        self._keep_states = keep_states
        self._observed = observed
        self.recordings = [Recording() for _ in range(len(self))]
        vars(self).pop("observables", None)  # this clears the cached property

    @cached_property
    def observables(self) -> Observables:
        """What is measured. It is prepared only when it is first needed."""
        # This step compiles the move's kernels, which must not be timed as sampling.
        move = self.moves[0]
        ordered = site_values(self.model).ordered_state(self.model.n_spins)
        move.advance(move.start(np.random.default_rng(0)), ordered, 1)
        return Observables(self.model, self._observed, is_clamped=self.clamp is not None)

    def extend(self, measurements: int) -> None:
        """Advance every chain until it has this many measurements more."""
        observables = self.observables
        if self.postponed_steps > 0:
            self._advance_replica(1, self.postponed_steps)
            self.postponed_steps = 0

        def extend_chain(chain: int) -> None:
            recording = self.recordings[chain]
            move = self.moves[chain]
            states, spins = self.move_states[chain], self.spins[chain]
            for batch in self._batches(move, states, spins, recording, measurements):
                observables.record(batch, recording)
                if self._keep_states:
                    recording.batches[-1]["states"] = batch[0].copy().T
                self.on_states(chain, batch[0])
                self.on_steps(batch.shape[1] * self.thin)

        self._on_each_chain(extend_chain)

    @property
    def work(self) -> Work:
        """The work of all chains for their measurements."""
        return sum((recording.work for recording in self.recordings), Work())

    @property
    def seconds(self) -> float:
        """The CPU time that `work` took, or its wall time if the CPU clock is too coarse."""
        stopwatches = [recording.stopwatch for recording in self.recordings]
        if any(stopwatch.cpu_clock_is_coarse for stopwatch in stopwatches):
            return sum(stopwatch.wall_seconds for stopwatch in stopwatches)
        return sum(stopwatch.cpu_seconds for stopwatch in stopwatches)

    def series(self, skip: int = 0) -> dict[str, Array]:
        """Return each series, shaped (..., chain, measurement), without the first `skip` values."""
        series = {}
        for name in self.recordings[0].batches[0]:
            by_chain = [recording.series(name)[..., skip:] for recording in self.recordings]
            series[name] = np.stack(by_chain, axis=-2)
        return series

    def scout(self, seed: np.random.SeedSequence, measurements: int) -> Iterator[dict[str, Array]]:
        """Start one more chain at random, and yield block after block of its measurements.

        The new chain is burnt in for the length of one block. It is not one of these chains, so
        it leaves their series, work and time as they are.
        """
        move = self.moves[0]
        spins, states = self._random_start(move, seed, self.replicas)
        self._burn_chain(move, states, spins, measurements * self.thin, _ignore)
        while True:
            block = Recording()
            for batch in self._batches(move, states, spins, block, measurements):
                block.batches.append(self.observables.measure(batch))
            yield {name: block.series(name) for name in block.batches[0]}

    @property
    def steps_per_call(self) -> int:
        """The most steps that one call of a move is asked for."""
        n_spins = self.model.n_spins
        price = 1 if self.model.log_weight is None else _OPAQUE_PRICE * n_spins
        return max(1, _SPINS_PER_CALL // (price * n_spins))

    @property
    def states_per_batch(self) -> int:
        """The number of states that are measured at once."""
        fitting_cache = _BATCH_BYTES // self.model.n_spins
        count = min(max(fitting_cache, _FEWEST_STATES_PER_BATCH), _MOST_STATES_PER_BATCH)
        for observable in self._observed:
            count = min(count, _OBSERVED_NUMBERS_PER_BATCH // math.prod(observable.shape))
        return max(1, min(count, self.steps_per_call // self.thin))

    def _random_start(
        self, move: Move, seed: np.random.SeedSequence, replicas: int
    ) -> tuple[Array, list[Any]]:
        """Return random spins and a state of the move, for each replica of a new chain."""
        rng = np.random.default_rng(seed)
        spins = site_values(self.model).random_states(rng, (replicas, self.model.n_spins))
        return spins, [move.start(each) for each in rng.spawn(replicas)]

    def _partners(self, states: Array) -> Array:
        """Return a start for each chain's second replica, given the states of the first replicas.

        The state of another chain is as near to equilibrium as the chain's own, and is independent
        of it. That holds only among chains that are clamped alike.
        """
        if self.clamp is not None and self.clamp.differs_between_chains:
            return states
        return np.roll(states, 1, axis=0)

    def _impose_clamp(self) -> None:
        if self.clamp is not None:
            self.spins[:, :, self.clamp.sites] = self.clamp.spins[:, None]

    def _forget(self, chain: int) -> None:
        for state in self.move_states[chain]:
            self.moves[chain].forget(state)

    def _burn_chain(
        self,
        move: Move,
        states: list[Any],
        spins: Array,
        steps: int,
        on_steps: Callable[[int], None],
    ) -> None:
        for piece in self._pieces(steps, self.steps_per_call):
            for state, replica_spins in zip(states, spins, strict=True):
                move.burn(state, replica_spins, piece)
            on_steps(piece)

    def _batches(
        self, move: Move, states: list[Any], spins: Array, recording: Recording, measurements: int
    ) -> Iterator[Array]:
        """Advance one chain, and yield its states in batches shaped (replica, state, site)."""
        replicas, n_spins = spins.shape
        batch_size = min(self.states_per_batch, measurements)
        # Filling the buffer makes the system provide its memory now, and not while it is timed.
        buffer = np.ones((replicas, batch_size, n_spins), np.int8)
        for count in self._pieces(measurements, batch_size):
            batch = buffer[:, :count]
            stopwatch = recording.stopwatch
            recording.work += stopwatch.time(self._record, move, states[0], spins[0], batch[0])
            for replica in range(1, replicas):
                self._record(move, states[replica], spins[replica], batch[replica])
            yield batch

    def _record(self, move: Move, state: Any, spins: Array, out: Array) -> Work:
        """Fill each row of `out` with the spins of one replica after `thin` more steps."""
        if self.thin <= self.steps_per_call:
            return move.record(state, spins, self.thin, out)
        # One measurement takes several calls, and `out` then has a single row.
        work = Work()
        for piece in self._pieces(self.thin, self.steps_per_call):
            work += move.advance(state, spins, piece)
        out[0] = spins
        return work

    def _pieces(self, total: int, size: int) -> Iterator[int]:
        """Split `total` into pieces of at most `size`. They end early if the run is stopped."""
        for done in range(0, total, size):
            if self._stop.is_set():
                return
            yield min(size, total - done)

    def _batched_move(self) -> BatchedMove | None:
        """Return the move that all chains share, if it can advance them in batches."""
        move = self.moves[0]
        if isinstance(move, BatchedMove) and all(other is move for other in self.moves):
            return move
        return None

    def _advance_replica(self, replica: int, steps: int) -> None:
        """Advance the first (0) or the second (1) replica of every chain."""
        batched_move = self._batched_move()
        if batched_move is not None:
            self._advance_in_batches(batched_move, replica, steps)
            return

        def advance_chain(chain: int) -> None:
            state, spins = self.move_states[chain][replica], self.spins[chain, replica]
            for piece in self._pieces(steps, self.steps_per_call):
                self.moves[chain].advance(state, spins, piece)

        self._on_each_chain(advance_chain)

    def _advance_in_batches(self, move: BatchedMove, replica: int, steps: int) -> None:
        def advance_batch(first_chain: int) -> None:
            chains = slice(first_chain, first_chain + _CHAINS_PER_BATCH)
            states = [of_chain[replica] for of_chain in self.move_states[chains]]
            spins = self.spins[chains, replica].copy()
            for piece in self._pieces(steps, max(1, self.steps_per_call // len(states))):
                move.advance_batch(states, spins, piece)
            self.spins[chains, replica] = spins

        first_chains = range(0, len(self), _CHAINS_PER_BATCH)
        if steps * len(self) > self.steps_per_call:
            self._on_threads(advance_batch, first_chains)
            return
        # For as little work as a training step has, starting threads costs more than it gains.
        self._stop.clear()
        for first_chain in first_chains:
            advance_batch(first_chain)

    def _on_each_chain(self, function: Callable[[int], None]) -> None:
        self._on_threads(function, range(len(self)))

    def _on_threads(self, function: Callable[[int], None], chains: range) -> None:
        self._stop.clear()
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                list(pool.map(function, chains))
            except BaseException:
                # After Ctrl-C or a failure in one chain, the other threads must end soon too.
                self._stop.set()
                raise
