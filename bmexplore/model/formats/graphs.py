"""What the forms of graphs share: each edge counts once, and no spin is joined to itself."""

from collections.abc import Callable

import numpy as np

from bmexplore.errors import InputError
from bmexplore.model.conventions import Convention
from bmexplore.model.listing import Part

#: A function that returns the error for an edge, from the edge's index and the cause.
EdgeFault = Callable[[int, str], InputError]


def each_edge_once(edges: Part, convention: Convention, fault: EdgeFault) -> tuple[Part, list[str]]:
    """Return the edges of a graph without their mirror images, and notes for the user.

    A file may list every edge once, or every edge both ways with one weight. Any other repeat could
    mean one edge or two, and is refused. Under a convention that adds the two triangles of a
    matrix, the edges are that matrix's entries, and all of them are kept.
    """
    if convention.adds_triangles:
        return edges, []
    heads, tails = edges.sites.astype(np.int64).T
    is_loop = heads == tails
    has_weighted_loop = is_loop & (edges.weights != 0)
    if convention.vartype == "spin" and has_weighted_loop.any():
        raise fault(
            int(has_weighted_loop.argmax()),
            "it joins a spin to itself, which could mean a field or s² = 1; remove it, or "
            "write the file as terms, where `i i w` is a field",
        )

    n_sites = int(edges.sites.max(initial=0)) + 1
    pair_numbers = np.minimum(heads, tails) * n_sites + np.maximum(heads, tails)
    _, first_rows, pair_of_row, counts = np.unique(
        pair_numbers, return_index=True, return_inverse=True, return_counts=True
    )
    first_row = first_rows[pair_of_row]
    is_repeat = first_row != np.arange(len(heads))
    if not is_repeat.any():
        return edges, []

    has_other_weight = edges.weights != edges.weights[first_row]
    if has_other_weight.any():
        raise fault(
            int(has_other_weight.argmax()),
            "this edge is listed earlier with another weight; list each edge once, or write the "
            "file as terms, which add up",
        )
    is_mirror_image = is_loop | (heads == tails[first_row])
    all_are_listed_twice = (is_loop | (counts[pair_of_row] == 2)).all()
    if not (all_are_listed_twice and is_mirror_image[is_repeat].all()):
        raise fault(
            int(is_repeat.argmax()),
            "this edge is listed earlier, and could count once or twice; list every edge once, "
            "or every edge once in each direction",
        )
    kept = Part(edges.sites[~is_repeat], edges.weights[~is_repeat])
    return kept, ["each edge is listed both ways, and is counted once"]
