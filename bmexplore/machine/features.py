"""What the author of a feature set writes."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model

Groups = Sequence[Sequence[int]]
Draw = Literal["all", "cell", "lattice"]


class Cell:
    """One state of one cell. `cell[j]` is the spin, ±1, at position j."""

    def __init__(self, spins: Sequence[int], coupling: Callable[[Sequence[int], bool], float]):
        self._spins, self._coupling = spins, coupling

    def __getitem__(self, position: int) -> int:
        return self._spins[position]

    def __len__(self) -> int:
        return len(self._spins)

    def __iter__(self) -> Iterator[int]:
        return iter(self._spins)

    def product(self, *positions: int) -> int:
        """The product of the spins at these positions."""
        return math.prod(self._spins[position] for position in positions)

    def coupling(self, *positions: int) -> float:
        """The model's J on these positions; 0 if it has no such term."""
        return self._coupling(positions, False)

    def sign(self, *positions: int) -> int:
        """−1 if the coupling on these positions is negative, else +1."""
        return -1 if self._coupling(positions, True) < 0 else 1

    def satisfied(self, *positions: int) -> bool:
        """Whether the term on these positions has its lower energy."""
        return self.product(*positions) == self.sign(*positions)


@dataclass(frozen=True, eq=False)
class Feature:
    """A function F, `value(cell)`, placed on every row of `cells`.

    An active unit ties all its sites, or else each of `groups` on its own. Groups that depend on
    the state are given as a function of the cell that returns equally likely alternatives.
    """

    cells: Array
    value: Callable[[Cell], float]
    groups: Groups | Callable[[Cell], Sequence[Groups]] | None = None


@dataclass(frozen=True, eq=False)
class CellGraphs:
    """In place of a Feature: on every row of `cells`, a unit whose value is a graph on the cell.

    It has no F. It takes the terms inside its cell, and a linear programme weights its graphs.
    """

    cells: Array


@dataclass(frozen=True, eq=False)
class Member:
    """One member of a feature set: a feature, in one or more variants, and its usual settings.

    `description` completes "hidden units that freeze ...". `draw` says which variants a step uses:
    "all", one per "cell", or one for the whole "lattice".
    """

    name: str
    variants: Sequence[Feature] | Sequence[CellGraphs]
    description: str = ""
    passes_down: bool = False
    bias: float = -math.inf
    draw: Draw = "all"


def has_graphs(member: Member) -> bool:
    return isinstance(member.variants[0], CellGraphs)


class FeatureSet(ABC):
    """A family of features, derived from a model's terms and cells."""

    name: ClassVar[str]

    @abstractmethod
    def members(self, model: Model) -> Iterable[Member]:
        """The members that apply to this model; none if the family does not."""

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
