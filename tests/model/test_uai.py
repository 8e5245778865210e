"""UAI files with zeros, and with variables of more than two values."""

import itertools

import numpy as np
import pytest

import bmexplore
from bmexplore import InputError
from bmexplore.sampling.exact import Enumeration
from bmexplore.storage.model_digests import model_fingerprint
from constrained_models import square_links
from helpers import assert_close
from model.model_files import all_states, read


def uai(sizes, factors):
    """`factors` lists pairs of a scope and a table."""
    lines = ["MARKOV", len(sizes), " ".join(map(str, sizes)), len(factors)]
    lines += [" ".join(map(str, [len(scope), *scope])) for scope, _ in factors]
    lines += [" ".join(map(str, [np.size(table), *np.ravel(table)])) for _, table in factors]
    return "\n".join(map(str, lines)) + "\n"


def random_factors(sizes, scopes, zeros):
    rng = np.random.default_rng(1)
    factors = []
    for scope in scopes:
        shape = [sizes[variable] for variable in scope]
        table = np.array(rng.uniform(0.5, 2, shape) * (rng.random(shape) >= zeros))
        table.flat[0] = 1.5
        factors.append((scope, table))
    return factors


SCOPES = [(), (1,), (2, 0), (0, 2), (3, 1, 0), (1, 2, 3)]


@pytest.mark.parametrize("zeros", [0, 0.3])
@pytest.mark.parametrize("sizes", [(2, 2, 2, 2), (3, 3, 3, 3), (2, 5, 1, 3), (2, 1, 2, 2)])
@pytest.mark.parametrize("scale", [None, -0.5])
def test_every_state_has_the_product_of_its_factors(sizes, zeros, scale):
    factors = random_factors(sizes, SCOPES, zeros)
    h = read(uai(sizes, factors), None, scale=scale)
    assert h.values == tuple(range(max(sizes)))
    weights = np.zeros([max(sizes)] * 4)
    for state in itertools.product(*map(range, sizes)):
        weight = np.prod([table[tuple(state[site] for site in scope)] for scope, table in factors])
        weights[state] = weight and weight ** (scale or 1)
    assert np.exp(-h.energy(all_states(h))) == pytest.approx(weights.ravel())
    exact = Enumeration(h.model(1.0))
    places = exact.spins if max(sizes) > 2 else (exact.spins + 1) // 2
    assert exact.probability == pytest.approx(weights[tuple(places.T)] / weights.sum())


def test_gibbs_samples_mixed_sizes():
    sizes = (2, 4, 3, 3)
    h = read(uai(sizes, random_factors(sizes, SCOPES, zeros=0)), None)
    samples = bmexplore.sample(h, algorithm="gibbs", seed=1, jobs=1, steps=5000, states=True)
    assert samples.states.max(axis=(0, 1)).tolist() == [1, 3, 2, 2]
    exact = Enumeration(h.model(1.0))
    assert samples.table["status"][0] == "ok"
    assert_close(samples.table.iloc[0], "energy", exact.probability @ exact.energy)


@pytest.mark.parametrize("n_values", [2, 3])
def test_tables_give_cells_and_a_piece_to_enumerate(n_values):
    table = 1 - np.diag(np.arange(n_values) > 0)
    h = read(uai([n_values] * 36, [(link, table) for link in square_links(6)]), None)
    assert len(h.model(1.0).cells["square"]) == 36
    piece = h.piece().model(1.0)
    assert piece.n_values == n_values and piece.has_forbidden_states
    assert 1000 < len(Enumeration(piece).spins) <= 2**12
    assert "square" in piece.cells


def test_a_zero_that_moves_changes_the_fingerprint():
    def fingerprint(table):
        model = read(uai([2, 2], [((0, 1), table)]), None).model(1.0)
        return model_fingerprint(model, with_cells=True)

    assert fingerprint([1, 1, 1, 0]).change_since(fingerprint([0, 1, 1, 1]))
    assert not fingerprint([1, 1, 1, 0]).change_since(fingerprint([1, 1, 1, 0]))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("MARKOV 1 0 0", "has 0 values"),
        ("MARKOV 1 2 1 1 0 2 0 0", "factor 0 is all zero, so the model has no allowed state"),
        ("MARKOV 1 2 1 0 1 0", "no allowed state"),
        ("MARKOV 1 3 1 1 0 3 1 inf 1", "finite numbers"),
        ("MARKOV 1 3 1 1 0 3 1 nan 1", "finite numbers"),
        ("MARKOV 2 3 2 1 2 0 1 4 1 1 1 1", "but should have 6"),
        ("MARKOV 5 16 2 2 2 2 1 5 0 1 2 3 4", "1,048,576 entries.*limit is 65,536"),
    ],
)
def test_a_wrong_file_is_refused_by_its_cause(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, None)


def test_too_many_large_tables_are_refused_before_they_are_made():
    factors = [((1, 2, 3, 4), np.full(16, 1.0 + number)) for number in range(1100)]
    with pytest.raises(InputError, match="table entries in all"):
        read(uai([16, 2, 2, 2, 2], factors), None)
