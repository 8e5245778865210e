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


Target = Annotated[
    str,
    Argument(
        metavar="TARGET",
        help="The name of a model (`bmexplore list` shows them), or a .toml study file that names "
        "a model and its settings.",
    ),
]
Parameters = Annotated[
    list[str] | None,
    Option(
        "-p",
        "--parameter",
        metavar="KEY=VALUE",
        help="Set a parameter of the model, as in -p L=16 -p T=2.3. Default: the values that "
        "`bmexplore list` shows, and T = Tc where Tc is known.",
    ),
]
Grid = Annotated[
    list[str] | None,
    Option(
        "-p",
        "--parameter",
        metavar="KEY=V1,V2",
        help="Set a parameter of the model. Give a list (L=8,16,32) or a range of integers "
        "(disorder_seed=1..20) to run every combination of the values. Default: the values "
        "that `bmexplore list` shows, and T = Tc where Tc is known.",
    ),
]
Algorithms = Annotated[
    list[str] | None,
    Option(
        "-a",
        "--algorithm",
        metavar="ALGORITHM",
        help="An algorithm to run: a name (wolff), a name with settings "
        "(niedermayer:b=0,flip=one), or an algorithm file (runs/plaquette/best.toml).",
    ),
]
Steps = Annotated[
    int | None,
    Option(
        help="The number of steps of each chain after burn-in. Default: run until tau is known to "
        "5%, or until a limit on the run's length is reached."
    ),
]
Burn = Annotated[
    int | None,
    Option(
        help="The number of steps that each chain discards first. Default: a tenth of the run, and "
        "at least 100."
    ),
]
Thin = Annotated[
    int | None, Option(help="The number of steps from one measurement to the next. Default: 1.")
]
Chains = Annotated[int | None, Option(help="The number of independent Markov chains. Default: 4.")]
Observe = Annotated[
    list[str] | None,
    Option(
        "--observe",
        metavar="NAME",
        help="Measure this observable as well as the usual averages. Repeat the option for "
        "several. `bmexplore list` shows the names.",
    ),
]
Jobs = Annotated[
    int | None,
    Option(
        help="The number of CPU cores to use. Default: all of them, but at most 6 for a search."
    ),
]
Seed = Annotated[
    int | None,
    Option(
        help="The seed of the random numbers. Default: a new seed, which is recorded with the "
        "results."
    ),
]
Plugins = Annotated[
    list[Path] | None,
    Option(
        "--plugins",
        metavar="PATH",
        help="Load your own models, feature sets or updates from this Python file or folder. "
        "Repeat the option for several. Default: only the installed plugins.",
    ),
]
Format = Annotated[Style, Option("--format", help="The format in which to print the table.")]
Storage = Annotated[
    str | None,
    Option(
        metavar="URL",
        help="The database that holds the trials, such as postgresql+psycopg://user@host/database. "
        "Default: the file study.db in the study's folder.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="Send the runs to the Dask scheduler at this address. Default: run on this machine.",
    ),
]


def parameter_values(assignments: list[str] | None) -> dict[str, str | list[str]]:
    """Return the values of the `-p KEY=VALUE` options. Commas make a list, except in a path."""
    from bmexplore.parameters import parse_assignments

    values: dict[str, str | list[str]] = {}
    for key, text in parse_assignments(assignments or []).items():
        is_list = "," in text and not os.path.exists(text)
        values[key] = text.split(",") if is_list else text
    return values
