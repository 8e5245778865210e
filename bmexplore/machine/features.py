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
        groups: The sites that an active hidden unit ties into one cluster. By default the unit
            ties all the sites of its cell. With a list of disjoint groups of positions, such as
            `[(0, 1), (2, 3)]`, it ties each group separately. If the groups depend on the state,
            give a function that takes a `Cell` and returns several such lists. The unit then picks
            one of the lists, with equal probabilities.
    """

    cells: Array
    value: Callable[[Cell], float]
    groups: Groups | Callable[[Cell], Sequence[Groups]] | None = None


@dataclass(frozen=True, eq=False)
class CellGraphs:
    """Hidden units that each choose a graph, which is a way to tie the sites of their cell.

    A `Member` may hold these in place of `Feature` objects. You give no function F. A linear
    programme finds the probability of each graph from the model's terms inside the cell.

    Args:
        cells: An integer array with one row of at most six sites for each cell.
    """

    cells: Array


@dataclass(frozen=True, eq=False)
class Member:
    """One choice of hidden units that a feature set offers. A `Layer` uses one member.

    For example, a member may freeze two opposite links of each plaquette. The two links can be
    horizontal or vertical, so this member has two variants, and each variant is one `Feature`.

    Args:
        name: The name by which a layer selects this member from its feature set.
        variants: A list with one entry for each orientation or placement of the member. The
            entries are either all `Feature` objects or all `CellGraphs`.
        description: Words that complete the phrase "hidden units that freeze ...", with which
            bmexplore describes an algorithm.
        passes_down: If true, an active unit ties no sites. Instead it adds W·F to the remainder
            for that step, which changes the couplings on which bonds are drawn. This is Eq. (8) of
            Wang (2017).
        bias: The bias b of the hidden units, unless the layer sets its own. The default, −∞, is
            the limit that gives Swendsen-Wang bonds.
        draw: Which variants a step uses, unless the layer sets its own `draw`. "all" uses every
            variant in every step. "cell" picks a random variant for each cell, and "lattice" picks
            one random variant for the whole lattice.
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
    """The base class of plugins that offer hidden units for a Boltzmann machine.

    A subclass sets `name` and defines `members`, which derives the features from a model's terms
    and cells. A feature set has no parameters, so its constructor takes no arguments.
    """

    name: ClassVar[str]

    @abstractmethod
    def members(self, model: Model) -> Iterable[Member]:
        """List the choices of hidden units that this feature set offers for a model.

        Args:
            model: The model on whose cells the features are placed.

        Returns:
            Members with distinct names. There are none if the feature set does not apply.
        """

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and vars(self) == vars(other)

    def __hash__(self) -> int:
        return hash(self.name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"
