"""Typed parameters: how plugins declare them, and how users' values are checked."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ConfigDict, ValidationError, ValidationInfo, field_validator

from bmexplore.errors import InputError, unknown


@dataclass(frozen=True)
class Search:
    """A mark on a field of an update rule, which lets a search vary that field.

    For example, declare the field as `Annotated[float, Search(0, 1, exact=(0, 1))]`.

    On a `Literal` or a `bool`, `Search()` with no arguments lets the search try every choice. On a
    field of the type `tuple[UpdateRule, ...]`, it makes the rule a wrapper, which means that the
    search fills the field with the rules of its other candidates.

    Args:
        low: The lower end of the range in which the search tunes the parameter.
        high: The upper end of that range. Without a range, only the `exact` values are tried.
        exact: The values that the search tries before it tunes. The search uses the first of them
            while it compares other choices.
        when: A function `when(values, model)` that says whether the parameter has any effect.
            `values` holds the values of the fields that are declared before this one.
        alone: Set this to True if the parameter has an effect only when its rule is the only move
            of a step.
    """

    low: float | None = None
    high: float | None = None
    exact: tuple[Any, ...] = ()
    when: Callable[[Mapping[str, Any], Any], bool] | None = None
    alone: bool = False


class Parameters(BaseModel):
    """An immutable set of checked values. A subclass declares them as annotated fields."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True
    )

    @field_validator("*", mode="before")
    @classmethod
    def _refuse_bool_as_number(cls, value: Any, info: ValidationInfo) -> Any:
        """Without this check, pydantic would read `T = true` as `T = 1`."""
        annotation = cls.model_fields[str(info.field_name)].annotation
        if isinstance(value, bool) and _is_numeric(annotation):
            raise ValueError("should be a number")
        return value


def _is_numeric(annotation: Any) -> bool:
    if annotation in (int, float):
        return True
    return any(_is_numeric(part) for part in get_args(annotation))


class Plugin(Parameters):
    """A plugin whose fields are its parameters. Its docstring's first line is its summary."""

    name: ClassVar[str]


_Checked = TypeVar("_Checked", bound=Parameters)


def check(kind: type[_Checked], values: Mapping[str, Any], where: str) -> _Checked:
    """Make an instance of a class of parameters from a user's values.

    Args:
        kind: The class, whose fields say which keys and values are allowed.
        values: The user's values. Text such as "8" is converted to the field's type.
        where: The start of an error's message, such as "the model ising".

    Returns:
        The instance, with defaults for the fields that `values` leaves out.

    Raises:
        InputError: If a key is unknown or missing, or a value is not allowed.
    """
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{where}: {explain(error, kind)}") from None


def explain(error: ValidationError, kind: type[Parameters] = Parameters) -> str:
    """Return one line that names the key and the cause of an error in the values of a `kind`."""
    problems = error.errors()
    # A misspelt key also makes a required key go missing. The misspelling is the cause.
    misspellings = [problem for problem in problems if problem["type"] == "extra_forbidden"]
    if misspellings:
        return unknown("key", str(misspellings[0]["loc"][0]), kind.model_fields)

    problem = problems[0]
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not problem["loc"]:  # The check concerns several keys together.
        return message
    key = str(problem["loc"][0])
    if problem["type"] == "missing":
        return f"{key} is required"
    value = problem["input"]
    annotation = kind.model_fields[key].annotation if key in kind.model_fields else None
    if get_origin(annotation) is Literal:
        return unknown(key, value, [str(choice) for choice in get_args(annotation)])
    return f"{key} = {value!r:.80}: {message}"


def parse_assignments(assignments: list[str]) -> dict[str, str]:
    """Return the keys and values of texts such as "L=8". The values stay text."""
    values: dict[str, str] = {}
    for assignment in assignments:
        key, _, value = assignment.partition("=")
        key = key.strip()
        value = value.strip()
        if not key or not value:
            raise InputError(f"{assignment!r} should have the form KEY=VALUE")
        if key in values:
            raise InputError(f"{key} is given twice")
        values[key] = value
    return values
