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
    """List the models, algorithms, observables and other plugins.

    Each row gives a name, its parameters with their defaults, and a summary.

    \b
    Example:
      bmexplore list --plugins my_model.py
    """
    print_table(bmexplore.list(plugins=plugins or ()), style)


def new_plugin(
    name: Annotated[
        Path,
        Argument(metavar="NAME", help="The plugin's name, which is also the folder to create."),
    ],
) -> None:
    """Create a small working plugin for you to edit.

    The new folder holds a feature set, which tells the search what functions of the spins a hidden
    unit may couple to. It also holds tests of exactness and a study file.

    \b
    Example:
      bmexplore new-plugin my-idea
    """
    folder = bmexplore.new_plugin(name)
    print(f"wrote {folder}; edit its feature set, then run: bmexplore compare {folder}/study.toml")
