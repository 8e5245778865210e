"""Progress on stderr: bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from bmexplore.execution.jobs import Progress

_SECONDS_BETWEEN_LINES = 5
#: What the user reads for each stage. The stages of the finals cannot simply be renamed, because
#: their names enter the seeds of their runs. A stage that is not listed is shown by its name.
_STAGE_IN_WORDS = {
    "trials": "trying candidate updates",
    "baselines": "measuring the standard algorithms",
    "first runs of the finalists": "measuring the best candidates again",
    "long runs of the finalists": "measuring the best candidates in longer runs",
    "verifying the winner": "checking that the best update is exact",
    "first runs of the fast finalists": "measuring the fastest candidates again",
    "timing in turns": "comparing CPU times",
    "long runs of the fast finalists": "measuring the fastest candidates in longer runs",
    "confirming the fastest": "measuring the fastest candidates at the size you asked for",
    "verifying the fastest": "checking that the fastest update is exact",
    "parts of the winner": "measuring what each part of the best update contributes",
    "larger sizes": "measuring tau at larger sizes",
    "runs": "runs finished",
    "algorithms": "algorithms checked",
}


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


def _in_words(stage: str) -> str:
    return _STAGE_IN_WORDS.get(stage, stage)


def _show_nothing(stage: str, done: int, total: int | None) -> None:
    pass


class _ProgressBars:
    """Draws one bar for each stage."""

    def __init__(self, display: rich.progress.Progress) -> None:
        self._display = display
        self._bars: dict[str, rich.progress.TaskID] = {}

    def __call__(self, stage: str, done: int, total: int | None) -> None:
        if stage not in self._bars:
            self._bars[stage] = self._display.add_task(_in_words(stage), total=total)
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
        count = f"{done} of {total}" if total else str(done)
        print(f"{_in_words(stage)}: {count}", file=sys.stderr, flush=True)
