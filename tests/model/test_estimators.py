"""A model that says what is measured on it."""

import dataclasses
import re
from pathlib import Path

import numpy as np
import pytest

import bmexplore as bm
from helpers import assert_close, one_row

BETA = 0.4
LINKS = bm.Lattice(8, 1).place([(0,), (1,)])


def measure(states, sums):
    """The ring stands for a system of four sites, whose H is that of the ring plus 12."""
    return {"energy": 3 - sums["links"] / 4, "ends": states[:, 0] * states[:, 1]}


def ring(**changes):
    links = bm.Terms(LINKS, 1.0)
    fields = {
        "n_sites": 4,
        "series": ["energy", "ends"],
        "measure": measure,
        "sums": {"links": links},
        "averages": {"order": "ends", "ends_squared": lambda mean: mean["ends"] ** 2},
        "modes": ["ends"],
    }
    return bm.Model(8, BETA, {"link": links}, estimators=bm.Estimators(**fields | changes))


def test_the_estimators_replace_the_classical_averages():
    samples = bm.sample(ring(), algorithm="wolff", steps=5000, seed=1, jobs=1)
    row = samples.table.iloc[0]
    t = np.tanh(BETA)
    link = (t + t**7) / (1 + t**8)
    assert row.status == "ok"
    for name, exact in {"energy": 3 - 2 * link, "order": link, "ends_squared": link**2}.items():
        assert abs(row[name] - exact) < 4 * row[f"{name}_err"] < 0.05
    assert row[["binder", "specific_heat", "susceptibility", "order_binder"]].isna().all()
    assert "dtau" not in samples.table
    assert samples.energies.mean() == pytest.approx(4 * row.energy)
    assert np.allclose(samples.series.energy, 3 + 2 * samples.series.classical_energy)


def test_a_slow_mode_of_the_model_keeps_a_run_from_being_ok():
    def with_drift(states, sums):
        return measure(states, sums) | {"drift": np.linspace(0, 1, len(states))}

    series = ["energy", "ends", "drift"]
    for modes, is_ok in [([], True), (["drift"], False)]:
        model = ring(series=series, measure=with_drift, modes=modes)
        row = bm.sample(model, algorithm="wolff", steps=4000, seed=1, jobs=1).table.iloc[0]
        assert (row.status == "ok") == is_ok


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"series": ["ends"]}, 'has "energy"'),
        ({"modes": ["end"]}, "unknown series 'end'"),
        ({"averages": {"pairs": "ends"}}, "is taken"),
        ({"averages": {"tau": "ends"}}, "named like the column 'tau'"),
        ({"n_sites": 0}, "positive integer"),
        ({"measure": lambda states, sums: {"energy": 1.0, "ends": 1.0}}, "one finite number"),
        ({"measure": lambda states, sums: states.fill(1)}, "read-only"),
    ],
)
def test_faulty_estimators_are_named(changes, message):
    with pytest.raises(bm.InputError, match=message):
        bm.sample(ring(**changes), algorithm="wolff", steps=10, seed=1, jobs=1)


def test_what_would_make_the_estimators_wrong_is_refused():
    with pytest.raises(bm.InputError, match="valid only at its own beta"):
        bm.Sampler(ring(), {"T": 1.0}, "wolff")
    with pytest.raises(bm.InputError, match="once a spin is clamped"):
        bm.Sampler(ring(), algorithm="wolff", clamp={0: 1})
    classical = dataclasses.replace(ring(), estimators=None)
    clamped = bm.Sampler(classical, algorithm="wolff", clamp={0: 1}, jobs=1)
    with pytest.raises(bm.InputError, match="once a spin is clamped"):
        clamped.update(target=ring())
    sampler = bm.Sampler(dataclasses.replace(ring(), shape=(8,)), algorithm="wolff", jobs=1)
    with pytest.raises(bm.InputError, match="measures 'ends' itself"):
        sampler.sample(10, observables={"ends": lambda states: states[:, 0]})
    for name in bm.list().query("kind == 'observable'").name:
        with pytest.raises(bm.NotApplicable, match="defined for classical spins"):
            sampler.sample(10, observables=[name])


def test_a_checkpoint_asks_for_the_estimators_again(tmp_path):
    sampler = bm.Sampler(ring(), algorithm="wolff", seed=1, jobs=1)
    sampler.save(tmp_path / "run.npz")
    with pytest.raises(bm.InputError, match="its estimators are Python functions"):
        bm.Sampler.load(tmp_path / "run.npz")
    loaded = bm.Sampler.load(tmp_path / "run.npz", target=ring(), jobs=1)
    assert loaded.sample(50).series.equals(sampler.sample(50).series)


def test_a_folder_notices_other_estimators(tmp_path):
    options = {"algorithms": ["wolff"], "steps": 50, "out": tmp_path, "jobs": 1, "seed": 1}
    first = bm.compare(ring(), **options)
    assert bm.compare(ring(), **options).ends_squared.equals(first.ends_squared)
    with pytest.raises(bm.InputError, match="estimators has changed"):
        bm.compare(ring(averages={"order": "energy"}), **options)


def test_the_example_of_the_manual_gives_a_free_spin():
    page = (Path(__file__).parents[2] / "docs" / "quantum.md").read_text(encoding="utf-8")
    names = {}
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[-1], names)
    row = one_row(names["model"], None, "swendsen-wang", steps=20_000)
    assert_close(row, "energy", -np.tanh(2))
    assert_close(row, "ratio", -1)
