"""The update rules and the named algorithms of tempering."""

import dataclasses
import time
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BaseModel, Field, PositiveFloat, field_validator, model_validator

from bmexplore import Algorithm, Model, Move, NamedAlgorithm, NotApplicable, Search, UpdateRule
from bmexplore_plugins.kernel_move import require_no_tables
from bmexplore_plugins.rules import Local
from bmexplore_plugins.tempering.description import tempering_recipe
from bmexplore_plugins.tempering.kernels import LANES, Settings
from bmexplore_plugins.tempering.ladder import (
    MAX_TEMPERATURES,
    given_ladder,
    tuned_ladder,
)
from bmexplore_plugins.tempering.moves import Ladder, LaneTempering, WrappedTempering
from bmexplore_plugins.tempering.pilots import compile_pilot
from bmexplore_plugins.tempering.tables import Energies, coupled_terms, has_tables, term_tables

#: The limits on a model's spins, and on the spins of all the replicas of one ladder.
MAX_SITES, MAX_LADDER_SITES = 2**18, 2**24
_SWAP_RATE = 0.5
_MOST_ROUNDS = 1000
#: Replica clusters take about as long as one round, and did best among 2 to 5 of them. Plain
#: tempering needs so many rounds that it gains nothing from being measured after each.
_ROUNDS = 4

Rounds = Annotated[int, Field(ge=1, le=_MOST_ROUNDS)]


def _runs_in_lanes(values: Mapping[str, Any], model: Model) -> bool:
    """Return whether a rule with these values runs in lanes, so that a round is cheap."""
    return [type(rule) for rule in values["moves"]] == [Local] and not has_tables(model)


class _LadderKeys(BaseModel):
    """The keys that choose a ladder, which the rules and the named algorithms share."""

    temperatures: Annotated[tuple[PositiveFloat, ...], Field(max_length=MAX_TEMPERATURES)] = ()
    hottest: PositiveFloat | None = None
    count: Annotated[int, Field(ge=1, le=MAX_TEMPERATURES)] | None = None
    swap_rate: Annotated[float, Field(ge=0.05, le=0.95), Search(0.2, 0.8, exact=(_SWAP_RATE,))] = (
        _SWAP_RATE
    )

    @field_validator("temperatures", mode="before")
    @classmethod
    def _split_text(cls, value: Any) -> Any:
        """On the command line commas separate the keys, so the temperatures are written 1/1.5/2."""
        if isinstance(value, str):
            return value.replace("/", " ").split()
        return value.tolist() if isinstance(value, np.ndarray) else value

    @model_validator(mode="after")
    def _check_keys_are_used(self) -> Self:
        has_swap_rate = self.swap_rate != _SWAP_RATE
        if self.temperatures and (self.hottest or self.count or has_swap_rate):
            raise ValueError("hottest, count and swap_rate are unused if temperatures are given")
        if self.count and has_swap_rate:
            raise ValueError("swap_rate is unused if count is given")
        if self.count == 1 and self.hottest:
            raise ValueError("hottest is unused if count is 1")
        return self


class ParallelTempering(UpdateRule, _LadderKeys):
    """Run rules at a ladder of temperatures, and swap neighbours (Hukushima and Nemoto, 1996).

    Args:
        moves: The rules that update each replica, in turn. By default a Metropolis sweep.
        temperatures: The ladder, in any order. The model's own T is added if it is missing. By
            default the ladder is tuned, from the model's T upwards.
        hottest: The top of a tuned ladder. By default local sweeps decorrelate quickly there.
        count: The number of temperatures of a tuned ladder. By default `swap_rate` decides it.
        swap_rate: The fraction of swaps that a tuned ladder aims to accept.
        rounds: The rounds in one step. A round updates every replica, and then offers swaps.
    """

    name = "parallel-tempering"
    honours_forbidden_states = True
    handles_many_values = True
    #: One round of a ladder is ten sweeps or more, and a state needs several rounds to change.
    search_above_tau = 30.0
    moves: Annotated[tuple[UpdateRule, ...], Field(min_length=1), Search()] = (Local(),)
    rounds: Annotated[Rounds, Search(exact=(16, _ROUNDS), when=_runs_in_lanes)] = 1

    @field_validator("moves", mode="before")
    @classmethod
    def _list_single_rule(cls, value: Any) -> Any:
        return (value,) if isinstance(value, UpdateRule) else value

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Say whether a search may try the rule, which it does only where all else is slow.

        Args:
            model: The model of the search.

        Returns:
            True if the rule applies to the model.
        """
        try:
            cls()._require_applicable(model)
        except NotApplicable:
            return False
        return super().joins_search(model)

    def build(self, model: Model) -> Move:
        self._require_applicable(model)
        if not has_tables(model):
            compile_pilot()
        # A wrapped rule that does not apply must say so before any time goes into tuning.
        is_local = self._local_method(model) is not None
        own_move = None if is_local else Algorithm(self.moves).build(model)
        started = time.thread_time()
        ladder = self._ladder(model)
        tuning_seconds = 0.0 if self.temperatures else time.thread_time() - started

        move: Move
        if is_local and len(ladder.temperatures) <= LANES:
            move = LaneTempering(ladder)
        else:
            moves = [
                own_move
                if own_move is not None and beta == model.beta
                else Algorithm(self.moves).build(dataclasses.replace(model, beta=beta))
                for beta in ladder.settings.betas
            ]
            move = WrappedTempering(ladder, moves)
        move.training_seconds += tuning_seconds
        return move

    def describe(self, model: Model) -> str:
        wrapped = Algorithm(self.moves).describe(model).removesuffix(".")
        rounds = "one round" if self.rounds == 1 else f"{self.rounds} rounds"
        return (
            f"make {rounds} of parallel tempering (Hukushima and Nemoto, 1996) on "
            f"{self._describe_ladder()} "
            f"(in each replica, {wrapped[:1].lower()}{wrapped[1:]})"
        )

    def describe_details(self, model: Model) -> Iterator[str]:
        return tempering_recipe(self._ladder(model), self.moves, model)

    def _describe_ladder(self) -> str:
        if self.temperatures:
            return "a given ladder"
        top = f" up to T = {self.hottest:.6g}" if self.hottest else ""
        if self.count:
            return f"a tuned ladder of length {self.count}{top}"
        return f"a ladder{top} that is tuned to a swap rate of {self.swap_rate:.3g}"

    def _local_method(self, model: Model) -> str | None:
        """Return the method of the wrapped local sweep if lanes can run it, and otherwise None."""
        return dict(self.moves[0])["method"] if _runs_in_lanes(dict(self), model) else None

    def _require_applicable(self, model: Model) -> None:
        if model.log_weight is not None:
            raise NotApplicable(
                "the model's opaque weight (its log_weight) is known only at the model's own "
                "temperature"
            )
        if model.n_spins > MAX_SITES:
            raise NotApplicable(f"tempering takes up to {MAX_SITES:,} spins, not {model.n_spins:,}")

    def _cluster_temperatures(self, n_temperatures: int) -> int:
        """Return at how many of the coldest temperatures replica clusters are flipped."""
        return 0

    def _ladder(self, model: Model) -> Ladder:
        tables = term_tables(model)
        if self.temperatures:
            temperatures = given_ladder(model, self.temperatures)
        else:
            temperatures = tuned_ladder(model, tables, self.hottest, self.count, self.swap_rate)
        if len(temperatures) * model.n_spins > MAX_LADDER_SITES:
            raise NotApplicable(
                f"{len(temperatures)} replicas of {model.n_spins:,} spins are past the limit of "
                f"{MAX_LADDER_SITES:,} spins in a ladder; choose fewer temperatures"
            )
        own = int(np.searchsorted(temperatures, 1 / model.beta))
        betas = 1 / temperatures
        betas[own] = model.beta  # Two divisions may have changed its last digit.
        settings = Settings(
            betas=betas,
            own=own,
            rounds=self.rounds,
            heat_bath=self._local_method(model) == "gibbs",
            cluster_temperatures=self._cluster_temperatures(len(betas)),
            is_symmetric=not model.has_odd_terms,
        )
        energies = Energies(model, tables)
        return Ladder(temperatures, tables, settings, energies, model.has_forbidden_states)


class ReplicaClusters(ParallelTempering):
    """Temper two ladders, and flip the clusters in which they differ (Houdayer, 2001).

    The rule takes the keys of `parallel-tempering`. A step flips clusters once, and then makes its
    rounds. With `count = 1` there are just two replicas, and no tempering.

    Args:
        clustered: The fraction of the temperatures, from the coldest up, at which clusters flip.
    """

    name = "replica-clusters"
    honours_forbidden_states = False
    handles_many_values = False
    search_above_tau = 2 * ParallelTempering.search_above_tau
    rounds: Annotated[Rounds, Search(exact=(2, _ROUNDS, 16))] = _ROUNDS
    clustered: Annotated[float, Field(gt=0, le=1), Search(0.1, 1, exact=(1.0, 0.5))] = 1.0

    def _require_applicable(self, model: Model) -> None:
        super()._require_applicable(model)
        require_no_tables(model, "replica clusters")
        order = max((sites.shape[1] for sites, _ in coupled_terms(model)), default=0)
        if order > 2:
            raise NotApplicable(
                "replica clusters are exact only for terms of order one and two, and this model "
                f"has terms of order {order}; use the algorithm tempering instead"
            )

    def describe(self, model: Model) -> str:
        part = "all" if self.clustered == 1 else f"the coldest {self.clustered:.0%} of the"
        return (
            f"flip replica clusters (Houdayer, 2001) between two ladders at {part} temperatures, "
            f"and {super().describe(model)}"
        )

    def _cluster_temperatures(self, n_temperatures: int) -> int:
        return max(1, round(self.clustered * n_temperatures))


class Tempering(NamedAlgorithm, _LadderKeys):
    """Parallel tempering around Metropolis sweeps (Hukushima and Nemoto, 1996).

    The keys are those of the rule `parallel-tempering`, except `moves`.
    """

    name = "tempering"
    rounds: Rounds = _ROUNDS

    def moves(self, model: Model) -> list[UpdateRule]:
        rule = ParallelTempering(**dict(self))
        rule._require_applicable(model)
        return [rule]


class Houdayer(NamedAlgorithm, _LadderKeys):
    """Parallel tempering with replica clusters (Houdayer, 2001), for terms of order one and two.

    The keys are those of the rule `replica-clusters`, except `moves`.
    """

    name = "houdayer"
    rounds: Rounds = _ROUNDS
    clustered: Annotated[float, Field(gt=0, le=1)] = 1.0

    def moves(self, model: Model) -> list[UpdateRule]:
        rule = ReplicaClusters(**dict(self))
        rule._require_applicable(model)
        return [rule]
