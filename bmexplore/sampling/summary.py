"""Summing a run up as one measurement."""

import math

import pandas as pd

from bmexplore.moves.move import engine_names, estimated_sweep_price
from bmexplore.sampling.measurement import AVERAGES, Measurement, MoveCurve, plain_numbers
from bmexplore.sampling.run_result import Run

#: Thinning raises the estimate of τ. At a τ of this many measurements it does so by about 2%.
RESOLVED_MEASUREMENTS = 2
UPPER_BOUND = "thin hides anything faster, so tau is an upper bound"
_ENOUGH_CHAINS = 4


def summarise(run: Run) -> Measurement:
    """Return what the run measured. The caller adds the algorithm, the parameters and the seed."""
    work = run.work
    notes = [*_notes(run), run.diagnostics.note, run.move.note]
    averages = {name: result.quantity for name, result in run.averages.items()}
    # An average that has no column in every table is reported as a user's observable is.
    observed = {name: averages.pop(name) for name in list(averages) if name not in AVERAGES}
    observed |= {name: result.quantity for name, result in run.observed.items()}
    slices = None if run.model.estimators is None else run.model.estimators.slices
    return Measurement(
        status=run.status,
        note="; ".join(note for note in notes if note),
        n_spins=run.model.n_spins,
        time_step=None if slices is None else run.model.beta / slices,
        averages=averages,
        observed=observed,
        curves={name: _plain_curve(each) for name, each in run.diagnostics.curves.items()},
        tau=run.objective("sweeps"),
        slowest=run.slowest or "",
        tau_energy=run.tau("energy"),
        sweeps_per_step=run.sweeps_per_step,
        acceptance=work.accepted / work.proposed if work.proposed else math.nan,
        ns_per_spin=run.seconds / work.sweeps / run.free_sites * 1e9,
        seconds_per_sample=run.objective("seconds"),
        training_seconds=run.move.training_seconds,
        engine="+".join(engine_names(run.move)),
        steps=run.length * run.thin,
        burn=run.burn,
        thin=run.thin,
        chains=len(run.spins),
        cost=run.move.cost,
        sweep_price=estimated_sweep_price(run.move, run.model.n_spins),
    )


def _plain_curve(curve: pd.Series) -> MoveCurve:
    index = curve.index
    x = plain_numbers(index.to_numpy()) if index.dtype.kind in "iuf" else list(map(str, index))
    values = pd.to_numeric(curve, errors="coerce").to_numpy(float)
    return MoveCurve(str(index.name or ""), x, plain_numbers(values))


def _notes(run: Run) -> list[str]:
    notes = []
    if run.clamps_differ:
        notes.append(
            "the chains are clamped to different values, so this row pools different "
            "distributions, and its tau and status compare chains that need not agree"
        )
    if run.status != "ok":
        return [*notes, _why_not_ok(run)]
    if len(run.spins) < _ENOUGH_CHAINS:
        notes.append(f"with fewer than {_ENOUGH_CHAINS} chains, one that is stuck can go unnoticed")
    resolved_tau = RESOLVED_MEASUREMENTS * run.sweeps_per_measurement
    if run.thin > 1 and run.objective("sweeps").value < resolved_tau:
        notes.append(UPPER_BOUND)
    for name, result in run.averages.items():
        if result.omission:
            notes.append(f"{name} is left out, as {result.omission}")
    return notes


def _why_not_ok(run: Run) -> str:
    needs = f"the run needs at least {_rounded_up(run.needed * run.thin)} steps per chain"
    if run.tau_status == "too-short":
        if any(estimate.hints_at_slower_mode for estimate in run.estimates.values()):
            return f"averages over long stretches hint at a slower mode, so {needs}"
        return needs
    if run.tau_status == "unmixed":
        return f"the chains disagree; if they mix at all, {needs}"
    if run.tau_status == "frozen":
        return f"{run.slowest or 'every observable'} never changed"
    if run.diagnostics.shortfall > 1:
        return needs
    if run.missed_phase is not None:
        return f"{run.missed_phase}, so there may be another phase that this run never visited"
    if run.disconnection is not None:
        return run.disconnection
    if run.missed_sector is not None:
        return (
            f"a test chain from a different starting state stays at another {run.missed_sector}, "
            "at a similar or lower energy, so this update does not reach all the likely states"
        )
    shifted = [name for name, result in run.averages.items() if result.start_matters]
    if shifted:
        return (
            f"the first steps are not in equilibrium, and they shift the average {shifted[0]}; "
            "raise burn"
        )
    disputed = [name for name, result in run.averages.items() if result.chains_disagree]
    if disputed:
        return f"the chains disagree on {disputed[0]}"
    name = next(name for name, result in run.observed.items() if result.status == run.status)
    if run.status == "unmixed":
        return (
            f"the observable {name} does not mix: the chains disagree on it, or it never changes "
            "sign"
        )
    return f"the observable {name} needs more steps, or a longer burn-in"


def _rounded_up(number: int) -> int:
    """Round a positive number up to two significant digits."""
    unit = 10 ** max(len(str(number)) - 2, 0)
    return math.ceil(number / unit) * unit
