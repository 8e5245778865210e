"""The Ising model in a transverse field."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np
from pydantic import field_validator

from bmexplore import Model, Terms
from bmexplore_plugins.models.lattices import LatticeName
from bmexplore_plugins.quantum.estimators import Counts, QuantumModel, estimators_of
from bmexplore_plugins.quantum.trotter import Array, OnSlices

#: The default Δτ times the larger of |J| and |Γ|. It gives the energy to about 0.3%.
_DEFAULT_STEP = 1 / 16


class TransverseIsing(OnSlices):
    """H = −J Σ σᶻσᶻ − Γ Σ σˣ on a periodic lattice, with Pauli matrices.

    Args:
        L: The linear size. Its default depends on the lattice.
        slices: The Trotter number β/Δτ. By default Δτ is at most 1/(16 max(|J|, |Γ|)).
        J: The coupling between nearest neighbours. A positive one is ferromagnetic.
        Gamma: The transverse field Γ. Its sign changes no average.
        lattice: The name of the lattice.
    """

    name = "transverse-ising"
    J: float = 1.0
    Gamma: float = 1.0
    lattice: LatticeName = "square"

    @field_validator("Gamma")
    @classmethod
    def _require_field(cls, field: float) -> float:
        if field == 0:
            raise ValueError("should not be zero; without a transverse field, use the model ising")
        return field

    def default_time_step(self) -> float:
        """Return the largest Δτ that the model takes if `slices` is left out."""
        return _DEFAULT_STEP / max(abs(self.J), abs(self.Gamma))

    def enumerable_size(self) -> int:
        """Return the L of the small instance, which keeps the triangular lattice's sublattices."""
        return 3 if self.lattice == "triangular" else super().enumerable_size()

    def build(self, beta: float) -> Model:
        """Return the classical model of Z = Tr (e^(−Δτ H_links) e^(−Δτ H_field))^slices."""
        n_sites = self.grid().n_sites
        n_spins = n_sites * self.n_slices()
        field = abs(self.Gamma)
        links = self.spins_of(self.links())
        time_links = self._over_one_slice(np.arange(n_sites)[:, None])
        # The weights cosh(Δτ Γ) of two equal spins and sinh(Δτ Γ) of a kink are in this ratio.
        time_coupling = -math.log(math.tanh(field * beta / self.n_slices())) / 2

        def counts(sums: Mapping[str, Array]) -> Counts:
            kinks = (n_spins - sums["time_links"]) / 2
            return Counts(-self.J * sums["links"], n_spins - kinks, kinks)

        quantum = QuantumModel(
            spin=1.0,
            amplitude=field,
            order_is_staggered=self.J < 0,
            sums={"links": Terms(links, 1.0), "time_links": Terms(time_links, 1.0)},
            counts=counts,
        )
        terms = {
            "link": Terms(links, self.J / self.n_slices()),
            "time-link": Terms(time_links, time_coupling / beta),
        }
        return Model(
            n_spins,
            beta,
            terms,
            self._cells(),
            shape=self.shape(),
            draw_start=partial(self._draw_start, field * beta / self.n_slices()),
            estimators=estimators_of(self, beta, quantum),
        )

    def _draw_start(self, usual_kinks: float, rng: np.random.Generator) -> Array:
        """Return independent lines, with between no kinks and twice those of a free spin.

        Random spins would have a kink in every second slice, and single clusters and local sweeps
        would take very long to remove them all.
        """
        probability = min(2 * usual_kinks * rng.random(), 0.5)
        is_kink = rng.random((self.grid().n_sites, self.n_slices())) < probability
        is_kink[:, 0] = rng.random(len(is_kink)) < 0.5
        is_down = np.logical_xor.accumulate(is_kink, axis=1)
        return np.where(is_down, np.int8(-1), np.int8(1)).ravel()

    def _cells(self) -> dict[str, Array]:
        """Return the lattice's cells in each slice, and its links and triangles over a slice."""
        in_space = {name: self.grid().place(*each) for name, each in self.geometry().cells.items()}
        cells = {"time-plaquette": self._over_one_slice(self.links())}
        cells |= {name: self.spins_of(sites) for name, sites in in_space.items()}
        if "triangle" in in_space:
            cells["prism"] = self._over_one_slice(in_space["triangle"])
        return cells

    def _over_one_slice(self, sites: Array) -> Array:
        """Return rows that hold these sites in one slice, and then backwards in the next slice."""
        steps = np.repeat([0, 1], sites.shape[1])
        return self.spins_of(np.hstack([sites, sites[:, ::-1]]), steps)
