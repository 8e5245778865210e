"""Observables that users define: as plugins, as plain functions, or as functions of means."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from bmexplore.errors import FaultyPlugin, InputError, NotApplicable, blaming
from bmexplore.kernels.jit import Array
from bmexplore.model.estimators import CLASSICAL_ENERGY
from bmexplore.model.model import Model, exact_symmetries, site_values
from bmexplore.model.starts import are_allowed, fixed_start, random_starts
from bmexplore.parameters import Plugin

#: A function that takes states shaped (n, site), and returns a number or an array for each.
StateFunction = Callable[[Array], ArrayLike]


class Observable(Plugin):
    """The base class of observable plugins. A subclass sets `name` and defines `build`.

    A run adds the columns NAME and NAME_err for it. They hold arrays if the observable is an array.

    Attributes:
        allows_clamp: Set this to False if the observable loses its meaning when some sites are
            clamped.
    """

    allows_clamp: ClassVar[bool] = True

    def replicas(self, model: Model) -> int:
        """Say on how many independent replicas the observable is measured.

        Args:
            model: The model whose states will be measured.

        Returns:
            1 by default, or 2 for an observable such as an overlap.
        """
        return 1

    @abstractmethod
    def build(self, model: Model) -> StateFunction:
        """Prepare to measure on one model.

        Args:
            model: The model whose states will be measured.

        Returns:
            A function that takes int64 states in the model's own values, shaped (n, site), or
            (replica, n, site) with two replicas. It returns a real number or a real array for each
            of the n states. It may be called from several threads at once.

        Raises:
            NotApplicable: If the observable has no meaning on this model.
        """

    def combine(self, model: Model, mean: Array) -> ArrayLike:
        """Turn the measured mean into the value that is reported. By default that is the mean.

        Args:
            model: The model that was measured.
            mean: The mean over all states of what the function from `build` returned.

        Returns:
            A number or an array. Its error comes from a jackknife.
        """
        return mean


@dataclass(frozen=True)
class FunctionOfMeans:
    """An observable that is a function of several means, such as ⟨m⁴⟩/⟨m²⟩².

    Args:
        function: A function that takes the means as its arguments, and returns a number or an
            array.
        of: A list with one function for each mean. Each of these functions takes states shaped
            (n, site), and returns the n values to average. All the values have the same shape.
    """

    function: Callable[..., ArrayLike]
    of: Sequence[StateFunction]

    def __post_init__(self) -> None:
        is_sequence = isinstance(self.of, list | tuple) and len(self.of) > 0
        if not (is_sequence and all(callable(each) for each in (self.function, *self.of))):
            raise InputError("FunctionOfMeans takes a function, and then a list of functions")


AnyObservable = Observable | FunctionOfMeans | StateFunction


@dataclass(frozen=True)
class PreparedObservable:
    """A user's observable on one model, in the one form that sampling knows.

    Both functions check what the user's code returns, and name the observable if it is wrong.
    """

    name: str
    replicas: int
    #: It takes internal states shaped (replica, n, site), and returns an array shaped (n, ...).
    measure: Callable[[Array], Array]
    #: It takes the mean and returns the reported value. It is None if that is the mean itself.
    combine: Callable[[Array], Array] | None
    #: The shape of what `measure` returns for one state.
    shape: tuple[int, ...]
    #: Whether its value changes when all the spins of a replica are reversed, as m and q do. With
    #: more than two values, whether it changes under a symmetry of the values.
    is_signed: bool


def prepare_observable(name: str, observable: AnyObservable, model: Model) -> PreparedObservable:
    """Return the observable ready for `model`. It is tried at once, so a fault costs no run."""
    label = f"the observable {name}"
    own = model.estimators
    if own is not None and name in (*own.series, *own.averages, CLASSICAL_ENERGY, "dtau"):
        raise InputError(f"the model measures {name!r} itself; give the observable another name")
    try:
        with blaming(label):
            replicas = observable.replicas(model) if isinstance(observable, Observable) else 1
            function = _function_of_states(observable, model)
    except FaultyPlugin:
        raise
    except NotApplicable as error:
        raise NotApplicable(f"{label} does not apply: {error}") from None
    if replicas not in (1, 2):
        raise FaultyPlugin(f"{label}: replicas must return 1 or 2, not {replicas!r}")
    values = site_values(model)

    def measure(replica_states: Array) -> Array:
        # The user gets 64 bits, in which a sum or a matrix product of spins cannot overflow.
        states = values.show(replica_states[:replicas]).astype(np.int64)
        with blaming(label):
            result = _real_array(function(states if replicas > 1 else states[0]))
        count = states.shape[1]
        if result.shape[:1] != (count,) or result.size == 0:
            raise FaultyPlugin(
                f"{label} must return a value for each of the {count} states that it is given, "
                f"not an array shaped {result.shape}"
            )
        if not np.isfinite(result).all():
            raise FaultyPlugin(f"{label} returned a value that is not finite")
        return result

    # The count differs from the number of sites, so that a sum over the wrong axis is noticed.
    count = 3 if model.n_spins == 2 else 2
    trial_states = random_starts(model, np.random.default_rng(0), replicas * count)
    trial_states = trial_states.reshape(replicas, count, model.n_spins)
    trial_states[:, 0] = fixed_start(model)
    on_trial = measure(trial_states)
    is_signed = any(_differ(measure(image), on_trial) for image in _images(trial_states, model))
    is_signed = is_signed or _tells_ordered_states_apart(measure, replicas, model)
    combine = _combiner(observable, model, label)
    return PreparedObservable(name, replicas, measure, combine, on_trial.shape[1:], is_signed)


def with_first_replica_reversed(replica_states: Array, model: Model, seed: int = 0) -> Array:
    """Return a copy of states shaped (replica, n, site), with the first replica reversed.

    With more than two values, each state gets one of the model's symmetries in place of a reversal.
    The `seed` chooses them.
    """
    reversed_states = replica_states.copy()
    if model.n_values == 2:
        reversed_states[0] = site_values(model).opposite(replica_states[0])
    else:
        rng = np.random.default_rng(seed)
        chosen = rng.choice(exact_symmetries(model), replica_states.shape[1])
        reversed_states[0] = np.take_along_axis(chosen.astype(np.int8), replica_states[0], axis=1)
    return reversed_states


def _images(replica_states: Array, model: Model) -> Iterator[Array]:
    """Yield the states with their first replica reversed, or changed by each symmetry in turn."""
    if model.n_values == 2:
        image = with_first_replica_reversed(replica_states, model)
        # The user's function need not be defined on a forbidden state.
        if are_allowed(model, image[0]).all():
            yield image
        return
    for permutation in exact_symmetries(model):
        image = replica_states.copy()
        image[0] = permutation[replica_states[0]]
        yield image


def _tells_ordered_states_apart(
    measure: Callable[[Array], Array], replicas: int, model: Model
) -> bool:
    """Return whether an observable differs between the uniform states of any orbit of values."""
    if model.n_values == 2:
        return False  # `_images` has compared the only two.
    for orbit in model.value_orbits:
        uniform = np.repeat(np.array(orbit, np.int8)[:, None], model.n_spins, axis=1)
        if len(orbit) > 1 and are_allowed(model, uniform[:1])[0]:
            values = measure(np.stack([uniform] * replicas))
            if _differ(values, np.broadcast_to(values[0], values.shape)):
                return True
    return False


def _differ(values: Array, reference: Array) -> bool:
    if values.shape != reference.shape:
        return True
    return not np.allclose(values, reference, rtol=0, atol=1e-9 * np.abs(reference).max())


def _function_of_states(observable: AnyObservable, model: Model) -> StateFunction:
    if isinstance(observable, Observable):
        return observable.build(model)
    if isinstance(observable, FunctionOfMeans):
        return lambda states: np.stack([np.asarray(each(states)) for each in observable.of], axis=1)
    return observable


def _combiner(
    observable: AnyObservable, model: Model, label: str
) -> Callable[[Array], Array] | None:
    def combine(mean: Array) -> Array:
        with blaming(label):
            if isinstance(observable, FunctionOfMeans):
                return _real_array(observable.function(*mean))
            assert isinstance(observable, Observable)
            return _real_array(observable.combine(model, mean))

    if isinstance(observable, Observable):
        return None if type(observable).combine is Observable.combine else combine
    return combine if isinstance(observable, FunctionOfMeans) else None


def _real_array(values: ArrayLike) -> Array:
    array = np.asarray(values)
    if array.dtype.kind not in "biuf":
        raise InputError(f"it must return real numbers, not {array.dtype}")
    return array.astype(float, copy=False)
