from typing import Annotated

import numpy as np

from bmexplore import Feature, FeatureSet, Member, Search, UpdateRule, hookimpl, local_sweep
from bmexplore.registry import Registry
from bmexplore.study.space import Space
from bmexplore.updates.update_rule import layers_of
from helpers import REGISTRY, model_of


class Corner(FeatureSet):
    name = "corner"

    def members(self, model):
        yield Member("even", [Feature(model.cells["plaquette"], lambda cell: sum(cell) ** 2)])


class Broken(FeatureSet):
    name = "broken"

    def members(self, model):
        yield Member("nan", [Feature(model.cells["plaquette"], lambda cell: float("nan"))])


class Repeated(UpdateRule):
    name = "repeated"
    times: Annotated[int, Search(1, 9, exact=(1, 4))] = 1

    def build(self, model):
        return local_sweep(model)


class Stranger:
    @hookimpl
    def register_feature_sets(self):
        return [Broken, Corner]

    @hookimpl
    def register_update_rules(self):
        return [Repeated]


def test_the_space_holds_what_plugins_declare(caplog):
    space = Space(Registry([Stranger()]), model_of("ising", L=4))
    structures = space.structures()
    assert sum(point.get("layer1.member") == "corner even" for point in structures) == 2
    assert "broken nan must give a finite number" in caplog.text
    repeated = next(point for point in structures if point["rule"] == "repeated")
    assert [space.algorithm_at(point).moves[0].times for point in space.corners(repeated)] == [4]
    tuned = {"rule": "repeated", "repeated.times": "tuned", "repeated.times.value": 7}
    assert space.algorithm_at(tuned).moves[0].times == 7


def test_the_scan_has_every_member_alone_and_with_a_sweep_at_exact_values():
    space = Space(REGISTRY, model_of("plaquette-ising", L=4))
    scanned = []
    for point in space.structures():
        moves = space.algorithm_at(point).moves
        for layer in layers_of(moves[0]):
            scanned.append((f"{layer.features.name} {layer.member}", len(moves)))
            assert layer.share == 1
    members = space.member_names
    alone = [(member, 1) for member in members]
    with_a_sweep = [(member, 2) for member in members]
    assert scanned == alone + with_a_sweep
    assert sum(name.startswith("conjunction") for name in members) == 4
    assert sum(name.startswith("cell-graph") for name in members) == 4


def test_a_neighbour_differs_in_one_choice_and_an_antithetic_move_stands_alone():
    space, rng = Space(REGISTRY, model_of("ising", L=4)), np.random.default_rng(1)
    point = space.structures()[1]
    for _ in range(100):
        other = space.neighbour(point, rng)
        assert sum(other[key] != point[key] for key in point.keys() & other.keys()) == 1
        assert other.get("then") != "local" or "multi-cluster.antithetic" not in other


def test_the_ghost_is_a_choice_only_where_there_are_odd_terms():
    def ghosts(**values):
        space = Space(REGISTRY, model_of("ising", L=4, T=2, **values))
        moves = [space.algorithm_at(p).moves[0] for p in space.corners(space.structures()[0])]
        return {(move.ghost, move.closure) for move in moves}

    assert ghosts() == {(True, "clusters")}
    assert (False, "clusters") in ghosts(h=0.1)
