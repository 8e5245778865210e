import numpy as np
import pytest

from bmexplore import InputError, Lattice, Model, Terms
from bmexplore.sampling.exact import Enumeration
from helpers import model_of


def test_repeated_terms_add_up_in_any_order_of_sites():
    terms = {"a": Terms([[0, 1], [1, 0], [1, 2]], [1, 2, 4]), "b": Terms([[2, 1]], 8)}
    model = Model(3, 1.0, terms)
    assert model.couplings(np.array([[1, 0], [1, 2], [0, 2]])).tolist() == [3, 12, 0]


def test_energy_is_minus_the_sum_of_terms_of_any_order():
    terms = {"field": Terms([[2]], 0.5), "triple": Terms([[0, 1, 3]], -2.0)}
    exact = Enumeration(Model(4, 1.0, terms))
    s = exact.spins.T
    assert exact.energy * 4 == pytest.approx(-0.5 * s[2] + 2 * s[0] * s[1] * s[3])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: Terms([[0, 0]], 1), "repeat a site"),
        (lambda: Terms([[0, -1]], 1), "negative site"),
        (lambda: Terms([0.5, 1], 1), "must be integers"),
        (lambda: Terms([[0, 1]], [1, 2]), "one finite number or 1 of them"),
        (lambda: Terms([[0, 1]], np.nan), "finite"),
        (lambda: Model(2, 1.0, {"link": Terms([[0, 2]], 1)}), "site 2 of 2"),
        (lambda: Model(2, 0.0, {}), "beta must be positive"),
        (lambda: Model(2, 1e9, {"link": Terms([[0, 1]], 1)}), "raise T"),
        (lambda: Model(2, 1.0, {}, order=np.ones(2)), "order must be shaped"),
        (lambda: Lattice(10**5), "past the limit"),
        (lambda: Lattice(np.int32(2**16)), "past the limit"),
        (lambda: Lattice((8, 80)), "size is one integer"),
        (lambda: Lattice(8, 80), "at most 26 dimensions"),
        (lambda: Lattice(8.0), "size is a positive integer"),
        (lambda: Lattice(-2), "size is a positive integer"),
        (lambda: Lattice(8, basis=0), "basis is a positive integer"),
        (lambda: Lattice(4).place(), "at least one pattern"),
        (lambda: Lattice(4).place([]), "a list of offsets"),
        (lambda: Lattice(4).place((0, 0), (1, 0)), "a list of offsets"),
        (lambda: Lattice(4).place([[(0, 0), (1, 0)]]), "an argument of its own"),
        (lambda: Lattice(4).place([(0,), (1,)]), "each of 2 integers"),
        (lambda: Lattice(4).place([(0, 0), (0.5, 0)]), "each of 2 integers"),
        (lambda: Lattice(4).place([(0, 0), (0, 0, 1)]), "from 0 to 0"),
        (lambda: Lattice(4).place([(0, 0)], [(0, 0), (1, 0)]), "1 and 2 offsets"),
    ],
)
def test_a_bad_model_is_refused_with_its_cause(make, cause):
    with pytest.raises(InputError, match=cause):
        make()


def test_a_pattern_is_placed_with_x_fastest_and_wraps_round():
    lattice = Lattice(3)
    assert lattice.place([(0, 0), (1, 0), (0, 1)])[[0, 8]].tolist() == [[0, 1, 3], [8, 6, 2]]
    assert lattice.coordinates()[:, 5].tolist() == [2, 1, 0]


@pytest.mark.parametrize(
    ("lattice", "size", "cell"), [("square", 6, "plaquette"), ("triangular", 5, "triangle")]
)
def test_each_of_two_packings_holds_every_link_once(lattice, size, cell):
    model = model_of("ising", L=size, lattice=lattice)
    packings = model.packings(cell)
    assert len(packings) == 2
    for cells in packings:
        links = np.sort(cells[:, list(model.terms_in(cell))]).reshape(-1, 2)
        assert sorted(links.tolist()) == sorted(np.sort(model.terms["link"].sites).tolist())
