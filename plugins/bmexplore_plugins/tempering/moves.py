"""The two ways to run a ladder: in the lanes of one kernel, or with a move for each replica.

Both take the same steps. Only the replica at the model's own temperature in the first ladder is the
chain's `spins`. The others are in the chain's state, and stay there when something else changes the
spins, because in equilibrium all the replicas are independent.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bmexplore import CompositeMove, Diagnostics, InputError, Move, Work
from bmexplore_plugins.tempering import kernels
from bmexplore_plugins.tempering.kernels import GROUP, VECTOR, Array, Settings, TermTables, Traffic
from bmexplore_plugins.tempering.pilots import random_words
from bmexplore_plugins.tempering.tables import Energies
from bmexplore_plugins.tempering.traffic import clear_counts, judge, new_traffic

#: A new ladder takes about this many rounds, so that its first swaps and
#: clusters do not spoil the spins that the user gives it.
_SETTLING_ROUNDS = 64
# Nanoseconds, for the price of a sweep.
_PER_GROUP, _PER_GROUP_AND_LANE, _PER_DECISION = 10.0, 0.4, 1.4
_PER_CLUSTERED_TERM = 1.0
_PER_ENERGY_TERM = 0.6
_PER_CALL_FROM_PYTHON = 10_000.0


@dataclass(frozen=True, eq=False)
class Ladder:
    """The temperatures, and all else that the steps of a tempering depend on."""

    temperatures: Array
    tables: TermTables
    settings: Settings
    energies: Energies
    has_forbidden_states: bool

    @property
    def values(self) -> Array:
        """The values that a site holds in an array of spins."""
        n_values = self.energies.n_values
        return np.array([-1, 1] if n_values == 2 else range(n_values), np.int8)

    @property
    def n_sites(self) -> int:
        return len(self.tables.visits)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of copies of the ladder, which is two for replica clusters, and its length."""
        return (2 if self.settings.cluster_temperatures > 0 else 1), len(self.temperatures)

    @property
    def cluster_sweeps(self) -> int:
        """The clusters of one step count as a sweep of each replica that takes part."""
        return 2 * self.settings.cluster_temperatures

    @property
    def cluster_price(self) -> float:
        """The nanoseconds that the clusters of one step take."""
        n_terms = len(self.tables.coupling)
        return _PER_CLUSTERED_TERM * n_terms * self.settings.cluster_temperatures

    @property
    def settling_steps(self) -> int:
        return max(1, _SETTLING_ROUNDS // self.settings.rounds)

    def check(self, spins: Array, out: Array | None = None) -> None:
        """Refuse arrays that the kernels, which check no bounds, would misread."""
        n_values = self.energies.n_values
        if not (_are_spins(spins, 1, self.n_sites) and _are_values(spins, n_values)):
            values = "+1 or −1" if n_values == 2 else f"from 0 to {n_values - 1}"
            raise InputError(
                f"spins must be a writable int8 array of {self.n_sites} values {values}"
            )
        if out is not None and not _are_spins(out, 2, self.n_sites):
            raise InputError(f"out must be a writable int8 array with rows of {self.n_sites} sites")

    def check_replicas(self, replicas: object, shape_of_spins: tuple[int, ...]) -> None:
        """Refuse the replicas of another ladder, which the kernels would overrun."""
        if not (
            isinstance(replicas, Replicas)
            and replicas.spins.shape == shape_of_spins
            and replicas.traffic.replica_at.shape == self.shape
        ):
            raise InputError("this state was not made by this move, or by one with such a ladder")


def _are_spins(array: object, axes: int, n_sites: int) -> bool:
    if not isinstance(array, np.ndarray):
        return False
    has_shape = array.shape[axes - 1 :] == (n_sites,)
    return has_shape and array.dtype == np.int8 and array.flags.writeable


def _are_values(spins: Array, n_values: int) -> bool:
    is_wrong = np.abs(spins) != 1 if n_values == 2 else spins.view(np.uint8) >= n_values
    return np.count_nonzero(is_wrong) == 0


def _swaps_so_far(traffic: Traffic) -> tuple[int, int]:
    return kernels.swap_counts(traffic.offered, traffic.accepted)


def _work(sweeps: float, traffic: Traffic, swaps_before: tuple[int, int]) -> Work:
    """Return the work of some steps. Its acceptance is that of the swaps."""
    offered, accepted = _swaps_so_far(traffic)
    return Work(sweeps, offered - swaps_before[0], accepted - swaps_before[1])


class Replicas(NamedTuple):
    """The replicas of one chain, as words of lanes or as rows of spins, and their travels."""

    spins: Array
    traffic: Traffic
    #: One element: whether the replicas have been given their first states.
    are_started: Array


class LaneTempering(Move):
    """Tempering around local sweeps, with one replica per lane and many steps in one call."""

    def __init__(self, ladder: Ladder) -> None:
        self._ladder = ladder
        n_ladders, n_temperatures = ladder.shape
        n_passes = ladder.settings.rounds * n_ladders
        self.sweeps_per_step = n_passes * n_temperatures + ladder.cluster_sweeps

        width = VECTOR * -(-n_temperatures // VECTOR)
        n_terms = len(ladder.tables.coupling)
        pass_price = n_terms / GROUP * (_PER_GROUP + _PER_GROUP_AND_LANE * width)
        pass_price += _PER_DECISION * ladder.n_sites * width + len(ladder.tables.further)
        self.sweep_price = (n_passes * pass_price + ladder.cluster_price) / self.sweeps_per_step
        self.cost = n_terms / ladder.n_sites
        self.has_slow_steps = ladder.settings.rounds > 2

    def start(self, rng: np.random.Generator) -> Replicas:
        ladder = self._ladder
        words = random_words(rng, ladder.shape[0], ladder.n_sites)
        state = Replicas(words, new_traffic(rng, *ladder.shape), np.ones(1, bool))
        spins = rng.choice(ladder.values, ladder.n_sites)
        for _ in range(ladder.settling_steps):  # Between the calls, Ctrl-C is heard.
            self._run(state, spins, 1, spins[None])
        return state

    def advance(self, state: Replicas, spins: Array, steps: int) -> Work:
        return self.record(state, spins, steps, np.empty((1, self._ladder.n_sites), np.int8))

    def record(self, state: Replicas, spins: Array, thin: int, out: Array) -> Work:
        self._ladder.check(spins, out)
        self._ladder.check_replicas(state, (self._ladder.shape[0], self._ladder.n_sites + 1))
        before = _swaps_so_far(state.traffic)
        self._run(state, spins, thin, out)
        return _work(self.sweeps_per_step * thin * len(out), state.traffic, before)

    def _run(self, state: Replicas, spins: Array, thin: int, out: Array) -> None:
        tables, settings = self._ladder.tables, self._ladder.settings
        kernels.run_lanes(tables, settings, state.traffic, state.spins, spins, thin, out)

    def reset_diagnostics(self, state: Replicas) -> None:
        clear_counts(state.traffic)

    def diagnostics(self, states: Sequence[Replicas]) -> Diagnostics:
        return judge(self._ladder.temperatures, [state.traffic for state in states])


class WrappedTempering(CompositeMove):
    """Tempering around any moves. `state.extra` holds the `Replicas`.

    Args:
        ladder: The temperatures and the settings.
        moves: The move at each temperature.
    """

    def __init__(self, ladder: Ladder, moves: Sequence[Move]) -> None:
        super().__init__([*moves] * ladder.shape[0])
        self._ladder = ladder
        rounds = ladder.settings.rounds
        sweeps_per_round = self.sweeps_per_step
        self.sweeps_per_step = rounds * sweeps_per_round + ladder.cluster_sweeps
        if self.sweep_price is not None:
            per_replica = _PER_CALL_FROM_PYTHON + _PER_ENERGY_TERM * ladder.energies.n_reads
            per_round = self.sweep_price * sweeps_per_round + per_replica * len(self.moves)
            self.sweep_price = (rounds * per_round + ladder.cluster_price) / self.sweeps_per_step
        self.note = moves[ladder.settings.own].note
        self.training_seconds = sum(move.training_seconds for move in moves)
        self.needs_own_burn = any(move.needs_own_burn for move in moves)
        self.has_slow_steps = True

    def start(self, rng: np.random.Generator) -> Any:
        ladder = self._ladder
        state = super().start(rng)
        replicas = rng.choice(ladder.values, (*ladder.shape, ladder.n_sites))
        state.extra = Replicas(replicas, new_traffic(rng, *ladder.shape), np.zeros(1, bool))
        if not ladder.has_forbidden_states:
            self._settle(state)
        return state

    def _settle(self, state: Any) -> None:
        state.extra.are_started[0] = True
        spare_spins = state.extra.spins[0, self._ladder.settings.own].copy()
        self.burn(state, spare_spins, self._ladder.settling_steps)

    def _prepare(self, state: Any, spins: Array) -> None:
        """Check the arguments, and start the replicas from the first spins if they have no states.

        That is how replicas start if some states are forbidden. They then all lie in the part of
        the allowed states that the chain can reach. If they lay in parts between which no move
        leads, swaps would mix those parts with wrong weights, and hide that the chain is trapped.
        """
        self._ladder.check(spins)
        self._ladder.check_replicas(state.extra, (*self._ladder.shape, self._ladder.n_sites))
        if not state.extra.are_started[0]:
            state.extra.spins[:] = spins
            self._settle(state)
            self.reset_diagnostics(state)

    def forget(self, state: Any) -> None:
        """Do nothing, since each move is told to forget before each of its steps."""

    def burn(self, state: Any, spins: Array, steps: int) -> None:
        self._prepare(state, spins)
        if self.needs_own_burn:
            own_replica = state.extra.spins[0, self._ladder.settings.own]
            own_replica[:] = spins
            for move, part, replica in self._with_replicas(state):
                move.forget(part)
                move.burn(part, replica, steps)
            spins[:] = own_replica
        self.advance(state, spins, steps)

    def advance(self, state: Any, spins: Array, steps: int) -> Work:
        self._prepare(state, spins)
        tables, settings = self._ladder.tables, self._ladder.settings
        replicas, traffic, _ = state.extra
        rows = replicas.reshape(len(self.moves), -1)
        with_replicas = self._with_replicas(state)
        has_clusters = len(replicas) == 2
        before = _swaps_so_far(traffic)
        sweeps = float(steps * self._ladder.cluster_sweeps)

        replicas[0, settings.own] = spins
        for _ in range(steps):
            if has_clusters:
                kernels.flip_clusters_of_rows(tables, settings, traffic.random, replicas)
            for _ in range(settings.rounds):
                for move, part, replica in with_replicas:
                    move.forget(part)
                    sweeps += move.advance(part, replica, 1).sweeps
                kernels.swap_rows(settings.betas, self._ladder.energies.of(rows), traffic, replicas)
            if has_clusters and kernels.choose_exchange(traffic, settings.own):
                replicas[[0, 1], settings.own] = replicas[[1, 0], settings.own]
        spins[:] = replicas[0, settings.own]
        return _work(sweeps, traffic, before)

    def _with_replicas(self, state: Any) -> list[tuple[Move, Any, Array]]:
        rows = state.extra.spins.reshape(len(self.moves), -1)
        return list(zip(self.moves, state.parts, rows, strict=True))

    def reset_diagnostics(self, state: Any) -> None:
        super().reset_diagnostics(state)
        clear_counts(state.extra.traffic)

    def diagnostics(self, states: Sequence[Any]) -> Diagnostics:
        """Judge the round trips. A wrapped move at any temperature keeps its veto."""
        own = judge(self._ladder.temperatures, [state.extra.traffic for state in states])
        wrapped = super().diagnostics(states)
        if wrapped.shortfall <= max(own.shortfall, 1):
            return own
        return Diagnostics(f"{own.note}; {wrapped.note}", wrapped.shortfall, own.curves)
