"""Listings: the terms of a model as the user wrote them. Every file and object becomes one."""

import dataclasses
import logging
import unicodedata
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from bmexplore.errors import InputError
from bmexplore.kernels.jit import Array
from bmexplore.model.model import MAX_SCALE
from bmexplore.model.tables import Tables, largest_energy
from bmexplore.model.values import Vartype

MAX_TERMS = 10_000_000

_NAME_OF_ORDER = {1: "field", 2: "link", 3: "triplet", 4: "quartet"}

_log = logging.getLogger("bmexplore")


@dataclass(frozen=True, eq=False)
class Part:
    """Terms of one length: a row of `sites` and a weight for each. A row may repeat a site."""

    sites: Array
    weights: Array

    @staticmethod
    def of_fields(fields: Array) -> "Part":
        """Return the terms of one site each, from a field for every site. Zeros are left out."""
        sites = np.flatnonzero(fields)
        return Part(sites[:, None], fields[sites])


@dataclass(frozen=True)
class Original:
    """What the user's source held, where a reader has already rewritten it in spins."""

    vartype: Vartype
    description: str


@dataclass(frozen=True, eq=False)
class Listing:
    """Labelled variables and weighted terms, with the name of the convention of the weights.

    The sites in `parts` are indices into `labels`.
    """

    labels: Sequence[Hashable]
    parts: Sequence[Part]
    convention: str
    #: This is added to H as it stands, whatever the sign of the convention.
    constant: float = 0.0
    #: Remarks for the user on how the source was read.
    notes: Sequence[str] = ()
    #: Where the source describes a distribution, the temperature at which it does.
    temperature: float | None = None
    original: Original | None = None
    #: More of H, added as it stands. With more than two values, all of H is here.
    tables: Mapping[str, Tables] = field(default_factory=dict)
    #: The number of values of a variable. If they are more than two, they count from 0.
    n_values: int = 2

    def scaled(self, factor: float, note: str) -> "Listing":
        """Return the listing of `factor` times H, with one more note. Forbidden states stay so."""
        # A weight that overflows becomes infinite, and is refused by name when terms are summed.
        with np.errstate(over="ignore", invalid="ignore"):
            parts = [Part(part.sites, factor * part.weights) for part in self.parts]
        return dataclasses.replace(
            self,
            parts=parts,
            tables={name: _scaled_tables(each, factor) for name, each in self.tables.items()},
            constant=factor * self.constant,
            notes=[*self.notes, note],
        )

    def with_file_scale(self, factor: float) -> "Listing":
        """Return the listing times the scale that its own file states."""
        if factor == 1:
            return self
        return self.scaled(
            factor, f"weights and offset are multiplied by the file's scale {factor:.9g}"
        )

    def name_of_term(self, sites: Array) -> str:
        """Return a term's name for a message, in the user's labels."""
        labels = tuple(self.labels[site] for site in sites)
        return f"the term {labels}"


def _scaled_tables(tables: Tables, factor: float) -> Tables:
    if abs(factor) * largest_energy(tables) > MAX_SCALE:
        raise InputError(f"the scale {factor:g} takes an energy past the limit of {MAX_SCALE:g}")
    energies = tables.energies.copy()
    energies[np.isfinite(energies)] *= factor
    return Tables(tables.sites, energies, tables.kinds)


def name_of_order(order: int) -> str:
    """Return the name of a user's terms or tables that have this many sites."""
    return _NAME_OF_ORDER.get(order, f"order-{order}")


def require_few_terms(count: int) -> None:
    """Refuse a model with more than `MAX_TERMS` terms."""
    if count > MAX_TERMS:
        raise InputError(f"{count:,} terms are past the limit of {MAX_TERMS:,}")


def require_few_variables(count: int) -> None:
    """Refuse a stated number of variables that is too large to make labels for."""
    if count > MAX_TERMS:
        raise InputError(f"{count:,} variables are past the limit of {MAX_TERMS:,}")


def warn_about_similar_labels(labels: Sequence[Hashable]) -> None:
    """Warn about the first two labels that are likely to be two spellings of one name."""
    if not any(isinstance(label, str) for label in labels):
        return
    first_with_spelling: dict[str, Hashable] = {}
    for label in labels:
        spelling = unicodedata.normalize("NFKC", str(label)).casefold()
        earlier = first_with_spelling.setdefault(spelling, label)
        if earlier != label:
            _log.warning(
                "warning: the labels %a and %a differ only in case, Unicode form or type, "
                "and are read as two variables",
                earlier,
                label,
            )
            return
