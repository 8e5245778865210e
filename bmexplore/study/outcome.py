"""The record of how a search ended: its winner, and the measurements that followed its trials."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

from bmexplore.sampling.measurement import Measurement
from bmexplore.study.diagnosis import Diagnosis

#: The name of the winner's row in every table.
WINNER_LABEL = "best"
#: What shows that the winner is exact: `verify`, only its agreement with a baseline, or nothing.
Verification = Literal["enumeration", "baselines", "unverified"]


@dataclass(frozen=True)
class Finalist:
    """A trial's number, and the last measurement of that trial in the finals."""

    trial: int
    measurement: Measurement


@dataclass(frozen=True)
class Winner:
    """The winning algorithm, in forms that can be read without its model or its plugins."""

    trial: int
    #: The winner's name if it is a baseline, or else the empty string.
    baseline: str
    description: str
    #: The moves of an algorithm file, as TOML.
    moves: str
    #: Lines of text that hold every probability of a step.
    recipe: Sequence[str]


@dataclass(frozen=True)
class Outcome:
    """Everything that a search found after it had run `trial_count` trials."""

    trial_count: int
    winner: Winner | None
    verified: Verification
    #: The winner, if there is one, and then the baselines, at the size asked for.
    comparison: Sequence[Diagnosis]
    finalists: Sequence[Finalist]
    #: The winner without each of its parts in turn.
    ablations: Sequence[Diagnosis] = ()
    #: The winner and the baselines at larger sizes.
    larger_sizes: Sequence[Diagnosis] = ()

    def to_json(self) -> dict[str, Any]:
        """Return the record as plain values, laid out as in format 1."""
        stored: dict[str, Any] = {
            "trials": self.trial_count,
            "winner": None,
            "verified": self.verified,
            "comparison": _diagnoses_to_json(self.comparison),
            "finalists": [
                finalist.measurement.to_json() | {"trial": finalist.trial}
                for finalist in self.finalists
            ],
            "parts": _diagnoses_to_json(self.ablations),
            "scaling": _diagnoses_to_json(self.larger_sizes),
        }
        if self.winner is not None:
            stored["winner"] = self.winner.trial
            stored["baseline"] = self.winner.baseline
            stored["description"] = self.winner.description
            stored["moves"] = self.winner.moves
            stored["recipe"] = list(self.winner.recipe)
        return stored

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Outcome":
        """Return the record that `to_json` stored, or that a study of format 1 holds."""
        winner = None
        if stored["winner"] is not None:
            winner = Winner(
                trial=stored["winner"],
                baseline=stored.get("baseline", ""),
                description=stored["description"],
                moves=stored["moves"],
                recipe=stored.get("recipe", []),
            )
        return cls(
            trial_count=stored["trials"],
            winner=winner,
            verified=stored["verified"],
            comparison=[Diagnosis.from_json(row) for row in stored["comparison"]],
            finalists=[
                Finalist(row["trial"], Measurement.from_json(row)) for row in stored["finalists"]
            ],
            ablations=[Diagnosis.from_json(row) for row in stored.get("parts", [])],
            larger_sizes=[Diagnosis.from_json(row) for row in stored.get("scaling", [])],
        )


def _diagnoses_to_json(diagnoses: Sequence[Diagnosis]) -> list[dict[str, Any]]:
    """Return the diagnoses as plain values. Pictures are large, so only the winner's are kept."""
    rows = []
    for diagnosis in diagnoses:
        if diagnosis.measurement.algorithm != WINNER_LABEL:
            diagnosis = replace(diagnosis, picture=None)
        rows.append(diagnosis.to_json())
    return rows
