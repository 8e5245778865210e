"""Where the finals keep each result as it arrives, so that a resumed search does not repeat it."""

import hashlib
import json
import shutil
from pathlib import Path
from typing import Any

from bmexplore.storage.formats import FOLDER_FORMAT, read_json
from bmexplore.storage.writing import write_text

_SUBFOLDER = "unfinished-finals"


class KeptResults:
    """Results as plain values, each under a text that says what was run.

    With the `folder` of a study, each result is also a file there until the study is finished.
    """

    def __init__(self, folder: Path | None = None) -> None:
        self._subfolder = None if folder is None else folder / _SUBFOLDER
        self._in_memory: dict[str, Any] = {}

    def get(self, what: str) -> Any:
        """Return the result that was kept under this text, or None."""
        if what not in self._in_memory:
            path = self._path(what)
            if path is not None and path.exists():
                self._in_memory[what] = read_json(path).get("result")
        return self._in_memory.get(what)

    def keep(self, what: str, result: Any) -> None:
        """Keep a result, which must be made of plain values."""
        self._in_memory[what] = result
        path = self._path(what)
        if path is not None:
            path.parent.mkdir(exist_ok=True)
            write_text(path, json.dumps({"format": FOLDER_FORMAT, "result": result}))

    def discard(self) -> None:
        """Delete the files, once the study's outcome holds all that matters of them."""
        if self._subfolder is not None and self._subfolder.exists():
            shutil.rmtree(self._subfolder)

    def _path(self, what: str) -> Path | None:
        if self._subfolder is None:
            return None
        return self._subfolder / f"{hashlib.sha256(what.encode()).hexdigest()[:20]}.json"
