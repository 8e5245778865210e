"""The states from which chains start. Each of them is allowed by the model's tables."""

import weakref

import numpy as np

from bmexplore.errors import InputError, cause_of
from bmexplore.kernels.jit import Array
from bmexplore.model.kernel_starts import FOUND, IMPOSSIBLE, Network
from bmexplore.model.model import Model, site_values, table_energies
from bmexplore.model.start_search import constraint_network, search_for_start
from bmexplore.model.tables import flat_energies

#: Each of the two searches for a start gives up after reading this many table entries, which takes
#: a few seconds, and this many more for each site of each constraint.
MAX_EFFORT = 3 * 10**8
MAX_EFFORT_PER_SITE = 2000

#: The allowed states of a model with more sites are never listed.
_MOST_LISTED_SITES = 64

#: Some sites, and the internal value at which each of them is held.
Held = tuple[Array, Array]

_NETWORKS: weakref.WeakKeyDictionary[Model, Network] = weakref.WeakKeyDictionary()


class NoAllowedState(InputError):
    """It is proved that the model's tables forbid every state."""


class NoStartFound(InputError):
    """The search for an allowed state gave up. There may still be one."""


def random_states(model: Model, rng: np.random.Generator, count: int) -> Array:
    """Draw random states, in the same way as bmexplore draws the starts of chains.

    Args:
        model: The model. Its temperature does not matter.
        rng: The generator from which all the random numbers come.
        count: The number of states.

    Returns:
        Independent, allowed states as int8, shaped (count, site). They hold what a move's spins
        hold: ±1, or the index of each site's value if the model has more than two.

    Raises:
        InputError: If the model allows no state, or none was found.
    """
    return random_starts(model, rng, count)


def random_starts(
    model: Model, rng: np.random.Generator, count: int, held: Held | None = None
) -> Array:
    """Return independent, widely dispersed states, shaped (count, site).

    If the model has forbidden states, the starts are allowed and agree with `held`. Otherwise every
    site is drawn uniformly, and the caller imposes what is held.

    Raises:
        NoAllowedState: If no state is allowed.
        NoStartFound: If no allowed state was found within the limit of effort.
    """
    if model.draw_start is None and not model.has_forbidden_states:
        return site_values(model).random_states(rng, (count, model.n_spins))
    return np.array([_random_start(model, rng, held) for _ in range(count)])


def _random_start(model: Model, rng: np.random.Generator, held: Held | None) -> Array:
    if model.draw_start is None:
        return searched_start(model, rng, held)
    state = _drawn_start(model, rng)
    if held is None:
        return state
    sites, values = held
    state[sites] = values
    return state if are_allowed(model, state[None])[0] else searched_start(model, rng, held)


def fixed_start(model: Model) -> Array:
    """Return the ordered state if it is allowed, and otherwise always the same allowed state."""
    ordered = site_values(model).ordered_state(model.n_spins)
    if are_allowed(model, ordered[None])[0]:
        return ordered
    return _random_start(model, np.random.default_rng(0), held=None)


def are_allowed(model: Model, states: Array) -> Array:
    """Return for each row of internal `states` whether the model allows it."""
    if not model.has_forbidden_states:
        return np.ones(len(states), bool)
    return table_energies(model, states) < np.inf


def broken_constraint(model: Model, state: Array) -> str | None:
    """Return words such as "the tables 'link' forbid a = 1, b = 1", or None if all is allowed."""
    values = site_values(model)
    indices = values.table_indices(state)
    for name, tables in model.tables.items():
        entries = np.ravel_multi_index(tuple(indices[tables.sites].T), tables.energies.shape[1:])
        broken = np.flatnonzero(np.isinf(flat_energies(tables)[tables.kinds, entries]))
        if len(broken) > 0:
            sites = tables.sites[broken[0]].tolist()
            labels = sites if model.labels is None else [model.labels[site] for site in sites]
            return (
                f"the tables {name!r} forbid the values {values.show(state[sites]).tolist()} "
                f"on the sites {labels}"
            )
    return None


def all_allowed_states(model: Model, held: Held | None, most: int) -> Array | None:
    """Return every allowed state, or None if the first sites already have over `most` states."""
    if model.n_spins > _MOST_LISTED_SITES:
        return None
    values = site_values(model)
    choices = [np.array(values.internal, np.int8)] * model.n_spins
    if held is not None:
        for site, value in zip(*held, strict=True):
            choices[site] = np.array([value], np.int8)
    last_sites = [(tables, tables.sites.max(axis=1)) for tables in model.tables.values()]

    states = np.zeros((1, 0), np.int8)
    for site, own_values in enumerate(choices):
        new_column = np.tile(own_values, len(states))
        states = np.column_stack([states.repeat(len(own_values), axis=0), new_column])
        for tables, last_site in last_sites:
            for row in np.flatnonzero(last_site == site):
                indices = values.table_indices(states[:, tables.sites[row]])
                states = states[tables.energies[tables.kinds[row], *indices.T] < np.inf]
        if len(states) > most:
            return None
    return states


def _drawn_start(model: Model, rng: np.random.Generator) -> Array:
    """Call the model's `draw_start`, and check what it gives."""
    assert model.draw_start is not None
    try:
        shown = np.asarray(model.draw_start(rng))
    except (Exception, SystemExit) as error:
        raise InputError(f"the model's draw_start: {cause_of(error)}") from error
    values = site_values(model)
    if shown.shape != (model.n_spins,) or not values.are_shown_values(shown):
        raise InputError(
            f"the model's draw_start must give {model.n_spins} values, each {values.in_words}, "
            f"not {shown!r:.80}"
        )
    state = values.to_internal(shown)
    if reason := broken_constraint(model, state):
        raise InputError(f"the model's draw_start gave a forbidden state: {reason}")
    return state


def searched_start(
    model: Model, rng: np.random.Generator, held: Held | None = None, part_of_effort: float = 1.0
) -> Array:
    """Return a random allowed state that owes nothing to the model's `draw_start`."""
    if model not in _NETWORKS:
        groups = list(model.tables.values())
        _NETWORKS[model] = constraint_network(groups, model.n_spins, model.n_values)
    network = _NETWORKS[model]
    values = site_values(model)
    domains = np.full(model.n_spins, 2**model.n_values - 1, np.int64)
    if held is not None:
        sites, held_values = held
        domains[sites] = 1 << values.table_indices(held_values).astype(np.int64)

    most_effort = int(part_of_effort * (MAX_EFFORT + MAX_EFFORT_PER_SITE * len(network.row_sites)))
    end, indices = search_for_start(network, domains, rng, most_effort)
    if end == FOUND:
        return np.sort(np.array(values.internal, np.int8))[indices]
    if end == IMPOSSIBLE and held is None:
        raise NoAllowedState("the model has no allowed state: its tables contradict each other")
    if end == IMPOSSIBLE:
        raise NoAllowedState("the clamp leaves no allowed state: the model's tables forbid it")
    subject = "a start" if held is None else "a start that agrees with the clamp"
    raise NoStartFound(
        f"could not find {subject}: every state that was tried is forbidden ({most_effort:.1e} "
        "table entries were read), though allowed states may exist; give one as `initial`, or "
        "give the model a `draw_start`"
    )
