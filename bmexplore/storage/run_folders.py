"""The folder of one long run, from which `sample` continues after an interruption.

`run.json` says what the run is. The series are written once, in numbered parts. `checkpoint.npz`
holds the chains and counts those parts, so whatever was written after it is simply replaced.
"""

import json
import time
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from bmexplore.errors import InputError
from bmexplore.model.family import ModelFamily
from bmexplore.moves import Work
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.sampling.bins import Bins
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.recording import Recording, Stopwatch
from bmexplore.sampling.runs import RunPosition
from bmexplore.storage.checkpoints import Checkpoint, put_chains, restore_chains
from bmexplore.storage.fingerprints import Fingerprints, require_unedited
from bmexplore.storage.folders import require_same, updated_model_definition
from bmexplore.storage.formats import FOLDER_FORMAT, read_json
from bmexplore.storage.state_files import StateFiles
from bmexplore.storage.writing import write_text

DEFINITION_FILE = "run.json"
_CHECKPOINT_FILE = "checkpoint.npz"
_PARTS_FOLDER = "parts"
_WHAT = "run"

#: The time between checkpoints is at least this many seconds, and this many times what the last
#: checkpoint took.
_SHORTEST_INTERVAL = 2.0
_INTERVAL_PER_WRITE = 200
#: In a long run the interval grows to this fraction of the time so far, up to so many seconds.
_INTERVAL_FRACTION = 0.02
_LONGEST_INTERVAL = 600.0


def stored_definition(folder: Path) -> dict[str, Any] | None:
    """Return what the folder's run is, or None if the folder is new."""
    path = folder / DEFINITION_FILE
    return read_json(path) if path.exists() else None


def define_run(
    folder: Path,
    definition: Mapping[str, Any],
    fingerprints: Fingerprints,
    family: ModelFamily,
    registry: Registry,
) -> None:
    """Store the definition of a new run, or refuse a folder whose run is defined otherwise."""
    asked = json.loads(json.dumps(definition, default=str))
    stored = stored_definition(folder)
    if stored is None:
        content = {"format": FOLDER_FORMAT, **asked, **registry.versions()}
        content["fingerprints"] = fingerprints.to_json()
        write_text(folder / DEFINITION_FILE, json.dumps(content, indent=1))
        return
    # An upgrade may have added fields with defaults to a built-in model or algorithm.
    stored |= updated_model_definition(stored, family)
    if stored["settings"] != asked["settings"]:
        try:
            settings = dump_algorithm(registry.algorithm(stored["settings"]))
            stored["settings"] = json.loads(json.dumps(settings, default=str))
        except InputError:
            pass  # The comparison below names the difference.
    require_same(stored, asked, folder, _WHAT)
    require_unedited(stored["fingerprints"], fingerprints, folder, _WHAT)


class RunFolder:
    """Saves the chains of one run in a folder, and restores them from it.

    Attributes:
        position: How far the run has come.
        note: Why the run differs from an unbroken one, if it does.
        state_files: Where the measured states go, if they are kept.
    """

    def __init__(self, folder: Path, chains: Chains, keeps_states: bool) -> None:
        self._folder = folder
        self._chains = chains
        self._parts = folder / _PARTS_FOLDER
        self._parts.mkdir(exist_ok=True)
        self.position = RunPosition()
        self.note = ""
        self.state_files = None
        if keeps_states:
            self.state_files = StateFiles(self._parts, chains.model, len(chains))
        self._saved_parts = 0
        self._saved_batches = 0
        self._saved_position: RunPosition | None = None
        self._started = time.monotonic()
        self._next_save = self._started + _SHORTEST_INTERVAL

    def restore(self) -> bool:
        """Put the chains into the state of the last checkpoint. Return False if there is none."""
        path = self._folder / _CHECKPOINT_FILE
        if not path.exists():
            return False
        checkpoint = Checkpoint.read(path)
        self.note = restore_chains(checkpoint, self._chains) or checkpoint.header["note"]
        self.position = RunPosition(**checkpoint.header["position"])
        self._saved_position = RunPosition(**checkpoint.header["position"])
        self._saved_parts = checkpoint.header["parts"]
        parts = [Checkpoint.read(self._part(n)).get("series") for n in range(self._saved_parts)]
        self._saved_batches = len(parts)
        self._chains.recordings = [
            Recording(
                batches=[part[chain] for part in parts],
                bins={name: Bins(**fields) for name, fields in stored["bins"].items()},
                work=Work(**stored["work"]),
                stopwatch=Stopwatch(**stored["stopwatch"]),
            )
            for chain, stored in enumerate(checkpoint.get("recordings"))
        ]
        return True

    def save_if_due(self) -> None:
        """Write a checkpoint if enough time has passed since the last."""
        if time.monotonic() >= self._next_save:
            self.save()

    def save(self) -> None:
        """Write a checkpoint, unless the run has not moved since the last."""
        if self.position == self._saved_position:
            return
        began = time.monotonic()
        if self.state_files is not None:
            self.state_files.sync()
        self._write_new_series()
        checkpoint = Checkpoint()
        checkpoint.header = {
            "position": asdict(self.position),
            "parts": self._saved_parts,
            "note": self.note,
        }
        put_chains(checkpoint, self._chains)
        checkpoint.put("recordings", [_totals(each) for each in self._chains.recordings])
        checkpoint.write(self._folder / _CHECKPOINT_FILE)
        self._saved_position = RunPosition(**asdict(self.position))

        now = time.monotonic()
        for_long_run = min(_INTERVAL_FRACTION * (now - self._started), _LONGEST_INTERVAL)
        interval = max(_SHORTEST_INTERVAL, _INTERVAL_PER_WRITE * (now - began), for_long_run)
        self._next_save = now + interval

    def _write_new_series(self) -> None:
        recordings = self._chains.recordings
        if len(recordings[0].batches) == self._saved_batches:
            return
        series = []
        for recording in recordings:
            new = recording.batches[self._saved_batches :]
            series.append(
                {name: np.concatenate([batch[name] for batch in new], axis=-1) for name in new[0]}
            )
        part = Checkpoint()
        part.put("series", series)
        part.write(self._part(self._saved_parts))
        self._saved_parts += 1
        self._saved_batches = len(recordings[0].batches)

    def _part(self, number: int) -> Path:
        return self._parts / f"series-{number}.npz"


def _totals(recording: Recording) -> dict[str, Any]:
    """Return all of a recording except its series, as plain data."""
    return {
        "bins": {name: dict(vars(bins)) for name, bins in recording.bins.items()},
        "work": asdict(recording.work),
        "stopwatch": asdict(recording.stopwatch),
    }
