"""Cells that are found only if something asks for them."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

from bmexplore.kernels.jit import Array


class DeferredCells(Mapping[str, Array]):
    """A model's cells, which `find` returns when they are first needed.

    To find the cells of a large graph takes longer than many sweeps, and local updates never use
    them. A model trusts these cells without checking them, so they must be valid uint32 tables.
    """

    def __init__(self, find: Callable[[], Mapping[str, Array]]) -> None:
        self._find = find

    @cached_property
    def _cells(self) -> Mapping[str, Array]:
        return self._find()

    def __getitem__(self, name: str) -> Array:
        return self._cells[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._cells)

    def __len__(self) -> int:
        return len(self._cells)
