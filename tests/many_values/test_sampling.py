"""Samplers, clamps, observables and stored files on models of many values."""

import dataclasses
import itertools
import pickle
from pathlib import Path

import numpy as np
import pytest
from matplotlib.image import imread

import bmexplore
from bmexplore import InputError, Model, NotApplicable, Sampler, Tables
from bmexplore.model.clamping import clamped_model
from bmexplore.model.model import log_weights, site_values, warn_if_frozen
from bmexplore.model.user_observables import prepare_observable
from bmexplore.reporting.plots import distinct_colours
from bmexplore.sampling.exact import Enumeration
from bmexplore.storage.model_digests import model_fingerprint
from bmexplore.study.diagnosis import ClusterPicture
from bmexplore_plugins import observables
from helpers import assert_close, model_of, one_row

BLUME_CAPEL = ("blume-capel", {"L": 3, "D": 0.5, "T": 2.0})
SEEDED = {"seed": 1, "jobs": 1}


def random_model(values=(5, -2, 0), forbids=False, **others):
    """Six sites with tables of three widths and several kinds, and no symmetry."""
    rng = np.random.default_rng(1)
    tables = {}
    for width in (1, 2, 3):
        energies = 0.5 * rng.normal(size=(3, *[len(values)] * width))
        if forbids and width > 1:
            energies[(0, *[1] * width)] = np.inf
        sites = [rng.permutation(6)[:width] for _ in range(5)]
        tables[f"width-{width}"] = Tables(sites, energies, np.arange(5) % 3)
    return Model(6, 1.0, {}, tables=tables, values=values, **others)


def exact_averages(model):
    """Return the columns of a table, by enumeration and from their definitions."""
    exact = Enumeration(model)
    vectors = model.value_vectors[exact.spins]
    uniform = np.full((1, model.n_spins), 1 / model.n_spins)
    averages = {"energy": exact.probability @ exact.energy}
    for prefix, weights in {"": uniform, "order_": model.order}.items():
        weights = uniform if weights is None else weights
        q = np.einsum("ki,sic->skc", weights, vectors).reshape(len(vectors), -1)
        squares = np.square(q).sum(axis=1)
        averages["order"] = second = exact.probability @ squares
        averages[f"{prefix}binder"] = exact.probability @ squares**2 / second**2
        variance = second - np.square(exact.probability @ q).sum()
        averages[f"{prefix}susceptibility"] = model.beta * model.n_spins * variance
    return averages


@pytest.mark.parametrize(
    "model",
    [
        model_of("potts", L=3, T=1.5, h=0.3),
        model_of("potts", L=3, T=1, J=-1, h=0.5, lattice="triangular"),
        model_of("clock", L=4, q=5, T=1, J=-1, lattice="chain"),
        model_of("blume-capel", L=3, T=2, D=0.5),
        pytest.param(random_model(forbids=True), marks=pytest.mark.slow),
    ],
    ids=["field", "sublattices", "clock", "blume-capel", "no symmetry"],
)
def test_every_average_agrees_with_enumeration(model):
    row = one_row(model, {}, "gibbs", steps=10_000)
    assert row["status"] == "ok", row["note"]
    for column, value in exact_averages(model).items():
        assert_close(row, column, value)


def test_the_overlap_is_the_scalar_product_of_two_replicas():
    model = random_model(order="overlap")
    exact = Enumeration(model)
    vectors = model.value_vectors[exact.spins]
    moments = np.einsum("s,sia,sjb->iajb", exact.probability, vectors, vectors)
    mean = np.square(np.einsum("s,sia->ia", exact.probability, vectors)).sum() / 6
    row = one_row(model, {}, "gibbs", steps=10_000, observables=["signed_overlap"])
    assert_close(row, "order", np.square(moments).sum() / 36)
    assert_close(row, "order_susceptibility", 6 * (np.square(moments).sum() / 36 - mean**2))
    assert_close(row, "signed_overlap", mean)


def test_states_are_given_and_shown_in_the_models_own_values():
    start = np.array([-1, 0, 1] * 3)
    sampler = Sampler(*BLUME_CAPEL, "gibbs", initial=start, **SEEDED)
    assert (sampler.states == start).all()
    assert (sampler.vartype, sampler.values) == ("discrete", (-1, 0, 1))
    samples = sampler.sample(50, states=True, observables={"s2": lambda s: (s**2).mean(axis=1)})
    assert set(np.unique(samples.states)) == {-1, 0, 1}
    assert (samples.vartype, samples.values) == ("discrete", (-1, 0, 1))
    assert (samples.states[:, -1] == sampler.states).all()
    assert np.allclose(samples.series["s2"], 1 - samples.series["fraction_1"])
    assert np.allclose(samples.series["magnetization"], samples.states.mean(axis=2).ravel())
    with pytest.raises(InputError, match="holds 2, but this model's sites are -1, 0 or 1"):
        sampler.states = start + 1


def test_a_sampler_keeps_its_values():
    sampler = Sampler("potts", {"L": 3}, "gibbs", **SEEDED)
    before = sampler.states
    sampler.update({"T": 2, "h": 0.1})
    assert (sampler.states == before).all()
    for changes in ({"parameters": {"q": 4}}, {"parameters": {"q": 2}}):
        with pytest.raises(InputError, match=r"has the values \(0, 1.*not \(0, 1, 2\)"):
            sampler.update(**changes)


@pytest.mark.parametrize("q", [2, 3, 4, 5, 9, 16])
def test_packing_keeps_every_value(q):
    values = site_values(model_of("potts", L=3, q=q))
    states = values.random_states(np.random.default_rng(1), (2, 20, 13))
    packed = values.packed(states)
    assert packed.shape == (2, 20, values.packed_size(13))
    assert (values.unpacked(packed, 13) == states).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "target",
    [
        ("potts", {"L": 3, "q": 16}),
        (random_model(forbids=True, value_vectors=np.eye(3)), {}),
        (random_model((0, 1), forbids=True), {}),
        (model_of("clock", L=3, T=1), {}),
    ],
    ids=["named", "object", "constraints", "symmetries"],
)
def test_a_saved_sampler_goes_on_bit_for_bit(target):
    sampler = Sampler(*target, "metropolis", clamp={0: 0}, **SEEDED)
    sampler.advance(5)
    sampler.save("chains.npz")
    loaded = Sampler.load("chains.npz", jobs=1)
    kept, continued = sampler.sample(20, states=True), loaded.sample(20, states="states.npy")
    assert (kept.states == continued.states).all()
    assert kept.series.equals(continued.series)


def test_a_run_in_a_folder_is_extended_bit_for_bit():
    options = {"burn": 10, "states": True, "observables": ["abs_magnetization"], **SEEDED}
    bmexplore.sample(*BLUME_CAPEL, "gibbs", steps=30, out="run", **options)
    extended = bmexplore.sample(*BLUME_CAPEL, "gibbs", steps=70, out="run", **options)
    unbroken = bmexplore.sample(*BLUME_CAPEL, "gibbs", steps=70, **options)
    assert (extended.states == unbroken.states).all()
    assert extended.series.equals(unbroken.series)


@pytest.mark.parametrize("values", [(5, -2, 0), (-1, 1)])
def test_a_clamped_model_has_the_conditional_weights(values):
    model = random_model(values, forbids=True)
    states = Enumeration(model).spins
    refusals = 0
    for sites in ([0], [4, 1], [0, 2, 3], [1, 2, 3, 4, 5]):
        for spins in itertools.product(site_values(model).internal, repeat=len(sites)):
            whole = states[(states[:, sites] == spins).all(axis=1)]
            expected = log_weights(model, whole)
            try:
                clamped = clamped_model(model, np.array(sites), np.array(spins, np.int8))
            except InputError:
                refusals += 1
                assert np.isinf(expected).all()
                continue
            weights = log_weights(clamped, np.delete(whole, sites, axis=1))
            is_allowed = np.isfinite(expected)
            assert (np.isfinite(weights) == is_allowed).all()
            shifts = weights[is_allowed] - expected[is_allowed]
            assert np.allclose(shifts, shifts[:1])
    assert refusals > 0


def test_each_chain_samples_the_model_under_its_own_clamp():
    model = model_of(BLUME_CAPEL[0], **BLUME_CAPEL[1])
    clamp = {0: [-1, 0, 1], 4: 1}
    samples = bmexplore.sample(
        model, {}, "gibbs", chains=3, steps=20_000, thin=10, clamp=clamp, states=True, **SEEDED
    )
    exact = Enumeration(model)
    spins = exact.spins - 1
    for states, value in zip(samples.states, clamp[0], strict=True):
        assert (states[:, [0, 4]] == [value, 1]).all()
        weights = exact.probability * (spins[:, [0, 4]] == [value, 1]).all(axis=1)
        error = states[:, 1].std() / np.sqrt(len(states))
        assert abs(states[:, 1].mean() - np.average(spins[:, 1], weights=weights)) < 4 * error


def test_the_command_line_takes_a_start_and_a_clamp(run):
    np.save("start.npy", np.full(9, 4))
    command = "sample potts -p L=3 -p q=5 -a gibbs --steps 20 --jobs 1 --initial start.npy"
    assert run(f"{command} --clamp 2=3 --states states.npy")[0] == 0
    assert (np.load("states.npy")[..., 2] == 3).all()
    status, _, message = run(f"{command} --clamp 2=-1")
    assert status != 0 and "sites are 0, 1, 2, 3 or 4" in message


def change(new, old):
    return model_fingerprint(new, True).change_since(model_fingerprint(old, True))


@pytest.mark.parametrize("values", [(5, -2, 0), (0, 1)])
def test_a_fingerprint_notices_a_changed_table(values):
    assert "terms or couplings" in change(random_model(values, forbids=True), random_model(values))
    sites, allowed = [[0, 1], [1, 2]], np.ones((len(values),) * 2)
    models = []
    for entry in (0, 1):
        weights = allowed.copy()
        weights[entry, entry] = 0
        models.append(
            Model(3, 1.0, {}, tables={"a": Tables.from_weights(sites, weights)}, values=values)
        )
    assert "terms or couplings" in change(*models)


def test_a_fingerprint_covers_values_vectors_and_symmetries_but_not_the_order_of_tables():
    model = random_model()
    assert "terms or couplings" in change(random_model((0, 1, 2)), model)
    assert "order parameter" in change(random_model(value_vectors=np.eye(3)), model)
    potts = model_of("potts", L=3)
    assert change(dataclasses.replace(potts, symmetries=[(1, 0, 2)]), potts) is not None
    reordered = {
        f"other {name}": Tables(each.sites[::-1], each.energies[::-1], 2 - each.kinds[::-1])
        for name, each in reversed(model.tables.items())
    }
    assert change(dataclasses.replace(model, tables=reordered), model) is None
    assert change(pickle.loads(pickle.dumps(model)), model) is None


@pytest.mark.slow
def test_a_model_object_gives_the_same_rows_on_workers():
    model = random_model(forbids=True)
    tables = [
        bmexplore.compare(model, {}, ["gibbs", "metropolis"], steps=500, seed=1, jobs=jobs)
        for jobs in (1, 2)
    ]
    columns = ["energy", "order", "susceptibility", "tau"]
    assert tables[0][columns].notna().all(axis=None)
    assert tables[0][columns].equals(tables[1][columns])


def test_rows_are_averaged_over_a_parameter():
    grid = ("potts", {"L": 3, "T": 2, "h": [0.1, 0.2, 0.3]}, ["gibbs"])
    rows = bmexplore.compare(*grid, steps=500, **SEEDED)
    average = bmexplore.compare(*grid, steps=500, average="h", **SEEDED).iloc[0]
    fourth_moments = rows["binder"] * rows["order"] ** 2
    assert average["binder"] == pytest.approx(fourth_moments.mean() / rows["order"].mean() ** 2)
    assert average["susceptibility"] == pytest.approx(rows["susceptibility"].mean())


def exact_value(observable, model):
    exact = Enumeration(model)
    prepared = prepare_observable("it", observable, model)
    mean = np.tensordot(exact.probability, prepared.measure(exact.spins[None]), 1)
    return mean if prepared.combine is None else prepared.combine(mean)


@pytest.mark.parametrize("name", ["potts", "clock", "blume-capel"])
def test_the_built_in_observables_take_scalar_products_of_the_vectors(name):
    model = model_of(name, L=5, lattice="chain", T=1)
    exact = Enumeration(model)
    x = site_values(model).show(exact.spins).astype(int)
    products = {
        "potts": lambda a, b: (3 * (a == b) - 1) / 2,
        "clock": lambda a, b: np.cos(np.pi * (a - b) / 3),
        "blume-capel": lambda a, b: a * b,
    }[name](x[:, :, None], x[:, None, :])
    correlation = exact.probability @ products[:, 0]
    factor = np.fft.fft(correlation).real
    length = np.sqrt(np.abs(products.mean(axis=(1, 2))))
    xi = np.sqrt(factor[0] / factor[1] - 1) / (2 * np.sin(np.pi / 5))
    assert exact_value(observables.Correlation(), model) == pytest.approx(correlation)
    assert exact_value(observables.StructureFactor(), model) == pytest.approx(factor)
    assert exact_value(observables.AbsMagnetization(), model) == pytest.approx(
        exact.probability @ length
    )
    assert exact_value(observables.XiOverL(), model) == pytest.approx(xi / 5)


@pytest.mark.parametrize(
    ("observable", "values", "cause"),
    [
        (observables.XiOverL(), {"h": 0.1}, "with a field"),
        (observables.OverlapHistogram(), {}, "for two values"),
        (observables.Correlation(), {"lattice": "honeycomb"}, "one site in each unit cell"),
    ],
)
def test_an_observable_without_a_meaning_is_refused(observable, values, cause):
    with pytest.raises(NotApplicable, match=cause):
        prepare_observable("it", observable, model_of("potts", L=4, T=1, **values))


def test_nothing_is_learned_on_many_values():
    with pytest.raises(NotApplicable, match="sites take 3 values"):
        bmexplore.fit("potts", {"L": 3}, "pairs")
    for algorithm in ("self-learning", "rbm"):
        with pytest.raises(NotApplicable, match="written for two values"):
            bmexplore.sample("potts", {"L": 3}, algorithm)


def test_cells_hold_the_tables():
    potts, ising = model_of("potts", L=4), model_of("ising", L=4)
    assert potts.terms_in("plaquette") == ising.terms_in("plaquette")
    assert np.array_equal(potts.packings("plaquette", regular=True), ising.packings("plaquette"))


def test_a_frozen_model_gets_a_warning():
    assert warn_if_frozen(model_of("potts", L=3, T=0.05))
    assert not warn_if_frozen(model_of("potts", L=3, T=0.2))
    assert not warn_if_frozen(model_of("clock", L=3, q=16, T=0.05))


def test_a_picture_has_a_colour_for_each_value():
    parameters = {"L": 8, "q": 5, "T": 3}
    bmexplore.compare(
        "potts", parameters, ["gibbs"], steps=20, plot="states.png", plot_kind="states", **SEEDED
    )
    # The first panels lie to the left of the key, which shows every colour anyway.
    pixels = imread(Path("states.png"))[:, :500].reshape(-1, 1, 4)
    is_shown = (np.abs(pixels - distinct_colours()[:6]).max(axis=2) < 0.005).any(axis=0)
    assert is_shown.tolist() == [True] * 5 + [False]
    picture = ClusterPicture([[1]], [[2]], [[[0]]], [-1, 0, 1])
    assert ClusterPicture.from_json(picture.to_json()) == picture
