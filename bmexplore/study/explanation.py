"""Why the winner wins: what each of its parts contributes, and how τ grows with size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from bmexplore.errors import InputError
from bmexplore.machine.layers import find_member
from bmexplore.model.family import build_model
from bmexplore.parameters import check
from bmexplore.sampling.runs import Plan
from bmexplore.sampling.summary import Row, with_disputes
from bmexplore.study.bench import Bench
from bmexplore.study.trials import Setting, checked
from bmexplore.updates.rules import Algorithm, MachineRule, UpdateRule

_PLAN = Plan(precision=0.08, most_steps=80_000)
_DOUBLINGS = 2
#: Spins times steps of a run at a larger size, and the fewest steps that are worth a try.
_BUDGET, _FEWEST_STEPS = 2e8, 12_000


def explain(winner: Algorithm, comparison: list[Row], bench: Bench) -> dict[str, Any]:
    setting = bench.setting
    variations = [(setting.family, *each, _PLAN) for each in ablations(winner, setting)]
    parts = [
        checked(row, comparison[:1]) for row in bench.measure("parts of the winner", variations)
    ]
    algorithms, family = {"best": winner, **setting.baselines}, setting.family
    rows, scaling = comparison, []
    for _ in range(_DOUBLINGS):
        larger = family.larger()
        if not larger or (steps := _BUDGET // build_model(larger).n_spins) < _FEWEST_STEPS:
            break
        family, plan = larger, replace(_PLAN, most_steps=min(int(steps), _PLAN.most_steps))
        going = [row["algorithm"] for row in rows if row["status"] == "ok"]
        rows = bench.measure("larger sizes", [(family, n, algorithms[n], plan) for n in going])
        scaling += with_disputes(rows)
    return {"parts": parts, "scaling": scaling}


def ablations(algorithm: Algorithm, setting: Setting) -> Iterator[tuple[str, Algorithm]]:
    """The algorithm without each of its moves, layers and settings in turn."""
    moves = list(algorithm.moves)
    for index, rule in enumerate(moves):
        before, after = moves[:index], moves[index + 1 :]
        if len(moves) > 1:
            yield f"without the move {rule.name}", Algorithm(before + after)
        for label, kind, values in _lesser(rule, setting):
            try:
                yield label, Algorithm([*before, check(kind, values, label), *after])
            except InputError:  # another setting rests on this one
                continue


def _lesser(rule: UpdateRule, setting: Setting) -> Iterator[tuple[str, Any, dict[str, Any]]]:
    kind, values = type(rule), dict(rule)
    for key, declared in kind.model_fields.items():
        if key != "layers" and not declared.is_required() and values[key] != declared.default:
            yield f"with {key} = {declared.default}", kind, values | {key: declared.default}
    if not isinstance(rule, MachineRule):
        return
    for index, layer in enumerate(rule.layers):
        name = f"{layer.features.name} {find_member(layer, setting.model).name}"
        others = rule.layers[:index] + rule.layers[index + 1 :]
        yield f"without the layer {name}", kind, values | {"layers": others}
    if (plain := setting.registry.plain_machine()) is not kind:
        shared = {key: values[key] for key in MachineRule.model_fields}
        yield f"with the rule {plain.name}", plain, shared
