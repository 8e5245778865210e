"""What the commands print."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from bmexplore.cli.options import Style

if TYPE_CHECKING:
    import pandas as pd


def print_table(table: "pd.DataFrame", style: Style, sentences: Sequence[str] = ()) -> None:
    """Print a table in the given style, and then the sentences.

    Only the plain table has room for sentences. Beside the other styles they go to stderr, after
    the rows' notes, so that stdout can be saved as a file of that format.
    """
    from bmexplore.reporting.tables import render, wrapped

    print(render(table, style), end="")
    if style != Style.table:
        print(wrapped([*_notes(table), *sentences]), end="", file=sys.stderr)
    elif sentences:
        print(f"\n{wrapped(sentences)}", end="")


def _notes(table: "pd.DataFrame") -> list[str]:
    """Return a line for each row that has a note, except for checks that passed."""
    if "status" not in table:
        return []
    return [
        f"{row['algorithm']}, {row['status']}: {row['note']}"
        for row in table.to_dict("records")
        if row["note"] != "" and row["status"] != "passed"
    ]


@contextmanager
def resumable(what: str) -> Iterator[None]:
    """On Ctrl-C, tell the user that the same command continues `what`."""
    try:
        yield
    except KeyboardInterrupt:
        print(f"interrupted; the same command continues the {what}", file=sys.stderr)
        raise
