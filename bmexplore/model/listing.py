"""Terms as a user wrote them, and their meaning in spins."""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bmexplore.errors import InputError, unknown
from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.model import MAX_SCALE, Vartype
from bmexplore.model.terms import MAX_ORDER, Polynomial, Terms, selected

MAX_TERMS = 10_000_000
#: A term of k binary variables is 2^k terms of spins.
MAX_EXPANDED = 5 * MAX_TERMS
_BYTES_PER_TERM = 100
#: A coefficient this small beside the largest weight is what rounding left of a cancellation.
_ROUNDING = 1e-14


class Convention(NamedTuple):
    vartype: Vartype
    sign: int  # of Σ w Π in H
    pairs_count: int = 1

    @property
    def formula(self) -> str:
        name, values = ("s", "±1") if self.vartype == "spin" else ("x", "0 or 1")
        twice = ", each pair twice" * (self.pairs_count == 2)
        return f"H = {'+' if self.sign > 0 else '−'}Σ w Π {name}{twice}, with {name} = {values}"


CONVENTIONS = {
    "physics": Convention("spin", -1),
    "dimod": Convention("spin", 1),
    "maxcut": Convention("spin", 1),
    "boltzmann": Convention("binary", -1),
    "qubo": Convention("binary", 1),
    "biqmac": Convention("binary", 1, pairs_count=2),
}


def settle_convention(given: str | None, declared: str | None = None) -> str:
    """The sign is never guessed: most public files mean the opposite of the physicists' one."""
    if given is None and declared is None:
        choices = "".join(f"\n  {name:10} {each.formula}" for name, each in CONVENTIONS.items())
        raise InputError(f"nothing says what the weights mean; set convention to one of{choices}")
    if given is not None and given not in CONVENTIONS:
        raise InputError(unknown("convention", given, CONVENTIONS))
    if given and declared and CONVENTIONS[given] != CONVENTIONS[declared]:
        raise InputError(
            f"it declares the convention {declared} ({CONVENTIONS[declared].formula}), "
            f"not {given}; leave convention out"
        )
    return str(given or declared)


@dataclass(frozen=True, eq=False)
class Listing:
    """`parts` are tables of indices into `labels`, each with a weight per row."""

    labels: Sequence[Hashable]
    parts: Sequence[tuple[Array, Array]]
    convention: str
    constant: float = 0.0
    notes: Sequence[str] = ()
    #: Where the source describes a distribution, the temperature at which it does.
    temperature: float | None = None


def require_few_terms(count: int) -> None:
    if count > MAX_TERMS:
        raise InputError(f"{count:,} terms are past the limit of {MAX_TERMS:,}")


def summed(listing: Listing) -> Polynomial:
    """Σ w Π over the user's variables, with repeated terms added up."""
    require_few_terms(sum(len(weights) for _, weights in listing.parts))
    if not len(listing.labels):
        raise InputError("there are no variables")
    for sites, weights in [*listing.parts, (np.empty((1, 0), int), np.array([listing.constant]))]:
        if sites.shape[1] > MAX_ORDER:
            raise InputError(f"a term has {sites.shape[1]} sites; the limit is {MAX_ORDER}")
        for row in np.flatnonzero(~(np.abs(weights) <= MAX_SCALE))[:1]:
            raise InputError(
                f"the weight of {_named(listing, sites[row])} is {weights[row]}; "
                f"it must be a number of size at most {MAX_SCALE:g}"
            )
    return Polynomial(each for part in listing.parts for each in _distinct_sites(listing, *part))


def _named(listing: Listing, sites: Array) -> str:
    return f"the term {tuple(listing.labels[site] for site in sites)}"


def _distinct_sites(listing: Listing, sites: Array, weights: Array) -> Iterator[Terms]:
    """A site that stands alone, however often, is a field; and x² = x."""
    ordered = np.sort(sites, axis=1)
    new = np.diff(ordered, axis=1, prepend=-1) != 0
    orders = new.sum(axis=1)
    for order in np.flatnonzero(np.bincount(orders)).tolist():
        rows = orders == order
        if 1 < order < sites.shape[1] and CONVENTIONS[listing.convention].vartype == "spin":
            raise InputError(
                f"{_named(listing, sites[rows][0])} repeats a site, which could mean s² = 1 "
                "or be padding; write each site once"
            )
        yield Terms(ordered[rows][new[rows]].reshape(-1, order), weights[rows])


def in_spins(polynomial: Polynomial, convention: Convention) -> tuple[Polynomial, float]:
    """The couplings and the constant of H = constant − Σ J Π s, where x = (1 + s)/2."""
    binary = convention.vartype == "binary"
    size = sum(len(terms.sites) << terms.order * binary for terms in polynomial)
    if size > MAX_EXPANDED:
        raise InputError(
            f"in spins there would be {size:,} terms, 2^k for each of order k; "
            f"the limit is {MAX_EXPANDED:,}"
        )
    require_memory(_BYTES_PER_TERM * size, "the model", "give fewer terms")
    constant, largest, pieces = 0.0, 0.0, defaultdict(list)
    for terms in polynomial:
        if terms.order > 2 and convention.pairs_count != 1:
            raise InputError(f"this convention is for pairs, and a term has {terms.order} sites")
        factor = convention.sign * (convention.pairs_count if terms.order == 2 else 1)
        energies = terms.couplings * (factor / 2 ** (terms.order * binary))
        constant += binary * energies.sum()
        largest = max(largest, binary * np.abs(energies).max(initial=0))
        for order in range(1 if binary else terms.order, terms.order + 1):
            subsets = np.array([*itertools.combinations(range(terms.order), order)])
            sites = terms.sites[:, subsets].reshape(-1, order)
            pieces[order].append((sites, np.repeat(-energies, len(subsets))))
    merged = (Terms(*map(np.concatenate, zip(*each, strict=True))) for each in pieces.values())
    kept = (selected(terms, np.abs(terms.couplings) > _ROUNDING * largest) for terms in merged)
    return Polynomial(terms for terms in kept if len(terms.sites)), float(constant)
