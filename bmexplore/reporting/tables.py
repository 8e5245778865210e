"""Tables for people and for programs. Users' text stays text in every format."""

import io
import json
import re
import textwrap
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bmexplore.reporting.frames import (
    count_values,
    has_time_step,
    observed_columns,
    parameter_columns,
    time_step_varies,
    varying_parameters,
)
from bmexplore.reporting.numbers import as_text, is_missing
from bmexplore.sampling.measurement import AVERAGES, TIME_STEP, plain_numbers
from bmexplore.sampling.notation import with_error

WIDTH = 100
_SPEED_COLUMNS = ["tau", "slowest", "acceptance", "ns_per_spin", "seconds_per_sample", "status"]
#: Averages of the order parameter, and those of the magnetisation that they often repeat.
_REPEATED_AVERAGES = {"order_binder": "binder", "order_susceptibility": "susceptibility"}
_OBSERVED_PER_TABLE = 3
_DIGITS = {TIME_STEP: 4}
SHORT_HEADINGS = {
    "ns_per_spin": "ns/spin",
    "seconds_per_sample": "s/sample",
    "acceptance": "accept",
    "specific_heat": "spec. heat",
    "susceptibility": "suscept.",
}
#: Explains the headings of the columns on speed, above a table in a terminal.
UNITS = "tau: in sweeps. ns/spin: CPU time of a sweep. s/sample: CPU time of an independent sample."
#: A terminal breaks the lines of these columns, and of no others.
_PROSE_COLUMNS = ("algorithm", "note", "summary", "parameters")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
_MARKDOWN_SPECIAL = re.compile(r"([\\`*_|<>\[\]&$~])")
_LATEX_ESCAPES = str.maketrans(
    {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        **{character: "$" + character + "$" for character in "<>|"},
        **{character: "{" + character + "}" for character in "[]"},
        **{character: "\\" + character for character in "&%$#_{}"},
    }
)


def render(frame: pd.DataFrame, style: str) -> str:
    """Return a table as text in the style "table", "csv", "json", "markdown" or "latex"."""
    writers = {
        "table": _for_terminal,
        "csv": to_csv,
        "json": _to_json,
        "markdown": _to_markdown,
        "latex": _to_latex,
    }
    return writers[style](frame)


def to_csv(frame: pd.DataFrame) -> str:
    """Return the table as CSV.

    Text that a spreadsheet would run gets a leading apostrophe, and an array is written as JSON.
    """

    def harmless(cell: Any) -> Any:
        if isinstance(cell, np.ndarray):
            return json.dumps(plain_numbers(cell))
        is_formula = isinstance(cell, str) and cell.startswith(_FORMULA_STARTS)
        return f"'{cell}" if is_formula else cell

    text_columns = {
        str(name): column.map(harmless)
        for name, column in frame.items()
        if column.dtype.kind == "O"
    }
    return frame.assign(**text_columns).to_csv(index=False, lineterminator="\n")


def readable(frame: pd.DataFrame, parameters: list[str] | None = None) -> pd.DataFrame:
    """Return the columns that people read, as text, with each error folded into its value.

    Of a table of measurements, the result has the named `parameters`, or by default all of them.
    """
    if "tau" not in frame:
        return frame.map(as_text)
    if parameters is None:
        parameters = parameter_columns(frame)
    names = [
        "algorithm",
        *parameters,
        *([TIME_STEP] if has_time_step(frame) else []),
        *_SPEED_COLUMNS,
        *AVERAGES,
        *observed_columns(frame),
        "engine",
    ]
    names += [name for name in ("training_seconds", "note") if frame[name].any()]

    cells = {}
    for name in names:
        if f"{name}_err" in frame:
            pairs = zip(frame[name], frame[f"{name}_err"], strict=True)
            cells[name] = [with_error(value, error) for value, error in pairs]
        else:
            digits = 7 if name in parameters else _DIGITS.get(name, 3)
            cells[name] = [as_text(value, digits) for value in frame[name]]
    return pd.DataFrame(cells)


def fixed_parameters(frame: pd.DataFrame) -> str:
    """Return the parameters that all rows share, such as "L = 16, T = 2"."""
    settings = []
    for name in parameter_columns(frame):
        if name != "beta" and count_values(frame[name]) == 1:
            settings.append(f"{name} = {as_text(frame[name].dropna().iloc[0])}")
    if has_time_step(frame) and count_values(frame[TIME_STEP]) == 1:
        settings.append(f"{TIME_STEP} = {frame[TIME_STEP].dropna().iloc[0]:.4g}")
    return ", ".join(settings)


def wrapped(sentences: Iterable[str]) -> str:
    """Return a paragraph for each sentence. An indented sentence gets a hanging indent."""
    paragraphs = []
    for sentence in sentences:
        text = as_text(sentence)
        depth = len(text) - len(text.lstrip(" "))
        indent = " " * max(6, depth + 2) if depth else ""
        paragraph = textwrap.fill(
            text, WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
        )
        paragraphs.append(paragraph + "\n")
    return "".join(paragraphs)


def drawn(cells: pd.DataFrame) -> str:
    """Return a table of text cells, laid out in columns for a terminal."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in cells:
        table.add_column(Text(str(name)), overflow="fold", no_wrap=name not in _PROSE_COLUMNS)
    for row in cells.to_numpy():
        # rich would read square brackets in a plain string as markup, but not those in a Text.
        table.add_row(*(Text(cell) for cell in row))
    out = io.StringIO()
    Console(file=out, width=WIDTH, color_system=None, force_jupyter=False).print(table)
    return "".join(f"{line.rstrip()}\n" for line in out.getvalue().splitlines())


def _to_json(frame: pd.DataFrame) -> str:
    def plain(cell: Any) -> Any:
        if isinstance(cell, np.ndarray):
            return plain_numbers(cell)
        return None if is_missing(cell) else cell

    rows = [{name: plain(cell) for name, cell in row.items()} for row in frame.to_dict("records")]
    return json.dumps(rows, indent=1, default=str) + "\n"


def _to_markdown(frame: pd.DataFrame) -> str:
    def line(cells: Iterable[str]) -> str:
        escaped = [_MARKDOWN_SPECIAL.sub(r"\\\1", cell) for cell in cells]
        return f"| {' | '.join(escaped)} |\n"

    cells = readable(frame)
    heading = line(cells.columns) + line(["---"] * len(cells.columns))
    return heading + "".join(line(row) for row in cells.to_numpy())


def _to_latex(frame: pd.DataFrame) -> str:
    def line(cells: Iterable[str]) -> str:
        return " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells) + r" \\"

    cells = readable(frame)
    lines = [
        r"\begin{tabular}{" + "l" * len(cells.columns) + "}",
        line(cells.columns),
        r"\hline",
        *(line(row) for row in cells.to_numpy()),
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _for_terminal(frame: pd.DataFrame) -> str:
    if "tau" in frame:
        return _measurements_for_terminal(frame)
    if "check" in frame:
        return _checks_for_terminal(frame)
    if "held_out_error" in frame:
        # The one row of a fit is easier to read as a column.
        values = [as_text(value, 3) for value in frame.iloc[0]]
        return drawn(pd.DataFrame({"fit": frame.columns, "": values}))
    return drawn(readable(frame))


def _measurements_for_terminal(frame: pd.DataFrame) -> str:
    """A terminal is too narrow for all the columns, so they are split among several tables."""
    parameters = varying_parameters(frame)
    cells = readable(frame, parameters).replace({"slowest": {"energy_deviation": "deviation"}})
    speed_columns = list(_SPEED_COLUMNS)
    settings = [fixed_parameters(frame)]
    if "engine" not in parameter_columns(frame):
        engines = set(frame["engine"]) - {""}
        if len(engines) == 1:
            settings.append(f"engine: {engines.pop()}")
        elif engines:
            speed_columns.insert(-1, "engine")

    column_groups = [speed_columns, [name for name in AVERAGES if name not in _REPEATED_AVERAGES]]
    if time_step_varies(frame):
        column_groups[1].insert(0, TIME_STEP)
    if order_is_not_magnetization(frame):
        column_groups.append(list(_REPEATED_AVERAGES))
    observed = observed_columns(frame)
    for start in range(0, len(observed), _OBSERVED_PER_TABLE):
        column_groups.append(observed[start : start + _OBSERVED_PER_TABLE])
    heading = "; ".join(setting for setting in settings if setting)
    parts = [f"{heading}\n{UNITS}\n"]
    for names in column_groups:
        table = cells[["algorithm", *parameters, *names]]
        parts.append(drawn(table.rename(columns=SHORT_HEADINGS)))
    return "\n".join(parts + _notes(cells, parameters))


def order_is_not_magnetization(frame: pd.DataFrame) -> bool:
    """Return whether the averages of the order parameter say anything new."""
    for name, repeated in _REPEATED_AVERAGES.items():
        if name in parameter_columns(frame):
            return False
        measured = frame[frame[name].notna()]
        if not measured[name].equals(measured[repeated]):
            return True
    return False


def _checks_for_terminal(frame: pd.DataFrame) -> str:
    cells = readable(frame)
    table = drawn(cells[["algorithm", "model", "n_spins", "T", "check", "status"]])
    not_passed = cells[cells["status"] != "passed"]
    return "\n".join([table, *_notes(not_passed, ["check"])])


def _notes(cells: pd.DataFrame, keys: list[str]) -> list[str]:
    """Return one block of text with the rows' notes, or no block. The `keys` tell rows apart."""
    notes = []
    for row in cells.to_dict("records"):
        if row.get("note"):
            settings = [f"{key} = {row[key]}" for key in keys]
            notes.append(f"{', '.join([row['algorithm'], *settings])}: {row['note']}")
    return [wrapped(notes)] if notes else []
