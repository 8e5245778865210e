"""Running chains for a set number of steps, or until τ is trustworthy."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bmexplore.engines.choice import local_sweep
from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, unbroken_orbits
from bmexplore.model.observables import Series
from bmexplore.model.user_observables import PreparedObservable
from bmexplore.moves import Move
from bmexplore.moves.clamped import moves_of_chains
from bmexplore.moves.move import estimated_sweep_price, sweeps_per_step_of
from bmexplore.sampling.chains import HEAT_BATH_STREAM, Chains, side_seed
from bmexplore.sampling.connectivity import find_disconnection
from bmexplore.sampling.measurement import least_plausible
from bmexplore.sampling.move_diagnostics import diagnostics_of, reset_diagnostics
from bmexplore.sampling.observed import estimate_observed
from bmexplore.sampling.phases import find_missed_phase
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.run_result import Run
from bmexplore.sampling.scouts import find_missed_sector, is_cold
from bmexplore.sampling.tau import Estimate, estimate_tau, is_constant, length_needed_at

#: An open-ended run grows in rounds, each by a factor between these two, and aims a little further
#: than seems necessary.
_LEAST_GROWTH = 1.5
_MOST_GROWTH = 4
_GROWTH_MARGIN = 1.2
#: An open-ended run may evaluate an opaque weight this often for each of its plan's `most_steps`.
_EVALUATIONS_PER_STEP = 4
#: An open-ended run gives up if a mode is still frozen after this many measurements per chain.
_FROZEN_AFTER = 8000
#: A run of dear steps may take this many times its budget, if that would make it `ok`. A ladder of
#: replicas, for one, knows its τ long before it has made enough round trips.
_PATIENCE = 4
#: However dear its steps are, a run may take this many measurements per chain.
_FEWEST_DEAR_STEPS = 125
_HEAT_BATH_STEPS = 1000
#: Among forbidden states a heat bath is dear and often cannot move at all, and scouts check the run
#: anyway. So each chain's heat bath makes only about this many updates.
_CONSTRAINED_HEAT_BATH_UPDATES = 2**19
#: The most steps that the first chain takes alone, before the second starts from its reverse.
_SETTLING_STEPS = 1000
#: Threads wait for each other at a pause, so pauses must be rare enough to cost next to nothing.
_SHORTEST_STRETCH_SECONDS = 0.25


@dataclass
class RunPosition:
    """How far a run has come. With the chains, it is all that is needed to continue the run."""

    burnt_steps: int = 0
    measurements: int = 0
    #: The number of measurements per chain at which the run is next analysed.
    target: int = 0
    #: How many of the measurements an open-ended run has counted as burn-in after all.
    skipped: int = 0


def run_chains(
    model: Model,
    move: Move,
    plan: Plan,
    seed: np.random.SeedSequence,
    threads: int = 1,
    on_steps: Callable[[int], None] = lambda steps: None,
    observed: Sequence[PreparedObservable] = (),
) -> Run:
    """Run new chains of a move for as long as the plan says, and return what they measured."""
    plan.longest(model.n_spins)  # refuses a run that is past a limit, before any work
    chains = Chains(
        model,
        move,
        seed,
        plan.chains,
        plan.thin,
        threads,
        plan.keep_states,
        on_steps,
        observed=observed,
    )
    disperse(chains, plan.first_burn)
    return continue_run(chains, plan, RunPosition())


def disperse(chains: Chains, burn: int) -> None:
    """Start new chains in different ordered states, before a burn-in of this many steps."""
    if chains.model.n_values > 2:
        # The other chains keep their random starts, which lead to the disordered phase.
        orbits = unbroken_orbits(chains.model, is_clamped=chains.clamp is not None)
        chains.order_even_chains([orbit[0] for orbit in orbits])
    elif chains.model.has_odd_terms or chains.clamp is not None:
        # In a symmetric model the two ordered states are mirror images, with the same averages.
        chains.oppose_first_chains(min(burn // 2, _SETTLING_STEPS))


def continue_run(
    chains: Chains, plan: Plan, position: RunPosition, at_pause: Callable[[], None] | None = None
) -> Run:
    """Burn the chains in and measure them, from `position` to the end of the plan.

    `position` is kept up to date. If `at_pause` is given, the chains pause a few times per second
    and call it, so that it can save them. The results do not depend on those pauses.
    """
    longest = plan.longest(chains.model.n_spins, sweeps_per_step_of(chains.moves[0]))
    weight = plan.weight_of_step(chains.model, chains.moves[0])
    affordable = min(longest, max(int(longest / weight), _FEWEST_DEAR_STEPS))
    for steps in _stretches(
        plan.first_burn - position.burnt_steps, chains.steps_per_call, at_pause
    ):
        chains.burn(steps)
        position.burnt_steps += steps
    if position.measurements == 0:
        reset_diagnostics(chains)

    if plan.steps is not None:
        position.target = position.skipped + affordable
    elif position.target == 0:
        position.target = min(plan.first_round, affordable)
    while True:
        missing = position.target - position.measurements
        for measurements in _stretches(missing, chains.states_per_batch, at_pause):
            chains.extend(measurements)
            position.measurements += measurements

        done = position.measurements
        position.skipped = max(position.skipped, plan.extra_burn_in(done))
        run = _analyse(chains, plan, done, position.skipped)
        limit = affordable
        reach = min(longest, _PATIENCE * affordable)
        if plan.steps is None and chains.model.log_weight is not None:
            limit = reach = min(limit, _affordable_length(run, plan, done))
        elif plan.steps is None and _deserves_patience(run, plan, reach):
            limit = reach
        is_over = done >= limit or (plan.quits_if_out_of_reach and _is_out_of_reach(run, reach))
        growth = None if is_over else _growth(run, plan)
        if growth is None:
            return _with_scouts(run, chains)
        growth = min(max(growth * _GROWTH_MARGIN, _LEAST_GROWTH), _MOST_GROWTH)
        position.target = min(int(done * growth), limit)


def _stretches(total: int, unit: int, at_pause: Callable[[], None] | None) -> Iterator[int]:
    """Split `total` into stretches of work, and call `at_pause` after each has been done.

    Every stretch but the last is a multiple of `unit`, the most that one call of a move does. So a
    move gets the same calls however the stretches fall.
    """
    if at_pause is None:
        if total > 0:
            yield total
        return
    size = unit
    while total > 0:
        started = time.monotonic()
        stretch = min(size, total)
        yield stretch
        total -= stretch
        if time.monotonic() - started < _SHORTEST_STRETCH_SECONDS:
            size *= 2
        at_pause()


def _analyse(chains: Chains, plan: Plan, measurements: int, skipped: int) -> Run:
    work = chains.work
    if math.isnan(work.sweeps) or work.sweeps <= 0:
        raise InputError(
            f"the move reports {work.sweeps} sweeps; it must count its work, and return that as a "
            "positive number of sweeps"
        )
    series = chains.observables.without_rounding_noise(chains.series(skipped))
    estimates = _estimate_modes(series, chains)
    slowest_tau = max((estimate.tau for estimate in estimates.values()), default=math.nan)
    observed = {
        each.name: estimate_observed(each, series, chains.recordings, skipped, slowest_tau)
        for each in chains.observables.observed
    }
    return Run(
        model=chains.model,
        move=chains.moves[0],
        observables=chains.observables,
        spins=chains.spins[:, 0].copy(),
        series=series,
        estimates=estimates,
        observed=observed,
        thin=plan.thin,
        burn=plan.first_burn + skipped * plan.thin,
        skipped=skipped,
        steps_timed=measurements * plan.thin * plan.chains,
        work=work,
        seconds=chains.seconds,
        free_sites=chains.model.n_spins - (0 if chains.clamp is None else len(chains.clamp.sites)),
        clamps_differ=chains.clamp is not None and chains.clamp.differs_between_chains,
        diagnostics=diagnostics_of(chains),
    )


def _affordable_length(run: Run, plan: Plan, measurements: int) -> int:
    """Return the measurements per chain that use up the budget for an opaque weight."""
    evaluations = run.work.sweeps * run.model.n_spins
    fraction_spent = evaluations / (_EVALUATIONS_PER_STEP * plan.most_steps)
    return int(measurements / fraction_spent)


def _deserves_patience(run: Run, plan: Plan, longest: int) -> bool:
    """Return whether the run is not behind its cutoff, and could become `ok` at this length."""
    kind, cutoff = plan.cutoff
    is_ahead = run.objective(kind).value <= cutoff
    return is_ahead and run.status == "too-short" and run.needed <= longest


def _is_out_of_reach(run: Run, longest: int) -> bool:
    """Return whether the run could not be `ok` at this length, even at half of its present τ."""
    if run.slowest is None or run.tau_status == "frozen":
        return False
    tau = run.estimates[run.slowest].tau
    return tau > 0 and length_needed_at(tau / 2, len(run.spins)) > longest


def _growth(run: Run, plan: Plan) -> float | None:
    """Return the factor by which an open-ended run should still grow, or None if it is over."""
    kind, cutoff = plan.cutoff
    if run.clamps_differ:
        # Such chains never agree, so the run would only end with its budget.
        return None if run.length >= _FROZEN_AFTER else _MOST_GROWTH
    if run.tau_status == "frozen":
        may_thaw = run.length < _FROZEN_AFTER and cutoff == math.inf
        return _MOST_GROWTH if may_thaw else None

    objective = run.objective(kind)
    relative_error = objective.error / objective.value
    # A run that is too short underestimates τ, so it is safe to give up on such a run too.
    if least_plausible(objective) > cutoff and (not plan.patient or run.status == "ok"):
        return None
    precision = plan.precision
    if run.model.log_weight is None:
        price_so_far = run.work.sweeps * estimated_sweep_price(run.move, run.model.n_spins)
        precision = plan.affordable_precision(relative_error, price_so_far)
    if relative_error <= precision and run.status == "ok":
        return None

    growth_for_status = run.needed / run.length
    if plan.patient and objective.value > cutoff:
        return max(growth_for_status, 1)
    growth_for_precision = (relative_error / precision) ** 2
    return max(growth_for_status, growth_for_precision)


def _with_scouts(run: Run, chains: Chains) -> Run:
    """Return the run, marked if it seems `ok` yet has missed a phase or some likely states."""
    if run.status != "ok" or run.clamps_differ:
        return run
    tau = max(estimate.tau for estimate in run.estimates.values())
    if chains.model.has_forbidden_states:
        # These scouts excuse no difference, so they also find any ground states that were missed.
        if disconnection := find_disconnection(chains, tau, run.length):
            return replace(run, disconnection=disconnection)
    elif is_cold(run.series) and (missed_sector := find_missed_sector(chains, run.series, tau)):
        return replace(run, missed_sector=missed_sector)
    if chains.model.n_values > 2 and (missed_phase := find_missed_phase(chains, run.series, tau)):
        return replace(run, missed_phase=missed_phase)
    return run


def _estimate_modes(series: Series, chains: Chains) -> dict[str, Estimate]:
    """Estimate τ of each mode, except those that ought to be constant.

    A mode ought to be constant if it has one value in all chains, and a heat bath cannot change
    that value either. The energy near T = 0 is such a mode.
    """
    modes = chains.observables.modes(series)
    estimates = {name: estimate_tau(values) for name, values in modes.items()}
    frozen = [name for name, estimate in estimates.items() if estimate.status == "frozen"]
    constant = [name for name in frozen if _has_one_value(modes[name])]
    if constant:
        steps = min(series["energy"].shape[-1], _HEAT_BATH_STEPS)
        under_heat_bath = _modes_under_heat_bath(chains, steps)
        for name in constant:
            if _has_one_value(under_heat_bath[name]):
                del estimates[name]
    return estimates


def _has_one_value(series: Array) -> bool:
    return all(is_constant(component) for component in np.array(series, float, ndmin=3))


def _modes_under_heat_bath(chains: Chains, steps: int) -> dict[str, Array]:
    """Run a local heat bath from copies of the chains' states, and return its modes."""
    model = chains.model
    moves = moves_of_chains(model, partial(local_sweep, heat_bath=True), chains.clamp, len(chains))
    seed = side_seed(chains.seed, HEAT_BATH_STREAM)
    states = chains.spins[:, 0]
    heat_bath = Chains(model, moves, seed, len(chains), clamp=chains.clamp, initial=states)
    heat_bath.set_spins(chains.spins[:, : heat_bath.replicas])
    if model.log_weight is not None:
        steps = 1 + steps // model.n_spins  # each step evaluates the weight once per spin
    if model.has_forbidden_states:
        steps = min(steps, 1 + _CONSTRAINED_HEAT_BATH_UPDATES // model.n_spins)
    heat_bath.extend(steps)
    observables = heat_bath.observables
    return observables.modes(observables.without_rounding_noise(heat_bath.series()))
