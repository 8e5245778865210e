"""Listings from Python objects. networkx and dimod are used through their objects alone."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from bmexplore.errors import InputError, unknown
from bmexplore.kernels.jit import Array
from bmexplore.model.listing import Listing, require_few_terms

_BOLTZMANN = {"spin": "physics", "binary": "boltzmann"}
DECLARED_BY_VARTYPE = {"SPIN": "dimod", "BINARY": "qubo"}
_ASYMMETRY = 1e-6  # what single precision leaves


def numbers(values: Any, what: str) -> Array:
    try:
        array = np.asarray(values)
        if array.dtype.kind not in "biufO":
            raise TypeError(f"they are {array.dtype}")
        return array.astype(float, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError(f"{what} must be real numbers: {error}") from None


def of_terms(
    terms: Iterable[tuple[Any, Any]],
    convention: str,
    constant: float = 0.0,
    labels: Sequence[Hashable] | None = None,
) -> Listing:
    """From pairs of a key and a weight."""
    by_order: dict[int, tuple[list[Hashable], list[Any]]] = defaultdict(lambda: ([], []))
    for key, weight in terms:
        sites = key if isinstance(key, tuple | frozenset) else (key,)
        flat, weights = by_order[len(sites)]
        flat += sites
        weights.append(weight)
    constant += numbers(by_order.pop(0, ([], []))[1], "weights").sum()
    parts = [
        (np.fromiter(flat, object, len(flat)).reshape(-1, order), weights)
        for order, (flat, weights) in by_order.items()
    ]
    return of_arrays(parts, convention, constant, labels)


def of_arrays(
    parts: Sequence[tuple[Any, Any]],
    convention: str,
    constant: float = 0.0,
    labels: Sequence[Hashable] | None = None,
) -> Listing:
    """From pairs of a table of labels and its weights. By default labels are sorted."""
    tables, weights = [], []
    for sites, values in parts:
        table, values = np.asarray(sites), numbers(values, "weights")
        if (
            table.ndim not in (1, 2)
            or 0 in table.shape[1:]
            or values.shape not in ((), table.shape[:1])
        ):
            raise InputError(
                f"sites shaped {table.shape} and weights shaped {values.shape} do not fit: "
                "give a row of sites and a weight for each term"
            )
        tables.append(table.reshape(len(table), -1) if len(table) else np.empty((0, 1), int))
        weights.append(np.broadcast_to(values, len(table)))
    require_few_terms(sum(map(len, tables)))
    found = [pd.factorize(table.ravel()) for table in tables]
    if any((codes < 0).any() for codes, _ in found):
        raise InputError("a site's label is None or NaN")
    if labels is None:
        labels = list(dict.fromkeys(label for _, seen in found for label in seen.tolist()))
        with suppress(TypeError):  # labels that have no order stay as they came
            labels = sorted(labels)  # type: ignore[type-var]
    place = {label: index for index, label in enumerate(labels)}
    indices = [
        np.array([place[label] for label in seen.tolist()], int)[codes].reshape(table.shape)
        for table, (codes, seen) in zip(tables, found, strict=True)
    ]
    return Listing(labels, [*zip(indices, weights, strict=True)], convention, constant)


def entries(matrix: Any) -> sparse.coo_array:
    dense = not sparse.issparse(matrix)
    matrix = numbers(matrix, "the matrix's entries") if dense else matrix
    if matrix.ndim != 2:
        raise InputError(f"the weights must be a matrix, not shaped {matrix.shape}")
    require_few_terms(int(np.count_nonzero(matrix) if dense else matrix.nnz) // 2)
    found = sparse.coo_array(matrix)
    for index in np.flatnonzero(~np.isfinite(numbers(found.data, "the matrix's entries")))[:1]:
        raise InputError(f"the entry ({found.row[index]}, {found.col[index]}) is not finite")
    return found.astype(float)


def pairs_of(matrix: sparse.coo_array) -> tuple[Array, Array]:
    """Each pair of a symmetric or triangular matrix once, and the diagonal."""
    if matrix.shape[0] != matrix.shape[1]:
        raise InputError(f"the matrix must be square, not shaped {matrix.shape}")
    upper, lower = sparse.triu(matrix, 1).tocsr(), sparse.tril(matrix, -1).T.tocsr()
    both = bool(upper.count_nonzero() and lower.count_nonzero())
    gap = abs(upper - lower).tocoo()
    if both and gap.nnz and gap.max() > _ASYMMETRY * abs(upper).max():
        i, j = gap.row[gap.data.argmax()], gap.col[gap.data.argmax()]
        raise InputError(
            f"the matrix is neither symmetric nor triangular: ({i}, {j}) is {upper[i, j]:g} "
            f"and ({j}, {i}) is {lower[i, j]:g}"
        )
    pairs = ((upper + lower) / (1 + both) + sparse.diags_array(matrix.diagonal())).tocoo()
    return np.stack(pairs.coords, axis=1), pairs.data


def of_boltzmann(
    weights: Any, biases: Any, hidden_biases: Any, vartype: str, labels: Any
) -> Listing:
    if vartype not in _BOLTZMANN:
        raise InputError(unknown("vartype", vartype, _BOLTZMANN))
    matrix = entries(weights)
    rows, columns = matrix.shape
    fields = _one_each(0.0 if biases is None else biases, rows, "biases")
    if hidden_biases is not None:
        fields = np.append(fields, _one_each(hidden_biases, columns, "hidden_biases"))
        links = np.stack([matrix.row, rows + matrix.col], axis=1), matrix.data
    elif rows != columns or matrix.diagonal().any():
        raise InputError(
            f"weights shaped {matrix.shape} must be square with a zero diagonal; "
            "for a restricted machine give hidden_biases"
        )
    else:
        links = pairs_of(matrix)
    labels = range(len(fields)) if labels is None else list(labels)
    if not len(labels) == len(set(labels)) == len(fields):
        raise InputError(f"labels must name the {len(fields)} units, each differently")
    parts = [links, (np.flatnonzero(fields)[:, None], fields[fields != 0])]
    return Listing(labels, parts, _BOLTZMANN[vartype], temperature=1.0)


def _one_each(values: Any, count: int, what: str) -> Array:
    array = numbers(values, what)
    if array.shape not in ((), (count,)):
        raise InputError(f"{what} must be {count} numbers, not shaped {array.shape}")
    return np.broadcast_to(array, count)


def of_graph(graph: Any, convention: str, weight: str, field: str) -> Listing:
    edges = list(graph.edges(data=weight))
    bare = [edge[:2] for edge in edges if edge[2] is None]
    if bare and len(bare) < len(edges):
        raise InputError(f"the edge {bare[0]} has no {weight!r}, though others have")
    if bare and (keys := {key for *_, data in graph.edges(data=True) for key in data}):
        raise InputError(unknown("edge attribute", weight, map(str, keys)))
    terms: list[tuple[Any, Any]] = [((a, b), 1.0 if bare else w) for a, b, w in edges]
    terms += [((node,), w) for node, w in graph.nodes(data=field) if w is not None]
    return of_terms(terms, convention, labels=list(graph.nodes))


def of_dimod(model: Any) -> Listing:
    vartype = getattr(getattr(model, "vartype", None), "name", None)
    if vartype not in DECLARED_BY_VARTYPE:
        raise InputError(
            f"a {type(model).__name__} is not a dimod binary quadratic model or binary polynomial"
        )
    if isinstance(model, Mapping):
        return of_terms(model.items(), DECLARED_BY_VARTYPE[vartype])
    labels = list(model.variables)
    fields, (rows, columns, weights), offset = model.to_numpy_vectors(labels)
    parts = [
        (np.stack([rows, columns], axis=1).astype(int), numbers(weights, "weights")),
        (np.flatnonzero(fields)[:, None], numbers(fields[fields != 0], "weights")),
    ]
    return Listing(labels, parts, DECLARED_BY_VARTYPE[vartype], float(offset))
