import itertools
import re
import warnings
from pathlib import Path

import dimod
import networkx as nx
import numpy as np
import pytest
from scipy import sparse
from scipy.special import softmax

import bmexplore
from bmexplore import Hamiltonian, InputError
from helpers import assert_close, model_of

BITS = np.array([*itertools.product((0, 1), repeat=5)])


@pytest.mark.parametrize("vartype", ["binary", "spin"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array, np.triu])
@pytest.mark.slow
def test_a_boltzmann_machine_is_sampled_in_its_own_variables(vartype, form):
    rng = np.random.default_rng(0)
    upper, biases = np.triu(rng.normal(size=(5, 5)), 1) / 2, rng.normal(size=5)

    def energy(x):
        return -((x @ upper) * x).sum(axis=-1) - x @ biases

    h = Hamiltonian.from_boltzmann(form(upper + upper.T), biases, vartype=vartype, labels="abcde")
    samples = bmexplore.sample(h, algorithm="swendsen-wang", states=True, steps=20_000, seed=1)
    assert (samples.labels, samples.vartype) == (tuple("abcde"), vartype)
    assert samples.energies == pytest.approx(energy(samples.states))
    exact = energy(BITS if vartype == "binary" else 2 * BITS - 1)
    assert_close(samples.table.iloc[0], "energy", softmax(-exact) @ exact / 5)


def test_a_restricted_machine_has_its_hidden_units_last():
    weights, visible, hidden = np.arange(6.0).reshape(3, 2) - 2, [1, 0, -1], [0.5, 2]
    h = Hamiltonian.from_boltzmann(weights, visible, hidden, vartype="binary")
    v, u = BITS[:, :3], BITS[:, 3:]
    assert h.energy(BITS) == pytest.approx(-((v @ weights) * u).sum(1) - v @ visible - u @ hidden)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
def test_dimod_agrees_on_the_energies_and_arviz_takes_them(vartype):
    with warnings.catch_warnings(action="ignore"):
        import arviz
    links = {("x", (0, 1)): 1.0, ((0, 1), 5): -0.7}
    for model in (
        dimod.BinaryQuadraticModel({"x": 0.3, "alone": 0}, links, 2.5, vartype),
        dimod.BinaryPolynomial({"abc": 0.8, "ab": -0.4, "c": 0.1, (): 1.5}, vartype),
    ):
        h = Hamiltonian.from_dimod(model)
        samples = bmexplore.sample(h, {"T": 1}, "gibbs", states=True, steps=2000, seed=1)
        assert {*samples.labels} == {*model.variables}
        due = model.energies((samples.states[0], [*samples.labels]))
        assert samples.energies[0] == pytest.approx(due)
    posterior = arviz.convert_to_dataset(samples.states)
    assert [*posterior.sizes.values()] == [4, 2000, 3]
    assert arviz.rhat(samples.energies) < 1.01


def test_a_graph_keeps_its_nodes_and_arrays_equal_a_dict():
    graph = nx.Graph([("a", "b", {"weight": 2}), ("b", "c", {"weight": -1})])
    graph.add_node("d", field=0.5)
    graph.add_node("e")
    spins = 2 * BITS - 1
    a, b, c, d, _ = spins.T
    arrays = [([["a", "b"], ["b", "c"]], [2, -1]), (["d", "e"], [0.5, 0])]
    for h in (
        Hamiltonian.from_networkx(graph, "physics"),
        Hamiltonian.from_terms(arrays, "physics"),
        Hamiltonian.from_terms({("a", "b"): 2, ("c", "b"): -1, "d": 0.5, "e": 0}, "physics"),
    ):
        assert h.energy(spins) == pytest.approx(-2 * a * b + b * c - 0.5 * d)


@pytest.mark.parametrize("convention", ["physics", "dimod", "boltzmann", "qubo"])
def test_the_constant_is_added_to_h_under_every_convention(convention):
    assert Hamiltonian.from_terms({"a": 0.0, (): 3.0}, convention).energy([1]) == 3


def test_keys_that_are_not_ambiguous_are_read():
    assert Hamiltonian.from_terms({(0, 0): 2}, "qubo").energy([[0], [1]]).tolist() == [0, 2]
    h = Hamiltonian.from_terms({("(0, 1)", "x[0,1]"): 1, "(0, 1)": 2, "x[0,1]": 4}, "qubo")
    assert h.energy([[1, 0], [0, 1], [1, 1]]).tolist() == [2, 4, 7]


@pytest.mark.parametrize("terms", [{"a": 0.5}, {("a", "b"): 0.0}])
def test_the_smallest_models_run(terms):
    h = Hamiltonian.from_terms(terms, "physics")
    table = bmexplore.compare(h, {"T": 1}, ["gibbs", "swendsen-wang"], seed=1, jobs=1)
    weight = terms.get("a", 0)
    assert table["energy"].tolist() == pytest.approx([-weight * np.tanh(weight)] * 2, abs=0.02)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Hamiltonian.from_terms({(0, 1): 1}), "set convention"),
        (lambda: Hamiltonian.from_terms({(0, 1): np.nan}, "qubo"), r"term \(0, 1\) is nan"),
        (lambda: Hamiltonian.from_terms({(0, 1): "one"}, "qubo"), "real numbers"),
        (lambda: Hamiltonian.from_terms({}, "qubo"), "no variables"),
        (lambda: Hamiltonian.from_terms({"(0, 1)": 1}, "qubo"), "looks like a term"),
        (lambda: Hamiltonian.from_terms({"0,1": 1}, "qubo"), "looks like a term"),
        (lambda: Hamiltonian.from_terms({(0, 0): 1}, "physics"), "a field or s² = 1"),
        (lambda: Hamiltonian.from_terms(([[0, 0]], [1]), "dimod"), "a field or s² = 1"),
        (lambda: Hamiltonian.from_networkx(nx.Graph([(0, 0)]), "maxcut"), "a field or s² = 1"),
        (lambda: Hamiltonian.from_terms({(0, 1, 2): 1}, "quadratic-form"), "is for pairs"),
        (
            lambda: Hamiltonian.from_boltzmann(np.ones((2, 3)), [0] * 3, [0] * 2, vartype="spin"),
            "transpose",
        ),
        (lambda: Hamiltonian.from_terms(([[0, 1]], [1, 2]), "qubo"), "do not fit"),
        (lambda: Hamiltonian.from_boltzmann(np.eye(2), vartype="spin"), "zero diagonal"),
        (lambda: Hamiltonian.from_boltzmann(np.zeros((2, 2)), [1], vartype="spin"), "2 numbers"),
        (lambda: Hamiltonian.from_networkx(nx.Graph([(0, 1, {"J": 1})]), "dimod"), "from: J"),
        (lambda: Hamiltonian.from_dimod({}), "not a dimod"),
        (lambda: bmexplore.compare(nx.path_graph(3)), "make a bmexplore.Hamiltonian"),
    ],
)
def test_a_wrong_object_is_refused_with_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def cells_of(links):
    return Hamiltonian.from_terms(links, "physics").model(1.0).cells


@pytest.mark.parametrize(
    ("name", "values", "per_site"),
    [
        ("ising", {}, {"square": 1}),
        ("ising", {"lattice": "cubic"}, {"square": 3}),
        ("ising", {"lattice": "triangular"}, {"triangle": 2, "rhombus": 3}),
        ("plaquette-ising", {}, {"square": 1}),
    ],
)
def test_the_cells_of_a_lattice_are_found_under_any_names(name, values, per_site):
    model = model_of(name, L=6, **values)
    names = np.random.default_rng(0).permutation(model.n_spins)
    cells = cells_of([(names[terms.sites], terms.couplings) for terms in model.terms.values()])
    assert {kind: len(rows) / model.n_spins for kind, rows in cells.items()} == per_site
    links = {frozenset(link) for link in names[model.terms["link"].sites].tolist()}
    for rows in cells.values():
        assert all(
            {*side} in links for r in rows.tolist() for side in itertools.pairwise(r + r[:1])
        )


def test_a_dense_graph_has_cells_in_proportion_to_its_sites():
    links = np.array([*itertools.combinations(range(300), 2)])
    cells = cells_of((links, np.random.default_rng(0).normal(size=len(links))))
    assert 0 < sum(map(len, cells.values())) < 52 * 300


def test_the_example_in_the_docs_runs():
    page = (Path(__file__).parents[2] / "docs/models.md").read_text(encoding="utf-8")
    exec(re.search(r"```python\n(.*?assert.*?)```", page, re.S)[1], {})
