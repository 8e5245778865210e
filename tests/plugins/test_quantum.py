"""The quantum models, their estimators and the loop algorithm."""

import numpy as np
import pytest
from scipy.special import softmax

import bmexplore as bm
from bmexplore.model.family import build_model
from bmexplore.model.model import log_weights, table_energies
from bmexplore.sampling.measurement import AVERAGES
from bmexplore.sampling.observables import Observables
from bmexplore.updates.machine_rule import machines_of
from bmexplore_plugins.quantum.loop import Loop
from helpers import (
    REGISTRY,
    assert_close,
    assert_exact,
    distribution,
    model_of,
    move_of,
    one_row,
    small_model,
)
from trotter_product import ising_averages, xxz_averages, z_spins

EXACT = {"xxz": xxz_averages, "transverse-ising": ising_averages}


def xxz(L, lattice, J, Delta, beta, slices):
    return "xxz", dict(L=L, lattice=lattice, J=J, Delta=Delta, beta=beta, slices=slices)


def ising(L, lattice, J, Gamma, beta, slices):
    return "transverse-ising", dict(
        L=L, lattice=lattice, J=J, Gamma=Gamma, beta=beta, slices=slices
    )


def test_the_trotter_products_have_the_known_energies_of_rings_of_eight():
    cases = [xxz(8, "chain", 1, 1, 2, 16), ising(8, "chain", 1, 1, 2, 32)]
    for (name, values), energy in zip(cases, [-0.343860, -1.258847], strict=True):
        assert EXACT[name](**values)["energy"] == pytest.approx(energy, abs=1e-6)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        xxz(4, "chain", 1.3, 0.6, 1.1, 2),
        xxz(4, "chain", -1.0, 2.0, 0.9, 2),
        xxz(3, "chain", -0.8, -0.5, 1.5, 2),
        xxz(2, "square", 1.0, 1.5, 0.7, 1),
        ising(4, "chain", 0.7, 1.2, 1.3, 4),
        ising(5, "chain", -1.0, -0.6, 1.0, 3),
        ising(2, "square", -0.5, 1.0, 0.8, 3),
        pytest.param(*ising(3, "triangular", -1.0, 0.8, 0.9, 2), marks=pytest.mark.slow),
    ],
)
def test_every_estimator_gives_the_trotter_product_when_summed_over_all_states(name, values):
    # L = 2 is smaller than a user may ask for.
    model = build_model(REGISTRY.find("model", name).model_construct(**values))
    states = z_spins(model.n_spins).astype(np.int8)
    probability = softmax(log_weights(model, states))
    observables = Observables(model)
    series = observables.measure(states[None, probability > 0])
    found = {}
    for average in observables.definitions.averages:
        means = [probability[probability > 0] @ each for each in average.inputs(series)]
        found[average.name] = average.function(*means)
    assert found == pytest.approx(EXACT[name](**values), rel=2e-5)


@pytest.mark.parametrize(
    ("case", "algorithm"),
    [
        (xxz(8, "chain", 1, 1, 2, 16), "loop"),
        (ising(8, "chain", 1, 1, 2, 32), "swendsen-wang"),
        *(
            pytest.param(case, algorithm, marks=pytest.mark.slow)
            for case, algorithm in [
                (xxz(8, "chain", 1, 0, 2, 16), "loop"),
                (xxz(8, "chain", 1, 2, 2, 16), "loop"),
                (xxz(6, "chain", 1, -1.5, 3, 6), "loop:flip=one"),
                (xxz(7, "chain", -1, 0.5, 4, 8), "loop"),
                (xxz(3, "square", -1, 0.3, 1.5, 3), "loop"),
                (ising(3, "square", 1, 3, 1, 8), "wolff"),
                (ising(3, "triangular", -1, 1.5, 1, 6), "cell-graph:member=prism"),
            ]
        ),
    ],
)
def test_a_run_agrees_with_the_trotter_product(case, algorithm):
    name, values = case
    row = one_row(name, values, algorithm, steps=20_000)
    assert row.status == "ok"
    assert row.dtau == values["beta"] / values["slices"]
    exact = EXACT[name](**values)
    for column, value in exact.items():
        assert_close(row, column, value)
    assert row[[each for each in AVERAGES if each not in exact]].isna().all()
    # The errors are small enough to tell a temperature that is 10% off.
    colder = EXACT[name](**values | {"beta": 1.1 * values["beta"]})
    assert max(abs(row[each] - colder[each]) / row[f"{each}_err"] for each in exact) > 5


@pytest.mark.parametrize("delta", [-2.0, -1.0, -0.4, 0.0, 0.7, 1.0, 1.5, 4.0])
def test_the_graphs_of_loop_have_the_published_probabilities(delta):
    time_step = 0.25
    model = model_of("xxz", L=4, lattice="chain", Delta=delta, beta=4 * time_step, slices=4)
    parallel = np.exp(-time_step * delta / 4)
    straight, hop = np.array([np.cosh(time_step / 2), np.sinh(time_step / 2)]) / parallel
    # The weights of the breakups, with the least freezing (Evertz, Lana and Marcu, 1993).
    if delta > 1:
        vertical, horizontal, diagonal = parallel, hop, 0
    elif delta < -1:
        vertical, horizontal, diagonal = straight, 0, hop
    else:
        half = (parallel + straight + hop) / 2
        vertical, horizontal, diagonal = half - hop, half - parallel, half - straight
    pairs = {"v": ((0, 3), (1, 2)), "h": ((0, 1), (2, 3)), "d": ((0, 2), (1, 3))}
    breakups = {"v": vertical, "h": horizontal, "d": diagonal}
    # Bit i of a state is set where the spin at position i is down.
    states = {0b0000: (parallel, "vd"), 0b0110: (straight, "vh"), 0b1010: (hop, "hd")}

    (rule,) = Loop().moves(model)
    (machine,) = machines_of(rule, model)
    (units,) = machine.unit_groups
    assert machine.runtime_terms == []
    for state, (weight, names) in states.items():
        expected = {pairs[name]: breakups[name] / weight for name in names}
        expected[((0, 1, 2, 3),)] = 1 - sum(expected.values())
        for each in (state, state ^ 0b1111):
            graphs = [outcome.ties.free for outcome in units.outcomes]
            found = dict(zip(graphs, units.probabilities[0, each], strict=True))
            for graph in found | expected:
                assert found.get(graph, 0) == pytest.approx(expected.get(graph, 0), abs=1e-9)


@pytest.mark.parametrize(
    ("algorithm", "values"),
    [
        ("loop", {"lattice": "chain", "Delta": 0.5}),
        pytest.param("loop", {"lattice": "square", "Delta": 2}, marks=pytest.mark.slow),
        pytest.param("loop:flip=one", {"lattice": "chain", "J": -1}, marks=pytest.mark.slow),
    ],
)
def test_loop_keeps_the_exact_distribution(algorithm, values):
    model = small_model("xxz", beta=4, slices=8, **values)
    move = assert_exact(algorithm, model)
    wrong = small_model("xxz", beta=4.4, slices=8, **values)
    assert not distribution(move, wrong).passed


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "lattice", "algorithm"),
    [
        *(("xxz", lattice, "loop") for lattice in ("chain", "square")),
        *(("transverse-ising", each, "swendsen-wang") for each in ("chain", "honeycomb", "cubic")),
    ],
)
def test_verify_passes_on_a_cold_model(name, lattice, algorithm):
    table = bm.verify(name, {"lattice": lattice, "beta": 8}, [algorithm], seed=1, jobs=1)
    assert set(table.status) == {"passed"}


@pytest.mark.slow
@pytest.mark.parametrize(("delta", "ergodicity"), [(-1, "failed"), (0, "passed")])
def test_verify_keeps_a_ring_odd(delta, ergodicity):
    values = {"lattice": "chain", "L": 7, "J": -1, "Delta": delta, "beta": 2}
    table = bm.verify("xxz", values, ["loop"], seed=1, jobs=1)
    assert list(table.status) == ["passed", "passed", ergodicity]


def test_loop_says_why_it_does_not_apply():
    for name, values in [("ising", {}), ("transverse-ising", {"T": 1}), ("potts", {})]:
        with pytest.raises(bm.NotApplicable, match="let no world line end"):
            Loop().moves(small_model(name, **values))


@pytest.mark.parametrize(
    ("size", "lattice"), [(4, "chain"), (5, "chain"), (3, "square"), (4, "square")]
)
def test_the_starts_are_allowed_and_lie_in_many_sectors(size, lattice):
    model = model_of("xxz", L=size, lattice=lattice, J=-1, beta=1, slices=3)
    rng = np.random.default_rng(1)
    starts = np.array([model.draw_start(rng) for _ in range(200)])
    assert np.isfinite(table_energies(model, starts)).all()
    assert len(set(starts.sum(axis=1))) >= size
    series = Observables(model).measure(starts[None])
    windings = [values for name, values in series.items() if name.startswith("winding")]
    assert [set(each) for each in windings] == [{0, 1}] * (2 if lattice == "square" else 1)


class _KeepingMove(bm.Move):
    """Loop steps, undone if they change a sum of terms. That is exact, but not ergodic."""

    def __init__(self, loop, terms):
        self.loop, self.terms = loop, terms

    def start(self, rng):
        return self.loop.start(rng)

    def advance(self, state, spins, steps):
        sites, couplings = self.terms.sites[:, 0], self.terms.couplings
        for _ in range(steps):
            before = spins.copy()
            self.loop.advance(state, spins, 1)
            if couplings @ spins[sites] != couplings @ before[sites]:
                spins[:] = before
        return bm.Work(sweeps=steps)


class Keeping(bm.UpdateRule):
    """Loop steps that keep the winding number or the magnetisation."""

    name = "keeping"
    honours_forbidden_states = True
    kept: str

    def build(self, model):
        every_spin = bm.Terms(np.arange(model.n_spins)[:, None], 1.0)
        terms = model.estimators.sums.get(self.kept, every_spin)
        return _KeepingMove(move_of("loop", model), terms)


@pytest.mark.slow
@pytest.mark.parametrize("kept", ["winding_x", "magnetization"])
def test_an_update_that_keeps_a_sector_is_not_ok_even_if_all_chains_share_it(kept):
    values = {"L": 4, "lattice": "chain", "Delta": 0, "beta": 2, "slices": 4}
    neel = np.repeat([1, -1, 1, -1], 8)
    for initial in (None, neel):
        algorithm = bm.Algorithm([Keeping(kept=kept)])
        samples = bm.sample("xxz", values, algorithm, steps=6000, initial=initial, seed=1, jobs=1)
        assert samples.table.status[0] != "ok"


@pytest.mark.slow
@pytest.mark.parametrize(("beta", "constant"), [(0.02, "spin_stiffness"), (24, "susceptibility")])
def test_a_sector_that_is_merely_improbable_does_not_spoil_a_run(beta, constant):
    row = one_row("xxz", {"L": 6, "lattice": "chain", "beta": beta}, "loop", steps=5000)
    assert (row.status, row[constant]) == ("ok", 0)


def test_an_energy_that_rests_on_unseen_flips_is_left_out():
    """The hot XY ring has E/N = −β/8, of which a run without hops would report a quarter."""
    ring = {"L": 8, "lattice": "chain"}
    hot = one_row("xxz", ring | {"Delta": 0, "T": 1e4}, "loop", steps=3000)
    assert np.isnan(hot.energy) and "energy is left out, as it depends on rare flips" in hot.note
    weak = ring | {"Gamma": 1e-5, "beta": 0.5}
    assert_close(
        one_row("transverse-ising", weak, "swendsen-wang", steps=3000), "energy", -0.465649
    )


def test_a_polarised_ground_state_needs_no_flips():
    row = one_row("xxz", {"L": 6, "lattice": "chain", "Delta": -3, "beta": 16}, "loop", steps=100)
    assert (row.energy, row.binder) == pytest.approx((-0.75, 1))
    assert np.isnan(row.binder_err)


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("xxz", {"lattice": "chain", "L": 7}, "sign problem"),
        ("xxz", {"L": 5}, "sign problem"),
        ("xxz", {"lattice": "triangular"}, "sign problem"),
        ("xxz", {"lattice": "cubic"}, "chain or square"),
        ("xxz", {"J": 0}, "should not be zero"),
        ("xxz", {"slices": 0}, "slices = 0"),
        ("xxz", {"T": 1e-30}, "past the limit"),
        ("transverse-ising", {"Gamma": 0}, "use the model ising"),
        ("transverse-ising", {"slices": 1}, "slices = 1"),
        ("transverse-ising", {"slices": 10**9}, "past the limit"),
    ],
)
def test_bad_parameters_are_refused(name, values, message):
    with pytest.raises(bm.InputError, match=message):
        model_of(name, **{"T": 1} | values)


def test_the_default_of_slices_follows_the_largest_coupling():
    assert REGISTRY.model("xxz", {"beta": 2, "lattice": "chain"}).slices == 16
    assert REGISTRY.model("xxz", {"T": 1 / 3, "J": -2, "Delta": -1.5}).slices == 144
    assert REGISTRY.model("transverse-ising", {"beta": 2, "Gamma": 3}).slices == 96
    assert REGISTRY.model("transverse-ising", {"T": 100}).slices == 4


@pytest.mark.parametrize(
    ("name", "algorithm"), [("xxz", "loop"), ("transverse-ising", "swendsen-wang")]
)
def test_a_sampler_keeps_its_slices_when_it_is_cooled_and_saved(name, algorithm):
    values = {"L": 6, "lattice": "chain", "beta": 1}
    sampler = bm.Sampler(name, values, algorithm, seed=1, jobs=1)
    slices = sampler.sample(20).table.slices[0]
    sampler.update({"T": 0.5})
    sampler.advance(200)
    sampler.save("run.npz")
    samples = sampler.sample(5000)
    assert bm.Sampler.load("run.npz", jobs=1).sample(5000).series.equals(samples.series)
    row = samples.table.iloc[0]
    assert (row.slices, row.dtau) == (slices, 2 / slices)
    assert_close(row, "energy", EXACT[name](6, "chain", 1, 1, 2, slices)["energy"])


@pytest.mark.slow
def test_workers_give_the_same_rows():
    values = {"L": 4, "beta": 1, "slices": [4, 8]}
    one, two = (bm.compare("xxz", values, ["loop"], steps=200, seed=1, jobs=n) for n in (1, 2))
    columns = ["dtau", "energy", "spin_stiffness"]
    assert one[columns].equals(two[columns])


@pytest.mark.slow
def test_a_search_without_loop_finds_it_and_reports_the_quantum_averages(quick_search):
    values = {"L": 8, "lattice": "chain", "beta": 2, "slices": 8}
    result = bm.search("xxz", values, trials=12, without=["loop"], out="study", seed=1, jobs=1)
    best = result.comparison.iloc[0]
    assert "loop" not in set(result.comparison.algorithm)
    assert best.tau < 1.2 * one_row("xxz", values, "loop", steps=20_000).tau
    assert_close(best, "energy", xxz_averages(J=1, Delta=1, **values)["energy"])
    page = (result.folder / "report.html").read_text(encoding="utf-8")
    assert "dtau = 0.25" in page and "spin_stiffness" in page
