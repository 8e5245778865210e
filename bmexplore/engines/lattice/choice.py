"""Choosing between planes and the path for any graph. The choice never depends on a clock."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from bmexplore.engines.lattice.sheets import Irregular


@dataclass
class Preference:
    planes: bool
    #: Whether anything that was built under this preference could run on planes.
    possible: bool = False


_preference: ContextVar[Preference | None] = ContextVar("preference", default=None)


@contextmanager
def preferring(planes: bool) -> Iterator[Preference]:
    """Disregard the price, so that a small model can be checked on the path of a large one."""
    token = _preference.set(preference := Preference(planes))
    try:
        yield preference
    finally:
        _preference.reset(token)


def require_gain(price: float, general_price: float) -> None:
    """Raises Irregular unless planes are to be used."""
    if preference := _preference.get():
        preference.possible = True
    if not (preference.planes if preference else price < general_price):
        raise Irregular
