"""The built-in models of many values, and what is measured on their states."""

import dataclasses
import math

import numpy as np
import pytest

import bmexplore
from bmexplore import InputError, Model, NotApplicable, Tables
from bmexplore.model.model import log_weights, site_values, table_energies
from bmexplore.sampling.exact import Enumeration
from bmexplore.sampling.observables import Observables
from helpers import REGISTRY, model_of, small_model

LATTICES = ["chain", "square", "triangular", "honeycomb", "cubic"]
ISING_TC = 2 / math.log(1 + math.sqrt(2))


def spins_of(x):
    """Return Ashkin and Teller's σ and τ."""
    return 1 - 2 * (x // 2), 1 - 2 * (x % 2)


def ashkin_teller_link(x, y):
    sigmas, taus = (a * b for a, b in zip(spins_of(x), spins_of(y), strict=True))
    return -0.7 * (sigmas + taus) - 0.3 * sigmas * taus


@pytest.mark.parametrize(
    ("name", "values", "link", "site"),
    [
        ("potts", {"q": 5, "h": 0.3}, lambda x, y: -0.7 * (x == y), lambda x: -0.3 * (x == 0)),
        ("potts", {"q": 2, "h": 0.3}, lambda x, y: -0.7 * (x == y), lambda x: -0.3 * (x == 0)),
        ("clock", {"q": 16}, lambda x, y: -0.7 * np.cos(np.pi * (x - y) / 8), np.zeros_like),
        ("clock", {"q": 2}, lambda x, y: -0.7 * np.cos(np.pi * (x - y)), np.zeros_like),
        ("blume-capel", {"D": 0.3}, lambda x, y: -0.7 * x * y, lambda x: 0.3 * x**2),
        ("ashkin-teller", {"K": 0.3}, ashkin_teller_link, np.zeros_like),
    ],
)
def test_the_measured_energy_follows_the_formula(name, values, link, site):
    model = model_of(name, L=5, J=0.7, T=1, **values)
    states = site_values(model).random_states(np.random.default_rng(1), (3, 25))
    x = site_values(model).show(states).reshape(3, 5, 5).astype(int)
    expected = link(x, np.roll(x, 1, 1)) + link(x, np.roll(x, 1, 2)) + site(x)
    measured = Observables(model).measure(states[None])["energy"]
    assert measured == pytest.approx(expected.mean(axis=(1, 2)))


def test_the_compiled_energy_reads_wide_tables_of_several_kinds():
    rng = np.random.default_rng(1)
    tables = {}
    for width in (1, 2, 3):
        sites = [rng.permutation(7)[:width] for _ in range(9)]
        energies = rng.normal(size=(4, *[5] * width))
        tables[f"width-{width}"] = Tables(sites, energies, rng.integers(4, size=9))
    model = Model(7, 1.0, {}, constant=2.0, tables=tables, values=range(5))
    states = rng.integers(5, size=(10, 7), dtype=np.int8)
    measured = Observables(model).measure(states[None])["energy"]
    assert 7 * measured == pytest.approx(2 + table_energies(model, states))


@pytest.mark.parametrize(("name", "energy"), [("clock", -2.145374), ("potts", -2.007148)])
def test_enumeration_gives_the_known_energy_of_a_ring(name, energy):
    exact = Enumeration(model_of(name, lattice="chain", L=4, q=4, beta=1))
    assert 4 * exact.probability @ exact.energy == pytest.approx(energy, abs=1e-6)
    assert exact.number(exact.spins).tolist() == list(range(256))


def test_the_limit_of_enumeration_counts_states():
    with pytest.raises(NotApplicable, match="9 sites of 5 values have too many states"):
        Enumeration(model_of("potts", L=3, q=5))


@pytest.mark.parametrize("lattice", LATTICES)
def test_every_model_has_a_small_instance_at_the_same_temperature(lattice):
    for q in range(2, 17):
        has_tc = lattice in ("square", "triangular", "honeycomb")
        family = REGISTRY.model("potts", {"lattice": lattice, "q": q, "T": None if has_tc else 1})
        small = family.smaller()
        assert 4 <= small.grid().n_sites <= 20 / math.log2(q)
        assert (small.T or small.critical_temperature()) == (
            family.T or family.critical_temperature()
        )
        assert small.build(1.0).n_values == q
        assert family.larger().L == 2 * family.L


def test_a_link_that_is_placed_twice_counts_twice():
    model = small_model("potts", q=8, T=1)
    assert model.n_spins == 4
    assert log_weights(model, np.zeros((1, 4), np.int8)).tolist() == [8]


@pytest.mark.parametrize(
    ("name", "values", "tc"),
    [
        ("potts", {"q": 3, "J": 2}, 2 / math.log(1 + math.sqrt(3))),
        ("potts", {"q": 2, "J": -2}, ISING_TC),
        ("potts", {"q": 4, "lattice": "triangular"}, 1 / math.log(2)),
        ("potts", {"q": 4, "lattice": "honeycomb"}, 1 / math.log(5)),
        ("clock", {"q": 2}, ISING_TC),
        ("clock", {"q": 3}, 1.5 / math.log(1 + math.sqrt(3))),
        ("clock", {"q": 4}, ISING_TC / 2),
        ("ashkin-teller", {"K": 0}, ISING_TC),
        ("ashkin-teller", {"K": 1e-6}, ISING_TC),
        ("ashkin-teller", {"K": 1}, 4 / math.log(3)),
        ("ashkin-teller", {"K": 1 - 1e-6, "J": -1}, 4 / math.log(3)),
        ("ashkin-teller", {"J": 0.31409, "K": 0.2}, 1),
        ("ashkin-teller", {"K": -0.999}, 0.002 / math.log(2)),
    ],
)
def test_the_exact_tc_is_the_default(name, values, tc):
    assert 1 / model_of(name, L=4, **values).beta == pytest.approx(tc, rel=3e-5)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("potts", {"J": -1}),
        ("potts", {"h": 0.1}),
        ("potts", {"lattice": "cubic"}),
        ("clock", {"q": 5}),
        ("blume-capel", {}),
        ("ashkin-teller", {"K": 1.1}),
        ("ashkin-teller", {"K": -1}),
        ("ashkin-teller", {"lattice": "honeycomb"}),
    ],
)
def test_no_tc_is_made_up(name, values):
    with pytest.raises(InputError, match="Tc is not known"):
        model_of(name, **values)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("potts", {"q": 3}),
        ("potts", {"q": 2, "J": -1, "L": 4}),
        ("potts", {"q": 3, "J": -1, "lattice": "triangular"}),
        ("clock", {"q": 7}),
        ("clock", {"q": 6, "J": -1}),
        ("blume-capel", {"J": -1, "lattice": "honeycomb"}),
        ("ashkin-teller", {"lattice": "cubic"}),
        ("ashkin-teller", {"K": -2, "lattice": "cubic"}),
    ],
)
def test_the_order_parameter_is_one_in_a_ground_state(name, values):
    model = small_model(name, T=1, **values)
    exact = Enumeration(model)
    order = Observables(model).measure(exact.spins[None])["order"]
    assert order[exact.energy < exact.energy.min() + 1e-9] == pytest.approx(1)
    assert order.mean() < 0.4


def test_the_potts_magnetization_is_the_excess_of_the_value_0():
    state = np.array([0, 0, 0, 0, 0, 1, 1, 2, 3], np.int8)
    measured = Observables(model_of("potts", L=3, q=4)).measure(state[None, None])
    fractions = np.bincount(state) / 9
    assert measured["magnetization"] == pytest.approx((4 * fractions[0] - 1) / 3)
    assert measured["order"] == pytest.approx((4 * fractions @ fractions - 1) / 3)


@pytest.mark.parametrize(
    ("name", "values", "orbits"),
    [
        ("potts", {"q": 4}, [[0, 1, 2, 3]]),
        ("potts", {"q": 4, "h": 0.1}, [[0], [1, 2, 3]]),
        ("potts", {"q": 2, "h": 0.1}, [[0], [1]]),
        ("clock", {"q": 2}, [[0, 1]]),
        ("clock", {"q": 6}, [[0, 1, 2, 3, 4, 5]]),
        ("blume-capel", {}, [[0, 2], [1]]),
        ("ashkin-teller", {}, [[0, 1, 2, 3]]),
    ],
)
def test_values_that_a_symmetry_relates_are_found(name, values, orbits):
    model = model_of(name, L=3, T=1, **values)
    for each in (model, dataclasses.replace(model, symmetries=None)):
        assert each.value_orbits == orbits


@pytest.mark.parametrize("vectors", [np.ones(3), np.ones((4, 2)), np.full((3, 1), np.nan), "x"])
def test_wrong_vectors_are_refused(vectors):
    with pytest.raises(InputError, match="value_vectors must"):
        Model(2, 1.0, {}, values=range(3), value_vectors=vectors)


def test_each_site_cannot_list_values_of_its_own():
    with pytest.raises(InputError, match="one list for all sites"):
        Model(2, 1.0, {}, values=[(0, 1), (0, 1, 2)])


@pytest.mark.parametrize("q", [1, 17])
def test_q_has_limits(q):
    with pytest.raises(InputError, match=f"q = {q}"):
        bmexplore.sample("potts", {"q": q}, "gibbs")
