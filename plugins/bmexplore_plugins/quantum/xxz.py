"""The XXZ model, in the checkerboard decomposition.

In each slice every link acts once: first the even links along x, then the odd ones, and then
likewise along y. A link acts on a *plaquette* of four spins, which are its two sites before and
after. The up spins form world lines, which a plaquette lets go straight or hop along its link.
"""

import math
from collections.abc import Mapping
from typing import Annotated, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from bmexplore import Model, Tables, Terms
from bmexplore_plugins.models.lattices import LatticeName
from bmexplore_plugins.quantum.estimators import Counts, QuantumModel, estimators_of
from bmexplore_plugins.quantum.trotter import Array, OnSlices

#: The default Δτ times d and the larger of |J| and |JΔ|. It gives the energy to about 0.3%.
_DEFAULT_STEP = 1 / 8
#: The positions in a plaquette, which go round it.
FIRST_BEFORE, SECOND_BEFORE, SECOND_AFTER, FIRST_AFTER = range(4)


class XXZ(OnSlices):
    """H = J Σ (SˣSˣ + SʸSʸ + Δ SᶻSᶻ) with spin ½, on a periodic chain or square lattice.

    Args:
        L: The linear size. It must be even if J is positive.
        slices: The Trotter number β/Δτ. In d dimensions, Δτ is by default at most
            1/(8 d |J| max(1, |Δ|)).
        J: The coupling between nearest neighbours. A positive one is antiferromagnetic.
        Delta: The anisotropy Δ. It is 1 in the Heisenberg model, and 0 in the XY model.
        lattice: "square" or "chain".
    """

    name = "xxz"
    slices: Annotated[int, Field(ge=1)] | None = None
    J: float = 1.0
    Delta: float = 1.0
    lattice: LatticeName = "square"

    @field_validator("J")
    @classmethod
    def _require_coupling(cls, coupling: float) -> float:
        if coupling == 0:
            raise ValueError("should not be zero, as H would then be zero")
        return coupling

    @model_validator(mode="after")
    def _check_lattice(self) -> Self:
        # Each hop has the sign of −J. On a bipartite lattice the hops are even in number.
        is_bipartite = self.lattice == "honeycomb" or (
            self.lattice != "triangular" and self.L % 2 == 0
        )
        if self.J > 0 and not is_bipartite:
            raise ValueError(
                f"J > 0 has a sign problem on the {self.lattice} lattice with L = {self.L}, which "
                "is not bipartite; use the chain or the square lattice with an even L, or J < 0"
            )
        if self.lattice not in ("chain", "square"):
            raise ValueError(f"the lattice must be chain or square, not {self.lattice}")
        return self

    def default_time_step(self) -> float:
        """Return the largest Δτ that the model takes if `slices` is left out."""
        largest_coupling = abs(self.J) * max(1, abs(self.Delta))
        return _DEFAULT_STEP / (self.geometry().dimensions * largest_coupling)

    def spins_per_slice(self) -> int:
        """Return the number of a site's links, because the site has a new spin after each."""
        return 2 * self.geometry().dimensions

    def build(self, beta: float) -> Model:
        """Return the classical model of the Trotter product, whose tables conserve Sᶻ."""
        by_axis = [self._plaquettes(axis) for axis in range(self.geometry().dimensions)]
        plaquettes = np.concatenate(by_axis)
        n_plaquettes = len(plaquettes)

        def counts(sums: Mapping[str, Array]) -> Counts:
            antiparallel = (n_plaquettes - sums["links"]) / 2
            kinks = (n_plaquettes - sums["time_links"]) / 2
            return Counts(self.J * self.Delta / 4 * sums["links"], antiparallel - kinks, kinks)

        quantum = QuantumModel(
            spin=0.5,
            amplitude=abs(self.J) / 2,
            order_is_staggered=self.J * self.Delta >= 0,
            sums={
                "links": Terms(plaquettes[:, [FIRST_BEFORE, SECOND_BEFORE]], 1.0),
                "time_links": Terms(plaquettes[:, [FIRST_BEFORE, FIRST_AFTER]], 1.0),
            },
            counts=counts,
            windings={
                f"winding_{'xy'[axis]}": self._winding(axis, rows)
                for axis, rows in enumerate(by_axis)
            },
        )
        table = -self._log_weights(beta / self.n_slices()) / beta
        return Model(
            self.grid().n_sites * self.line_length(),
            beta,
            terms={},
            cells={"plaquette": plaquettes},
            shape=self.shape(),
            tables={"plaquette": Tables(plaquettes, table)},
            draw_start=self._draw_start,
            estimators=estimators_of(self, beta, quantum),
        )

    def _log_weights(self, time_step: float) -> Array:
        """Return ln |⟨after| e^(−Δτ H_link) |before⟩|, with an axis for each position."""
        diagonal = time_step * self.J * self.Delta / 4
        hop = time_step * abs(self.J) / 2
        log_cosh = np.logaddexp(hop, -hop) - math.log(2)
        table = np.full((2, 2, 2, 2), -np.inf)
        for one, other in [(0, 1), (1, 0)]:
            table[one, one, one, one] = -diagonal
            table[one, other, other, one] = diagonal + log_cosh
            table[one, other, one, other] = diagonal + log_cosh + math.log(math.tanh(hop))
        return table

    def _links_along(self, axis: int) -> Array:
        """Return for each site the link that leads forwards from it."""
        return self.grid().place(self.geometry().links[axis])

    def _acts_forwards_first(self, axis: int) -> Array:
        """Return for each site whether its forward link acts before its backward link.

        If L is odd, the link that closes each ring is neither even nor odd, and acts last.
        """
        x = self.grid().coordinates()[axis]
        return (x % 2 == 0) & (x < self.L - 1)

    def _plaquettes(self, axis: int) -> Array:
        links = self._links_along(axis)
        forwards_first = self._acts_forwards_first(axis)
        first = 2 * axis + ~forwards_first[links[:, 0]]
        second = 2 * axis + forwards_first[links[:, 1]]
        steps = np.stack([first, second, second + 1, first + 1], axis=1)
        return self.spins_of(links[:, [0, 1, 1, 0]], steps)

    def _winding(self, axis: int, plaquettes: Array) -> Terms:
        """Return the terms that count the world lines that hop forwards across one cut."""
        is_on_cut = np.repeat(self.grid().coordinates()[axis] == 0, self.n_slices())
        spins = plaquettes[is_on_cut][:, [FIRST_BEFORE, FIRST_AFTER]]
        return Terms(spins.T.reshape(-1, 1), np.repeat([0.5, -0.5], len(spins)))

    def _draw_start(self, rng: np.random.Generator) -> Array:
        """Return an allowed state with a random Sᶻ, which half of the time has a winding number.

        An update that conserves either number then shows, as its chains disagree.
        """
        grid = self.grid()
        spins = rng.choice(np.array([-1, 1], np.int8), grid.n_sites)
        lines = np.repeat(spins[:, None], self.line_length(), axis=1)
        if rng.random() < 0.5:
            axis = int(rng.integers(grid.dimensions))
            ring = np.arange(self.L) * self.L**axis
            # Let every link of one ring swap its spins, in one slice. The spins whose forward link
            # acts first then take each other's places, and go round the ring once between them.
            # If they are the up spins, the ring ends as it began.
            is_up = self._acts_forwards_first(axis)[ring]
            moves = 2 * is_up.astype(np.int8) - 1
            sign = rng.choice([-1, 1])
            lines[ring] = sign * moves[:, None]
            time = rng.integers(self.n_slices()) * self.spins_per_slice() + 2 * axis + 1
            lines[ring, time] *= -1
        return lines.ravel()
