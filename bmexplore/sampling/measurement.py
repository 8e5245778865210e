"""The record of one algorithm measured on one model. It is one row of a table of results."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

import numpy as np

#: The first four statuses come from the estimator of τ. The last two occur only in a search.
Status = Literal[
    "ok", "too-short", "unmixed", "frozen", "not-applicable", "failed", "biased", "beaten"
]

#: The averages that every table has a column for, in the order of those columns.
AVERAGES = (
    "energy",
    "order",
    "binder",
    "specific_heat",
    "susceptibility",
    "order_binder",
    "order_susceptibility",
)
#: The column of Δτ. It follows `n_spins`, in a table of models that have slices of imaginary time.
TIME_STEP = "dtau"
#: The columns that follow the averages, for which `Measurement` has a field of the same name.
_FIELDS = (
    "tau",
    "slowest",
    "tau_energy",
    "sweeps_per_step",
    "acceptance",
    "ns_per_spin",
    "seconds_per_sample",
    "training_seconds",
    "engine",
    "status",
    "steps",
    "burn",
    "thin",
    "chains",
    "seed",
    "note",
)
_FIELDS_WITH_ERROR = ("tau", "tau_energy", "seconds_per_sample")


def _with_error_columns(names: tuple[str, ...]) -> list[str]:
    columns = []
    for name in names:
        columns.append(name)
        if name in AVERAGES or name in _FIELDS_WITH_ERROR:
            columns.append(f"{name}_err")
    return columns


#: The columns that follow `algorithm` and the model's parameters.
COLUMNS = ("n_spins", *_with_error_columns(AVERAGES), *_with_error_columns(_FIELDS))
#: A plugin's model was free to give these names to its parameters before they became columns. If
#: it did, its parameter keeps the column.
YIELDING_COLUMNS = (
    *_with_error_columns(("order_binder", "order_susceptibility")),
    "engine",
    "thin",
)
#: The keys of a stored row of format 1 that are neither columns nor parameters of the model.
_OTHER_KEYS_OF_FORMAT_1 = (
    "algorithm",
    "cost",
    "trial",
    "largest_cluster",
    "largest_cluster_err",
    "mean_cluster",
    "mean_cluster_err",
)


@dataclass(frozen=True)
class Quantity:
    """A measured value and its standard error. Either is NaN where it is unknown.

    For a user's observable that is an array, both are arrays of the same shape.
    """

    value: float = math.nan
    error: float = math.nan


@dataclass(frozen=True)
class MoveCurve:
    """A curve that a move reports about a run, such as the swap rates of tempering."""

    #: The name of the x axis.
    against: str
    x: list[Any]
    #: None stands for a value that is not finite.
    values: list[float | None]


def least_plausible(quantity: Quantity) -> float:
    """Return a value that a τ or a time is unlikely to be below. Short runs underestimate both."""
    return quantity.value - min(2 * quantity.error, quantity.value / 2)


@dataclass(frozen=True, kw_only=True)
class Measurement:
    """What one run found. Each field is the column of that name in docs/columns.md.

    An algorithm that could not be run has a record too. Its status and note say why, and its
    measured fields keep their defaults.
    """

    algorithm: str = ""
    status: Status
    note: str = ""
    parameters: Mapping[str, Any] = field(default_factory=dict)
    seed: int | None = None
    n_spins: int | None = None
    #: Δτ, if the model has slices of imaginary time.
    time_step: float | None = None
    averages: Mapping[str, Quantity] = field(default_factory=dict)
    #: The observables that the model or the user has added. Each has columns NAME and NAME_err.
    observed: Mapping[str, Quantity] = field(default_factory=dict)
    #: For each average or observable that is a function of means, those means. An average over
    #: disorder needs them. They have no column.
    means: Mapping[str, Any] = field(default_factory=dict, compare=False)
    #: The curves that the move reports, by name. They have no column.
    curves: Mapping[str, MoveCurve] = field(default_factory=dict, compare=False)
    tau: Quantity = Quantity()
    slowest: str = ""
    tau_energy: Quantity = Quantity()
    sweeps_per_step: float = math.nan
    acceptance: float = math.nan
    ns_per_spin: float = math.nan
    seconds_per_sample: Quantity = Quantity()
    training_seconds: float = math.nan
    engine: str = ""
    steps: int | None = None
    burn: int | None = None
    thin: int | None = None
    chains: int | None = None
    #: The move's rough price of a sweep. It breaks ties in a search, and has no column.
    cost: float = math.nan
    #: The estimated nanoseconds of a sweep, by which a search steers. It has no column.
    sweep_price: float = math.nan

    @property
    def is_ok(self) -> bool:
        return self.status == "ok"

    def average(self, name: str) -> Quantity:
        """Return the named average, which is NaN if it was not measured."""
        return self.averages.get(name, Quantity())

    def as_row(self) -> dict[str, Any]:
        """Return the value of each column of a table, the model's parameters included."""
        row = {"algorithm": self.algorithm, **self._measured_columns(), **self.parameters}
        if self.time_step is not None:
            row.setdefault(TIME_STEP, self.time_step)
        for name, quantity in self.observed.items():
            row[name] = quantity.value
            row[f"{name}_err"] = quantity.error
        return row

    def to_json(self) -> dict[str, Any]:
        """Return the record as plain values. JSON has no NaN, so None stands for it."""
        values = {"algorithm": self.algorithm, **self._measured_columns(), "cost": self.cost}
        stored = {key: _none_if_not_finite(value) for key, value in values.items()}
        # No parameter's name can begin with an underscore, so this key is never a parameter.
        stored["_parameters"] = dict(self.parameters)
        stored["_sweep_price"] = _none_if_not_finite(self.sweep_price)
        if self.time_step is not None:
            stored["_time_step"] = self.time_step
        if self.observed:
            stored["_observed"] = {
                name: [plain_numbers(quantity.value), plain_numbers(quantity.error)]
                for name, quantity in self.observed.items()
            }
        if self.means:
            stored["_means"] = {name: plain_numbers(means) for name, means in self.means.items()}
        if self.curves:
            stored["_curves"] = {name: asdict(curve) for name, curve in self.curves.items()}
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Measurement":
        """Return the record that `to_json` stored, or that a folder of format 1 holds."""
        if "_parameters" in stored:
            parameters = stored["_parameters"]
            values = dict(stored)
        else:
            parameters = _parameters_of_format_1(stored)
            values = {key: value for key, value in stored.items() if key not in parameters}
        known = {key: value for key, value in values.items() if value is not None}

        def quantity(name: str) -> Quantity:
            return Quantity(known.get(name, math.nan), known.get(f"{name}_err", math.nan))

        fields: dict[str, Any] = {}
        for name in ("algorithm", "n_spins", "cost", *_FIELDS):
            if name in _FIELDS_WITH_ERROR:
                fields[name] = quantity(name)
            elif name in known:
                fields[name] = known[name]
        fields["sweep_price"] = known.get("_sweep_price", math.nan)
        fields["time_step"] = known.get("_time_step")
        curves = stored.get("_curves", {})
        fields["curves"] = {name: MoveCurve(**curve) for name, curve in curves.items()}
        averages = {name: quantity(name) for name in AVERAGES if name in known}
        observed = {
            name: Quantity(_number_or_array(value), _number_or_array(error))
            for name, (value, error) in stored.get("_observed", {}).items()
        }
        means = {name: np.array(each, float) for name, each in stored.get("_means", {}).items()}
        return cls(
            parameters=parameters, averages=averages, observed=observed, means=means, **fields
        )

    def _measured_columns(self) -> dict[str, Any]:
        values: dict[str, Any] = {"n_spins": self.n_spins}
        values |= {name: self.average(name) for name in AVERAGES}
        values |= {name: getattr(self, name) for name in _FIELDS}
        columns = {}
        for name, value in values.items():
            if isinstance(value, Quantity):
                columns[name] = value.value
                columns[f"{name}_err"] = value.error
            else:
                columns[name] = value
        return columns


def _parameters_of_format_1(stored: Mapping[str, Any]) -> dict[str, Any]:
    """In format 1, the model's parameters stand among the other keys of a row."""
    other_keys = {*COLUMNS, *_OTHER_KEYS_OF_FORMAT_1} - set(YIELDING_COLUMNS)
    return {
        key: value
        for key, value in stored.items()
        if key not in other_keys and not key.startswith("_")
    }


def plain_numbers(values: Any) -> Any:
    """Return a number, or nested lists of numbers, with None for each that is not finite."""
    return np.where(np.isfinite(values), np.asarray(values, object), np.array(None)).tolist()


def _number_or_array(stored: Any) -> Any:
    array = np.array(stored, float)  # None becomes NaN
    return float(array) if array.ndim == 0 else array


def _none_if_not_finite(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return value
