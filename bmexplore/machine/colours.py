"""Swendsen and Wang's (1987) own update, for models whose links only favour equal values.

Such a link adds −J δ(x, y) to H. Bonds then join sites of one value, or *colour*, and each cluster
may take any colour afresh. That does more than one reflection can.
"""

from dataclasses import dataclass

import numpy as np

from bmexplore.kernels.jit import Array
from bmexplore.machine.remainder import CompiledMachine
from bmexplore.machine.unit_groups import bond_group
from bmexplore.model.model import Model
from bmexplore.model.symmetries import RELATIVE_TOLERANCE
from bmexplore.model.tables import Tables, largest_energy
from bmexplore.model.terms import Polynomial, number_rows


@dataclass(frozen=True, eq=False)
class ColourMachine:
    """The bonds and the fields of a Potts model.

    Attributes:
        bonds: A machine that has only bonds on links. Their local state is 0 for equal colours.
        n_values: The number of colours.
        site_kinds: The kind of each site.
        site_log_weights: What single sites add to log π, shaped (kind, colour). It may be −inf.
    """

    bonds: CompiledMachine
    n_values: int
    site_kinds: Array
    site_log_weights: Array

    @property
    def has_field(self) -> bool:
        """Whether any site prefers some colours to others."""
        return bool((self.site_log_weights != self.site_log_weights[:, :1]).any())


def colour_machine(model: Model) -> ColourMachine | None:
    """Return the machine of a many-valued Potts ferromagnet, or None for any other model."""
    if model.n_values == 2:
        return None
    groups = [tables for tables in model.tables.values() if len(tables.sites) > 0]
    bonds = []
    for tables in groups:
        if tables.width == 1:
            continue
        couplings = _potts_couplings(tables)
        if couplings is None:
            return None
        # A gap of βJ between equal and unequal colours is that of a link of spins with βJ/2.
        by_kind = model.beta * couplings / 2
        if len(by_kind) == 1:
            bonds.append(bond_group(tables.sites, np.broadcast_to(by_kind, len(tables.sites))))
        else:
            bonds.append(bond_group(tables.sites, by_kind[tables.kinds]))
    machine = CompiledMachine(model.n_spins, bonds, [], Polynomial([]), (), "general")
    fields = [tables for tables in groups if tables.width == 1]
    return ColourMachine(machine, model.n_values, *_site_log_weights(fields, model))


def _potts_couplings(tables: Tables) -> Array | None:
    """Return each kind's J, if every table is a constant less J δ(x, y) with J ≥ 0."""
    energies = tables.energies
    if tables.width != 2 or not np.isfinite(energies).all():
        return None
    equal, unequal = energies[:, :1, :1], energies[:, :1, 1:2]
    wanted = np.where(np.eye(tables.n_values, dtype=bool), equal, unequal)
    # The tolerance leaves room for rounding errors, but for no bias that a run could see.
    tolerance = RELATIVE_TOLERANCE * largest_energy(tables)
    if np.abs(energies - wanted).max() > tolerance or (unequal < equal).any():
        return None
    return (unequal - equal).ravel()


def _site_log_weights(fields: list[Tables], model: Model) -> tuple[Array, Array]:
    """Return the kind of each site, and the log weights of each kind."""
    if not fields:
        return np.broadcast_to(0, model.n_spins), np.zeros((1, model.n_values))
    log_weights = np.zeros((model.n_spins, model.n_values))
    for tables in fields:
        np.add.at(log_weights, tables.sites[:, 0], -model.beta * tables.energies[tables.kinds])
    kinds, examples = number_rows(log_weights.T)
    return kinds, log_weights[examples]
