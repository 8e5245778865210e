"""A plain Swendsen-Wang and Wolff sampler, written apart from the engines, with chosen mistakes."""

import numba
import numpy as np

from bmexplore import Move, Work

MISTAKES = []


def mistake_number(description):
    MISTAKES.append(description)
    return len(MISTAKES) - 1


NONE = mistake_number("none")
BOND = mistake_number("bond probability 2% off")
NO_GHOST = mistake_number("odd terms not tied to the ghost")
GHOST_FLIPS = mistake_number("the ghost's cluster is flipped")
PEEKS = mistake_number("the flip pattern depends on the spins")
CONTRARY_BATH = mistake_number("contrary flips in a heat bath")
IRREVERSIBLE = mistake_number("an irreversible proposal under accept")
NO_RESTORE = mistake_number("a rejection does not restore the spins")
TWICE = mistake_number("Wolff draws a unit twice")
CONTRARY_WOLFF = mistake_number("contrary flips in Wolff")
STOPS = mistake_number("Wolff stops once enough spins have flipped")


@numba.njit
def merge(labels, first, second):
    old, new = labels[first], labels[second]
    for site in range(len(labels)):
        if labels[site] == old:
            labels[site] = new


@numba.njit
def draw_clusters(links, strength, field, spins, mistake, uses_ghost):
    """Return the labels of the sites and, last, of the ghost."""
    ghost = len(spins)
    labels = np.arange(ghost + 1)
    probability = 1 - np.exp(-2 * strength)
    if mistake == BOND:
        probability *= 1.02
    if mistake == TWICE:
        probability = 1 - (1 - probability) ** 2
    for first, second in links:
        if spins[first] == spins[second] and np.random.random() < probability:
            merge(labels, first, second)
    if uses_ghost and mistake != NO_GHOST:
        for site in range(len(spins)):
            if np.random.random() < 1 - np.exp(-2 * field * spins[site]):
                merge(labels, site, ghost)
    return labels


@numba.njit
def decide_by_heat_bath(labels, field, spins, mistake, flips):
    last_flipped = False
    for label in range(len(spins)):
        odds = np.exp(-2 * field * spins[labels[:-1] == label].sum())
        if mistake == CONTRARY_BATH:
            odds *= 0.25 if last_flipped else 4.0
        flips[label] = np.random.random() < odds / (1 + odds)
        last_flipped = flips[label]


@numba.njit
def step(links, strength, field, spins, kind, mistake):
    """Take one step, and return the number of spins that were chosen to flip."""
    n_spins = len(spins)
    labels = draw_clusters(links, strength, field, spins, mistake, kind in ("bonds", "wolff"))
    flips = np.random.random(n_spins + 1) < 0.5  # a decision for each label
    if kind == "wolff":
        flips = np.arange(n_spins + 1) == labels[np.random.randint(n_spins)]
    if kind == "clusters":
        decide_by_heat_bath(labels, field, spins, mistake, flips)
    if mistake == PEEKS:
        differs = np.random.random() < 0.5 + 0.2 * spins[0] * spins[1]
        flips[labels[1]] = flips[labels[0]] ^ differs
    if mistake == IRREVERSIBLE:
        flips[labels[0]] = np.random.random() < 0.5 + 0.1 * spins[0]
    if mistake == CONTRARY_WOLFF:
        first_spin_ends_up = flips[labels[0]] != (spins[0] > 0)
        if first_spin_ends_up and np.random.random() < 0.1:
            return 0
    if mistake != GHOST_FLIPS:
        flips[labels[n_spins]] = False
    chosen = flips[labels[:n_spins]]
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
    """A sampler for a ferromagnet in a uniform field.

    `kind` says what closes the field: "bonds" to the ghost, a heat bath on "clusters", or "accept".
    The kind "wolff" has bonds to the ghost, and flips one cluster.
    """

    def __init__(self, model, kind, mistake="none"):
        links = model.terms["link"]
        self.links = links.sites.astype(np.int64)
        self.strength = model.beta * links.couplings[0]
        self.field = 0.0
        if "field" in model.terms:
            self.field = model.beta * model.terms["field"].couplings[0]
        self.kind = kind
        self.mistake = MISTAKES.index(mistake)

    def start(self, rng):
        seed(rng.integers(2**32))

    def advance(self, state, spins, steps):
        advance(self.links, self.strength, self.field, spins, self.kind, self.mistake, steps)
        return Work(steps, steps, steps)
