"""What the chains of a run have measured, and the status that follows from it."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.model.observables import Series
from bmexplore.moves import Move, Work
from bmexplore.moves.diagnostics import Diagnostics
from bmexplore.sampling.averages import AverageResult, estimate_average
from bmexplore.sampling.measurement import Quantity
from bmexplore.sampling.observables import Observables
from bmexplore.sampling.observed import ObservedResult
from bmexplore.sampling.plan import Objective
from bmexplore.sampling.tau import STATUSES, ChainStatus, Estimate

#: A move's shortfall counts as at most this, since it may be infinite.
_LARGEST_SHORTFALL = 100


@dataclass(frozen=True)
class Run:
    """What the chains of one run have measured."""

    model: Model
    move: Move
    observables: Observables
    #: The last state of each chain, shaped (chain, site).
    spins: Array
    series: Series
    #: τ of each mode, except the modes that ought to be constant.
    estimates: dict[str, Estimate]
    #: The results of the observables that the user has added, by name.
    observed: dict[str, ObservedResult]
    thin: int
    burn: int
    #: The number of each chain's first measurements that were counted as burn-in after all.
    skipped: int
    #: The steps of all chains that `work` and `seconds` belong to.
    steps_timed: int
    work: Work
    seconds: float
    #: Whether the chains are clamped to different values, and so sample different distributions.
    clamps_differ: bool
    #: The number of sites that are not clamped. A sweep is this many updates.
    free_sites: int
    #: The mode in which chains from other starts differ from these for good, if there is one.
    missed_sector: str | None = None
    #: If chains from some start stay in another phase than these, words that say so.
    missed_phase: str | None = None
    #: Why the update may not connect the allowed states, if some are forbidden and it may not.
    disconnection: str | None = None
    #: The move's own judgement of the run.
    diagnostics: Diagnostics = field(default_factory=Diagnostics)

    @property
    def length(self) -> int:
        """The number of measurements per chain."""
        return self.series["energy"].shape[-1]

    @property
    def tau_status(self) -> ChainStatus:
        """The worst status of any mode's τ."""
        statuses = [estimate.status for estimate in self.estimates.values()]
        return max(statuses, key=STATUSES.index, default="frozen")

    @cached_property
    def averages(self) -> dict[str, AverageResult]:
        """Each of the model's averages, by name."""
        check = self.tau_status == "ok"
        return {
            average.name: estimate_average(average, self.series, check)
            for average in self.observables.definitions.averages
        }

    @property
    def status(self) -> ChainStatus:
        """`ok` only if every τ is, and nothing else is doubtful."""
        if self.tau_status != "ok":
            return self.tau_status
        if self.diagnostics.shortfall > 1:
            return "too-short"
        if self.missed_sector or self.missed_phase or self.disconnection:
            return "unmixed"
        if any(result.start_matters for result in self.averages.values()):
            return "too-short"
        if any(result.chains_disagree for result in self.averages.values()):
            return "unmixed"
        statuses = [result.status for result in self.observed.values()]
        return max(statuses, key=STATUSES.index, default="ok")

    @property
    def needed(self) -> int:
        """The least number of measurements per chain that both τ and the move ask for."""
        for_move = math.ceil(self.length * min(self.diagnostics.shortfall, _LARGEST_SHORTFALL))
        return max([for_move, *(estimate.needed for estimate in self.estimates.values())])

    @property
    def slowest(self) -> str | None:
        """The name of the mode with the largest τ. A mode whose τ is unknown counts as slowest."""

        def slowness(name: str) -> float:
            tau = self.estimates[name].tau
            return math.inf if math.isnan(tau) else tau

        return max(self.estimates, key=slowness, default=None)

    @property
    def sweeps_per_step(self) -> float:
        return self.work.sweeps / self.steps_timed

    @property
    def sweeps_per_measurement(self) -> float:
        return self.thin * self.sweeps_per_step

    def tau(self, mode: str | None) -> Quantity:
        """Return τ of the named mode, in sweeps."""
        if mode is None or mode not in self.estimates:
            return Quantity()
        estimate = self.estimates[mode]
        scale = self.sweeps_per_measurement
        return Quantity(estimate.tau * scale, estimate.error * scale)

    def objective(self, kind: Objective) -> Quantity:
        """Return the slowest τ in sweeps, or the CPU seconds per independent sample.

        τ counts as at least half the distance between measurements, the value for independent ones.
        """
        slowest = self.tau(self.slowest)
        tau = float(np.maximum(slowest.value, self.sweeps_per_measurement / 2))  # NaN stays NaN
        scale = 1 if kind == "sweeps" else 2 * self.seconds / self.work.sweeps
        return Quantity(tau * scale, slowest.error * scale)
