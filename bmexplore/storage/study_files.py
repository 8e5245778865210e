"""Study files, which name a model and say how to search or run it."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from bmexplore.parameters import Parameters, check
from bmexplore.sampling.plan import Objective
from bmexplore.storage.formats import FORMAT, read_toml

PlotKind = Literal["auto", "tau", "binder", "slices", "states", "diagnostics"]
Seed = Annotated[int, Field(ge=0, lt=2**63)]


class SearchOptions(Parameters):
    """The section [search]. Each key is the argument of that name of `bmexplore.search`."""

    trials: Annotated[int, Field(ge=1, le=100_000)] | None = None
    objective: Objective = "sweeps"
    without: tuple[str, ...] = ()
    timeout: Annotated[float, Field(gt=0, le=10**7)] | None = None


class RunOptions(Parameters):
    """The section [run]. Each key is the argument of that name of `bmexplore.compare`."""

    algorithms: tuple[str, ...] = ()
    steps: Annotated[int, Field(ge=1)] | None = None
    burn: Annotated[int, Field(ge=0, le=10**10)] | None = None
    chains: Annotated[int, Field(ge=1, le=1024)] = 4
    thin: Annotated[int, Field(ge=1, le=10**9)] = 1
    plot_kind: PlotKind = "auto"
    observables: tuple[str, ...] = ()
    average: str | None = None


class _Content(Parameters):
    """The keys and sections that a study file may hold."""

    format: int = FORMAT
    model: str
    plugins: tuple[str, ...] = ()
    seed: Seed | None = None
    parameters: dict[str, Any] = Field(default_factory=dict)
    search: dict[str, Any] = Field(default_factory=dict)
    run: dict[str, Any] = Field(default_factory=dict)


class StudyFile(_Content):
    """A study file's content and its path.

    A target that is no file, such as a model's name, gets a StudyFile too, without a path.
    """

    path: Path | None = None


def read_study(path: Path) -> StudyFile:
    """Read a study file. All but the model's parameters, which need its plugin, is checked."""
    content = check(_Content, read_toml(path), str(path))
    check(SearchOptions, content.search, f"{path}, [search]")
    check(RunOptions, content.run, f"{path}, [run]")
    return StudyFile(**dict(content), path=path)
