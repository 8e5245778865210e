"""Checks of a move against exact enumeration."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc

from bmexplore.engines.lattice.choice import preferring
from bmexplore.errors import BrokenTies, NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, negative_energy
from bmexplore.moves import Move
from bmexplore.moves.corrected import CorrectedProposal, OpaqueSweep
from bmexplore.sampling.exact import Enumeration
from bmexplore.updates.rules import Algorithm, NamedAlgorithm, resolve

CHECKS = ("distribution", "ergodicity")
FALSE_ALARM = 1e-4
REPLICAS = 40_000
#: Moves that evaluate the whole weight, in Python, take fewer.
_STEPS, _SLOW_STEPS = 6, 2
_LEVELS = 16
_SINGLE_STATES = 512

#: A chain must visit every state this likely within _PATIENCE steps, where 100 visits are due.
_LIKELY = 1 / 2000
_PATIENCE = 200_000
_THOROUGH_CHAINS, _QUICK_CHAINS, _QUICK_STATES = 4, 60, 8
_MOST_STARTS = 2**16


class Check(NamedTuple):
    name: str
    passed: bool
    detail: str


def check_algorithm(
    algorithm: Algorithm | NamedAlgorithm,
    model: Model,
    seed: np.random.SeedSequence,
    wanted: Sequence[str] = CHECKS,
) -> list[Check]:
    """Ties are checked whatever is `wanted`."""
    exact, rng = Enumeration(model), np.random.default_rng(seed)
    try:
        move, _ = _built(algorithm, exact, planes=False)
    except BrokenTies as error:
        return [Check("ties", False, str(error))]
    found = [Check("ties", True, "any tied groups keep F, and are chosen consistently")]
    if "distribution" in wanted:
        found.append(_check_distributions(algorithm, exact, rng))
    if "ergodicity" in wanted:
        found.append(check_ergodicity(move, exact, rng))
    return found


def _built(
    algorithm: Algorithm | NamedAlgorithm, on: Enumeration, planes: bool
) -> tuple[Move, bool]:
    with preferring(planes) as preference:
        return resolve(algorithm, on.model).build(on.model), preference.possible


def _check_distributions(
    algorithm: Algorithm | NamedAlgorithm, exact: Enumeration, rng: np.random.Generator
) -> Check:
    move, on_planes = _built(algorithm, exact, planes=False)
    trials = [(move, exact)]
    # A small system at its Tc or below hardly leaves its ground states, and hides mistakes there.
    with contextlib.suppress(NotApplicable):
        if warm := exact.warmer():
            trials.append((_built(algorithm, warm, planes=False)[0], warm))
    if on_planes:  # the path that a larger instance takes
        trials.append((_built(algorithm, trials[-1][1], planes=True)[0], trials[-1][1]))
    found = [check_distribution(*each, rng, REPLICAS, FALSE_ALARM / len(trials)) for each in trials]
    if on_planes:
        found[-1] = found[-1]._replace(detail=f"on the path for lattices, {found[-1].detail}")
    failed = [check for check in found if not check.passed]
    return Check("distribution", not failed, "; ".join(check.detail for check in failed or found))


def check_distribution(
    move: Move,
    exact: Enumeration,
    rng: np.random.Generator,
    replicas: int,
    false_alarm: float = FALSE_ALARM,
) -> Check:
    """Exact samples must still be exact after a few steps.

    Replicas are independent, so the false-alarm rate holds however slowly the move mixes.
    """
    spins, state = exact.spins[exact.draw(rng, replicas)], move.start(rng.spawn(1)[0])
    slow = isinstance(move, CorrectedProposal | OpaqueSweep)
    for replica in spins:
        move.forget(state)
        move.advance(state, replica, _SLOW_STEPS if slow else _STEPS)
    if (np.abs(spins) != 1).any():
        return Check("distribution", False, f"a spin became {spins[np.abs(spins) != 1][0]}")
    counts = np.bincount(exact.number(spins), minlength=len(exact.spins))
    events = [(text, counts[at].sum(), exact.probability[at].sum()) for text, at in _events(exact)]
    texts, seen, due = map(np.array, zip(*events, strict=True))
    due = due.clip(0, 1)
    tails = 2 * np.minimum(bdtr(seen, replicas, due), bdtrc(seen - 1, replicas, due))
    worst = tails.argmin()
    # Bonferroni: half the rate is shared among the events, half goes to the χ² of all states.
    p_value = min(1, 2 * len(events) * tails[worst], 2 * _chi_squared(counts, exact.probability))
    detail = f"at T = {1 / exact.model.beta:.4g}, p = {p_value:.2g} on {replicas} replicas"
    if p_value >= false_alarm:
        return Check("distribution", True, detail)
    example = f"{texts[worst]} in {seen[worst]}, where {due[worst] * replicas:.1f} are due"
    return Check("distribution", False, f"{detail}: {example}")


def _events(exact: Enumeration) -> Iterator[tuple[str, Any]]:
    magnetization = exact.spins.mean(axis=1)
    for name, values in {
        "energy per spin": exact.energy,
        "m": magnetization,
        "|m|": np.abs(magnetization),
    }.items():
        quantiles = np.append(np.linspace(0, 1, _LEVELS + 1)[1:-1], [0.001, 0.01, 0.99, 0.999])
        levels = np.quantile(values, quantiles, weights=exact.probability, method="inverted_cdf")
        for level in np.unique(levels):
            yield f"{name} ≤ {level:.4g}", values <= level + 1e-12 * np.abs(values).max()
    for terms in negative_energy(exact.model):
        for sites in terms.sites[:64]:
            product = exact.spins[:, sites].prod(axis=1, dtype=np.int8)
            yield f"the product of spins {sites.tolist()} is +1", product > 0
    for state in np.argsort(-exact.probability)[:_SINGLE_STATES]:
        yield f"the state is {exact.show(state)}", state


def _chi_squared(counts: Array, probability: Array) -> float:
    """The p-value over all states, with rare ones binned so that the χ² law holds."""
    order = np.argsort(-probability)
    due = probability[order] * counts.sum()
    bins = np.unique((np.cumsum(due[::-1]) // 100)[::-1].clip(1), return_inverse=True)[1]
    seen, due = np.bincount(bins, counts[order]), np.bincount(bins, due)
    seen, due = seen[due >= 25], due[due >= 25]
    return float(chdtrc(len(due) - 1, ((seen - due) ** 2 / due).sum())) if len(due) > 1 else 1.0


def check_ergodicity(move: Move, exact: Enumeration, rng: np.random.Generator) -> Check:
    """Every chain must find the likely states, and every state must lead to where chains go."""
    likely = np.argsort(-exact.probability)[: (exact.probability >= _LIKELY).sum()]
    goals = [likely] * _THOROUGH_CHAINS + [likely[:_QUICK_STATES]] * _QUICK_CHAINS
    state = move.start(rng.spawn(1)[0])
    for start, goal in zip(exact.draw(rng, len(goals)), goals, strict=True):
        visited = np.zeros(len(exact.spins), bool)
        for states in _walk(move, state, exact, start, 256):
            visited[states] = True
            if visited[goal].all():
                break
        else:
            missed = goal[~visited[goal]][0]
            return Check(
                "ergodicity",
                False,
                f"{_PATIENCE} steps from {exact.show(start)} never reached {exact.show(missed)}, "
                f"where {exact.probability[missed] * _PATIENCE:.0f} visits are due",
            )
    # From here on, `visited` holds states that are known to be connected to the last chain.
    starts = rng.permutation(len(visited))[:_MOST_STARTS]
    for start in starts:
        path = [np.array([start])]
        for states in () if visited[start] else _walk(move, state, exact, start, 2):
            path.append(states)
            if visited[states].any():
                break
        if not visited[path[-1]].any():
            return Check(
                "ergodicity",
                False,
                f"{_PATIENCE} steps from {exact.show(start)} met only "
                f"{len(np.unique(np.concatenate(path)))} states, and none that other chains visit",
            )
        visited[np.concatenate(path)] = True
    return Check(
        "ergodicity",
        True,
        f"{len(starts)} of {len(visited)} states were tried and are connected; "
        f"chains found all {len(likely)} of probability {_LIKELY:g} or more",
    )


def _walk(move: Move, state: Any, exact: Enumeration, start: int, rows: int) -> Iterator[Array]:
    """The states of a chain, in growing pieces, until patience runs out."""
    spins, left = exact.spins[start].copy(), _PATIENCE
    move.forget(state)
    while left:
        out = np.empty((min(rows, left), len(spins)), np.int8)
        move.record(state, spins, 1, out)
        yield exact.number(out)
        left, rows = left - len(out), min(2 * rows, 2048)
