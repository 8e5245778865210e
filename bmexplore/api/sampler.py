"""`Sampler`: chains that a user can hold, advance, change and save."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

from numpy.typing import ArrayLike
from pydantic import Field

from bmexplore.api.common import File, seed_or_fresh
from bmexplore.api.samples import Samples, require_room, samples_of, states_going_to, states_path
from bmexplore.api.setup import Setup
from bmexplore.errors import InputError
from bmexplore.execution.jobs import blaming_plugins
from bmexplore.inputs.algorithms import AnyAlgorithm
from bmexplore.inputs.observables import GivenObservables, named_observables
from bmexplore.inputs.request import Request
from bmexplore.inputs.states import (
    GivenClamp,
    GivenStates,
    ShownVartype,
    checked_clamp,
    internal_states,
    labels_of,
    read_states,
    require_allowed,
    require_clampable,
    values_of,
    vartype_of,
)
from bmexplore.inputs.targets import Target
from bmexplore.kernels.jit import Array
from bmexplore.model.clamping import Clamp
from bmexplore.model.family import ModelFamily, build_model, resolved_parameters
from bmexplore.model.hamiltonian import Hamiltonian
from bmexplore.model.model import Model, site_values, warn_if_frozen
from bmexplore.model.object_model import ObjectModel
from bmexplore.model.observables import replicas_needed
from bmexplore.model.reuse import StructureCache
from bmexplore.parameters import Parameters, check
from bmexplore.registry import Registry, dump_algorithm
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.plan import Plan
from bmexplore.sampling.runs import RunPosition, continue_run, disperse
from bmexplore.storage.checkpoints import Checkpoint, put_chains, restore_chains, stored_spins
from bmexplore.storage.sampler_files import (
    put_model,
    require_stored_model,
    stored_parameters,
    stored_target,
)
from bmexplore.storage.study_files import RunOptions
from bmexplore.storage.writing import check_new_files

_TEMPERATURE_KEYS = ("T", "beta")


class _Steps(Parameters):
    steps: Annotated[int, Field(ge=0)]


class Sampler:
    """Markov chains that you can advance, measure, change and save.

    All the chains run one algorithm on one model. Each call continues from the states that the
    previous call left.

    A sampler does no burn-in of its own. Call `advance` before the first `sample`.

    Args:
        target: The model: its name, a study file, a Hamiltonian, a Model or a ModelFamily.
        parameters: The model's parameters, such as `{"L": 32, "T": 2.3}`.
        algorithm: A name, an algorithm file, or an object such as a search's `best`.
        chains: The number of independent chains, by default 4.
        seed: The seed of all random numbers. By default a fresh one, which the results record.
        initial: The starting states in the model's own values, shaped (chain, site), or (site,)
            for the same state in every chain. You may also give a .npy file that holds them. By
            default the chains start from widely different states.
        clamp: The sites to hold fixed, as `{label: value}`. A value may also be a list with one
            value for each chain. A clamped value overrides that site's value in `initial`.
        jobs: The number of cores to use, by default all. The results do not depend on it.
        plugins: More plugins, as paths, classes, or objects that implement hooks.

    Raises:
        InputError: If an argument is wrong, such as a state with a wrong shape or value.
        NotApplicable: If the algorithm does not apply to this model.
    """

    def __init__(
        self,
        target: Target,
        parameters: Mapping[str, Any] | None = None,
        algorithm: AnyAlgorithm | None = None,
        *,
        chains: int | None = None,
        seed: int | None = None,
        initial: GivenStates | None = None,
        clamp: GivenClamp | None = None,
        jobs: int | None = None,
        plugins: Sequence[object] = (),
    ) -> None:
        request = Request(target, parameters, plugins, seed, jobs)
        count = request.run_options(chains=chains).chains
        setup = Setup.of(request, algorithm)
        model = setup.model
        require_room(Plan(steps=1, chains=count), model, None)
        warn_if_frozen(model)
        start = None
        if initial is not None:
            start = internal_states(read_states(initial, "initial"), model, count, "initial")

        self._setup = setup
        self._seed = seed_or_fresh(request.seed)
        #: What the rows must say about a checkpoint that could not be restored bit for bit.
        self._note = ""
        self._chains: Chains = setup.new_chains(
            count, self._seed, request.jobs, start, checked_clamp(clamp, model, count)
        )
        if initial is None:
            disperse(self._chains, burn=0)

    def __repr__(self) -> str:
        model = self._setup.model
        return (
            f"Sampler: {len(self._chains)} chains of {self._setup.label} on {model.n_spins:,} "
            f"sites at T = {1 / model.beta:.6g}"
        )

    @property
    def labels(self) -> Sequence[Hashable]:
        """The name of each site, in the order of the last axis of `states`."""
        return labels_of(self._setup.model)

    @property
    def vartype(self) -> ShownVartype:
        """The kind of values: "spin" for ±1, "binary" for 0 and 1, and "discrete" for more."""
        return vartype_of(self._setup.model)

    @property
    def values(self) -> tuple[int, ...]:
        """The values that a site takes."""
        return values_of(self._setup.model)

    @property
    def states(self) -> Array:
        """The present states as int8 in the model's own values, shaped (chain, site).

        The array is a read-only copy. To change the states, assign a whole array to this property.
        Clamped sites keep their values. A forbidden state is refused.
        """
        states = site_values(self._setup.model).show(self._chains.spins[:, 0])
        # Without this, `sampler.states[0] = ...` would change the copy and fail silently.
        states.flags.writeable = False
        return states

    @states.setter
    def states(self, states: ArrayLike) -> None:
        given = read_states(states, "states")
        internal = internal_states(given, self._setup.model, len(self._chains), "states")
        require_allowed(internal, self._setup.model, self._chains.clamp, "states")
        with blaming_plugins():
            self._chains.start_from(internal)

    def advance(self, steps: int) -> None:
        """Advance every chain, without measuring it.

        Args:
            steps: The number of steps.
        """
        steps = check(_Steps, {"steps": steps}, "advance").steps
        with blaming_plugins():
            self._chains.advance(steps)

    def sample(
        self,
        steps: int | None = None,
        *,
        thin: int = 1,
        states: bool | File = False,
        observables: GivenObservables = None,
    ) -> Samples:
        """Advance every chain, and measure it on the way.

        Args:
            steps: The steps per chain. By default the run lasts until τ is trustworthy.
            thin: The steps between two measurements.
            states: True to return every measured state, or a new .npy file to write them to.
            observables: More observables: a list of plugins' names, or a dict from column names
                to functions, names or objects. A function takes states shaped (n, site) and
                returns a number or an array for each.

        Returns:
            What `bmexplore.sample` returns, for the measurements of this call alone.

        Raises:
            InputError: If an argument is wrong, or the run would be past a limit.
        """
        setup, chains = self._setup, self._chains
        options = check(RunOptions, {"steps": steps, "thin": thin}, "option")
        path = states_path(states)
        keep_states = bool(states) and path is None
        plan = Plan(options.steps, 0, len(chains), options.thin, keep_states)
        require_room(plan, setup.model, None if path is None else path.parent)
        named = named_observables(observables, setup.registry, setup.family)
        observed = setup.prepare(named, chains.clamp)

        with blaming_plugins(), states_going_to(path, chains) as state_files:
            if replicas_needed(setup.model, observed) > 1:
                chains.allow_overlaps()
            chains.start_recording(plan.thin, keep_states, observed)
            run = continue_run(chains, plan, RunPosition())
            on_disk = None
            if state_files is not None and path is not None:
                on_disk = state_files.write_npy(path, run.skipped, run.length)
            if options.steps is not None:
                # The steps after the last measurement count too.
                chains.advance(options.steps % plan.thin)
        chains.start_recording(plan.thin)  # frees the memory of the series
        return samples_of(run, setup, self._seed, on_disk, self._note)

    def update(
        self,
        parameters: Mapping[str, Any] | None = None,
        *,
        target: Target | None = None,
        clamp: GivenClamp | None = None,
    ) -> None:
        """Change the temperature, the couplings or the clamp, and keep the chains' states.

        The states are then those of the old model, so advance the chains before you measure them.
        If the change is refused, the sampler stays as it was.

        Args:
            parameters: The parameters that change, such as `{"T": 2.0}`. The other parameters
                keep their values. If the temperature defaulted to Tc, it stays at that number
                and does not follow the new Tc.
            target: Another model with the same variables. A Model or a ModelFamily brings its own
                temperature. Any other target keeps the present one, unless `parameters` has one.
            clamp: The sites to hold fixed from now on. `{}` frees them all, and None keeps the
                present clamp. A chain whose state a new clamp makes forbidden gets a new start.

        Raises:
            InputError: If the new model has other variables or forbids a present state, if the
                clamp leaves no allowed state, or if an argument is wrong.
            NotApplicable: If the algorithm does not apply to the new model.
        """
        with self._structure_cache.in_use():
            self._update(parameters, target, clamp)

    @cached_property
    def _structure_cache(self) -> StructureCache:
        return StructureCache()

    def _update(
        self, parameters: Mapping[str, Any] | None, target: Target | None, clamp: GivenClamp | None
    ) -> None:
        setup = self._setup
        if parameters or target is not None:
            family, registry = _changed_family(setup, target, dict(parameters or {}))
            model = build_model(family)
            _require_same_variables(setup.model, model)
            require_allowed(self._chains.spins[:, 0], model, None, "the new model")
            setup = replace(setup, registry=registry, family=family, model=model)
        count = len(self._chains)
        new_clamp = (
            self._chains.clamp if clamp is None else checked_clamp(clamp, setup.model, count)
        )
        if new_clamp is not None:
            require_clampable(setup.model)
        moves = setup.moves(new_clamp, count)
        with blaming_plugins():
            self._chains.change_moves(setup.model, moves, new_clamp)
            if replicas_needed(setup.model) > 1:
                self._chains.allow_overlaps()
        self._setup = setup

    def save(self, path: File) -> None:
        """Write a checkpoint, from which `Sampler.load` continues bit for bit.

        Args:
            path: The file, usually named .npz. It holds arrays and JSON, and no pickle. If the file
                is an earlier checkpoint, it is replaced. Any other file is never overwritten.

        Raises:
            InputError: If the file exists and is not a checkpoint, or cannot be written.
        """
        path = Path(path)
        if not Checkpoint.is_at(path):
            check_new_files(path)
        setup, chains = self._setup, self._chains
        checkpoint = Checkpoint()
        checkpoint.header = {
            "label": setup.label,
            "algorithm": dump_algorithm(setup.algorithm),
            "chains": len(chains),
            "seed": self._seed,
            "note": self._note,
        }
        put_model(checkpoint, setup.family, setup.model, path)
        if chains.clamp is not None:
            checkpoint.put("clamp", (chains.clamp.sites, chains.clamp.spins))
        put_chains(checkpoint, chains)
        checkpoint.write(path)

    @classmethod
    def load(
        cls,
        path: File,
        *,
        target: Target | None = None,
        jobs: int | None = None,
        plugins: Sequence[object] = (),
    ) -> "Sampler":
        """Continue from a checkpoint that `save` wrote.

        Args:
            path: The checkpoint.
            target: The model again. It is needed only if the checkpoint could not hold it, as with
                a weight that is a Python function, or if the model's file has moved.
            jobs: The number of cores to use, by default all.
            plugins: The plugins that the sampler had. A checkpoint never loads code by itself.

        Returns:
            A sampler in the saved state.

        Raises:
            InputError: If the file is not a checkpoint, is of a newer format, or was saved from
                another model.
        """
        path = Path(path)
        checkpoint = Checkpoint.read(path)
        header = checkpoint.header
        if "algorithm" not in header:
            raise InputError(
                f"{path} belongs to a run's folder, and was not saved by a Sampler; to continue "
                "that run, repeat the command or the call of sample that began it"
            )
        parameters = stored_parameters(checkpoint, path)
        if target is None:
            target = stored_target(checkpoint, path)
        else:
            parameters = {key: parameters[key] for key in _TEMPERATURE_KEYS if key in parameters}
        # Each value is put in a list, so that a value that is a list is not taken for a grid.
        single_values = {key: [value] for key, value in parameters.items()}
        request = Request(target, single_values, plugins, header["seed"], jobs)
        family = request.family()
        model = build_model(family)
        require_stored_model(checkpoint, model, path)
        algorithm = request.registry.algorithm(header["algorithm"])
        clamp = Clamp(*checkpoint.get("clamp")) if "clamp" in header else None

        sampler = cls.__new__(cls)  # the fields come from the file, and not from `__init__`
        sampler._setup = Setup(request.registry, family, model, header["label"], algorithm)
        sampler._seed = header["seed"]
        # With the stored states to begin from, no search for an allowed start is needed.
        states = stored_spins(checkpoint, model)[:, 0] if model.has_forbidden_states else None
        sampler._chains = sampler._setup.new_chains(
            header["chains"], header["seed"], request.jobs, states, clamp
        )
        with blaming_plugins():
            sampler._note = restore_chains(checkpoint, sampler._chains) or header["note"]
        return sampler


def _changed_family(
    setup: Setup, target: Target | None, changes: dict[str, Any]
) -> tuple[ModelFamily, Registry]:
    """Return the family after an update, and a registry that knows it."""
    family = setup.family
    present = {key: value for key, value in family if key in family.model_fields_set}
    # A T that was left out is Tc, which must not follow the couplings as they change.
    temperature = {key: present.pop(key) for key in _TEMPERATURE_KEYS if present.get(key)}
    if not temperature:
        temperature = {"T": resolved_parameters(family)["T"]}
    brings_temperature = isinstance(target, Model | ModelFamily)
    if not brings_temperature and changes.keys().isdisjoint(_TEMPERATURE_KEYS):
        changes = temperature | changes

    if target is None:
        return check(type(family), present | changes, f"the model {family.name}"), setup.registry
    if isinstance(target, Hamiltonian | Model):
        # A training loop comes here at every step, so the plugins are not looked for again.
        return check(ObjectModel, changes | {"source": target}, "the model"), setup.registry
    request = Request(target, changes, setup.registry.extra, None, None)
    return request.family(), request.registry


def _require_same_variables(old: Model, new: Model) -> None:
    if new.n_spins != old.n_spins:
        difference = f"has {new.n_spins:,} sites, not {old.n_spins:,}"
    elif new.values != old.values:
        difference = f"has the values {values_of(new)}, not {values_of(old)}"
    elif new.values is None and new.vartype != old.vartype:
        difference = f"has {new.vartype} variables, not {old.vartype} ones"
    elif new.labels is not old.labels and tuple(labels_of(new)) != tuple(labels_of(old)):
        difference = "has other labels, or has them in another order"
    else:
        return
    raise InputError(
        f"the new model {difference}; a sampler can change only to a model with the same variables"
    )
