"""Writing measured states to disk while a run proceeds.

A run may not know its length beforehand, and its chains run at once. So each chain appends its
states to a file of its own, with as few bits for each site as its values need. At the end they are
copied into one .npy.
"""

import os
import shutil
from pathlib import Path

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, site_values
from bmexplore.storage.writing import written_aside

_BYTES_PER_COPY = 2**24


def require_disk_space(folder: Path, n_states: int, model: Model) -> None:
    """Refuse a run whose states, packed and unpacked, would not fit on the folder's disk."""
    needed = n_states * (model.n_spins + site_values(model).packed_size(model.n_spins))
    free = shutil.disk_usage(folder).free
    if needed > free:
        raise InputError(
            f"the states would take {needed / 2**30:,.1f} GiB, and the disk of {folder} has "
            f"{free / 2**30:,.1f} GiB free; raise thin"
        )


class StateFiles:
    """The files in `folder` that hold the states of each chain."""

    def __init__(self, folder: Path, model: Model, chains: int) -> None:
        self._values = site_values(model)
        self._n_spins = model.n_spins
        self._bytes_per_state = self._values.packed_size(model.n_spins)
        self._paths = [folder / f"states-of-chain-{chain}.bits" for chain in range(chains)]

    def cut_to(self, measurements: int) -> None:
        """Drop any states that were written after the checkpoint with this many measurements."""
        size = measurements * self._bytes_per_state
        for path in self._paths:
            path.touch()
            if path.stat().st_size < size:
                raise InputError(
                    f"{path} holds fewer states than its checkpoint recorded, so the run cannot "
                    "be continued"
                )
            os.truncate(path, size)

    def append(self, chain: int, states: Array) -> None:
        """Add internal states, shaped (state, site), to one chain's file."""
        with self._paths[chain].open("ab") as file:
            file.write(self._values.packed(states).tobytes())

    def sync(self) -> None:
        """Wait until all that has been appended is on the disk."""
        for path in self._paths:
            with path.open("rb+") as file:
                os.fsync(file)

    def write_npy(self, path: Path, skipped: int, length: int) -> Array:
        """Write `length` states of each chain, after its first `skipped`, in the user's values.

        Returns the new file as a read-only array, which is read from the disk as it is used.
        """
        shape = (len(self._paths), length, self._n_spins)
        states_per_copy = max(1, _BYTES_PER_COPY // self._n_spins)
        with written_aside(path) as temporary, temporary.open("wb") as npy:
            header = {"descr": "|i1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(npy, header)
            for chain_path in self._paths:
                with chain_path.open("rb") as source:
                    source.seek(skipped * self._bytes_per_state)
                    for done in range(0, length, states_per_copy):
                        count = min(states_per_copy, length - done)
                        packed = np.fromfile(source, np.uint8, count * self._bytes_per_state)
                        states = self._values.unpacked(packed.reshape(count, -1), self._n_spins)
                        npy.write(self._values.show(states).data)
        return np.load(path, mmap_mode="r")
