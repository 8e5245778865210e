"""The pictures of a study's page."""

import math
import warnings
from collections.abc import Mapping
from typing import Any

import matplotlib
import numpy as np
import optuna
import pandas as pd
from matplotlib.figure import Figure

from bmexplore.reporting.plots import log_scale, points
from bmexplore.sampling.summary import Row
from bmexplore.storage.database import quiet_optuna

_FEWEST_RANKED, _MOST_SHOWN = 20, 10


def history_figure(trials: pd.DataFrame, column: str) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, (stage, rows) in enumerate(trials.groupby("stage", sort=False)):
        points(axes, rows, "trial", column, label=stage, color=f"C{number}", ls="")
    best = trials[column].where(trials["status"] == "ok").cummin().ffill()
    axes.step(trials["trial"], best, "k", where="post", lw=1, label="best so far")
    log_scale(axes)
    axes.set(xlabel="trial", ylabel="τ (sweeps)" if column == "tau" else "seconds per sample")
    figure.legend(loc="outside right upper")
    return figure


def curves_figure(curves: Mapping[str, Any], comparison: pd.DataFrame) -> Figure:
    figure = Figure((9, 3.6), layout="constrained")
    axes = figure.subplots()
    for number, row in enumerate(comparison.to_dict("records")):
        if curve := curves.get(row["algorithm"]):
            doubt = "" if row["status"] == "ok" else f", {row['status']}"
            label = f"{row['algorithm']} ({row['slowest']}{doubt})"
            axes.plot(*curve, ".--" if doubt else ".-", color=f"C{number}", lw=1, label=label)
    axes.axhline(0, color="grey", lw=0.5)
    axes.set(xscale="log", xlabel="lag (sweeps)", ylabel="autocorrelation ρ")
    axes.xaxis.set_major_formatter("{x:g}")
    figure.legend(loc="outside right upper")
    return figure


def clusters_figure(row: Row) -> Figure:
    """One state as the winner and as Swendsen-Wang split it; without a layout, the sizes alone."""
    sizes, planes = row["_picture"]["sizes"], row["_picture"].get("planes")
    names = ["the winner", "Swendsen-Wang"][-len(sizes) :]
    figure = Figure((9, 3.4), layout="constrained")
    if planes is None:
        axes = figure.subplots()
        for name, each in zip(names, sizes, strict=True):
            axes.loglog(np.arange(len(each)) + 1, each, ".-", label=name)
        axes.set(xlabel="rank of the cluster", ylabel="sites")
        axes.legend()
        return figure
    panels = figure.subplots(1, len(planes), subplot_kw={"xticks": [], "yticks": []})
    panels[0].imshow(planes[0], cmap="gray", vmin=-1.3, vmax=1.1, interpolation="nearest")
    panels[0].set_title(f"a state of {row['n_spins']:,} spins", fontsize=10)
    palette = matplotlib.colormaps["tab20"]([*range(0, 20, 2), *range(1, 20, 2)])
    for axes, ranks, name, each in zip(panels[1:], np.array(planes[1:]), names, sizes, strict=True):
        # The largest cluster has a colour to itself.
        axes.imshow(palette[np.where(ranks, (ranks - 1) % 19 + 1, 0)], interpolation="nearest")
        axes.set_title(f"{name}: largest {each[0] / row['n_spins']:.0%}", fontsize=10)
    return figure


def importances(trials: pd.DataFrame, column: str) -> dict[str, float]:
    """PED-ANOVA (Watanabe et al., 2023) on each trial's choices and its estimate, `ok` or not."""
    rated = trials[trials["status"].isin(["ok", "too-short"]) & (trials[column] > 0)]
    choices = rated[rated["stage"] != "baseline"].filter(regex=r"^param\..*(?<!\.value)$")
    choices = choices.map(str, na_action="ignore").loc[:, lambda c: c.nunique() > 1]
    if len(choices) < _FEWEST_RANKED or choices.empty:
        return {}
    space: dict[Any, Any] = {
        name: optuna.distributions.CategoricalDistribution(sorted(set(values.dropna())))
        for name, values in choices.items()
    }
    with quiet_optuna(), warnings.catch_warnings(action="ignore"):
        study, scores = optuna.create_study(), rated.loc[choices.index, column]
        for (_, point), score in zip(choices.iterrows(), scores, strict=True):
            values: dict[Any, Any] = point.dropna().to_dict()
            own = {name: space[name] for name in values}
            study.add_trial(
                optuna.trial.create_trial(params=values, distributions=own, value=math.log(score))
            )
        found = optuna.importance.get_param_importances(study, params=list(space))
    return {name.removeprefix("param."): value for name, value in found.items()}


def importance_figure(ranked: Mapping[str, float]) -> Figure:
    names = sorted(ranked, key=ranked.__getitem__)[-_MOST_SHOWN:]
    figure = Figure((9, 1 + 0.25 * len(names)), layout="constrained")
    axes = figure.subplots()
    axes.barh(names, [ranked[name] for name in names])
    axes.set(xlabel="importance")
    return figure
