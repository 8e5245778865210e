"""Bare columns as the edges of a graph: each row is `i j`, or each row is `i j w`."""

import re

import numpy as np

from bmexplore.errors import InputError
from bmexplore.model.conventions import CONVENTIONS, settle_convention
from bmexplore.model.formats.columns import parse_sites, parse_weights
from bmexplore.model.formats.graphs import each_edge_once
from bmexplore.model.formats.headers import check_header, is_site_name, is_weight_name
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.formats.preamble import (
    Preamble,
    counted_variables,
    counts_in,
    declared_convention,
    first_label,
    is_title,
    occurs_below,
)
from bmexplore.model.formats.rows import Rows, is_number, split_rows
from bmexplore.model.listing import Listing, Part

#: networkx's `write_edgelist` ends each row with `{}` or `{'weight': w}`.
_NETWORKX_ATTRIBUTES = re.compile(r"\{(?:'weight': ([^\s,}]+))?\}[ \t]*$", re.MULTILINE)

#: The headers that are not mistaken for an edge between two named vertices.
_HEADERS = [{"source", "target"}, {"src", "dst"}, {"from", "to"}, {"head", "tail"}]


def read_edge_list(file: ModelFile) -> Listing:
    """Return the listing of a graph's edges. An edge without a weight has the weight 1."""
    rows = split_rows(_NETWORKX_ATTRIBUTES.sub(r"\1", file.text))
    convention = settle_convention(file.convention, declared_convention(rows))
    preamble = _find_preamble(rows)
    check_header(rows, preamble)
    body = rows.starting_at(preamble.n_rows)
    width = body.lengths[0]
    body.refuse(~np.isin(body.lengths, (2, 3)), "an edge is `i j` or `i j w`, with no other cells")
    body.refuse(body.lengths != width, "either every edge has a weight, or none has")
    body.refuse(body.last_columns != body.last_columns[0], "it has an empty cell")

    cells = body.cells.reshape(-1, width)
    if width == 3:
        weights = parse_weights(body, cells[:, 2], "its third cell should be a finite weight")
    else:
        _refuse_empty_weight_column(rows, preamble)
        weights = np.ones(len(body))
    sites = parse_sites(cells[:, :2].ravel())
    if not sites.are_integers:
        _refuse_stray_rows(body, sites.texts.tolist())
    variables = counted_variables(rows, preamble, sites, "Correct or remove it")
    listed = Part(variables.indices.reshape(-1, 2), weights)
    edges, edge_notes = each_edge_once(listed, CONVENTIONS[convention], body.fault)
    kind = "edges with weights" if width == 3 else "edges of weight 1"
    notes = [kind, *preamble.notes(rows), *variables.notes, *edge_notes]
    return Listing(variables.labels, [edges], convention, notes=notes)


def _refuse_empty_weight_column(rows: Rows, preamble: Preamble) -> None:
    if preamble.header_row is None:
        return
    names = rows[preamble.header_row]
    if len(names) == 3 and is_site_name(names[0]) and is_weight_name(names[2]):
        raise rows.fault(preamble.header_row, "it names a column of weights, but no edge has one")


def _refuse_stray_rows(body: Rows, labels: list[str]) -> None:
    """Among vertices that are mostly numbered, refuse a word or a fraction, as in `total 5`."""
    strays = [label for label in labels if not label.isdecimal()]
    if len(labels) - len(strays) > 2 and len(strays) <= 2:
        is_stray = np.isin(body.cells, strays).reshape(len(body), -1)[:, :2]
        body.refuse(is_stray, "the other vertices are numbers; begin a remark with #")


def _find_preamble(rows: Rows) -> Preamble:
    count_row = None
    for row in range(len(rows)):
        if _is_heading(rows, row):
            continue
        if count_row is not None or not _is_count_line(rows, row):
            return Preamble(row, count_row)
        count_row = row
    raise InputError("it holds no edges; each row should be `i j` or `i j w`")


def _is_heading(rows: Rows, row: int) -> bool:
    """Return whether a row is a title or a header. Two words could also be an edge."""
    cells = rows[row]
    if not is_title(rows, row) or occurs_below(rows, row, cells):
        return False
    last_row = rows[len(rows) - 1]
    if len(cells) != 2 or is_number(last_row[-1]):
        return True
    if {cell.lower() for cell in cells} in _HEADERS:
        return True
    if row == 0 and len(rows) > 1:
        raise rows.fault(
            row,
            "it could be a header or an edge; remove it if it is a header, and otherwise put the "
            "header `source target` above it",
        )
    return False


def _is_count_line(rows: Rows, row: int) -> bool:
    """Return whether a row is the count line. `n m` could also be the edge from n to m."""
    counts = counts_in(rows, row)
    below = rows.starting_at(row + 1)
    if len(counts) < 2 or (below.lengths != 2).any():
        return len(counts) > 0
    n_vertices, n_edges = counts
    sites = parse_sites(below.cells)
    if not sites.are_integers:
        return True
    if n_vertices != len(sites.labels) and first_label(sites, n_vertices) is None:
        return False
    if n_edges != len(below):
        # A count line that disagrees with the rows is refused later, so that it is never an edge.
        return n_edges not in sites.labels and n_edges > n_vertices + 1

    pairs = np.sort(np.array(sites.labels)[sites.indices].reshape(-1, 2), axis=1)
    is_listed_below = (pairs == sorted(counts)).all(axis=1).any()
    joins_two_vertices = n_vertices != n_edges and set(counts).issubset(sites.labels)
    if joins_two_vertices and not is_listed_below:
        raise rows.fault(
            row,
            "it could be a count line or an edge; remove it if it is a count line, and otherwise "
            "move it further down",
        )
    return True
