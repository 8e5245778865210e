"""Reusing what was worked out about a model's structure, when only its numbers change.

A new temperature or new couplings give a new `Model`, which its plugin builds from nothing. Most of
the work on that model, such as checking its tables of sites, colouring them and finding their
patterns, gives the same results as before. A function that does such work is marked `@reusable`.
While a `StructureCache` is in use, the function returns its earlier result if its arguments are
equal to the earlier ones. Arrays are compared by their contents, so a result is never stale.
"""

import functools
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, TypeVar, cast

import numpy as np

from bmexplore.kernels.jit import Array

_Function = TypeVar("_Function", bound=Callable[..., Any])

#: The most results that one use of a cache keeps. This bounds the time of a search through them.
_MOST_RESULTS = 64


class _Snapshot:
    """A copy of an array, which its owner may change later. It is hashed by identity."""

    def __init__(self, array: Array) -> None:
        self._layout = (array.dtype, array.shape)
        self._bytes = bytearray(array.data)

    def equals(self, array: Array) -> bool:
        # Comparing bytes needs no temporary array, and is twice as fast as `np.array_equal`.
        return self._layout == (array.dtype, array.shape) and self._bytes == array.data


class StructureCache:
    """The results of reusable functions during the last use of this cache."""

    def __init__(self) -> None:
        self._earlier_results: dict[Hashable, Any] = {}
        self._results: dict[Hashable, Any] = {}
        self._earlier_snapshots: list[_Snapshot] = []
        self._snapshots: list[_Snapshot] = []

    @contextmanager
    def in_use(self) -> Iterator[None]:
        """Serve the reusable functions of this thread. What is not used again is then dropped."""
        token = _ACTIVE_CACHE.set(self)
        try:
            yield
        finally:
            _ACTIVE_CACHE.reset(token)
            self._earlier_results, self._results = self._results, {}
            self._earlier_snapshots, self._snapshots = self._snapshots, []

    def result_of(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Return the result of an earlier equal call, or else make the call."""
        if len(self._results) >= _MOST_RESULTS:
            return function(*arguments)
        key = (function, self._key(arguments))
        if key in self._earlier_results:
            self._results[key] = self._earlier_results[key]
        elif key not in self._results:
            self._results[key] = function(*arguments)
        return self._results[key]

    def _key(self, value: Any) -> Hashable:
        if isinstance(value, np.ndarray):
            return self._snapshot_of(np.ascontiguousarray(value))
        if isinstance(value, tuple | list):
            return tuple(self._key(item) for item in value)
        return value

    def _snapshot_of(self, array: Array) -> _Snapshot:
        """Return the one snapshot that stands for all arrays with these contents."""
        for snapshot in self._snapshots:
            if snapshot.equals(array):
                return snapshot
        earlier = (snapshot for snapshot in self._earlier_snapshots if snapshot.equals(array))
        self._snapshots.append(next(earlier, None) or _Snapshot(array))
        return self._snapshots[-1]


_ACTIVE_CACHE: ContextVar[StructureCache | None] = ContextVar("structure_cache", default=None)


def reusable(function: _Function) -> _Function:
    """Mark a function whose result depends only on its arguments, and is never changed by a caller.

    The arguments are positional. They are arrays, hashable values, or lists or tuples of those.
    """

    @functools.wraps(function)
    def call(*arguments: Any) -> Any:
        cache = _ACTIVE_CACHE.get()
        if cache is None:
            return function(*arguments)
        return cache.result_of(function, arguments)

    return cast(_Function, call)
