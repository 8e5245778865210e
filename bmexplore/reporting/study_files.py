"""The files in a study's folder that are made for people: tables, algorithms and the page."""

from collections.abc import Callable
from pathlib import Path

from bmexplore.reporting import study_page
from bmexplore.reporting.findings import FINALISTS_FOLDER, Findings, file_of
from bmexplore.reporting.tables import to_csv
from bmexplore.storage.writing import write_text

TRIALS = "trials.csv"
REPORT = "report.html"

#: For each file, the function that makes its text. The text is empty if the study has no such file.
_TEXT_OF: dict[str, Callable[[Findings], str]] = {
    TRIALS: lambda found: to_csv(found.trials),
    "comparison.csv": lambda found: to_csv(found.comparison),
    "finalists.csv": lambda found: to_csv(found.finalists),
    "diagnostics.csv": lambda found: to_csv(found.diagnostics) if found.winner else "",
    "scaling.csv": lambda found: to_csv(found.scaling) if found.winner else "",
    "best.toml": lambda found: study_page.answer_file(found, found.winner),
    "best.txt": lambda found: study_page.recipe_text(found.winner),
    "fastest.toml": lambda found: study_page.answer_file(found, found.fastest),
    "fastest.txt": lambda found: study_page.recipe_text(found.fastest),
    REPORT: study_page.page,
}
#: These files may also be written while a study is unfinished.
_INTERIM_FILES = (TRIALS, REPORT)


def write_missing(found: Findings) -> None:
    """Write the files that the folder lacks. The others stay, as a user may have edited them."""
    for name, text_of in _TEXT_OF.items():
        path = found.folder / name
        if path.exists():
            continue
        text = text_of(found)
        if text:
            write_text(path, text)
    for finalist in found.outcome.finalists if found.outcome else ():
        path = found.folder / file_of(finalist)
        if finalist.moves and not path.exists():
            path.parent.mkdir(exist_ok=True)
            write_text(path, study_page.finalist_file(found, finalist))


def rewrite(found: Findings, name: str) -> Path:
    """Write the named file, even if it exists, and return its path."""
    path = found.folder / name
    write_text(path, _TEXT_OF[name](found))
    return path


def set_aside(folder: Path, trial_count: int) -> None:
    """Move the files of a finished study into a subfolder, before the study is extended."""
    present = [name for name in [*_TEXT_OF, FINALISTS_FOLDER] if (folder / name).exists()]
    if all(name in _INTERIM_FILES for name in present):
        return
    subfolder = folder / f"after-{trial_count}-trials"
    attempt = 1
    while subfolder.exists():
        attempt += 1
        subfolder = folder / f"after-{trial_count}-trials-{attempt}"
    subfolder.mkdir()
    for name in reversed(present):
        (folder / name).rename(subfolder / name)


def drop_interim(folder: Path) -> None:
    """Delete the files that were written while the study was unfinished."""
    for name in _INTERIM_FILES:
        (folder / name).unlink(missing_ok=True)
