"""The record of a measurement together with what explains it: clusters and autocorrelation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from bmexplore.sampling.disputes import with_disputes
from bmexplore.sampling.measurement import Measurement, Quantity

#: A two-dimensional array of whole numbers, as nested lists.
Image = list[list[int]]


@dataclass(frozen=True)
class ClusterSizes:
    """The clusters that an algorithm makes of equilibrium states.

    `largest` is the largest cluster's fraction of all sites. `mean` is the size of the cluster that
    holds a random site. Both are NaN for an algorithm without clusters.
    """

    largest: Quantity = field(default_factory=Quantity)
    mean: Quantity = field(default_factory=Quantity)

    @classmethod
    def from_columns(cls, columns: Mapping[str, Any]) -> "ClusterSizes":
        """Return the sizes in a row of a table. A value that is absent or None is unknown."""

        def number(name: str) -> float:
            value = columns.get(name)
            return math.nan if value is None else value

        return cls(
            largest=Quantity(number("largest_cluster"), number("largest_cluster_err")),
            mean=Quantity(number("mean_cluster"), number("mean_cluster_err")),
        )

    def as_columns(self) -> dict[str, float]:
        """Return the sizes under the names of their columns."""
        return {
            "largest_cluster": self.largest.value,
            "largest_cluster_err": self.largest.error,
            "mean_cluster": self.mean.value,
            "mean_cluster_err": self.mean.error,
        }


@dataclass(frozen=True)
class AutocorrelationCurve:
    """The autocorrelation ρ of a run's slowest observable, at some lags in sweeps."""

    lags: list[float]
    rho: list[float]


@dataclass(frozen=True)
class ClusterPicture:
    """One equilibrium state, split into clusters in one or two ways.

    The last split is that of Swendsen and Wang. The algorithm's own split comes before it, if the
    algorithm has clusters. For each split, `sizes` lists the sizes of the largest clusters.

    If the model has a layout, `spins` shows a corner of the state. For each split, `ranks` then
    gives each site of that corner the rank of its cluster, where 0 is the largest. With more than
    two `values`, `spins` holds each site's place among them.
    """

    sizes: list[list[int]]
    spins: Image | None = None
    ranks: list[Image] | None = None
    values: list[int] | None = None

    def to_json(self) -> dict[str, Any]:
        """Return the picture as plain values."""
        if self.spins is None or self.ranks is None:
            return {"sizes": self.sizes}
        stored = {"sizes": self.sizes, "planes": [self.spins, *self.ranks]}
        return stored if self.values is None else {**stored, "values": self.values}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "ClusterPicture":
        """Return the picture that `to_json` stored."""
        if "planes" not in stored:
            return cls(stored["sizes"])
        spins, *ranks = stored["planes"]
        return cls(stored["sizes"], spins, ranks, stored.get("values"))


@dataclass(frozen=True)
class Diagnosis:
    """A measurement, and those details of its run that could be found."""

    measurement: Measurement
    clusters: ClusterSizes = ClusterSizes()
    curve: AutocorrelationCurve | None = None
    picture: ClusterPicture | None = None

    def with_measurement(self, measurement: Measurement) -> "Diagnosis":
        """Return the same details with an amended measurement, such as one with a new status."""
        return replace(self, measurement=measurement)

    def labelled(self, label: str) -> "Diagnosis":
        """Return the same record as a row with another name."""
        return self.with_measurement(replace(self.measurement, algorithm=label))

    def to_json(self) -> dict[str, Any]:
        """Return the record as plain values: the measurement's, with the details beside them."""
        stored = self.measurement.to_json()
        for name, value in self.clusters.as_columns().items():
            if math.isfinite(value):
                stored[name] = value
        if self.curve is not None:
            stored["_curve"] = [self.curve.lags, self.curve.rho]
        if self.picture is not None:
            stored["_picture"] = self.picture.to_json()
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Diagnosis":
        """Return the record that `to_json` stored, or that a study of format 1 holds."""
        curve = stored.get("_curve")
        picture = stored.get("_picture")
        return cls(
            measurement=Measurement.from_json(stored),
            clusters=ClusterSizes.from_columns(stored),
            curve=AutocorrelationCurve(*curve) if curve else None,
            picture=ClusterPicture.from_json(picture) if picture else None,
        )


def with_disputes_noted(diagnoses: Sequence[Diagnosis]) -> list[Diagnosis]:
    """Return the diagnoses of one model, with a note on those that are `ok` but disagree."""
    noted = with_disputes([each.measurement for each in diagnoses])
    return [
        diagnosis.with_measurement(measurement)
        for diagnosis, measurement in zip(diagnoses, noted, strict=True)
    ]
