"""Typed parameters: how plugins declare them, and how users' values are checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from bmexplore.errors import InputError, unknown


@dataclass(frozen=True)
class Search:
    """Marks a parameter as searchable: `Annotated[float, Search(0, 1, exact=(0, 1))]`.

    The search tries the `exact` values first, and tunes between `low` and `high` if they are
    given. On a `Literal` or a `bool`, a bare `Search()` offers every choice. `when(values, model)`
    says, from the values of the fields before it, whether the parameter has any effect;
    `alone` says that it has none unless its rule is the only move of a step.
    """

    low: float | None = None
    high: float | None = None
    exact: tuple[Any, ...] = ()
    when: Callable[[Mapping[str, Any], Any], bool] | None = None
    alone: bool = False


class Parameters(BaseModel):
    """An immutable set of checked values."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _no_truth_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and _is_numeric(annotation):
            raise ValueError("should be a number")
        return value


def _is_numeric(annotation: Any) -> bool:
    return annotation in (int, float) or any(map(_is_numeric, get_args(annotation)))


class Plugin(Parameters):
    """A plugin whose fields are its parameters. Its docstring's first line is its summary."""

    name: ClassVar[str]


_Checked = TypeVar("_Checked", bound=Parameters)


def check(kind: type[_Checked], values: Mapping[str, Any], where: str) -> _Checked:
    """Validate `values`, or raise one InputError that names `where`, the key and the cause."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{where}: {explain(error, kind)}") from None


def explain(error: ValidationError, kind: type[Parameters] = Parameters) -> str:
    # A misspelt key also makes a required one go missing; the misspelling is the cause.
    problem = min(error.errors(), key=lambda found: found["type"] != "extra_forbidden")
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not problem["loc"]:
        return message
    key, value = str(problem["loc"][0]), problem["input"]
    if problem["type"] == "extra_forbidden":
        return unknown("key", key, kind.model_fields)
    if problem["type"] == "missing":
        return f"{key} is required"
    annotation = kind.model_fields[key].annotation if key in kind.model_fields else None
    if get_origin(annotation) is Literal:
        return unknown(key, value, map(str, get_args(annotation)))
    return f"{key} = {value!r:.80}: {message}"


def parse_assignments(assignments: list[str]) -> dict[str, str]:
    values: dict[str, str] = {}
    for assignment in assignments:
        key, equals, value = (part.strip() for part in assignment.partition("="))
        if not (key and equals and value):
            raise InputError(f"{assignment!r} should have the form KEY=VALUE")
        if key in values:
            raise InputError(f"{key} is given twice")
        values[key] = value
    return values
