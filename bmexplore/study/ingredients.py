"""The rules and the members of feature sets from which a search may build algorithms."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

from bmexplore.errors import NotApplicable, blaming
from bmexplore.machine.embedding import as_spins
from bmexplore.machine.features import FeatureSet, Member, has_graphs
from bmexplore.machine.layers import members_of
from bmexplore.machine.units import reached_terms
from bmexplore.machine.variants import variant_tables
from bmexplore.model.model import Model
from bmexplore.registry import Registry
from bmexplore.study.choices import search_marker, wrapping_field
from bmexplore.updates.machine_rule import MachineRule
from bmexplore.updates.update_rule import UpdateRule, unsupported_trait

_log = logging.getLogger("bmexplore")


@dataclass(frozen=True)
class UsableMember:
    """A member of which a layer can be made, and the term of which that layer takes a share.

    A member with cell graphs has no `term`, because it takes a share of every term in its cells.
    """

    features: FeatureSet
    member: Member
    term: str | None

    @property
    def name(self) -> str:
        """The member's name in the search space, such as "parity link"."""
        return f"{self.features.name} {self.member.name}"


def usable_rules(
    registry: Registry, model: Model, without: Sequence[str]
) -> dict[str, type[UpdateRule]]:
    """Return the rules that a search of `model` can try, by name."""
    rules = {}
    for name, rule in registry.classes["update rule"].items():
        # A rule's own `joins_search` may be written for spins alone, so it is not even asked.
        if name in without or unsupported_trait(rule, model) is not None:
            continue
        try:
            with blaming(f"the rule {name}"):
                joins = rule.joins_search(model)
            if joins:
                _require_a_value_for_each_field(rule)
                rules[name] = rule
        except NotApplicable as error:
            _warn_left_out(str(error))
    return rules


def usable_members(
    registry: Registry, model: Model, without: Sequence[str]
) -> dict[str, UsableMember]:
    """Return the members that can take a share of one of the model's terms, by name."""
    members = {}
    for name, feature_set_class in registry.classes["feature set"].items():
        if name not in without:
            for usable in _usable_members_of(feature_set_class(), model):
                members[usable.name] = usable
    return members


def _require_a_value_for_each_field(rule: type[UpdateRule]) -> None:
    for name, declared in rule.model_fields.items():
        holds_layers = issubclass(rule, MachineRule) and name == "layers"
        is_set_by_search = holds_layers or name == wrapping_field(rule)
        if declared.is_required() and not is_set_by_search and search_marker(declared) is None:
            raise NotApplicable(
                f"the rule {rule.name} needs a value for its field {name}; "
                "give that field a default, or mark it with Search and the values to try"
            )


def _usable_members_of(features: FeatureSet, model: Model) -> list[UsableMember]:
    try:
        members = members_of(features, model)
    except NotApplicable as error:
        _warn_left_out(str(error))
        return []

    usable = []
    labels_without_terms = []
    for member in members:
        label = f"the feature {features.name} {member.name}"
        try:
            tables = variant_tables(member, model, label)
            if has_graphs(member):
                usable.append(UsableMember(features, member, term=None))
            elif terms := reached_terms(tables, as_spins(model)):
                usable.append(UsableMember(features, member, term=terms[0]))
            else:
                labels_without_terms.append(label)
        except NotApplicable as error:
            _warn_left_out(str(error))
    # It is usual for some members to reach no term. It is worth a warning only if none does.
    if members and len(labels_without_terms) == len(members):
        _warn_left_out(f"{labels_without_terms[0]} reaches none of the model's terms")
    return usable


def _warn_left_out(reason: str) -> None:
    _log.warning("left out of the search: %s", reason)
