"""From a user's arguments to running chains. `sample` and `Sampler` share these steps."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import FaultyPlugin, InputError, NotApplicable
from bmexplore.execution.jobs import blaming_plugins
from bmexplore.inputs.algorithms import AnyAlgorithm
from bmexplore.inputs.request import Request
from bmexplore.inputs.states import require_allowed, require_possible_clamp
from bmexplore.kernels.jit import Array
from bmexplore.model.clamping import Clamp
from bmexplore.model.family import ModelFamily, build_model
from bmexplore.model.model import Model
from bmexplore.model.user_observables import AnyObservable, PreparedObservable, prepare_observable
from bmexplore.moves import Move
from bmexplore.moves.clamped import moves_of_chains
from bmexplore.registry import Registry
from bmexplore.sampling.chains import Chains
from bmexplore.updates.algorithm import Algorithm, NamedAlgorithm, resolve


@dataclass(frozen=True)
class Setup:
    """One algorithm on one model. `label` is the algorithm's name in the results."""

    registry: Registry
    family: ModelFamily
    model: Model
    label: str
    algorithm: Algorithm | NamedAlgorithm

    @classmethod
    def of(cls, request: Request, algorithm: AnyAlgorithm | None) -> "Setup":
        """Return the request's one model with `algorithm`, or else with its study file's."""
        family = request.family()
        chosen = request.algorithms([] if algorithm is None else [algorithm], family)
        if len(chosen) != 1:
            names = ", ".join(chosen or request.registry.classes["algorithm"])
            raise InputError(f"sample needs one algorithm; choose a file or one of: {names}")
        label = next(iter(chosen))
        return cls(request.registry, family, build_model(family), label, chosen[label])

    @contextmanager
    def naming_faults(self) -> Iterator[None]:
        """Turn any fault in a plugin's code into a FaultyPlugin that names the algorithm."""
        try:
            with blaming_plugins():
                yield
        except FaultyPlugin as error:
            raise FaultyPlugin(f"{self.label} failed: {error}") from error

    def moves(self, clamp: Clamp | None, chains: int) -> list[Move]:
        """Build the move of each chain."""
        require_possible_clamp(clamp, self.model)

        def build(model: Model) -> Move:
            return resolve(self.algorithm, model).build(model)

        try:
            with self.naming_faults():
                return moves_of_chains(self.model, build, clamp, chains)
        except FaultyPlugin:
            raise
        except NotApplicable as error:
            where = "" if clamp is None else " to the sites that are not clamped"
            raise NotApplicable(f"{self.label} does not apply{where}: {error}") from None

    def prepare(
        self, observables: Mapping[str, AnyObservable], clamp: Clamp | None
    ) -> list[PreparedObservable]:
        """Return the user's observables, ready for this model."""
        for name, observable in observables.items():
            if clamp is not None and not getattr(observable, "allows_clamp", True):
                raise NotApplicable(f"the observable {name} does not apply with clamped sites")
        return [prepare_observable(name, each, self.model) for name, each in observables.items()]

    def new_chains(
        self,
        count: int,
        seed: int,
        threads: int,
        initial: Array | None,
        clamp: Clamp | None,
        observed: Sequence[PreparedObservable] = (),
    ) -> Chains:
        """Return chains that have taken no step. `initial` is None or holds internal states."""
        moves = self.moves(clamp, count)
        if initial is not None:
            require_allowed(initial, self.model, clamp, "initial")
        # These are the random numbers of the first row of a comparison with the same seed.
        seeds = np.random.SeedSequence(seed, spawn_key=(0,))
        with self.naming_faults():
            return Chains(
                self.model,
                moves,
                seeds,
                count,
                threads=threads,
                clamp=clamp,
                observed=observed,
                initial=initial,
            )
