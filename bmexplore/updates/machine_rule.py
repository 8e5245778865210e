"""The base class of the rules whose move is the cluster update of a Boltzmann machine."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from typing import Annotated, Literal, get_args

from pydantic import Field

from bmexplore.engines.choice import all_clusters, local_sweep, recoloured_clusters, single_clusters
from bmexplore.errors import FaultyPlugin, NotApplicable, unknown
from bmexplore.kernels.jit import Array
from bmexplore.machine.colours import ColourMachine, colour_machine
from bmexplore.machine.embedding import may_need_ghost
from bmexplore.machine.layers import Layer, describe_layer
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.stack import remainders_after
from bmexplore.model.model import Model, has_couplings, log_weights
from bmexplore.model.starts import fixed_start
from bmexplore.moves import Mixture, Move
from bmexplore.moves.corrected import CORRECTION, CorrectedProposal
from bmexplore.moves.renumbered import combined
from bmexplore.parameters import Search
from bmexplore.updates.update_rule import UpdateRule, rule_label

Closure = Literal["clusters", "accept"]


def _may_leave_terms_open(bonds: float, ghost: bool) -> bool:
    """Return whether bonds with these settings can leave anything to the closure."""
    return bonds < 1 or not ghost


class MachineRule(UpdateRule):
    """The base class of rules that describe a Boltzmann machine.

    The machine's layers take their shares of log π, and leave a remainder. Swendsen-Wang bonds take
    a fraction of that remainder, and the `closure` says how a step deals with the rest.

    A subclass sets `name`, and defines `build` by calling `flip_all` or `flip_one`. Both of these
    moves avoid forbidden states, and both work on sites with many values. So a subclass that
    returns such a move unchanged may set `honours_forbidden_states` and `handles_many_values`.

    Args:
        layers: The layers of hidden units, in the order in which they take their shares.
        bonds: The fraction of each term of the remainder that bonds take, from 0 to 1. The
            default is 1.
        ghost: Whether odd terms, such as a field, get bonds too. Such a bond ties its sites to a
            ghost spin that never flips. The default is True.
        closure: How a step takes account of the terms that the bonds leave. "clusters", the
            default, decides whether to flip each cluster in turn, by a heat bath. "accept" flips
            clusters freely, and then accepts or rejects the result by Eq. (1) of Wang (2017).
    """

    opaque = True

    layers: tuple[Layer, ...] = ()
    bonds: Annotated[float, Field(ge=0, le=1), Search(0.0, 1.0, exact=(1.0,))] = 1.0
    ghost: Annotated[bool, Search(when=lambda values, model: may_need_ghost(model))] = True
    closure: Annotated[
        Closure,
        Search(when=lambda values, model: _may_leave_terms_open(values["bonds"], values["ghost"])),
    ] = "clusters"

    @classmethod
    def joins_search(cls, model: Model) -> bool:
        """Say whether a search should try this rule.

        Args:
            model: The model of the search.

        Returns:
            False if the model has an opaque weight and no couplings, so that there is nothing to
            freeze. Otherwise the answer is the same as for any `UpdateRule`.
        """
        is_all_opaque = model.log_weight is not None and not has_couplings(model)
        return super().joins_search(model) and not is_all_opaque

    def flip_all(self, model: Model, antithetic: float = 0.0, contrary: float = 0.5) -> Move:
        """Build the move that draws every hidden unit and then decides every cluster.

        Args:
            model: The model whose distribution the move keeps.
            antithetic: How strongly each hidden unit avoids the value that it had in the previous
                step. At 0 the units are drawn independently. It must be below 1.
            contrary: The probability that a cluster does the opposite of its reference site, so
                that it flips if that site stays and stays if that site flips. The reference site
                is the one numbered just before the cluster's first site. At ½, the clusters flip
                independently.

        Returns:
            The move.

        Raises:
            NotApplicable: If the machine cannot be built on this model, or the closure is unknown.
        """
        accept = self._closes_by_acceptance()
        if antithetic and model.log_weight is not None:
            raise NotApplicable(
                "antithetic units are unused with an opaque weight (a model's log_weight)"
            )
        colours = colours_of(self, model)
        # In a field a heat bath draws the colours, and only reflections can be contrary.
        if colours is not None and (contrary == 0.5 or not colours.has_field):
            return recoloured_clusters(colours, antithetic, contrary)
        machines = machines_of(self, model)
        moves = [all_clusters(machine, accept, antithetic, contrary) for machine in machines]
        return self._combine(moves, model)

    def flip_one(self, model: Model, in_turn: bool = False) -> Move:
        """Build the move that grows one cluster at a time from a random site, and flips it.

        Args:
            model: The model whose distribution the move keeps.
            in_turn: For a model of many values, whether successive clusters use the model's
                reflections in a fixed order. By default each cluster uses a random reflection that
                changes the value of its first site.

        Returns:
            The move. One step grows enough clusters to cover about half of the sites. With
            `in_turn`, one step goes through the reflections once.

        Raises:
            NotApplicable: If the machine cannot be built on this model, or the closure is unknown.
        """
        accept = self._closes_by_acceptance()
        if in_turn and model.n_values == 2:
            raise NotApplicable("reflections are unused in a model of two values")
        moves = single_clusters(machines_of(self, model), accept, fixed_start(model), in_turn)
        return self._combine(moves, model)

    def describe(self, model: Model) -> str:
        """Say what the machine draws. A subclass adds how it flips the clusters.

        Args:
            model: The model on which the move runs.

        Returns:
            A phrase in the imperative, such as "draw Swendsen-Wang bonds on the model's terms".
        """
        drawn = [describe_layer(layer, model) for layer in self.layers]
        if self.bonds > 0:
            drawn.append(self._describe_bonds())
        text = f"draw {', then '.join(drawn)}" if drawn else "draw no hidden units"
        if not _may_leave_terms_open(self.bonds, self.ghost):
            return text
        if self._closes_by_acceptance():
            return f"{text}, leaving the rest to Metropolis acceptance"
        return f"{text}, leaving the rest to a heat bath on clusters"

    def describe_correction(self, model: Model) -> str:
        """Say that the machine only makes proposals, if the model has an opaque weight.

        Args:
            model: The model on which the move runs.

        Returns:
            Text to append to the description. It is empty for a model without an opaque weight.
        """
        if model.log_weight is None:
            return ""
        return f", as a proposal; {CORRECTION}"

    def _describe_bonds(self) -> str:
        subject = "what is left" if self.layers else "the model's terms"
        if self.bonds < 1:
            subject = f"{self.bonds:.3g} of {subject}"
        if not self.ghost:
            subject += " (odd terms excepted)"
        return f"Swendsen-Wang bonds on {subject}"

    def _closes_by_acceptance(self) -> bool:
        """Return True for the closure "accept" and False for "clusters". Refuse any other.

        The field's own check is not enough. A subclass may widen the field, and pydantic's
        `model_copy` and `model_construct` check nothing.
        """
        known = get_args(Closure)
        if self.closure not in known:
            raise FaultyPlugin(f"{rule_label(self)}: {unknown('closure', self.closure, known)}")
        return self.closure == "accept"

    def _combine(self, moves: Sequence[Move], model: Model) -> Move:
        """Make one exact move from the moves of the machine's lattice-wide variants."""
        move = combined(Mixture, moves)
        if model.log_weight is None:
            return move

        # The machine knows only the model's terms, so its step is a proposal that the whole weight
        # must accept. Such a proposal has to be reversible, which a heat bath that visits the
        # clusters in a fixed order is not.
        if not has_couplings(model):
            raise NotApplicable(
                "the model's weight is all opaque (a log_weight, with no couplings), so there is "
                "nothing to freeze"
            )
        if _may_leave_terms_open(self.bonds, self.ghost) and not self._closes_by_acceptance():
            raise NotApplicable(
                'an opaque weight (the model\'s log_weight) needs the closure "accept"'
            )
        terms_alone = dataclasses.replace(model, log_weight=None, energy=None)
        log_p = partial(_log_weight_of_state, terms_alone)
        steps_per_proposal = 1
        return CorrectedProposal(model, move, steps_per_proposal, log_p, local_sweep(model))


def machines_of(rule: MachineRule, model: Model) -> list[CompiledMachine]:
    """Return the rule's machine on a model, once for each combination of lattice-wide variants."""
    remainders = remainders_after(rule.layers, model)
    return [remainder.close(rule.bonds, rule.ghost) for remainder in remainders]


def colours_of(rule: MachineRule, model: Model) -> ColourMachine | None:
    """Return the machine of Potts colours, if the model has one and the rule's is no other."""
    if rule.layers or rule.bonds < 1:
        return None
    machine = colour_machine(model)
    if machine is not None and machine.has_field and not rule.ghost and rule.closure == "accept":
        return None
    return machine


def _log_weight_of_state(model: Model, spins: Array) -> float:
    return log_weights(model, spins[None])[0]
