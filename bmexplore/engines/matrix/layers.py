"""Recognising a model whose links all join a first layer of sites to a second."""

import math
from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.model.dense_machines import sites_of_block
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.terms import Terms

#: A block may lack some links, as when a weight is exactly 0. It must have this part of them.
_LEAST_FILLING = 0.5


@dataclass(frozen=True, eq=False)
class TwoLayers:
    """A model in which every link joins one of the first `n_first` sites to one of the others."""

    model: Model
    links: Terms
    n_first: int

    @property
    def shape(self) -> tuple[int, int]:
        """The number of sites in each layer."""
        return self.n_first, self.model.n_spins - self.n_first

    def weights(self) -> Array:
        """Return βJ as a new matrix, with a row for each site of the first layer."""
        sites = self.links.sites
        weights = self.model.beta * self.links.couplings
        if np.array_equal(sites, sites_of_block(*self.shape)):
            return weights.reshape(self.shape)
        matrix = np.zeros(self.shape)
        matrix[sites[:, 0], sites[:, 1] - self.n_first] = weights
        return matrix

    def fields(self) -> Array:
        """Return βh for every site."""
        fields = np.zeros(self.model.n_spins)
        for terms in negative_energy(self.model):
            if terms.order == 1:
                fields[terms.sites[:, 0]] = self.model.beta * terms.couplings
        return fields


def find_layers(model: Model) -> TwoLayers | None:
    """Return the model's two layers, or None if its terms are not fields and one dense block.

    The first layer must come first, both among the sites and in each link. That is how
    `Hamiltonian.from_boltzmann` lists a restricted machine, and clamping keeps it so.
    """
    interactions = [terms for terms in negative_energy(model) if terms.order > 1]
    if len(interactions) != 1:
        return None
    links = interactions[0]
    if links.order != 2 or len(links.sites) == 0:
        return None
    layers = TwoLayers(model, links, n_first=int(links.sites[:, 0].max()) + 1)
    if links.sites[:, 1].min() < layers.n_first:
        return None
    if len(links.sites) < _LEAST_FILLING * math.prod(layers.shape):
        return None
    return layers
