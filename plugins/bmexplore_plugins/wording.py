"""Pieces of text that the recipes of several rules share."""

from collections.abc import Iterable

from bmexplore import Model

#: A recipe gives the tables of this many kinds of face or cell.
MOST_KINDS_SHOWN = 4


def name_sites(sites: Iterable[int], model: Model, most: int | None = None) -> str:
    """List some sites by the user's names. Past `most` of them, the list ends with dots."""
    names = [str(site if model.labels is None else model.labels[site]) for site in sites]
    if most is not None and len(names) > most:
        names[most:] = ["..."]
    return ", ".join(names)


def numbered(steps: Iterable[str]) -> list[str]:
    """Return an indented line for each step, with its number."""
    return [f"  {number}. {step}" for number, step in enumerate(steps, start=1)]
