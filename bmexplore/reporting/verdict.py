"""A study's findings in a few sentences: its two answers, their gains, and what to run next."""

import math
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from bmexplore.reporting.findings import Findings
from bmexplore.reporting.tables import WIDTH
from bmexplore.sampling.disputes import DISPUTED
from bmexplore.sampling.notation import with_error
from bmexplore.study.outcome import BEST_LABEL, FASTEST_LABEL, Winner

_VERIFIED = {
    "enumeration": "It passed the checks against exact enumeration.",
    "baselines": (
        "Its averages agree with those of the baselines, but it could not be checked against "
        "exact enumeration on a small instance of the model."
    ),
    "unverified": (
        "It is UNVERIFIED: it could not be checked against exact enumeration, and no other "
        "baseline with the status ok confirms its averages."
    ),
}
_DISPUTE = (
    "WARNING: two rows with the status ok disagree on an average, so one of those runs is stuck "
    "or wrong. See their notes."
)
#: This leaves room for an indent and a backslash within the width of the printed text.
_COMMAND_WIDTH = WIDTH - 4
#: A gain in τ would mislead without a word on the price, if a sweep is this many times as dear.
_FAR_DEARER = 10
_SECONDS = "seconds_per_sample"
_MEASURE_IN_WORDS = {"tau": "τ", _SECONDS: "CPU time"}
_GOAL_IN_WORDS = {"tau": "lowest τ", _SECONDS: "least CPU time per sample"}


def verdict(found: Findings) -> list[str]:
    """Return paragraphs that say what won, by how much, and how far it can be trusted."""
    if found.outcome is None:
        return [
            f"The study is unfinished, with {len(found.trials)} trials so far. Run the same "
            "search again to continue it."
        ]
    best, fastest = found.winner, found.fastest
    if best is None:
        return [
            "No algorithm both reached the status ok and passed the checks of exactness. The "
            "notes in the tables say why."
        ]

    paragraphs = [_about_answer(found, BEST_LABEL, best, found.objective_column)]
    if fastest is not None and fastest.trial != best.trial:
        paragraphs.append(_about_answer(found, FASTEST_LABEL, fastest, _SECONDS))
    elif fastest is not None:
        gain = "" if fastest.baseline else _gain(found, FASTEST_LABEL, _SECONDS)
        heading = f"{FASTEST_LABEL} ({_GOAL_IN_WORDS[_SECONDS]})"
        paragraphs.append(f"{heading}: The same algorithm as {BEST_LABEL}. {gain}".strip())
    if found.comparison["note"].str.startswith(DISPUTED).any():
        paragraphs.append(_DISPUTE)
    return paragraphs


def next_command(found: Findings, directory: Path) -> list[str]:
    """Return the lines of a command that samples the model with the study's fastest answer.

    The command is to be run in `directory`, and names the files below it by relative paths.
    """
    if found.winner is None:
        return []
    label = BEST_LABEL if found.fastest is None else FASTEST_LABEL
    words = found.repeat_command.sample_words(str(found.folder.absolute() / f"{label}.toml"))
    if words is None:
        return [f"bmexplore.sample(your_model, your_parameters, result.{label})"]

    # A long command is broken before an option, as a shell allows.
    pieces: list[list[str]] = [[]]
    for word in words:
        if word in ("-p", "-a", "--plugins"):
            pieces.append([])
        key, equals, value = word.partition("=") if pieces[-1] == ["-p"] else ("", "", word)
        if Path(value).is_relative_to(directory):
            value = str(Path(value).relative_to(directory))
        pieces[-1].append(f"{key}{equals}{value}")
    lines = [shlex.join(pieces[0])]
    for piece in pieces[1:]:
        text = shlex.join(piece)
        if len(lines[-1]) + len(text) < _COMMAND_WIDTH:
            lines[-1] += f" {text}"
        else:
            lines[-1] += " \\"
            lines.append(f"  {text}")
    return lines


def speed_ratios(table: pd.DataFrame, column: str, reference: int = 0) -> list[str]:
    """Return each row's value divided by that of the row at `reference`, as text with its error.

    The text is a dash unless both rows are `ok`.
    """
    rows = table.to_dict("records")
    return [_ratio(row, rows[reference], column) for row in rows]


def _ratio(row: Mapping[Any, Any], reference: Mapping[Any, Any], column: str) -> str:
    if row["status"] != "ok" or reference["status"] != "ok":
        return "-"
    if row[column] == reference[column]:
        return "1"  # These are two names for one run.
    error_column = f"{column}_err"
    ratio = row[column] / reference[column]
    relative_error = math.hypot(
        row[error_column] / row[column], reference[error_column] / reference[column]
    )
    return with_error(ratio, ratio * relative_error)


def _about_answer(found: Findings, label: str, answer: Winner, column: str) -> str:
    if answer.baseline:
        standing = f"That is the baseline {answer.baseline}; the search found nothing better."
    else:
        standing = _gain(found, label, column)
    heading = f"{label} ({_GOAL_IN_WORDS[column]})"
    return f"{heading}: {answer.description} {standing} {_VERIFIED[answer.verified]}"


def _gain(found: Findings, label: str, column: str) -> str:
    """Return a sentence that compares an answer with the baseline that is lowest in `column`."""
    rows = {row["algorithm"]: row for row in found.comparison.to_dict("records")}
    baselines = [
        row
        for name, row in rows.items()
        if name not in (BEST_LABEL, FASTEST_LABEL) and row["status"] == "ok"
    ]
    if not baselines:
        return "No baseline reached the status ok, so the speed-up is not known."
    rival = min(baselines, key=lambda row: row[column])
    gain = (
        f"Its speed-up in {_MEASURE_IN_WORDS[column]} over the best baseline, "
        f"{rival['algorithm']}, is a factor of {_ratio(rival, rows[label], column)}."
    )
    dearness = rows[label]["ns_per_spin"] / rival["ns_per_spin"]
    if column == "tau" and dearness >= _FAR_DEARER:
        gain += f" But its sweep takes about {float(f'{dearness:.2g}'):g} times as much CPU time."
    return gain
