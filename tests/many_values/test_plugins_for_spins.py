"""Plugins that were written for spins never see a model of many values."""

import pytest

from bmexplore import NotApplicable, UpdateRule, hookimpl, local_sweep
from bmexplore.registry import Registry
from bmexplore.study.ingredients import usable_rules
from bmexplore.updates.update_rule import build_move
from bmexplore_plugins.rules import MultiCluster, SingleCluster
from helpers import model_of


class OwnFlipAll(MultiCluster):
    def flip_all(self, model, *settings):
        return super().flip_all(model, *settings)


class OwnFlipOne(SingleCluster):
    def flip_one(self, model):
        return super().flip_one(model)


class AlwaysJoins(UpdateRule):
    name = "always-joins"

    @classmethod
    def joins_search(cls, model):
        return True

    def build(self, model):
        return local_sweep(model)


class Hooks:
    @hookimpl
    def register_update_rules(self):
        return [AlwaysJoins]


@pytest.mark.parametrize("rule", [OwnFlipAll, OwnFlipOne])
def test_a_rule_that_makes_its_own_cluster_move_does_not_apply(rule):
    with pytest.raises(NotApplicable, match="written for two values"):
        build_move(rule(), model_of("potts", L=3))


def test_a_rule_that_overrides_flip_one_still_runs_on_spins():
    assert build_move(OwnFlipOne(), model_of("ising", L=4)).sweep_price > 0


def test_a_rule_that_always_joins_a_search_is_left_out():
    registry = Registry([Hooks()])
    assert "always-joins" in usable_rules(registry, model_of("ising", L=4), ())
    assert "always-joins" not in usable_rules(registry, model_of("potts", L=3), ())
