"""`DimodSampler`: independent reads of a Boltzmann distribution, behind dimod's interface."""

import math
import warnings
from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field, PositiveFloat

from bmexplore.api.common import seed_or_fresh
from bmexplore.api.samples import require_room
from bmexplore.api.setup import Setup
from bmexplore.errors import InputError
from bmexplore.execution.jobs import blaming_plugins
from bmexplore.inputs.algorithms import AnyAlgorithm
from bmexplore.inputs.request import Request, check_common
from bmexplore.kernels.jit import Array
from bmexplore.memory import require_memory
from bmexplore.model.hamiltonian import Hamiltonian
from bmexplore.model.model import site_values
from bmexplore.parameters import Parameters, check
from bmexplore.registry import Registry
from bmexplore.sampling.chains import Chains
from bmexplore.sampling.measurement import Measurement, Quantity
from bmexplore.sampling.plan import MAX_MEASUREMENTS, Plan
from bmexplore.sampling.runs import RunPosition, continue_run, disperse
from bmexplore.sampling.summary import summarise
from bmexplore.updates.algorithm import Algorithm

try:
    import dimod
except ImportError:
    raise ImportError('DimodSampler needs dimod: pip install "bmexplore[dimod]"') from None

_CHAINS = 4
#: A correlation that decays as exp(−t/τ) is 5e-5 after this many τ. The measured modes include
#: squares, whose τ can be half that of the spins, and then 0.7% is left.
_TAUS_BETWEEN_READS = 10
#: τ only sets the distance between reads, so this relative error is small enough.
_PRECISION = 0.2
#: If τ cannot be trusted, reads lie this fraction of the first run apart. A run that is `ok` lasts
#: at least 200 τ, so that is about the farthest that the reads of such a run could lie apart.
_FRACTION_IF_UNTRUSTED = 1 / 20


class _Options(Parameters):
    beta: PositiveFloat
    num_reads: Annotated[int, Field(ge=1, le=10**9)]
    max_steps: Annotated[int, Field(ge=1, le=MAX_MEASUREMENTS // _CHAINS)]


class DimodSampler(dimod.Sampler):
    """A dimod sampler whose reads are independent draws from exp(−beta·E).

    It first runs four chains until their τ is known, and then reads each chain once every ten τ.

    Args:
        jobs: The number of cores to use, by default all. The reads do not depend on it.
        plugins: More plugins, as paths, classes, or objects that implement hooks.
    """

    def __init__(self, *, jobs: int | None = None, plugins: Sequence[object] = ()) -> None:
        self._jobs = jobs
        self._plugins = plugins

    @property
    def parameters(self) -> dict[str, list[str]]:
        """The keyword arguments of `sample`, as dimod lists them."""
        return {name: [] for name in ("beta", "num_reads", "seed", "algorithm", "max_steps")}

    @property
    def properties(self) -> dict[str, Any]:
        """A dict that holds the number of `chains`. The chains supply the reads in turn."""
        return {"chains": _CHAINS}

    def sample(
        self,
        bqm: Any,
        *,
        beta: float = 1.0,
        num_reads: int = 100,
        seed: int | None = None,
        algorithm: AnyAlgorithm | None = None,
        max_steps: int = 50_000,
        **unknown: Any,
    ) -> Any:
        """Draw states of a binary quadratic model, and warn if the run's status is not `ok`.

        Args:
            bqm: The model, a `dimod.BinaryQuadraticModel`.
            beta: The inverse temperature.
            num_reads: The number of states to return.
            seed: The seed of all random numbers. By default a fresh one, which `info` records.
            algorithm: A name, an algorithm file, or an object such as a search's `best`. By
                default, a step is a cluster update and then a local sweep.
            max_steps: The most steps per chain that are spent on measuring τ.
            unknown: Any other argument is ignored with a warning, as dimod asks.

        Returns:
            A `dimod.SampleSet` with a row for each read. Its `info` holds `tau` and `tau_err` in
            sweeps, the `status` and the `note`, the steps `thin` between two reads of one chain,
            `beta` and the `seed`. Trust the reads only if the status is `ok`.

        Raises:
            InputError: If an argument is wrong.
            NotApplicable: If the algorithm does not apply to this model.
        """
        self.remove_unknown_kwargs(**unknown)
        if not isinstance(bqm, dimod.BinaryQuadraticModel):
            raise InputError(f"a {type(bqm).__name__} is not a dimod binary quadratic model")
        given = {"beta": beta, "num_reads": num_reads, "max_steps": max_steps}
        options = check(_Options, given, "option")
        seed = seed_or_fresh(check_common(seed, self._jobs).seed)
        shape = (options.num_reads, bqm.num_variables)
        require_memory(16 * math.prod(shape), "the reads", "ask for fewer reads")
        # The chains take their random numbers from children of this seed, so they share none.
        rng = np.random.default_rng(seed)

        if any(bqm.linear.values()) or any(bqm.quadratic.values()):
            reads, row, thin = self._read_chains(bqm, options, algorithm, seed, rng)
        else:
            # All states are equally likely. With one variable or none, there is no τ to measure.
            reads = rng.choice(np.array(sorted(bqm.vartype.value), np.int8), shape)
            row = Measurement(status="ok", tau=Quantity(0.5, 0.0))
            thin = 1

        if not row.is_ok:
            warnings.warn(
                f"the status is {row.status}, so the reads may be correlated or biased: "
                f"{row.note}. Raise max_steps, lower beta, or choose another algorithm",
                stacklevel=2,
            )
        info = {
            "tau": row.tau.value,
            "tau_err": row.tau.error,
            "status": row.status,
            "note": row.note,
            "thin": thin,
            "beta": options.beta,
            "seed": seed,
        }
        return dimod.SampleSet.from_samples_bqm((reads, list(bqm.variables)), bqm, info=info)

    def _read_chains(
        self,
        bqm: Any,
        options: _Options,
        algorithm: AnyAlgorithm | None,
        seed: int,
        rng: np.random.Generator,
    ) -> tuple[Array, Measurement, int]:
        """Return the reads, the row of the run that measured τ, and the steps between reads."""
        hamiltonian = Hamiltonian.from_dimod(bqm)
        request = Request(hamiltonian, {"beta": options.beta}, self._plugins, seed, self._jobs)
        if algorithm is None:
            algorithm = _clusters_and_local_sweep(request.registry)
        setup = Setup.of(request, algorithm)
        plan = Plan(chains=_CHAINS, precision=_PRECISION, most_steps=_CHAINS * options.max_steps)
        require_room(plan, setup.model, None)

        chains = setup.new_chains(_CHAINS, seed, request.jobs, None, None)
        with blaming_plugins():
            chains.start_recording(plan.thin)
            disperse(chains, plan.first_burn)
            row = summarise(continue_run(chains, plan, RunPosition()))
            thin = _steps_between_reads(row)
            spins = _read(chains, options.num_reads, thin)
        if not setup.model.has_odd_terms:
            # τ does not see how seldom a chain flips all its spins, where that flip is a symmetry.
            # A coin makes the flip for each read, which keeps the distribution.
            spins *= rng.choice(np.array([-1, 1], np.int8), (len(spins), 1))
        return site_values(setup.model).show(spins), row, thin


def _clusters_and_local_sweep(registry: Registry) -> Algorithm:
    """Return the plain machine's step, followed by the first rule that accompanies machines.

    Clusters flip strongly coupled variables together, and the sweep still moves where they span
    the whole model.
    """
    rules = registry.classes["update rule"].values()
    companion = next(rule for rule in rules if rule.companion)
    return Algorithm([registry.plain_machine()(), companion()])


def _steps_between_reads(row: Measurement) -> int:
    assert row.steps is not None
    if row.is_ok:
        largest_plausible_tau = row.tau.value + 2 * row.tau.error
        steps = _TAUS_BETWEEN_READS * largest_plausible_tau / row.sweeps_per_step
    else:
        steps = _FRACTION_IF_UNTRUSTED * row.steps
    return max(1, math.ceil(steps))


def _read(chains: Chains, count: int, thin: int) -> Array:
    """Return `count` states shaped (read, site). The chains take turns, every `thin` steps."""
    rounds = []
    for _ in range(math.ceil(count / len(chains))):
        chains.advance(thin)
        rounds.append(chains.spins[:, 0].copy())
    return np.concatenate(rounds)[:count]
