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
from bmexplore.model.starts import Held, are_allowed, random_starts
from bmexplore.model.user_observables import PreparedObservable
from bmexplore.moves import Move, Work
from bmexplore.moves.batched import BatchedMove
from bmexplore.moves.move import sweeps_per_step_of
from bmexplore.moves.packed_steps import PackableMove
from bmexplore.sampling.observables import Observables
from bmexplore.sampling.recording import Recording
from bmexplore.sampling.replica_groups import Replica, ReplicaGroup

#: Ctrl-C has to wait until a kernel returns. So one call updates at most this many spins of a
#: chain, unless a single step has more.
_SPINS_PER_CALL = 2**21
#: The lattice engine's moves are so fast that Python's work between such calls would count. So
#: their calls and their batches of states are this many times longer.
_LATTICE_FACTOR = 4
#: A step of more sweeps than this counts as several steps there.
_SWEEPS_OF_A_PLAIN_STEP = 8
#: A guess at the price of evaluating an opaque weight, in sweeps of a polynomial.
_OPAQUE_PRICE = 32
#: States are measured in batches that fit the CPU's cache, yet hold enough states to fill its
#: vector registers.
_BATCH_BYTES = 2**19
_FEWEST_STATES_PER_BATCH = 64
_MOST_STATES_PER_BATCH = 4096
#: A batch holds at most this many numbers of a user's observable, unless one state has more.
_OBSERVED_NUMBERS_PER_BATCH = 2**21
#: At most this many replicas are measured side by side, since each needs room for its states.
_MOST_MEASURED_TOGETHER = 16
#: The purposes for which `side_seed` gives seeds.
SCOUT_STREAM, HEAT_BATH_STREAM, _RESTART_STREAM, _NEW_START_STREAM = range(4)
CONNECTIVITY_STREAM, PHASE_STREAM = range(4, 6)


def side_seed(seed: np.random.SeedSequence, *key: int) -> np.random.SeedSequence:
    """Return a seed for some purpose beside the chains, which changes none of their numbers."""
    # The chains' own seeds have small numbers in the place of 2**31.
    return np.random.SeedSequence(seed.entropy, spawn_key=(*seed.spawn_key, 2**31, *key))


def _ignore(*arguments: Any) -> None:
    """The default of a callback."""


class Chains:
    """Independent chains. The first starts with all spins up, and the others at random.

    No chain is ever in a forbidden state. A model's `draw_start` gives every chain its start.

    Each chain has random numbers of its own, so the results do not depend on `threads`.

    Overlaps are taken between the chains 0 and 1, the chains 2 and 3, and so on. Pairs that share
    no chain are independent, so the usual estimates of τ and of errors hold for their series. A
    chain that is left over gets a partner: a second replica, whose work is not counted. If the
    chains are clamped to different values, each gets a partner.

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
        initial: An allowed state for each chain, in place of those starts.

    Attributes:
        spins: The present spins, shaped (chain, replica, site). The second replica exists if any
            chain has a partner, and means nothing for a chain that has none.
        move_states: For each chain, the state that `Move.start` returned, and then its partner's.
        recordings: What has been measured on each chain.
        restarts: How often the states of the moves were made anew, each time from new seeds.
        allows_overlaps: Whether the chains that need a partner have one.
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
        initial: Array | None = None,
    ) -> None:
        self.model = model
        self.moves = [move] * count if isinstance(move, Move) else list(move)
        self.clamp = clamp
        self.seed = seed
        self.threads = threads
        self.on_steps = on_steps
        self.on_states: Callable[[int, Array], None] = _ignore
        self.restarts = 0
        self.allows_overlaps = replicas_needed(model, observed) > 1
        self._stop = threading.Event()
        self._idle_buffers: list[Array] = []

        counts = self._replica_counts(self.moves)
        self.spins = np.ones((count, max(counts), model.n_spins), np.int8)
        self.move_states = []
        for chain, chain_seed in enumerate(seed.spawn(count)):
            rng = np.random.default_rng(chain_seed)
            if initial is None:
                self.spins[chain] = random_starts(model, rng, counts[chain], self.held(chain))
            move_rngs = rng.spawn(counts[chain])
            self.move_states.append([self.moves[chain].start(each) for each in move_rngs])
        if initial is not None:
            self.start_from(initial)
        elif model.draw_start is None:
            self._set_if_allowed(0, site_values(model).ordered_state(model.n_spins))
        self._impose_clamp()
        self.start_recording(thin, keep_states, observed)

    def __len__(self) -> int:
        return len(self.spins)

    @property
    def replicas(self) -> int:
        return self.spins.shape[1]

    def held(self, chain: int) -> Held | None:
        """Return the clamped sites and this chain's values on them, or None without a clamp."""
        return None if self.clamp is None else (self.clamp.sites, self.clamp.spins[chain])

    def set_spins(self, spins: Array) -> None:
        """Give the chains new spins, shaped (chain, replica, site). Clamped sites do not change."""
        self.spins[:] = spins
        self._impose_clamp()
        for chain in range(len(self)):
            self._forget(chain)

    def start_from(self, states: Array) -> None:
        """Give each chain a new state. `states` is shaped (chain, site)."""
        replicas = [states, self._partners(states)][: self.replicas]
        self.set_spins(np.stack(replicas, axis=1))

    def change_moves(self, model: Model, moves: Sequence[Move], clamp: Clamp | None) -> None:
        """Go on from the present spins with other moves, on a model that has the same sites.

        A replica whose spins are forbidden under the new model and clamp gets a new start.
        """
        # A state that is just a generator suits any move with the default `start`. To keep it is
        # much cheaper than to seed a new one, which matters when a machine is being trained.
        keeps_generators = all(type(move).start is Move.start for move in {*self.moves, *moves})
        keeps_partners = self._replica_counts(moves) == self._replica_counts(self.moves)
        if not (keeps_generators and keeps_partners):
            self.restart_moves(moves, self.restarts + 1)
        if model.has_forbidden_states:
            self.spins[:] = self._allowed_spins(model, clamp)
        self.model = model
        self.moves = list(moves)
        self.clamp = clamp
        self._impose_clamp()
        self.start_recording(self.thin)

    def restart_moves(self, moves: Sequence[Move], restarts: int) -> None:
        """Make new states for these moves, from seeds that depend on the number `restarts`.

        A chain gains or loses its partner if these moves call for that.
        """
        counts = self._replica_counts(moves)
        move_states = []
        for chain, move in enumerate(moves):
            key = (_RESTART_STREAM, restarts, chain)
            seeds = [side_seed(self.seed, *key, replica) for replica in range(counts[chain])]
            move_states.append([move.start(np.random.default_rng(seed)) for seed in seeds])
        states = self.spins[:, 0]
        if max(counts) == 1:
            self.spins = np.ascontiguousarray(states[:, None])
        else:
            has_partner = np.array([len(of_chain) > 1 for of_chain in self.move_states])
            partners = np.where(has_partner[:, None], self.spins[:, -1], self._partners(states))
            self.spins = np.stack([states, partners], axis=1)
        self.move_states = move_states
        self.restarts = restarts

    def allow_overlaps(self) -> None:
        """Give a partner to each chain that needs one for an overlap, from now on."""
        if not self.allows_overlaps:
            self.allows_overlaps = True
            if max(self._replica_counts(self.moves)) > 1:
                self.restart_moves(self.moves, self.restarts + 1)

    def oppose_first_chains(self, steps: int) -> None:
        """Let the first chain settle for `steps`, and start the second in the opposite state.

        If the model has two ordered states, the two chains then lie in one each, in any gauge.
        """
        if len(self) < 2 or self.model.draw_start is not None:
            return
        self._stop.clear()
        self._group(self.moves[0], self._replicas_of(0)).advance(steps, _ignore, is_burn_in=True)
        self._set_if_allowed(1, site_values(self.model).opposite(self.spins[0]))
        self._forget(1)

    def order_even_chains(self, places: Sequence[int]) -> None:
        """Start the chains 0, 2, 4, ... with one of these internal values each, on every site."""
        if self.model.draw_start is not None:
            return
        for chain, place in zip(range(0, len(self), 2), places, strict=False):
            self._set_if_allowed(chain, np.full(self.model.n_spins, place, np.int8))
            self._forget(chain)

    def burn(self, steps: int) -> None:
        """Bring every chain towards equilibrium by at least `steps`, without measuring it."""
        self._advance(steps, self.on_steps, is_burn_in=True)

    def advance(self, steps: int) -> None:
        """Advance every chain by exactly `steps`, without measuring it."""
        self._advance(steps, _ignore, is_burn_in=False)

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
        move.advance(move.start(np.random.default_rng(0)), self.spins[0, 0].copy(), 1)
        return Observables(self.model, self._observed, is_clamped=self.clamp is not None)

    def extend(self, measurements: int) -> None:
        """Advance every chain until it has this many measurements more."""
        observables = self.observables
        width = replicas_needed(self.model, self._observed)

        def extend_group(group: ReplicaGroup) -> None:
            replicas = group.replicas
            recordings = [
                Recording() if each.is_partner else self.recordings[each.chain] for each in replicas
            ]
            for batch in group.record(measurements, self.thin, self.states_per_batch, recordings):
                for row, replica in enumerate(replicas):
                    if replica.is_partner:
                        continue
                    # The first replica of a pair is measured together with the second.
                    end = row + width if row % width == 0 else row + 1
                    observables.record(batch[row:end], recordings[row])
                    if self._keep_states:
                        recordings[row].batches[-1]["states"] = batch[row].copy().T
                    self.on_states(replica.chain, batch[row])
                    self.on_steps(batch.shape[1] * self.thin)

        self._on_threads(extend_group, self._groups(self.threads, width, _MOST_MEASURED_TOGETHER))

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
        """Return each series, shaped (..., chain, measurement), without the first `skip` values.

        The series of an overlap has a row for each pair, and not for each chain.
        """
        series = {}
        for name in self.recordings[0].batches[0]:
            recordings = [each for each in self.recordings if name in each.batches[0]]
            by_chain = [recording.series(name)[..., skip:] for recording in recordings]
            series[name] = np.stack(by_chain, axis=-2)
        return series

    def scout(
        self, seed: np.random.SeedSequence, measurements: int, start: Array | None = None
    ) -> Iterator[dict[str, Array]]:
        """Start one more chain, by default at random, and yield its measurements in blocks.

        The new chain is burnt in for the length of one block. It is not one of these chains, so
        it leaves their series, work and time as they are.
        """
        move = self.moves[0]
        spins, states = self._new_chain(move, seed, replicas_needed(self.model), start)
        group = self._group(move, _replicas(0, states, spins))
        group.advance(measurements * self.thin, _ignore, is_burn_in=True)
        while True:
            block = Recording()
            uncounted = [Recording() for _ in states]
            for batch in group.record(measurements, self.thin, self.states_per_batch, uncounted):
                block.batches.append(self.observables.measure(batch))
            yield {name: block.series(name) for name in block.batches[0]}

    def walk(
        self,
        start: Array,
        rng: np.random.Generator,
        stride: int,
        count: int,
        burn: int | None = None,
    ) -> Iterator[Array]:
        """Run one more chain from a copy of `start`, and yield block after block of its states.

        A block holds `count` states, `stride` steps apart. The burn-in is by default as long as a
        block. Like a scout, the chain leaves these chains as they are.
        """
        move = self.moves[0]
        group = self._group(move, _replicas(0, [move.start(rng)], start[None].copy()))
        group.advance(count * stride if burn is None else burn, _ignore, is_burn_in=True)
        batch_size = max(1, self.steps_per_call // stride)
        while True:
            batches = group.record(count, stride, batch_size, [Recording()])
            yield np.concatenate([batch[0].copy() for batch in batches])

    @property
    def steps_per_call(self) -> int:
        """The most steps that one call of a move is asked for."""
        n_spins = self.model.n_spins
        price = 1 if self.model.log_weight is None else _OPAQUE_PRICE * n_spins
        price *= max(1, int(sweeps_per_step_of(self.moves[0]) / _SWEEPS_OF_A_PLAIN_STEP))
        return max(1, self._length_factor * _SPINS_PER_CALL // (price * n_spins))

    @property
    def _length_factor(self) -> int:
        move = self.moves[0]
        is_on_bits = isinstance(move, PackableMove) and move.engine == "lattice"
        return _LATTICE_FACTOR if is_on_bits else 1

    @property
    def states_per_batch(self) -> int:
        """The number of states that are measured at once."""
        fitting_cache = _BATCH_BYTES // self.model.n_spins
        count = min(max(fitting_cache, _FEWEST_STATES_PER_BATCH), _MOST_STATES_PER_BATCH)
        most_steps = self.steps_per_call
        if self._observed:  # A user's observable may need much room for each state.
            most_steps //= self._length_factor
        else:
            count = max(count, self._length_factor * _FEWEST_STATES_PER_BATCH)
        for observable in self._observed:
            count = min(count, _OBSERVED_NUMBERS_PER_BATCH // math.prod(observable.shape))
        return max(1, min(count, most_steps // self.thin))

    def _new_chain(
        self, move: Move, seed: np.random.SeedSequence, replicas: int, start: Array | None
    ) -> tuple[Array, list[Any]]:
        """Return the spins and a state of the move, for each replica of a new chain."""
        rng = np.random.default_rng(seed)
        if start is None:
            spins = random_starts(self.model, rng, replicas, self.held(0))
        else:
            spins = np.tile(start, (replicas, 1))
        return spins, [move.start(each) for each in rng.spawn(replicas)]

    def _set_if_allowed(self, chain: int, spins: Array) -> None:
        """Give a chain's replicas these spins and its clamp, unless the model forbids that."""
        proposed = np.broadcast_to(spins, self.spins[chain].shape).copy()
        if self.clamp is not None:
            proposed[:, self.clamp.sites] = self.clamp.spins[chain]
        if are_allowed(self.model, proposed).all():
            self.spins[chain] = proposed

    def _allowed_spins(self, model: Model, clamp: Clamp | None) -> Array:
        """Return the spins under another clamp, with a new start wherever they are forbidden."""
        spins = self.spins.copy()
        if clamp is not None:
            spins[:, :, clamp.sites] = clamp.spins[:, None]
        is_allowed = are_allowed(model, spins.reshape(-1, model.n_spins)).reshape(len(self), -1)
        for chain, replica in np.argwhere(~is_allowed).tolist():
            seed = side_seed(self.seed, _NEW_START_STREAM, self.restarts, chain, replica)
            held = None if clamp is None else (clamp.sites, clamp.spins[chain])
            spins[chain, replica] = random_starts(model, np.random.default_rng(seed), 1, held)[0]
        return spins

    def _replica_counts(self, moves: Sequence[Move]) -> list[int]:
        """Return 2 for each chain that needs a partner under these moves, and 1 for any other."""
        count = len(moves)
        if not self.allows_overlaps:
            return [1] * count
        if not _are_one_move(moves):
            return [2] * count
        return [1] * (count - 1) + [1 + count % 2]

    def _partners(self, states: Array) -> Array:
        """Return a start for each chain's partner, given the states of the chains.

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

    def _advance(self, steps: int, on_steps: Callable[[int], None], is_burn_in: bool) -> None:
        def advance_group(group: ReplicaGroup) -> None:
            group.advance(steps, on_steps, is_burn_in)

        if isinstance(self.moves[0], BatchedMove) and steps * len(self) <= self.steps_per_call:
            # For as little work as a training step has, starting threads costs more than it gains.
            self._stop.clear()
            for group in self._groups(threads=1):
                advance_group(group)
        else:
            self._on_threads(advance_group, self._groups(self.threads))

    def _replicas_of(self, chain: int) -> list[Replica]:
        return _replicas(chain, self.move_states[chain], self.spins[chain])

    def _group(self, move: Move, replicas: Sequence[Replica]) -> ReplicaGroup:
        return ReplicaGroup(move, replicas, self.steps_per_call, self._stop, self._idle_buffers)

    def _groups(self, threads: int, width: int = 1, most: float = math.inf) -> list[ReplicaGroup]:
        """Share all the replicas among groups, which hold whole pairs if `width` is 2.

        A `BatchedMove` gets groups of up to `most` replicas, as long as every thread has work.
        """
        chains = range(len(self))
        if not _are_one_move(self.moves):
            return [self._group(self.moves[chain], self._replicas_of(chain)) for chain in chains]
        move = self.moves[0]
        replicas = [replica for chain in chains for replica in self._replicas_of(chain)]
        size = width
        if isinstance(move, BatchedMove):
            largest = min(move.chains_per_batch, most)
            rounds = math.ceil(len(replicas) / (largest * threads))
            size = width * math.ceil(len(replicas) / (rounds * threads * width))
        starts = range(0, len(replicas), size)
        return [self._group(move, replicas[start : start + size]) for start in starts]

    def _on_threads(
        self, function: Callable[[ReplicaGroup], None], groups: Sequence[ReplicaGroup]
    ) -> None:
        self._stop.clear()
        # A thread shields a step in Python from Ctrl-C. A compiled step needs no such shield.
        if min(self.threads, len(groups)) == 1 and isinstance(self.moves[0], PackableMove):
            for group in groups:
                function(group)
            return
        with ThreadPoolExecutor(self.threads) as pool:
            try:
                list(pool.map(function, groups))
            except BaseException:
                # After Ctrl-C or a failure in one chain, the other threads must end soon too.
                self._stop.set()
                raise


def _are_one_move(moves: Sequence[Move]) -> bool:
    """Return whether all chains share a move, as they do unless their clamps differ."""
    return all(move is moves[0] for move in moves)


def _replicas(chain: int, states: Sequence[Any], spins: Array) -> list[Replica]:
    """Return a chain and, if it has a second state, its partner."""
    return [Replica(chain, index > 0, state, spins[index]) for index, state in enumerate(states)]
