"""The tables of the general engine's cluster moves, and clusters that outgrow a chunk."""

import numba
import numpy as np
import pytest

from bmexplore import Layer, Model, Terms
from bmexplore.engines.general.kernel_tables import CHUNK
from bmexplore.engines.general.kernel_units import pick_outcome
from bmexplore.engines.general.tables import alias_tables
from bmexplore.engines.thresholds import thresholds
from bmexplore.kernels.random import ALWAYS
from bmexplore_plugins import CellGraph
from bmexplore_plugins.rules import SingleCluster
from helpers import assert_exact, model_of, move_of, preferring


@numba.njit
def numbers_that_pick(table, column_bits):
    """Count the draws that pick each outcome. Within a column, the outcome changes at most once."""
    counts = np.zeros(len(table), np.int64)
    capacity = ALWAYS >> column_bits
    for column in range(len(table)):
        alias = pick_outcome(table, 0, column_bits, ((capacity - 1) << column_bits) + column)
        low, high = 0, capacity - 1
        while low < high:
            middle = (low + high) // 2
            if pick_outcome(table, 0, column_bits, (middle << column_bits) + column) == alias:
                high = middle
            else:
                low = middle + 1
        counts[column] += low
        counts[alias] += capacity - low
    return counts


@pytest.mark.parametrize("n_outcomes", [3, 4, 5, 15, 203, 255])
def test_an_alias_table_gives_each_outcome_exactly_its_share_of_the_draws(n_outcomes):
    rng = np.random.default_rng(1)
    weights = rng.random((20, n_outcomes)) ** 30 * (rng.random((20, n_outcomes)) < 0.7)
    weights[:, 1] += 1e-20
    weights[0] = 1
    weights[1] = np.arange(n_outcomes) == n_outcomes - 1
    cumulative = thresholds(weights / weights.sum(axis=1, keepdims=True))
    widths = np.diff(cumulative.astype(np.int64), prepend=0, append=ALWAYS)
    for table, expected in zip(alias_tables(cumulative), widths, strict=True):
        counts = numbers_that_pick(table, len(table).bit_length() - 1)
        assert counts[:n_outcomes].tolist() == expected.tolist()


@pytest.mark.parametrize("bonds", [1.0, 0.6])
def test_single_clusters_are_exact_where_the_sites_have_very_unequal_degrees(bonds):
    links = [(0, leaf) for leaf in range(1, 9)] + [(1, 2), (2, 3)]  # Site 9 has no link.
    rng = np.random.default_rng(1)
    terms = {
        "link": Terms(np.array(links), rng.standard_normal(len(links))),
        "field": Terms(np.array([[0], [4], [9]]), np.array([0.3, -0.5, 0.4])),
    }
    assert_exact(SingleCluster(bonds=bonds), Model(10, 0.7, terms))


def test_a_shell_with_more_links_than_a_chunk_bonds_each_with_its_probability():
    """In a star that is all up, the hub's cluster holds a binomial number of leaves."""
    n_leaves, probability = 5 * CHUNK, 0.75
    links = np.column_stack([np.zeros(n_leaves, int), 1 + np.arange(n_leaves)])
    star = Model(n_leaves + 1, -np.log(1 - probability) / 2, {"link": Terms(links, 1.0)})
    move = move_of(SingleCluster(), preferring("general", star))
    assert move.step_size.clusters == 1
    state = move.start(np.random.default_rng(1))
    flipped = []
    while len(flipped) < 200:
        spins = np.ones(star.n_spins, np.int8)
        move.advance(state, spins, 1)
        if spins[0] == -1:
            flipped.append(spins[1:] == -1)
    by_chunk = np.reshape(flipped, (200, 5, CHUNK)).mean(axis=(0, 2))
    error = np.sqrt(probability * (1 - probability) / (200 * CHUNK))
    assert abs(by_chunk - probability).max() < 4.5 * error


def test_a_shell_with_more_cells_than_a_chunk_is_drawn_completely():
    """Far below Tc, every cluster of an ordered lattice is the whole lattice."""
    model = preferring("general", model_of("ising", L=20, lattice="cubic", T=0.1))
    move = move_of(SingleCluster(layers=[Layer(features=CellGraph(), member="plaquette")]), model)
    spins = np.ones(model.n_spins, np.int8)
    assert move.advance(move.start(np.random.default_rng(1)), spins, 3).sweeps == 3
    assert (spins == -1).all()
