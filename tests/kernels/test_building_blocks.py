"""The public building blocks, used as a plugin uses them: from its own `numba.njit` functions."""

import copy
import itertools
import pickle
import re
from pathlib import Path

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats
from scipy.sparse.csgraph import connected_components

import bmexplore as bm
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import assert_exact, distribution, model_of, move_of, preferring, small_model


@numba.njit
def uniforms(stream, count):
    return np.array([bm.random_uniform(stream) for _ in range(count)])


@numba.njit
def indices(stream, choices, count):
    return np.array([bm.random_index(stream, choices) for _ in range(count)])


@numba.njit
def cluster_labels(links, n_sites):
    parent = np.arange(n_sites)
    for first, second in links:
        bm.join_clusters(parent, first, second)
    return np.array([bm.find_root(parent, site) for site in range(n_sites)])


def new_stream():
    return bm.RandomStream.seeded(np.random.default_rng(1))


def test_uniform_numbers_are_uniform_down_to_their_low_bits():
    numbers = uniforms(new_stream(), 200_000)
    assert 0 <= numbers.min() <= numbers.max() < 1
    for part in (numbers, numbers * 2**20 % 1, numbers * 2**36 % 1):
        assert stats.kstest(part, "uniform").pvalue > 1e-4
    assert stats.pearsonr(numbers[1:], numbers[:-1]).pvalue > 1e-4


def test_indices_are_equally_likely_and_in_range():
    counts = np.bincount(indices(new_stream(), 7, 70_000))
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 1e-4
    largest_numbers = new_stream()
    largest_numbers.pool[:] = 2**32 - 1
    largest_numbers.used[0] = 0
    for choices in (1, 3, 2**26, 2**40 + 1):
        assert bm.random_index(largest_numbers, choices) == choices - 1


def test_a_stream_goes_on_alike_in_python_in_numba_and_in_its_copies():
    stream = new_stream()
    uniforms(stream, 100)
    pickled, copied = pickle.loads(pickle.dumps(stream)), copy.deepcopy(stream)
    expected = uniforms(stream, 5000).tolist()  # more than one pool
    assert uniforms(pickled, 5000).tolist() == expected
    assert [bm.random_uniform(copied) for _ in expected] == expected


@given(st.integers(0, 2**32), st.integers(1, 60))
def test_a_cluster_is_a_component_and_is_labelled_by_its_first_site(seed, n_links):
    links = np.random.default_rng(seed).integers(40, size=(n_links, 2))
    graph = sparse.coo_array((np.ones(n_links), tuple(links.T)), (40, 40))
    components = connected_components(graph, directed=False)[1].tolist()
    assert cluster_labels(links, 40).tolist() == [components.index(each) for each in components]


def test_union_find_works_from_python():
    parent = np.arange(4)
    bm.join_clusters(parent, 3, 1)
    assert [bm.find_root(parent, site) for site in range(4)] == [0, 1, 2, 1]


def shuffled(model):
    numbers = np.random.default_rng(1).permutation(model.n_spins)
    terms = {name: bm.Terms(numbers[each.sites], 1.0) for name, each in model.terms.items()}
    return bm.Model(model.n_spins, model.beta, terms)


def complete_graph(n_spins):
    links = list(itertools.combinations(range(n_spins), 2))
    return bm.Model(n_spins, 1.0, {"link": bm.Terms(links, 1.0)})


@pytest.mark.parametrize(
    ("model", "n_classes"),
    [
        (bm.Model(3, 1.0, {}), 1),
        (model_of("ising", L=8, T=2, h=0.1), 2),
        (shuffled(model_of("ising", L=6, lattice="cubic")), 2),
        (shuffled(model_of("ising", L=9, lattice="triangular")), 3),
        (model_of("plaquette-ising", L=8), 4),
        (complete_graph(150), 150),
    ],
)
def test_colour_classes_are_few_and_share_no_term(model, n_classes):
    classes = bm.colour_classes(model)
    assert len(classes) == n_classes
    assert sorted(np.concatenate(classes)) == list(range(model.n_spins))
    for sites, terms in itertools.product(classes, model.terms.values()):
        assert np.isin(terms.sites, sites).sum(axis=1).max() <= 1


def test_an_opaque_weight_has_no_colour_classes():
    with pytest.raises(bm.NotApplicable, match="opaque"):
        bm.colour_classes(bm.Model(3, 1.0, {}, log_weight=lambda spins: 0.0))


class Backwards(bm.CompositeMove):
    """Runs its moves in reverse, and leaves it to the base class to pass `forget` on."""

    def advance(self, state, spins, steps):
        work = bm.Work()
        for _, index in itertools.product(range(steps), reversed(range(len(self.moves)))):
            if len(self.moves) > 1:
                self.forget(state)
            work += self.moves[index].advance(state.parts[index], spins, 1)
        return work


class Wrapping(bm.UpdateRule):
    name = "wrapping"

    def build(self, model):
        return Backwards([MultiCluster(antithetic=0.98).build(model)])


def test_a_composite_passes_forget_on_and_is_tested_on_both_engines():
    assert assert_exact(Wrapping(), small_model("ising", T=3)).engine == "lattice"


def test_a_composite_takes_its_attributes_from_its_moves():
    model = small_model("ising")
    first, second = (move_of(Local(), preferring(each, model)) for each in ("lattice", "general"))
    second.cost, second.note, second.training_seconds = 1.0, "fitted", 2.0
    move = Backwards([first, Backwards([second, first])])
    assert (move.engine, move.note, move.training_seconds) == ("lattice+general", "fitted", 2.0)
    assert move.cost == 4.0


def test_a_move_may_use_the_attribute_engine_for_an_object_of_its_own():
    first, second = (move_of(Local(), small_model("ising")) for _ in range(2))
    second.engine = np.random.default_rng(1)
    assert Backwards([first, second]).engine == "general+plugin"


def test_a_composite_lets_single_clusters_burn_in_by_themselves():
    """Ten mere steps grow ten tiny clusters in a disordered start."""
    model = preferring("general", model_of("ising", L=32, T=1.5))
    move, rng = Backwards([SingleCluster().build(model)]), np.random.default_rng(1)
    spins = rng.choice(np.array([-1, 1], np.int8), model.n_spins)
    move.burn(move.start(rng), spins, 10)
    links = model.terms["link"].sites
    assert spins[links].prod(axis=1).mean() > 0.5


@pytest.mark.parametrize("moves", [[], [Local()], None])
def test_a_composite_of_anything_but_moves_is_refused(moves):
    with pytest.raises(bm.InputError, match="needs a list of built moves"):
        Backwards(moves)


@pytest.mark.slow
def test_the_manuals_tempering_is_exact():
    page = (Path(__file__).parents[2] / "docs/plugins.md").read_text(encoding="utf-8")
    names = {"__name__": __name__}
    exec("\n".join(re.findall(r"```python\n(.*?)```", page, re.S)), names)
    model = small_model("ising", T=3)
    move = names["TwoTemperatures"](inner=MultiCluster(antithetic=0.9)).build(model)
    assert distribution(move, model, replicas=10_000).passed
