"""Reading a model's file. Its form is told by its content, since extensions say little."""

import re
from pathlib import Path

from bmexplore.errors import InputError
from bmexplore.memory import require_memory
from bmexplore.model.listing import Listing
from bmexplore.model.readers.matrix import MAX_BYTES, NUMPY_MAGIC, read_matrix
from bmexplore.model.readers.term_list import read_term_list
from bmexplore.model.readers.uai import read_uai

_MEMORY_PER_BYTE = 30


def read_listing(path: Path, convention: str | None) -> Listing:
    size = path.stat().st_size
    if not path.is_file():
        raise InputError("it is not a regular file")
    if size > MAX_BYTES:
        raise InputError(f"{size / 2**20:,.0f} MiB are past the limit of {MAX_BYTES >> 20} MiB")
    with path.open("rb") as file:
        if file.read(8).startswith(NUMPY_MAGIC):
            return read_matrix(path, convention)
    require_memory(_MEMORY_PER_BYTE * size, "reading it", "give a smaller model")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("it is not UTF-8 text; save it as UTF-8, or unpack it") from None
    if "\0" in text:
        raise InputError("it holds NUL bytes, so it is not UTF-8 text; save it as UTF-8")
    is_uai = re.match(r"\s*(MARKOV|BAYES)\s+\d", text)
    return (read_uai if is_uai else read_term_list)(text, convention)
