"""A run: chains that go on for a set number of steps, or until τ is trustworthy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from bmexplore.engines.choice import local_sweep
from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.moves import Move, Work
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.observables import Series, scored
from bmexplore.sampling.tau import STATUSES, Estimate, Status, estimate_tau, is_constant

Objective = Literal["sweeps", "seconds"]

MAX_MEASUREMENTS = 20_000_000
MAX_STATE_BYTES = 2**31
_CHAIN_BYTES, _SERIES_BYTES = 8, 250  # per spin; per measurement
_FIRST_ROUND = 500
_BUDGET = 4e9  # spins times steps, over all chains
_EVALUATIONS = 4  # of an opaque weight, for each of a plan's most steps
_FROZEN_AFTER = 8000
_LEAST_BURN = 100
_REFERENCE_STEPS = 1000


@dataclass(frozen=True)
class Plan:
    """Without `steps`, run until τ is `ok` and known to `precision`, or a budget is spent."""

    steps: int | None = None
    burn: int | None = None
    chains: int = 4
    thin: int = 1
    keep_states: bool = False
    precision: float = 0.05
    most_steps: int = 2**20  # over all chains, per `thin`
    #: Give up as soon as the objective is clearly above this.
    cutoff: tuple[Objective, float] = ("sweeps", math.inf)
    #: Reach `ok` even so.
    patient: bool = False

    @property
    def first_burn(self) -> int:
        return max(_LEAST_BURN, (self.steps or 0) // 10) if self.burn is None else self.burn

    def longest(self, n_spins: int) -> int:
        """The most measurements per chain. Refuses a run that is past a limit."""
        if self.steps is None:
            limits = [_BUDGET / (n_spins * self.thin), self.most_steps]
            limits += [MAX_STATE_BYTES / n_spins] if self.keep_states else []
            return max(1, int(min(limits) / self.chains))
        total = self.steps // self.thin * self.chains
        if not total:
            raise InputError(f"thin = {self.thin} leaves no measurement in {self.steps} steps")
        if total > MAX_MEASUREMENTS:
            raise InputError(
                f"{total:,} measurements are past the limit of {MAX_MEASUREMENTS:,}; raise thin"
            )
        if self.keep_states and total * n_spins > MAX_STATE_BYTES:
            raise InputError(
                f"the states would take {total * n_spins / 2**30:.3g} GiB, "
                f"past the limit of {MAX_STATE_BYTES // 2**30} GiB; raise thin"
            )
        return self.steps // self.thin

    def memory(self, model: Model) -> float:
        """Roughly, the bytes that a run takes at its peak, the model's included."""
        n_spins, measurements = model.n_spins, self.chains * self.longest(model.n_spins)
        tables = [*model.cells.values(), *(terms.sites for terms in model.terms.values())]
        chains = self.chains * (2 if isinstance(model.order, str) else 1) * n_spins * _CHAIN_BYTES
        series = measurements * (_SERIES_BYTES + 3 * n_spins * self.keep_states)
        return 2 * sum(table.nbytes for table in tables) + chains + series


@dataclass(frozen=True)
class Run:
    """What chains measured. `estimates` leaves out observables that ought to be constant."""

    model: Model
    move: Move
    spins: Array  # where each chain ended
    series: Series
    estimates: dict[str, Estimate]
    thin: int
    burn: int
    steps_timed: int  # over all chains
    work: Work
    seconds: float

    @property
    def length(self) -> int:
        return self.series["energy"].shape[-1]

    @property
    def status(self) -> Status:
        if not self.estimates:
            return "frozen"
        return max((each.status for each in self.estimates.values()), key=STATUSES.index)

    @property
    def needed(self) -> int:
        return max((each.needed for each in self.estimates.values()), default=0)

    @property
    def slowest(self) -> str | None:
        def slowness(name: str) -> float:
            return np.nan_to_num(self.estimates[name].tau, nan=math.inf)

        return max(self.estimates, key=slowness, default=None)

    @property
    def sweeps_per_step(self) -> float:
        return self.work.sweeps / self.steps_timed

    def tau(self, name: str | None) -> tuple[float, float]:
        """An observable's τ and its error, in sweeps."""
        if name is None or name not in self.estimates:
            return math.nan, math.nan
        scale = self.thin * self.sweeps_per_step
        return self.estimates[name].tau * scale, self.estimates[name].error * scale

    def objective(self, kind: Objective) -> tuple[float, float]:
        """The slowest τ, floored at half a step, or the seconds per sample; with its error."""
        tau, error = self.tau(self.slowest)
        tau = float(np.maximum(tau, self.thin * self.sweeps_per_step / 2))
        scale = 1 if kind == "sweeps" else 2 * self.seconds / self.work.sweeps
        return tau * scale, error * scale


def run_chains(
    model: Model,
    move: Move,
    plan: Plan,
    seed: np.random.SeedSequence,
    threads: int = 1,
    on_steps: Callable[[int], None] = lambda steps: None,
) -> Run:
    longest = plan.longest(model.n_spins)
    chains = Chains(model, move, seed, plan.chains, plan.thin, threads, plan.keep_states, on_steps)
    burn = plan.first_burn
    chains.burn(burn)
    done, target = 0, longest if plan.steps else min(_FIRST_ROUND, longest)
    while True:
        chains.extend(target - done)
        done = target
        # As an open-ended run grows, so does its burn-in.
        skip = max(0, done // 10 - burn // plan.thin) if plan.burn is plan.steps is None else 0
        series = chains.series(skip)
        if not chains.work.sweeps > 0:
            raise InputError(
                f"the move reports {chains.work.sweeps} sweeps; it must count its work"
            )
        run = Run(
            model=model,
            move=move,
            spins=chains.spins[:, 0],
            series=series,
            estimates=_estimates(series, chains, seed),
            thin=plan.thin,
            burn=burn + skip * plan.thin,
            steps_timed=done * plan.thin * plan.chains,
            work=chains.work,
            seconds=chains.seconds,
        )
        growth = _growth(run, plan)
        if model.log_weight is not None and plan.steps is None:
            spent = chains.work.sweeps * model.n_spins / (_EVALUATIONS * plan.most_steps)
            longest = max(done, min(longest, int(done / spent)))
        if done == longest or growth is None:
            return run
        target = min(int(done * min(max(growth * 1.2, 1.5), 4)), longest)


def _growth(run: Run, plan: Plan) -> float | None:
    """By what factor the run should still grow; None if it is over."""
    kind, cutoff = plan.cutoff
    if run.status == "frozen":
        return 4 if run.length < _FROZEN_AFTER and cutoff == math.inf else None
    value, error = run.objective(kind)
    # A run that is too short underestimates τ, so it is safe to give up on one.
    if value - min(2 * error, value / 2) > cutoff and (run.status == "ok" or not plan.patient):
        return None
    if run.status == "ok" and error <= plan.precision * value:
        return None
    precise = 1 if value > cutoff and plan.patient else (error / value / plan.precision) ** 2
    return max(run.needed / run.length, precise)


def _estimates(series: Series, chains: Chains, seed: np.random.SeedSequence) -> dict[str, Estimate]:
    observables = scored(series, chains.model)
    estimates = {name: estimate_tau(values) for name, values in observables.items()}
    frozen = [name for name, each in estimates.items() if each.status == "frozen"]
    if frozen:
        reference = _reference(chains, seed, min(series["energy"].shape[-1], _REFERENCE_STEPS))
        for name in frozen:
            if _one_value(observables[name]) and _one_value(reference[name]):
                del estimates[name]
    return estimates


def _one_value(series: Array) -> bool:
    return all(is_constant(each) for each in np.array(series, float, ndmin=3))


def _reference(chains: Chains, seed: np.random.SeedSequence, steps: int) -> dict[str, Array]:
    """A heat bath from where the chains are. What it cannot change either ought to be constant."""
    model, spins = chains.model, chains.spins
    reference = Chains(model, local_sweep(model, heat_bath=True), seed, len(spins))
    reference.restart_from(spins)
    reference.extend(steps if model.log_weight is None else 1 + steps // model.n_spins)
    return scored(reference.series(), model)
