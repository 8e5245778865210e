"""The program `bmexplore`: its commands, and how errors become messages and exit statuses."""

import atexit
import gc
import importlib.metadata
import io
import logging
import os
import sys
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from bmexplore.cli.compare import compare
from bmexplore.cli.fit import fit
from bmexplore.cli.plugins import list_plugins, new_plugin
from bmexplore.cli.sample import sample
from bmexplore.cli.search import report, search
from bmexplore.cli.verify import verify
from bmexplore.errors import ForeignError, InputError, NoWinner, cause_of

_EXIT_BAD_INPUT = 2
_EXIT_FAILURE = 3


class _Commands(TyperGroup):
    """Runs a command, and does not let a plugin's `sys.exit(0)` pass for success."""

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except SystemExit as error:  # Our own commands end by returning, or by typer.Exit.
            raise ForeignError(f"a plugin ended the run early: {cause_of(error)}") from error


app = typer.Typer(
    cls=_Commands,
    help=(
        "Find fast, exact Monte Carlo updates for spin models.\n\n"
        "Start with `bmexplore list` to see the models, and then try "
        "`bmexplore search plaquette-ising -p L=16 -p K=0.2`. For the options of a command, run "
        "`bmexplore COMMAND --help`."
    ),
    no_args_is_help=True,
    context_settings={"max_content_width": 100},
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command("search")(search)
app.command("compare")(compare)
app.command("sample")(sample)
app.command("verify")(verify)
app.command("fit", context_settings={"allow_extra_args": True})(fit)
app.command("report")(report)
app.command("list")(list_plugins)
app.command("new-plugin")(new_plugin)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"bmexplore {importlib.metadata.version('bmexplore')}")
        raise typer.Exit


@app.callback()
def _options_before_the_command(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, help="Show the version and exit."),
    ] = False,
) -> None:
    """Declare the options that belong to no command. Their callbacks do the work."""


def main() -> None:
    """Run the command line in `sys.argv`, and exit with its status."""
    # A last garbage collection over numba's objects would delay the exit.
    atexit.register(gc.freeze)
    # If the encoding of stdout lacks a character such as τ, print its escape, as stderr does.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    log = logging.getLogger("bmexplore")
    handler = logging.StreamHandler()
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    try:
        app(prog_name="bmexplore")
    except Exception as error:
        if os.environ.get("BMEXPLORE_TRACEBACK"):
            raise
        print(_message(error), file=sys.stderr)
        sys.exit(_EXIT_BAD_INPUT if isinstance(error, InputError) else _EXIT_FAILURE)
    finally:
        log.removeHandler(handler)


def _message(error: Exception) -> str:
    if isinstance(error, InputError | NoWinner | OSError):
        return f"error: {error}"
    hint = "set BMEXPLORE_TRACEBACK=1 to see where"
    if isinstance(error, ForeignError):
        return f"error: {error} ({hint})"
    return f"internal error: {type(error).__name__}: {error} ({hint})"
