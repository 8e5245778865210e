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
TRIANGLES = [(0, 0), (1, 0), (1, 1)], [(0, 0), (1, 1), (0, 1)]
#: A link, and then the two sites that make triangles with it.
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
        sublattice, rhombi = grid.coordinates()[:2].sum(axis=0) % 3, grid.place(*RHOMBI)
        cells = {f"rhombus-{k}": rhombi[sublattice[rhombi[:, 2]] == k] for k in range(3)}
        order = (sublattice == np.arange(3)[:, None]) * math.sqrt(3) / grid.n_sites
        terms = {"triangle": bm.Terms(grid.place(*TRIANGLES), self.J)}
        return bm.Model(grid.n_sites, beta, terms, cells, order, grid.shape)

    def critical_temperature(self) -> float:
        return 2 * self.J / math.log(1 + math.sqrt(2))

    def larger(self) -> Self:
        return self.model_copy(update={"L": 2 * self.L})

    def smaller(self) -> Self:
        return self.model_copy(update={"L": 3})


def rhombi_of(model: bm.Model) -> list[Array]:
    """For each sublattice, the rhombi whose last two sites lie on it."""
    return [model.cells[name] for name in model.cells if name.startswith("rhombus-")]


class TrianglePair(bm.FeatureSet):
    """F is 1 where both triangles on a link are satisfied; the link is tied and its flanks held."""

    name = "triangle-pair"

    def members(self, model: bm.Model) -> Iterator[bm.Member]:
        if tables := rhombi_of(model):
            variants = [bm.Feature(cells, self.value, self.groups) for cells in tables]
            yield bm.Member("rhombus", variants, "two satisfied triangles", draw="lattice")

    def value(self, cell: bm.Cell) -> float:
        return cell.satisfied(0, 1, 2) and cell.satisfied(0, 1, 3)

    def groups(self, cell: bm.Cell) -> list[list[list[int]]]:
        """A site that cannot flip without changing F is held, as both flanks are."""
        return [[[0, 1]]] if self.value(cell) else [[[0, 1, 2, 3]]]


class HeldSublattice(bm.UpdateRule):
    """Hold a random sublattice fixed, and make a Swendsen-Wang step on the other two."""

    name = "held-sublattice"

    def build(self, model: bm.Model) -> bm.Move:
        if not (tables := rhombi_of(model)):
            raise bm.NotApplicable("it needs the three sublattices of the Baxter-Wu model")
        return _HeldSweep(np.stack(tables), model.beta * model.terms["triangle"].couplings[0])

    def describe(self, model: bm.Model) -> str:
        return "hold a random sublattice fixed, and make a Swendsen-Wang step on the other two"


class _HeldSweep(bm.Move):
    def __init__(self, rhombi: Array, strength: float) -> None:
        self._rhombi, self._bond = rhombi, -math.expm1(-4 * strength)

    def advance(self, state: np.random.Generator, spins: Array, steps: int) -> bm.Work:
        _sweep(self._rhombi, self._bond, state, spins, steps)
        return bm.Work(steps, steps, steps)


@numba.njit(nogil=True)
def _sweep(rhombi: Array, bond: float, rng: Any, spins: Array, steps: int) -> None:
    for _ in range(steps):
        cells, parent = rhombi[rng.integers(0, 3)], np.arange(len(spins))
        for i, j, a, b in cells:
            if spins[i] * spins[j] * (spins[a] + spins[b]) == 2 and rng.random() < bond:
                parent[_root(parent, i)] = _root(parent, j)
        flips = rng.random(len(spins)) < 0.5
        flips[cells[:, 2]] = False
        for site in range(len(spins)):
            if flips[_root(parent, site)]:
                spins[site] = -spins[site]


@numba.njit(nogil=True)
def _root(parent: Array, site: int) -> int:
    while parent[site] != site:
        parent[site] = parent[parent[site]]
        site = parent[site]
    return site


class NovotnyEvertz(bm.NamedAlgorithm):
    """Swendsen-Wang with one sublattice held fixed (Novotny and Evertz, 1993)."""

    name = "novotny-evertz"
    baseline = True

    def moves(self, model: bm.Model) -> list[bm.UpdateRule]:
        HeldSublattice().build(model)  # raises if it does not apply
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
