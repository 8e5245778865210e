"""Sorting cells into classes that share no link."""

from bmexplore.kernels.jit import Array, kernel


@kernel
def colour_cells(links: Array, taken: Array, colours: Array) -> None:
    """Give each cell the first colour that none of its links has. `taken` starts as zeros."""
    for cell in range(len(links)):
        used = 0
        for link in links[cell]:
            used |= taken[link]
        colour = 0
        while (used >> colour) & 1 and colour < 62:
            colour += 1
        colours[cell] = colour
        for link in links[cell]:
            taken[link] |= 1 << colour
