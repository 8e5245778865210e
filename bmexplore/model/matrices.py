"""Listings from matrices of weights: the matrix of a file, or of a Boltzmann machine."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from bmexplore.errors import InputError, unknown
from bmexplore.kernels.jit import Array
from bmexplore.model.conventions import CONVENTIONS
from bmexplore.model.listing import Listing, Part, require_few_terms, require_few_variables
from bmexplore.model.objects import real_numbers

_BOLTZMANN_CONVENTIONS = {"spin": "physics", "binary": "boltzmann"}
#: Single precision leaves this much relative difference between two triangles that should agree.
_ASYMMETRY = 1e-6


def listing_of_matrix(
    matrix: Any,
    convention: str,
    labels: Sequence[Hashable] | None = None,
    notes: Sequence[str] = (),
) -> Listing:
    """Return the listing of a square matrix, dense or sparse, whose diagonal holds the fields.

    The rows are numbered from 0 unless `labels` names them. `notes` are added to the listing's.
    """
    entries = _nonzero_entries(matrix)
    require_few_variables(max(entries.shape))
    if entries.shape[0] != entries.shape[1]:
        raise InputError(f"the matrix must be square, not shaped {entries.shape}")
    upper, lower = _triangles(entries)
    if CONVENTIONS[convention].adds_triangles:
        pairs = upper + lower
        note = "a matrix, with fields on the diagonal"
    elif _are_both_filled(upper, lower):
        _require_equal(upper, lower, "; the convention quadratic-form adds the two triangles")
        pairs = (upper + lower) / 2
        times = "twice" if CONVENTIONS[convention].doubles_pairs else "once"
        note = f"a symmetric matrix, with each pair counted {times} and fields on the diagonal"
    else:
        pairs = upper + lower
        note = "a triangular matrix, read as one weight per pair, with fields on the diagonal"
    if labels is None:
        labels = range(entries.shape[0])
    terms = _part_of(pairs + sparse.diags_array(entries.diagonal()))
    return Listing(labels, [terms], convention, notes=[note, *notes])


def listing_of_boltzmann_machine(
    weights: Any,
    biases: ArrayLike | None,
    hidden_biases: ArrayLike | None,
    vartype: str,
    labels: Iterable[Hashable] | None,
) -> Listing:
    """Return the listing of a Boltzmann machine. `Hamiltonian.from_boltzmann` has the details."""
    convention = boltzmann_convention(vartype)
    entries = _nonzero_entries(weights)
    n_visible = entries.shape[0]
    if hidden_biases is None:
        fields = _one_per_unit(_visible_biases(biases), n_visible, "biases")
        links = _links_of_unrestricted_machine(entries)
    else:
        fields = restricted_machine_fields(entries.shape, biases, hidden_biases)
        links = Part(np.stack([entries.row, n_visible + entries.col], axis=1), entries.data)
    parts = [links, Part.of_fields(fields)]
    return Listing(unit_labels(labels, len(fields)), parts, convention, temperature=1.0)


def boltzmann_convention(vartype: str) -> str:
    """Return the name of the convention of a Boltzmann machine with such units."""
    if vartype not in _BOLTZMANN_CONVENTIONS:
        raise InputError(unknown("vartype", vartype, _BOLTZMANN_CONVENTIONS))
    return _BOLTZMANN_CONVENTIONS[vartype]


def restricted_machine_fields(
    shape: tuple[int, int], biases: ArrayLike | None, hidden_biases: ArrayLike
) -> Array:
    """Check the biases against the weights' shape. Return those of all units, visible first."""
    n_visible, n_hidden = shape
    visible = _visible_biases(biases)
    hidden = real_numbers(hidden_biases, "hidden_biases")
    _refuse_transposed(shape, visible, hidden)
    return np.append(
        _one_per_unit(visible, n_visible, "biases"),
        _one_per_unit(hidden, n_hidden, "hidden_biases"),
    )


def unit_labels(labels: Iterable[Hashable] | None, n_units: int) -> Sequence[Hashable]:
    """Check and return the names of a machine's units. By default they are numbered from 0."""
    names = range(n_units) if labels is None else list(labels)
    if len(names) != n_units or len(set(names)) != n_units:
        raise InputError(f"labels must name the {n_units} units, each differently")
    return names


def _visible_biases(biases: ArrayLike | None) -> Array:
    return real_numbers(0.0 if biases is None else biases, "biases")


def _links_of_unrestricted_machine(entries: sparse.coo_array) -> Part:
    if entries.shape[0] != entries.shape[1] or entries.diagonal().any():
        raise InputError(
            f"weights shaped {entries.shape} must be square with a zero diagonal; "
            "for a restricted machine give hidden_biases"
        )
    upper, lower = _triangles(entries)
    if not _are_both_filled(upper, lower):
        return _part_of(upper + lower)
    _require_equal(upper, lower, "; for a restricted machine give hidden_biases")
    return _part_of((upper + lower) / 2)


def _refuse_transposed(shape: tuple[int, int], visible: Array, hidden: Array) -> None:
    def fits(n_visible: int, n_hidden: int) -> bool:
        return visible.shape in ((), (n_visible,)) and hidden.shape in ((), (n_hidden,))

    n_rows, n_columns = shape
    if not fits(n_rows, n_columns) and fits(n_columns, n_rows):
        raise InputError(
            f"the weights are shaped {shape}, but the biases ask for (visible, hidden) = "
            f"({n_columns}, {n_rows}); pass their transpose, weights.T"
        )


def _one_per_unit(values: Array, count: int, what: str) -> Array:
    if values.shape not in ((), (count,)):
        raise InputError(f"{what} must be {count} numbers, not shaped {values.shape}")
    return np.broadcast_to(values, count)


def _nonzero_entries(matrix: Any) -> sparse.coo_array:
    """Check a dense or sparse matrix, and return its entries as finite floats."""
    if not sparse.issparse(matrix):
        matrix = real_numbers(matrix, "the matrix's entries")
    if matrix.ndim != 2:
        raise InputError(f"the weights must be a matrix, not shaped {matrix.shape}")
    n_entries = matrix.nnz if sparse.issparse(matrix) else np.count_nonzero(matrix)
    require_few_terms(int(n_entries) // 2)
    entries = sparse.coo_array(matrix)
    is_finite = np.isfinite(real_numbers(entries.data, "the matrix's entries"))
    if not is_finite.all():
        index = is_finite.argmin()
        position = f"({entries.row[index]}, {entries.col[index]})"
        raise InputError(f"the entry {position}, counted from 0, is not finite")
    return entries.astype(float)


def _triangles(entries: sparse.coo_array) -> tuple[sparse.csr_array, sparse.csr_array]:
    """Return the entries above the diagonal, and those below it transposed to lie above it."""
    return sparse.triu(entries, 1).tocsr(), sparse.tril(entries, -1).T.tocsr()


def _are_both_filled(upper: sparse.csr_array, lower: sparse.csr_array) -> bool:
    return upper.count_nonzero() > 0 and lower.count_nonzero() > 0


def _require_equal(upper: sparse.csr_array, lower: sparse.csr_array, advice: str) -> None:
    differences = abs(upper - lower).tocoo()
    if differences.nnz > 0 and differences.max() > _ASYMMETRY * abs(upper).max():
        worst = differences.data.argmax()
        i = differences.row[worst]
        j = differences.col[worst]
        raise InputError(
            f"the matrix is neither symmetric nor triangular: counted from 0, ({i}, {j}) is "
            f"{upper[i, j]:g} and ({j}, {i}) is {lower[i, j]:g}{advice}"
        )


def _part_of(matrix: sparse.sparray) -> Part:
    entries = matrix.tocoo()
    return Part(np.stack(entries.coords, axis=1), entries.data)
