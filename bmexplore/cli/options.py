"""The arguments that several commands share. The functions that they reach check the values."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


class Style(StrEnum):
    """The ways to print a table."""

    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


Target = Annotated[str, Argument(metavar="TARGET", help="A model's name, or a study file (.toml).")]
Parameters = Annotated[
    list[str] | None, Option("-p", "--parameter", metavar="KEY=VALUE", help="A model parameter.")
]
Grid = Annotated[
    list[str] | None,
    Option(
        "-p",
        "--parameter",
        metavar="KEY=V1,V2",
        help="A model parameter; lists and ranges such as 1..20 make a grid.",
    ),
]
Algorithms = Annotated[
    list[str] | None,
    Option("-a", "--algorithm", metavar="ALGORITHM", help="NAME, NAME:key=value,... or FILE.toml."),
]
Steps = Annotated[
    int | None, Option(help="Steps per chain after burn-in. Default: until tau is trustworthy.")
]
Burn = Annotated[int | None, Option(help="Steps of burn-in. Default: a tenth, at least 100.")]
Thin = Annotated[int | None, Option(help="Measure every Nth step. Default: 1.")]
Chains = Annotated[int | None, Option(help="Independent chains. Default: 4.")]
Observe = Annotated[
    list[str] | None,
    Option("--observe", metavar="NAME", help="Measure this observable too; `list` names them."),
]
Jobs = Annotated[int | None, Option(help="Cores to use. Default: all; for a search, at most 6.")]
Seed = Annotated[int | None, Option(help="Default: a fresh one, which the results record.")]
Plugins = Annotated[
    list[Path] | None, Option("--plugins", metavar="PATH", help="A plugin file or folder.")
]
Format = Annotated[Style, Option("--format", help="How to print the results.")]
Storage = Annotated[
    str | None, Option(metavar="URL", help="A database for the trials. Default: the folder's own.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask cluster.")]


def parameter_values(assignments: list[str] | None) -> dict[str, str | list[str]]:
    """Return the values of the `-p KEY=VALUE` options. Commas make a list, except in a path."""
    from bmexplore.parameters import parse_assignments

    values: dict[str, str | list[str]] = {}
    for key, text in parse_assignments(assignments or []).items():
        is_list = "," in text and not os.path.exists(text)
        values[key] = text.split(",") if is_list else text
    return values
