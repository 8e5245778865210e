"""Draw the pictures of docs/method.md, and print the probabilities that the page quotes.

    python studies/examples/method_pictures.py docs

The states come from a `Sampler`, and every probability from `graph_probabilities`. The script draws
the hidden units of one more step itself, because the engines do not hand theirs out.
"""

import itertools
import math
import sys
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import connected_components

import bmexplore

Array = NDArray[Any]
#: The pairs of positions in a cell that a graph ties.
Graph = tuple[tuple[int, int], ...]

SIZE = 8
ISING_T = 2 / math.log(1 + math.sqrt(2))
PLAQUETTE_T = 2.4955
K = 0.2
#: The default `exponent` of a layer of cell graphs.
EXPONENT = 2
#: The offsets (x, y) of the positions 0 to 3 of a plaquette.
CORNERS = np.array([(0, 0), (1, 0), (1, 1), (0, 1)])
#: Every site's (x, y).
SITES = np.array([(x, y) for y in range(SIZE) for x in range(SIZE)])
#: Each state of a plaquette is one of these, after a turn or a flip of all four spins.
PLAQUETTE_STATES = [(1, 1, 1, 1), (1, 1, -1, -1), (1, 1, 1, -1), (1, -1, 1, -1)]
TIE_COLOUR = "#0072b2"
FLIP_COLOUR = "#f0b050"
DPI = 90
#: These seeds give states with large domains of both signs.
ISING_SEED = 11
PLAQUETTE_SEED = 11


def link_log_weight(spins: Array) -> float:
    """Return the part of the Ising model's log π that one link holds."""
    return float(spins.prod() / ISING_T)


def plaquette_log_weight(spins: Array) -> float:
    """Return a plaquette's part of log π: half of each of its links, and its four-spin term."""
    links = spins @ np.roll(spins, 1)
    return float((links / 2 + K * spins.prod()) / PLAQUETTE_T)


def graphs_of(spins: Array) -> dict[Graph, float]:
    """Return the probability of each graph that a link or a plaquette in this state can draw."""
    width = len(spins)
    log_weight = link_log_weight if width == 2 else plaquette_log_weight
    is_flipped = (np.arange(2**width)[:, None] >> np.arange(width)) & 1
    log_weights = [log_weight(state) for state in spins * (1 - 2 * is_flipped)]
    leaders, (probabilities,) = bmexplore.graph_probabilities(np.array([log_weights]), EXPONENT)
    graphs = {}
    for row, probability in zip(leaders.tolist(), probabilities, strict=True):
        if probability > 1e-9:
            ties = [(leader, position) for position, leader in enumerate(row) if leader != position]
            graphs[tuple(sorted(ties))] = float(probability)
    return graphs


def site_numbers(points: Array) -> Array:
    """Return the numbers of the sites at points (x, y), which may lie past the lattice's edges."""
    return points[..., 0] % SIZE + SIZE * (points[..., 1] % SIZE)


def sampled_state(model: str, parameters: dict[str, float], seed: int) -> Array:
    """Return a state in equilibrium."""
    parameters = {"L": SIZE, **parameters}
    sampler = bmexplore.Sampler(model, parameters, "swendsen-wang", chains=1, seed=seed, jobs=1)
    sampler.advance(200)
    return sampler.states[0]


def random_ties(state: Array, cells: Array, rng: np.random.Generator) -> Array:
    """Draw a graph on each cell, and return the ties shaped (tie, end, coordinate)."""
    ties = []
    for cell in cells:
        graphs = graphs_of(state[site_numbers(cell)])
        graph = list(graphs)[rng.choice(len(graphs), p=list(graphs.values()))]
        ties += [cell[list(pair)] for pair in graph]
    return np.array(ties)


def cluster_numbers(ties: Array) -> Array:
    """Return the number of each site's cluster."""
    matrix = sparse.coo_array((np.ones(len(ties)), site_numbers(ties).T), shape=(len(SITES),) * 2)
    return connected_components(matrix, directed=False)[1]


def plot_spins(axes: Axes, points: Array, spins: Array, area: float = 110) -> None:
    """Plot up spins black, and down spins white."""
    colours = np.where(spins > 0, "black", "white")
    axes.scatter(points[:, 0], points[:, 1], s=area, c=colours, edgecolors="black", zorder=3)


def periodic_copies(points: Array) -> Array:
    """Return the points and their copies one period down or left, which the picture's edges cut."""
    shifts = itertools.product((0, -SIZE), repeat=2)
    return np.concatenate([points + np.array(shift) for shift in shifts])


def plot_lattice(
    axes: Axes, title: str, state: Array, ties: Array | None = None, flips: Array | None = None
) -> None:
    """Plot a state with its ties, and mark the sites in the mask `flips`."""
    for line in range(SIZE):
        axes.axhline(line, color="0.85", lw=0.8, zorder=0)
        axes.axvline(line, color="0.85", lw=0.8, zorder=0)
    if flips is not None:
        axes.scatter(SITES[flips, 0], SITES[flips, 1], s=480, c=FLIP_COLOUR, lw=0, zorder=1)
    if ties is not None:
        axes.add_collection(LineCollection(list(periodic_copies(ties)), colors=TIE_COLOUR, lw=2.5))
    plot_spins(axes, SITES, state)
    limits = (-0.6, SIZE - 0.4)
    axes.set(title=title, xlim=limits, ylim=limits, xticks=[], yticks=[], aspect="equal")


def swendsen_wang_figure() -> Figure:
    """Return the picture of one step of Swendsen-Wang, with a hidden unit on each link."""
    rng = np.random.default_rng(1)
    state = sampled_state("ising", {"T": ISING_T}, seed=ISING_SEED)
    links = np.array([(site, site + step) for site in SITES for step in np.eye(2, dtype=int)])
    ties = random_ties(state, links, rng)
    flips = (rng.random(len(SITES)) < 0.5)[cluster_numbers(ties)]

    figure = Figure((10.5, 3.9), layout="constrained")
    first, second, third = figure.subplots(1, 3)
    plot_lattice(first, "1. Draw a hidden unit on each link", state)
    for cells, fill, edge in [(links, "white", "0.6"), (ties, TIE_COLOUR, TIE_COLOUR)]:
        middles = periodic_copies(cells).mean(axis=1)
        first.scatter(*middles.T, s=28, marker="s", c=fill, edgecolors=edge, zorder=2)
    plot_lattice(second, "2. Tie, and toss a coin for each cluster", state, ties, flips)
    plot_lattice(third, "3. Flip the chosen clusters", np.where(flips, -state, state), flips=flips)
    return figure


def winner_figure() -> Figure:
    """Return the picture of one cluster flip with a graph on each plaquette."""
    rng = np.random.default_rng(1)
    state = sampled_state("plaquette-ising", {"T": PLAQUETTE_T, "K": K}, seed=PLAQUETTE_SEED)
    ties = random_ties(state, SITES[:, None] + CORNERS, rng)
    clusters = cluster_numbers(ties)
    start = rng.integers(len(SITES))
    flips = clusters == clusters[start]

    figure = Figure((10.5, 3.9), layout="constrained")
    first, second, third = figure.subplots(1, 3)
    plot_lattice(first, "1. Draw a graph on each plaquette", state, ties)
    plot_lattice(second, "2. Grow the cluster of a random site", state, ties, flips)
    second.scatter(*SITES[start], s=70, marker="*", c="#e03030", lw=0, zorder=4)
    plot_lattice(third, "3. Flip that cluster", np.where(flips, -state, state), flips=flips)
    return figure


def graphs_figure() -> Figure:
    """Return the table of graphs, with a row for each state of a plaquette."""
    rows = [graphs_of(np.array(spins)) for spins in PLAQUETTE_STATES]
    # The first state allows every graph that is ever drawn. Sides come before diagonals.
    columns = sorted(rows[0], key=lambda graph: (len(graph), sum(b - a == 2 for a, b in graph)))
    figure = Figure((10.5, 5), layout="constrained")
    grid = figure.subplots(len(rows), len(columns))
    for spins, graphs, row in zip(PLAQUETTE_STATES, rows, grid, strict=True):
        for graph, axes in zip(columns, row, strict=True):
            axes.set(xlim=(-0.3, 1.3), ylim=(-0.75, 1.3), aspect="equal")
            axes.set_axis_off()
            if graph not in graphs:
                continue
            axes.fill(*CORNERS.T, color="0.93", lw=0)
            for pair in graph:
                axes.plot(*CORNERS[list(pair)].T, color=TIE_COLOUR, lw=3)
            plot_spins(axes, CORNERS, np.array(spins))
            axes.text(0.5, -0.55, f"{graphs[graph]:.3f}", ha="center", size=12)
        name = "".join("+" if spin > 0 else "−" for spin in spins)
        row[0].text(-0.6, 0.5, f"[{name}]", ha="right", va="center", size=12, family="monospace")
    return figure


def print_probabilities() -> None:
    """Print each graph's probability, and its weight v = probability × w."""
    print("A satisfied link:", graphs_of(np.array([1, 1])))
    for spins in PLAQUETTE_STATES:
        weight = math.exp(plaquette_log_weight(np.array(spins)))
        print(f"The plaquette {spins} has w = {weight:.4f}")
        for graph, probability in graphs_of(np.array(spins)).items():
            print(f"  ties {graph}: probability {probability:.4f}, v = {probability * weight:.4f}")


def main(folder: Path) -> None:
    """Write the three pictures into a folder."""
    print_probabilities()
    swendsen_wang_figure().savefig(folder / "method-swendsen-wang.png", dpi=DPI)
    graphs_figure().savefig(folder / "method-graphs.png", dpi=DPI)
    winner_figure().savefig(folder / "method-winner.png", dpi=DPI)


if __name__ == "__main__":
    main(Path(sys.argv[1] if len(sys.argv) > 1 else "."))
