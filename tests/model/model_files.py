"""Helpers for the tests of model files."""

import itertools
import math
from pathlib import Path

import pytest

from bmexplore import Hamiltonian


def read(content, convention="physics", name="model.txt", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return Hamiltonian.from_file(name, convention, **options)


def all_states(h):
    return list(itertools.product(h.values, repeat=len(h.labels)))


def assert_energies(h, energy):
    """H in every state is `energy(state)`, where a state is a dict from labels to values."""
    states = all_states(h)
    expected = [energy(dict(zip(h.labels, state, strict=True))) for state in states]
    assert h.energy(states) == pytest.approx(expected, abs=1e-9)


def assert_means(h, rows, sign=-1, pairs=1, constant=0):
    """H in every state is what the rows say, summed in the plainest way."""

    def energy(state):
        total = constant
        for *sites, weight in rows:
            times = pairs if len(set(sites)) == 2 else 1
            total += sign * times * weight * math.prod(state[site] for site in set(sites))
        return total

    assert_energies(h, energy)
