"""The nanoseconds for a sweep of the general engine's cluster moves, from counts of its work.

The constants are fitted to the times in studies/benchmarks/general_clusters.py.
"""

import math
from typing import NamedTuple

import numpy as np

from bmexplore.engines.general.growth_tables import are_plain_links
from bmexplore.machine.colours import ColourMachine
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup


class _SweepWork(NamedTuple):
    """The things that a sweep goes through: their numbers, or the nanoseconds that each takes."""

    sites: float
    #: The sites of the plain bonds on links and fields, and the sites of all the other units.
    link_ends: float
    cell_sites: float
    #: The sites and the parents of the terms that vary.
    varying_reads: float


class _AllClustersWork(NamedTuple):
    """What a sweep that decides every cluster does besides."""

    steps: float
    #: The pairs of sites that a unit could tie, and those that the units tie where they tie most.
    possible_ties: float
    ties: float
    #: The sites of the open terms, if the sweep accepts or rejects all its flips together.
    accepted_reads: float


class _OpenWork(NamedTuple):
    """What it takes to decide one cluster at a time, if bonds leave terms open."""

    sites: float
    link_ends: float
    #: Each site of any other term reads all the sites of that term.
    term_reads: float


class _ShellWork(NamedTuple):
    """What growing small clusters costs besides."""

    clusters: float
    #: Each shell makes passes for the links, for each group of other units, and for varying terms.
    passes: float
    #: Units and terms on the surface of a cluster are drawn for only a few of their sites.
    surface_reads: float


_ALL_SWEEP = _SweepWork(sites=0.7, link_ends=0.5, cell_sites=0.75, varying_reads=4.8)
_ALL_BESIDES = _AllClustersWork(steps=140, possible_ties=0.75, ties=4.6, accepted_reads=1.9)
_ALL_OPEN = _OpenWork(sites=11, link_ends=1.8, term_reads=1.0)
_SINGLE_SWEEP = _SweepWork(sites=7.5, link_ends=0.8, cell_sites=5.2, varying_reads=6.4)
_SINGLE_SHELLS = _ShellWork(clusters=17, passes=25, surface_reads=3.7)
_SINGLE_OPEN = _OpenWork(sites=2.8, link_ends=1.9, term_reads=1.4)
#: A single cluster reads scattered memory. Beyond this many sites its tables leave the CPU's cache,
#: and each doubling of the sites adds this part of the price.
_SITES_IN_CACHE = 4096
_SURCHARGE_PER_DOUBLING = 0.15
#: To find a term and its coefficient takes as long as to read this many of its sites.
_READS_TO_START_A_TERM = 3
#: What embedding spins in sites of many values adds, and what drawing one colour's weight takes.
_ALL_EMBEDDING = _SweepWork(sites=6.0, link_ends=0.3, cell_sites=0.7, varying_reads=0.0)
_SINGLE_EMBEDDING = _SweepWork(sites=4.5, link_ends=0.7, cell_sites=1.2, varying_reads=1.0)
_COLOUR_IN_FIELD = 3.0


def all_clusters_price(machine: CompiledMachine, accept: bool) -> float:
    """Return the price of a step that draws every unit and decides every cluster."""
    price = np.dot(_ALL_SWEEP, _sweep_work(machine))
    price += np.dot(_ALL_BESIDES, _all_clusters_work(machine, accept))
    if machine.reflections is not None:
        price += np.dot(_ALL_EMBEDDING, _sweep_work(machine))
    if not accept:
        price += np.dot(_ALL_OPEN, _open_work(machine))
    return float(price)


def recolouring_price(machine: ColourMachine) -> float:
    """Return the price of a step that gives each cluster of Potts colours a fresh colour."""
    colours_weighed = machine.has_field * machine.n_values * machine.bonds.n_spins
    return all_clusters_price(machine.bonds, accept=False) + _COLOUR_IN_FIELD * colours_weighed


def single_cluster_price(machine: CompiledMachine, cluster_size: float) -> float:
    """Return the price of a sweep of single clusters that have this mean number of sites."""
    price = np.dot(_SINGLE_SWEEP, _sweep_work(machine))
    price += np.dot(_SINGLE_SHELLS, _shell_work(machine, cluster_size))
    price += np.dot(_SINGLE_OPEN, _open_work(machine))
    if machine.reflections is not None:
        price += np.dot(_SINGLE_EMBEDDING, _sweep_work(machine))
    doublings = max(0.0, math.log2(machine.n_spins / _SITES_IN_CACHE))
    return float(price) * (1 + _SURCHARGE_PER_DOUBLING * doublings)


def _sweep_work(machine: CompiledMachine) -> _SweepWork:
    groups = machine.unit_groups
    parents = sum(len(part.sites) for part in machine.varying)
    return _SweepWork(
        sites=machine.n_spins,
        link_ends=sum(group.cells.size for group in groups if are_plain_links(group)),
        cell_sites=sum(group.cells.size for group in groups if not are_plain_links(group)),
        varying_reads=parents + sum(terms.sites.size for terms in machine.varying_terms),
    )


def _all_clusters_work(machine: CompiledMachine, accept: bool) -> _AllClustersWork:
    possible_ties = ties = 0.0
    for group in machine.unit_groups:
        possible, usual = _ties_of_one_unit(group)
        possible_ties += possible * len(group.cells)
        ties += usual * len(group.cells)
    is_accepted = accept and not machine.all_bonded
    open_reads = sum(terms.sites.size for terms in machine.runtime_terms)
    return _AllClustersWork(1, possible_ties, ties, open_reads if is_accepted else 0)


def _ties_of_one_unit(group: UnitGroup) -> tuple[int, float]:
    """Return how many pairs a unit could tie, and how many it ties in its most binding state."""
    edges = [outcome.ties.edges(group.cells.shape[1]) for outcome in group.outcomes]
    by_kind_and_state = group.probabilities @ np.array([len(each) for each in edges], float)
    return len(set().union(*edges)), float(by_kind_and_state.max(axis=1).mean())


def _open_work(machine: CompiledMachine) -> _OpenWork:
    if machine.all_bonded:
        return _OpenWork(0, 0, 0)
    n_varying_tables = len(list(machine.varying_terms))
    link_ends = term_reads = 0
    for index, terms in enumerate(machine.runtime_terms):
        order = terms.sites.shape[1]
        if order == 2 and index >= n_varying_tables:
            link_ends += terms.sites.size
        else:
            term_reads += terms.sites.size * (order + _READS_TO_START_A_TERM)
    return _OpenWork(machine.n_spins, link_ends, term_reads)


def _shell_work(machine: CompiledMachine, cluster_size: float) -> _ShellWork:
    """Count as if a cluster of n sites had √n shells, and √n sites on its surface."""
    sweep = _sweep_work(machine)
    other_groups = sum(not are_plain_links(group) for group in machine.unit_groups)
    passes_per_shell = (sweep.link_ends > 0) + other_groups + (sweep.varying_reads > 0)
    root = math.sqrt(cluster_size)
    return _ShellWork(
        clusters=machine.n_spins / cluster_size,
        passes=passes_per_shell * machine.n_spins / root,
        surface_reads=(sweep.cell_sites + sweep.varying_reads) / root,
    )
