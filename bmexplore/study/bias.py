"""Catching an algorithm that is fast because it samples the wrong distribution."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from bmexplore.sampling.disputes import disagreement
from bmexplore.sampling.measurement import Measurement


def checked_for_bias(measurement: Measurement, references: Sequence[Measurement]) -> Measurement:
    """Return the measurement, marked `biased` if its averages are not those of the references.

    Only runs that are `ok` are compared. The references may disagree among themselves, as when
    one of them is stuck unnoticed. Then the measurement needs to agree with only one of them.
    """
    if not measurement.is_ok:
        return measurement
    trusted = [reference for reference in references if reference.is_ok]
    differences = []
    for reference in trusted:
        difference = disagreement(measurement, reference)
        if difference is not None:
            differences.append(difference)
    if not differences:
        return measurement

    agrees_with_one = len(differences) < len(trusted)
    pairs = itertools.combinations(trusted, 2)
    references_disagree = any(disagreement(first, second) for first, second in pairs)
    if agrees_with_one and references_disagree:
        return measurement
    return replace(measurement, status="biased", note=differences[0])
