"""DimodSampler: dimod's own checks, and the distribution and independence of its reads."""

import subprocess
import sys
import unittest
from functools import partialmethod

import dimod
import dimod.testing
import numpy as np
import pytest
from scipy import stats

from bmexplore import DimodSampler, InputError
from bmexplore.api import dimod_sampler

#: Each statistical test raises a false alarm with this probability.
FALSE_ALARM = 1e-4
QUBO = dimod.BQM(
    {"b": -1.0, 3: 0.5, ("a", 1): 0.3, 0: -0.4},
    {("b", 3): 1.5, (3, ("a", 1)): -2.0, (0, "b"): 1.0, (0, 3): -0.7},
    2.5,
    "BINARY",
)


def ferromagnet(coupling, field):
    """Six spins that are all coupled to each other."""
    links = {(i, j): -coupling for i in range(6) for j in range(i)}
    return dimod.BQM.from_ising(dict.fromkeys(range(6), field), links)


class ImpatientSampler(DimodSampler):
    """Most of dimod's models are all but frozen, and would use up the default `max_steps`."""

    sample = partialmethod(DimodSampler.sample, seed=1, max_steps=200)


@pytest.mark.filterwarnings("ignore:the status is")
@dimod.testing.load_sampler_bqm_tests(ImpatientSampler)
class TestDimodsOwnChecks(unittest.TestCase):
    pass


def test_it_has_dimods_interface():
    sampler = DimodSampler(jobs=1)
    assert isinstance(sampler, dimod.Sampler)
    dimod.testing.assert_sampler_api(sampler)
    with pytest.warns(dimod.exceptions.SamplerUnknownArgWarning):
        reads = sampler.sample(QUBO, num_reads=7, seed=1, num_sweeps=5)
    dimod.testing.assert_sampleset_energies(reads, QUBO)
    assert (len(reads), reads.info["status"], reads.info["note"]) == (7, "ok", "")
    assert 0 < reads.info["tau_err"] < reads.info["tau"]


def test_the_seed_in_the_info_repeats_the_reads_on_any_number_of_jobs():
    first = DimodSampler(jobs=1).sample(QUBO, seed=5)
    again = DimodSampler(jobs=2).sample(QUBO, seed=first.info["seed"])
    assert np.array_equal(first.record.sample, again.record.sample)


def p_value_of_distribution(reads, bqm, beta):
    exact = dimod.ExactSolver().sample(bqm)
    weights = np.exp(-beta * exact.record.energy)
    columns = [reads.variables.index(label) for label in exact.variables]
    states = reads.record.sample[:, columns]
    counts = [(states == state).all(axis=1).sum() for state in exact.record.sample]
    return stats.chisquare(counts, len(states) * weights / weights.sum()).pvalue


@pytest.mark.slow
@pytest.mark.parametrize(
    "bqm",
    [
        QUBO,
        QUBO.change_vartype("SPIN", inplace=False),
        dimod.BQM.from_ising({}, {(0, 1): 1.0, (1, 2): 0.5, (0, 2): 0.8}),
        dimod.BQM.from_qubo({("x", "x"): 1.0}),
        dimod.BQM.from_qubo({("x", "x"): 0.0}),
    ],
)
def test_the_reads_follow_the_boltzmann_distribution(bqm):
    reads = DimodSampler(jobs=1).sample(bqm, beta=0.8, num_reads=6000, seed=1)
    assert reads.info["status"] == "ok"
    assert p_value_of_distribution(reads, bqm, 0.8) > FALSE_ALARM
    if any(bqm.linear.values()) or bqm.num_interactions:
        assert p_value_of_distribution(reads, bqm, 1.0) < FALSE_ALARM


def p_value_of_independence(bqm):
    """Test whether the magnetisations of successive reads of one chain are uncorrelated."""
    sampler = DimodSampler(jobs=1)
    reads = sampler.sample(bqm, num_reads=2000, seed=1, algorithm="gibbs")
    assert reads.info["status"] == "ok"
    magnetization = reads.record.sample.sum(axis=1)
    lag = sampler.properties["chains"]
    return stats.pearsonr(magnetization[lag:], magnetization[:-lag]).pvalue


def test_the_reads_are_independent_and_unthinned_ones_are_not(monkeypatch):
    bqm = ferromagnet(coupling=0.3, field=0.02)
    assert p_value_of_independence(bqm) > FALSE_ALARM
    monkeypatch.setattr(dimod_sampler, "_TAUS_BETWEEN_READS", 0)
    assert p_value_of_independence(bqm) < FALSE_ALARM


def test_the_sign_of_a_symmetric_model_is_independent_though_local_moves_seldom_flip_it():
    assert p_value_of_independence(ferromagnet(coupling=0.5, field=0.0)) > FALSE_ALARM


def test_a_status_that_is_not_ok_warns():
    with pytest.warns(UserWarning, match="the status is too-short.*needs at least"):
        reads = DimodSampler(jobs=1).sample(QUBO, seed=1, max_steps=100)
    assert (len(reads), reads.info["status"]) == (100, "too-short")


@pytest.mark.parametrize(
    "wrong",
    [{"beta": 0}, {"beta": np.nan}, {"num_reads": 0}, {"seed": -1}, {"algorithm": "nothing"}],
)
def test_a_wrong_argument_is_named(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        DimodSampler().sample(QUBO, **wrong)


@pytest.mark.slow
def test_only_the_sampler_needs_dimod():
    code = (
        "import inspect, sys; sys.modules['dimod'] = None; from bmexplore import *; "
        "import bmexplore; inspect.getmembers(bmexplore); print('fine'); bmexplore.DimodSampler"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.stdout == "fine\n"
    assert 'DimodSampler needs dimod: pip install "bmexplore[dimod]"' in result.stderr
