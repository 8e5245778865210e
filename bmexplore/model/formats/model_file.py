"""A model's file, with what the user said about it. Every reader takes one."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from bmexplore.errors import InputError
from bmexplore.memory import require_memory

MAX_BYTES = 2**28
#: Reading text takes about this many bytes of memory for each byte of the file.
_MEMORY_PER_BYTE = 30
_HEAD_BYTES = 512


@dataclass(frozen=True, eq=False)
class ModelFile:
    """`convention` and `form` are as the user gave them, and are None if they were left out."""

    path: Path
    convention: str | None
    form: str | None

    def __post_init__(self) -> None:
        if not self.path.is_file():
            raise InputError("it is not a regular file")
        if self.size > MAX_BYTES:
            raise InputError(
                f"{self.size / 2**20:,.0f} MiB are past the limit of {MAX_BYTES >> 20} MiB"
            )

    @property
    def size(self) -> int:
        """The size of the file in bytes."""
        return self.path.stat().st_size

    @cached_property
    def head(self) -> bytes:
        """The first bytes, which hold the signature of a binary file."""
        with self.path.open("rb") as stream:
            return stream.read(_HEAD_BYTES)

    @cached_property
    def text(self) -> str:
        """The whole file as text, with every kind of line ending turned into a newline."""
        require_memory(_MEMORY_PER_BYTE * self.size, "reading it", "give a smaller model")
        try:
            text = self.path.read_text(encoding="utf-8-sig")
        except UnicodeDecodeError:
            raise InputError("it is not UTF-8 text; save it as UTF-8, or unpack it") from None
        if "\0" in text:
            raise InputError("it holds NUL bytes, so it is not UTF-8 text; save it as UTF-8")
        return text


def line_fault(number: int, line: str, cause: str) -> InputError:
    """Return an error that quotes a line of the file. Lines are numbered from 1."""
    return InputError(f"line {number}, {line.strip()[:60]!r}: {cause}")
