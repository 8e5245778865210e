"""What many tests share."""

import dataclasses

import numpy as np

import bmexplore
from bmexplore.model.family import build_model
from bmexplore.registry import Registry
from bmexplore.sampling.checks import check_distribution, may_use_lattice_engine
from bmexplore.sampling.exact import Enumeration
from bmexplore.storage.algorithm_files import read_algorithm
from bmexplore.updates.algorithm import resolve

REGISTRY = Registry()


def model_of(name, **values):
    return build_model(REGISTRY.model(name, values))


def small_model(name, **values):
    return build_model(REGISTRY.model(name, values).smaller())


def move_of(algorithm, model):
    """`algorithm` is a name, a rule, or a list of rules."""
    if isinstance(algorithm, str):
        return resolve(read_algorithm(algorithm, REGISTRY), model).build(model)
    rules = algorithm if isinstance(algorithm, list) else [algorithm]
    return bmexplore.Algorithm(rules).build(model)


def preferring(engine, model):
    """The same model, whose moves run on this engine if they can."""
    return dataclasses.replace(model, preferred_engine=engine)


def distribution(move, model, replicas=20_000):
    """The shared test of every update: a false alarm has probability 1e-4.

    tests/sampling/test_checks.py shows that it rejects a bond probability that is 2% off.
    """
    return check_distribution(move, Enumeration(model), np.random.default_rng(1), replicas)


def assert_exact(algorithm, model, replicas=20_000):
    """Test on the general engine, and on the lattice engine if it can. Return the last move."""
    moves = [move_of(algorithm, preferring("general", model))]
    on_lattice = move_of(algorithm, preferring("lattice", model))
    if may_use_lattice_engine(on_lattice):
        moves.append(on_lattice)
    for move in moves:
        check = distribution(move, model, replicas)
        assert check.passed, f"on the engine {move.engine}: {check.detail}"
    return moves[-1]


def assert_close(row, column, exact, errors=4):
    """A false alarm has probability 6e-5 at four errors."""
    assert abs(row[column] - exact) < errors * row[f"{column}_err"], (row[column], exact)


def one_row(target, parameters, algorithm, **options):
    table = bmexplore.compare(target, parameters, [algorithm], **{"seed": 1, "jobs": 1, **options})
    return table.iloc[0]


def seeded_rows(comparison):
    """A study's comparison without the row that the clock chooses."""
    return comparison[comparison["algorithm"] != "fastest"]
