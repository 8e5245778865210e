"""The Blume-Capel model, an Ising model with vacancies."""

from collections.abc import Sequence

import numpy as np

from bmexplore import Model
from bmexplore_plugins.models.many_valued import ManyValued


class BlumeCapel(ManyValued):
    """H = −J Σ s_i s_j + D Σ s_i², with s = −1, 0 or 1.

    Args:
        L: The linear size. Its default depends on the lattice.
        lattice: The name of the lattice.
        J: The coupling between nearest neighbours. A positive one is ferromagnetic.
        D: The crystal field. A positive one favours s = 0.
    """

    name = "blume-capel"
    J: float = 1.0
    D: float = 0.0

    def site_values(self) -> Sequence[int]:
        """Return the three values of s."""
        return (-1, 0, 1)

    def build(self, beta: float) -> Model:
        """Return the model at the inverse temperature `beta`."""
        s = np.array(self.site_values(), float)
        link = -self.J * np.outer(s, s)
        return self.from_tables(
            beta,
            link,
            self.D * s**2,
            symmetries=[(2, 1, 0)],
            vectors=s[:, None],
            is_antiferromagnet=self.J < 0,
        )
