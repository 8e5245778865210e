"""A step of the worm in words, from which a reader can write it anew."""

import numpy as np

from bmexplore_plugins.worm.move import WormMove
from bmexplore_plugins.worm.surface import Surface


def describe_worm(move: WormMove, straight: float) -> str:
    """Return a phrase in the imperative that defines one step of the move."""
    surface = move.surface
    has_sectors = surface.n_windings > 0
    parts = [
        _faces(surface),
        "a face's weight is exp(beta Σ J Π s) over the terms within it, each J divided by the "
        "number of faces that hold its term; each face keeps its own copy of b = s_i s_j for each "
        "of its sides",
        "put a worm's head and tail on one random side of a face, and repeat four turns, beginning "
        "with a random one, until a turn leaves both on the same side of the same face: the head "
        "crosses its face, the tail crosses its face, the head crosses its link, the tail crosses "
        "its link",
        "to cross a face from side i, flip its b_i, let w_j be the face's weight if b_j is then "
        "flipped too, go to side j with probability a_ij / w_i and flip b_j, where for j ≠ i "
        f"a_ij = {straight:.6g} g_ij + {1 - straight:.6g} w_i w_j / (Σw − min(w_i, w_j)), j = i "
        "takes the rest, and g_ij is the overlap of arcs i and j when arcs of lengths w are laid "
        "round a circle in the order of the sides and arc j is turned by half the circle",
        "to cross a link, go to the copy of that side in the other face",
    ]
    if surface.holes:
        parts[-1] += ", or at a hole to a random other side on the rim of that hole"
    if has_sectors:
        parts.append(
            f"count the crossed links that lie on each of {surface.n_windings} fixed loops of "
            "links, which wind round the lattice in independent ways, and if all the counts are "
            "even and a crossing would make one odd, allow it with probability "
            f"{move.tables.winding_weight:.6g} and otherwise stay"
        )
    condition = " with all the counts even" if has_sectors else ""
    parts.append(
        f"go on with new worms until {move.closings} of them have closed{condition}, and rebuild "
        "the spins from the b with a random overall sign, but keep the old spins if that took more "
        f"than {move.most_moves} crossings of faces"
    )
    return f"run worms (Hitchcock, Sørensen and Alet, 2004) as follows: {'; '.join(parts)}"


def _faces(surface: Surface) -> str:
    sizes, counts = np.unique(surface.n_sides, return_counts=True)
    kinds = [f"{count} of {size} sides" for size, count in zip(sizes, counts, strict=True)]
    text = f"the faces are short cycles of sites, at most two on a link, here {' and '.join(kinds)}"
    if sizes[0] == 2:
        text += " (a face of 2 sides is a link that lies in no other face)"
    if surface.holes:
        text += f", and the sides that border no second face form {len(surface.holes)} holes"
    return text
