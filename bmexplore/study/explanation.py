"""Why the winner wins: what each of its parts contributes, and how its τ grows with size."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bmexplore.errors import InputError
from bmexplore.machine.layers import find_member
from bmexplore.model.family import build_model
from bmexplore.parameters import check
from bmexplore.sampling.measurement import Measurement
from bmexplore.study.bias import checked_for_bias
from bmexplore.study.choices import wrapping_field
from bmexplore.study.context import SearchContext
from bmexplore.study.diagnosis import Diagnosis, with_disputes_noted
from bmexplore.study.effort import SEARCH_PLAN
from bmexplore.study.follow_up import FollowUpRunner, RunRequest
from bmexplore.study.outcome import FASTEST_LABEL
from bmexplore.updates.algorithm import Algorithm, resolve
from bmexplore.updates.machine_rule import MachineRule
from bmexplore.updates.update_rule import UpdateRule

_PLAN = replace(SEARCH_PLAN, precision=0.08, most_steps=80_000, quits_if_out_of_reach=True)
#: The size is doubled at most this many times.
_DOUBLINGS = 2
#: A run at a larger size may cost this many spins times steps.
_BUDGET = 2e8
#: A size is left out if the budget pays for fewer steps than this.
_FEWEST_STEPS = 12_000


@dataclass(frozen=True)
class Ablation:
    """An algorithm with one part taken away. The label says which part."""

    label: str
    algorithm: Algorithm


@dataclass(frozen=True)
class _SimplerRule:
    """The class and the values of a rule with one part taken away. They are not yet checked."""

    label: str
    rule_class: type[UpdateRule]
    values: Mapping[str, Any]


def measure_ablations(
    winner: Algorithm, best: Measurement, context: SearchContext, runner: FollowUpRunner
) -> list[Diagnosis]:
    """Measure the winner without each of its parts. `best` is the row of the whole winner."""
    requests = [
        RunRequest(ablation.label, ablation.algorithm, context.family, _PLAN)
        for ablation in ablations(winner, context)
    ]
    diagnoses = runner.diagnose("parts of the winner", requests)
    return [each.with_measurement(checked_for_bias(each.measurement, [best])) for each in diagnoses]


def measure_larger_sizes(
    answers: Mapping[str, Algorithm],
    comparison: Sequence[Diagnosis],
    context: SearchContext,
    runner: FollowUpRunner,
) -> list[Diagnosis]:
    """Follow each algorithm of `comparison` to larger sizes, while it is `ok` and affordable.

    `answers` holds the algorithms of the rows that are no baselines, by their labels.
    """
    algorithms = dict(answers)
    for name, baseline in context.baselines.items():
        algorithms[name] = resolve(baseline, context.model)
    family = context.family
    at_last_size = comparison
    at_all_sizes: list[Diagnosis] = []
    for _ in range(_DOUBLINGS):
        larger = family.larger()
        if larger is None:
            break
        family = larger
        affordable_steps = int(_BUDGET // build_model(family).n_spins)
        if affordable_steps < _FEWEST_STEPS:
            break
        plan = replace(_PLAN, most_steps=min(affordable_steps, _PLAN.most_steps))
        labels = [each.measurement.algorithm for each in at_last_size if each.measurement.is_ok]
        # Rows with the same algorithm share one run. Two figures would read as a gain or a loss.
        # The run is named after `fastest` last, so that the clock has no effect on the other rows.
        in_order = sorted(labels, key=lambda label: label == FASTEST_LABEL)
        first_label = {
            label: next(other for other in in_order if algorithms[other] == algorithms[label])
            for label in labels
        }
        requests = [
            RunRequest(label, context.baselines.get(label, algorithms[label]), family, plan)
            for label in dict.fromkeys(first_label.values())
        ]
        runs = runner.diagnose("larger sizes", requests)
        run_of = {request.label: run for request, run in zip(requests, runs, strict=True)}
        at_last_size = [run_of[first_label[label]].labelled(label) for label in labels]
        at_all_sizes += with_disputes_noted(at_last_size)
    return at_all_sizes


def ablations(algorithm: Algorithm, context: SearchContext) -> Iterator[Ablation]:
    """Yield the algorithm without each of its moves, wrappers, layers and settings in turn."""
    rules = list(algorithm.moves)
    for index, rule in enumerate(rules):
        before = rules[:index]
        after = rules[index + 1 :]
        if len(rules) > 1:
            yield Ablation(f"without the move {rule.name}", Algorithm(before + after))
        if field := wrapping_field(type(rule)):
            unwrapped = Algorithm([*before, *getattr(rule, field), *after])
            yield Ablation(f"without the wrapper {rule.name}", unwrapped)
        for simpler in _simpler_rules(rule, context):
            try:
                simpler_rule = check(simpler.rule_class, simpler.values, simpler.label)
            except InputError:  # another setting of the rule needs the part that was taken away
                continue
            yield Ablation(simpler.label, Algorithm([*before, simpler_rule, *after]))


def _simpler_rules(rule: UpdateRule, context: SearchContext) -> Iterator[_SimplerRule]:
    """Yield the rule with each setting at its default, without each layer, and as a plain rule."""
    rule_class = type(rule)
    values = dict(rule)
    for name, declared in rule_class.model_fields.items():
        holds_machine_layers = isinstance(rule, MachineRule) and name == "layers"
        if name == wrapping_field(rule_class):
            for inner in ablations(Algorithm(values[name]), context):
                yield _SimplerRule(inner.label, rule_class, values | {name: inner.algorithm.moves})
            continue
        if holds_machine_layers or declared.is_required():
            continue
        default = declared.get_default(call_default_factory=True, validated_data=values)
        if values[name] != default:
            yield _SimplerRule(f"with {name} = {default}", rule_class, values | {name: default})
    if not isinstance(rule, MachineRule):
        return

    for index, layer in enumerate(rule.layers):
        member = find_member(layer, context.model)
        label = f"without the layer {layer.features.name} {member.name}"
        other_layers = rule.layers[:index] + rule.layers[index + 1 :]
        yield _SimplerRule(label, rule_class, values | {"layers": other_layers})

    plain_class = context.registry.plain_machine()
    if plain_class is not rule_class:
        machine_values = {name: values[name] for name in MachineRule.model_fields}
        yield _SimplerRule(f"with the rule {plain_class.name}", plain_class, machine_values)
