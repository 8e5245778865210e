"""The values that a site takes, inside bmexplore and as the user sees them."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.linalg import helmert

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array

Vartype = Literal["spin", "binary"]

#: The most values that a site may take.
MAX_VALUES = 16


@dataclass(frozen=True)
class SiteValues:
    """Chains hold the `internal` values, as int8. The user sees `shown[i]` for `internal[i]`."""

    internal: tuple[int, ...]
    shown: tuple[int, ...]

    @property
    def in_words(self) -> str:
        """The user's values for a message, such as "0 or 1"."""
        *others, last = sorted(self.shown)
        return f"{', '.join(str(value) for value in others)} or {last}"

    def random_states(self, rng: np.random.Generator, shape: tuple[int, ...]) -> Array:
        """Return internal values that are drawn uniformly and independently."""
        choices = rng.integers(len(self.internal), size=shape, dtype=np.int8)
        return np.array(self.internal, np.int8)[choices]

    def ordered_state(self, n_sites: int) -> Array:
        """Return the state in which every site has the first value, which is spin up."""
        return np.full(n_sites, self.internal[0], np.int8)

    def opposite(self, states: Array) -> Array:
        """Return the states with every site reversed, so that spin up becomes spin down."""
        return _translated(states, self.internal, self.internal[::-1])

    def table_indices(self, states: Array) -> Array:
        """Return the place of each internal value on the axes of a table."""
        if len(self.internal) > 2:
            return states
        return (states + 1) // 2

    def show(self, states: Array) -> Array:
        """Return internal states in the user's values."""
        return _translated(states, self.internal, self.shown)

    def are_shown_values(self, states: Array) -> bool:
        """Return whether the states hold nothing but the user's values."""
        return bool(np.isin(states, self.shown).all())

    def to_internal(self, states: Array) -> Array:
        """Return the internal form of states that hold nothing but the user's values."""
        return _translated(states, self.shown, self.internal)

    def packed_size(self, n_sites: int) -> int:
        """Return the number of bytes that `packed` makes of one state."""
        return self._bits_per_site * -(-n_sites // 8)

    @property
    def _bits_per_site(self) -> int:
        return (len(self.internal) - 1).bit_length()

    def packed(self, states: Array) -> Array:
        """Return internal states as bytes along the last axis.

        The bytes hold the lowest bit of each site's place in `internal`, then the next bit of each
        site, and so on. Two values need only one bit.
        """
        if len(self.internal) == 2:
            return np.packbits(states != self.internal[0], axis=-1)
        planes = [np.packbits(states & (1 << bit), axis=-1) for bit in range(self._bits_per_site)]
        return np.concatenate(planes, axis=-1)

    def unpacked(self, packed_states: Array, n_sites: int) -> Array:
        """Return the internal states that `packed` was given."""
        planes = np.split(packed_states, self._bits_per_site, axis=-1)
        places = np.unpackbits(planes[0], axis=-1, count=n_sites)
        for bit, plane in enumerate(planes[1:], start=1):
            places |= np.unpackbits(plane, axis=-1, count=n_sites) << bit
        return _translated(places, tuple(range(len(self.internal))), self.internal)


SITE_VALUES: dict[Vartype, SiteValues] = {
    "spin": SiteValues(internal=(1, -1), shown=(1, -1)),
    "binary": SiteValues(internal=(1, -1), shown=(1, 0)),
}


def checked_values(values: object) -> tuple[int, ...]:
    """Return a model's `values` as a tuple. Raise an InputError if a site cannot take them."""
    try:
        numbers = np.asarray(values)
    except ValueError:
        raise InputError(
            "values must be one list for all sites; to give a site fewer values, forbid its "
            "others with inf in a table"
        ) from None
    if numbers.ndim != 1 or numbers.dtype.kind not in "iu":
        raise InputError(f"values must list integers, such as (0, 1, 2), not {values!r:.80}")
    if not 2 <= len(numbers) <= MAX_VALUES:
        raise InputError(f"a site takes 2 to {MAX_VALUES} values, not {len(numbers)}")
    result = tuple(numbers.tolist())
    if len(set(result)) < len(result) or min(result) < -128 or max(result) > 127:
        raise InputError(f"values must be distinct integers from -128 to 127, not {result}")
    if len(result) == 2 and result not in ((-1, 1), (0, 1)):
        raise InputError(f"two values must be (-1, 1) or (0, 1), not {result}")
    return result


def checked_vectors(vectors: object, n_values: int) -> Array:
    """Return a model's `value_vectors` as an array, or the default ones in place of None."""
    if n_values == 2:
        raise InputError("value_vectors are unused in a model of two values, whose spins are ±1")
    if vectors is None:
        # The corners of a regular simplex, at unit distance. The first lies on the first axis.
        return -helmert(n_values)[::-1, ::-1].T * np.sqrt(n_values / (n_values - 1))
    is_table = isinstance(vectors, np.ndarray) and vectors.ndim == 2
    numbers = np.asarray(vectors if is_table else [])
    if not (numbers.size and len(numbers) == n_values and numbers.dtype.kind in "iuf"):
        raise InputError(
            f"value_vectors must be a real NumPy array shaped ({n_values}, components), with a row "
            f"for each value, not {vectors!r:.80}"
        )
    if not np.isfinite(numbers).all():
        raise InputError("value_vectors must be finite")
    return numbers.astype(float)


def _translated(states: Array, old_values: tuple[int, ...], new_values: tuple[int, ...]) -> Array:
    if old_values == new_values:
        return states.astype(np.int8, order="C")
    # A sum over the values is several times faster than assignment through a mask.
    result = np.zeros(states.shape, np.int8)
    for old, new in zip(old_values, new_values, strict=True):
        result += (states == old) * np.int8(new)
    return result
