"""How a notebook shows the table of a comparison."""

from collections.abc import Sequence
from importlib import resources
from types import MethodType

import jinja2
import pandas as pd

from bmexplore.reporting import move_curves, plots
from bmexplore.reporting.curves import scans_slices
from bmexplore.reporting.frames import observed_columns, time_step_varies, varying_parameters
from bmexplore.reporting.numbers import as_text
from bmexplore.reporting.tables import (
    SHORT_HEADINGS,
    fixed_parameters,
    order_is_not_magnetization,
    readable,
)
from bmexplore.sampling.measurement import TIME_STEP, Measurement

_MAIN_COLUMNS = ("tau", "status", "seconds_per_sample", "energy", "order")


def show_summary_in_notebooks(table: pd.DataFrame, rows: Sequence[Measurement]) -> None:
    """Make a notebook show this table's main columns, for as long as nobody changes the table.

    The method is set on this one object. So the table stays a plain DataFrame, and its copies,
    selections and pickles are ordinary frames. A subclass would fail `assert_frame_equal` against
    a plain frame, and its pickles would need bmexplore.

    The curves that the moves of `rows` have reported are drawn below the table.
    """
    as_returned = table.copy()

    def repr_html(self: pd.DataFrame) -> str | None:
        if pd.get_option("display.notebook_repr_html") and self.equals(as_returned):
            return _summary(as_returned, rows)
        return pd.DataFrame._repr_html_(self)  # type: ignore[attr-defined]

    object.__setattr__(table, "_repr_html_", MethodType(repr_html, table))


def _summary(table: pd.DataFrame, rows: Sequence[Measurement]) -> str:
    parameters = varying_parameters(table)
    binder = "order_binder" if order_is_not_magnetization(table) else "binder"
    columns = ["algorithm", *parameters, *_MAIN_COLUMNS, binder, *observed_columns(table)]
    if time_step_varies(table):
        columns.insert(1 + len(parameters), TIME_STEP)
    shown = table.head(pd.get_option("display.max_rows") or len(table))
    cells = readable(shown, parameters)[list(dict.fromkeys(columns))]
    is_doubtful = table["status"] != "ok"

    source = resources.files("bmexplore.reporting").joinpath("comparison.html.jinja")
    return jinja2.Template(source.read_text(encoding="utf-8"), autoescape=True).render(
        caption=fixed_parameters(table),
        headings=[SHORT_HEADINGS.get(name, name) for name in cells.columns],
        rows=zip(shown.index, cells.to_numpy(), is_doubtful, strict=False),
        notes=[(index, as_text(note)) for index, note in shown["note"].items() if note],
        findings=[as_text(sentence) for sentence in table.attrs["findings"]],
        picture=plots.embedded(lambda: plots.slices_figure(table)) if scans_slices(table) else None,
        hidden_rows=len(table) - len(shown),
        hidden_doubtful_rows=int(is_doubtful.iloc[len(shown) :].sum()),
        curves=move_curves.any_in(rows) and plots.embedded(lambda: move_curves.figure(rows)),
        n_columns=len(table.columns),
    )
