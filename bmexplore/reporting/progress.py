"""Progress on stderr: bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich import progress as bars
from rich.console import Console

from bmexplore.execution.jobs import Progress

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def show_progress(enabled: bool) -> Iterator[Progress]:
    if not enabled:
        yield lambda stage, done, total: None
    elif sys.stderr.isatty():
        columns = (bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeRemainingColumn())
        label = bars.TextColumn("{task.description}", markup=False)
        with bars.Progress(
            label, *columns, console=Console(stderr=True), transient=True
        ) as display:
            yield _Bars(display)
    else:
        yield _Lines()


class _Bars:
    def __init__(self, display: bars.Progress) -> None:
        self._display = display
        self._tasks: dict[str, bars.TaskID] = {}

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if stage not in self._tasks:
            self._tasks[stage] = self._display.add_task(stage, total=total)
        self._display.update(self._tasks[stage], completed=done, total=total)


class _Lines:
    def __init__(self) -> None:
        self._last = time.monotonic()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if time.monotonic() - self._last >= _SECONDS_BETWEEN_LINES:
            self._last = time.monotonic()
            print(f"{stage} {done}{f'/{total}' if total else ''}", file=sys.stderr, flush=True)
