"""Checkpoints: .npz files of arrays and one JSON text, from which chains continue bit for bit."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, site_values
from bmexplore.sampling.chains import Chains
from bmexplore.storage.formats import check_format
from bmexplore.storage.plain_data import NotPlainData, decode, encode
from bmexplore.storage.writing import written_aside

CHECKPOINT_FORMAT = 1
_HEADER_KEY = "bmexplore_checkpoint"
FRESH_STREAMS = (
    "the move's state could not be restored ({cause}), so the chains went on from their saved "
    "spins with fresh random numbers; that is exact, but differs from an unbroken run"
)


@dataclass
class Checkpoint:
    """The content of a checkpoint file. `header` is JSON, and names the `arrays` by their keys."""

    header: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, Array] = field(default_factory=dict)

    def put(self, key: str, value: Any) -> None:
        """Store plain data under this key. Any other value raises NotPlainData."""
        arrays = dict(self.arrays)
        self.header[key] = encode(value, arrays)
        self.arrays = arrays

    def get(self, key: str, template: Any = None) -> Any:
        """Return the data that `put` stored. Records are restored into `template`."""
        return decode(self.header[key], self.arrays, template)

    def write(self, path: Path) -> None:
        """Write the file, whole or not at all."""
        text = json.dumps({"format": CHECKPOINT_FORMAT, **self.header}, default=str)
        arrays: dict[str, Any] = {_HEADER_KEY: np.frombuffer(text.encode(), np.uint8)}
        arrays |= self.arrays
        with written_aside(path) as temporary, temporary.open("wb") as file:
            np.savez(file, **arrays)

    @staticmethod
    def is_at(path: Path) -> bool:
        """Return whether there is a checkpoint at this path."""
        if not path.is_file() or not zipfile.is_zipfile(path):
            return False
        with zipfile.ZipFile(path) as archive:
            return f"{_HEADER_KEY}.npy" in archive.namelist()

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        """Read a checkpoint file, whose format is checked. Nothing is ever unpickled."""
        try:
            with path.open("rb") as stream, np.lib.npyio.NpzFile(stream) as file:
                if _HEADER_KEY not in file:
                    raise InputError(f"{path} is not a checkpoint of bmexplore")
                header = json.loads(file[_HEADER_KEY].tobytes())
                check_format(header.get("format"), path, newest=CHECKPOINT_FORMAT)
                return cls(header, {key: file[key] for key in file if key != _HEADER_KEY})
        except InputError:
            raise
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror or error}") from None
        except (zipfile.BadZipFile, ValueError, EOFError) as error:
            raise InputError(f"{path} is not a checkpoint, or it is damaged: {error}") from None


def put_chains(checkpoint: Checkpoint, chains: Chains) -> None:
    """Store the chains' spins and, if they are plain data, the states of their moves."""
    checkpoint.put("spins", site_values(chains.model).packed(chains.spins))
    checkpoint.header["restarts"] = chains.restarts
    checkpoint.header["allows_overlaps"] = chains.allows_overlaps
    try:
        checkpoint.put("move_states", chains.move_states)
    except NotPlainData as error:
        checkpoint.header["why_no_move_states"] = str(error)


def stored_spins(checkpoint: Checkpoint, model: Model) -> Array:
    """Return the spins that `put_chains` stored, shaped (chain, replica, site)."""
    return site_values(model).unpacked(checkpoint.get("spins"), model.n_spins)


def restore_chains(checkpoint: Checkpoint, chains: Chains) -> str:
    """Put new `chains` into the stored state. Return a note if they cannot continue bit for bit."""
    spins = stored_spins(checkpoint, chains.model)
    if checkpoint.header.get("allows_overlaps"):
        chains.allow_overlaps()
    if spins.shape != chains.spins.shape:
        raise InputError(
            f"the checkpoint holds spins shaped {spins.shape}, not {chains.spins.shape}"
        )
    restarts = checkpoint.header["restarts"]
    if restarts > 0:
        chains.restart_moves(chains.moves, restarts)
    chains.spins[:] = spins
    try:
        if "move_states" not in checkpoint.header:
            raise NotPlainData(checkpoint.header["why_no_move_states"])
        chains.move_states = checkpoint.get("move_states", chains.move_states)
    except NotPlainData as error:
        # The seeds of a restart depend on its number, so the next number gives unused seeds.
        chains.restart_moves(chains.moves, restarts + 1)
        return FRESH_STREAMS.format(cause=error)
    return ""
