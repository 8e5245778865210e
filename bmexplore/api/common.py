"""What several of the public functions share."""

import os
from collections.abc import Sequence

import pandas as pd

from bmexplore.errors import NotApplicable
from bmexplore.sampling.plan import Plan
from bmexplore.storage.folders import fresh_seed
from bmexplore.storage.study_files import RunOptions

File = str | os.PathLike[str]


def seed_or_fresh(seed: int | None) -> int:
    """Return `seed`, or a random seed if none was given."""
    return fresh_seed() if seed is None else seed


def plan_of(options: RunOptions, keep_states: bool = False) -> Plan:
    """Return the plan of a run with the user's options."""
    return Plan(
        steps=options.steps,
        burn=options.burn,
        chains=options.chains,
        thin=options.thin,
        keep_states=keep_states,
    )


def require_some_result(table: pd.DataFrame, without_result: Sequence[str]) -> None:
    """Raise NotApplicable, with each row's reason, if every status is one of `without_result`."""
    if not table["status"].isin(without_result).all():
        return
    reasons = []
    for row in table.to_dict("records"):
        verb = "failed" if row["status"] == "failed" else "does not apply"
        reason = f"{row['algorithm']} {verb}: {row['note']}"
        if reason not in reasons:
            reasons.append(reason)
    raise NotApplicable("; ".join(reasons))
