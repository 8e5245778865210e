"""A step of the worm in words and tables, from which a reader can write it anew."""

from collections.abc import Iterator

import numpy as np

from bmexplore import Model
from bmexplore_plugins.wording import MOST_KINDS_SHOWN, name_sites, numbered
from bmexplore_plugins.worm.exits import exit_probabilities
from bmexplore_plugins.worm.move import WormMove
from bmexplore_plugins.worm.surface import Surface
from bmexplore_plugins.worm.weights import FaceKinds, parity, sort_faces


def worm_recipe(move: WormMove, model: Model, straight: float) -> Iterator[str]:
    """Yield the faces, the steps and the exit tables."""
    yield f"  {_faces(move.surface)}"
    yield (
        "  Side j of a face joins its sites j and j + 1. Each face keeps its own copy of "
        "u = s s' for each of its sides, with the sign reversed if that side's coupling is "
        "negative. A face's weight is w = exp(β Σ J Π s) over the terms within it, where each J is "
        "divided by the number of faces that hold its term."
    )
    yield from numbered(_steps(move))
    yield (
        "  The exit j has the probability a_ij / w_i, where w_j is the face's weight after "
        "flipping u_i and then u_j. For j ≠ i, "
        f"a_ij = {straight:.6g} g_ij + {1 - straight:.6g} w_i w_j / "
        "(Σw − min(w_i, w_j)), and j = i takes the rest. g_ij is the overlap of arcs i and j when "
        "arcs of lengths w are laid round a circle in the order of the sides, and arc j is turned "
        "by half the circle. In the tables, [+−++] gives u0, u1, ... after u_i has been flipped, "
        "and i → lists the probabilities of the exits 0, 1, ..."
    )
    yield from _tables(move.surface, model, straight)


def _faces(surface: Surface) -> str:
    sizes, counts = np.unique(surface.n_sides, return_counts=True)
    kinds = [f"{count} of {size} sides" for size, count in zip(sizes, counts, strict=True)]
    text = f"The faces are short cycles of sites, at most two on a link: {' and '.join(kinds)}."
    if sizes[0] == 2:
        text += " A face of 2 sides is a link that lies in no other face."
    if surface.holes:
        text += (
            " The sides that border no second face form the rims of holes, such as the outside of "
            f"an open lattice. The number of holes is {len(surface.holes)}."
        )
    return text


def _steps(move: WormMove) -> Iterator[str]:
    surface = move.surface
    yield "Put a worm's head and tail on one random side of a face."
    yield (
        "Repeat four turns, beginning with a random one: the head crosses its face, the tail "
        "crosses its face, the head crosses its link, the tail crosses its link. The worm closes "
        "as soon as a turn leaves both on the same side of the same face."
    )
    yield "To cross a face from side i, flip u_i, draw an exit j as below, flip u_j and go there."
    at_holes = " On a rim, go to a random other side of that rim." if surface.holes else ""
    yield f"To cross a link, go to the copy of that side in the other face.{at_holes}"
    condition = ""
    if surface.n_windings > 0:
        condition = " with all the counts even"
        yield (
            f"Count the crossed links that lie on each of {surface.n_windings} fixed loops of "
            "links, which wind round the lattice in independent ways. If all the counts are even "
            "and a crossing would make one odd, allow it with probability "
            f"{move.tables.winding_weight:.6g}, and otherwise stay."
        )
    yield (
        f"Go on with new worms until {move.closings} of them have closed{condition}. Then rebuild "
        "the spins from the u, with a random overall sign in each connected part. Keep the old "
        f"spins instead if the step took more than {move.most_moves} crossings of faces."
    )


def _tables(surface: Surface, model: Model, straight: float) -> Iterator[str]:
    kinds = sort_faces(model, surface)
    _, examples, counts = np.unique(kinds.kind_of_face, return_index=True, return_counts=True)
    for kind in np.argsort(-counts, kind="stable")[:MOST_KINDS_SHOWN]:
        n_sides = kinds.n_sides[kind]
        sites = name_sites(surface.sites[examples[kind], :n_sides], model)
        yield (
            f"  {counts[kind]:,} faces, such as the sites {sites}, with "
            f"ln(w)/β = {_negative_energy(kinds, kind)}:"
        )
        sides = np.arange(n_sides)
        states = np.arange(2**n_sides)
        for state in states[parity(states) != kinds.parities[kind]]:
            (negative_energies,) = kinds.negative_energies(np.array([kind]), state ^ (1 << sides))
            exits = exit_probabilities(model.beta * negative_energies, straight)
            signs = "".join("−" if state >> side & 1 else "+" for side in sides)
            rows = [
                f"{entrance} → {' '.join(f'{each:.6g}' for each in row.round(12))}"
                for entrance, row in enumerate(exits)
            ]
            yield f"    [{signs}]: {'; '.join(rows)}"
    if len(counts) > MOST_KINDS_SHOWN:
        yield f"  Likewise, by the formula, on {len(counts) - MOST_KINDS_SHOWN:,} more kinds."


def _negative_energy(kinds: FaceKinds, kind: int) -> str:
    """Return text such as "0.5 u0 + 0.5 u1 − 0.4 u0 u1"."""
    all_sides = range(kinds.n_sides[kind])
    terms = []
    for coupling, bits in zip(kinds.couplings[kind], kinds.sides_of_terms, strict=True):
        sides = [side for side in all_sides if bits >> side & 1]
        if 2 * len(sides) > len(all_sides):
            # The product of all the sides is fixed, so the fewer other sides say the same.
            sides = [side for side in all_sides if side not in sides]
            coupling *= (-1) ** kinds.parities[kind]
        if coupling != 0:
            terms.append((len(sides), sides, coupling))
    text = ""
    for _, sides, coupling in sorted(terms):
        product = " ".join(f"u{side}" for side in sides)
        text += f" {'−' if coupling < 0 else '+'} {abs(coupling):.6g} {product}"
    return text.removeprefix(" +").strip() or "0"
