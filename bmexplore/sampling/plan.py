"""How long a run is to be, and whether it fits the limits."""

import math
from dataclasses import dataclass
from typing import Literal

from bmexplore.errors import InputError
from bmexplore.model.deferred_cells import DeferredCells
from bmexplore.model.model import Model
from bmexplore.model.observables import replicas_needed
from bmexplore.moves.move import Move, estimated_sweep_price, sweeps_per_step_of

#: What a search minimises: τ in sweeps, or the CPU seconds per independent sample.
Objective = Literal["sweeps", "seconds"]

MAX_MEASUREMENTS = 20_000_000
MAX_STATE_BYTES = 2**31
#: The most that an open-ended run may do, in spins times steps over all chains.
_OPEN_ENDED_BUDGET = 4e9
#: The same in spins times sweeps, which is the tighter limit where a step makes many sweeps.
_OPEN_ENDED_UPDATES = 1e11
#: The estimated nanoseconds that an ordinary step may take, for each term of the model. A small
#: model can afford the higher figure, until a step takes `_GENEROUS_UP_TO` nanoseconds.
_PRICE_PER_TERM, _GENEROUS_PRICE_PER_TERM = 8.0, 40.0
_GENEROUS_UP_TO = 60_000.0
#: A sparser model counts as having the terms of a square lattice.
_FEWEST_TERMS_PER_SPIN = 2
#: To get the error of τ below `_ROUGH_PRECISION`, a plan that counts the price spends at most this
#: many estimated nanoseconds for each of its `most_steps`.
_PRICE_FOR_PRECISION = 15_000.0
_ROUGH_PRECISION = 0.12
_LEAST_BURN = 100
_BYTES_PER_SPIN = 8
_BYTES_PER_MEASUREMENT = 250
#: With more than two values, a measurement also holds the fraction of each, in several copies.
_BYTES_PER_VALUE = 48
#: Kept states are copied twice while they are put together.
_COPIES_OF_STATES = 3


@dataclass(frozen=True)
class Plan:
    """The length of a run.

    A run without `steps` is open-ended. It goes on until τ is `ok` and its relative error is
    below `precision`, or until its budget is spent.
    """

    steps: int | None = None
    burn: int | None = None
    chains: int = 4
    thin: int = 1
    keep_states: bool = False
    precision: float = 0.05
    #: The most measurements of an open-ended run, over all chains.
    most_steps: int = 2**20
    #: An open-ended run is first analysed when it has this many measurements per chain.
    first_round: int = 500
    #: An open-ended run gives up as soon as this objective is clearly above this value.
    cutoff: tuple[Objective, float] = ("sweeps", math.inf)
    #: A patient run does not give up until its status is `ok`.
    patient: bool = False
    #: Whether an open-ended run gives up once its τ is clearly too large to be `ok` in its budget.
    quits_if_out_of_reach: bool = False
    #: Whether the price of a step limits the run. See `weight_of_step` and `affordable_precision`.
    counts_price: bool = False

    @property
    def first_burn(self) -> int:
        """The steps of burn-in that come before the first measurement."""
        if self.burn is not None:
            return self.burn
        if self.steps is None:
            return _LEAST_BURN
        return max(_LEAST_BURN, self.steps // 10)

    def extra_burn_in(self, measurements: int) -> int:
        """Return how many of a chain's first measurements count as burn-in after all.

        As an open-ended run grows, its burn-in stays a tenth of it, unless the user has set it.
        """
        if self.burn is not None or self.steps is not None:
            return 0
        return max(0, measurements // 10 - self.first_burn // self.thin)

    def longest(self, n_spins: int, sweeps_per_step: float = 1.0) -> int:
        """Return the most measurements per chain, or refuse a run that is past a limit."""
        if self.steps is None:
            budget = min(_OPEN_ENDED_BUDGET, _OPEN_ENDED_UPDATES / max(sweeps_per_step, 1))
            limits = [budget / (n_spins * self.thin), self.most_steps]
            if self.keep_states:
                limits.append(MAX_STATE_BYTES / n_spins)
            return max(1, int(min(limits) / self.chains))

        per_chain = self.steps // self.thin
        total = per_chain * self.chains
        if total == 0:
            raise InputError(f"thin = {self.thin} leaves no measurement in {self.steps} steps")
        if total > MAX_MEASUREMENTS:
            raise InputError(
                f"{total:,} measurements are past the limit of {MAX_MEASUREMENTS:,}; raise thin"
            )
        if self.keep_states and total * n_spins > MAX_STATE_BYTES:
            raise InputError(
                f"the states would take {total * n_spins / 2**30:.3g} GiB, "
                f"past the limit of {MAX_STATE_BYTES // 2**30} GiB; raise thin, or write them "
                "to a file"
            )
        return per_chain

    def weight_of_step(self, model: Model, move: Move) -> float:
        """Return as how many steps the plan counts one step of the move, which is at least one.

        The price of a step holds all its sweeps, those of every replica included. It comes from
        counting operations, so the clock has no effect on the length of a run.
        """
        if not self.counts_price or model.log_weight is not None:
            return 1.0  # An opaque weight has a budget of its own.
        price = sweeps_per_step_of(move) * estimated_sweep_price(move, model.n_spins)
        return max(1.0, price / ordinary_step_price(model))

    def affordable_precision(self, relative_error: float, price_so_far: float) -> float:
        """Return the precision at which a run aims that has reached this error at this price.

        The price is in estimated nanoseconds. Half the error takes four times the price, so a plan
        that counts the price settles for a rough τ where a precise one would take many seconds.
        """
        if not self.counts_price:
            return self.precision
        price_for_precision = self.most_steps * _PRICE_FOR_PRECISION
        reachable = relative_error * math.sqrt(price_so_far / price_for_precision)
        return max(self.precision, min(_ROUGH_PRECISION, reachable))

    def memory(self, model: Model) -> float:
        """Return roughly the bytes that the run takes at its peak, the model's included."""
        tables = [terms.sites for terms in model.terms.values()]
        for group in model.tables.values():
            tables += [group.sites, group.energies]
        if not isinstance(model.cells, DeferredCells):
            tables += model.cells.values()
        model_bytes = 2 * sum(table.nbytes for table in tables)
        replicas = self.chains * replicas_needed(model)
        chain_bytes = replicas * model.n_spins * _BYTES_PER_SPIN
        bytes_per_measurement = _BYTES_PER_MEASUREMENT
        if model.n_values > 2:
            bytes_per_measurement += _BYTES_PER_VALUE * model.n_values
        if self.keep_states:
            bytes_per_measurement += _COPIES_OF_STATES * model.n_spins
        series_bytes = self.chains * self.longest(model.n_spins) * bytes_per_measurement
        return model_bytes + chain_bytes + series_bytes


def ordinary_step_price(model: Model) -> float:
    """Return the estimated nanoseconds up to which a step of a search counts as a single step."""
    n_terms = sum(len(terms.sites) for terms in model.terms.values())
    n_terms += sum(len(tables.sites) for tables in model.tables.values())
    n_terms = max(n_terms, _FEWEST_TERMS_PER_SPIN * model.n_spins)
    return max(_PRICE_PER_TERM * n_terms, min(_GENEROUS_PRICE_PER_TERM * n_terms, _GENEROUS_UP_TO))
