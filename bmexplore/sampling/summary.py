"""One row of results for a run."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.sampling.measurement import Measurement
from bmexplore.sampling.runs import Run
from bmexplore.sampling.tau import estimate_tau

Row = dict[str, Any]
DISPUTED = "DISPUTED"
AVERAGES = ("energy", "order", "binder", "specific_heat", "susceptibility")
#: The columns that follow `algorithm` and the model's parameters.
COLUMNS = (
    "n_spins",
    *(name + suffix for name in AVERAGES for suffix in ("", "_err")),
    *("tau", "tau_err", "slowest", "tau_energy", "tau_energy_err", "sweeps_per_step"),
    *("acceptance", "ns_per_spin", "seconds_per_sample", "seconds_per_sample_err"),
    *("training_seconds", "status", "steps", "burn", "chains", "seed", "note"),
)


def storable(row: Row) -> Row:
    """JSON has no NaN."""
    return {k: None if isinstance(v, float) and not math.isfinite(v) else v for k, v in row.items()}


def restored(row: Row) -> Row:
    return {key: math.nan if value is None else value for key, value in row.items()}


def summarise(run: Run) -> Measurement:
    """Return what the run measured. The caller adds the algorithm, the parameters and the seed."""
    return Measurement.from_json(_row(run) | {"cost": run.move.cost, "_parameters": {}})


def _row(run: Run) -> Row:
    row: Row = {"n_spins": run.model.n_spins}
    status, note = run.status, _note(run)
    for name, (value, fluctuation) in _averages(run).items():
        error, unmixed = error_of_mean(fluctuation)
        row[name], row[f"{name}_err"] = float(value), error
        if unmixed and status == "ok":
            status, note = "unmixed", f"the chains disagree on {name}"
    row["tau"], row["tau_err"] = run.objective("sweeps")
    row["tau_energy"], row["tau_energy_err"] = run.tau("energy")
    row["seconds_per_sample"], row["seconds_per_sample_err"] = run.objective("seconds")
    return row | {
        "slowest": run.slowest,
        "sweeps_per_step": run.sweeps_per_step,
        "acceptance": run.work.accepted / run.work.proposed if run.work.proposed else math.nan,
        "ns_per_spin": run.seconds / run.work.sweeps / run.model.n_spins * 1e9,
        "training_seconds": run.move.training_seconds,
        "status": status,
        "steps": run.length * run.thin,
        "burn": run.burn,
        "chains": len(run.series["energy"]),
        "note": "; ".join(filter(None, [note, run.move.note])),
    }


def _averages(run: Run) -> dict[str, tuple[float, Array]]:
    """Each average, and a series whose mean fluctuates as it does (Wolff's Γ method, 2004)."""
    energy, m, order = (run.series[name] for name in ("energy", "magnetization", "order"))
    beta, n_spins, squares = run.model.beta, run.model.n_spins, m**2
    heat = beta**2 * n_spins * (energy - energy.mean()) ** 2
    if run.model.log_weight is not None:  # what was traced out has a heat capacity of its own
        heat = np.full_like(heat, math.nan)
    # Without odd terms ⟨m⟩ is zero exactly, whichever sign a chain has lingered in.
    response = beta * n_spins * (m - m.mean() * run.model.has_odd_terms) ** 2
    second = squares.mean() or math.nan
    binder = (squares**2).mean() / second**2
    return {
        "energy": (energy.mean(), energy),
        "order": (order.mean(), order),
        "binder": (binder, (squares**2 / second - 2 * binder * squares) / second),
        "specific_heat": (heat.mean(), heat),
        "susceptibility": (response.mean(), response),
    }


def error_of_mean(series: Array) -> tuple[float, bool]:
    """The error, NaN for a series that never moved, and whether the chains disagree."""
    if not np.isfinite(series).all():
        return math.nan, False
    estimate = estimate_tau(series)
    variance = 2 * np.maximum(estimate.tau, 0.5) * series.var() / series.size
    return float(np.sqrt(variance)), estimate.status == "unmixed"


def _note(run: Run) -> str:
    needed = run.needed * run.thin
    unit = 10 ** max(len(str(needed)) - 2, 0)
    needs = f"needs at least {math.ceil(needed / unit) * unit} steps per chain"
    if run.status == "too-short":
        return needs
    if run.status == "unmixed":
        return f"the chains disagree; if they mix at all, the run {needs}"
    if run.status == "frozen":
        return f"{run.slowest or 'every observable'} never changed"
    notes = []
    if len(run.series["energy"]) < 4:
        notes.append("with fewer than 4 chains, one that is stuck can go unnoticed")
    if run.thin > 1 and run.objective("sweeps")[0] < run.thin * run.sweeps_per_step:
        notes.append("thin hides anything faster, so tau is an upper bound")
    return "; ".join(notes)


def disagreement(row: Row, reference: Row, errors: float = 5.0) -> str | None:
    """How the means of two runs differ by more than chance allows, if they do."""
    for name in ("energy", "order"):
        error = math.hypot(*np.nan_to_num([row[f"{name}_err"], reference[f"{name}_err"]]))
        if abs(row[name] - reference[name]) > errors * error + 1e-9 * abs(reference[name]):
            return (
                f"its {name}, {row[name]:.6g}, differs from {reference['algorithm']}'s "
                f"{reference[name]:.6g} by over {errors:g} errors"
            )
    return None


def with_disputes(rows: Sequence[Row]) -> list[Row]:
    """Rows of one model. Where two that are `ok` disagree, one is wrong, and both say so."""
    ok = [row for row in rows if row["status"] == "ok"]

    def noted(row: Row) -> Row:
        for other in ok if row["status"] == "ok" else []:
            if text := disagreement(row, other):
                warning = f"{DISPUTED}: {text}, so one of them is stuck or wrong"
                return row | {"note": "; ".join(filter(None, [warning, row["note"]]))}
        return row

    return [*map(noted, rows)]
