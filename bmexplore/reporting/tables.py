"""Tables for people and for programs. Users' text stays text in each format."""

import io
import json
import math
import re
import textwrap
from collections.abc import Iterable
from typing import Any

import pandas as pd
from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from bmexplore.reporting.frames import parameter_columns
from bmexplore.sampling.measurement import AVERAGES, YIELDING_COLUMNS

WIDTH = 100
#: The averages that tables for people show. The formats for programs have the others too.
_SHOWN_AVERAGES = tuple(name for name in AVERAGES if name not in YIELDING_COLUMNS)
_SPEED = ("tau", "slowest", "acceptance", "ns_per_spin", "seconds_per_sample", "status")
_HEADINGS = {
    "ns_per_spin": "ns/spin",
    "seconds_per_sample": "s/sample",
    "acceptance": "accept",
    "specific_heat": "spec. heat",
    "susceptibility": "suscept.",
}
_LATEX = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    **{each: f"${each}$" for each in "<>|"},
    **{each: f"{{{each}}}" for each in "[]"},
    **{each: f"\\{each}" for each in "&%$#_{}"},
}


def with_error(value: float, error: float) -> str:
    """3.46(8): the error in the last digits, with two of them if it starts with a 1."""
    if not math.isfinite(value):
        return "-"
    if not error > 0 or not math.isfinite(error):
        return f"{value:.6g}(?)"
    power = math.floor(math.log10(max(abs(value), error)))
    if not -3 < power < 6:
        return f"{with_error(value / 10.0**power, error / 10.0**power)}e{power}"
    decimals = max(0, -math.floor(math.log10(error / 1.95)))
    return f"{value:.{decimals}f}({round(error * 10**decimals)})"


def render(frame: pd.DataFrame, style: str) -> str:
    if style == "csv":
        return to_csv(frame)
    if style == "json":
        rows = [{k: _finite(v) for k, v in row.items()} for row in frame.to_dict("records")]
        return json.dumps(rows, indent=1, default=str) + "\n"
    if style == "table":
        return _for_terminal(frame)
    cells = readable(frame)
    lines = [list(cells.columns), *cells.to_numpy().tolist()]
    if style == "markdown":
        lines = [[re.sub(r"([\\`*_|<>\[\]&$~])", r"\\\1", c) for c in line] for line in lines]
        lines.insert(1, ["---"] * cells.shape[1])
        return "".join(f"| {' | '.join(line)} |\n" for line in lines)
    head, *body = (
        " & ".join(c.translate(str.maketrans(_LATEX)) for c in line) + r" \\" for line in lines
    )
    begin = rf"\begin{{tabular}}{{{'l' * cells.shape[1]}}}"
    return "\n".join([begin, head, r"\hline", *body, r"\end{tabular}", ""])


def to_csv(frame: pd.DataFrame) -> str:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith((*"=+-@\t\r",)) else cell

    text = {
        str(name): column.map(inert) for name, column in frame.items() if column.dtype.kind == "O"
    }
    return frame.assign(**text).to_csv(index=False, lineterminator="\n")


def readable(frame: pd.DataFrame, parameters: list[str] | None = None) -> pd.DataFrame:
    """The columns worth reading, as text, with each error folded into its value."""
    if "tau" not in frame:
        return frame.map(_text)
    parameters = parameter_columns(frame) if parameters is None else parameters
    names = ["algorithm", *parameters, *_SPEED, *_SHOWN_AVERAGES]
    names += [name for name in ("training_seconds", "note") if frame[name].any()]

    def column(name: str) -> list[str]:
        if f"{name}_err" in frame:
            return [*map(with_error, frame[name], frame[f"{name}_err"])]
        return [_text(value, 7 if name in parameters else 3) for value in frame[name]]

    return pd.DataFrame({name: column(name) for name in names})


def varying_parameters(frame: pd.DataFrame) -> list[str]:
    """The parameters that tell rows apart. β says no more than T."""
    return [n for n in parameter_columns(frame) if n != "beta" and frame[n].nunique() > 1]


def fixed_parameters(frame: pd.DataFrame) -> str:
    names = [n for n in parameter_columns(frame) if n != "beta" and frame[n].nunique() == 1]
    return ", ".join(f"{name} = {_text(frame[name].dropna().iloc[0])}" for name in names)


def _for_terminal(frame: pd.DataFrame) -> str:
    if "held_out_error" in frame:
        values = [_text(value, 3) for value in frame.iloc[0]]
        return drawn(pd.DataFrame({"fit": frame.columns, "": values}))
    if "status" not in frame:
        return drawn(readable(frame))
    if "check" in frame:
        keys, cells = ["algorithm", "check"], readable(frame)
        parts = [drawn(cells[["algorithm", "model", "n_spins", "T", "check", "status"]])]
        cells = cells[cells["status"] != "passed"]
    else:
        keys = ["algorithm", *varying_parameters(frame)]
        cells = readable(frame, keys[1:]).replace({"slowest": {"energy_deviation": "deviation"}})
        parts = [f"{fixed_parameters(frame)}; tau in sweeps\n"]
        for names in (_SPEED, _SHOWN_AVERAGES):
            parts.append(drawn(cells[[*keys, *names]].rename(columns=_HEADINGS)))
    notes = [
        f"{', '.join([row['algorithm'], *(f'{k} = {row[k]}' for k in keys[1:])])}: {row['note']}"
        for row in cells.to_dict("records")
        if row.get("note")
    ]
    return "\n".join([*parts, *[wrapped(notes)] * bool(notes)])


def wrapped(sentences: Iterable[str]) -> str:
    """An indented line goes on further in."""

    def fill(text: str) -> str:
        indent = " " * 6 * text.startswith(" ")
        return textwrap.fill(
            text, WIDTH, subsequent_indent=indent, break_on_hyphens=False, break_long_words=False
        )

    return "".join(f"{fill(_text(each))}\n" for each in sentences)


def drawn(cells: pd.DataFrame) -> str:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for name in cells:
        is_prose = name in ("algorithm", "note", "summary", "parameters")
        table.add_column(Text(str(name)), overflow="fold", no_wrap=not is_prose)
    for row in cells.to_numpy():
        table.add_row(*map(Text, row))
    out = io.StringIO()
    Console(file=out, width=WIDTH, color_system=None, force_jupyter=False).print(table)
    return "".join(f"{line.rstrip()}\n" for line in out.getvalue().splitlines())


def _text(value: Any, digits: int = 7) -> str:
    if _finite(value) is None:
        return "-"
    text = f"{value:.{digits}g}" if isinstance(value, float) else str(value)
    return "".join(each if each.isprintable() else " " for each in text)


def _finite(value: Any) -> Any:
    missing = value is pd.NA or (isinstance(value, float) and not math.isfinite(value))
    return None if missing else value
