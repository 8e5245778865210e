"""Progress on stderr: bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from bmexplore.execution.jobs import Progress

_SECONDS_BETWEEN_LINES = 5


@contextmanager
def show_progress(enabled: bool) -> Iterator[Progress]:
    """Give a function `report(stage, done, total)` that shows progress, if that is `enabled`."""
    if not enabled:
        yield _show_nothing
    elif sys.stderr.isatty():
        display = rich.progress.Progress(
            rich.progress.TextColumn("{task.description}", markup=False),
            rich.progress.BarColumn(),
            rich.progress.MofNCompleteColumn(),
            rich.progress.TimeRemainingColumn(),
            console=Console(stderr=True),
            transient=True,
        )
        with display:
            yield _ProgressBars(display)
    else:
        yield _ProgressLines()


def _show_nothing(stage: str, done: int, total: int | None) -> None:
    pass


class _ProgressBars:
    """Draws one bar for each stage."""

    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display
        self._bars: dict[str, rich.progress.TaskID] = {}

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if stage not in self._bars:
            self._bars[stage] = self._display.add_task(stage, total=total)
        self._display.update(self._bars[stage], completed=done, total=total)


class _ProgressLines:
    """Prints a line every few seconds, as suits a log file."""

    def __init__(self) -> None:
        self._last_printed = time.monotonic()

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        now = time.monotonic()
        if now - self._last_printed < _SECONDS_BETWEEN_LINES:
            return
        self._last_printed = now
        count = f"{done}/{total}" if total else str(done)
        print(f"{stage} {count}", file=sys.stderr, flush=True)
