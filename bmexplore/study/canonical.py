"""The canonical form of an algorithm, by which a search recognises one that it has tried before.

Many settings give the same machine. For example, a range of exponents leads to the same cell
graphs, and a layer that freezes each link at b = −∞ is Swendsen-Wang. So a machine's form is made
from the probabilities that it would run with, and not from its settings.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import UnitGroup
from bmexplore.model.model import Model
from bmexplore.updates.algorithm import Algorithm
from bmexplore.updates.machine_rule import MachineRule, machines_of
from bmexplore.updates.update_rule import wrapped_rules

#: Probabilities and coefficients count as equal if they agree to this many decimals.
_DECIMALS = 8
#: A hidden unit that stays off with at least this probability, in every state, does nothing.
_ALWAYS_OFF = 1 - 1e-9
_DIGEST_BYTES = 8


@dataclass(frozen=True)
class CanonicalForm:
    """What an algorithm comes to on one model."""

    #: A short text that two algorithms share only if they do the same.
    digest: str
    #: Which part of the algorithm has no effect, if there is such a part. The algorithm is then a
    #: simpler one in disguise, and could beat the simpler one only by luck.
    idle_part: str | None


def canonical_form(algorithm: Algorithm, model: Model) -> CanonicalForm:
    """Return the form of an algorithm on a model.

    Raises:
        NotApplicable: One of the algorithm's machines cannot be built on this model.
    """
    digest = hashlib.blake2b(digest_size=_DIGEST_BYTES)
    idle_part = None
    for rule in algorithm.moves:
        if not isinstance(rule, MachineRule):
            digest.update(repr((rule.name, rule.model_dump())).encode())
            # A wrapper's dump does not tell one wrapped rule from another.
            for wrapped in wrapped_rules(rule).values():
                inner = canonical_form(Algorithm(wrapped), model)
                digest.update(inner.digest.encode())
                idle_part = idle_part or inner.idle_part
            continue
        other_settings = rule.model_dump(exclude={"layers", "bonds", "ghost"})
        digest.update(repr((rule.name, other_settings)).encode())
        machines = machines_of(rule, model)
        for machine in machines:
            digest.update(b"machine".join(_pieces_of_machine(machine)))
        idle_part = idle_part or _idle_part(rule, machines)
    return CanonicalForm(digest.hexdigest(), idle_part)


def _idle_part(rule: MachineRule, machines: Sequence[CompiledMachine]) -> str | None:
    if not rule.layers:
        return None
    for group in machines[0].unit_groups:
        only_adds = group.embedded_kinds is not None and len(group.outcomes) == 1
        if not (group.by_parity or only_adds) and _is_always_off(group).all():
            return "a layer has no effect, since its hidden units never switch on"
    leaves_terms_open = rule.bonds < 1 or not rule.ghost
    if leaves_terms_open and all(machine.all_bonded for machine in machines):
        return "the setting of bonds or ghost has no effect, since it leaves no term without a bond"
    return None


def _is_always_off(group: UnitGroup) -> Array:
    """Return for each kind of unit whether it stays off in every state."""
    is_off = group.probabilities[..., 0].min(axis=1) > _ALWAYS_OFF
    if group.embedded_kinds is None:
        return is_off
    return is_off[group.embedded_kinds].all(axis=(1, 2))


def _pieces_of_machine(machine: CompiledMachine) -> Iterator[bytes]:
    group_digests = [_digest_of_units(group) for group in machine.unit_groups]
    # The units are drawn independently, so the order of their groups has no effect.
    yield from sorted(group_digests)
    for terms in machine.runtime_terms:
        yield _whole_numbers(terms.sites)
        yield _rounded(terms.constant)
        yield _rounded(np.array(terms.bonded))
    for part in machine.varying:
        yield group_digests[part.unit_group]
        yield _whole_numbers(part.sites)
        group = machine.unit_groups[part.unit_group]
        yield _digests_by_kind(part.changes, group)[group.kinds].tobytes()


def _digest_of_units(group: UnitGroup) -> bytes:
    probabilities = group.probabilities
    width = group.cells.shape[1]
    if group.by_parity and width <= 4:
        # Bonds are spelt out for each state of their cell, as the units of a layer are.
        parity_of_state = np.bitwise_count(np.arange(2**width)) % 2
        probabilities = probabilities[:, parity_of_state]
    digest = hashlib.blake2b(repr(list(group.outcomes)).encode(), digest_size=_DIGEST_BYTES)
    is_active = ~_is_always_off(group)[group.kinds]
    # The order in which the units are listed has no effect either.
    order = np.flatnonzero(is_active)[np.lexsort(group.cells[is_active].T)]
    digest.update(_whole_numbers(group.cells[order]))
    digest.update(_digests_by_kind(probabilities, group)[group.kinds[order]].tobytes())
    return digest.digest()


def _digests_by_kind(tables: Array, group: UnitGroup) -> Array:
    """Return a digest of each kind's tables, which does not depend on how kinds are numbered."""
    digests = _digests(_rounded(table) for table in tables)
    if group.embedded_kinds is None:
        return digests
    return _digests(row.tobytes() for row in digests[group.embedded_kinds])


def _digests(texts: Iterable[bytes]) -> Array:
    digests = [hashlib.blake2b(text, digest_size=_DIGEST_BYTES).digest() for text in texts]
    return np.frombuffer(b"".join(digests), np.uint64)


def _whole_numbers(values: Array) -> bytes:
    return values.astype(np.int64).tobytes()


def _rounded(values: Array) -> bytes:
    return (values.round(_DECIMALS) + 0.0).tobytes()  # Adding zero turns −0 into 0.
