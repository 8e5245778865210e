"""A model's weight as a product of small tables, which is all that the block heat bath sees.

Each site of a *factor* has a *code*. The factor's entry for a state is the exclusive or of the
codes of its down spins. A term J Π s gives every site the code 1, so its table has two entries
whatever its order. The codes 1, 2, 4, ... give a table of up to 256 weights, which may be zero.
"""

from typing import NamedTuple

import numpy as np

from bmexplore import Model
from bmexplore_plugins.kernel_move import Array


class Scopes(NamedTuple):
    """Which sites each factor reads, as arrays of int64. It does not depend on the temperature."""

    #: Factor f has the sites and the codes from `site_starts[f]` up to `site_starts[f + 1]`.
    site_starts: Array
    sites: Array
    codes: Array
    #: Factor f has the entries of the weights from `table_starts[f]` up to `table_starts[f + 1]`.
    table_starts: Array


class Weights(NamedTuple):
    """The tables of all the factors, one after another. The largest entry of each is 1."""

    values: Array
    logarithms: Array
    #: At each entry, the least weight that its table gives to an allowed state. It is 0 if that
    #: weight underflows.
    least: Array


def factors_of(model: Model) -> tuple[Scopes, Weights]:
    """Return a factor for each of the model's terms whose coupling is not zero."""
    sites, orders, strengths = [np.empty(0)], [np.empty(0)], [np.empty(0)]
    for terms in model.terms.values():
        is_kept = terms.couplings != 0
        sites.append(terms.sites[is_kept].ravel())
        orders.append(np.full(is_kept.sum(), terms.order))
        strengths.append(model.beta * terms.couplings[is_kept])

    all_sites = np.concatenate(sites).astype(np.int64)
    strength = np.concatenate(strengths)
    scopes = Scopes(
        site_starts=np.append(0, np.concatenate(orders)).cumsum().astype(np.int64),
        sites=all_sites,
        codes=np.ones(len(all_sites), np.int64),
        table_starts=2 * np.arange(len(strength) + 1, dtype=np.int64),
    )
    return scopes, weights_from(scopes, np.stack([strength, -strength], axis=1).ravel())


def weights_from(scopes: Scopes, logarithms: Array) -> Weights:
    """Return the tables with these logarithms, of which −∞ stands for a forbidden state."""
    starts = scopes.table_starts
    largest = np.maximum.reduceat(logarithms, starts[:-1])
    logarithms = logarithms - np.repeat(largest, np.diff(starts))
    of_allowed_states = np.where(np.isfinite(logarithms), logarithms, 0)
    least = np.repeat(np.minimum.reduceat(of_allowed_states, starts[:-1]), np.diff(starts))
    return Weights(np.exp(logarithms), logarithms, np.exp(least))
