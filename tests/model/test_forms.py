"""Files that name their own form by a signature."""

import bz2
import gzip
import io
import json
import lzma
import pickle
import sys
import tarfile
from pathlib import Path

import dimod
import numpy as np
import pytest
import scipy.io
from scipy import sparse
from scipy.special import softmax

import bmexplore
from bmexplore import Hamiltonian, InputError
from model.model_files import all_states, assert_energies, assert_means, read

FORMS = Path(__file__).parent / "forms"
EXPECTED = json.loads((FORMS / "expected.json").read_text(encoding="utf-8"))
#: The convention and the form that each file needs. The files that are not listed need neither.
OPTIONS = {
    "edges.edgelist": ("maxcut", "edges"),
    "edges_sparse.txt": ("maxcut", "edges"),
    "graph.col": ("maxcut", None),
    "gset_isolated.txt": ("maxcut", None),
    "symmetric.mtx": ("maxcut", None),
    "general.mtx": ("maxcut", None),
    "matrix_upper.txt": ("quadratic-form", "matrix"),
    "matrix_lower.txt": ("quadratic-form", "matrix"),
    "matrix_general.csv": ("quadratic-form", "matrix"),
    "matrix_symmetric.txt": ("quadratic-form", "matrix"),
    "general.npy": ("quadratic-form", None),
    "tuple_keys.json": ("dimod", None),
    "literal.txt": ("qubo", None),
}
MARKET = "%%MatrixMarket matrix "


@pytest.mark.parametrize("name", sorted(EXPECTED))
@pytest.mark.parametrize("scale", [None, -2.5])
def test_each_form_has_its_exact_means(name, scale):
    expected = EXPECTED[name]
    convention, form = OPTIONS.get(name, (None, None))
    h = Hamiltonian.from_file(FORMS / name, convention, form=form, scale=scale)
    states = np.array(all_states(h))
    states = states[h.energy(states) < np.inf]
    energies = h.energy(states) / (scale or 1)
    probabilities = softmax(-expected["beta"] * energies)
    assert h.vartype == expected["vartype"]
    assert probabilities @ energies == pytest.approx(expected["mean_energy"], abs=1e-9)
    means = dict(zip(h.labels, probabilities @ states, strict=True))
    exact_means = dict(zip(expected["labels"], expected["means"], strict=True))
    assert means == pytest.approx(exact_means, abs=1e-8)


@pytest.mark.parametrize("name", [name for name, (_, form) in OPTIONS.items() if form])
def test_bare_edges_and_matrices_are_refused_without_their_form(name):
    convention, form = OPTIONS[name]
    with pytest.raises(InputError, match=f"set form to {form}"):
        Hamiltonian.from_file(FORMS / name, convention)


@pytest.mark.parametrize(
    ("name", "form"),
    [("graph.col", "matrix"), ("plain.cnf", "terms"), ("general.npy", "edges")],
)
def test_a_form_cannot_contradict_a_signature(name, form):
    with pytest.raises(InputError, match=f"so its form is not {form}"):
        Hamiltonian.from_file(FORMS / name, "qubo", form=form)


@pytest.mark.parametrize("name", sorted(set(EXPECTED) - set(OPTIONS)))
def test_a_convention_cannot_contradict_a_declared_one(name):
    with pytest.raises(InputError, match="it declares the convention"):
        Hamiltonian.from_file(FORMS / name, "physics")


def test_the_file_model_takes_form_and_scale_and_lists_them_only_if_given():
    def run(name, **values):
        parameters = {"path": FORMS / name, "convention": "maxcut", "T": 2, **values}
        return bmexplore.sample("file", parameters, "gibbs", steps=20, states=True, seed=1)

    samples = run("edges.edgelist", form="edges", scale=3)
    unscaled = Hamiltonian.from_file(FORMS / "edges.edgelist", "maxcut", form="edges")
    assert samples.energies == pytest.approx(3 * unscaled.energy(samples.states))
    assert {"form", "scale"}.isdisjoint(run("graph.col").table.columns)


@pytest.mark.parametrize(
    ("options", "cause"),
    [({"form": "edge"}, "did you mean 'edges'"), ({"scale": np.nan}, "finite number")],
)
def test_a_wrong_form_or_scale_is_refused(options, cause):
    with pytest.raises(InputError, match=cause):
        read("1 2 0.5\n", **options)


@pytest.mark.parametrize("symmetry", ["general", "symmetric"])
@pytest.mark.parametrize("layout", [np.asarray, sparse.coo_array])
@pytest.mark.parametrize("spell", [str, str.upper, lambda text: text.replace("\n", " \r\n\r\n")])
def test_matrix_market_in_any_layout_counts_each_pair_once(symmetry, layout, spell):
    matrix = np.array([[5, 1, -2, 0], [1, 0, 3, 0], [-2, 3, 0, 0], [0, 0, 0, 0]])
    scipy.io.mmwrite("written.mtx", layout(matrix), symmetry=symmetry)
    text = spell(Path("written.mtx").read_text())
    h = read(text)
    assert h.labels == (1, 2, 3, 4)
    assert_means(h, [(1, 5), (1, 2, 1), (1, 3, -2), (2, 3, 3)])
    assert "a symmetric matrix, with each pair counted once" in str(h)
    both = read(text, "quadratic-form")
    assert_means(both, [(1, 5), (1, 2, 1), (1, 3, -2), (2, 3, 3)], sign=1, pairs=2)


def test_a_matrix_market_pattern_has_unit_weights_and_numbers_may_have_a_plus():
    assert_means(read(MARKET + "coordinate pattern symmetric\n3 3 1\n3 1"), [(1, 3, 1)])
    assert_means(read(MARKET + "coordinate real general\n2 2 1\n1 2 +1.5E+01\n"), [(1, 2, 15)])


@pytest.mark.parametrize(
    "text",
    [
        "p edge 5 2\ne 1 2\ne 4 2\n",
        "c FILE: g.col\n\nc\np col 5 2\r\ne\t1\t2\r\nc between\r\ne 2 4",
        "p edges 5 4\ne 1 2\ne 2 1\ne 2 4\ne 4 2\n",
        "P EDGE 5 2\nE 1 2\nE 2 1\nE 2 4\nE 4 2\n",
        "p sp 5 4\na 1 2 1\na 2 4 1.0\na 2 1 1\na 4 2 1\n",
    ],
)
def test_a_dimacs_graph_counts_each_edge_once_and_keeps_isolated_vertices(text):
    h = read(text)
    assert h.labels == (1, 2, 3, 4, 5)
    assert_means(h, [(1, 2, 1), (2, 4, 1)])


def test_the_weights_of_dimacs_vertices_are_fields():
    h = read("p edge 3 1\nn 3 7\ne 1 2 -0.5\n")
    assert_means(h, [(1, 2, -0.5), (3, 7)])
    assert "read as fields" in str(h)


def assert_counts_unsatisfied(h, clauses):
    def energy(state):
        unsatisfied = 0
        for weight, *literals in clauses:
            if not any(state[abs(literal)] == (literal > 0) for literal in literals):
                unsatisfied += weight
        return unsatisfied

    assert h.vartype == "binary"
    assert_energies(h, energy)


@pytest.mark.parametrize(
    "text",
    [
        "p cnf 4 2\n1 -2 3 0\n-1 0\n",
        "c\np  cnf 4  2 \n 1 -2\n3 0 -1\n0\n",
        "p cnf 4 2\n1 -2 3 0\n-1 0\n%\n0\n\n",
        "p cnf 4 2\n1 -2 3 0\n-1 0\n0\n",
        "p cnf 4 2\n1 -2 3 0\n-1\n",
        "p cnf 4 3\n1 -2 3 1 -2 0\n2 -2 3 0\nc a tautology\n-1 -1 0",
    ],
)
def test_a_cnf_formula_counts_its_unsatisfied_clauses(text):
    h = read(text, None)
    assert h.labels == (1, 2, 3, 4)
    assert_counts_unsatisfied(h, [(1, 1, -2, 3), (1, -1)])


@pytest.mark.parametrize(
    ("text", "name", "clauses"),
    [
        ("p cnf 2 2\n0\n1 2 0\n", "f.txt", [(1,), (1, 1, 2)]),
        ("p wcnf 2 2\n3 1 -2 0 0.5 2 0\n", "f.txt", [(3, 1, -2), (0.5, 2)]),
        ("p wcnf 2 3 9\n9 1 -2 0\n2 2 0\n4 0\n", "f.txt", [(9, 1, -2), (2, 2), (4,)]),
        ("c new\n3 -1 0\nh 1 -2 0\n2 2 0 \n", "f.txt", [(6, 1, -2), (3, -1), (2, 2)]),
        ("c only soft\n3 -1 0\n2 2 1 0\n", "f.wcnf", [(3, -1), (2, 1, 2)]),
        ("p cnf 10 1\n1 2 3 4 5 6 7 8 9 -10 0\n", "f.txt", [(1, *range(1, 10), -10)]),
    ],
)
def test_weighted_hard_empty_and_long_clauses(text, name, clauses):
    assert_counts_unsatisfied(read(text, None, name), clauses)


@pytest.mark.parametrize("vartype", ["SPIN", "BINARY"])
@pytest.mark.parametrize(
    "write", [lambda bqm: json.dumps(bqm.to_serializable()), lambda bqm: bqm.to_file().read()]
)
def test_dimod_files_keep_tuple_labels_and_the_offset(vartype, write):
    links = {("x", (0, 1)): 1.0, ((0, 1), (2, ("a", 3))): -0.7}
    bqm = dimod.BinaryQuadraticModel({"x": 0.3, 5: 0}, links, 2.5, vartype)
    h = read(write(bqm), None)
    assert set(h.labels) == set(bqm.variables)
    assert_energies(h, bqm.energy)


def test_only_a_bqm_file_needs_dimod(monkeypatch):
    monkeypatch.setitem(sys.modules, "dimod", None)
    assert len(read((FORMS / "dimod_spin.json").read_bytes(), None).labels) == 11
    with pytest.raises(InputError, match=r"bmexplore\[dimod\]"):
        read((FORMS / "dimod_spin.bqm").read_bytes(), None)


def bqpjson(**changes):
    document = {
        "variable_domain": "boolean",
        "variable_ids": [2, 5, 9],
        "scale": 2,
        "offset": 0.5,
        "linear_terms": [{"id": 5, "coeff": -1}],
        "quadratic_terms": [{"id_tail": 2, "id_head": 5, "coeff": 3}],
    }
    return json.dumps(document | changes)


def test_boolean_bqpjson_and_its_qbsolv_file_keep_scale_and_offset():
    qbsolv = "c scale : 2\nc offset: 5e-1\nc scale of the problem\np qubo 0 9 1 1\n5 5 -1\n2 5 3\n"
    for text, labels in [(bqpjson(), (2, 5, 9)), (qbsolv, (2, 5))]:
        h = read(text, None)
        assert (h.labels, h.vartype) == (labels, "binary")
        assert_means(h, [(5, -2), (2, 5, 6)], sign=1, constant=1)


@pytest.mark.parametrize(
    "text",
    [
        '{"(0, 1)": 2, "(1,)": "-0.5", "()": 3}',
        '{\n "0,1": 1.5,\n "[1, 0]": 0.5,\n "1": -0.5,\n "()": "3"\n}\n',
        "{(0, 1): 2, 1: -0.5, (): 3,}",
        "# couplings\nJ = {\n    (0, 1): +2.0,  # strong\n    (1,): -5e-1,\n    (): 3\n}\n",
        "{'(0, 1)': 2, '(1)': -0.5, '()': 3}",
    ],
)
def test_a_dict_of_terms_in_json_or_python(text):
    h = read(text)
    assert h.labels == (0, 1)
    assert_means(h, [(0, 1, 2), (1, -0.5)], constant=3)


def test_a_bare_key_is_a_field_on_a_label_of_another_term_or_needs_form_terms():
    assert_means(read("""{"('0', 'b')": 2, "0": 1}"""), [("0", "b", 2), ("0", 1)])
    assert_means(read("{('a', 'b'): 2, 'c': 1}", form="terms"), [("a", "b", 2), ("c", 1)])


def tar_archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        archive.addfile(tarfile.TarInfo("model.txt"))
    return buffer.getvalue()


LONG_CLAUSE = " ".join(str(variable) for variable in range(1, 41))
SIXTEEN_LITERALS = " ".join(str(variable) for variable in range(1, 17))
REFUSED = [
    ("version https://git-lfs.github.com/spec/v1\noid sha256:4d7a\nsize 12345\n", "Git LFS"),
    ("\n<!DOCTYPE html>\n<title>Error 404</title>\n", "HTML page"),
    ('<?xml version="1.0"?>\n<graphml/>', "from_networkx"),
    (gzip.compress(b"1 2 1\n"), "gzip; unpack"),
    (bz2.compress(b"1 2 1\n"), "bzip2; unpack"),
    (lzma.compress(b"1 2 1\n"), "xz; unpack"),
    (tar_archive(), "tar archive; unpack"),
    (pickle.dumps({(0, 1): 1.0}), "pickle"),
    ((FORMS / "dimod_spin.bqm").read_bytes()[:400], "cut off"),
    (MARKET + "coordinate complex general\n2 2 1\n1 2 1 1\n", "complex"),
    (MARKET + "coordinate real skew-symmetric\n2 2 1\n2 1 1\n", "skew-symmetric"),
    (MARKET + "coordinate real general\n2 3 1\n1 2 1\n", "square"),
    (MARKET + "coordinate real general\n2 2 2\n1 2 1\n2 1 3\n", "quadratic-form"),
    (MARKET + "coordinate real general\n2 2 2\n1 2 1\n", "asks for 2 entries"),
    (MARKET + "coordinate real general\n2 2 1\n0 1 1\n", "columns 1 to 2"),
    (MARKET + "coordinate real general\n% c\n2 2 1\n1 2 1,5\n", "line 4.*plain finite"),
    (MARKET + "coordinate real general\n2 2 1\n1 2 1.0D3\n", "line 3.*plain finite"),
    (MARKET + "coordinate real symmetric\n2 2 2\n1 2 1\n2 1 1\n", "only one triangle"),
    (MARKET + "array real general\n99999 99999\n1\n", "past the limit"),
    ("p edge 3 3\ne 1 2\ne 2 3\n", "line 1.*2 edges below"),
    ("p edge 3 1\ne 0 2\n", "line 2.*from 1 to 3"),
    ("p edge 3 2\ne 1 2 5\ne 2 3\n", "line 3.*every edge has a weight"),
    ("p edge 3 3\ne 1 2\ne 2 3\ne 2 1\n", "line 4.*once or twice"),
    ("p sp 2 2\na 1 2 5\na 2 1 6\n", "line 3.*another weight"),
    ("p edge 2 1\ne 2 2\n", "line 2.*spin to itself"),
    ("p edge 99999999999 0\n", "past the limit"),
    ("p max 2 1\nn 1 s\nn 2 t\na 1 2 5\n", "kind that is not read"),
    ("p cnf 2\n1 2 0\n", "p cnf VARIABLES CLAUSES"),
    ("p cnf 2 2\n1 2 0\n", "1 clauses below"),
    ("p cnf 2 1\n1 -3 0\n", "line 2.*from 1 to 2"),
    ("p cnf 2 1\n1 2", "cut off"),
    ("p cnf 2 1\nx1 2 0\n", "line 2.*integer"),
    (f"p cnf 40 1\n{LONG_CLAUSE} 0\n", "line 2.*40 literals"),
    ("p cnf 16 200\n" + f"{SIXTEEN_LITERALS} 0\n" * 200, "13,107,200 terms"),
    ("p wcnf 2 1\n-1 2 0\n", "cannot be negative"),
    ("p wcnf 2 2 9223372036854775807\n9223372036854775807 1 0\n1 2 0\n", "rounding"),
    ("c scale : 2\nc scale : 3\np qubo 0 2 0 1\n0 1 1\n", "both 2.0 and 3.0"),
    ("c offset : 1.2.3\np qubo 0 2 0 1\n0 1 1\n", "one finite number"),
    (bqpjson(variable_domain="integer"), "variable_domain"),
    (bqpjson(variable_ids=[2]), "not in variable_ids"),
    ((FORMS / "dimod_spin.json").read_text().replace('head": [0', 'head": [99'), "from 0 to 10"),
    ('{"(0, 1)": 1, "(0, 1)": 2}', "given twice"),
    ("{(0, 1): 1, (0, 1): 2}", "given twice"),
    ('{"(0, 1)": 1, "(1, 2)": 2', "not valid JSON"),
    ('{"(0, 1)": 1, "offset": 2}', "'offset' is neither a tuple"),
    ('// couplings\n{"(0, 1)": 1}', "neither JSON nor"),
    ("% mine\n" + MARKET + "coordinate real general\n2 2 1\n1 2 1\n", "its first line should be"),
    ('{"0-1": 1}', "neither a tuple"),
    ('{"(0, 1)": "strong"}', "no number"),
    ('{"(0, 1)": NaN}', "is nan"),
    ('{"h": {"0": 1}, "J": {}}', "'h'.*no number"),
    ("{(0, 0): 1}", "a field or s² = 1"),
    ("{(0, 1): open('evaluated', 'w')}", "nothing is evaluated"),
    ("""{"open('evaluated', 'w')": 1}""", "neither a tuple"),
    ("[[0, 1, 0.5], [1, 2, 0.5]]", "JSON or Python list"),
    ("{}", "no variables"),
]


@pytest.mark.parametrize(("content", "cause"), REFUSED, ids=[cause for _, cause in REFUSED])
def test_a_wrong_file_is_refused_with_its_own_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        try:
            read(content, None)
        except InputError as error:
            if "set convention" not in str(error):
                raise
            read(content, "dimod")
    assert not Path("evaluated").exists()
