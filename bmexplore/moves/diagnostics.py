"""What a move has to say about a run of its own."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import pandas as pd

from bmexplore.errors import InputError


@dataclass(frozen=True, eq=False)
class Diagnostics:
    """A move's own judgement of a run. It can report problems that no observable shows.

    Args:
        note: A remark for the run's row of results.
        shortfall: The factor by which the run must grow before the move trusts it. If it is above
            1, the run is not `ok`, and a run with no fixed length goes on. It may be infinite.
        curves: Numbers to plot, by name. The name of a curve's index labels the x axis.

    Raises:
        InputError: `shortfall` is negative or NaN.
    """

    note: str = ""
    shortfall: float = 0.0
    curves: Mapping[str, pd.Series] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not self.shortfall >= 0:
            raise InputError(f"a move's shortfall must be 0 or more, not {self.shortfall}")


def joined_diagnostics(parts: Sequence[Diagnostics]) -> Diagnostics:
    """Return the diagnostics of a move that is made of parts. Each part keeps its veto."""
    curves: dict[str, pd.Series] = {}
    for number, part in enumerate(parts, start=1):
        for name, curve in part.curves.items():
            curves[f"{name} of move {number}" if name in curves else name] = curve
    return Diagnostics(
        note="; ".join(dict.fromkeys(part.note for part in parts if part.note)),
        shortfall=max(part.shortfall for part in parts),
        curves=curves,
    )
