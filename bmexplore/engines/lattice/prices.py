"""The nanoseconds that the lattice engine's work takes, from counts of its operations.

The constants are fitted to the times that studies/benchmarks/prices.py compares them with.
"""

import math
from collections.abc import Sequence

import numpy as np

from bmexplore.engines.lattice import kernel_circuit as codes
from bmexplore.engines.lattice.assembly import Circuit
from bmexplore.engines.lattice.kernel_single_cluster import Routes
from bmexplore.engines.lattice.kernel_vectors import VECTOR
from bmexplore.engines.lattice.ties import TiePlane

# A circuit: to start a gate on a span, and then for each vector on which it acts.
_GATE = 4.5
_LOGIC_VECTOR = 1.25
_HOP_VECTOR = 2.3
_DRAW_VECTOR = 8.0
_TOP_BIT_VECTOR = 4.5
#: To start a stage, and the part of a draw that does not depend on its size.
_STAGE = 25.0
_DRAW = 30.0
#: For each site, to hand the spins back after a step.
_UNPACK_SITE = 0.02
# To decide all clusters: once, for each site, and for each place of a tie between runs.
_ALL_CLUSTERS = 150.0
_RUN_SITE = 1.05
_TIE_SITE = 0.8
# To grow a single cluster: once, for each site of the lattice, and for each visit to a word.
_CLUSTER = 150.0
_CLUSTER_SITE = 0.03
#: For a cluster that leaves its window, to start again.
_RESTART = 450.0
_VISIT = 14.0
_VISIT_PER_ROUTE = 9.0
_VISIT_PER_HOP = 2.0

_HOP_CODES = codes.GATHER | codes.SCATTER | codes.TOGGLE


def circuit_price(circuit: Circuit) -> float:
    """Return the price of one run of a circuit's last variant, which is the usual one."""
    stages = circuit.tables.stages
    last_variant = stages["variant"].max(initial=0)
    price = 0.0
    for variant, n_words, first_gate, end_gate in stages.tolist():
        if variant != last_variant:
            continue
        gates = circuit.tables.gates[first_gate:end_gate]
        # A stage has few gates, so Python's lists are quicker than NumPy's calls.
        gate_codes = gates["code"].tolist()
        n_hops = sum(code & _HOP_CODES != 0 for code in gate_codes)
        hop_words = sum(gates["end_word"].tolist()) - sum(gates["first_word"].tolist())
        n_vectors = n_words / VECTOR
        price += _STAGE + _GATE * len(gates) * math.ceil(n_words / codes.SPAN)
        price += _LOGIC_VECTOR * (len(gates) - n_hops) * n_vectors
        price += _HOP_VECTOR * hop_words / VECTOR
        price += (_DRAW + _DRAW_VECTOR * n_vectors) * gate_codes.count(codes.DRAW)
        price += _TOP_BIT_VECTOR * sum(gates["n_top_bits"].tolist()) * n_vectors
    return price


def step_price(circuit: Circuit) -> float:
    """Return the price of a step that only runs a circuit, as a local sweep does."""
    return circuit_price(circuit) + _UNPACK_SITE * circuit.n_spins


def all_clusters_price(circuit: Circuit, tie_planes: Sequence[TiePlane]) -> float:
    """Return the price of a step that draws the ties, labels the clusters and flips them."""
    # A tie to the ghost, of distance 0, is seldom made unless it spares other work.
    places = sum(each.upper_sites.bit_count() for each in tie_planes if each.distance > 1)
    return step_price(circuit) + _ALL_CLUSTERS + _RUN_SITE * circuit.n_spins + _TIE_SITE * places


def cluster_price(circuit: Circuit, part_drawn: float) -> float:
    """Return the price of a single cluster without its flood, given the part of the units drawn."""
    return part_drawn * circuit_price(circuit) + _CLUSTER + _CLUSTER_SITE * circuit.n_spins


def window_pays(circuit: Circuit, part_drawn: float) -> bool:
    """Return whether a window saves time, given the part of the units that clusters then draw."""
    restart = _RESTART + _GATE * len(circuit.tables.gates)
    return (1 - part_drawn) * circuit_price(circuit) > part_drawn * restart


def visit_price(routes: Routes) -> float:
    """Return the price of one visit of the flood to a word."""
    n_hops = int(np.sum(routes.common["end_hop"] - routes.common["first_hop"]))
    return _VISIT + _VISIT_PER_ROUTE * len(routes.common) + _VISIT_PER_HOP * n_hops
