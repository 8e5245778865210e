"""The classes that the author of a feature set works with."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from bmexplore.kernels.jit import Array
from bmexplore.model.model import Model

#: Disjoint groups of positions in a cell. The sites of each group are tied together.
Groups = Sequence[Sequence[int]]
#: Which of a member's variants a step uses. See `Member`.
Draw = Literal["all", "cell", "lattice"]


class Cell:
    """One cell in one state, as a feature sees it. `cell[j]` is the spin, ±1, at position j.

    bmexplore makes these objects and passes them to the functions of a `Feature`.

    Args:
        spins: The spin at each position.
        coupling: A function `coupling(positions, sign_only)` that returns the model's J on some
            positions. `sign_only` tells it that the caller uses nothing but the sign of J.
    """

    def __init__(self, spins: Sequence[int], coupling: Callable[[Sequence[int], bool], float]):
        self._spins = spins
        self._coupling = coupling

    def __getitem__(self, position: int) -> int:
        return self._spins[position]

    def __len__(self) -> int:
        return len(self._spins)

    def __iter__(self) -> Iterator[int]:
        return iter(self._spins)

    def product(self, *positions: int) -> int:
        """Multiply some of the cell's spins.

        Args:
            *positions: Positions in the cell, counted from 0.

        Returns:
            The product of the spins at these positions.
        """
        return math.prod(self._spins[position] for position in positions)

    def coupling(self, *positions: int) -> float:
        """Look up the coupling of a term in the cell.

        A feature that calls this method is tabulated for each distinct set of couplings, which is
        slow on a spin glass. Use `sign` where the sign is enough.

        Args:
            *positions: The positions of the term's sites, in any order.

        Returns:
            The model's J on these positions, or 0 if the model has no such term.
        """
        sign_only = False
        return self._coupling(positions, sign_only)

    def sign(self, *positions: int) -> int:
        """Look up the sign of a term in the cell.

        Args:
            *positions: The positions of the term's sites, in any order.

        Returns:
            −1 if the coupling on these positions is negative, and +1 otherwise.
        """
        sign_only = True
        return -1 if self._coupling(positions, sign_only) < 0 else 1

    def satisfied(self, *positions: int) -> bool:
        """Test whether a term in the cell has the lower of its two energies.

        Args:
            *positions: The positions of the term's sites, in any order.

        Returns:
            True if the product of these spins equals `sign(*positions)`.
        """
        return self.product(*positions) == self.sign(*positions)


@dataclass(frozen=True, eq=False)
class Feature:
    """A function F of a cell's spins, and the cells on which it is placed.

    Args:
        cells: An integer array with one row of sites for each cell.
        value: The function F. It takes a `Cell` and returns a finite number.
        groups: What an active unit ties. By default it ties all the sites of its cell. A list of
            disjoint groups of positions ties each group on its own. Groups that depend on the
            state are given as a function that takes a `Cell` and returns equally likely lists of
            groups.
    """

    cells: Array
    value: Callable[[Cell], float]
    groups: Groups | Callable[[Cell], Sequence[Groups]] | None = None


@dataclass(frozen=True, eq=False)
class CellGraphs:
    """Hidden units whose value is a graph on their cell. A member may hold these for features.

    Such a unit has no F. It takes the terms inside its cell, and a linear programme gives each
    graph its weight.

    Args:
        cells: An integer array with one row of at most six sites for each cell.
    """

    cells: Array


@dataclass(frozen=True, eq=False)
class Member:
    """One member of a feature set: a feature in one or more variants, with its usual settings.

    Args:
        name: The name by which a layer selects this member from its feature set.
        variants: Alternative forms of the feature, such as horizontal and vertical ones. They are
            either all `Feature`s or all `CellGraphs`.
        description: Words that complete the phrase "hidden units that freeze ...".
        passes_down: If true, an active unit ties nothing, and adds its energy W·F to the
            remainder instead, as in Eq. (8) of Wang (2017).
        bias: The bias b of a layer that gives none.
        draw: Which variants a step uses, if the layer does not say: "all" of them, a random one
            for each "cell", or a random one for the whole "lattice".
    """

    name: str
    variants: Sequence[Feature] | Sequence[CellGraphs]
    description: str = ""
    passes_down: bool = False
    bias: float = -math.inf
    draw: Draw = "all"


def has_graphs(member: Member) -> bool:
    """Return whether the member's variants are `CellGraphs` and not `Feature`s."""
    return isinstance(member.variants[0], CellGraphs)


class FeatureSet(ABC):
    """A family of features that is derived from a model's terms and cells.

    A subclass sets `name` and defines `members`. It takes no arguments.
    """

    name: ClassVar[str]

    @abstractmethod
    def members(self, model: Model) -> Iterable[Member]:
        """List the members of the family that apply to a model.

        Args:
            model: The model on whose cells the features are placed.

        Returns:
            Members with distinct names, or none if the family does not apply to the model.
        """

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
