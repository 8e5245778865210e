"""Files without a signature, which are terms, edges or a matrix as `form` says."""

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from bmexplore import Hamiltonian, InputError
from model.model_files import assert_energies, assert_means, read

MATRIX = np.array([[1.5, 2, 0], [-1, 0, 4], [0.5, 0, -3]])


def numbers_in(text):
    """The rows of a text without its header, as whole-numbered sites and a weight."""
    rows = [line.replace(",", " ").split() for line in text.splitlines()]
    return [(*map(int, row[:-1]), float(row[-1])) for row in rows if row[0].lstrip("-").isdigit()]


@pytest.mark.parametrize(
    "text",
    [
        "0 1 -1\n1 2 -1\n0 2 -1\n",
        "1 2 3\n2 3 1\n3 1 2\n",
        "0 1 1\n1 2 1\n2 3 1\n",
        "10 20 0.5\n30 40 1\n20 70 1\n",
        "0 1 2\n1 2 1\n2 0 1\n2 3 1\n",
        "0 1 2 1\n0 1 3 1\n0 2 3 -1\n1 2 3 1\n",
        "0 1 2 1\n1 2 3 1\n2 3 4 1\n3 4 0 1\n4 0 1 1\n",
        "0 1 3 0.5\n1 2 4 0.5\n2 0 5 0.5\n",
        "i,j,k,J_ijk\n0,1,9,0.5\n1,2,9,2000\n",
        "# i j k J\n0 1 2 0.5\n",
        "u v w J\n0 1 2 0.5\n",
        "site1,site2,site3,energy\n0,1,2,0.5\n",
        "i,j,J_ij\n0,1,0.5\n",
        "0 0.5\n1 -1\n",
        "0 1.0\n1 2.0\n",
        "i h\n0 1\n1 2\n",
        "-1 0 1\n0 1 1\n",
    ],
)
def test_terms_that_resemble_other_tables_need_no_form(text):
    assert_means(read(text), numbers_in(text))


@pytest.mark.parametrize("labels", ["{a} {b}", "[0,0] [0,1]", "(0,0) (0,1)", "<a> <b>", "p q"])
def test_labels_are_not_mistaken_for_a_signature(labels):
    assert read(f"{labels} 0.5\n").labels == tuple(labels.split())


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("0 1\n0 2\n0 3\n", "form to edges"),
        ("1 5\n2 6\n3 7\n", "form to edges"),
        ("source,target\n1,2\n3,4\n", "form to edges"),
        ("2 1 0\n1 2 1\n0 1 2\n", "form to matrix"),
        ("1 2 3\n4 5 6\n7 8 9\n", "form to matrix"),
        ("1 -2 3\n4 5 6\n7 1 9\n", "form to matrix"),
        ("1 0 0\n2 3 0\n4 5 6\n", "form to matrix"),
        ("9 1 3 4\n2 8 5 1\n7 6 2 2\n3 4 1 8\n", "form to matrix"),
        ("i,j,J_ij,h_i\n0,1,2,0.5\n1,2,3,0.5\n", "field a row of its own"),
        ("u,v,strength,year\n0,1,2,2001\n1,2,3,1999\n", "last column"),
        ("u,v,type,weight\n0,1,2,0.5\n1,2,3,0.5\n", "extra column"),
        ("i,j,J1,J2\n0,1,2,0.5\n1,2,3,0.5\n", "extra column"),
        ("node1 node2 x y\n0 1 2 0.5\n1 2 3 0.5\n", "extra column"),
        ("# i j J h\n0 1 2 0.5\n1 2 3 0.5\n", "extra column"),
        ("1 2 0.5\n0 3 1\n0 0 2\n", "form to matrix"),
        ("i,j,J,K\n0,1,2,0.5\n1,2,3,0.5\n", "extra column"),
        ("0 1 2 2001\n1 2 3 1999\n", "column 4 looks like an extra"),
        ("0 1 2001 0.5\n1 2 1999 0.5\n", "column 3 looks like an extra"),
        ("0 1 -1 0.5\n1 2 3 0.5\n", "column 3 looks like an extra"),
        ("".join(f"{i} {i + 1} 0 0.5\n" for i in range(1, 8)), "column 3 looks like an extra"),
        ("1 -2 0\n2 3 -1 0\n", "p cnf"),
    ],
)
def test_a_doubtful_table_is_refused_unless_form_says_terms(text, cause):
    with pytest.raises(InputError, match=f"{cause}.*set form to terms"):
        read(text)
    assert_means(read(text, form="terms"), numbers_in(text))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a b\nb c\n", "form to edges"),
        ("1 2 {}\n2 3 {}\n", "form to edges"),
        ("0.0 1.0\n1.0 2.0\n", "form to edges"),
        ("4 2\n1 0.5\n2 -1\n", "count line or a field"),
        ("1 " * 40, "at most 32 sites"),
        ("e 1 2\ne 2 3\n", "needs a p line"),
        (",a,b\na,0,1\nb,1,0\n", "form to matrix"),
        ("0.5 1.5 2.5\n-1.5 0.25 3.5\n", "a site is a fraction"),
        ("a b 0.5 2001\nb c 1.5 1999\n", "a site is a fraction"),
        ("0 1 2.0 0.5\n1 2 3.0 0.5\n", "column 3 looks like an extra"),
        ("ann,bob,3,0.5\nbob,cy,4,0.5\n", "column 3 looks like an extra"),
        ("0,0,1,0.5\n1,1,2,0.5\n2,2,0,0.5\n3,0,3,0.5\n4,1,3,0.5\n5,2,3,1\n", "column 1"),
    ],
)
def test_other_tables_are_refused_as_terms(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, "qubo")


@pytest.mark.parametrize("form", [None, "terms", "edges"])
@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("5 2\n1 2 1\n2 5 -1\n", range(1, 6)),
        ("5 2\n2 3 1\n3 4 -1\n", range(1, 6)),
        ("5 2\n0 2 1\n2 3 -1\n", range(5)),
        ("5\n0 2 1\n2 3 -1\n", range(5)),
    ],
)
def test_a_count_line_may_include_isolated_vertices(text, labels, form):
    h = read(text, form=form)
    assert h.labels == tuple(labels)
    assert_means(h, numbers_in(text)[1:])


@pytest.mark.parametrize(
    "text",
    [
        "5 3\n1 2 1\n2 5 -1\n",
        "5 2\n0 2 1\n2 5 -1\n",
        "5 2\na b 1\nb c -1\n",
        "2024\n1 2 1\n2 3 -1\n",
        "4\n1 2 1\n2 3 1\n3 1 1\n1 1 0.5\n",
    ],
)
def test_a_count_line_that_cannot_be_explained_by_isolated_vertices_is_refused(text):
    with pytest.raises(InputError, match="as a count line it disagrees"):
        read(text)


@pytest.mark.parametrize(
    "text",
    [
        "1 2\n2 3\n3 4\n",
        "# a path\nsource,target\n1,2\n2,3\n3,4\n",
        "A path\nu;v\n1;2\n2;3\n3;4\n",
        "4 3\n1 2\n2 3\n3 4\n",
        "1\t2\n2\t1\n2\t3\n3\t2\n3\t4\n4\t3\n",
        "from,to,weight\n1,2,1\n2,3,1.0\n3,4,1\n",
        "1.0e+00 2.0e+00\n2.0e+00 3.0e+00\n3.0e+00 4.0e+00\n",
    ],
)
def test_edges_as_people_save_them(text):
    h = read(text, form="edges")
    assert h.labels == (1, 2, 3, 4)
    assert_means(h, [(1, 2, 1), (2, 3, 1), (3, 4, 1)])


@pytest.mark.parametrize("text", ["a b\nb c\n", "a,b\nb,c\n", "Source,Target\na,b\nb,c\n"])
def test_edges_between_named_vertices(text):
    assert_means(read(text, form="edges"), [("a", "b", 1), ("b", "c", 1)])


@pytest.mark.parametrize("attributes", [{}, {"weight": -0.5}])
def test_edges_as_networkx_writes_them(attributes):
    nx.write_edgelist(nx.Graph([(0, 1, attributes), (1, 2, attributes)]), "graph.txt")
    weight = attributes.get("weight", 1)
    h = Hamiltonian.from_file("graph.txt", "physics", form="edges")
    assert_means(h, [(0, 1, weight), (1, 2, weight)])


def test_under_quadratic_form_both_directions_of_an_edge_add():
    h = read("1 2 3\n2 1 4\n1 1 5\n", "quadratic-form", form="edges")
    assert_means(h, [(1, 2, 7), (1, 5)], sign=1)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no edges"),
        ("1 2 1\n2 3\n", "line 2.*every edge has a weight"),
        ("1 2 1 2001\n", "no other cells"),
        ("1,2,1\n2,3,\n", "line 2"),
        ("u,v,weight\n1,2,\n2,3,\n", "no edge has one"),
        ("weight,u,v\n1,2,3\n", "last column"),
        (",source,target\n0,1,2\n", "number the rows"),
        ("1 2\n2 3\n2 1\n", "line 3.*once or twice"),
        ("1 2\n2 2\n", "line 2.*spin to itself"),
        ("3 2\n1 2\n1 3\n", "line 1.*count line or an edge"),
        ("4 9\n1 2\n2 3\n", "line 1.*disagrees"),
        ("u v\na b\nb c\n", "line 1.*header or an edge"),
        ("1 2\n2 3\n3 4\ntotal 3\n", "line 4.*remark"),
    ],
)
def test_wrong_or_ambiguous_edges_are_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, form="edges")


def as_text(**options):
    return pd.DataFrame(MATRIX).to_csv(index=False, header=False, **options)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        (as_text(), (0, 1, 2)),
        (as_text(sep=";", decimal=","), (0, 1, 2)),
        ("My matrix\n3\n" + as_text(sep=" "), (0, 1, 2)),
        ("3 3\n" + as_text(sep="\t"), (0, 1, 2)),
        (pd.DataFrame(MATRIX).to_csv(), (0, 1, 2)),
        (pd.DataFrame(MATRIX).to_csv(index=False), (0, 1, 2)),
        (pd.DataFrame(MATRIX, list("zxy"), list("zxy")).to_csv(), tuple("zxy")),
        (pd.DataFrame(MATRIX, columns=list("zxy")).to_csv(index=False), tuple("zxy")),
    ],
)
def test_a_text_matrix_as_people_save_it(text, labels):
    def energy(state):
        x = np.array([state[label] for label in labels])
        return x @ MATRIX @ x

    h = read(text, "quadratic-form", form="matrix")
    assert h.labels == labels
    assert_energies(h, energy)
    with pytest.raises(InputError, match="matrix"):
        read(text, "quadratic-form")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no rows of numbers"),
        ("1 2 3\n4 5 6\n", "2 rows of 3 cells"),
        ("1 2 3\n4 5\n6\n", "line 2.*zeros included"),
        ("4\n" + as_text(), "line 1.*3 rows below"),
        ("0 1\n1 nan\n", "line 2.*finite"),
        ("0 1\n2 0\n", "neither symmetric nor triangular.*quadratic-form"),
    ],
)
def test_a_wrong_text_matrix_is_refused(text, cause):
    with pytest.raises(InputError, match=cause):
        read(text, form="matrix")


@pytest.mark.parametrize(("first", "second"), [("Na", "NA"), ("\u00e9", "e\u0301")])
def test_labels_that_differ_only_in_case_or_unicode_form_get_a_warning(first, second, caplog):
    read(f"{first} x 0.5\ny x 0.5\n")
    assert caplog.text == ""
    assert len(read(f"{first} x 0.5\n{second} x 0.25\n").labels) == 3
    assert "differ only in case" in caplog.text
