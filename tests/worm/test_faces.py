"""The faces that a worm finds, its refusals, and its exit tables."""

import dataclasses

import numpy as np
import pytest
from scipy.optimize import linprog

from bmexplore import Model, NotApplicable, Sampler, Terms
from bmexplore_plugins.worm.exits import exit_probabilities, fewest_bounces
from bmexplore_plugins.worm.faces import find_surface
from bmexplore_plugins.worm.rule import Worm
from bmexplore_plugins.worm.weights import sort_faces
from helpers import model_of, move_of
from planar_models import planar_model

#: The number of faces of each size in a unit cell.
FACES = {
    "square": {4: 1},
    "triangular": {3: 2},
    "honeycomb": {6: 1},
    "honeycomb-j2": {6: 1},
    "kagome": {3: 2, 6: 1},
    "j1-j2": {4: 1},
    "j1-j2-equal": {4: 1},
    "plaquette": {4: 1},
    "plaquette-only": {4: 1},
}


def faces_by_size(surface):
    return dict(zip(*np.unique(surface.n_sides, return_counts=True), strict=True))


@pytest.mark.parametrize("shape", [(4, 9), (7, 8)])
@pytest.mark.parametrize("lattice", FACES)
def test_a_shuffled_and_gauged_torus_gets_the_faces_of_its_lattice(lattice, shape):
    model = planar_model(lattice, *shape)
    surface = find_surface(model)
    n_cells = shape[0] * shape[1]
    assert faces_by_size(surface) == {size: n * n_cells for size, n in FACES[lattice].items()}
    assert (surface.holes, surface.n_windings) == ([], 2)
    # Few kinds keep the tables as small as those of a built-in lattice.
    assert len(sort_faces(model, surface).n_sides) <= 2


@pytest.mark.parametrize("lattice", ["square", "j1-j2", "plaquette"])
@pytest.mark.parametrize(
    ("periodic", "n_faces", "rims"), [((False, False), 42, [26]), ((True, False), 49, [7, 7])]
)
def test_open_edges_are_holes(lattice, periodic, n_faces, rims):
    surface = find_surface(planar_model(lattice, 7, 8, periodic=periodic, glass=True))
    assert faces_by_size(surface) == {4: n_faces}
    assert ([len(hole) for hole in surface.holes], surface.n_windings) == (rims, 0)


def test_the_crossed_squares_of_a_checkerboard_are_told_from_the_empty_ones():
    model = model_of("j1-j2", L=8, J1=-1, J2=-1, T=1)
    x, y = np.indices((8, 8)).reshape(2, -1)
    crossed = model.terms["diagonal"].sites[np.tile((x + y) % 2 == 0, 2)]
    terms = {"link": model.terms["link"], "diagonal": Terms(crossed, -1.0)}
    surface = find_surface(Model(64, 1.0, terms))
    assert (faces_by_size(surface), surface.n_windings) == ({4: 64}, 2)


def with_terms(sites):
    model = model_of("ising", L=8)
    return dataclasses.replace(model, terms={**model.terms, "extra": Terms(sites, 0.5)})


REFUSED = {
    "field": (lambda: model_of("ising", h=0.1, T=2), "a field"),
    "three spins": (lambda: with_terms([[0, 1, 9]]), "odd order"),
    "cubic": (lambda: model_of("ising", lattice="cubic", L=6), "two-dimensional"),
    "small cubic": (lambda: model_of("ising", lattice="cubic", L=3), "two-dimensional"),
    "opaque": (lambda: model_of("falicov-kimball", L=4, T=1), "opaque"),
    "no couplings": (lambda: model_of("ising", J=0, T=1), "no couplings"),
    "eight spins": (lambda: with_terms([range(8)]), "a term of 8 spins"),
    "all pairs": (lambda: with_terms(np.transpose(np.triu_indices(64, 1))), "too many links"),
}


@pytest.mark.parametrize("case", REFUSED)
def test_a_model_without_faces_is_refused_with_the_reason(case):
    build, reason = REFUSED[case]
    with pytest.raises(NotApplicable, match=reason):
        move_of("worm", build())
    assert not Worm.joins_search(build())


def test_a_clamp_is_refused_with_the_reason():
    with pytest.raises(NotApplicable, match="a clamped site acts as a field"):
        Sampler("ising", {"L": 4}, "worm", clamp={0: 1}, jobs=1)


def test_worms_joins_search_only_where_faces_are_frustrated():
    for lattice in ("triangular", "kagome", "j1-j2", "plaquette"):
        assert Worm.joins_search(planar_model(lattice, 6, 6))
    assert Worm.joins_search(model_of("edwards-anderson", T=1, couplings="gaussian"))
    for lattice in ("square", "honeycomb", "plaquette-only"):
        assert not Worm.joins_search(planar_model(lattice, 6, 6))
    assert not Worm.joins_search(model_of("plaquette-ising"))


@pytest.mark.parametrize("n_sides", [2, 3, 4, 6])
def test_the_closed_form_solves_the_linear_programme(n_sides):
    first, second = np.triu_indices(n_sides)
    sides = np.arange(n_sides)[:, None]
    in_row = (sides == first) | (sides == second)
    for weights in np.exp(np.random.default_rng(1).normal(size=(10, n_sides))):
        flows = fewest_bounces(weights)
        best = linprog(first == second, A_eq=in_row, b_eq=weights)
        assert flows.min() >= 0
        assert flows == pytest.approx(flows.T)
        assert flows.sum(axis=1) == pytest.approx(weights)
        assert np.trace(flows) == pytest.approx(best.fun, abs=1e-9)


@pytest.mark.parametrize("beta", [0, 1, 20, 70])
def test_exits_keep_detailed_balance_to_all_digits_however_cold(beta):
    log_weights = beta * np.random.default_rng(1).integers(-2, 3, (500, 4)).astype(float)
    probabilities = exit_probabilities(log_weights, straight=0.98)
    flows = np.exp(log_weights)[:, :, None] * probabilities
    np.testing.assert_allclose(flows, flows.swapaxes(1, 2), rtol=1e-12)
    np.testing.assert_allclose(probabilities.sum(axis=-1), 1, rtol=1e-12)
    assert (probabilities[:, ~np.eye(4, dtype=bool)] > 0).all()
