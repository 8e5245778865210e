"""A plain Swendsen-Wang and Wolff sampler, written apart from the engine, with chosen mistakes."""

import numba
import numpy as np

from bmexplore import Move, Work

MISTAKES = [
    "none",
    "bond probability 2% off",
    "odd terms not tied to the ghost",
    "the ghost's cluster is flipped",
    "the flip pattern depends on the spins",
    "contrary flips in a heat bath",
    "an irreversible proposal under accept",
    "a rejection does not restore the spins",
    "Wolff draws a unit twice",
    "contrary flips in Wolff",
    "Wolff stops once enough spins have flipped",
]
(
    NONE,
    BOND,
    NO_GHOST,
    GHOST_FLIPS,
    PEEKS,
    CONTRARY_BATH,
    IRREVERSIBLE,
    NO_RESTORE,
    TWICE,
    CONTRARY_WOLFF,
    STOPS,
) = range(len(MISTAKES))


@numba.njit
def clusters(links, strength, field, spins, mistake, ghost):
    """Labels of the sites and, last, the ghost."""
    n = len(spins)
    labels = np.arange(n + 1)
    p = (1 - np.exp(-2 * strength)) * (1.02 if mistake == BOND else 1)
    if mistake == TWICE:
        p = 1 - (1 - p) ** 2
    ties = [(i, j) for i, j in links if spins[i] == spins[j] and np.random.random() < p]
    if ghost and mistake != NO_GHOST:
        ties += [(i, n) for i in range(n) if np.random.random() < 1 - np.exp(-2 * field * spins[i])]
    for i, j in ties:
        old, new = labels[i], labels[j]
        for site in range(n + 1):
            if labels[site] == old:
                labels[site] = new
    return labels


@numba.njit
def step(links, strength, field, spins, kind, mistake):
    n = len(spins)
    labels = clusters(links, strength, field, spins, mistake, kind in ("bonds", "wolff"))
    flips = np.random.random(n + 1) < 0.5
    if kind == "wolff":
        flips = np.arange(n + 1) == labels[np.random.randint(n)]
    if kind == "clusters":
        last = False
        for label in range(n):
            gain = -2 * field * spins[labels[:n] == label].sum()
            odds = np.exp(gain) * ((0.25 if last else 4.0) if mistake == CONTRARY_BATH else 1)
            flips[label] = last = np.random.random() < odds / (1 + odds)
    if mistake == PEEKS:
        flips[labels[1]] = flips[labels[0]] ^ (np.random.random() < 0.5 + 0.2 * spins[0] * spins[1])
    if mistake == IRREVERSIBLE:
        flips[labels[0]] = np.random.random() < 0.5 + 0.1 * spins[0]
    if (
        mistake == CONTRARY_WOLFF
        and flips[labels[0]] != (spins[0] > 0)
        and np.random.random() < 0.1
    ):
        return 0
    if mistake != GHOST_FLIPS:
        flips[labels[n]] = False
    chosen = flips[labels[:n]]
    gain = -2 * field * spins[chosen].sum()
    if kind != "accept" or np.random.random() < np.exp(gain) or mistake == NO_RESTORE:
        spins[chosen] *= -1
    return chosen.sum()


@numba.njit
def advance(links, strength, field, spins, kind, mistake, steps):
    for _ in range(steps):
        flipped = step(links, strength, field, spins, kind, mistake)
        while mistake == STOPS and flipped < len(spins):
            flipped += step(links, strength, field, spins, kind, mistake)


@numba.njit
def seed(value):
    np.random.seed(value)


class Plain(Move):
    """For a ferromagnet in a uniform field. `kind` says what closes the field, or is "wolff"."""

    def __init__(self, model, kind, mistake="none"):
        link, field = model.terms["link"], model.terms.get("field")
        field = model.beta * field.couplings[0] if field else 0.0
        self.tables = (link.sites.astype(np.int64), model.beta * link.couplings[0], field)
        self.choices = (kind, MISTAKES.index(mistake))

    def start(self, rng):
        seed(rng.integers(2**32))

    def advance(self, state, spins, steps):
        advance(*self.tables, spins, *self.choices, steps)
        return Work(steps, steps, steps)
