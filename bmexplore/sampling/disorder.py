"""Averaging the rows of several samples of disorder into one row.

Every sample has the same weight, and none is ever dropped: the samples that are hard to simulate
are not typical, so an average of the others would be biased. Errors come from the spread between
the samples, which includes each sample's own thermal noise.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.sampling.disputes import DISPUTED
from bmexplore.sampling.means import Combine, quantity_of_arrays
from bmexplore.sampling.measurement import AVERAGES, Measurement, Quantity, Status
from bmexplore.sampling.notation import with_error
from bmexplore.sampling.summary import UPPER_BOUND

#: The column that takes the place of the averaged parameter, and holds the number of samples.
SAMPLES_COLUMN = "samples"
#: An average has the first of these statuses that any of its samples has.
_WORST_FIRST: tuple[Status, ...] = (
    "failed",
    "not-applicable",
    "frozen",
    "unmixed",
    "too-short",
    "ok",
)
_NOT_RUN = ("failed", "not-applicable")
#: With fewer samples, the truth lies beyond two errors in over 7% of averages, and not in 4.6%.
_FEW_SAMPLES = 10


class _LeftOut(Exception):
    """A quantity has no average. The message says why."""


@dataclass(frozen=True)
class _Samples:
    """The rows of one algorithm on the models that differ only in the parameter `key`."""

    rows: Sequence[Measurement]
    key: str

    def name(self, row: Measurement) -> str:
        """Return a phrase such as "disorder_seed = 3"."""
        return f"{self.key} = {row.parameters.get(self.key)}"

    def some(self, rows: Sequence[Measurement]) -> str:
        """Return a phrase such as "4 of 20 samples (disorder_seed = 1..3, 7)"."""
        values = _with_ranges([row.parameters.get(self.key) for row in rows])
        return f"{len(rows)} of {len(self.rows)} samples ({self.key} = {values})"


def disorder_average(
    rows: Sequence[Measurement], key: str, functions: Mapping[str, Combine]
) -> Measurement:
    """Return the average of one algorithm's rows, which differ only in the parameter `key`.

    A quantity that has one of the `functions` is that function of the averaged `means`. Any other
    quantity is the mean over the samples, and so are τ and the timings.
    """
    samples = _Samples(rows, key)
    rows_that_ran = [row for row in rows if row.status not in _NOT_RUN]
    notes = _notes_on_trust(samples)
    observed_names = list(dict.fromkeys(name for row in rows for name in row.observed))

    # If a sample was not run, nothing has an average, and the note on its status says why.
    quantities = dict.fromkeys([*AVERAGES, *observed_names], Quantity())
    if len(rows_that_ran) == len(rows):
        for name in quantities:
            try:
                quantities[name] = _average_of(name, samples, functions.get(name))
            except _LeftOut as reason:
                notes.append(f"{name} is left out, as {reason}")

    slowest = max(rows_that_ran or rows, key=_slowness)
    if rows_that_ran:
        notes += _remarks(samples, slowest)
    return Measurement(
        algorithm=slowest.algorithm,
        status=min((row.status for row in rows), key=_WORST_FIRST.index),
        note="; ".join(notes),
        parameters=_parameters(samples),
        seed=slowest.seed,
        n_spins=slowest.n_spins,
        time_step=slowest.time_step,
        averages={name: quantities[name] for name in AVERAGES},
        observed={name: quantities[name] for name in observed_names},
        tau=_mean([row.tau.value for row in rows]),
        slowest=slowest.slowest,
        tau_energy=_mean([row.tau_energy.value for row in rows]),
        sweeps_per_step=_mean([row.sweeps_per_step for row in rows]).value,
        acceptance=_mean([row.acceptance for row in rows]).value,
        ns_per_spin=_mean([row.ns_per_spin for row in rows]).value,
        seconds_per_sample=_mean([row.seconds_per_sample.value for row in rows]),
        training_seconds=_mean([row.training_seconds for row in rows]).value,
        engine=", ".join(dict.fromkeys(row.engine for row in rows if row.engine)),
        steps=max((row.steps for row in rows if row.steps is not None), default=None),
        burn=max((row.burn for row in rows if row.burn is not None), default=None),
        thin=slowest.thin,
        chains=slowest.chains,
    )


def _parameters(samples: _Samples) -> dict[str, object]:
    """Return the first sample's parameters, with the number of samples in place of the key."""
    parameters: dict[str, object] = {}
    for name, value in samples.rows[0].parameters.items():
        if name == samples.key:
            parameters[SAMPLES_COLUMN] = len(samples.rows)
        else:
            parameters[name] = value
    # A row does not list a parameter whose value is None.
    parameters.setdefault(SAMPLES_COLUMN, len(samples.rows))
    return parameters


def _slowness(row: Measurement) -> float:
    """A sample whose τ is unknown counts as the slowest."""
    return math.inf if math.isnan(row.tau.value) else row.tau.value


def _average_of(name: str, samples: _Samples, function: Combine | None) -> Quantity:
    """Return the average of the named quantity, or raise _LeftOut if a sample is in the way."""
    rows = samples.rows
    values = [row.observed.get(name, row.average(name)).value for row in rows]
    keeps_means = any(name in row.means for row in rows)
    if not keeps_means and not any(np.isfinite(value).any() for value in values):
        return Quantity()  # No sample has this quantity, and their own notes say why.
    if not keeps_means and function is None:
        return _mean(_stacked(values, samples, "it"))

    if not keeps_means:
        raise _LeftOut(
            "the folder's rows were written by a version of bmexplore that did not store its means"
        )
    means = _stacked([row.means.get(name, math.nan) for row in rows], samples, "its means")
    assert function is not None  # The first sample has the means, so its model has the function.
    # The function may be undefined for some means. Its value or its error is then NaN.
    with np.errstate(all="ignore"):
        for mean, value in zip(means, values, strict=True):
            if not _agree(function(mean.copy()), value):
                raise _LeftOut("its formula differs from sample to sample")
        quantity = _jackknife(function, means)
    if not np.isfinite(quantity.value).any():
        raise _LeftOut("it is undefined for the averaged means")
    return quantity


def _stacked(values: Sequence[float | Array], samples: _Samples, what: str) -> Array:
    """Return the samples' values along a first axis, if all are finite and have one shape."""
    pairs = zip(samples.rows, values, strict=True)
    lacking = [row for row, value in pairs if not np.isfinite(value).all()]
    if lacking:
        raise _LeftOut(f"{samples.some(lacking)} lack {what}")
    if len({np.shape(value) for value in values}) > 1:
        raise _LeftOut("its shape differs between the samples")
    return np.array(values)


def _agree(value: float | Array, stored: float | Array) -> bool:
    """Return whether a value equals a row's stored one, wherever that is finite."""
    if np.shape(value) != np.shape(stored):
        return False
    is_finite = np.isfinite(stored)
    finite = np.asarray(stored)[is_finite]
    rounding = 1e-9 * np.abs(finite).max(initial=0)
    return bool(np.allclose(np.asarray(value)[is_finite], finite, rtol=0, atol=rounding))


def _mean(values: Sequence[float] | Array) -> Quantity:
    """Return the mean along the first axis with its standard error. A NaN makes both NaN."""
    array = np.asarray(values, float)
    error = array.std(axis=0, ddof=1) / math.sqrt(len(array))
    return quantity_of_arrays(array.mean(axis=0), error)


def _jackknife(function: Combine, means: Array) -> Quantity:
    """Return `function` of the samples' average `means`, with its jackknife error."""
    count = len(means)
    total = means.sum(axis=0)
    without_each = np.array([function(np.asarray((total - own) / (count - 1))) for own in means])
    error = np.sqrt((count - 1) * without_each.var(axis=0))
    return quantity_of_arrays(function(np.asarray(total / count)), error)


def _notes_on_trust(samples: _Samples) -> list[str]:
    """Name the samples that are disputed or not `ok`. A dispute must open the row's note."""
    notes = []
    disputed = [row for row in samples.rows if row.note.startswith(DISPUTED)]
    if disputed:
        example = disputed[0].note.removeprefix(f"{DISPUTED}: ")
        notes.append(
            f"{DISPUTED} in {samples.some(disputed)}; at {samples.name(disputed[0])}: {example}"
        )
    for status in _WORST_FIRST:
        rows = [row for row in samples.rows if row.status == status and not row.is_ok]
        if rows:
            worst = max(rows, key=_slowness)
            notes.append(
                f"{status} in {samples.some(rows)}; at {samples.name(worst)}: {worst.note}"
            )
    return notes


def _remarks(samples: _Samples, slowest: Measurement) -> list[str]:
    """Return what the samples that are `ok` remark on, and name the slowest sample."""
    remarks = []
    undisputed = [row for row in samples.rows if row.is_ok and not row.note.startswith(DISPUTED)]
    with_note = [row for row in undisputed if row.note]
    if len({row.note for row in undisputed}) == 1 and with_note:
        remarks.append(with_note[0].note)
    elif with_note:
        first = with_note[0]
        remarks.append(
            f"notes in {samples.some(with_note)}; at {samples.name(first)}: {first.note}"
        )
        # One upper bound makes the mean τ an upper bound too, and fits look for these words.
        if UPPER_BOUND not in first.note and any(UPPER_BOUND in row.note for row in with_note):
            remarks.append(UPPER_BOUND)
    if len(samples.rows) < _FEW_SAMPLES:
        remarks.append(f"with fewer than {_FEW_SAMPLES} samples, the errors are rough")

    tau = slowest.tau
    value = "unknown" if math.isnan(tau.value) else with_error(tau.value, tau.error)
    remarks.append(f"the slowest sample is {samples.name(slowest)}, tau {value} ({slowest.status})")
    return remarks


def _with_ranges(values: Sequence[object]) -> str:
    """Return values as a list in words, in which three or more successive integers are A..B."""
    stretches: list[list[object]] = []
    for value in values:
        if stretches and isinstance(value, int) and stretches[-1][-1] == value - 1:
            stretches[-1].append(value)
        else:
            stretches.append([value])
    texts = []
    for stretch in stretches:
        if len(stretch) > 2:
            texts.append(f"{stretch[0]}..{stretch[-1]}")
        else:
            texts += [str(value) for value in stretch]
    return ", ".join(texts)
