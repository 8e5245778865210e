"""Writing files so that a kill or a full disk never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bmexplore.errors import InputError


def write_text(path: Path, text: str) -> None:
    """Write a UTF-8 file, whole or not at all."""
    with written_aside(path) as file:
        file.write_text(text, encoding="utf-8")


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """Give a temporary path to write to. The file takes the place of `path` once it is whole."""
    temporary = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        # A killed process with the same process id may have left such a file.
        temporary.unlink(missing_ok=True)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written)
        temporary.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        temporary.unlink(missing_ok=True)


def check_new_files(*paths: Path | None) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace something."""
    given = [path for path in paths if path is not None]
    for path in given:
        if path.exists():
            raise InputError(f"{path} already exists; choose another name or remove it")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: {path.parent} is not a writable folder")
    taken = set()
    for path in given:
        if path.resolve() in taken:
            raise InputError(f"two outputs would both be written to {path}")
        taken.add(path.resolve())
