"""The job that measures an algorithm, and then looks at its clusters and its autocorrelation."""

from contextlib import suppress

import numpy as np

from bmexplore.errors import NotApplicable
from bmexplore.execution.jobs import Job, run_job
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model
from bmexplore.moves import Move
from bmexplore.sampling.clusters import ClusterProbe, cluster_sizes
from bmexplore.sampling.observables import scored
from bmexplore.sampling.run_result import Run
from bmexplore.sampling.tau import autocorrelation
from bmexplore.study.diagnosis import (
    AutocorrelationCurve,
    ClusterPicture,
    ClusterSizes,
    Diagnosis,
    Image,
)
from bmexplore.updates.algorithm import resolve
from bmexplore.updates.machine_rule import MachineRule

#: A curve has at most this many points, and ends at a lag of this many τ.
_CURVE_POINTS = 60
_CURVE_LENGTH_IN_TAU = 10
#: A picture lists the sizes of this many clusters, and shows a corner with this many sites a side.
_LISTED_CLUSTERS = 200
_PICTURE_SIDE = 96


class _PlainBonds(MachineRule):
    """A machine without layers, whose clusters are those of Swendsen and Wang."""

    def build(self, model: Model) -> Move:
        return self.flip_all(model)


def diagnose(job: Job) -> Diagnosis:
    """Run the job, and return its measurement with the details that explain it."""
    finished = run_job(job)
    run = finished.run
    model = run.model
    inputs = job.unpack()
    # The chains drew from children of this seed, so the seed itself gives fresh random numbers.
    rng = np.random.default_rng(inputs.seed)

    rules = resolve(inputs.algorithm, model).moves
    machine_rules = [rule for rule in rules if isinstance(rule, MachineRule)]
    probes = []
    clusters = ClusterSizes()
    if machine_rules:
        own_probe = ClusterProbe(machine_rules[0], model, rng)
        clusters = ClusterSizes.from_columns(cluster_sizes(own_probe, run.move, run, rng))
        probes.append(own_probe)

    picture = None
    if model.log_weight is None:
        # Tables that a local sweep can run may still be too large for clusters.
        with suppress(NotApplicable):
            probes.append(ClusterProbe(_PlainBonds(), model, rng))
            spins = run.spins[0]
            picture = _picture(spins, [probe.labels(spins) for probe in probes], model)
    return Diagnosis(finished.measurement, clusters, _curve(run), picture)


def _curve(run: Run) -> AutocorrelationCurve | None:
    """Return the autocorrelation of the slowest observable, or None if that has no finite τ."""
    if run.slowest is None:
        return None
    tau = run.estimates[run.slowest].tau
    if not np.isfinite(tau):
        return None
    # An observable may have several components, so the axes are (component, chain, measurement).
    series = np.array(scored(run.series, run.model)[run.slowest], float, ndmin=3)
    rho = autocorrelation(series - series.mean(axis=(1, 2), keepdims=True))
    last_lag = min(_CURVE_LENGTH_IN_TAU * max(tau, 1), len(rho) - 1)
    lags = np.unique(np.geomspace(1, last_lag, _CURVE_POINTS).astype(int))
    lags_in_sweeps = lags * run.thin * run.sweeps_per_step
    return AutocorrelationCurve(lags_in_sweeps.tolist(), rho[lags].round(5).tolist())


def _picture(spins: Array, splits: list[Array], model: Model) -> ClusterPicture:
    """Return the picture of a state. Each of the `splits` gives every site its cluster's label."""
    largest_sizes = []
    ranks_by_site = []
    for labels in splits:
        size_by_label = np.bincount(labels)
        labels_by_size = np.argsort(-size_by_label, kind="stable")
        sizes = size_by_label[labels_by_size]
        largest_sizes.append(sizes[sizes > 0][:_LISTED_CLUSTERS].tolist())
        rank_by_label = np.argsort(labels_by_size)
        ranks_by_site.append(rank_by_label[labels])
    shape = model.shape
    if shape is None or len(shape) < 2:
        return ClusterPicture(largest_sizes)
    corners = [_corner(ranks, shape) for ranks in ranks_by_site]
    values = None if model.values is None else list(model.values)
    return ClusterPicture(largest_sizes, _corner(spins, shape), corners, values)


def _corner(value_by_site: Array, shape: tuple[int, ...]) -> Image:
    """Return a corner of the first plane of the model's layout."""
    first_plane = value_by_site.reshape(-1, *shape[-2:])[0]
    corner: Image = first_plane[:_PICTURE_SIDE, :_PICTURE_SIDE].tolist()
    return corner
