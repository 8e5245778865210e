"""Deciding the flips of one layer, once a matrix product has given its fields."""

import numpy as np

from bmexplore.kernels.decisions import NEGLIGIBLE_GAIN, takes_flip
from bmexplore.kernels.jit import Array, kernel
from bmexplore.kernels.random import ALWAYS


@kernel
def update_layer(
    link_fields: Array,
    fields: Array,
    start: int,
    heat_bath: bool,
    uniforms: Array,
    spins: Array,
    flips: Array,
) -> None:
    """Update the layer that begins at the site `start` in every chain, and add to its `flips`.

    `link_fields` is shaped (chain, site of the layer). `fields`, and each chain's row of `uniforms`
    and of `spins`, cover all the sites. No link joins two sites of a layer, so each update keeps π.
    """
    for chain in range(len(spins)):
        own_flips = 0
        for index in range(link_fields.shape[1]):
            site = np.uintp(start + index)
            gain = -2 * (link_fields[chain, index] + fields[site]) * spins[chain, site]
            number = int(uniforms[chain, site] * ALWAYS)
            # As on the other engines, Metropolis declines half of the free flips.
            declined = (abs(gain) < NEGLIGIBLE_GAIN) & (number < ALWAYS // 2) & (not heat_bath)
            # `&` and the product below avoid branches, which the CPU could not predict.
            flip = takes_flip(gain, heat_bath, number) & (not declined)
            spins[chain, site] *= 1 - 2 * flip
            own_flips += flip
        flips[chain] += own_flips
