"""The commands `list` and `new-plugin`."""

from pathlib import Path
from typing import Annotated

from typer import Argument

import bmexplore
from bmexplore.cli import options
from bmexplore.cli.printing import print_table


def list_plugins(
    plugins: options.Plugins = None, style: options.Format = options.Style.table
) -> None:
    """List the models, feature sets, update rules and named algorithms."""
    print_table(bmexplore.list(plugins=plugins or ()), style)


def new_plugin(name: Annotated[Path, Argument(metavar="NAME", help="The new folder.")]) -> None:
    """Write a package with a working feature set, its test and a study."""
    folder = bmexplore.new_plugin(name)
    print(f"wrote {folder}; edit its feature set, and try: bmexplore compare {folder}/study.toml")
