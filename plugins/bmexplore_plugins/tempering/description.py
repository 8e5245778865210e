"""A step of tempering in words, with all that is needed to write it anew."""

import dataclasses
from collections.abc import Iterator, Sequence

from bmexplore import Algorithm, Model, UpdateRule
from bmexplore_plugins.tempering.moves import Ladder
from bmexplore_plugins.wording import numbered


def tempering_recipe(ladder: Ladder, rules: Sequence[UpdateRule], model: Model) -> Iterator[str]:
    """Yield the ladder, the steps, and the recipe of the wrapped rules at every temperature."""
    n_ladders, n_temperatures = ladder.shape
    listed = ", ".join(f"{temperature:.12g}" for temperature in ladder.temperatures)
    replicas = "one replica" if n_ladders == 1 else "two replicas, in ladders A and B,"
    yield f"  Keep {replicas} at each of the temperatures T[0..{n_temperatures - 1}] = {listed}."
    yield from numbered(_steps(ladder))

    recipes = [
        Algorithm(rules).recipe(dataclasses.replace(model, beta=beta))
        for beta in ladder.settings.betas
    ]
    own = ladder.settings.own
    if all(recipe == recipes[own] for recipe in recipes):
        yield "  The update of one replica, with β = 1/T[k]:"
        yield from _indented(recipes[own])
        return
    yield f"  The update of the replica at T[{own}]:"
    yield from _indented(recipes[own])
    yield "  At the other temperatures, the lines that are the same at all of them are left out."
    common = set.intersection(*map(set, recipes))
    for place, recipe in enumerate(recipes):
        if place != own:
            yield f"  At T[{place}] = {ladder.temperatures[place]:.12g}:"
            kept = [line for line in recipe if line not in common or _is_heading(line)]
            yield from _indented(kept)


def _is_heading(line: str) -> bool:
    return line.startswith("Move ") or line.endswith(":")


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for line in lines]


def _steps(ladder: Ladder) -> Iterator[str]:
    settings = ladder.settings
    n_ladders, n_temperatures = ladder.shape
    own = f"T[{settings.own}]"
    if n_ladders == 2:
        yield _clusters(ladder)
    rounds = "one round" if settings.rounds == 1 else f"{settings.rounds} rounds"
    text = f"Make {rounds}. A round updates every replica at its own temperature, as given below."
    if n_temperatures > 1:
        text += (
            f" It then swaps{', in each ladder,' if n_ladders == 2 else ''} the states at T[k] and "
            "T[k+1] with probability min(1, exp((1/T[k] − 1/T[k+1])·(E[k] − E[k+1]))), where E is "
            "the total energy, for all even k in one round and all odd k in the next."
        )
    yield text
    if n_ladders == 2:
        yield f"Exchange the two replicas at {own} with probability ½."
    yield f"Measure the replica at {own}{' in ladder A' if n_ladders == 2 else ''}."


def _clusters(ladder: Ladder) -> str:
    if ladder.settings.is_symmetric:
        marked = "the sites i where A[i]·B[i] ≠ A[r]·B[r], for one site r drawn at random"
    else:
        marked = "the sites where A and B differ"
    return (
        f"At each of the {ladder.settings.cluster_temperatures} coldest temperatures, mark "
        f"{marked}. Join marked sites that share a coupling into clusters, and with probability ½ "
        "for each cluster flip it in both A and B."
    )
