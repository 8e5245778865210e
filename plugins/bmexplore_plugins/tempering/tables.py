"""A model's terms and tables, listed for the kernels."""

import numpy as np

from bmexplore import Model, colour_classes
from bmexplore_plugins.tempering import kernels
from bmexplore_plugins.tempering.kernels import GROUP, Array, TermTables


class Energies:
    """Gives H, without its constant, for allowed states of any model.

    Args:
        model: The model. Its temperature does not matter.
        terms: Its `term_tables`.
    """

    def __init__(self, model: Model, terms: TermTables) -> None:
        self.n_values = model.n_values
        self._terms = terms
        # With two values, tables only forbid states, and add nothing to H.
        self._tables = [
            (
                each.sites,
                each.kinds.astype(np.uint32),
                each.energies.reshape(len(each.energies), -1),
            )
            for each in model.tables.values()
            if model.n_values > 2
        ]
        #: The number of sites that the energy of one state reads.
        self.n_reads = sum(sites.size for sites, _, _ in self._tables) or len(terms.coupling)

    def of(self, rows: Array) -> Array:
        """Return the energy of each row of states."""
        if self.n_values == 2:
            return kernels.energies_of_rows(self._terms, rows)
        energies = np.zeros(len(rows))
        for sites, kinds, entries in self._tables:
            kernels.add_table_energies(sites, kinds, entries, self.n_values, rows, energies)
        return energies


def has_tables(model: Model) -> bool:
    """Return whether a model has many values or forbidden states, which lanes cannot hold."""
    return model.n_values > 2 or model.has_forbidden_states


def coupled_terms(model: Model) -> list[tuple[Array, Array]]:
    """Return the sites and the couplings of each group of terms, without the couplings of zero."""
    groups = []
    for terms in model.terms.values():
        is_coupled = terms.couplings != 0
        if is_coupled.any():
            groups.append((terms.sites[is_coupled], terms.couplings[is_coupled]))
    return groups


def term_tables(model: Model) -> TermTables:
    """Return the tables of a model. They do not depend on its temperature."""
    n_sites = model.n_spins
    groups = coupled_terms(model)
    # Colour by colour, no update has to wait for the one before it.
    visits = np.concatenate(colour_classes(model))
    visit_of_site = np.argsort(visits)

    n_terms = np.zeros(n_sites, np.int64)
    for sites, _ in groups:
        n_terms += np.bincount(visit_of_site[sites.ravel()], minlength=n_sites)
    n_groups = np.maximum(1, -(-n_terms // GROUP))
    start = np.append(0, np.cumsum(GROUP * n_groups))

    coupling, closing_coupling = np.zeros(start[-1]), np.zeros(start[-1])
    partner = np.full(start[-1], n_sites, np.uint32)
    further_entries, further_sites = [np.zeros(0, np.int64)], [np.zeros(0, np.uint32)]
    next_entry = start[:-1].copy()
    for sites, couplings in groups:
        last_visit = visit_of_site[sites].max(axis=1)
        for turn in range(sites.shape[1]):
            turned = np.roll(sites, turn, axis=1)
            visit = visit_of_site[turned[:, 0]]
            entries = _take_entries(next_entry, visit)
            coupling[entries] = couplings
            closing_coupling[entries] = np.where(visit == last_visit, couplings, 0)
            if sites.shape[1] > 1:
                partner[entries] = turned[:, 1]
                further_entries.append(np.repeat(entries, sites.shape[1] - 2))
                further_sites.append(turned[:, 2:].ravel())

    entries = np.concatenate(further_entries)
    further_start = np.append(0, np.cumsum(np.bincount(entries, minlength=start[-1])))
    return TermTables(
        visits=visits.astype(np.uint32),
        start=start.astype(np.uint32),
        coupling=coupling,
        closing_coupling=closing_coupling,
        partner=partner,
        further_start=further_start.astype(np.uint32),
        further=np.concatenate(further_sites)[np.argsort(entries, kind="stable")],
        visit_of_site=visit_of_site.astype(np.uint32),
    )


def _take_entries(next_entry: Array, visits: Array) -> Array:
    """Return a free entry in the list of each of these visits, and advance `next_entry`."""
    order = np.argsort(visits, kind="stable")
    in_order = visits[order]
    earlier_repeats = np.arange(len(visits)) - np.searchsorted(in_order, in_order)
    entries = np.empty(len(visits), np.int64)
    entries[order] = next_entry[in_order] + earlier_repeats
    next_entry += np.bincount(visits, minlength=len(next_entry))
    return entries
