"""Turning a listing into a polynomial in spins."""

import itertools
from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from bmexplore.errors import InputError
from bmexplore.memory import require_memory
from bmexplore.model.conventions import CONVENTIONS, Convention
from bmexplore.model.listing import MAX_TERMS, Listing, Part, require_few_terms
from bmexplore.model.model import MAX_SCALE
from bmexplore.model.terms import MAX_ORDER, Polynomial, Terms, selected

#: The limit on the terms of spins. A term of k binary variables is 2^k terms of spins.
MAX_EXPANDED = 5 * MAX_TERMS
_BYTES_PER_TERM = 100
#: A coefficient this small beside the largest weight is what rounding left of a cancellation.
_ROUNDING = 1e-14


def summed(listing: Listing) -> Polynomial:
    """Check a listing, and return Σ w Π over the user's variables, with repeated terms added."""
    require_few_terms(sum(len(part.weights) for part in listing.parts))
    if len(listing.labels) == 0:
        raise InputError("there are no variables")
    constant = Part(np.empty((1, 0), int), np.array([listing.constant]))
    for part in [*listing.parts, constant]:
        _check_part(listing, part)
    terms: list[Terms] = []
    for part in listing.parts:
        terms.extend(_without_repeated_sites(listing, part))
    return Polynomial(terms)


def _check_part(listing: Listing, part: Part) -> None:
    order = part.sites.shape[1]
    if order > MAX_ORDER:
        raise InputError(f"a term has {order} sites; the limit is {MAX_ORDER}")
    is_usable = np.abs(part.weights) <= MAX_SCALE  # This is false for NaN, too.
    if not is_usable.all():
        row = is_usable.argmin()
        raise InputError(
            f"the weight of {listing.name_of_term(part.sites[row])} is {part.weights[row]}; "
            f"it must be a number of size at most {MAX_SCALE:g}"
        )


def _without_repeated_sites(listing: Listing, part: Part) -> Iterator[Terms]:
    """Yield the terms of a part with each site once, grouped by their number of sites.

    A row that names only one site, however often, is a field. Other rows may repeat a site only
    if the variables are binary, where x² = x.
    """
    has_spins = CONVENTIONS[listing.convention].vartype == "spin"
    sorted_sites = np.sort(part.sites, axis=1)
    is_new_site = np.diff(sorted_sites, axis=1, prepend=-1) != 0
    orders = is_new_site.sum(axis=1)
    for order in np.flatnonzero(np.bincount(orders)).tolist():
        rows = orders == order
        if has_spins and 1 < order < part.sites.shape[1]:
            raise InputError(
                f"{listing.name_of_term(part.sites[rows][0])} repeats a site, which could mean "
                "s² = 1 or be padding; write each site once"
            )
        distinct_sites = sorted_sites[rows][is_new_site[rows]].reshape(-1, order)
        yield Terms(distinct_sites, part.weights[rows])


def in_spins(polynomial: Polynomial, convention: Convention) -> tuple[Polynomial, float]:
    """Return the couplings J and the constant of H = constant − Σ J Π s, where x = (1 + s)/2."""
    _check_expansion(polynomial, convention)
    constant = 0.0
    largest_share = 0.0
    by_order: dict[int, list[Part]] = defaultdict(list)
    for terms in polynomial:
        factor = convention.sign
        if terms.order == 2 and convention.doubles_pairs:
            factor *= 2
        if convention.vartype == "spin":
            by_order[terms.order].append(Part(terms.sites, -factor * terms.couplings))
            continue
        # Π x = Π (1 + s)/2 gives an equal share of the weight to every subset of the sites.
        shares = terms.couplings * (factor / 2**terms.order)
        constant += shares.sum()  # This is the empty subset.
        largest_share = max(largest_share, np.abs(shares).max(initial=0))
        for order in range(1, terms.order + 1):
            subsets = np.array(list(itertools.combinations(range(terms.order), order)))
            sites = terms.sites[:, subsets].reshape(-1, order)
            by_order[order].append(Part(sites, np.repeat(-shares, len(subsets))))

    kept = []
    for parts in by_order.values():
        sites = np.concatenate([part.sites for part in parts])
        merged = Terms(sites, np.concatenate([part.weights for part in parts]))
        nonzero = selected(merged, np.abs(merged.couplings) > _ROUNDING * largest_share)
        if len(nonzero.sites) > 0:
            kept.append(nonzero)
    return Polynomial(kept), float(constant)


def _check_expansion(polynomial: Polynomial, convention: Convention) -> None:
    size = 0
    for terms in polynomial:
        if terms.order > 2 and convention.is_for_pairs:
            raise InputError(f"this convention is for pairs, and a term has {terms.order} sites")
        subsets_per_term = 2**terms.order if convention.vartype == "binary" else 1
        size += len(terms.sites) * subsets_per_term
    if size > MAX_EXPANDED:
        raise InputError(
            f"in spins there would be {size:,} terms, 2^k for each of order k; "
            f"the limit is {MAX_EXPANDED:,}"
        )
    require_memory(_BYTES_PER_TERM * size, "the model", "give fewer terms")
