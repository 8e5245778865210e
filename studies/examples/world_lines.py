"""Draw the world lines of a Heisenberg chain, its loops, and the world lines after one loop flips.

    python studies/examples/world_lines.py world-lines.png

The state comes from `loop`. The script then draws the graphs of one more step itself, with the
probabilities that `loop` has at Δ = 1.
"""

import math
import sys
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import bmexplore

Array = NDArray[Any]

SIZE = 10
BETA = 4.0
SLICES = 8
#: Each site has two spins in a slice: one before each of its links acts.
LENGTH = 2 * SLICES
#: The lower left corner (site, time) of each plaquette. They form a checkerboard.
CORNERS = [(x, t) for x in range(SIZE) for t in range(LENGTH) if (x + t) % 2 == 0]


def spins_at(state: Array, points: Array) -> Array:
    """Return the entries of a state shaped (site, time) at points, which may lie past its edges."""
    return state[points[..., 0] % SIZE, points[..., 1] % LENGTH]


def world_lines(state: Array) -> Array:
    """Return the pieces of the lines of up spins, shaped (piece, end, coordinate)."""
    pieces = []
    for x, t in CORNERS:
        for here, there in [(x, x + 1), (x + 1, x)]:
            if state[here % SIZE, t] > 0:
                stays = state[here % SIZE, (t + 1) % LENGTH] > 0
                pieces.append([(here, t), (here if stays else there, t + 1)])
    return np.array(pieces)


def draw_graphs(state: Array, rng: np.random.Generator) -> Array:
    """Return the two pairs of spins that each plaquette ties, shaped (pair, end, coordinate)."""
    pairs: list[Array] = []
    for x, t in CORNERS:
        corners = np.array([(x, t), (x + 1, t), (x + 1, t + 1), (x, t + 1)])
        first, second, _, first_after = spins_at(state, corners)
        may_turn = first != second and rng.random() < math.tanh(BETA / SLICES / 2)
        is_horizontal = first != first_after or may_turn
        pairs.extend(corners[[[0, 1], [3, 2]] if is_horizontal else [[0, 3], [1, 2]]])
    return np.array(pairs)


def loop_numbers(pairs: Array) -> Array:
    """Return the number of each spin's loop, shaped (site, time). The longest loop is 0."""
    ends = spins_at(np.arange(SIZE * LENGTH).reshape(SIZE, LENGTH), pairs)
    ties = sparse.coo_array((np.ones(len(ends)), ends.T), shape=(SIZE * LENGTH,) * 2)
    _, labels = connected_components(ties, directed=False)
    rank = np.argsort(np.argsort(-np.bincount(labels), kind="stable"))
    return rank[labels].reshape(SIZE, LENGTH)


def draw_panel(axes: Axes, title: str, pieces: Array, colours: Any) -> None:
    """Draw lines over the checkerboard."""
    # The chain is periodic, so everything is drawn again one period to the left.
    for shift in (-SIZE, 0):
        for x, t in CORNERS:
            axes.add_patch(Rectangle((x + shift, t), 1, 1, color="0.92", lw=0))
        lines = list(pieces + np.array([shift, 0]))
        axes.add_collection(LineCollection(lines, colors=colours, lw=2.5, capstyle="round"))
    axes.set(title=title, xlabel="site", xlim=(-0.5, SIZE - 0.5), ylim=(0, LENGTH))
    axes.set_xticks(range(SIZE))
    axes.set_yticks([0, LENGTH / 2, LENGTH], ["0", "β/2", "β"])


def main(path: str) -> None:
    """Write the picture."""
    parameters = {"lattice": "chain", "L": SIZE, "beta": BETA, "slices": SLICES}
    sampler = bmexplore.Sampler("xxz", parameters, "loop", chains=1, seed=1, jobs=1)
    sampler.advance(100)
    state = sampler.states[0].reshape(SIZE, LENGTH)
    pairs = draw_graphs(state, np.random.default_rng(1))
    loops = loop_numbers(pairs)
    colours = [f"C{number % 10}" for number in spins_at(loops, pairs[:, 0])]

    figure = Figure((10, 4.6), layout="constrained")
    before, middle, after = figure.subplots(1, 3, sharey=True)
    draw_panel(before, "World lines of the up spins", world_lines(state), "black")
    draw_panel(middle, "The loops of one step", pairs, colours)
    flipped = np.where(loops == 0, -state, state)
    draw_panel(after, "After the longest loop (blue) flips", world_lines(flipped), "black")
    before.set_ylabel("imaginary time")
    figure.savefig(path, dpi=90)


if __name__ == "__main__":
    main(sys.argv[1] if len(sys.argv) > 1 else "world-lines.png")
