"""Checking the states and the clamped values that a user gives, in the model's own values."""

import os
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from bmexplore.errors import InputError, unknown
from bmexplore.kernels.jit import Array
from bmexplore.model.clamping import Clamp
from bmexplore.model.model import Model, site_values
from bmexplore.model.starts import NoStartFound, are_allowed, broken_constraint, searched_start

#: States as an array, or the path of a .npy file that holds them.
GivenStates = ArrayLike | str | os.PathLike[str]
#: For each clamped label, one value for all chains or one value for each chain.
GivenClamp = Mapping[Any, ArrayLike]
#: The kinds of variable that a user is told of. A "discrete" one takes more than two values.
ShownVartype = Literal["spin", "binary", "discrete"]

_LABELS_SHOWN = 20
#: The part of the usual effort with which a clamp is checked for a contradiction.
_EFFORT_FOR_CLAMP = 0.01


def labels_of(model: Model) -> Sequence[Hashable]:
    """Return the names of the model's sites, which are their numbers unless it has labels."""
    return range(model.n_spins) if model.labels is None else model.labels


def vartype_of(model: Model) -> ShownVartype:
    """Return the kind of the model's variables."""
    return model.vartype if model.values is None else "discrete"


def values_of(model: Model) -> tuple[int, ...]:
    """Return the values that the user sees, in the order of the axes of a table."""
    return tuple(sorted(site_values(model).shown) if model.values is None else model.values)


def read_states(given: GivenStates, what: str) -> Array:
    """Return the given states as an array. Nothing is ever unpickled."""
    if not isinstance(given, str | os.PathLike):
        return _as_array(given, what)
    try:
        # A mapped file is not read until its shape has been checked.
        return np.asarray(np.lib.format.open_memmap(given, mode="r"))
    except (OSError, ValueError) as error:
        raise InputError(
            f"{what}: cannot read {given} as a .npy file of numbers: {error}"
        ) from None


def internal_states(states: Array, model: Model, chains: int, what: str) -> Array:
    """Return internal states shaped (chain, site), from one state or from one for each chain."""
    n_spins = model.n_spins
    if states.shape not in ((n_spins,), (chains, n_spins)):
        hint = "; to go on from a run's states, give states[:, -1]" if states.ndim == 3 else ""
        raise InputError(
            f"{what} must be shaped ({chains}, {n_spins}) for {chains} chains of {n_spins} sites, "
            f"or ({n_spins},) for the same state in every chain, not {states.shape}{hint}"
        )
    return np.broadcast_to(_internal_values(states, model, what), (chains, n_spins))


def require_allowed(states: Array, model: Model, clamp: Clamp | None, what: str) -> None:
    """Raise an InputError if the model forbids any chain's state, once the clamp is imposed."""
    if not model.has_forbidden_states:
        return
    if clamp is not None:
        states = states.copy()
        states[:, clamp.sites] = clamp.spins
    is_allowed = are_allowed(model, states)
    if not is_allowed.all():
        chain = int(is_allowed.argmin())
        with_clamp = "" if clamp is None else ", with its clamped values,"
        raise InputError(
            f"{what}: the state of chain {chain}{with_clamp} is forbidden, since "
            f"{broken_constraint(model, states[chain])}"
        )


def require_possible_clamp(clamp: Clamp | None, model: Model) -> None:
    """Raise NoAllowedState if a short search proves that the clamp leaves no allowed state."""
    if clamp is None or not model.has_forbidden_states:
        return
    for spins in np.unique(clamp.spins, axis=0):
        with suppress(NoStartFound):  # The user may know a state, and give it as `initial`.
            searched_start(model, np.random.default_rng(0), (clamp.sites, spins), _EFFORT_FOR_CLAMP)


def require_clampable(model: Model) -> None:
    """Raise an InputError if the model's averages would be wrong with a clamp."""
    if model.estimators is not None:
        raise InputError(
            "cannot clamp sites of this model: its spins stand for another system, such as a "
            "quantum model, and its estimators are wrong once a spin is clamped"
        )


def checked_clamp(given: GivenClamp | None, model: Model, chains: int) -> Clamp | None:
    """Return the clamp that the user means, or None if no site is clamped."""
    if given is None:
        return None
    if not isinstance(given, Mapping):
        raise InputError(f"clamp must be a dict from labels to values, not {given!r:.80}")
    if not given:
        return None
    require_clampable(model)
    labels = labels_of(model)
    site_of_label = {label: site for site, label in enumerate(labels)}
    spins_of_site = {}
    for label, value in given.items():
        site = _site_of(label, site_of_label)
        what = f"the clamp of {label!r}"
        if site in spins_of_site:
            raise InputError(f"{what} is given twice")
        values = _as_array(value, what)
        if values.shape not in ((), (chains,)):
            raise InputError(
                f"{what} must be one value, or one for each of the {chains} chains, "
                f"not an array shaped {values.shape}"
            )
        spins_of_site[site] = np.broadcast_to(_internal_values(values, model, what), chains)
    if len(spins_of_site) == model.n_spins:
        raise InputError("every site is clamped, so there is nothing to sample")
    sites = sorted(spins_of_site)
    return Clamp(np.array(sites), np.stack([spins_of_site[site] for site in sites], axis=1))


def _site_of(label: Hashable, site_of_label: Mapping[Hashable, int]) -> int:
    if label in site_of_label:
        return site_of_label[label]
    # The command line gives every label as text.
    matches = [site for own, site in site_of_label.items() if str(own) == label]
    if len(matches) == 1:
        return matches[0]
    names = [str(own) for own in site_of_label]
    if len(names) <= _LABELS_SHOWN:
        raise InputError(f"clamp: {unknown('label', label, names)}")
    raise InputError(f"clamp: unknown label {label!r}; the labels are {names[0]} to {names[-1]}")


def _as_array(given: Any, what: str) -> Array:
    try:
        return np.asarray(given)
    except ValueError as error:
        raise InputError(f"{what} must be an array of numbers: {error}") from None


def _internal_values(values: Array, model: Model, what: str) -> Array:
    allowed = site_values(model)
    if values.dtype.kind not in "biuf":
        raise InputError(f"{what} must hold the numbers {allowed.in_words}, not {values.dtype}")
    if not allowed.are_shown_values(values):
        wrong = values[~np.isin(values, allowed.shown)].flat[0]
        raise InputError(f"{what} holds {wrong}, but this model's sites are {allowed.in_words}")
    return allowed.to_internal(values)
