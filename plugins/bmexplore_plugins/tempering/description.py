"""A step of tempering in words, with all that is needed to write it anew."""

from collections.abc import Sequence

from bmexplore import Algorithm, Model, UpdateRule
from bmexplore_plugins.tempering.moves import Ladder

_SWEEPS = {
    "metropolis": (
        "make one Metropolis sweep (visit the sites in a fixed order, and flip each with "
        "probability min(1, exp(−ΔE/T)), or ½ if ΔE = 0)"
    ),
    "gibbs": (
        "make one heat-bath sweep (visit the sites in a fixed order, and flip each with "
        "probability 1/(1 + exp(ΔE/T)))"
    ),
}


def describe_step(
    ladder: Ladder, local_method: str | None, rules: Sequence[UpdateRule], model: Model
) -> str:
    """Describe a step around a local sweep of this method or, if that is None, around `rules`."""
    settings = ladder.settings
    n_ladders, n_temperatures = ladder.shape
    own = f"T[{settings.own}]"
    listed = ", ".join(f"{temperature:.12g}" for temperature in ladder.temperatures)
    replicas = "one replica" if n_ladders == 1 else "two replicas, in ladders A and B,"
    parts = [f"keep {replicas} at each of the temperatures T[0..{n_temperatures - 1}] = {listed}"]
    if n_ladders == 2:
        parts.append(_clusters(ladder))

    if local_method is None:
        text = Algorithm(rules).describe(model).removesuffix(".")
        update = f"{text[:1].lower()}{text[1:]} (any numbers in that are those for {own})"
    else:
        update = _SWEEPS[local_method]
    rounds = "one round" if settings.rounds == 1 else f"{settings.rounds} rounds"
    parts.append(f"make {rounds} of this: in every replica, at its own temperature, {update}")
    if n_temperatures > 1:
        parts[-1] += (
            f", and then {'in each ladder ' if n_ladders == 2 else ''}swap the spins at T[k] and "
            "T[k+1] with probability min(1, exp((1/T[k] − 1/T[k+1])·(E[k] − E[k+1]))), where E is "
            "the total energy, for all even k in one round and all odd k in the next"
        )
    if n_ladders == 2:
        parts.append(f"exchange the two replicas at {own} with probability ½")
    parts.append(f"measure the replica at {own}{' in ladder A' if n_ladders == 2 else ''}")
    return "; ".join(parts)


def _clusters(ladder: Ladder) -> str:
    if ladder.settings.is_symmetric:
        marked = "the sites i where A[i]·B[i] ≠ A[r]·B[r], for one site r drawn at random"
    else:
        marked = "the sites where A and B differ"
    return (
        f"at each of the {ladder.settings.cluster_temperatures} coldest temperatures, mark "
        f"{marked}, join marked sites that share a coupling into clusters, and with probability ½ "
        "for each cluster flip it in both A and B"
    )
