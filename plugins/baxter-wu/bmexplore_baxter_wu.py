"""An example package: the Baxter-Wu model, a feature set for it, and a rule in its own numba.

With one of the three sublattices held fixed, the other two are an Ising model on the honeycomb
lattice (Novotny and Evertz, 1993). A link's coupling is J times the sum of the spins beside it.
"""

import math
from collections.abc import Iterator
from typing import Any, Self

import numba
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

import bmexplore as bm

Array = NDArray[Any]
#: The two triangles of a unit cell, as offsets (x, y).
TRIANGLES = ([(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)])
#: A rhombus is the two ends of a link, and then its two flanks, which make triangles with the link.
RHOMBI = (
    [(0, 0), (1, 0), (1, 1), (0, -1)],
    [(0, 0), (0, 1), (1, 1), (-1, 0)],
    [(0, 0), (1, 1), (1, 0), (0, 1)],
)


class BaxterWu(bm.ModelFamily):
    """H = −J Σ s_i s_j s_k over the triangles of the triangular lattice."""

    name = "baxter-wu"
    L: int = Field(12, ge=3, multiple_of=3)
    J: float = Field(1.0, gt=0)

    def build(self, beta: float) -> bm.Model:
        grid = bm.Lattice(self.L)
        x, y, _ = grid.coordinates()
        sublattice = (x + y) % 3
        rhombi = grid.place(*RHOMBI)
        sublattice_of_flanks = sublattice[rhombi[:, 2]]
        cells = {f"rhombus-{k}": rhombi[sublattice_of_flanks == k] for k in range(3)}
        # The order parameter has one component for the magnetisation of each sublattice.
        is_on_sublattice = np.array([sublattice == k for k in range(3)])
        order = is_on_sublattice * math.sqrt(3) / grid.n_sites
        terms = {"triangle": bm.Terms(grid.place(*TRIANGLES), self.J)}
        return bm.Model(grid.n_sites, beta, terms, cells, order, grid.shape)

    def critical_temperature(self) -> float:
        return 2 * self.J / math.log(1 + math.sqrt(2))

    def larger(self) -> Self:
        return self.model_copy(update={"L": 2 * self.L})

    def smaller(self) -> Self:
        return self.model_copy(update={"L": 3})


def rhombi_of(model: bm.Model) -> list[Array]:
    """Return, for each sublattice, the rhombi whose flanks lie on it. Other models have none."""
    return [model.cells[name] for name in model.cells if name.startswith("rhombus-")]


class TrianglePair(bm.FeatureSet):
    """F is 1 where both triangles on a link are satisfied; the link is tied and its flanks held."""

    name = "triangle-pair"

    def members(self, model: bm.Model) -> Iterator[bm.Member]:
        tables = rhombi_of(model)
        if tables:
            variants = [bm.Feature(cells, self.value, self.groups) for cells in tables]
            yield bm.Member("rhombus", variants, "two satisfied triangles", draw="lattice")

    def value(self, cell: bm.Cell) -> float:
        return cell.satisfied(0, 1, 2) and cell.satisfied(0, 1, 3)

    def groups(self, cell: bm.Cell) -> list[list[list[int]]]:
        """Return the one way in which an active unit ties the cell, as a list of groups.

        A site that cannot flip without changing F is held, as both flanks are.
        """
        tied_sites = [0, 1] if self.value(cell) else [0, 1, 2, 3]
        groups = [tied_sites]
        return [groups]


class HeldSublattice(bm.UpdateRule):
    """Hold a random sublattice fixed, and make a Swendsen-Wang step on the other two."""

    name = "held-sublattice"

    def build(self, model: bm.Model) -> bm.Move:
        tables = rhombi_of(model)
        if not tables:
            raise bm.NotApplicable("it needs the three sublattices of the Baxter-Wu model")
        return _HeldSweep(model, np.concatenate(tables))

    def describe(self, model: bm.Model) -> str:
        return "hold a random sublattice fixed, and make a Swendsen-Wang step on the other two"


class _HeldSweep(bm.Move):
    """A chain's state is its random stream."""

    def __init__(self, model: bm.Model, rhombi: Array) -> None:
        # No triangle holds two sites of one sublattice, so the sublattices are the colour classes.
        sublattices = bm.colour_classes(model)
        self._is_held = np.array([np.isin(np.arange(model.n_spins), each) for each in sublattices])
        self._rhombi = np.array([rhombi[is_held[rhombi[:, 2]]] for is_held in self._is_held])
        # A link whose flanks agree has the coupling ±2J.
        strength = 2 * model.beta * model.terms["triangle"].couplings[0]
        self._bond_probability = -math.expm1(-2 * strength)

    def start(self, rng: np.random.Generator) -> bm.RandomStream:
        return bm.RandomStream.seeded(rng)

    def advance(self, state: bm.RandomStream, spins: Array, steps: int) -> bm.Work:
        _sweeps(self._rhombi, self._is_held, self._bond_probability, state, spins, steps)
        return bm.Work(sweeps=steps, proposed=steps, accepted=steps)


@numba.njit(nogil=True)
def _sweeps(
    rhombi: Array,
    is_held: Array,
    bond_probability: float,
    stream: bm.RandomStream,
    spins: Array,
    steps: int,
) -> None:
    """Take some steps. `rhombi` and `is_held` have an item for each choice of held sublattice."""
    for _ in range(steps):
        held = bm.random_index(stream, len(is_held))
        parent = _tie(rhombi[held], bond_probability, stream, spins)
        _flip(parent, is_held[held], stream, spins)


@numba.njit(nogil=True)
def _tie(rhombi: Array, bond_probability: float, stream: bm.RandomStream, spins: Array) -> Array:
    """Draw a bond on each link whose two triangles are satisfied. Return the clusters' forest."""
    parent = np.arange(len(spins))
    for left, right, flank, other_flank in rhombi:
        both_satisfied = spins[left] * spins[right] * (spins[flank] + spins[other_flank]) == 2
        if both_satisfied and bm.random_uniform(stream) < bond_probability:
            bm.join_clusters(parent, left, right)
    return parent


@numba.njit(nogil=True)
def _flip(parent: Array, is_held: Array, stream: bm.RandomStream, spins: Array) -> None:
    """Flip each cluster with probability ½. A held site is a cluster of its own, and stays."""
    flips = np.zeros(len(spins), np.bool_)
    for site in range(len(spins)):
        root = bm.find_root(parent, site)
        # A root is its cluster's first site, so it decides before the others look.
        if root == site and not is_held[site]:
            flips[root] = bm.random_uniform(stream) < 0.5
        if flips[root]:
            spins[site] = -spins[site]


class NovotnyEvertz(bm.NamedAlgorithm):
    """Swendsen-Wang with one sublattice held fixed (Novotny and Evertz, 1993)."""

    name = "novotny-evertz"
    baseline = True

    def moves(self, model: bm.Model) -> list[bm.UpdateRule]:
        HeldSublattice().build(model)  # This raises NotApplicable on other models.
        return [HeldSublattice()]


@bm.hookimpl
def register_models() -> list[type[bm.ModelFamily]]:
    return [BaxterWu]


@bm.hookimpl
def register_feature_sets() -> list[type[bm.FeatureSet]]:
    return [TrianglePair]


@bm.hookimpl
def register_update_rules() -> list[type[bm.UpdateRule]]:
    return [HeldSublattice]


@bm.hookimpl
def register_algorithms() -> list[type[bm.NamedAlgorithm]]:
    return [NovotnyEvertz]
