"""The figures of a study's page."""

import itertools
import math
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import optuna
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from bmexplore.kernels.jit import Array
from bmexplore.reporting.plots import distinct_colours, draw_values, log_scale, points
from bmexplore.storage.database import quiet_optuna
from bmexplore.study.diagnosis import ClusterPicture, Diagnosis, Image

_WIDTH = 9  # inches
#: With fewer trials than this, the importance of a choice would be noise.
_FEWEST_TRIALS_FOR_IMPORTANCE = 20
_MOST_IMPORTANCES_SHOWN = 10


def history_figure(trials: pd.DataFrame, column: str) -> Figure:
    """Return a figure of each trial's value in `column`, and of the best value so far."""
    figure = Figure((_WIDTH, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, (stage, rows) in enumerate(trials.groupby("stage", sort=False)):
        points(axes, rows, "trial", column, label=stage, color=f"C{number}", ls="")
    trusted_values = trials[column].where(trials["status"] == "ok")
    best_so_far = trusted_values.cummin().ffill()
    axes.step(trials["trial"], best_so_far, "k", where="post", lw=1, label="best so far")
    log_scale(axes)
    axes.set(xlabel="trial", ylabel="τ (sweeps)" if column == "tau" else "seconds per sample")
    figure.legend(loc="outside right upper")
    return figure


def price_figure(trials: pd.DataFrame, answers: Mapping[str, int]) -> Figure:
    """Return a figure of each trial's τ against the time of its sweep.

    `answers` gives the trials to mark, by their labels. Diagonals join equal times per sample.
    """
    figure = Figure((_WIDTH, 4.6), layout="constrained")
    axes = figure.subplots()
    measured = trials[(trials["tau"] > 0) & (trials["ns_per_spin"] > 0)]
    is_baseline = measured["stage"] == "baseline"
    points(axes, measured[~is_baseline], "ns_per_spin", "tau", label="trials", color="C0", ls="")
    baselines = measured[is_baseline].groupby("algorithm", sort=False)
    baseline_colours = itertools.cycle(["C1", "k", "C6", "C5", "C8", "C4"])
    for (name, row), colour in zip(baselines, baseline_colours, strict=False):
        points(axes, row, "ns_per_spin", "tau", "s", label=name, color=colour, ls="", zorder=2.5)
    for (label, number), marker, colour in zip(answers.items(), "oD", ("C2", "C3"), strict=False):
        answer = measured[measured["trial"] == number]
        style: dict[str, Any] = {"ms": 11, "mfc": "none", "mew": 2, "color": colour}
        axes.plot(answer["ns_per_spin"], answer["tau"], marker, label=label, **style)
    axes.set(xscale="log", xlabel="price of a sweep (CPU ns per spin)", ylabel="τ (sweeps)")
    log_scale(axes)
    axes.xaxis.set_major_formatter("{x:g}")
    _draw_diagonals(axes)
    figure.legend(loc="outside right upper")
    return figure


def _draw_diagonals(axes: Axes) -> None:
    """Draw a line for each power of ten of the product x·y, and keep the limits of the axes."""
    x_limits, y_limits = np.array(axes.get_xlim()), np.array(axes.get_ylim())
    lowest, highest = np.log10(x_limits * y_limits)
    for number, power in enumerate(range(math.ceil(lowest), math.floor(highest) + 1)):
        label = "equal time per sample" if number == 0 else None
        axes.plot(x_limits, 10.0**power / x_limits, color="0.8", lw=0.8, zorder=0, label=label)
    axes.set(xlim=x_limits, ylim=y_limits)


def curves_figure(comparison: Sequence[Diagnosis]) -> Figure:
    """Return a figure of each algorithm's autocorrelation. A run that is not `ok` is dashed."""
    figure = Figure((_WIDTH, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, diagnosis in enumerate(comparison):
        curve = diagnosis.curve
        if curve is None:
            continue
        measurement = diagnosis.measurement
        if measurement.is_ok:
            label = f"{measurement.algorithm} ({measurement.slowest})"
            style = ".-"
        else:
            label = f"{measurement.algorithm} ({measurement.slowest}, {measurement.status})"
            style = ".--"
        axes.plot(curve.lags, curve.rho, style, color=f"C{number}", lw=1, label=label)
    axes.axhline(0, color="grey", lw=0.5)
    axes.set(xscale="log", xlabel="lag (sweeps)", ylabel="autocorrelation ρ")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper")
    return figure


def clusters_figure(picture: ClusterPicture, n_spins: int) -> Figure:
    """Return a figure of one state, split into the winner's clusters and into Swendsen-Wang's.

    For a model without a layout, the figure shows only the sizes of the clusters.
    """
    winner_has_clusters = len(picture.sizes) == 2
    names = ["the winner", "Swendsen-Wang"] if winner_has_clusters else ["Swendsen-Wang"]
    figure = Figure((_WIDTH, 3.4), layout="constrained")
    if picture.spins is None or picture.ranks is None:
        axes = figure.subplots()
        for name, sizes in zip(names, picture.sizes, strict=True):
            axes.loglog(np.arange(len(sizes)) + 1, sizes, ".-", label=name)
        axes.set(xlabel="rank of the cluster", ylabel="sites")
        axes.legend()
        return figure

    state_axes, *panels = figure.subplots(
        1, 1 + len(names), subplot_kw={"xticks": [], "yticks": []}
    )
    if picture.values is None:
        state_axes.imshow(picture.spins, cmap="gray", vmin=-1.3, vmax=1.1, interpolation="nearest")
    else:
        draw_values(state_axes, picture.spins, picture.values)
    state_axes.set_title(f"a state of {n_spins:,} spins", fontsize=10)
    for axes, name, ranks, sizes in zip(panels, names, picture.ranks, picture.sizes, strict=True):
        axes.imshow(_cluster_colours(ranks), interpolation="nearest")
        axes.set_title(f"{name}: largest {sizes[0] / n_spins:.0%}", fontsize=10)
    return figure


def _cluster_colours(ranks: Image) -> Array:
    """Return a colour for each site. The largest cluster has the first colour to itself."""
    palette = distinct_colours()  # The larger clusters get the dark colours.
    rank = np.array(ranks)
    shared_colours = 1 + (rank - 1) % (len(palette) - 1)
    return palette[np.where(rank == 0, 0, shared_colours)]


def importances(trials: pd.DataFrame, column: str) -> dict[str, float]:
    """Return how much each choice of the search space affects `column`, if there are enough trials.

    The method is PED-ANOVA (Watanabe et al., 2023). A run that is too short counts by its estimate.
    """
    has_estimate = trials["status"].isin(["ok", "too-short"]) & (trials[column] > 0)
    rated = trials[has_estimate & (trials["stage"] != "baseline")]
    choices = _varied_choices(rated)
    if len(choices) < _FEWEST_TRIALS_FOR_IMPORTANCE or choices.empty:
        return {}
    distributions: dict[Any, optuna.distributions.BaseDistribution] = {
        name: optuna.distributions.CategoricalDistribution(sorted(set(values.dropna())))
        for name, values in choices.items()
    }
    with quiet_optuna(), warnings.catch_warnings(action="ignore"):
        study = optuna.create_study()
        for (_, row), score in zip(choices.iterrows(), rated[column], strict=True):
            point: dict[Any, Any] = row.dropna().to_dict()
            trial = optuna.trial.create_trial(
                params=point,
                distributions={name: distributions[name] for name in point},
                value=math.log(score),
            )
            study.add_trial(trial)
        found = optuna.importance.get_param_importances(study, params=list(distributions))
    return {name.removeprefix("param."): value for name, value in found.items()}


def _varied_choices(trials: pd.DataFrame) -> pd.DataFrame:
    """Return, as text, the columns of the choices that differ among the trials.

    A column that ends in `.value` holds a tuned number, and not a choice.
    """
    names = [
        name for name in trials.columns if name.startswith("param.") and not name.endswith(".value")
    ]
    choices = trials[names].map(str, na_action="ignore")
    return choices.loc[:, choices.nunique() > 1]


def importance_figure(importance_by_choice: Mapping[str, float]) -> Figure:
    """Return a bar chart of the most important choices."""
    ascending = sorted(importance_by_choice, key=lambda name: importance_by_choice[name])
    names = ascending[-_MOST_IMPORTANCES_SHOWN:]
    figure = Figure((_WIDTH, 1 + 0.25 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, [importance_by_choice[name] for name in names])
    axes.set(xlabel="importance")
    return figure
