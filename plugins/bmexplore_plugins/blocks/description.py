"""A step of the block heat bath in words, from which a reader can write it anew."""

from collections.abc import Iterator

import numpy as np

from bmexplore import Model
from bmexplore_plugins.blocks.many_values import ValuePlan
from bmexplore_plugins.blocks.ordering import most_sites
from bmexplore_plugins.blocks.plans import Plan
from bmexplore_plugins.wording import name_sites, numbered

_MOST_SITES_SHOWN = 256


def block_recipe(plan: Plan | ValuePlan, model: Model, slots: int) -> Iterator[str]:
    """Yield the steps, the way in which blocks are found, and the blocks of one partition."""
    yield from numbered(
        [
            f"Pick one of {len(plan.partition_starts) - 1} fixed partitions of the sites into "
            "blocks at random, and do the following for each of its blocks in turn, with all "
            "other sites held.",
            "Sum the block's sites out in their order. Start with the table t_0 = 1. For the k-th "
            "site x, let f_k be the product of exp(−β·term) over the terms of H that hold x and no "
            "earlier site of the block, and let t_k = Σ_x f_k t_(k−1). Keep every table. It "
            f"depends on at most {slots} later sites of the block, and may be rescaled.",
            "Go back from the last site to the first, and draw the k-th with probabilities in "
            "proportion to f_k t_(k−1), given the sites that have been drawn.",
        ]
    )
    yield (
        "  Any choice of blocks is exact. These are strips: rows of layers of at most "
        f"{slots} sites, with no term across more than two layers, that are summed out layer by "
        "layer. A strip grows both ways from a random unused site. Each next layer holds those "
        "unused neighbours of the last to which the most paths lead through the strip. The strip "
        f"ends before it would close a ring or pass {most_sites(slots, model.n_values):,} sites. "
        f"On a square lattice it covers {2 * slots} adjacent diagonals."
    )
    if model.has_forbidden_states:
        yield (
            "  Every second partition is into patches, which may close rings. A patch starts with "
            "one random unused site in its table. Sum out the site of the table that has the "
            "fewest unused neighbours that were not met before, and take those into the table "
            "while it has room, first those that share a constraint with a site there."
        )
    starts = plan.block_starts[: plan.partition_starts[1] + 1]
    sizes = np.diff(starts)
    listed = ", ".join(str(size) for size in np.sort(sizes)[::-1][:10])
    largest = plan.stages["site"][starts[sizes.argmax()] :][: sizes.max()]
    yield (
        f"  For example, the first partition has {len(sizes):,} blocks, of {listed}"
        f"{', ...' if len(sizes) > 10 else ''} sites. The largest has these sites, in their order:"
    )
    yield f"    {name_sites(largest, model, _MOST_SITES_SHOWN)}"
