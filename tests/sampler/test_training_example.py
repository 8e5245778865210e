"""The example that trains a Boltzmann machine."""

import runpy
from pathlib import Path

import numpy as np
import pytest

EXAMPLE = Path(__file__).parents[2] / "studies" / "examples" / "train_boltzmann.py"


@pytest.mark.slow
def test_the_exact_log_likelihood_rises():
    example = runpy.run_path(str(EXAMPLE))
    data = example["make_data"](np.random.default_rng(0))
    start, *_, end = example["train"]("swendsen-wang", data, seed=1, reports=2)
    # An untrained machine is nearly uniform. The entropy of the data's source is 1.40.
    assert start == pytest.approx(-example["N_VISIBLE"] * np.log(2), abs=0.3)
    assert end > -1.8
