"""Chains of one move, advanced and measured in short pieces."""

import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.moves import Move, Work
from bmexplore.sampling.observables import Observables

#: Ctrl-C waits for a kernel, so no call updates more spins than this (or one step).
_PIECE = 2**21
#: A guess at the price of an opaque weight, in sweeps of a polynomial.
_OPAQUE_PRICE = 32
#: States are measured in batches that fit the cache, but of enough rows to fill vectors.
_BATCH_BYTES, _FEWEST_ROWS, _MOST_ROWS = 2**19, 64, 4096


class _Chain:
    """One chain. To measure an overlap it carries a second replica, whose work is not counted."""

    def __init__(self, move: Move, n_spins: int, replicas: int, seed: np.random.SeedSequence):
        rng = np.random.default_rng(seed)
        self.spins = 1 - 2 * rng.integers(2, size=(replicas, n_spins), dtype=np.int8)
        self.states = [move.start(each) for each in rng.spawn(replicas)]
        self.batches: list[dict[str, Array]] = []
        self.work, self.seconds = Work(), 0.0


class Chains:
    """Independent chains. Their results do not depend on `threads`."""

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
        self.model, self.thin = model, thin
        self._move, self._threads, self._keep_states = move, threads, keep_states
        self._observables, self._on_steps = Observables(model), on_steps
        self._stop = threading.Event()
        self._piece = _PIECE // (1 if model.log_weight is None else _OPAQUE_PRICE * model.n_spins)
        replicas = self._observables.replicas
        self._chains = [_Chain(move, model.n_spins, replicas, each) for each in seed.spawn(count)]
        # Dispersed starts: one chain is ordered, the others are random.
        self._chains[0].spins[:] = 1
        # Compiling a kernel must not be timed as sampling.
        move.advance(move.start(np.random.default_rng(0)), np.ones(model.n_spins, np.int8), 1)

    @property
    def spins(self) -> Array:
        return np.stack([chain.spins for chain in self._chains])

    @property
    def work(self) -> Work:
        return sum((chain.work for chain in self._chains), Work())

    @property
    def seconds(self) -> float:
        """CPU time in the move, without burn-in or measurements."""
        return sum(chain.seconds for chain in self._chains)

    def restart_from(self, spins: Array) -> None:
        for chain, start in zip(self._chains, spins, strict=True):
            chain.spins[:] = start

    def series(self, skip: int = 0) -> dict[str, Array]:
        """Each observable as (..., chain, measurement), less the first `skip` measurements."""

        def whole(chain: _Chain, name: str) -> Array:
            return np.concatenate([batch[name] for batch in chain.batches], axis=-1)[..., skip:]

        names = self._chains[0].batches[0]
        return {name: np.stack([whole(c, name) for c in self._chains], axis=-2) for name in names}

    def burn(self, steps: int) -> None:
        def run(chain: _Chain) -> None:
            for piece in self._pieces(steps, self._piece // self.model.n_spins):
                for state, spins in zip(chain.states, chain.spins, strict=True):
                    self._move.burn(state, spins, piece)
                self._on_steps(piece)

        self._on_each(run)

    def extend(self, measurements: int) -> None:
        n_spins = self.model.n_spins
        rows = min(max(_BATCH_BYTES // n_spins, _FEWEST_ROWS), _MOST_ROWS)
        rows = max(min(rows, self._piece // (n_spins * self.thin)), 1)

        def run(chain: _Chain) -> None:
            room = np.ones((len(chain.spins), min(rows, measurements), n_spins), np.int8)
            for piece in self._pieces(measurements, rows):
                states = room[:, :piece]
                start = time.thread_time()
                chain.work += self._record(chain, 0, states)
                chain.seconds += time.thread_time() - start
                for replica in range(1, len(states)):
                    self._record(chain, replica, states)
                batch = self._observables.measure(states)
                chain.batches.append(
                    batch | {"states": states[0].copy().T} if self._keep_states else batch
                )
                self._on_steps(piece * self.thin)

        self._on_each(run)

    def _record(self, chain: _Chain, replica: int, out: Array) -> Work:
        state, spins = chain.states[replica], chain.spins[replica]
        longest = max(1, self._piece // self.model.n_spins)
        if self.thin <= longest:
            return self._move.record(state, spins, self.thin, out[replica])
        pieces = self._pieces(self.thin, longest)
        work = sum((self._move.advance(state, spins, piece) for piece in pieces), Work())
        out[replica, 0] = spins
        return work

    def _pieces(self, total: int, size: int) -> Iterator[int]:
        for done in range(0, total, max(size, 1)):
            if not self._stop.is_set():
                yield min(max(size, 1), total - done)

    def _on_each(self, run: Callable[[_Chain], None]) -> None:
        with ThreadPoolExecutor(self._threads) as pool:
            try:
                list(pool.map(run, self._chains))
            except BaseException:
                self._stop.set()
                raise
