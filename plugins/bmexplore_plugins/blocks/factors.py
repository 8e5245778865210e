"""A model's weight as a product of small tables, which is all that the block heat bath sees.

Each site of a *factor* has a *code*. With two values, the factor's entry for a state is the
exclusive or of the codes of its down spins. A term J Π s gives every site the code 1, so its table
has two entries whatever its order. The codes 1, 2, 4, ... give a table of up to 256 weights, which
may be zero. With more values, the entry is the sum of each site's code times its value.
"""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bmexplore import Model, Tables, Terms
from bmexplore_plugins.blocks.ordering import Block, Elimination
from bmexplore_plugins.kernel_move import Array


class Scopes(NamedTuple):
    """Which sites each factor reads, as arrays of int64. It does not depend on the temperature."""

    #: Factor f has the sites and the codes from `site_starts[f]` up to `site_starts[f + 1]`.
    site_starts: Array
    sites: Array
    codes: Array
    #: The place of each factor's table in the weights, and its size. Factors may share a table.
    table_starts: Array
    table_sizes: Array
    #: 1 for each factor that forbids some states, and 0 for the others.
    forbids: Array

    def as_key(self) -> tuple[bytes, ...]:
        """Return the arrays as bytes, which can be the key of a cache."""
        return tuple(each.tobytes() for each in self)

    @classmethod
    def from_key(cls, key: tuple[bytes, ...]) -> "Scopes":
        return cls(*(np.frombuffer(each, np.int64) for each in key))


class Weights(NamedTuple):
    """The tables of all the factors, one after another. The largest entry of each is 1."""

    values: Array
    logarithms: Array
    #: At each entry, the least weight that its table gives to an allowed state. It is 0 if that
    #: weight underflows.
    least: Array


class _Group(NamedTuple):
    """Factors of one width."""

    sites: Array  # (factor, position)
    codes: Array  # per position
    kinds: Array  # per factor
    logarithms: Array  # (kind, entry), with −∞ for a forbidden state


def factors_of(model: Model) -> tuple[Scopes, Weights]:
    """Return a factor for each term whose coupling is not zero, and for each row of the tables."""
    groups = [_group_of_terms(terms, model.beta) for terms in model.terms.values()]
    groups += [_group_of_tables(tables, model.beta) for tables in model.tables.values()]

    def joined(arrays: list[Array]) -> Array:
        return np.concatenate([np.empty(0, np.int64), *(each.ravel() for each in arrays)])

    first_entries = np.cumsum([0, *(group.logarithms.size for group in groups)])
    widths = joined([np.full(len(group.sites), len(group.codes)) for group in groups])
    scopes = Scopes(
        site_starts=np.append(0, widths.cumsum()),
        sites=joined([group.sites for group in groups]),
        codes=joined([np.tile(group.codes, len(group.sites)) for group in groups]),
        table_starts=joined(
            [
                first + group.kinds * group.logarithms.shape[1]
                for first, group in zip(first_entries, groups, strict=False)
            ]
        ),
        table_sizes=joined([np.full(len(each.sites), each.logarithms.shape[1]) for each in groups]),
        forbids=joined([np.isinf(group.logarithms.min(axis=1))[group.kinds] for group in groups]),
    )
    relative = [each.logarithms - each.logarithms.max(axis=1, keepdims=True) for each in groups]
    least = [
        np.repeat(each.min(axis=1, initial=0, where=np.isfinite(each)), each.shape[1])
        for each in relative
    ]
    logarithms = joined(relative).astype(float)
    return scopes, Weights(np.exp(logarithms), logarithms, np.exp(joined(least)))


def _group_of_terms(terms: Terms, beta: float) -> _Group:
    is_kept = terms.couplings != 0
    logarithms = np.outer(beta * terms.couplings[is_kept], [1, -1])
    codes = np.ones(terms.order, np.int64)
    return _Group(terms.sites[is_kept], codes, np.arange(len(logarithms)), logarithms)


def _group_of_tables(tables: Tables, beta: float) -> _Group:
    energies = tables.energies.reshape(len(tables.energies), -1)
    if tables.n_values == 2:
        energies = energies[:, ::-1]  # A table's axes count the up spins, and codes the down spins.
    codes = tables.n_values ** np.arange(tables.width)[::-1]
    return _Group(tables.sites, codes, tables.kinds, -beta * energies)


class FactorGraph:
    """The factors of each site, and the sites that share a factor with it."""

    def __init__(self, n_sites: int, scopes: Scopes) -> None:
        sites_and_codes = list(zip(scopes.sites.tolist(), scopes.codes.tolist(), strict=True))
        #: For each factor, the code of each of its sites.
        self.codes = [
            dict(sites_and_codes[start:stop])
            for start, stop in itertools.pairwise(scopes.site_starts.tolist())
        ]
        self.factors_at: list[list[int]] = [[] for _ in range(n_sites)]
        for factor, codes in enumerate(self.codes):
            for site in codes:
                self.factors_at[site].append(factor)

    def neighbours(self, is_counted: Array | None = None) -> list[frozenset[int]]:
        """Return the sites that share a factor with each site, or one of the counted factors."""
        graph = []
        for site, factors in enumerate(self.factors_at):
            counted = factors if is_counted is None else [f for f in factors if is_counted[f]]
            graph.append(frozenset().union(*(self.codes[factor] for factor in counted)) - {site})
        return graph

    def buckets(self, block: Block) -> Iterator[tuple[Elimination, list[int]]]:
        """Yield each elimination, with the factors of its site that no earlier one has used."""
        used: set[int] = set()
        for elimination in block:
            bucket = [factor for factor in self.factors_at[elimination.site] if factor not in used]
            used.update(bucket)
            yield elimination, bucket
