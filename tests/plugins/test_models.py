import numpy as np
import pytest

from bmexplore.sampling.exact import Enumeration
from bmexplore.sampling.observables import Observables
from helpers import model_of, small_model

ROUNDED_ZERO = 0.1 + 0.2 - 0.3


@pytest.mark.parametrize("size", [3, 4, 5])
@pytest.mark.parametrize(
    ("lattice", "degree", "cell_links"),
    [("chain", 2, 0), ("square", 4, 4), ("triangular", 6, 3), ("honeycomb", 3, 6), ("cubic", 6, 4)],
)
def test_lattices_are_regular_at_odd_and_even_sizes(lattice, degree, cell_links, size):
    model = model_of("ising", L=size, lattice=lattice, T=2)
    links = model.terms["link"]
    assert set(np.bincount(links.sites.ravel())) == {degree}
    assert set(links.couplings) == {1}
    assert sum(len(model.terms_in(cell)) for cell in model.cells) == cell_links


@pytest.mark.parametrize(
    ("values", "energy"),
    [
        ({"L": 8, "lattice": "chain", "beta": 0.5}, -0.465649),
        ({"L": 3, "T": 4}, -0.747007),
        ({"L": 4, "beta": 0.5}, -1.755380),
        ({"L": 4, "beta": 0.5, "J": -1}, -1.755380),
        ({"L": 4, "beta": 0.3}, -0.844054),
        ({"L": 4}, -1.565624),
    ],
)
def test_enumeration_gives_the_known_energies(values, energy):
    exact = Enumeration(model_of("ising", **values))
    assert exact.probability @ exact.energy == pytest.approx(energy, abs=1e-6)


def test_the_triangular_antiferromagnet_has_its_ground_states():
    model = model_of("ising", L=3, lattice="triangular", J=-1, T=1)
    energies = (Enumeration(model).energy * 9).round()
    assert len(model.terms["link"].sites) == 27
    assert (energies.min(), (energies == -9).sum()) == (-9, 42)


def test_every_plaquette_of_villains_model_is_frustrated():
    model = model_of("fully-frustrated", L=6, T=1)
    cells = model.cells["plaquette"]
    couplings = [model.couplings(cells[:, link]) for link in model.terms_in("plaquette")]
    assert set(np.prod(couplings, axis=0)) == {-1}


def test_plaquette_and_j1_j2_energies_follow_their_formulas():
    s = np.random.default_rng(1).choice(np.array([-1, 1], np.int8), (5, 5))
    x, y, xy = np.roll(s, 1, 1), np.roll(s, 1, 0), np.roll(s, (1, 1), (0, 1))
    for model, expected in [
        (
            model_of("plaquette-ising", L=5, J=0.7, K=0.3, T=1),
            0.7 * s * (x + y) + 0.3 * s * x * y * xy,
        ),
        (model_of("j1-j2", L=5, J1=0.7, J2=-0.3, T=1), 0.7 * s * (x + y) - 0.3 * (s * xy + x * y)),
    ]:
        measured = Observables(model).measure(s.reshape(1, 1, -1))
        assert measured["energy"][0] == pytest.approx(-expected.mean())


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("ising", {"L": 4}),
        ("ising", {"L": 4, "J": -1}),
        ("ising", {"L": 6, "J": -1, "lattice": "chain"}),
        ("ising", {"L": 3, "J": -1, "lattice": "honeycomb"}),
        ("ising", {"J": -1, "lattice": "cubic"}),
        ("ising", {"L": 3, "J": -1, "lattice": "triangular"}),
        ("plaquette-ising", {"L": 4, "J": -1}),
        ("j1-j2", {"L": 4, "J2": -0.2}),
        ("j1-j2", {"L": 4, "J1": -1, "J2": -0.2}),
        ("j1-j2", {"L": 4, "J2": -0.8}),
        ("fully-frustrated", {"L": 4}),
    ],
)
def test_the_order_parameter_is_one_in_the_most_ordered_ground_state(name, values):
    model = small_model(name, T=1, **values)
    exact = Enumeration(model)
    order = Observables(model).measure(exact.spins[None])["order"]
    assert order[exact.energy < exact.energy.min() + 1e-9].max() == pytest.approx(1)
    assert order.mean() < 0.4


def test_a_glass_is_named_by_its_seed_and_ordered_by_the_overlap():
    def glass(seed, couplings="gaussian"):
        return model_of("edwards-anderson", L=4, T=1, couplings=couplings, disorder_seed=seed)

    assert glass(0).terms["link"].couplings[0] == pytest.approx(1.764052346)
    assert glass(1).terms["link"].couplings[0] != glass(0).terms["link"].couplings[0]
    assert set(glass(0, "bimodal").terms["link"].couplings) == {-1, 1}
    replicas = np.ones((2, 1, 16), np.int8)
    replicas[1, 0, :4] = -1
    assert Observables(glass(0)).measure(replicas)["order"].tolist() == [0.25]


@pytest.mark.parametrize(
    ("name", "values", "tc"),
    [
        ("j1-j2", {"J1": 3, "J2": -0.6}, 3 * 1.608),
        ("j1-j2", {"J1": -0.7, "J2": -0.14}, 0.7 * 1.608),
        ("j1-j2", {"J2": ROUNDED_ZERO}, 2.269185),
        ("plaquette-ising", {"J": 3, "K": 0.6}, 3 * 2.4955),
        ("plaquette-ising", {"K": ROUNDED_ZERO}, 2.269185),
        ("ising", {"h": ROUNDED_ZERO}, 2.269185),
    ],
)
def test_a_known_tc_is_found_in_spite_of_rounding(name, values, tc):
    assert 1 / model_of(name, L=4, **values).beta == pytest.approx(tc)


@pytest.mark.parametrize(
    "values", [{"J2": -0.2001}, {"J1": 1e-12, "J2": 1e-13}, {"J1": 0, "J2": 0}]
)
def test_tc_is_not_taken_from_another_ratio(values):
    with pytest.raises(ValueError, match="Tc is not known"):
        model_of("j1-j2", L=4, **values)


@pytest.mark.parametrize(("J1", "J2"), [(0.1 + 0.2, -0.15), (0.3, -0.05 - 0.1), (ROUNDED_ZERO, 1)])
def test_j1_j2_has_four_sublattices_on_its_boundaries_in_spite_of_rounding(J1, J2):
    assert len(model_of("j1-j2", L=4, J1=J1, J2=J2, T=1).order) == 4
