"""The record of how a search ended: its winner, and the measurements that followed its trials."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Literal

from bmexplore.sampling.measurement import Measurement
from bmexplore.study.diagnosis import Diagnosis

#: The names of the rows of a search's two answers. `best` minimises the search's objective, and
#: `fastest` the CPU seconds per independent sample.
BEST_LABEL = "best"
FASTEST_LABEL = "fastest"
#: What shows that the winner is exact: `verify`, only its agreement with a baseline, or nothing.
Verification = Literal["enumeration", "baselines", "unverified"]


@dataclass(frozen=True)
class Finalist:
    """A trial's number, its last measurement in the finals, and its algorithm.

    `moves` are those of an algorithm file, as TOML. A study of format 1 did not store them.
    """

    trial: int
    measurement: Measurement
    description: str = ""
    moves: str = ""

    def to_json(self) -> dict[str, Any]:
        """Return the record as plain values: the measurement's, with the rest beside them."""
        rest = {"trial": self.trial, "_description": self.description, "_moves": self.moves}
        return self.measurement.to_json() | rest

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Finalist":
        """Return the record that `to_json` stored, or that a study of format 1 holds."""
        return cls(
            trial=stored["trial"],
            measurement=Measurement.from_json(stored),
            description=stored.get("_description", ""),
            moves=stored.get("_moves", ""),
        )


@dataclass(frozen=True)
class Winner:
    """One of a search's answers, in forms that can be read without its model or its plugins."""

    trial: int
    #: The winner's name if it is a baseline, or else the empty string.
    baseline: str
    description: str
    #: The moves of an algorithm file, as TOML.
    moves: str
    #: Lines of text that hold every probability of a step.
    recipe: Sequence[str]
    verified: Verification


@dataclass(frozen=True)
class Outcome:
    """Everything that a search found after it had run `trial_count` trials."""

    trial_count: int
    #: The answer `best`. It is None if no algorithm came out `ok` and exact.
    winner: Winner | None
    #: The answer `fastest`. It is None if there is no `winner`, and in a study of format 1.
    fastest: Winner | None
    #: The rows of those answers, and then the baselines, at the size asked for.
    comparison: Sequence[Diagnosis]
    finalists: Sequence[Finalist]
    #: The winner without each of its parts in turn.
    ablations: Sequence[Diagnosis] = ()
    #: The answers and the baselines at larger sizes.
    larger_sizes: Sequence[Diagnosis] = ()

    @property
    def answers(self) -> dict[str, Winner]:
        """The answers that the study has, by the labels of their rows."""
        both = {BEST_LABEL: self.winner, FASTEST_LABEL: self.fastest}
        return {label: answer for label, answer in both.items() if answer is not None}

    @property
    def verified(self) -> Verification:
        """What shows that `best` is exact."""
        return "unverified" if self.winner is None else self.winner.verified

    def to_json(self) -> dict[str, Any]:
        """Return the record as plain values, laid out as in format 1."""
        stored: dict[str, Any] = {
            "trials": self.trial_count,
            "winner": None,
            "verified": self.verified,
            "fastest": None if self.fastest is None else asdict(self.fastest),
            "comparison": _diagnoses_to_json(self.comparison),
            "finalists": [finalist.to_json() for finalist in self.finalists],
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
                verified=stored["verified"],
            )
        return cls(
            trial_count=stored["trials"],
            winner=winner,
            fastest=Winner(**stored["fastest"]) if stored.get("fastest") else None,
            comparison=[Diagnosis.from_json(row) for row in stored["comparison"]],
            finalists=[Finalist.from_json(row) for row in stored["finalists"]],
            ablations=[Diagnosis.from_json(row) for row in stored.get("parts", [])],
            larger_sizes=[Diagnosis.from_json(row) for row in stored.get("scaling", [])],
        )


def _diagnoses_to_json(diagnoses: Sequence[Diagnosis]) -> list[dict[str, Any]]:
    """Return the diagnoses as plain values. Pictures are large, so only the winner's are kept."""
    rows = []
    for diagnosis in diagnoses:
        if diagnosis.measurement.algorithm != BEST_LABEL:
            diagnosis = replace(diagnosis, picture=None)
        rows.append(diagnosis.to_json())
    return rows
