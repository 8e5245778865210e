"""The circuit of a local sweep."""

import itertools
import math
from collections import defaultdict
from functools import partial

import numpy as np
from scipy.special import expit

from bmexplore.engines.lattice import sheets
from bmexplore.engines.lattice.circuits import Circuit
from bmexplore.engines.lattice.sheets import Irregular, Sheet
from bmexplore.kernels.circuit import SPINS
from bmexplore.kernels.local import TIE
from bmexplore.kernels.packing import colour_sites
from bmexplore.kernels.random import ALWAYS
from bmexplore.model.model import Model, negative_energy
from bmexplore.model.terms import number_rows

_MAX_COLOURS = 16
#: For each size of coupling, a site's satisfied terms less its broken ones.
_Balance = tuple[int, ...]


class LocalCircuit(Circuit):
    """Colour by colour: sort the sites by their change in energy, and flip. Counts the flips."""

    def __init__(self, model: Model, heat_bath: bool) -> None:
        super().__init__(model.n_spins)
        slots = _slots(model)
        sizes = sorted({size for size, _, _ in slots})
        for colour in _colours([sheet for _, sheet, _ in slots], model.n_spins):
            self.stage()
            classes: dict[_Balance, int] = {(0,) * len(sizes): self.constant(colour)}
            for size, sheet, negative in slots:
                broken = self.xor(self.parity(sheet), self.constant(negative))
                classes = self._weigh(classes, colour, sheet, broken, sizes.index(size))
            chances: dict[int, int] = defaultdict(int)
            for balance, sites in classes.items():
                gain = -2 * model.beta * math.fsum(np.multiply(balance, sizes))
                chance = _threshold(gain, heat_bath)
                chances[chance] = self.xor(chances[chance], sites)
            flips = self.draw(chances)
            self.count(flips, 0)
            self.store(self.xor(self.recall(SPINS), flips), SPINS)

    def _weigh(
        self, classes: dict[_Balance, int], colour: int, sheet: Sheet, broken: int, size: int
    ) -> dict[_Balance, int]:
        """Add a term to the balance of the sites that have it."""
        step, present = partial(_stepped, size), sheets.anchors(sheet)
        if not colour & present:
            return classes
        if not colour & ~present:
            return self.split(classes, broken, step)
        within = {key: self.select(self.constant(present), at) for key, at in classes.items()}
        merged = self.split(within, broken, step)
        for key, sites in classes.items():
            merged[key] = self.union([merged.get(key, 0), sites, within[key]])
        return merged


def _stepped(size: int, balance: _Balance) -> tuple[_Balance, _Balance]:
    up, down = ((*balance[:size], balance[size] + x, *balance[size + 1 :]) for x in (1, -1))
    return up, down


def _threshold(gain: float, heat_bath: bool) -> int:
    """As on the path for any graph: no flip is impossible, and a free one is a coin toss."""
    if heat_bath or abs(gain) < TIE:
        return min(max(round(expit(gain) * ALWAYS), 1), ALWAYS - 1)
    return max(round(math.exp(min(gain, 0)) * ALWAYS), 1)


def _slots(model: Model) -> list[tuple[float, Sheet, int]]:
    """The terms as each of their sites sees them: |J|, a sheet, and the sites where J < 0."""
    slots = []
    for terms in negative_energy(model):
        kinds, first = number_rows([terms.couplings])
        values = terms.couplings[first]
        for sheet in sheets.find_sheets(terms.sites, kinds, model.n_spins):
            for size in sorted({abs(values[pattern.kind]) for pattern in sheet} - {0}):
                alike = [pattern for pattern in sheet if abs(values[pattern.kind]) == size]
                slots += [
                    (size, seen, sheets.anchors(each for each in seen if values[each.kind] < 0))
                    for position in range(terms.order)
                    for seen in sheets.anchored_at(alike, position)
                ]
    return slots


def _colours(slots: list[Sheet], n_spins: int) -> list[int]:
    earlier = sheets.united(
        (-offset, pattern.anchors)
        for pattern in itertools.chain(*slots)
        for offset in pattern.offsets
        if offset < 0
    )
    colours = np.empty(n_spins, np.uint8)
    colour_sites(
        np.array([*earlier], np.int64), sheets.as_words(earlier.values(), n_spins), colours
    )
    if colours.max() >= _MAX_COLOURS:
        raise Irregular
    masks = (np.packbits(colours == each, bitorder="little") for each in range(colours.max() + 1))
    return [int.from_bytes(mask, "little") for mask in masks]
