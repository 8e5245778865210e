"""Folding the sites of each colour together, so that a local sweep wastes few bits.

One of k colours fills only one bit in k. So the lattice is cut into k pieces, which are laid over
one another with small shifts, such that no two sites of one colour meet. A colour's gates then
pass over a kth of the words.
"""

import itertools
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from bmexplore.engines.lattice.assembly import Register
from bmexplore.engines.lattice.circuits import CircuitBuilder
from bmexplore.engines.lattice.kernel_circuit import SPINS
from bmexplore.engines.lattice.site_sets import SiteSet, shifted


class Piece(NamedTuple):
    """Some sites, of which each moves down by `shift` in the folding."""

    sites: SiteSet
    shift: int


def find_folding(
    colours: Sequence[SiteSet], distances: Sequence[int], n_spins: int
) -> list[Piece] | None:
    """Return the pieces of a folding, or None if none is found.

    `distances` are those at which many sites have a neighbour. To move by one changes the colour.
    """
    # With longer distances, a piece might be moved past the end of the lattice.
    distances = [distance for distance in distances if distance <= n_spins / 4]
    # A cut between rows, or between the layers of a cube, keeps the pattern of colours in step.
    row = max((distance for distance in distances if n_spins % distance == 0), default=1)
    # A shift by whole words is the cheapest.
    nudges = sorted([0, *distances], key=lambda distance: (distance % 64 != 0, distance))
    for n_pieces in range(len(colours), 1, -1):
        cuts = [row * (n_spins // row * index // n_pieces) for index in range(n_pieces + 1)]
        pieces = _laid_over(colours, cuts, nudges)
        if pieces is not None:
            return pieces
    return None


def _laid_over(
    colours: Sequence[SiteSet], cuts: Sequence[int], nudges: Sequence[int]
) -> list[Piece] | None:
    """Lay each piece at the lattice's start, moved up by the first nudge with which it fits."""
    pieces = []
    taken = [0] * len(colours)
    for start, end in itertools.pairwise(cuts):
        sites = (1 << end) - (1 << start)
        at_start = [(colour & sites) >> start for colour in colours]
        for nudge in nudges:
            if not any(new << nudge & old for new, old in zip(at_start, taken, strict=True)):
                break
        else:
            return None
        taken = [new << nudge | old for new, old in zip(at_start, taken, strict=True)]
        pieces.append(Piece(sites, start - nudge))
    return pieces


class FoldedColour:
    """The sites of one colour as a circuit sees them, and the plane that holds their spins.

    A folding of one piece moves nothing, and uses the plane SPINS itself.
    """

    def __init__(self, circuit: CircuitBuilder, sites: SiteSet, folding: Sequence[Piece]) -> None:
        self._circuit = circuit
        self.sites = sites
        self._pieces = [Piece(sites & piece.sites, piece.shift) for piece in folding]
        self._places_by_shift: dict[int, SiteSet] = defaultdict(int)
        for piece in self._pieces:
            self._places_by_shift[piece.shift] |= shifted(piece.sites, -piece.shift)
        self._plane = SPINS
        if len(folding) > 1:
            self._plane = circuit.new_plane()
            self.begin_stage()
            circuit.store(circuit.gather(self._places_by_shift), self._plane)

    def begin_stage(self) -> None:
        """Start a stage that passes over this colour's places."""
        self._circuit.begin_stage(n_sites=max(self._places_by_shift.values()).bit_length())

    def constant(self, sites: SiteSet) -> Register:
        """Compute the places of those among `sites` that have this colour."""
        places = sum(shifted(sites & piece.sites, -piece.shift) for piece in self._pieces)
        return self._circuit.constant(places)

    def gather(
        self, sites_by_offset: Mapping[int, SiteSet], colours: Sequence["FoldedColour"]
    ) -> Register:
        """Let this colour's sites under each offset read the spin that far on in the lattice."""
        places: dict[int, dict[int, SiteSet]] = defaultdict(lambda: defaultdict(int))
        for offset, sites in sites_by_offset.items():
            targets = shifted(sites & self.sites, offset)
            for colour in (each for each in colours if targets & each.sites):
                for source in colour._pieces:
                    readers = shifted(targets & source.sites, -offset)
                    for own in (each for each in self._pieces if readers & each.sites):
                        own_places = shifted(readers & own.sites, -own.shift)
                        places[colour._plane][offset + own.shift - source.shift] |= own_places
        return self._circuit.xor(*(self._circuit.gather(places[plane], plane) for plane in places))

    def flip(self, bits: Register) -> None:
        """Flip the spins at the places `bits`, in the colour's own plane and in the lattice."""
        if self._plane != SPINS:
            self._circuit.flip(bits, {0: sum(self._places_by_shift.values())}, self._plane)
        self._circuit.flip(bits, self._places_by_shift, SPINS)
