"""The fingerprint of a model's content.

It depends on the distribution that is sampled and on what is measured. It does not depend on the
order or the names of the terms, or on rounding errors, which an upgrade of bmexplore may change.
Folders store fingerprints, so a change to how they are worked out needs a new folder format.
"""

import dataclasses
import hashlib
import math
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.model import (
    Model,
    log_weights,
    negative_energy,
    opaque_energies,
)
from bmexplore.model.tables import Tables, flat_energies, largest_energy

#: Of the 52 bits of a number's fraction, this many are rounded off. That leaves about 11 digits.
_DROPPED_BITS = 16
#: Two numbers are the same if they differ by less than this part of their size.
_TOLERANCE = 1e-10
#: A number below this part of the largest number beside it is what rounding left of an exact zero.
_NEGLIGIBLE = 1e-14
#: An opaque weight is probed on one random state for each of these fractions of up spins.
_UP_FRACTIONS = (0.5, 0.5, 0.5, 0.5, 0.2, 0.35, 0.65, 0.8)


@dataclass(frozen=True)
class ModelFingerprint:
    """What a model holds, as plain values that JSON can store.

    Large arrays are hashed. Single numbers are kept, so that they can be compared with a tolerance.
    """

    n_spins: int
    terms: str
    constant: float
    #: The sum of the couplings' sizes, which sets the size of the constant's rounding error.
    total_coupling: float
    order: str
    #: This is empty if the cells were left out.
    cells: str
    #: The opaque part of log π, and of H, on fixed states. Both are empty if there is no such part.
    opaque_log_weights: list[float]
    opaque_energies: list[float]

    def change_since(self, old: "ModelFingerprint") -> str | None:
        """Return in words how the model differs from an `old` one, or None if it is the same."""
        if self.n_spins != old.n_spins:
            return f"the model had {old.n_spins} spins, and now has {self.n_spins}"
        if self.terms != old.terms:
            return "the model's terms or couplings have changed"
        rounding_error = _NEGLIGIBLE * self.total_coupling
        if not math.isclose(
            self.constant, old.constant, rel_tol=_TOLERANCE, abs_tol=rounding_error
        ):
            return f"the model's constant was {old.constant:.12g}, and now is {self.constant:.12g}"
        if not _are_close(self.opaque_log_weights, old.opaque_log_weights):
            return "the model's log_weight has changed"
        if not _are_close(self.opaque_energies, old.opaque_energies):
            return "the model's energy function has changed"
        if self.order != old.order:
            return "the model's order parameter has changed"
        if self.cells != old.cells:
            return "the model's cells have changed"
        return None


def model_fingerprint(model: Model, with_cells: bool) -> ModelFingerprint:
    """Return the fingerprint of a model. Its cells count only if `with_cells` is set."""
    probed_log_weights: list[float] = []
    probed_energies: list[float] = []
    if model.log_weight is not None:
        states = _probe_states(model.n_spins)
        opaque_part = dataclasses.replace(model, terms={})
        probed_log_weights = log_weights(opaque_part, states).tolist()
        probed_energies = opaque_energies(model, states).tolist()
    return ModelFingerprint(
        n_spins=int(model.n_spins),
        terms=_terms_digest(model),
        constant=float(model.constant),
        total_coupling=sum(float(np.abs(part.couplings).sum()) for part in negative_energy(model)),
        order=_order_digest(model),
        cells=_cells_digest(model) if with_cells else "",
        opaque_log_weights=probed_log_weights,
        opaque_energies=probed_energies,
    )


def fingerprint_of_format_1(model: Model) -> str:
    """Return what a folder of format 1 stored: one sum over the energies of eight fixed states."""
    bits = np.random.RandomState(0).randint(2, size=(model.n_spins, 8)).astype(np.int8)
    states = (1 - 2 * bits).T
    energies = model.constant - log_weights(model, states) / model.beta
    weighted_sum = np.abs(energies) @ np.sqrt(np.arange(2, 10))
    return f"{model.n_spins} spins, {weighted_sum:.9g}"


def _terms_digest(model: Model) -> str:
    """Hash the terms of each order, with each term's sites sorted and then the terms sorted."""
    merged = sorted(negative_energy(model), key=lambda terms: terms.order)
    largest = max((np.abs(terms.couplings).max(initial=0) for terms in merged), default=0.0)
    arrays = []
    for terms in merged:
        is_present = np.abs(terms.couplings) > _NEGLIGIBLE * largest
        if is_present.any():
            sites = np.sort(terms.sites[is_present], axis=1)
            term_order = np.lexsort(sites.T)
            arrays.append(sites[term_order])
            arrays.append(_rounded_bits(terms.couplings[is_present][term_order]))
    if model.values is not None:
        arrays.append(np.array(model.values))
    groups = [tables for tables in model.tables.values() if len(tables.sites) > 0]
    for width in sorted({tables.width for tables in groups}):
        arrays += _canonical_tables([tables for tables in groups if tables.width == width])
    return _arrays_digest(arrays)


def _canonical_tables(groups: list[Tables]) -> list[Array]:
    """Return the distinct tables among groups of one width, and sorted rows of sites and kind."""
    largest = max(largest_energy(tables) for tables in groups)
    entries: list[Array] = []
    kinds = []
    for tables in groups:
        used_kinds, kind_of_row = np.unique(tables.kinds, return_inverse=True)
        kinds.append(kind_of_row + sum(len(each) for each in entries))
        entries.append(_significant_bits(flat_energies(tables)[used_kinds], largest))
    # Seen as one string of bytes, each table sorts quickly, however many entries it has.
    all_entries = np.concatenate(entries).astype("<i8")
    as_bytes = all_entries.view(f"V{all_entries[0].nbytes}").ravel()
    _, distinct, new_kinds = np.unique(as_bytes, return_index=True, return_inverse=True)
    sites = np.concatenate([tables.sites for tables in groups])
    rows = np.column_stack([sites, new_kinds[np.concatenate(kinds)]])
    return [all_entries[distinct], rows[np.lexsort(rows.T)]]


def _order_digest(model: Model) -> str:
    if isinstance(model.order, np.ndarray):
        digest = _numbers_digest(model.order)
    else:
        digest = model.order or "magnetization"
    if model.value_vectors is not None:
        digest += f" of {_numbers_digest(model.value_vectors)}"
    return digest


def _numbers_digest(numbers: Array) -> str:
    return _arrays_digest([_significant_bits(numbers, np.abs(numbers).max(initial=0))])


def _significant_bits(numbers: Array, largest: float) -> Array:
    """Return the rounded bits of the numbers, after those that are negligible have become zero."""
    return _rounded_bits(np.where(np.abs(numbers) > _NEGLIGIBLE * largest, numbers, 0.0))


def _cells_digest(model: Model) -> str:
    """Hash the cells as they are. Algorithms depend on their names and on their sites' order.

    A model's `symmetries` are hashed too, because they also change only what algorithms do.
    """
    described = [(name, _arrays_digest([model.cells[name]])) for name in sorted(model.cells)]
    if model.symmetries is not None:
        described.append(("the symmetries", _arrays_digest([np.array(model.symmetries)])))
    return hashlib.sha256(repr(described).encode()).hexdigest()


def _rounded_bits(values: Array) -> Array:
    """Return each number's bit pattern, rounded to the nearest one without the dropped bits."""
    bits = np.ascontiguousarray(values, np.float64).view(np.int64)
    half = 1 << (_DROPPED_BITS - 1)
    return (bits + half) >> _DROPPED_BITS


def _arrays_digest(integer_arrays: list[Array]) -> str:
    digest = hashlib.sha256()
    for array in integer_arrays:
        digest.update(repr(array.shape).encode())
        digest.update(array.astype("<i8").tobytes())  # These bytes are the same on any machine.
    return digest.hexdigest()


def _probe_states(n_spins: int) -> Array:
    # numpy promises to keep the stream of RandomState, unlike that of its newer generators.
    uniform = np.random.RandomState(0).random_sample((len(_UP_FRACTIONS), n_spins))
    is_up = uniform < np.array(_UP_FRACTIONS)[:, None]
    return np.where(is_up, 1, -1).astype(np.int8)


def _are_close(new: list[float], old: list[float]) -> bool:
    if len(new) != len(old):
        return False
    largest = max((abs(value) for value in old), default=0.0)
    return bool(np.allclose(new, old, rtol=0, atol=_TOLERANCE * largest))
