"""Checks of a move against exact enumeration."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import bdtr, bdtrc, chdtrc

from bmexplore.engines.tasks import EngineName
from bmexplore.errors import BrokenTies, NotApplicable
from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model, negative_energy, site_values
from bmexplore.model.value_sums import value_counts
from bmexplore.moves.move import Move, engine_names
from bmexplore.sampling.exact import Enumeration
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm, resolve

CHECKS = ("distribution", "ergodicity")
#: The probability that an exact move fails the check of its distribution.
FALSE_ALARM = 1e-4
#: The number of exact samples that the check of the distribution advances.
REPLICAS = 40_000
#: Each replica takes this many steps, or fewer if the move declares that its steps are slow.
_STEPS = 6
_SLOW_STEPS = 2

# The events whose frequencies are tested: an observable is below one of these quantiles, a term's
# product is +1, two many-valued sites are equal, or the state is one of the likeliest.
_QUANTILES = np.append(np.arange(1, 16) / 16, [0.001, 0.01, 0.99, 0.999])
_TERMS_PER_ORDER = 64
_LIKELIEST_STATES = 512
# The χ² test pools rare states into bins in which about this many replicas are due. The χ² law
# does not hold for a bin with too few, so such a bin is left out.
_DUE_PER_BIN = 100
_FEWEST_DUE_PER_BIN = 25

#: A chain must visit every state this likely within _PATIENCE steps, in which 100 visits are due.
_LIKELY = 1 / 2000
_PATIENCE = 200_000
# A thorough chain must visit all the likely states, and a quick chain only the few likeliest.
_THOROUGH_CHAINS = 4
_QUICK_CHAINS = 60
_QUICK_STATES = 8
#: At most this many states are tried as starts.
_MOST_STARTS = 2**16
_MOST_STEPS_PER_CALL = 2048

#: The engines of the built-in moves that have no part on the lattice engine.
_OTHER_ENGINES = ("general", "python", "numpy")


class Check(NamedTuple):
    """The result of one check. `detail` says what was tested, or what went wrong."""

    name: str
    passed: bool
    detail: str


def check_algorithm(
    algorithm: Algorithm | NamedAlgorithm,
    model: Model,
    seed: np.random.SeedSequence,
    wanted: Sequence[str] = CHECKS,
) -> list[Check]:
    """Return the check of the algorithm's ties on a small model, and then the `wanted` checks."""
    exact = Enumeration(model)
    rng = np.random.default_rng(seed)
    try:
        move = _build(algorithm, exact.model, "general")
    except BrokenTies as error:
        return [Check("ties", False, str(error))]
    checks = [
        Check(
            "ties", True, "flipping a tied group changes neither F nor the probability of the ties"
        )
    ]
    if "distribution" in wanted:
        checks.append(_check_distributions(algorithm, exact, rng))
    if "ergodicity" in wanted:
        checks.append(check_ergodicity(move, exact, rng))
    return checks


def _build(algorithm: Algorithm | NamedAlgorithm, model: Model, engine: EngineName) -> Move:
    model = dataclasses.replace(model, preferred_engine=engine)
    return resolve(algorithm, model).build(model)


def may_use_lattice_engine(move: Move) -> bool:
    """Return whether any part of a move may run on the lattice engine.

    A plugin's own move may wrap a built-in move without saying so, and therefore counts.
    """
    return any(name not in _OTHER_ENGINES for name in engine_names(move))


class _Trial(NamedTuple):
    """A move to check on one enumeration, and the words that begin its detail."""

    move: Move
    exact: Enumeration
    prefix: str = ""


def _trials(algorithm: Algorithm | NamedAlgorithm, exact: Enumeration) -> list[_Trial]:
    trials = [_Trial(_build(algorithm, exact.model, "general"), exact)]
    # A small system at its Tc or below hardly leaves its ground states, and hides mistakes there.
    try:
        warm = exact.warmer()
        if warm is not None:
            trials.append(_Trial(_build(algorithm, warm.model, "general"), warm))
    except NotApplicable:  # An algorithm need not apply at the other temperature.
        pass
    # A large instance of the model may run on the lattice engine.
    warmest = trials[-1].exact
    move = _build(algorithm, warmest.model, "lattice")
    if "lattice" in engine_names(move):
        trials.append(_Trial(move, warmest, "on the lattice engine, "))
    elif may_use_lattice_engine(move):
        trials.append(_Trial(move, warmest, "with any built-in part on the lattice engine, "))
    return trials


def _check_distributions(
    algorithm: Algorithm | NamedAlgorithm, exact: Enumeration, rng: np.random.Generator
) -> Check:
    """Check the distribution in every trial. The trials share the rate of false alarms."""
    trials = _trials(algorithm, exact)
    details = []
    failures = []
    for trial in trials:
        check = check_distribution(
            trial.move, trial.exact, rng, REPLICAS, FALSE_ALARM / len(trials)
        )
        details.append(trial.prefix + check.detail)
        if not check.passed:
            failures.append(details[-1])
    if failures:
        return Check("distribution", False, "; ".join(failures))
    return Check("distribution", True, "; ".join(details))


def check_distribution(
    move: Move,
    exact: Enumeration,
    rng: np.random.Generator,
    replicas: int,
    false_alarm: float = FALSE_ALARM,
) -> Check:
    """Check that exact samples are still exact after a few steps of a move.

    The replicas are independent, so the rate of false alarms holds however slowly the move mixes.
    """
    spins = exact.spins[exact.draw(rng, replicas)]
    state = move.start(rng.spawn(1)[0])
    steps = _SLOW_STEPS if move.has_slow_steps else _STEPS
    for replica in spins:
        move.forget(state)
        move.advance(state, replica, steps)
    wrong_values = spins[~np.isin(spins, site_values(exact.model).internal)]
    if len(wrong_values):
        return Check("distribution", False, f"a spin became {wrong_values[0]}")

    counts = np.bincount(exact.number(spins), minlength=len(exact.spins))
    entered = np.flatnonzero(counts * ~exact.is_allowed)
    if len(entered):
        return Check("distribution", False, f"entered the forbidden state {exact.show(entered[0])}")
    events = [_test_event(text, states, counts, exact) for text, states in _events(exact)]
    worst = min(events, key=lambda event: event.p_value)
    # Bonferroni: half the rate is shared among the events, and half goes to the χ² of all states.
    p_value = min(1, 2 * len(events) * worst.p_value, 2 * _chi_squared(counts, exact.probability))
    detail = f"at T = {1 / exact.model.beta:.4g}, p = {p_value:.2g} on {replicas} replicas"
    if p_value >= false_alarm:
        return Check("distribution", True, detail)
    example = f"{worst.text} in {worst.seen} of them, where {worst.due:.1f} are expected"
    return Check("distribution", False, f"{detail}: {example}")


class _TestedEvent(NamedTuple):
    """An event, the replicas in which it was seen and is due, and a two-sided p-value."""

    text: str
    seen: int
    due: float
    p_value: float


def _test_event(text: str, states: Any, counts: Array, exact: Enumeration) -> _TestedEvent:
    replicas = counts.sum()
    seen = counts[states].sum()
    probability = min(exact.probability[states].sum(), 1.0)  # The sum may round to above 1.
    at_most_seen = bdtr(seen, replicas, probability)
    at_least_seen = bdtrc(seen - 1, replicas, probability)
    return _TestedEvent(text, seen, probability * replicas, 2 * min(at_most_seen, at_least_seen))


def _events(exact: Enumeration) -> Iterator[tuple[str, Any]]:
    """Yield each event's description, and its states as a mask or as one state's number."""
    observables = {"energy per spin": exact.energy, **_measures_of_order(exact)}
    for name, values in observables.items():
        levels = np.quantile(values, _QUANTILES, weights=exact.probability, method="inverted_cdf")
        rounding = 1e-12 * np.abs(values).max()
        for level in np.unique(levels):
            yield f"{name} ≤ {level:.4g}", values <= level + rounding
    for terms in negative_energy(exact.model):
        for sites in terms.sites[:_TERMS_PER_ORDER]:
            product = exact.spins[:, sites].prod(axis=1, dtype=np.int8)
            yield f"the product of spins {sites.tolist()} is +1", product > 0
    if exact.model.n_values > 2:
        for first, second in itertools.combinations(range(exact.model.n_spins), 2):
            are_equal = exact.spins[:, first] == exact.spins[:, second]
            yield f"the sites {first} and {second} have the same value", are_equal
    for state in np.argsort(-exact.probability)[:_LIKELIEST_STATES]:
        yield f"the state is {exact.show(state)}", state


def _measures_of_order(exact: Enumeration) -> dict[str, Array]:
    """Return the value in each state of a few sums over the sites, by their names."""
    if exact.model.values is None:
        magnetization = exact.spins.mean(axis=1)
        return {"m": magnetization, "|m|": np.abs(magnetization)}
    counts = value_counts(exact.spins, exact.model.n_values)
    measures = {"the count of the commonest value": counts.max(axis=0)}
    for value, count in zip(exact.model.values, counts, strict=True):
        measures[f"the count of the value {value}"] = count
    return measures


def _chi_squared(counts: Array, probability: Array) -> float:
    """Return the p-value of the counts of all the states, by a χ² test."""
    likeliest_first = np.argsort(-probability)
    due_per_state = probability[likeliest_first] * counts.sum()
    # Bins are filled from the rarest state up. The first two are merged, so that the first is full.
    due_from_here_on = np.cumsum(due_per_state[::-1])[::-1]
    _, bins = np.unique(np.maximum(due_from_here_on // _DUE_PER_BIN, 1), return_inverse=True)
    seen = np.bincount(bins, counts[likeliest_first])
    due = np.bincount(bins, due_per_state)
    is_usable = due >= _FEWEST_DUE_PER_BIN
    seen, due = seen[is_usable], due[is_usable]
    if len(due) < 2:
        return 1.0
    return float(chdtrc(len(due) - 1, ((seen - due) ** 2 / due).sum()))


def check_ergodicity(move: Move, exact: Enumeration, rng: np.random.Generator) -> Check:
    """Check that every chain finds the likely states, and every state leads to where chains go."""
    allowed = np.flatnonzero(exact.is_allowed)
    likely = np.argsort(-exact.probability)[: (exact.probability >= _LIKELY).sum()]
    goals = [likely] * _THOROUGH_CHAINS + [likely[:_QUICK_STATES]] * _QUICK_CHAINS
    explorer = _Explorer(move, exact, rng.spawn(1)[0])
    for start, goal in zip(exact.draw(rng, len(goals)), goals, strict=True):
        visited = explorer.visit_all(start, goal)
        missed = goal[~visited[goal]]
        if len(missed):
            due = exact.probability[missed[0]] * _PATIENCE
            detail = (
                f"{_PATIENCE} steps from {exact.show(start)} never reached "
                f"{exact.show(missed[0])}, where {due:.0f} visits are expected"
            )
            return Check("ergodicity", False, detail)

    connected = visited  # the states that are known to lead to those of the last chain
    starts = rng.permutation(allowed)[:_MOST_STARTS]
    for start in starts:
        if connected[start]:
            continue
        path = explorer.visit_any(start, connected)
        if not connected[path].any():
            detail = (
                f"{_PATIENCE} steps from {exact.show(start)} met only {len(np.unique(path))} "
                "states, and none that other chains visit"
            )
            return Check("ergodicity", False, detail)
        connected[path] = True
    states = "states" if exact.is_allowed.all() else "allowed states"
    detail = (
        f"{len(starts)} of {len(allowed)} {states} were tried and are connected; "
        f"chains found all {len(likely)} of probability {_LIKELY:g} or more"
    )
    return Check("ergodicity", True, detail)


class _Explorer:
    """Runs a move from given states, until it reaches a goal or has taken _PATIENCE steps."""

    def __init__(self, move: Move, exact: Enumeration, rng: np.random.Generator) -> None:
        self._move = move
        self._exact = exact
        self._chain_state = move.start(rng)

    def visit_all(self, start: int, goal: Array) -> Array:
        """Try to visit all the states numbered in `goal`. Return a mask of the visited states."""
        visited = np.zeros(len(self._exact.spins), bool)
        for states in self._walk(start, first_steps=256):
            visited[states] = True
            if visited[goal].all():
                break
        return visited

    def visit_any(self, start: int, is_goal: Array) -> Array:
        """Try to visit any state of the mask `is_goal`. Return the states on the way."""
        path = [np.array([start])]
        for states in self._walk(start, first_steps=2):
            path.append(states)
            if is_goal[states].any():
                break
        return np.concatenate(path)

    def _walk(self, start: int, first_steps: int) -> Iterator[Array]:
        """Yield the numbers of a chain's states, in pieces of doubling length."""
        spins = self._exact.spins[start].copy()
        self._move.forget(self._chain_state)
        steps = first_steps
        steps_left = _PATIENCE
        while steps_left:
            out = np.empty((min(steps, steps_left), len(spins)), np.int8)
            self._move.record(self._chain_state, spins, 1, out)
            yield self._exact.number(out)
            steps_left -= len(out)
            steps = min(2 * steps, _MOST_STEPS_PER_CALL)
