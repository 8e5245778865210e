"""The worm as a `Move`: its tables, and the size of its step.

A step ends after a fixed number of closings, which a pilot run sets beforehand. To end it once
enough work is done would favour the states that follow long worms.
"""

import numpy as np

from bmexplore import InputError, Model, NotApplicable, RandomStream, Work
from bmexplore_plugins.kernel_move import KernelMove
from bmexplore_plugins.worm.exits import exit_thresholds
from bmexplore_plugins.worm.faces import find_surface
from bmexplore_plugins.worm.graph import Array
from bmexplore_plugins.worm.kernel import Tables, take_steps
from bmexplore_plugins.worm.surface import Surface
from bmexplore_plugins.worm.weights import sort_faces

#: The most bytes of exit tables. A glass has a table for each face.
MOST_TABLE_BYTES = 2**30
#: A step is abandoned when its work passes this many sweeps, plus a multiple of its usual work.
_PATIENCE_SWEEPS = 200
_PATIENCE_STEPS = 10
#: Each half of the pilot run ends after this many sweeps or this many moves.
_PILOT_SWEEPS = 200
_PILOT_MOVES = 2**22
#: Nanoseconds for one move, to start and close one worm, and for a site of a step.
_MOVE_PRICE = 6.0
_WORM_PRICE = 40.0
_SITE_PRICE = 2.0
#: The part of the exit tables that lies beyond this many bytes of cache has a dearer move.
_CACHE_BYTES = 2**20
_MISS_PRICE = 50.0


class WormMove(KernelMove):
    """Worms on a model's faces. A chain's state is its random stream. `Worm` has the arguments."""

    def __init__(self, model: Model, sweeps: float, straight: float, winding_weight: float) -> None:
        self.surface = find_surface(model)
        self.tables = _make_tables(model, self.surface, straight, winding_weight)
        super().__init__(model.n_spins, take_steps, (), scratch_size=len(self.surface.sites))
        most_moves = int((_PATIENCE_SWEEPS + _PATIENCE_STEPS * sweeps) * model.n_spins)
        self.set_step(1, most_moves)
        sweeps_per_closing = self._pilot(sweeps)
        self.set_step(max(1, round(sweeps / sweeps_per_closing)), most_moves)
        self.sweeps_per_step = self.closings * sweeps_per_closing
        misses_per_move = max(0, 1 - _CACHE_BYTES / self.tables.thresholds.nbytes)
        self.sweep_price = (
            (_MOVE_PRICE + _MISS_PRICE * misses_per_move) * model.n_spins
            + _WORM_PRICE / sweeps_per_closing
            + _SITE_PRICE * model.n_spins / self.sweeps_per_step
        )
        self.cost = float(self.surface.n_sides.mean())

    def set_step(self, closings: int, most_moves: int) -> None:
        """Fix the size of a step. This must be done before any chain starts.

        Args:
            closings: The number of worms that must close in the sector that describes spins.
            most_moves: A step that needs more moves than this is abandoned.
        """
        self.closings = closings
        self.most_moves = most_moves
        self._tables = (self.tables, closings, most_moves)

    def _run(self, stream: RandomStream, spins: Array, thin: int, out: Array) -> Work:
        moves, _, abandoned = self._call(stream, spins, thin, out)
        if moves < 0:
            raise InputError("a worm's spins must all be +1 or -1")
        steps = thin * len(out)
        return Work(moves / self.n_spins, proposed=steps, accepted=steps - abandoned)

    def _pilot(self, sweeps: float) -> float:
        """Return the mean sweeps of a closing, in the second half of a run with a fixed seed."""
        rng = np.random.default_rng(0)
        spins = rng.choice(np.array([-1, 1], np.int8), self.n_spins)
        stream = self.start(rng)
        enough_moves = min(_PILOT_SWEEPS * self.n_spins, _PILOT_MOVES)
        for _ in range(2):
            all_moves = attempts = 0
            while all_moves < enough_moves:
                moves, closed, abandoned = self._call(stream, spins, 1, spins[None])
                all_moves += moves
                attempts += closed + abandoned
                suitable = sweeps * self.n_spins * attempts / max(all_moves, 1)
                self.set_step(max(1, int(min(suitable, 2 * self.closings))), self.most_moves)
        return all_moves / attempts / self.n_spins


def _make_tables(model: Model, surface: Surface, straight: float, winding_weight: float) -> Tables:
    kinds = sort_faces(model, surface)
    state_bits = int(kinds.n_sides.max())
    n_bytes = len(kinds.n_sides) * 2 ** (state_bits - 1) * surface.stride**2 * 4
    if n_bytes > MOST_TABLE_BYTES:
        raise NotApplicable(
            f"the worm's tables for {len(kinds.n_sides):,} different faces would take "
            f"{n_bytes / 2**30:.3g} GiB, past the limit of {MOST_TABLE_BYTES // 2**30} GiB"
        )
    across, gates = _crossings(surface)
    tree = surface.tree
    tree_columns = [tree.sites, tree.parents, *divmod(tree.legs, surface.stride)]
    return Tables(
        sites=surface.sites.astype(np.uint32),
        aligned_words=(kinds.kind_of_face << state_bits | kinds.aligned_states).astype(np.uint32),
        legs=surface.legs.astype(np.uint32),
        across=across,
        gates=gates,
        thresholds=exit_thresholds(kinds, surface.stride, model.beta, straight).ravel(),
        tree=np.column_stack(tree_columns).astype(np.int32),
        winding_weight=float(winding_weight),
    )


def _crossings(surface: Surface) -> tuple[Array, Array]:
    """Return the kernel's tables `across` and `gates`."""
    across = np.zeros(len(surface.windings), np.int32)
    across[surface.links] = surface.links[:, ::-1]
    on_windings = surface.links[surface.windings[surface.links].any(axis=1)]
    gate_legs = np.concatenate([on_windings.ravel(), *surface.holes])
    sizes = np.array([2] * len(on_windings) + [len(hole) for hole in surface.holes], int)
    first_rows = np.repeat(sizes.cumsum() - sizes, sizes)
    columns = [gate_legs, first_rows, np.repeat(sizes, sizes), surface.windings[gate_legs]]
    across[gate_legs] = -1 - np.arange(len(gate_legs))
    return across, np.column_stack(columns).astype(np.int32)
