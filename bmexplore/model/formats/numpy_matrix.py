"""A matrix saved by NumPy or scipy.sparse. Nothing is ever unpickled."""

import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from bmexplore.errors import InputError
from bmexplore.model.conventions import settle_convention
from bmexplore.model.formats.model_file import MAX_BYTES, ModelFile
from bmexplore.model.listing import Listing
from bmexplore.model.matrices import listing_of_matrix

#: The arrays by which a file of `scipy.sparse.save_npz` is known.
_SPARSE_ARRAYS = {"format", "shape", "data"}


def read_numpy_matrix(file: ModelFile) -> Listing:
    """Return the listing of the one matrix in a `.npy` or `.npz` file, with labels from 0."""
    try:
        matrix = _load(file.path)
    except InputError:
        raise
    except (ValueError, KeyError, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(
            f"it is no NumPy matrix of numbers; objects are not read: {error}"
        ) from None
    return listing_of_matrix(matrix, settle_convention(file.convention))


def _load(path: Path) -> Any:
    loaded = np.load(path, mmap_mode="r", allow_pickle=False)
    if isinstance(loaded, np.ndarray):
        return loaded
    with loaded as archive:
        if not all(name.endswith(".npy") for name in archive.zip.namelist()):
            raise InputError(
                "it is a workbook or a zip archive; save the terms as CSV, or unpack it"
            )
        if sum(member.file_size for member in archive.zip.infolist()) > MAX_BYTES:
            raise InputError(f"unpacked, it is past the limit of {MAX_BYTES >> 20} MiB")
        if _SPARSE_ARRAYS.issubset(archive.files):
            return sparse.load_npz(path)
        if len(archive.files) != 1:
            names = ", ".join(archive.files)
            raise InputError(f"it should hold one matrix, not the arrays {names}")
        return archive[archive.files[0]]
