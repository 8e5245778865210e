"""What several of the public functions share."""

import os
from collections.abc import Sequence

import pandas as pd

from bmexplore.errors import NotApplicable
from bmexplore.sampling.runs import Plan
from bmexplore.storage.files import RunOptions
from bmexplore.storage.folders import fresh_seed

File = str | os.PathLike[str]


def seed_or_fresh(seed: int | None) -> int:
    return fresh_seed() if seed is None else seed


def plan_of(options: RunOptions, keep_states: bool = False) -> Plan:
    return Plan(options.steps, options.burn, options.chains, options.thin, keep_states)


def require_some(table: pd.DataFrame, refusals: Sequence[str]) -> None:
    if table["status"].isin(refusals).all():
        reasons = table["algorithm"] + " does not apply: " + table["note"]
        raise NotApplicable("; ".join(reasons.unique()))
