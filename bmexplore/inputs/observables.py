"""The ways in which a user can say which observables to add to a run."""

from collections.abc import Mapping, Sequence
from typing import Any

from bmexplore.errors import InputError
from bmexplore.model.family import ModelFamily
from bmexplore.model.user_observables import AnyObservable, FunctionOfMeans, Observable
from bmexplore.parameters import check, parse_assignments
from bmexplore.registry import Registry
from bmexplore.sampling.measurement import COLUMNS

#: One observable: a plugin's name with optional values, its class or an instance, or a function.
OneObservable = str | type[Observable] | AnyObservable
#: Several observables. A dict gives the name of each one's column.
GivenObservables = Mapping[str, OneObservable] | Sequence[OneObservable] | OneObservable | None

#: The names that the tables of results and of series use already, beside COLUMNS.
_OTHER_NAMES = (
    *("algorithm", "model", "samples", "chain", "step"),
    *("magnetization", "order_components", "pairs", "states", "value_fractions"),
)


def named_observables(
    given: GivenObservables, registry: Registry, family: ModelFamily
) -> dict[str, AnyObservable]:
    """Return the given observables by the names of their columns, which are checked."""
    if given is None:
        return {}
    if isinstance(given, Mapping):
        named = [(name, _observable(item, registry)) for name, item in given.items()]
    else:
        items = given if isinstance(given, list | tuple) else [given]
        observables = [_observable(item, registry) for item in items]
        named = [(_default_name(observable), observable) for observable in observables]

    taken = {*COLUMNS, *_OTHER_NAMES, *type(family).model_fields}
    for name, _ in named:
        if not isinstance(name, str) or not name.replace("-", "_").isidentifier():
            raise InputError(f"an observable's name must be a word, such as m_abs, not {name!r}")
        columns = {name, f"{name}_err"}
        if columns & taken or name.startswith(("pair_", "_")):
            raise InputError(f"the name {name!r} is taken; give the observable another name")
        taken |= columns
    return dict(named)


def _observable(item: Any, registry: Registry) -> AnyObservable:
    if isinstance(item, str):
        name, _, settings = item.partition(":")
        values = parse_assignments(settings.split(",") if settings else [])
        return check(registry.find("observable", name.strip()), values, f"the observable {name}")
    if isinstance(item, type) and issubclass(item, Observable):
        registry.adopt(item)
        return check(item, {}, f"the observable {item.name}")
    if isinstance(item, Observable):
        registry.adopt(item)
        return item
    if isinstance(item, FunctionOfMeans) or callable(item):
        return item
    raise InputError(f"{item!r:.80} is not an observable; give a name, a function or an Observable")


def _default_name(observable: AnyObservable) -> str:
    if isinstance(observable, Observable):
        return observable.name
    name = getattr(observable, "__name__", "")
    if not name.isidentifier():
        raise InputError('this observable needs a name; write observables={"name": ...}')
    return name
