"""The general engine's two local sweeps, which make the same update by different routes.

Neither keeps anything in a chain's state but its random numbers, so neither has to be told when
something else has changed the spins.
"""

from collections.abc import Sequence

import numpy as np

from bmexplore.engines.compiled import BoundKernel, KernelState, LocalSweepMove, bind
from bmexplore.engines.general.kernel_flips import BLOCK
from bmexplore.engines.general.kernel_local import KeptFields, sweep_sites
from bmexplore.engines.general.kernel_local_blocks import MOST_CHAINS, BlockScratch, sweep_blocks
from bmexplore.engines.general.local_tables import aligned_zeros, block_tables, site_tables
from bmexplore.engines.tasks import LocalSweepTask
from bmexplore.kernels.jit import Array
from bmexplore.kernels.random import RandomStream
from bmexplore.moves import Work
from bmexplore.moves.batched import BatchedMove

#: To join a batch, a chain's stream is copied. That pays only for this many updates of a site.
_FEWEST_UPDATES_IN_BATCH = 8000


class SiteSweep(LocalSweepMove):
    """Update one site after another, from kept local fields. See `kernel_local`."""

    engine = "general"

    def __init__(self, task: LocalSweepTask, as_matrix: bool) -> None:
        super().__init__(task.model.n_spins, task.cost, task.heat_bath)
        self._tables, self._up_fields = site_tables(task.model, as_matrix)

    def _bind(self, state: KernelState) -> BoundKernel:
        fields = aligned_zeros(len(self._up_fields))
        fields[:] = self._up_fields
        kept = KeptFields(np.ones(self.n_spins, np.int8), fields, np.empty(BLOCK, np.float32))
        return bind(sweep_sites, self._tables, self._heat_bath, state.stream, kept)


class BlockSweep(LocalSweepMove, BatchedMove):
    """Update blocks of sites that share no term, in many chains. See `kernel_local_blocks`."""

    engine = "general"
    chains_per_batch = MOST_CHAINS

    def __init__(self, task: LocalSweepTask) -> None:
        super().__init__(task.model.n_spins, task.cost, task.heat_bath)
        self._tables = block_tables(task.model)

    def _bind(self, state: KernelState) -> BoundKernel:
        streams = RandomStream(*(array[None] for array in state.stream))
        return bind(sweep_blocks, self._tables, self._heat_bath, streams, self._scratch(1))

    def record_batch(
        self, states: Sequence[KernelState], spins: Array, thin: int, out: Array
    ) -> list[Work]:
        steps = thin * out.shape[1]
        if len(states) == 1 or steps * self.n_spins < _FEWEST_UPDATES_IN_BATCH:
            chains = zip(states, spins, out, strict=True)
            return [self.record(state, own_spins, thin, rows) for state, own_spins, rows in chains]

        own_streams = [state.stream for state in states]
        streams = RandomStream(*(np.array(arrays) for arrays in zip(*own_streams, strict=True)))
        scratch = self._scratch(len(states))
        kernel = bind(sweep_blocks, self._tables, self._heat_bath, streams, scratch)
        kernel(spins.reshape(-1), thin, out.reshape(-1, self.n_spins))
        for chain, stream in enumerate(own_streams):
            for own_array, of_all_chains in zip(stream, streams, strict=True):
                own_array[:] = of_all_chains[chain]
        return [self._work(flips, steps) for flips in scratch.flips.tolist()]

    def _scratch(self, n_chains: int) -> BlockScratch:
        return BlockScratch(
            words=np.empty(self.n_spins, np.uint16),
            words_by_site=np.empty(self.n_spins, np.uint16),
            products=np.empty(BLOCK, np.uint16),
            fields=aligned_zeros(n_chains, BLOCK),
            allowances=np.empty(BLOCK, np.float32),
            flips=np.zeros(n_chains, np.int64),
        )
