"""Users' observables and the built-in ones, against exact enumeration."""

import tracemalloc

import numpy as np
import pytest

import bmexplore
from bmexplore import FunctionOfMeans, Hamiltonian, InputError, Observable, Sampler
from bmexplore.reporting.tables import render
from bmexplore.sampling.bins import Bins, jackknife
from bmexplore.sampling.exact import Enumeration
from bmexplore_plugins.observables import XiOverL
from helpers import assert_close, model_of


def row_of(model, observables, algorithm="swendsen-wang", steps=10_000, seed=1):
    options = {"observables": observables, "steps": steps, "seed": seed, "jobs": 1}
    return bmexplore.sample(model, {}, algorithm, **options).table.iloc[0]


def assert_array_close(row, name, exact):
    """With under 20 components, a false alarm at 4.5 errors has a probability of about 1e-4."""
    assert row[name].shape == exact.shape
    assert (np.abs(row[name] - exact) <= 4.5 * row[f"{name}_err"] + 1e-12).all()


def exact_correlations(model):
    exact = Enumeration(model)
    return (exact.spins.T * exact.probability) @ exact.spins


def exact_structure_factor(correlations, size):
    y, x = np.indices((size, size)).reshape(2, -1)
    waves = np.exp(2j * np.pi * (np.outer(y, y) + np.outer(x, x)) / size)
    return (
        np.einsum("ki,ij,kj->k", waves, correlations, waves.conj()).real.reshape(size, size)
        / size**2
    )


@pytest.mark.parametrize(("size", "lattice"), [(4, "square"), (3, "triangular")])
def test_the_built_in_observables_of_a_ferromagnet_are_exact(size, lattice):
    model = model_of("ising", L=size, lattice=lattice, T=4)
    names = ["abs_magnetization", "correlation", "structure_factor", "xi_over_L"]
    row = row_of(model, names)
    exact, correlations = Enumeration(model), exact_correlations(model)
    structure = exact_structure_factor(correlations, size)
    assert row["status"] == "ok"
    assert_close(row, "abs_magnetization", exact.probability @ np.abs(exact.spins.mean(axis=1)))
    assert_array_close(row, "correlation", correlations[0].reshape(size, size))
    assert_array_close(row, "structure_factor", structure)
    momentum = 2 * np.sin(np.pi / size) * (1 if lattice == "square" else 2 / np.sqrt(3))
    xi = np.sqrt(structure[0, 0] / structure[0, 1] - 1) / momentum
    assert_close(row, "xi_over_L", xi / size)
    assert row["xi_over_L_err"] < 0.02 * row["xi_over_L"]


def test_an_antiferromagnet_has_the_correlation_length_of_the_ferromagnet():
    ferro, anti = (row_of(model_of("ising", L=4, J=j, T=4), [XiOverL]) for j in (1, -1))
    error = np.hypot(ferro["xi_over_L_err"], anti["xi_over_L_err"])
    assert abs(ferro["xi_over_L"] - anti["xi_over_L"]) < 4 * error


def test_the_overlap_and_the_correlation_length_of_a_glass_are_exact():
    model = model_of("edwards-anderson", L=3, T=2, couplings="gaussian")
    row = row_of(model, ["signed_overlap", "overlap_histogram", "xi_over_L"], "gibbs", 30_000)
    exact = Enumeration(model)
    equal_sites = (exact.spins.astype(int) @ exact.spins.T + 9) // 2
    weights = np.outer(exact.probability, exact.probability)
    assert_close(row, "signed_overlap", 0)
    assert_array_close(row, "overlap_histogram", np.bincount(equal_sites.ravel(), weights.ravel()))
    structure = exact_structure_factor(exact_correlations(model) ** 2, 3)
    xi = np.sqrt(2 * structure[0, 0] / (structure[0, 1] + structure[1, 0]) - 1) / np.sqrt(3)
    assert_close(row, "xi_over_L", xi / 3)


def test_a_sampler_gains_a_second_replica_for_an_overlap():
    model = model_of("ising", L=3, T=3, h=0.3)
    sampler = Sampler(model, {}, "swendsen-wang", seed=1)
    sampler.advance(100)
    samples = sampler.sample(5000, observables=["signed_overlap", "overlap_histogram:bins=2"])
    exact = Enumeration(model)
    assert_close(
        samples.table.iloc[0], "signed_overlap", np.mean((exact.probability @ exact.spins) ** 2)
    )
    assert samples.table["overlap_histogram"][0][1] == pytest.approx(
        (samples.series["signed_overlap"] > 0).mean()
    )


def test_a_function_gets_the_models_own_values_and_has_a_series():
    hamiltonian = Hamiltonian.from_terms({("a", "b"): -1.0}, "qubo")
    samples = bmexplore.sample(
        hamiltonian,
        {"beta": 2},
        "gibbs",
        observables={"both": lambda x: x[:, 0] * x[:, 1], "each": lambda x: x},
        states=True,
        seed=1,
    )
    assert samples.series["both"].tolist() == samples.states.prod(axis=-1).ravel().tolist()
    assert_close(samples.table.iloc[0], "both", 0.711235)
    chance = (np.exp(2) + 1) / (np.exp(2) + 3)
    assert_array_close(samples.table.iloc[0], "each", np.array([chance, chance]))
    for style in ("table", "csv", "json", "markdown", "latex"):
        assert "each" in render(samples.table, style)


def power_of_m(power):
    return lambda states: states.mean(axis=1) ** power


def test_a_function_of_means_agrees_with_the_built_in_binder_ratio():
    ratio = FunctionOfMeans(lambda m2, m4: m4 / m2**2, [power_of_m(2), power_of_m(4)])
    row = row_of(model_of("ising", L=6), {"ratio": ratio})
    assert row["ratio"] == pytest.approx(row["binder"])
    assert row["ratio_err"] == pytest.approx(row["binder_err"], rel=0.3)


def test_jackknife_errors_are_the_scatter_of_repeated_runs():
    """2000 values of z have a spread of 1 ± 0.016. Groups of 20τ make errors 2.5% too small."""
    rng = np.random.default_rng(1)
    all_bins = [Bins() for _ in range(4)]
    for bins in all_bins:
        # Each value stands eight times in a row, which gives τ = 4.
        values = np.repeat(rng.standard_normal((377, 2000)), 8, axis=0)
        for batch in np.array_split(values, 7):
            bins.add(batch)
    found = jackknife(all_bins, None, skip=300, tau=4.0)
    assert (found.value / found.error).std() == pytest.approx(1.02, abs=0.06)
    assert max(len(bins.sums) for bins in all_bins) <= 32


def test_an_observable_that_mixes_more_slowly_than_the_run_makes_it_not_ok():
    """Below Tc single flips never reverse m, which no average of the model itself needs."""
    model = model_of("ising", L=6, T=1.8)
    assert row_of(model, [], "metropolis", 20_000)["status"] == "ok"
    row = row_of(model, {"signed": power_of_m(1)}, "metropolis", 20_000)
    assert row["status"] != "ok"
    assert "the observable signed" in row["note"]


def test_the_memory_of_an_array_does_not_grow_with_the_run():
    def peak(steps):
        tracemalloc.start()
        row_of(model_of("ising", L=32), ["structure_factor"], steps=steps)
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(10)
    # The structure factors of 6000 more states of each chain would take 100 MB.
    assert peak(8000)[0] - peak(2000)[0] < 20e6


class Stripes(Observable):
    name = "stripes"
    row: int = 0

    def build(self, model):
        return lambda states: states.reshape(len(states), *model.shape)[:, self.row].prod(axis=1)


class Plugin:
    @bmexplore.hookimpl
    def register_observables(self):
        return [Stripes]


def test_a_plugin_is_listed_and_takes_values():
    assert "stripes" in set(bmexplore.list(plugins=[Plugin()])["name"])
    samples = bmexplore.sample(
        "ising",
        {"L": 4},
        "wolff",
        steps=50,
        states=True,
        observables=["stripes:row=1"],
        plugins=[Plugin()],
    )
    assert samples.table["stripes"][0] == pytest.approx(samples.states[..., 4:8].prod(-1).mean())


@pytest.mark.parametrize(
    ("observables", "cause"),
    [
        (["structure-factor"], "did you mean 'structure_factor'"),
        ({"energy": power_of_m(1)}, "'energy' is taken"),
        ({"L": power_of_m(1)}, "'L' is taken"),
        ({"../x": power_of_m(1)}, "must be a word"),
        ([lambda s: s[:, 0]], "needs a name"),
        ({"x": 3}, "is not an observable"),
        ({"x": lambda s: s.sum(axis=0)}, "a value for each of the 2 states"),
        ({"x": lambda s: s[:, 0] * 1j}, "real numbers"),
        ({"x": lambda s: s[:, 0] * np.nan}, "not finite"),
        ({"x": lambda s: s[:, 99]}, "the observable x: IndexError"),
        (["correlation"], "correlation does not apply: .*one site in each unit cell"),
    ],
)
def test_a_wrong_observable_is_refused_with_its_cause(observables, cause):
    with pytest.raises(InputError, match=cause):
        bmexplore.sample(
            "ising", {"L": 3, "lattice": "honeycomb"}, "wolff", observables=observables
        )


@pytest.mark.parametrize(
    "observables", [["signed_overlap"], ["overlap_histogram:bins=5"], {"m": power_of_m(1)}]
)
def test_chains_that_all_keep_to_one_sign_are_not_ok(observables):
    """Below Tc a single chain keeps its sign, and has no other chain to disagree with."""
    values = {"L": 8, "T": 1.8}
    options = {"observables": observables, "steps": 12_000, "chains": 1, "seed": 0}
    row = bmexplore.sample("ising", values, "metropolis", **options).table.iloc[0]
    assert row["status"] == "unmixed"
    assert "never changes sign" in row["note"]


@pytest.mark.parametrize("components", [2, 40])
def test_a_small_component_that_does_not_mix_is_not_hidden_by_large_ones(components):
    def fast_and_slow(states):
        values = np.repeat(1e4 * states[:, :1] * states[:, 1:2], components, axis=1)
        values[:, 0] = states.mean(axis=1)
        return values

    # One Néel state or the other: the model's own averages cannot tell, but a signed one can.
    model = model_of("ising", L=16, J=-1, T=1.9, h=0.1)
    signs = np.sign(model.order[0])
    assert row_of(model, [], "metropolis")["status"] == "ok"
    row = row_of(model, {"both": lambda states: fast_and_slow(states * signs)}, "metropolis")
    assert row["status"] != "ok"


def test_the_correlation_length_is_refused_under_a_clamp():
    with pytest.raises(InputError, match="xi_over_L does not apply with clamped sites"):
        bmexplore.sample("ising", {"L": 4}, "wolff", clamp={0: 1}, observables=["xi_over_L"])
