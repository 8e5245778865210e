"""The plugins with their own kernels, in disorder averages and in runs that are kept in folders."""

import numpy as np
import pandas as pd
import pytest

import bmexplore as bm
from bmexplore.sampling.exact import Enumeration
from helpers import assert_close, model_of

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("algorithm", ["worm", "block-gibbs:width=3", "tempering", "houdayer"])
def test_a_disorder_average_is_that_of_the_exact_energies(algorithm):
    """Successive samples have the same sites, so a table that was kept too long would show."""
    values = {"L": 4, "T": 1.2, "couplings": "gaussian"}
    grid = {**values, "disorder_seed": [1, 2, 3]}
    options = {"average": "disorder_seed", "steps": 6000, "seed": 1, "jobs": 1, "out": "grid"}
    row = bm.compare("edwards-anderson", grid, [algorithm], **options).iloc[0]
    samples = pd.read_csv("grid/comparison.csv")
    for sample in samples.to_dict("records"):
        model = model_of("edwards-anderson", **values, disorder_seed=sample["disorder_seed"])
        exact = Enumeration(model)
        assert_close(sample, "energy", exact.probability @ exact.energy)
    assert (row["status"], row["samples"]) == ("ok", 3)
    assert row["energy"] == pytest.approx(samples["energy"].mean())


@pytest.mark.parametrize(
    "algorithm", ["worm", "block-gibbs", "held-clusters", "tempering", "houdayer"]
)
def test_a_run_that_is_continued_in_its_folder_equals_an_unbroken_one(algorithm):
    name = "plaquette-ising" if algorithm == "held-clusters" else "edwards-anderson"

    def run(steps, out):
        options = {"steps": steps, "burn": 20, "states": True, "seed": 1, "jobs": 1, "out": out}
        return bm.sample(name, {"L": 4, "T": 2}, algorithm, **options)

    run(30, "split")
    split, whole = run(100, "split"), run(100, "whole")
    assert np.array_equal(split.states, whole.states)
    assert split.table["note"][0] == whole.table["note"][0]


def test_a_study_that_tempering_wins_reports_its_round_trips_and_its_ladder(quick_search):
    others = [
        "multi-cluster",
        "single-cluster",
        "swendsen-wang",
        "wolff",
        "worm",
        "block-heat-bath",
        "replica-clusters",
    ]
    values = {"L": 4, "T": 0.3, "couplings": "gaussian"}
    result = bm.search("edwards-anderson", values, trials=6, without=others, seed=1, jobs=1)
    assert "round trips per replica" in str(result)
    recipe = (result.folder / "best.txt").read_text(encoding="utf-8")
    assert "at each of the temperatures T[0.." in recipe and "min(1," in recipe
    (result.folder / "report.html").unlink()
    page = bm.report(result.folder).read_text(encoding="utf-8")
    assert '<img alt="What the moves report"' in page
