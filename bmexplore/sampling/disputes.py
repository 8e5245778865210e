"""Comparing the averages of runs on one model. If two runs disagree, one of them is wrong."""

import math
from collections.abc import Sequence
from dataclasses import replace

from bmexplore.sampling.measurement import Measurement

DISPUTED = "DISPUTED"
#: Two right runs differ by this many errors in one average with probability 6e-7.
_ALLOWED_ERRORS = 5.0
_ROUNDING = 1e-9


def disagreement(measurement: Measurement, reference: Measurement) -> str | None:
    """Say which average of the two runs differs by more than chance allows, or return None."""
    of_reference = {**reference.averages, **reference.observed}
    for name, own in {**measurement.averages, **measurement.observed}.items():
        # Among the many components of an array, some would differ by chance.
        if name not in of_reference or not isinstance(own.value, float):
            continue
        other = of_reference[name]
        known_errors = [error for error in (own.error, other.error) if not math.isnan(error)]
        allowed = _ALLOWED_ERRORS * math.hypot(*known_errors) + _ROUNDING * abs(other.value)
        if abs(own.value - other.value) > allowed:
            return (
                f"its {name}, {own.value:.6g}, differs from {reference.algorithm}'s "
                f"{other.value:.6g} by over {_ALLOWED_ERRORS:g} standard errors"
            )
    return None


def with_disputes(measurements: Sequence[Measurement]) -> list[Measurement]:
    """Return the measurements of one model, with a note on those that are `ok` but disagree."""
    trusted = [each for each in measurements if each.is_ok]
    return [_with_dispute(each, trusted) if each.is_ok else each for each in measurements]


def _with_dispute(measurement: Measurement, others: Sequence[Measurement]) -> Measurement:
    for other in others:
        difference = disagreement(measurement, other)
        if difference is not None:
            note = f"{DISPUTED}: {difference}, so one of them is stuck or wrong"
            if measurement.note:
                note += f"; {measurement.note}"
            return replace(measurement, note=note)
    return measurement
