"""Cell graphs: the programme, the units that it gives, and their updates."""

import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bmexplore import (
    Algorithm,
    CellGraphs,
    FeatureSet,
    Hamiltonian,
    Layer,
    Member,
    NotApplicable,
    Terms,
)
from bmexplore.machine import cell_graphs as graphs
from bmexplore.machine import linear_program as programme
from bmexplore.machine.cell_states import characters
from bmexplore.machine.unit_groups import Outcome, UnitGroup, transitions
from bmexplore.updates.machine_rule import machines_of
from bmexplore.updates.recipe import recipe
from bmexplore_plugins import CellGraph, LinkSum
from bmexplore_plugins.rules import Local, MultiCluster, SingleCluster
from helpers import assert_exact, distribution, model_of, move_of, one_row, small_model


def layer(member, **values):
    return Layer(features=CellGraph(), member=member, **values)


@pytest.mark.parametrize(
    ("width", "partitions", "count"), [(3, 5, 11), (4, 15, 49), (6, 203, 1539)]
)
def test_a_cell_has_the_known_number_of_graphs(width, partitions, count):
    assert len(programme.partitions(width)) == partitions
    assert programme.count_graphs(width) == count


@settings(max_examples=60)
@given(st.integers(0, 2**32), st.integers(2, 6), st.sampled_from([0.01, 1, 30, 1e5]))
def test_a_graph_has_one_weight_in_all_its_states_at_any_temperature(seed, width, scale):
    rng = np.random.default_rng(seed)
    even = np.bitwise_count(np.arange(2**width)) % 2 == 0
    log_w = scale * rng.integers(-2, 3, 2**width) * even @ characters(width)
    table = programme.partition_probabilities(tuple(log_w), rng.uniform(0.5, 4))
    assert table.min() >= 0
    assert table.sum(axis=0) == pytest.approx(1, abs=1e-12)
    numbers = programme.graph_numbers(width)
    for number in np.unique(numbers[table > 1e-12]):
        chances, weights = table[numbers == number], log_w[np.nonzero(numbers == number)[1]]
        due = chances.max() * np.exp(weights.min() - weights)
        assert chances == pytest.approx(due, rel=1e-8, abs=1e-12)


@pytest.mark.parametrize(
    ("name", "values", "member"),
    [
        ("j1-j2", {"T": 3.0}, "plaquette"),
        ("j1-j2", {"T": 3.0}, "plaquette-pair"),
        ("plaquette-ising", {"K": -0.5, "T": 3.0}, "plaquette-pair:packed"),
        ("fully-frustrated", {"T": 2.0}, "plaquette:packed"),
        ("ising", {"h": 0.4, "T": 4.0}, "plaquette"),
        ("ising", {"h": 0.4, "T": 4.0}, "plaquette-pair"),
        ("ising", {"lattice": "triangular", "J": -1, "T": 2.0}, "triangle-pair"),
        ("edwards-anderson", {"couplings": "gaussian", "T": 1.5}, "plaquette"),
    ],
)
@pytest.mark.parametrize(
    "rule", [MultiCluster(antithetic=0.98, contrary=0.98), SingleCluster()], ids=["all", "one"]
)
def test_keeps_the_exact_distribution(name, values, member, rule):
    model = small_model(name, **values)
    assert_exact(rule.model_copy(update={"layers": (layer(member),)}), model)


def test_graphs_share_a_model_with_other_layers():
    layers = [Layer(features=LinkSum(), share=0.5), layer("plaquette", share=0.7, exponent=0.8)]
    model = small_model("plaquette-ising", K=0.5, T=3.5)
    assert_exact(MultiCluster(layers=layers, antithetic=0.9, bonds=0.5), model)


def test_graphs_weighted_for_a_temperature_three_percent_off_are_rejected(monkeypatch):
    solve = graphs._solve_kinds
    monkeypatch.setattr(graphs, "_solve_kinds", lambda log_w, *rest: solve(1.03 * log_w, *rest))
    model = small_model("j1-j2", T=3.0)
    move = move_of(MultiCluster(layers=[layer("plaquette")]), model)
    # The usual 20,000 replicas reject this mistake for only about three seeds in four.
    assert not distribution(move, model, replicas=60_000).passed


@given(st.lists(st.sampled_from([0, 1e-12, 0.1, 0.3, 2]), min_size=6, max_size=6).filter(any))
def test_many_valued_antithetic_units_keep_detailed_balance(weights):
    p = np.array(weights) / sum(weights)
    outcomes = [Outcome(level, variant=j // 4) for j, level in enumerate([0, 1, 1, 3, 0, 1])]
    table = transitions(UnitGroup(np.zeros((1, 2)), np.zeros(1), outcomes, p[None, None]), 0.98)[
        0, 1:, 0
    ]
    assert table.sum(axis=1) == pytest.approx(1)
    assert p[:, None] * table == pytest.approx((p[:, None] * table).T, abs=1e-15)


def test_the_programme_finds_the_rule_of_kandel_ben_av_and_domany():
    model = model_of("fully-frustrated", L=4, T=0.5)
    text = "\n".join(recipe(Algorithm([MultiCluster(layers=[layer("plaquette:packed")])]), model))
    assert f"±[++++] ±[++−−]: (01)(23)={-np.expm1(-4 / 0.5):.6g}\n" in text
    assert "Variant 2 of 2" in text
    assert "bonds, such as" not in text


def scrambled(model):
    """The same model with its sites renamed, its terms shuffled and a random gauge."""
    rng = np.random.default_rng(1)
    names = rng.permutation(model.n_spins)
    gauge = rng.choice([-1, 1], model.n_spins)
    parts = []
    for terms in model.terms.values():
        order = rng.permutation(len(terms.sites))
        couplings = terms.couplings * gauge[terms.sites].prod(axis=1)
        parts.append((names[terms.sites][order], couplings[order]))
    return Hamiltonian.from_terms(parts, "physics").model(model.beta)


@pytest.mark.parametrize(
    ("name", "values", "member", "found", "more"),
    [
        ("fully-frustrated", {"T": 0.5}, "plaquette:packed", "square:packed", [Local()]),
        ("j1-j2", {}, "plaquette", "tetrahedron", []),
    ],
)
def test_a_renamed_and_gauged_graph_does_as_well_as_its_lattice(name, values, member, found, more):
    model, rows = model_of(name, L=12, **values), []
    for each, cells in (model, member), (scrambled(model), found):
        rule = MultiCluster(layers=[layer(cells)])
        assert len(machines_of(rule, each)) == 1 + len(more)
        rows.append(one_row(each, {}, Algorithm([rule, *more]), steps=8000))
    assert [row["status"] for row in rows] == ["ok", "ok"]
    errors = np.hypot(*(row["tau_energy_err"] for row in rows))
    assert abs(rows[0]["tau_energy"] - rows[1]["tau_energy"]) < 4 * errors
    assert rows[1]["tau"] < 6


@pytest.mark.parametrize(
    ("name", "values", "member"),
    [("fully-frustrated", {"T": 0.5}, "square:packed"), ("plaquette-ising", {"K": 1}, "square")],
)
def test_a_step_of_single_clusters_is_about_half_a_sweep_in_any_gauge(name, values, member):
    model = scrambled(model_of(name, L=64, **values))
    algorithm = Algorithm([SingleCluster(layers=[layer(member)]), Local()])
    row = one_row(model, {}, algorithm, steps=100, burn=100, chains=1)
    assert 0.2 < row["sweeps_per_step"] - 1 < 0.8


class Wide(FeatureSet):
    name = "wide"

    def members(self, model):
        yield Member("seven", [CellGraphs(np.arange(7)[None])])


def test_refusals_name_their_cause():
    model = small_model("ising")
    glass = model_of("edwards-anderson", L=16, couplings="gaussian", T=1)
    empty = dataclasses.replace(model, terms={"link": Terms(model.terms["link"].sites, 0.0)})
    for each, one, cause in [
        (model, Layer(features=Wide()), "7 sites; the limit is 6"),
        (model, layer("plaquette", bias=0), "bias is unused"),
        (
            small_model("plaquette-ising"),
            Layer(features=LinkSum(), exponent=1),
            "exponent is unused",
        ),
        (glass, layer("plaquette-pair"), "512 linear programmes"),
        (empty, layer("plaquette"), "cells hold none of"),
    ]:
        with pytest.raises(NotApplicable, match=cause):
            MultiCluster(layers=[one]).build(each)
