"""Square glasses with open edges, and their exact energies by a transfer matrix.

The transfer matrix shares no code with bmexplore.
"""

from dataclasses import dataclass

import numpy as np

from bmexplore import Model, Terms


@dataclass(frozen=True)
class OpenGlass:
    """H = −Σ J s s on an L×L square. `across[y, x]` joins x to x + 1, and `down` y to y + 1."""

    across: np.ndarray
    down: np.ndarray

    @classmethod
    def random(cls, size, couplings="bimodal", seed=0):
        rng = np.random.default_rng(seed)
        across = rng.standard_normal((size, size - 1))
        down = rng.standard_normal((size - 1, size))
        if couplings == "gaussian":
            return cls(across, down)
        return cls(np.sign(across), np.sign(down))

    def model(self, temperature):
        size = len(self.across)
        site = np.arange(size**2).reshape(size, size)
        first = np.append(site[:, :-1], site[:-1])
        second = np.append(site[:, 1:], site[1:])
        links = Terms(np.stack([first, second], axis=1), np.append(self.across, self.down))
        return Model(size**2, 1 / temperature, {"link": links}, order="overlap")

    def energy(self, temperature):
        """Return the exact ⟨H⟩ per spin, adding one site at a time.

        For each state of the last L sites, `sums[0]` is the sum of e^(−H/T) over the earlier sites,
        and `sums[1]` is the sum of H e^(−H/T).
        """
        size = len(self.across)
        products = np.array([[1.0, -1.0], [-1.0, 1.0]])

        def with_link(sums, energies):
            weights = np.exp(-energies / temperature)
            return np.array([weights * sums[0], weights * (sums[1] + energies * sums[0])])

        sums = np.array([np.ones(2**size), np.zeros(2**size)])
        for y, x in np.ndindex(size, size):
            if y > 0:
                # The new site takes the place of the site above it, which is summed over.
                sums = sums.reshape(2, 2**x, 2, 1, -1)
                energies = -self.down[y - 1, x] * products[:, :, None]
                sums = with_link(sums, energies).sum(axis=2)
            if x > 0:
                sums = sums.reshape(2, 2 ** (x - 1), 2, 2, -1)
                sums = with_link(sums, -self.across[y, x - 1] * products[:, :, None])
            sums = sums / sums[0].max()
        return sums[1].sum() / sums[0].sum() / size**2
