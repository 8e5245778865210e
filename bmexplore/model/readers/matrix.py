"""A matrix saved by NumPy or scipy.sparse. Nothing is ever unpickled."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bmexplore.errors import InputError
from bmexplore.model.listing import MAX_TERMS, Listing, settle_convention
from bmexplore.model.objects import entries, pairs_of

MAX_BYTES = 2**28
NUMPY_MAGIC = (np.lib.format.MAGIC_PREFIX, b"PK\x03\x04")


def read_matrix(path: Path, convention: str | None) -> Listing:
    try:
        matrix = entries(_load(path))
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"it is no NumPy matrix of numbers; objects are not read: {error}"
        ) from None
    if max(matrix.shape) > MAX_TERMS:
        raise InputError(f"{max(matrix.shape):,} rows are past the limit of {MAX_TERMS:,}")
    notes = ["a matrix, read as one weight per pair, with fields on the diagonal"]
    parts = [pairs_of(matrix)]
    return Listing(range(matrix.shape[0]), parts, settle_convention(convention), notes=notes)


def _load(path: Path) -> Any:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    with loaded:
        if not all(name.endswith(".npy") for name in loaded.zip.namelist()):
            raise InputError(
                "it is a workbook or a zip archive; save the terms as CSV, or unpack it"
            )
        if sum(member.file_size for member in loaded.zip.infolist()) > MAX_BYTES:
            raise InputError(f"unpacked, it is past the limit of {MAX_BYTES >> 20} MiB")
        if {"format", "shape", "data"} <= set(loaded.files):
            return sparse.load_npz(path)
        if len(loaded.files) != 1:
            raise InputError(f"it should hold one matrix, not the arrays {', '.join(loaded.files)}")
        return loaded[loaded.files[0]]
