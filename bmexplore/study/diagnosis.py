"""A job's row together with what explains it. Keys that begin with _ are no columns."""

import itertools
from typing import Any

import numpy as np

from bmexplore.execution.jobs import Job, measure
from bmexplore.kernels.jit import Array
from bmexplore.sampling.clusters import Probe, cluster_sizes
from bmexplore.sampling.observables import scored
from bmexplore.sampling.runs import Run
from bmexplore.sampling.summary import Row
from bmexplore.sampling.tau import autocorrelation
from bmexplore.updates.rules import MachineRule, resolve

_LAGS, _TAUS_SHOWN = 60, 10
_PICTURE_SIDE = 96


def diagnose(job: Job) -> Row:
    return measure(job, more=lambda run: _details(job, run))


class _Bonds(MachineRule):
    """No layers: the clusters of Swendsen and Wang."""

    def build(self, model: Any) -> Any:
        return self.flip_all(model)


def _details(job: Job, run: Run) -> Row:
    _, named, seed = job.unpack()
    # The chains have taken the first children of this seed.
    rng, model = np.random.default_rng(seed), run.model
    algorithm, details = resolve(named, model), {"_curve": _curve(run)}
    machines = (rule for rule in algorithm.moves if isinstance(rule, MachineRule))
    probes = [Probe(rule, model, rng) for rule in itertools.islice(machines, 1)]
    for probe in probes:
        details |= cluster_sizes(probe, run.move, run, rng)
    if model.log_weight is not None:
        return details
    labels = [probe.labels(run.spins[0]) for probe in [*probes, Probe(_Bonds(), model, rng)]]
    return details | {"_picture": _picture(run.spins[0], labels, model.shape)}


def _curve(run: Run) -> Any:
    """ρ of the slowest observable, against the lag in sweeps."""
    if run.slowest is None or not np.isfinite(tau := run.estimates[run.slowest].tau):
        return []
    pool = np.array(scored(run.series, run.model)[run.slowest], float, ndmin=3)
    rho = autocorrelation(pool - pool.mean(axis=(1, 2), keepdims=True))
    last = min(_TAUS_SHOWN * max(tau, 1), len(rho) - 1)
    lags = np.unique(np.geomspace(1, last, _LAGS).astype(int))
    return [(lags * run.thin * run.sweeps_per_step).tolist(), rho[lags].round(5).tolist()]


def _picture(spins: Array, labels: list[Array], shape: tuple[int, ...] | None) -> dict[str, Any]:
    """The largest clusters' sizes and, in a corner of a layout, the rank of each site's cluster."""
    sizes = [np.bincount(each) for each in labels]
    picture: dict[str, Any] = {"sizes": [np.sort(s[s > 0])[::-1][:200].tolist() for s in sizes]}
    if shape and len(shape) > 1:
        ranks = [
            np.argsort(np.argsort(-size, kind="stable"))[each]
            for size, each in zip(sizes, labels, strict=True)
        ]
        planes = np.reshape([spins, *ranks], (1 + len(ranks), -1, *shape[-2:]))
        picture["planes"] = planes[:, 0, :_PICTURE_SIDE, :_PICTURE_SIDE].tolist()
    return picture
