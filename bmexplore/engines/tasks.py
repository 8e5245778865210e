"""What an engine can be asked to run, and the offer with which it answers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.model.model import EngineName, Model, negative_energy
from bmexplore.model.terms import Polynomial

#: A price is that of one chain among this many, as a search runs them.
PRICED_CHAINS = 4


@dataclass(frozen=True, eq=False)
class AllClustersTask:
    """A move that draws every hidden unit of a machine, and then decides every cluster."""

    machine: CompiledMachine
    #: Whether Metropolis acceptance, and not a heat bath, closes what the bonds leave open.
    accept: bool = False
    #: The probability that a unit is drawn opposite to its last outcome, and not afresh.
    antithetic: float = 0.0
    #: The probability that a cluster takes the opposite decision to the site before it.
    contrary: float = 0.5

    @property
    def cost(self) -> float:
        """The move's `cost`, in spins read per site and sweep."""
        return 2 + self.machine.reads / self.machine.n_spins


@dataclass(frozen=True, eq=False)
class SingleClusterTask:
    """A move that grows and flips one cluster of a machine at a time."""

    machine: CompiledMachine
    #: Whether Metropolis acceptance, and not a heat bath, closes what the bonds leave open.
    accept: bool
    #: Spins near equilibrium, on which pilot runs measure the size of a cluster. A pilot run
    #: advances them in place, so a second pilot run goes on from where the first ended.
    pilot_spins: Array
    #: Whether clusters of many-valued sites take their reflections in turn, and not at random.
    in_turn: bool = False

    @property
    def cost(self) -> float:
        """The move's `cost`. A read counts double, because a cluster's reads are scattered."""
        return 2 * AllClustersTask(self.machine).cost


@dataclass(frozen=True, eq=False)
class LocalSweepTask:
    """A move that updates each site of a model in turn, by heat bath or by Metropolis."""

    model: Model
    heat_bath: bool

    @cached_property
    def reads(self) -> int:
        """The number of neighbouring spins that a sweep reads."""
        reads = 0
        for terms in negative_energy(self.model):
            nonzero_terms = int(np.count_nonzero(terms.couplings != 0))
            reads += terms.order * (terms.order - 1) * nonzero_terms
        return reads

    @property
    def cost(self) -> float:
        """The move's `cost`, in spins read per site and sweep."""
        return 1 + self.reads / self.model.n_spins


@dataclass(frozen=True, eq=False)
class SumsTask:
    """A function that evaluates Σ s and some polynomials on many states."""

    polynomials: Sequence[Polynomial]
    n_spins: int


Task = AllClustersTask | SingleClusterTask | LocalSweepTask | SumsTask


@dataclass(frozen=True, eq=False)
class Offer:
    """An engine's answer that it can run a task."""

    engine: EngineName
    #: Roughly, the nanoseconds for one sweep or one measured state. A price comes from counting
    #: operations and never from a clock, so a seeded run picks the same engine on any computer.
    price: float
    #: Builds the move or the function that the task describes.
    build: Callable[[], Any]
