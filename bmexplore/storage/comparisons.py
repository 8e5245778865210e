"""The folder of a comparison, which keeps each row as it is measured."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bmexplore.model.family import ModelFamily
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.sampling.measurement import Measurement
from bmexplore.storage.files import FORMAT, RunOptions, read_json, write_text
from bmexplore.storage.folders import claimed, fresh_seed, model_definition, require_same
from bmexplore.updates.rules import LabelledAlgorithms

_DEFINITION, _ROWS = "grid.json", "rows"


@dataclass(frozen=True)
class Grid:
    """Without a folder, it keeps nothing."""

    seed: int
    folder: Path | None = None

    def row(self, index: int) -> Measurement | None:
        path = self.folder and self.folder / _ROWS / f"{index}.json"
        return Measurement.from_json(read_json(path)) if path and path.exists() else None

    def keep(self, index: int, row: Measurement) -> None:
        if self.folder:
            write_text(self.folder / _ROWS / f"{index}.json", json.dumps(row.to_json()))


@contextmanager
def open_grid(
    folder: Path | None,
    registry: Registry,
    families: Sequence[ModelFamily],
    algorithms: LabelledAlgorithms,
    options: RunOptions,
    seed: int | None,
) -> Iterator[Grid]:
    if folder is None:
        yield Grid(fresh_seed() if seed is None else seed)
        return
    definition = {
        "models": [*map(model_definition, families)],
        "algorithms": list(algorithms),
        "settings": {label: dump_algorithm(each) for label, each in algorithms.items()},
        **options.model_dump(include={"steps", "burn", "chains", "thin"}),
    }
    definition = json.loads(json.dumps(definition, default=str))
    with claimed(folder, "comparison", _DEFINITION):
        if not (folder / _DEFINITION).exists():
            new = {"format": FORMAT, **definition, "seed": fresh_seed() if seed is None else seed}
            write_text(folder / _DEFINITION, json.dumps(new | registry.versions(), indent=1))
        stored = read_json(folder / _DEFINITION)
        given = {} if seed is None else {"seed": seed}
        require_same(stored, definition | given, folder, "comparison")
        (folder / _ROWS).mkdir(exist_ok=True)
        yield Grid(stored["seed"], folder)
