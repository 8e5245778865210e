"""DIMACS graphs: `p edge n m`, then `e i j` for an edge and `n i w` for a vertex's weight.

The `p` line may also say `edges`, `col` or `sp`, and an edge may begin with `a`. Edges may end
in a weight.
"""

import numpy as np

from bmexplore.errors import InputError
from bmexplore.model.conventions import CONVENTIONS, settle_convention
from bmexplore.model.formats.dimacs import Line, Problem, content_lines, parse_problem
from bmexplore.model.formats.graphs import each_edge_once
from bmexplore.model.formats.model_file import ModelFile
from bmexplore.model.listing import Listing, Part


def read_dimacs_graph(file: ModelFile) -> Listing:
    """Return the listing of a graph, with the labels 1 to n. Isolated vertices are variables."""
    convention = settle_convention(file.convention)
    lines = content_lines(file.text)
    problem = parse_problem(next(lines))
    edge_lines = []
    vertex_lines = []
    for line in lines:
        if line.words[0] in ("e", "a") and len(line.words) in (3, 4):
            edge_lines.append(line)
        elif line.words[0] == "n" and len(line.words) == 3:
            vertex_lines.append(line)
        else:
            raise line.fault("it should be an edge `e i j` or `e i j w`, or a vertex `n i w`")

    def fault(index: int, cause: str) -> InputError:
        return edge_lines[index].fault(cause)

    listed = _edges(edge_lines, problem)
    edges, notes = each_edge_once(listed, CONVENTIONS[convention], fault)
    # Where edges are listed both ways, some files count the lines and others the edges.
    if problem.n_items not in (len(edge_lines), len(edges.weights)):
        raise problem.line.fault(f"its count disagrees with the {len(edge_lines):,} edges below")
    if vertex_lines:
        notes.append(f"the weights of {len(vertex_lines):,} vertices are read as fields")
    parts = [edges, _fields(vertex_lines, problem)]
    labels = range(1, problem.n_variables + 1)
    return Listing(labels, parts, convention, notes=["a DIMACS graph", *notes])


def _edges(lines: list[Line], problem: Problem) -> Part:
    sites = []
    weights = []
    for line in lines:
        if len(line.words) != len(lines[0].words):
            raise line.fault("either every edge has a weight, or none has")
        sites.append([_site(line, word, problem) for word in line.words[1:3]])
        weights.append(line.weight(line.words[3]) if len(line.words) == 4 else 1.0)
    return Part(np.array(sites, int).reshape(-1, 2), np.array(weights))


def _fields(lines: list[Line], problem: Problem) -> Part:
    field_of_site: dict[int, float] = {}
    for line in lines:
        site = _site(line, line.words[1], problem)
        if site in field_of_site:
            raise line.fault("this vertex already has a weight")
        field_of_site[site] = line.weight(line.words[2])
    sites = np.array(list(field_of_site), int).reshape(-1, 1)
    return Part(sites, np.array(list(field_of_site.values())))


def _site(line: Line, word: str, problem: Problem) -> int:
    """Return the index, from 0, of the vertex that `word` names."""
    vertex = line.integer(word)
    if not 1 <= vertex <= problem.n_variables:
        raise line.fault(f"the vertices are numbered from 1 to {problem.n_variables}")
    return vertex - 1
