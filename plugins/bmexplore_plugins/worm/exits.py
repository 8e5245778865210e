"""The probabilities with which the head of a worm, or its tail, leaves a face by each side.

While the head is inside a face of k sides, the face has an impossible state. Flipping side j would
make it a possible state, of weight w_j. The head came in by side i from the state of weight w_i,
and leaves by side j with the probability a_ij / w_i. The worm is exact if the flows a are symmetric
and not negative, and if row i sums to w_i (Syljuåsen and Sandvik, 2002). A flow a_ii is a bounce.
"""

import numpy as np

from bmexplore_plugins.worm.graph import Array
from bmexplore_plugins.worm.weights import FaceKinds, states_of_kinds

#: Random integers are below this, so that the thresholds for "never" and "always" fit 32 bits.
ALWAYS = 2**31
#: Weights are kept above e to this power, so that the product of two of them cannot underflow.
_LEAST_LOG_WEIGHT = -300.0


def fewest_bounces(weights: Array) -> Array:
    """Solve the linear programme for the flows with the fewest bounces, in closed form.

    Lay the weights round a circle as arcs, and turn a copy by half the circle. The flow a_ij is the
    overlap of arc i with the turned arc j. Only an arc that is longer than all the others together
    overlaps itself, and by no more than any solution must. This is the reversible case of the
    geometric allocation of Suwa and Todo (2010). Where it can, it sends the head straight on.
    """
    ends = weights.cumsum(axis=-1)
    starts = ends - weights
    half = ends[..., -1:, None] / 2
    last = np.minimum(ends[..., :, None], ends[..., None, :] + half)
    first = np.maximum(starts[..., :, None], starts[..., None, :] + half)
    overlaps = np.maximum(last - first, 0)
    return overlaps + overlaps.swapaxes(-1, -2)  # The second term is for the turn the other way.


def spread_flows(weights: Array) -> Array:
    """Return the flows between different sides in Liu's Metropolised heat bath (1996).

    Each of them is positive, so that every loop is possible.
    """
    rows = weights[..., :, None]
    columns = weights[..., None, :]
    total = weights.sum(axis=-1)[..., None, None]
    is_apart = ~np.eye(weights.shape[-1], dtype=bool)
    return is_apart * rows * columns / (total - is_apart * np.minimum(rows, columns))


def exit_probabilities(log_weights: Array, straight: float) -> Array:
    """Return the probability of each exit j from each entrance i, shaped (..., i, j).

    `straight` is the share of `fewest_bounces` in the flows. The rest is `spread_flows`.
    """
    relative = log_weights - log_weights.max(axis=-1, keepdims=True)
    weights = np.exp(np.maximum(relative, _LEAST_LOG_WEIGHT))
    is_bounce = np.eye(weights.shape[-1], dtype=bool)
    flows = straight * fewest_bounces(weights) + (1 - straight) * spread_flows(weights)
    flows[..., is_bounce] = 0
    # Rounding can give a tiny weight more flow than it has. Shrinking keeps the flows symmetric.
    shrink = weights / np.maximum(flows.sum(axis=-1), weights)
    flows *= np.minimum(shrink[..., :, None], shrink[..., None, :])
    probabilities = flows / weights[..., None]
    probabilities[..., is_bounce] = np.maximum(1 - probabilities.sum(axis=-1), 0)
    return probabilities


def exit_thresholds(kinds: FaceKinds, stride: int, beta: float, straight: float) -> Array:
    """Return the table from which the kernel draws exits, shaped (kind, state, entrance, stride).

    The exit is the number of a row's thresholds that a random integer reaches. A state is listed
    without its lowest bit, which follows from the kind's parity.
    """
    n_states = 2 ** (kinds.n_sides.max() - 1)
    thresholds = np.full((len(kinds.n_sides), n_states, stride, stride), ALWAYS, np.uint32)
    for chosen, states in states_of_kinds(kinds):
        n_sides = kinds.n_sides[chosen[0]]
        sides = np.arange(n_sides)
        impossible_states = states ^ 1
        neighbours = impossible_states[:, None] ^ (1 << sides)  # (impossible state, side)
        log_weights = beta * kinds.negative_energies(chosen, neighbours)
        cumulative = exit_probabilities(log_weights, straight).cumsum(axis=-1)[..., :-1]
        # The head that enters by side i came from the neighbour i.
        places = (chosen[:, None, None], neighbours >> 1, sides, slice(n_sides - 1))
        thresholds[places] = np.rint(np.minimum(cumulative, 1) * ALWAYS)
    return thresholds
