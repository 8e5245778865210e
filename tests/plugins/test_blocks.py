"""The block heat bath, and clusters with colour classes held."""

import dataclasses
import itertools
import math

import numpy as np
import pytest
from scipy.stats import chisquare

import bmexplore
from bmexplore import (
    CompositeMove,
    InputError,
    Lattice,
    Model,
    NotApplicable,
    Sampler,
    Tables,
    Terms,
)
from bmexplore.sampling.checks import check_ergodicity
from bmexplore.sampling.exact import Enumeration
from bmexplore_plugins.blocks.factors import factors_of
from bmexplore_plugins.blocks.move import BlockMove
from bmexplore_plugins.blocks.rule import BlockHeatBath
from bmexplore_plugins.held.cells import cases_of, solve
from bmexplore_plugins.held.rule import HeldClusters
from bmexplore_plugins.tempering.rules import ParallelTempering
from helpers import assert_close, distribution, model_of, move_of, one_row, small_model
from transfer_matrix import OpenGlass

BAXTER_WU_TC = 2 / math.log(1 + math.sqrt(2))


def baxter_wu(size, T=BAXTER_WU_TC, is_open=False):
    triangles = Lattice(size).place([(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)])
    if is_open:
        spans = [np.ptp(axis, axis=1) for axis in divmod(triangles, size)]
        triangles = triangles[np.maximum(*spans) == 1]
    return Model(size**2, 1 / T, {"triangle": Terms(triangles, 1.0)})


def disguised(model):
    """The same model with shuffled sites in a random gauge, as a file would give it."""
    rng = np.random.default_rng(2)
    new_site = rng.permutation(model.n_spins)
    gauge = rng.choice([-1, 1], model.n_spins)
    terms = {}
    for name, each in model.terms.items():
        rows = rng.permutation(len(each.sites))
        couplings = each.couplings * gauge[each.sites].prod(axis=1)
        terms[name] = Terms(new_site[each.sites[rows]], couplings[rows])
    return Model(model.n_spins, model.beta, terms, order="overlap")


def with_signs_and_field(model):
    triangles = model.terms["triangle"].sites
    signs = np.random.default_rng(1).choice([-1.0, 1.0], len(triangles))
    field = Terms(np.arange(model.n_spins)[:, None], 0.3)
    return dataclasses.replace(model, terms={"triangle": Terms(triangles, signs), "field": field})


def of_many_orders(orders):
    """Random terms on 11 sites, with a zero coupling, a term given twice and a site in no term."""
    rng = np.random.default_rng(3)
    terms = {}
    for order in orders:
        sites = [rng.choice(11, order, replace=False) for _ in range(5 if order < 5 else 2)]
        terms[f"order-{order}"] = Terms(sites, np.arange(len(sites)) * (-0.25) ** (order % 2) / 3)
    terms["again"] = Terms(terms["order-3"].sites[:2], 0.7)
    return Model(12, 1.0, terms)


def states_of(move, n_spins, steps):
    out = np.empty((steps, n_spins), np.int8)
    move.record(move.start(np.random.default_rng(1)), np.ones(n_spins, np.int8), 1, out)
    return out


MODELS = {
    "even": lambda: model_of("edwards-anderson", L=4, T=1.5, couplings="gaussian"),
    "odd": lambda: model_of("ising", L=3, T=2, J=-1, h=0.4),
    "open": lambda: OpenGlass.random(4).model(1.5),
    "cubic": lambda: small_model("ising", lattice="cubic"),
    "j1-j2": lambda: model_of("j1-j2", L=4, J2=-0.5, T=1.5),
    "plaquette": lambda: model_of("plaquette-ising", L=4, K=-0.6, T=3),
    "high-orders": lambda: of_many_orders([1, 2, 3, 4, 10]),
    "low-orders": lambda: of_many_orders([1, 2, 3, 4]),
    "baxter-wu-odd": lambda: disguised(baxter_wu(3, T=3.5)),
    "baxter-wu-even": lambda: baxter_wu(4, T=3),
    "baxter-wu-open": lambda: baxter_wu(4, T=2, is_open=True),
    "baxter-wu-signs": lambda: with_signs_and_field(baxter_wu(4, T=2, is_open=True)),
}
QUICK_CASES = [
    ("block-gibbs:width=5", "even"),
    ("block-gibbs:width=4", "high-orders"),
    ("held-clusters", "baxter-wu-odd"),
    ("held-clusters", "low-orders"),
]
SLOW_CASES = [
    *itertools.product(["block-gibbs:width=1", "block-gibbs:width=3", "block-gibbs"], MODELS),
    ("block-gibbs:width=16", "high-orders"),
    *itertools.product(
        ["held-clusters", "held-clusters:contrary=0.5,exponent=1", "held-clusters:graphs=false"],
        ["plaquette", "high-orders", "baxter-wu-even", "baxter-wu-open", "baxter-wu-signs"],
    ),
    ("held-clusters:graphs=false", "baxter-wu-odd"),
]


@pytest.mark.parametrize(
    ("algorithm", "name"),
    QUICK_CASES + [pytest.param(*case, marks=pytest.mark.slow) for case in SLOW_CASES],
)
def test_keeps_the_exact_distribution(algorithm, name):
    model = MODELS[name]()
    check = distribution(move_of(algorithm, model), model)
    assert check.passed, check.detail


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "name"),
    [
        *(("block-gibbs:width=3", name) for name in ("even", "odd", "open", "high-orders")),
        *(("held-clusters", name) for name in MODELS if name.startswith(("baxter", "low"))),
    ],
)
def test_is_ergodic(algorithm, name):
    model = MODELS[name]()
    exact = Enumeration(model)
    check = check_ergodicity(move_of(algorithm, model), exact, np.random.default_rng(1))
    assert check.passed, check.detail


@pytest.mark.parametrize(("algorithm", "name"), [QUICK_CASES[0], QUICK_CASES[2]])
def test_couplings_that_are_three_percent_off_are_noticed(algorithm, name):
    model = MODELS[name]()
    wrong = move_of(algorithm, dataclasses.replace(model, beta=1.03 * model.beta))
    assert not distribution(wrong, model).passed


@pytest.mark.slow
@pytest.mark.parametrize("T", [0.01, 1e-5])
def test_blocks_keep_the_ground_states_equally_likely_when_weights_underflow(T):
    model = model_of("fully-frustrated", L=4, T=T)
    move = move_of("block-gibbs:width=4", model)
    check = distribution(move, model)
    assert check.passed, check.detail
    assert len(np.unique(states_of(move, 16, 200), axis=0)) > 50


@pytest.mark.slow
@pytest.mark.parametrize("T", [1000, 0.3, 0.03, 0.01])
def test_the_fast_sum_draws_the_same_spins_as_the_sum_in_logarithms(T):
    """The strips are so long that their tables would overflow when hot, and underflow when cold."""
    links = [(site, site + step) for site in range(1996) for step in (1, 4)]
    couplings = np.random.default_rng(1).standard_normal(len(links))
    scopes, weights = factors_of(Model(2000, 1 / T, {"link": Terms(links, couplings)}))
    always_in_logs = weights._replace(least=np.zeros_like(weights.least))
    fast, slow = (BlockMove(2000, scopes, each, 5) for each in (weights, always_in_logs))
    assert np.array_equal(states_of(fast, 2000, 5), states_of(slow, 2000, 5))


@pytest.mark.parametrize("in_logs", [False, True])
def test_blocks_draw_from_tables_with_zeros(in_logs):
    squares = Lattice(3).place([(0, 0), (1, 0), (1, 1), (0, 1)]).astype(np.int64)
    codes = 2 ** np.arange(4)
    tables = 0.3 * np.random.default_rng(1).standard_normal((9, 16))
    tables[:, [3, 5, 15]] = -np.inf
    # The first site is the lowest bit of `tables`, which is set if the spin is down.
    energies = -tables[:, ::-1].reshape(9, 2, 2, 2, 2).transpose(0, 4, 3, 2, 1)
    scopes, weights = factors_of(Model(9, 1.0, {}, tables={"square": Tables(squares, energies)}))
    if in_logs:
        weights.least[:] = 0
    is_down = np.arange(512)[:, None] >> np.arange(9) & 1
    exact = np.exp(tables[np.arange(9), is_down[:, squares] @ codes].sum(axis=1))

    states = states_of(BlockMove(9, scopes, weights, 4), 9, 50_000)[::10]
    counts = np.bincount((states < 0) @ 2 ** np.arange(9), minlength=512)
    assert counts[exact == 0].sum() == 0
    due = exact[exact > 0] * len(states) / exact.sum()
    assert chisquare(counts[exact > 0], due).pvalue > 1e-4


def test_wide_strips_are_found_in_a_shuffled_lattice():
    """Strips along an axis would hold at most 4 × 11 of these 144 sites."""
    model = disguised(model_of("edwards-anderson", L=12, T=1))
    plan = BlockHeatBath(width=4).build(model).plan
    largest = np.maximum.reduceat(np.diff(plan.block_starts), plan.partition_starts[:-1])
    assert np.median(largest) > 80
    assert plan.stages["after"].max() < 2**4
    each_partition = np.sort(plan.stages["site"].reshape(-1, 144))
    assert (each_partition == np.arange(144)).all()


@pytest.mark.parametrize("name", ["odd", "even", "open", "signs"])
def test_the_models_that_are_enumerated_have_cells(name):
    assert len(HeldClusters().build(MODELS[f"baxter-wu-{name}"]()).packing.cells.cells) > 0


def test_hexagons_pack_a_shuffled_lattice_and_their_graphs_are_in_detailed_balance():
    model = disguised(baxter_wu(12))
    packing = HeldClusters().build(model).packing
    assert packing.cells.is_taken.mean() > 0.6
    (kind,) = packing.kinds
    leaders, probabilities = solve(kind, model.beta, 2.0)
    assert np.allclose(probabilities.sum(axis=1), 1)
    assert (probabilities[:, 1:-1] > 0).any()

    # The flip of any group must keep the product of the weight and the graph's probability.
    cases = cases_of(kind)
    joint = probabilities * np.exp(2 * model.beta * cases.sum(axis=1))[:, None]
    for graph, leader_of in enumerate(leaders):
        for group in set(leader_of):
            is_cut = [(leader_of[b.first] == group) != (leader_of[b.second] == group) for b in kind]
            flipped = np.ravel_multi_index(np.where(is_cut, 2 - cases, cases).T, [3] * 6)
            assert np.allclose(joint[flipped, graph], joint[:, graph], rtol=1e-9, atol=1e-9)


def test_bonds_stand_in_for_cell_graphs_if_the_couplings_are_all_different():
    triangles = baxter_wu(6).terms["triangle"].sites
    model = Model(36, 0.5, {"triangle": Terms(triangles, np.linspace(1, 2, len(triangles)))})
    assert "more than 4,000 cases" in HeldClusters().build(model).note
    assert "cell graphs" not in HeldClusters().describe(model)


def test_graph_probabilities_gives_a_link_its_bond_and_refuses_other_weights():
    leaders, probabilities = bmexplore.graph_probabilities([[1, -1, -1, 1], [-1, 1, 1, -1]])
    assert leaders.tolist() == [[0, 1], [0, 0]]
    assert np.allclose(probabilities, [[math.exp(-2), 1 - math.exp(-2)], [1, 0]])
    for wrong, reason in [([[0, 1, 0]], "shaped"), ([[1, 0, 0, 0]], "flip of all")]:
        with pytest.raises(InputError, match=reason):
            bmexplore.graph_probabilities(wrong)


def test_temperatures_share_one_structure():
    cold, hot = baxter_wu(3, T=1), baxter_wu(3, T=2)
    assert BlockHeatBath().build(cold).plan is BlockHeatBath().build(hot).plan
    assert HeldClusters().build(cold).structure is HeldClusters().build(hot).structure


@pytest.mark.parametrize(("algorithm", "sweeps"), [("block-gibbs", 1), ("held-clusters", 2)])
def test_the_sites_that_are_drawn_count_as_the_work(algorithm, sweeps):
    move = move_of(algorithm, baxter_wu(3))
    work = move.advance(move.start(np.random.default_rng(1)), np.ones(9, np.int8), 7)
    assert (move.sweeps_per_step, work.sweeps) == (sweeps, 7 * sweeps)
    assert move.sweep_price > 0


@pytest.mark.parametrize("algorithm", ["block-gibbs", "held-clusters"])
def test_a_clamped_sampler_changes_temperature_and_resumes_bit_for_bit(algorithm):
    model = baxter_wu(3, T=3.5)
    sampler = Sampler(baxter_wu(3, T=9), algorithm=algorithm, chains=2, seed=1, clamp={0: -1})
    sampler.advance(10)
    sampler.update(target=model)
    sampler.save("run.npz")
    resumed = Sampler.load("run.npz", target=model)
    one, other = (each.sample(2000, states=True) for each in (sampler, resumed))
    assert np.array_equal(one.states, other.states)
    exact = Enumeration(model)
    is_allowed = exact.spins[:, 0] == -1
    energy = np.average(exact.energy, weights=exact.probability * is_allowed)
    assert_close(one.table.iloc[0], "energy", energy)


@pytest.mark.slow
def test_both_moves_run_in_a_schedule():
    model = MODELS["baxter-wu-even"]()
    move = move_of([BlockHeatBath(width=3), HeldClusters()], model)
    assert isinstance(move, CompositeMove)
    check = distribution(move, model, replicas=10_000)
    assert check.passed, check.detail


@pytest.mark.slow
@pytest.mark.parametrize("rule", [BlockHeatBath(width=3), HeldClusters()])
def test_either_move_is_exact_inside_parallel_tempering(rule):
    model = baxter_wu(3, T=3)
    tempering = bmexplore.Algorithm([ParallelTempering(moves=[rule], temperatures=[3, 4, 6])])
    row = one_row(model, None, tempering, steps=5000)
    exact = Enumeration(model)
    assert row["status"] == "ok"
    assert_close(row, "energy", exact.probability @ exact.energy)


def test_what_does_not_apply_is_refused_with_the_reason():
    opaque = dataclasses.replace(baxter_wu(3), log_weight=lambda spins: 0.0)
    huge = Model(2**17 + 1, 1.0, {"link": Terms([[0, 1]], 1.0)})
    wide = Model(13, 1.0, {"term": Terms([range(13)], 1.0)})
    for algorithm, model, reason in [
        ("block-gibbs", opaque, "opaque"),
        ("block-gibbs", huge, "up to 131,072 spins"),
        ("held-clusters", opaque, "opaque"),
        ("held-clusters", MODELS["even"](), "three or more spins"),
        ("held-clusters", wide, "13 colour classes; the limit is 12"),
    ]:
        with pytest.raises(NotApplicable, match=reason):
            move_of(algorithm, model)
    with pytest.raises(InputError, match=r"width = .*17.*16"):
        move_of("block-gibbs:width=17", baxter_wu(3))


@pytest.mark.parametrize("algorithm", ["block-gibbs", "held-clusters"])
def test_wrong_spins_are_refused(algorithm):
    move = move_of(algorithm, baxter_wu(3))
    state = move.start(np.random.default_rng(1))
    for spins in (np.ones(9), np.ones(8, np.int8), np.zeros(9, np.int8)):
        with pytest.raises(InputError, match="spins must"):
            move.advance(state, spins, 1)


def test_the_rules_say_where_they_joins_search():
    all_pairs = Terms(list(itertools.combinations(range(30), 2)), -1.0)
    for model, for_blocks, for_held in [
        (MODELS["even"](), True, False),
        (model_of("ising", L=4, T=2, J=-1, h=0.4), True, False),
        (disguised(model_of("ising", L=4, T=2, h=0.4)), False, False),
        (model_of("plaquette-ising", L=4), False, False),
        (Model(30, 1.0, {"link": all_pairs}), False, False),
        (baxter_wu(6), True, True),
        (model_of("edwards-anderson", T=1, L=16), True, False),
        (model_of("edwards-anderson", T=1.1, lattice="cubic"), False, False),
    ]:
        assert BlockHeatBath.joins_search(model) == for_blocks
        assert HeldClusters.joins_search(model) == for_held


@pytest.mark.slow
@pytest.mark.parametrize(("couplings", "T"), [("bimodal", 1.0), ("gaussian", 0.3)])
def test_blocks_give_the_exact_energy_of_an_open_glass(couplings, T):
    glass = OpenGlass.random(16, couplings)
    row = one_row(disguised(glass.model(T)), None, "block-gibbs", steps=8000)
    assert row["status"] == "ok"
    assert_close(row, "energy", glass.energy(T))
    # The run is precise enough to notice a temperature that is 2% off.
    assert abs(row["energy"] - glass.energy(1.02 * T)) > 4 * row["energy_err"]


@pytest.mark.slow
def test_held_clusters_mix_the_baxter_wu_model_from_its_terms_alone():
    row = one_row(disguised(baxter_wu(24)), None, "held-clusters", steps=25_000)
    assert row["status"] == "ok"
    assert row["tau"] < 30


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", ["block-gibbs", "held-clusters"])
def test_the_number_of_threads_changes_nothing(algorithm):
    model = baxter_wu(9)
    one, other = (
        bmexplore.sample(model, None, algorithm, steps=2000, seed=1, jobs=jobs) for jobs in (1, 2)
    )
    assert one.series.equals(other.series)
