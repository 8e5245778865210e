"""What many tests share."""

import numpy as np

import bmexplore
from bmexplore.engines.lattice.choice import preferring
from bmexplore.model.family import build_model
from bmexplore.registry import Registry
from bmexplore.sampling.checks import check_distribution
from bmexplore.sampling.exact import Enumeration
from bmexplore.storage.files import read_algorithm
from bmexplore.updates.rules import resolve

REGISTRY = Registry()


def model_of(name, **values):
    return build_model(REGISTRY.model(name, values))


def small_model(name, **values):
    return build_model(REGISTRY.model(name, values).smaller())


def move_of(algorithm, model):
    """`algorithm` is a name, a rule, or a list of rules."""
    if isinstance(algorithm, str):
        return resolve(read_algorithm(algorithm, REGISTRY), model).build(model)
    return bmexplore.Algorithm(algorithm if isinstance(algorithm, list) else [algorithm]).build(
        model
    )


def distribution(move, model, replicas=20_000):
    """The shared test of every update: a false alarm has probability 1e-4.

    tests/sampling/test_checks.py shows that it rejects a bond probability that is 2% off.
    """
    return check_distribution(move, Enumeration(model), np.random.default_rng(1), replicas)


def assert_exact(algorithm, model, replicas=20_000):
    """On the path for any graph, and on planes too if they can run it."""
    for planes in (False, True):
        with preferring(planes) as preference:
            move = move_of(algorithm, model)
        check = distribution(move, model, replicas)
        assert check.passed, f"{planes=}: {check.detail}"
        if not preference.possible:
            break
    return move


def assert_close(row, column, exact, errors=4):
    """A false alarm has probability 6e-5 at four errors."""
    assert abs(row[column] - exact) < errors * row[f"{column}_err"], (row[column], exact)


def one_row(target, parameters, algorithm, **options):
    table = bmexplore.compare(target, parameters, [algorithm], **{"seed": 1, "jobs": 1, **options})
    return table.iloc[0]
