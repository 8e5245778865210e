"""Study files and algorithm files."""

import json
import os
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, Literal

import tomli_w
from pydantic import Field

from bmexplore.errors import InputError
from bmexplore.parameters import Parameters, check, parse_assignments
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.sampling.runs import Objective
from bmexplore.updates.rules import Algorithm, NamedAlgorithm

#: The format of study files and algorithm files.
FORMAT = 1
#: The format of study folders and comparison folders.
FOLDER_FORMAT = 1
MAX_FILE_BYTES = 2**24

PlotKind = Literal["auto", "tau", "binder", "states"]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class SearchOptions(Parameters):
    trials: Annotated[int, Field(ge=1, le=100_000)] | None = None
    objective: Objective = "sweeps"
    without: tuple[str, ...] = ()
    timeout: Annotated[float, Field(gt=0, le=10**7)] | None = None


class RunOptions(Parameters):
    algorithms: tuple[str, ...] = ()
    steps: Annotated[int, Field(ge=1)] | None = None
    burn: Annotated[int, Field(ge=0, le=10**10)] | None = None
    chains: Annotated[int, Field(ge=1, le=1024)] = 4
    thin: Annotated[int, Field(ge=1, le=10**9)] = 1
    plot_kind: PlotKind = "auto"


class _Sections(Parameters):
    format: int = FORMAT
    model: str
    plugins: tuple[str, ...] = ()
    seed: Seed | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    search: dict[str, Any] = Field(default_factory=dict)
    run: dict[str, Any] = Field(default_factory=dict)


class StudyFile(_Sections):
    """A study file, or a model's name standing in for one."""

    path: Path | None = None


class _AlgorithmFile(Parameters):
    format: int = FORMAT
    about: dict[str, Any] = Field(default_factory=dict)
    moves: Any


def read_study(path: Path) -> StudyFile:
    sections = check(_Sections, _read_toml(path), str(path))
    check(SearchOptions, sections.search, f"{path}, [search]")
    check(RunOptions, sections.run, f"{path}, [run]")
    return StudyFile(**dict(sections), path=path)


def read_algorithm(
    text: str, registry: Registry, base: Path = Path()
) -> Algorithm | NamedAlgorithm:
    """`name`, `name:key=value,...`, or the path of an algorithm file, relative to `base`."""
    if text.lower().endswith(".toml"):
        moves = check(_AlgorithmFile, _read_toml(base / text), text).moves
        try:
            return registry.algorithm({"moves": moves})
        except InputError as error:
            raise InputError(f"{text}: {error}") from None
    name, _, settings = text.partition(":")
    values = parse_assignments(settings.split(",") if settings else [])
    return registry.algorithm({"name": name.strip(), "values": values})


def moves_text(algorithm: Algorithm) -> str:
    return tomli_w.dumps(dump_algorithm(algorithm))


def algorithm_text(moves: str, about: Mapping[str, Any]) -> str:
    return "\n".join([f"format = {FORMAT}\n", moves, tomli_w.dumps({"about": about})])


def check_format(version: object, where: object) -> None:
    if isinstance(version, int) and version > FORMAT:
        raise InputError(f"{where} has format {version}, newer than {FORMAT}; upgrade bmexplore")
    if version != FORMAT:
        raise InputError(f"{where}: format should be the number {FORMAT}, not {version!r}")


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is past the limit of {MAX_FILE_BYTES // 2**20} MiB")
        data = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}") from None
    check_format(data.get("format", FORMAT), path)
    return data


def read_json(path: Path) -> dict[str, Any]:
    try:
        data = dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    check_format(data.get("format", FORMAT), path)
    return data


def write_text(path: Path, text: str) -> None:
    with written_aside(path) as file:
        file.write_text(text, encoding="utf-8")


@contextmanager
def written_aside(path: Path) -> Iterator[Path]:
    """A file to write, which takes the place of `path` only once it is whole."""
    aside = path.with_name(f".{os.getpid()}-{path.name}")
    try:
        aside.unlink(missing_ok=True)  # left by a killed process of the same number
        yield aside
        with aside.open("rb+") as written:
            os.fsync(written)
        aside.replace(path)
    except OSError as error:
        raise OSError(f"cannot write {path}: {error.strerror or error}") from None
    finally:
        aside.unlink(missing_ok=True)


def check_new_files(*paths: Path | None) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace something."""
    given = [path for path in paths if path is not None]
    for path in given:
        if path.exists():
            raise InputError(f"{path} already exists; choose another name or remove it")
        if not path.parent.is_dir() or not os.access(path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: {path.parent} is not a writable folder")
    if len({path.resolve() for path in given}) < len(given):
        raise InputError(f"two outputs would both be written to {given[-1]}")
