"""What a fit needs to know about a kind of machine."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

from bmexplore.kernels.jit import Array
from bmexplore.moves import Move


class Evaluation(NamedTuple):
    """One machine's marginal on some states.

    Attributes:
        log_p: log p of each state, up to a constant.
        gradient: A function that takes a factor c for each state, and returns the gradient of
            Σ c · log p with respect to θ. Every loss of a fit has a gradient of this form.
    """

    log_p: Array
    gradient: Callable[[Array], Array]


class MachineFamily(ABC):
    """Machines of one architecture, which differ only in a vector θ of parameters.

    Attributes:
        start: The θ from which a fit starts.
        ridge: A fit adds `ridge` · |θ|² to its loss.
    """

    start: Array
    ridge: float = 0.0

    @abstractmethod
    def prepare(self, states: Array) -> Any:
        """Return what `evaluate` needs to know of some states, shaped (state, site).

        A fit evaluates many θ on the same states, so the work that does not need θ is done here.
        """

    @abstractmethod
    def evaluate(self, theta: Array, prepared: Any) -> Evaluation:
        """Return log p and its gradient for the machine `theta`, on states from `prepare`."""

    @abstractmethod
    def rule_fields(self, theta: Array) -> dict[str, Any]:
        """Return the values of the fields in which an update rule holds the machine `theta`."""

    @abstractmethod
    def sampler(self, theta: Array) -> Move:
        """Return a move that keeps the marginal p of the machine `theta`."""
