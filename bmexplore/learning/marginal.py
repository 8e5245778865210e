"""The marginal p of a machine with pairwise couplings and layers, and its cluster update."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from bmexplore.errors import InputError, NotApplicable, unknown
from bmexplore.learning.pairs import distance_of_class, pair_classes
from bmexplore.machine.cell_states import sites_at
from bmexplore.machine.features import has_graphs
from bmexplore.machine.layers import Layer, feature_label, find_member
from bmexplore.machine.remainder import CompiledMachine, Remainder
from bmexplore.machine.tabulate import FeatureTable
from bmexplore.machine.units import CompiledUnits, layer_units
from bmexplore.machine.variants import variant_tables
from bmexplore.model.model import Model, layout_of
from bmexplore.model.terms import Polynomial, Terms, scaled
from bmexplore.sampling.exact import MAX_ENUMERATED

#: For each class of fields or pairs, either one J or a J for each of its terms.
Couplings = Mapping[str, float | tuple[float, ...]]

#: A smaller coefficient in a unit's softplus is rounding error, and is left out of log p.
_ROUNDING_IN_UNIT = 1e-13
#: A smaller coefficient is rounding error, left when a layer is taken out of log p again.
_ROUNDING_IN_REMAINDER = 1e-11


@dataclass(frozen=True, eq=False)
class Marginal:
    """A learned machine's distribution of the spins.

    Attributes:
        log_p: log p as a polynomial, up to a constant.
        machine: The machine whose cluster update keeps p and rejects nothing.
    """

    log_p: Polynomial
    machine: CompiledMachine


def marginal_of(model: Model, layers: Sequence[Layer], couplings: Couplings) -> Marginal:
    """Return the marginal of the machine with these layers and couplings, on a model's sites.

    log p is the sum of the pairwise terms and of the softplus of every unit. The machine is then
    compiled as for any model, with log p in the place of log π.
    """
    parts = _pairwise_terms(model, couplings)
    compiled_layers = [_compile_layer(layer, model) for layer in layers]
    for compiled_layer in compiled_layers:
        for units in compiled_layer:
            parts.extend(_softplus_terms(units))
    log_p = Polynomial(parts)

    remainder = Remainder(
        n_spins=model.n_spins,
        negligible=_ROUNDING_IN_REMAINDER,
        fixed=log_p,
        preferred_engine=model.preferred_engine,
        layout=layout_of(model),
    )
    for compiled_layer in compiled_layers:
        remainder = remainder.after(compiled_layer)
    return Marginal(log_p, remainder.close(bonds=1.0, ghost=True))


def feature_tables(layer: Layer, model: Model) -> list[FeatureTable]:
    """Return the table of each variant of a layer that is to be fitted. Refuse cell graphs."""
    member = find_member(layer, model)
    label = feature_label(layer, member)
    if has_graphs(member):
        raise NotApplicable(f"{label} has no W or b to fit")
    return variant_tables(member, model, label)


def _compile_layer(layer: Layer, model: Model) -> list[CompiledUnits]:
    if layer.weight is None or layer.draw not in (None, "all"):
        raise InputError(
            'a learned layer needs a value for weight, and its draw must be "all" or left out'
        )
    # A fitted machine has the units of all variants, whatever the member's usual draw is.
    with_all_variants = layer.model_copy(update={"draw": "all"})
    member = find_member(layer, model)
    tables = feature_tables(layer, model)
    # A layer with a raw weight takes no share, so it does not read the remainder.
    return layer_units(with_all_variants, member, tables, model, remainder=Polynomial([]))


def _softplus_terms(units: CompiledUnits) -> Iterator[Terms]:
    """Yield the terms that summing these units out adds to log p."""
    # Outcome 0 is "off", which changes the remainder by minus the softplus and nothing else.
    softplus = -units.changes[:, 0]  # (kind, subset)
    # Subset 0 is the empty set, whose coefficient is only a constant.
    for subset in range(1, softplus.shape[1]):
        coefficients = softplus[:, subset]
        if np.abs(coefficients).max() > _ROUNDING_IN_UNIT:
            yield Terms(sites_at(units.group.cells, subset), coefficients[units.group.kinds])


def _pairwise_terms(model: Model, couplings: Couplings) -> list[Terms]:
    """Return the terms βJ · Π s that `couplings` stands for on this model."""
    if not couplings:
        return []
    reach = max(distance_of_class(name) or 1 for name in couplings)
    classes = pair_classes(model, reach)

    parts = []
    for name, value in couplings.items():
        if name not in classes:
            # The tiny instances that `verify` enumerates may have no pairs that are so far apart.
            if distance_of_class(name) is not None and model.n_spins <= MAX_ENUMERATED:
                continue
            raise NotApplicable(unknown("class of couplings on this model", name, classes))
        terms = classes[name]
        if not isinstance(value, tuple):
            parts.append(scaled(terms, model.beta * value))
        elif len(value) == len(terms.sites):
            parts.append(Terms(terms.sites, model.beta * np.array(value)))
        else:
            raise NotApplicable(f"{name} has {len(terms.sites)} terms but {len(value)} couplings")
    return parts
