"""The tables, the winner and the page that a study's folder holds."""

import itertools
from collections.abc import Callable
from pathlib import Path

from bmexplore.reporting import study_page
from bmexplore.reporting.findings import Findings
from bmexplore.reporting.tables import to_csv, wrapped
from bmexplore.storage.files import write_text

TRIALS, REPORT = "trials.csv", "report.html"
_FILES: dict[str, Callable[[Findings], str]] = {
    TRIALS: lambda found: to_csv(found.trials),
    "comparison.csv": lambda found: to_csv(found.comparison),
    "finalists.csv": lambda found: to_csv(found.finalists),
    "diagnostics.csv": lambda found: found.moves and to_csv(found.diagnostics),
    "scaling.csv": lambda found: found.moves and to_csv(found.scaling),
    "best.toml": study_page.best_file,
    "best.txt": lambda found: wrapped(found.recipe),
    REPORT: study_page.page,
}


def write_missing(found: Findings) -> None:
    """A file that is there stays, as a user may have edited it."""
    for name, make in _FILES.items():
        if not (found.folder / name).exists() and (text := make(found)):
            write_text(found.folder / name, text)


def rewrite(found: Findings, name: str) -> Path:
    write_text(found.folder / name, _FILES[name](found))
    return found.folder / name


def set_aside(folder: Path, trials: int) -> None:
    """Move the results of a study that is to be extended into a folder of their own."""
    if not any((folder / name).exists() for name in _FILES.keys() - {TRIALS, REPORT}):
        return
    names = (f"after-{trials}-trials{f'-{n}' * (n > 1)}" for n in itertools.count(1))
    aside = next(folder / name for name in names if not (folder / name).exists())
    aside.mkdir()
    for name in reversed(_FILES):
        if (folder / name).exists():
            (folder / name).rename(aside / name)


def drop_interim(folder: Path) -> None:
    """These may have been written while the study was unfinished."""
    for name in (TRIALS, REPORT):
        (folder / name).unlink(missing_ok=True)
