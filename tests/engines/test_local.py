"""The general engine's local sweeps: site by site with kept fields, and block by block."""

import dataclasses
import itertools

import numpy as np
import pytest

from bmexplore import Hamiltonian, Model, Sampler, Terms, local_sweep
from bmexplore.engines.choice import polynomial_sums
from bmexplore.engines.general.kernel_flips import DOUBT, fill_allowances
from bmexplore.engines.general.local import BlockSweep, SiteSweep
from bmexplore.engines.tasks import LocalSweepTask
from bmexplore.kernels.jit import kernel
from bmexplore.model.model import negative_energy
from helpers import distribution, model_of, preferring

ROUTES = {
    "lists": lambda task: SiteSweep(task, as_matrix=False),
    "matrix": lambda task: SiteSweep(task, as_matrix=True),
    "blocks": BlockSweep,
}
on_each_route = pytest.mark.parametrize("route", ROUTES)
by_both_methods = pytest.mark.parametrize("heat_bath", [False, True])


def sweep(route, model, heat_bath=False):
    return ROUTES[route](LocalSweepTask(model, heat_bath))


def random_model(n_spins, terms_by_order, beta=1.0):
    """Gaussian couplings on random sites, so that the sites have unequal numbers of terms."""
    rng = np.random.default_rng(0)
    terms = {(site,): 0.3 * rng.normal() for site in range(n_spins)}
    for order, count in terms_by_order.items():
        for _ in range(count):
            sites = sorted(rng.choice(n_spins, order, replace=False).tolist())
            terms[tuple(sites)] = rng.normal()
    return Hamiltonian.from_terms(terms, "physics").model(beta)


def all_pairs(n_spins, beta=1.0):
    rng = np.random.default_rng(0)
    pairs = itertools.combinations(range(n_spins), 2)
    terms = {pair: rng.normal() / np.sqrt(n_spins) for pair in pairs}
    return Hamiltonian.from_terms(terms, "physics").model(beta)


MIXED = random_model(700, {2: 900, 3: 200, 4: 100})


@pytest.mark.slow
@on_each_route
@by_both_methods
def test_a_sweep_keeps_the_exact_distribution_and_a_warmer_one_does_not(route, heat_bath):
    terms_by_order = {2: 7, 3: 2, 4: 1}
    model = random_model(8, terms_by_order, beta=0.6)
    check = distribution(sweep(route, model, heat_bath), model)
    assert check.passed, check.detail
    warmer = random_model(8, terms_by_order, beta=0.57)
    assert not distribution(sweep(route, warmer, heat_bath), model).passed


@on_each_route
@pytest.mark.parametrize("model", [MIXED, all_pairs(70)], ids=["mixed", "too-many-colours"])
def test_a_cold_sweep_flips_just_the_spins_that_lower_the_energy(route, model):
    """This follows every term through the tables of a model that is too large to enumerate."""
    polynomial = negative_energy(model)
    move = sweep(route, dataclasses.replace(model, beta=2e5))
    spins = np.random.default_rng(1).choice(np.int8([-1, 1]), model.n_spins)
    expected = spins.copy()
    for site in move._tables.visits:
        both = np.stack([expected, expected], axis=1)
        both[site, 1] *= -1
        expected = both[:, polynomial.evaluate(both).argmax()].copy()
    flips = (spins != expected).sum()
    work = move.advance(move.start(np.random.default_rng(1)), spins, 1)
    assert np.array_equal(spins, expected)
    assert work.accepted == flips / model.n_spins


def exact_allowances(numbers, heat_bath):
    uniform = (numbers // 2 + 0.5) / 2**31
    return np.log((1 - uniform) / uniform) if heat_bath else -np.log(uniform)


@kernel
def fill(numbers, heat_bath, rough):
    fill_allowances(numbers, heat_bath, len(rough), rough)


@by_both_methods
def test_rough_allowances_are_well_within_the_doubt(heat_bath):
    from_one_end = np.geomspace(1, 2**32, 500_000).astype(np.int64) - 1
    numbers = np.append(from_one_end, 2**32 - 1 - from_one_end).astype(np.uint32)
    rough = np.empty(len(numbers), np.float32)
    fill(numbers, heat_bath, rough)
    assert np.abs(rough - exact_allowances(numbers, heat_bath)).max() < DOUBT / 4


def flips_of_lone_spins(route, heat_bath, costs, numbers):
    """Sweep spins that have no links, with these costs of a flip and these random numbers."""
    sites = np.arange(len(costs))[:, None]
    move = sweep(route, Model(len(costs), 1.0, {"field": Terms(sites, costs / 2)}), heat_bath)
    state = move.start(np.random.default_rng(1))
    state.stream.pool[: len(numbers)] = numbers
    state.stream.used[0] = 0
    spins = np.ones(len(costs), np.int8)
    work = move.advance(state, spins, 1)
    assert heat_bath or work.accepted == np.mean(spins < 0)
    return spins < 0


@on_each_route
@by_both_methods
def test_single_precision_never_decides_a_flip(route, heat_bath):
    rng = np.random.default_rng(1)
    numbers = rng.integers(2**32, size=600)
    excess = rng.choice([-1, 1], 600) * np.geomspace(1e-11, 1e-3, 600)
    costs = exact_allowances(numbers, heat_bath) + excess
    assert np.array_equal(flips_of_lone_spins(route, heat_bath, costs, numbers), excess < 0)


@on_each_route
@by_both_methods
def test_exactly_half_of_the_random_numbers_allow_a_free_flip(route, heat_bath):
    numbers = np.array([0, 2**30, 2**31 - 1, 2**31, 3 * 2**30, 2**32 - 1])
    flips = flips_of_lone_spins(route, heat_bath, np.zeros(6), numbers)
    assert np.array_equal(flips, numbers < 2**31)


@on_each_route
def test_links_that_cancel_leave_a_free_flip_however_cold_the_model(route):
    # Each middle spin lies between two spins that are held up and down.
    terms = {(0,): 100, (1,): -100}
    for middle in range(2, 202):
        terms |= {(0, middle): 0.1, (1, middle): 0.1}
    move = sweep(route, Hamiltonian.from_terms(terms, "physics").model(1e4 / 3))
    out = np.empty((200, 202), np.int8)
    move.record(move.start(np.random.default_rng(1)), np.int8([1, -1] * 101), 1, out)
    flipped = out[1:, 2:] != out[:-1, 2:]
    assert abs(flipped.mean() - 0.5) < 4 * 0.5 / np.sqrt(flipped.size)


@pytest.mark.parametrize("route", ["lists", "matrix"])
def test_kept_fields_never_drift_and_follow_spins_that_a_caller_changes(route):
    move = sweep(route, all_pairs(40))
    state = move.start(np.random.default_rng(1))
    kernel_of_state = move._bind(state)
    kept = kernel_of_state.args[-1]
    spins = np.ones(40, np.int8)
    kernel_of_state(spins, 20_000, spins[None])
    spins[:] = 1
    kernel_of_state(spins, 0, spins[None])
    assert np.array_equal(kept.fields, move._up_fields)


@by_both_methods
def test_a_chain_in_a_batch_goes_the_way_that_it_goes_alone(heat_bath):
    move = sweep("blocks", MIXED, heat_bath)
    start = np.random.default_rng(1).choice(np.int8([-1, 1]), (16, MIXED.n_spins))
    states, twins = ([move.start(np.random.default_rng(n)) for n in range(16)] for _ in range(2))
    spins, out = start.copy(), np.empty((16, 10, MIXED.n_spins), np.int8)
    move.advance_batch(states, spins, 15)
    works = move.record_batch(states, spins, 2, out)
    for chain, twin in enumerate(twins):
        rows = np.empty_like(out[chain])
        move.advance(twin, start[chain], 15)
        assert move.record(twin, start[chain], 2, rows) == works[chain]
        assert np.array_equal(rows, out[chain])
    assert np.array_equal(spins, start)


def test_batched_results_do_not_depend_on_the_jobs():
    def samples(jobs):
        sampler = Sampler(MIXED, {}, "metropolis", chains=19, seed=1, jobs=jobs)
        assert isinstance(sampler._chains.moves[0], BlockSweep)
        sampler.advance(200)
        return sampler.sample(60, thin=2, states=True)

    one, other = samples(1), samples(5)
    assert np.array_equal(one.states, other.states)
    assert one.series.equals(other.series)
    assert one.table["acceptance"][0] == other.table["acceptance"][0]


def test_a_sparse_model_gets_blocks_and_a_dense_one_a_matrix_of_links():
    for temperature in (0.5, 1.5):
        glass = model_of("edwards-anderson", L=32, T=temperature, couplings="gaussian")
        assert isinstance(local_sweep(glass), BlockSweep)
        assert len(local_sweep(all_pairs(100, 1 / temperature))._tables.link_matrix) == 100


def test_matrix_products_measure_the_energy_of_a_dense_model():
    model = random_model(150, {2: 5000, 3: 20})
    states = np.random.default_rng(1).choice(np.int8([-1, 1]), (30, 150))
    by_matrix, term_by_term = (
        polynomial_sums([negative_energy(model)], preferring(engine, model))
        for engine in (None, "general")
    )
    assert type(by_matrix).__name__ == "MatrixSums"
    assert by_matrix(states) == pytest.approx(term_by_term(states), abs=1e-10)
