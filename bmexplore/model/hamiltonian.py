"""A user's own energy function, with their labels, variable type and sign."""

import functools
import math
import numbers
import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from bmexplore.errors import InputError, unknown
from bmexplore.kernels.jit import Array
from bmexplore.model import objects
from bmexplore.model.cells import find_cells
from bmexplore.model.conventions import CONVENTIONS, settle_convention
from bmexplore.model.deferred_cells import DeferredCells
from bmexplore.model.dense_machines import dense_machine
from bmexplore.model.expansion import in_spins, summed
from bmexplore.model.formats import BARE_FORMS, read_listing
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.listing import Listing, Part, name_of_order, warn_about_similar_labels
from bmexplore.model.matrices import boltzmann_convention, listing_of_boltzmann_machine, unit_labels
from bmexplore.model.model import Model
from bmexplore.model.table_expansion import split_tables
from bmexplore.model.tables import Tables, forbids_states, summed_energies
from bmexplore.model.terms import Polynomial
from bmexplore.model.values import SITE_VALUES, SiteValues, Vartype

#: `verify` enumerates a model as a whole if it has no more states than this many spins have.
_MAX_WHOLE_SITES = 16
#: Of a larger model, `verify` enumerates a piece with no more states than this many spins have.
_PIECE_SITES = 12


class Hamiltonian:
    """Your own energy function H, as a polynomial in labelled variables.

    Make a Hamiltonian with one of the `from_` methods, and print it to see what was read. You can
    then give it to any function as the `target`, with the parameter `T` or `beta`.

    A Hamiltonian that is read from a UAI file may also have forbidden states, or variables with
    more than two values.

    Attributes:
        labels: The names of the variables, in the order that they have in a state.
        vartype: "spin" if the variables are ±1, and "binary" if they count from 0.
        values: The values of a variable, in rising order.
        temperature: 1 if the source describes a distribution, as a Boltzmann machine does.
            Otherwise it is None, and a command needs `T` or `beta`.
    """

    def __init__(self, listing: Listing, source: str = "") -> None:
        """Take the terms that a `from_` method has collected.

        Args:
            listing: The terms, as the user wrote them.
            source: The text with which `str()` begins, such as the name of a file.
        """
        as_given = summed(listing)
        polynomial, constant = in_spins(as_given, CONVENTIONS[listing.convention])
        term_counts = {terms.order: len(terms.sites) for terms in as_given}
        self._set_fields(listing, polynomial, constant, source + _describe(listing, term_counts))

    def _set_fields(
        self, listing: Listing, polynomial: Polynomial, constant: float, description: str
    ) -> None:
        """Take the terms in spins from `polynomial` and `constant`, and the rest from `listing`."""
        convention = CONVENTIONS[listing.convention]
        self.labels: tuple[Hashable, ...] = tuple(listing.labels)
        self.vartype: Vartype = listing.original.vartype if listing.original else convention.vartype
        self.temperature = listing.temperature
        self._constant = constant + listing.constant
        self._tables = listing.tables
        self._site_values = SITE_VALUES[self.vartype]
        if listing.n_values > 2:
            places = tuple(range(listing.n_values))
            self._site_values = SiteValues(internal=places, shown=places)
        elif listing.tables:
            # A Model would do this too, but would keep these terms apart from the others.
            split = split_tables(listing.tables, names_in_use=set())
            polynomial = Polynomial([*polynomial, *split.terms.values()])
            self._constant += split.constant
            self._tables = split.constraints
        self.values: tuple[int, ...] = tuple(sorted(self._site_values.shown))
        self._polynomial = polynomial
        self._terms = {name_of_order(terms.order): terms for terms in polynomial}
        self._description = description

    @staticmethod
    def from_terms(terms: Any, convention: str | None = None) -> "Hamiltonian":
        """Make a Hamiltonian from a dict of terms, or from arrays.

        Args:
            terms: A dict such as `{("a", "b"): 1.0, "a": 0.5, (): 3.0}`, a pair `(sites, weights)`
                with a row of labels for each term, or a list of such pairs. The weight of `()` is
                added to H as it stands, whatever the sign of the convention.
            convention: What the weights mean, such as "physics" or "qubo". It must be given.

        Returns:
            The Hamiltonian. Its labels are sorted if they can be.

        Raises:
            InputError: If a term is wrong or ambiguous, as `"(0, 1)"` and, for spins, `(i, i)` are.
        """
        convention = settle_convention(convention)
        if isinstance(terms, Mapping):
            return _from_user(objects.listing_of_dict(terms, convention))
        arrays = terms if isinstance(terms, list) else [terms]
        if not all(isinstance(pair, tuple) and len(pair) == 2 for pair in arrays):
            raise InputError("terms must be a dict, a tuple (sites, weights), or a list of those")
        return _from_user(objects.listing_of_arrays(arrays, convention))

    @staticmethod
    def from_boltzmann(
        weights: Any,
        biases: ArrayLike | None = None,
        hidden_biases: ArrayLike | None = None,
        *,
        vartype: Vartype,
        labels: Sequence[Hashable] | None = None,
    ) -> "Hamiltonian":
        """Make the Hamiltonian of a Boltzmann machine, H = −Σ_{i<j} W_ij x_i x_j − Σ b_i x_i.

        Args:
            weights: W, dense or scipy sparse. It is symmetric or triangular, with a zero diagonal.
                For a restricted machine it is shaped (visible, hidden).
            biases: b, for each unit or for each visible unit. The default is zero.
            hidden_biases: The biases of the hidden units. Give them for a restricted machine.
            vartype: "binary" for units that are 0 or 1, and "spin" for units that are ±1.
            labels: The names of the units. By default the units are numbered from 0.

        Returns:
            The Hamiltonian, whose temperature is 1. Hidden units follow the visible ones.

        Raises:
            InputError: If the shapes do not fit, or a number is not finite.
        """
        convention = boltzmann_convention(vartype)
        machine = dense_machine(weights, biases, hidden_biases)
        if machine is None:
            listing = listing_of_boltzmann_machine(weights, biases, hidden_biases, vartype, labels)
            return _from_user(listing)

        # The terms skip the listing and `__init__`, which would sort and hash them.
        listing = Listing(unit_labels(labels, len(machine.biases)), [], convention, temperature=1.0)
        if labels is not None:
            warn_about_similar_labels(listing.labels)
        polynomial, constant = machine.in_spins(vartype)
        description = _describe(listing, machine.term_counts())
        hamiltonian = Hamiltonian.__new__(Hamiltonian)
        hamiltonian._set_fields(listing, polynomial, constant, description)
        return hamiltonian

    @staticmethod
    def from_networkx(
        graph: Any, convention: str | None = None, *, weight: str = "weight", field: str = "field"
    ) -> "Hamiltonian":
        """Make a Hamiltonian from a networkx graph, with a variable for each node.

        Args:
            graph: The graph. If no edge has any attribute, every edge has the weight 1.
            convention: What the weights mean, such as "physics" or "maxcut". It must be given.
            weight: The attribute of an edge that holds its weight.
            field: The attribute of a node that holds its field, if it has one.

        Returns:
            The Hamiltonian. Its labels are the nodes, in the graph's order.

        Raises:
            InputError: If some edges lack the weight, or an edge joins a spin to itself.
        """
        convention = settle_convention(convention)
        return _from_user(objects.listing_of_graph(graph, convention, weight, field))

    @staticmethod
    def from_dimod(model: Any) -> "Hamiltonian":
        """Make a Hamiltonian from a model of dimod's.

        Args:
            model: A BinaryQuadraticModel or a BinaryPolynomial.

        Returns:
            The Hamiltonian, whose energies are the same as the model's, offset included.

        Raises:
            InputError: If `model` is anything else.
        """
        return _from_user(objects.listing_of_dimod_model(model))

    @staticmethod
    def from_file(
        path: str | os.PathLike[str],
        convention: str | None = None,
        *,
        form: str | None = None,
        scale: float | None = None,
    ) -> "Hamiltonian":
        """Read a Hamiltonian from a file. docs/models.md lists the forms that are read.

        Args:
            path: The file. Nothing in it is ever unpickled or evaluated.
            convention: What the weights mean. It may be left out if the file declares it.
            form: "terms", "edges" or "matrix", for a file of bare columns. By default such a file
                is read as terms, and refused where that reading is doubtful.
            scale: A factor that multiplies H, constant included.

        Returns:
            The Hamiltonian.

        Raises:
            InputError: If the file cannot be read, is ambiguous or is past a size limit.
        """
        if form is not None and form not in list(BARE_FORMS):
            raise InputError(unknown("form", form, BARE_FORMS))
        if scale is not None and not _is_finite_number(scale):
            raise InputError(f"scale must be a finite number, not {scale!r}")
        try:
            status = os.stat(path)
            version = (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
            return _read_once(Path(path), convention, form, scale, version)
        except OSError as error:
            raise InputError(f"cannot read {path}: {error.strerror}") from None
        except InputError as error:
            raise InputError(f"{path}: {error}") from None

    def __repr__(self) -> str:
        return self._description

    def energy(self, states: ArrayLike) -> Array:
        """Compute H in the given states.

        Args:
            states: An array of `values`. The last axis holds the variables, in the order of
                `labels`.

        Returns:
            The total energy of each state, shaped as `states` without its last axis. It is inf
            for a forbidden state.

        Raises:
            InputError: If a state has the wrong length or other values.
        """
        values = np.asarray(states)
        n_variables = len(self.labels)
        site_values = self._site_values
        if values.shape[-1:] != (n_variables,) or not site_values.are_shown_values(values):
            raise InputError(f"a state is {n_variables} values, each {site_values.in_words}")
        spins = site_values.to_internal(values).reshape(-1, n_variables)
        total = self._polynomial.evaluate(np.ascontiguousarray(spins.T))
        total -= summed_energies(self._tables.values(), site_values.table_indices(spins))
        return (self._constant - total).reshape(values.shape[:-1])

    def model(self, beta: float) -> Model:
        """Build the model that the samplers run.

        Args:
            beta: The inverse temperature.

        Returns:
            The model in spins, with the cells that its graph has. Its order parameter is the
            overlap of two replicas.
        """
        return Model(
            len(self.labels),
            beta,
            self._terms,
            self._cells,
            order="overlap",
            constant=self._constant,
            labels=self.labels,
            vartype=self.vartype,
            tables=self._tables,
            values=self.values if len(self.values) > 2 else None,
        )

    def piece(self) -> "Hamiltonian":
        """Cut out a piece that is small enough for `verify` to enumerate.

        Returns:
            This Hamiltonian, if it has at most 16 variables. Otherwise the result is a Hamiltonian
            in spins that holds the terms among 12 neighbouring sites. If the variables have more
            than two values, both numbers are lower, so that the number of states does not grow.
        """
        bits_per_site = math.log2(len(self.values))
        if len(self.labels) * bits_per_site <= _MAX_WHOLE_SITES:
            return self
        highest_order_first = [terms.sites for terms in reversed(self._terms.values())]
        widest_first = sorted(self._tables.values(), key=lambda each: -each.width)
        groups = [
            *self._cells.values(),
            *highest_order_first,
            *(each.sites for each in widest_first),
        ]
        is_inside = _neighbourhood(groups, len(self.labels), int(_PIECE_SITES / bits_per_site))
        index_in_piece = np.cumsum(is_inside) - 1
        parts = []
        for terms in self._polynomial:
            rows = is_inside[terms.sites].all(axis=1)
            parts.append(Part(index_in_piece[terms.sites[rows]], terms.couplings[rows]))
        labels = [self.labels[site] for site in np.flatnonzero(is_inside)]
        tables = {}
        for name, each in self._tables.items():
            rows = is_inside[each.sites].all(axis=1)
            if rows.any():
                energies = each.energies[each.kinds[rows]]
                tables[name] = Tables(index_in_piece[each.sites[rows]], energies)
        n_values = len(self.values)
        convention = "physics" if n_values == 2 else "boltzmann"
        return Hamiltonian(
            Listing(
                labels,
                parts,
                convention,
                temperature=self.temperature,
                tables=tables,
                n_values=n_values,
            )
        )

    @functools.cached_property
    def _cells(self) -> DeferredCells:
        return DeferredCells(
            functools.partial(find_cells, self._terms, len(self.labels), self._tables)
        )


def _from_user(listing: Listing, source: str = "") -> Hamiltonian:
    warn_about_similar_labels(listing.labels)
    return Hamiltonian(listing, source)


def _is_finite_number(value: object) -> bool:
    return isinstance(value, numbers.Real) and not isinstance(value, bool) and math.isfinite(value)


@functools.lru_cache(maxsize=2)
def _read_once(
    path: Path, convention: str | None, form: str | None, scale: float | None, version: object
) -> Hamiltonian:
    """Read a file, and keep the result, because a command builds its model many times.

    `version` is only a key of the cache. It changes whenever the file does.
    """
    listing = read_listing(ModelFile(path, convention, form))
    if scale is not None:
        listing = listing.scaled(float(scale), f"H is multiplied by the scale {float(scale):.9g}")
    return _from_user(listing, f"{path.name}: ")


def _describe(listing: Listing, term_counts: Mapping[int, int]) -> str:
    """Say in one line what was read: the variables, the terms, the formula and the notes."""
    clauses = [f"{len(listing.labels):,} variables"]
    if listing.original is not None:
        clauses.append(listing.original.description)
    elif listing.tables or listing.n_values > 2:
        clauses.append(
            f"values 0 to {listing.n_values - 1}" if listing.n_values > 2 else "values 0 and 1"
        )
        if any(forbids_states(each) for each in listing.tables.values()):
            clauses.append("some states are forbidden")
    else:
        counts = []
        for order, count in term_counts.items():
            if count > 0:
                counts.append(f"{count:,} of order {order}")
        clauses.append(f"terms: {', '.join(counts) or 'none'}")
        clauses.append(f"{CONVENTIONS[listing.convention].formula} ({listing.convention})")
        if listing.constant != 0:
            clauses.append(f"a constant {listing.constant:.9g} is added")
    return "; ".join([*clauses, *listing.notes])


def _neighbourhood(tables: Sequence[Array], n_sites: int, most_sites: int) -> Array:
    """Choose up to `most_sites` neighbouring sites, and return a mask of them.

    Each table has a row of sites per cell or term. The piece first takes one row of each table, so
    that it has every kind of cell and term. It then grows by the rows that add the fewest sites.
    """
    is_inside = np.zeros(n_sites, bool)

    def take_nearest_row(table: Array, must_grow: bool) -> None:
        new_sites = (~is_inside[table]).sum(axis=1)
        distances = new_sites.copy()
        if must_grow:
            distances[new_sites == 0] = n_sites
        row = distances.argmin()
        if is_inside.sum() + new_sites[row] <= most_sites:
            is_inside[table[row]] = True

    for table in tables:
        take_nearest_row(table, must_grow=False)
    for _ in range(most_sites):
        for table in tables:
            if is_inside.sum() < most_sites:
                take_nearest_row(table, must_grow=True)
    if not is_inside.any():  # The model has no terms, or only terms that are too long.
        is_inside[0] = True
    return is_inside
