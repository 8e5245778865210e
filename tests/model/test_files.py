from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import bmexplore
from bmexplore import Hamiltonian, InputError
from bmexplore.model import listing
from bmexplore.model.formats import model_file
from model.model_files import all_states, assert_means, read

ROWS = [(1, 2, 1.5), (2, 3, -0.25), (3, 7, 1e-3), (7, 1, 2.0), (2, 2, 0.5)]
CLEAN = "1 2 1.5\n2 3 -0.25\n3 7 1e-3\n7 1 2\n2 2 0.5\n"


@pytest.mark.parametrize(
    ("convention", "vartype", "sign", "pairs"),
    [
        ("physics", "spin", -1, 1),
        ("dimod", "spin", 1, 1),
        ("maxcut", "spin", 1, 1),
        ("boltzmann", "binary", -1, 1),
        ("qubo", "binary", 1, 1),
        ("biqmac", "binary", 1, 2),
    ],
)
def test_each_convention(convention, vartype, sign, pairs):
    h = read(CLEAN, convention)
    assert (h.labels, h.vartype) == ((1, 2, 3, 7), vartype)
    assert_means(h, ROWS, sign, pairs)


@pytest.mark.parametrize(
    "text",
    [
        "4\n" + CLEAN,
        "4 5\n" + CLEAN,
        "My couplings\n\ni j weight\n" + CLEAN,
        "# a comment\n" + CLEAN.replace("1.5\n", "1.5  # strong\n"),
        "\ufeff" + CLEAN.replace("\n", "  \r\n\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(" ", "\t"),
        "i,j,w\n" + CLEAN.replace(" ", ",") + ",,\n",
        "i;j;w;\n" + CLEAN.replace(" ", ";").replace(".", ",").replace("\n", ";\n"),
        "4,5,\n" + CLEAN.replace(" ", ","),
        "".join(f'"{i}","{j}","{w}"\n' for i, j, w in ROWS),
        "".join(f"{i:.18e} {j:.18e} {w:.18e}\n" for i, j, w in ROWS),
        CLEAN.replace("2 2 0.5", "2 0.5").replace("-0.25", "−0.25"),
        CLEAN.replace("1 2 1.5", "1 2 1\n2 1 0.5"),
    ],
)
def test_a_file_as_people_save_it_is_the_same_model(text):
    h = read(text)
    assert h.labels == (1, 2, 3, 7)
    assert_means(h, ROWS)


@settings(max_examples=60)
@given(
    st.lists(
        st.tuples(
            st.lists(st.sampled_from(["a", "b1", "é", "x_y", "Q"]), min_size=1, unique=True),
            st.floats(-9, 9),
        ),
        min_size=1,
    ),
    st.sampled_from(" \t,;"),
    st.sampled_from(["physics", "boltzmann"]),
)
def test_terms_of_any_order_with_any_labels(terms, separator, convention):
    rows = [(*sites, w) for sites, w in terms] + [(*["a", "b1", "é", "x_y", "Q"], 0.0)]
    assert_means(read("".join(separator.join(map(str, r)) + "\n" for r in rows), convention), rows)


def test_it_says_what_it_read_and_a_zero_weight_keeps_its_variables():
    text = str(read("couplings\n6 6\n" + CLEAN + "8 9 0\n"))
    assert "6 variables; terms: 1 of order 1, 5 of order 2; H = −Σ w Π s" in text
    assert "line 1 is a title or header; line 2 is the counts" in text


@pytest.mark.parametrize(
    ("top", "vartype"),
    [
        ("# vartype=SPIN\n", "spin"),
        ("# vartype: BINARY\n", "binary"),
        ("c made by hand\np qubo 0 8 1 4\n", "binary"),
    ],
)
def test_a_declared_convention_is_used_and_cannot_be_contradicted(top, vartype):
    h = read(top + CLEAN, None)
    assert h.vartype == vartype
    assert_means(h, ROWS, sign=1)
    with pytest.raises(InputError, match="it declares the convention"):
        read(top + CLEAN, "physics")


def test_the_sign_is_never_guessed():
    with pytest.raises(InputError, match=r"(?s)physics.*dimod.*boltzmann.*qubo.*biqmac"):
        read(CLEAN, None)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no terms"),
        ("4 6\n" + CLEAN, "line 1.*4 variables and 5 rows"),
        ("5\n" + CLEAN, "line 1.*disagrees"),
        ("p qubo 0 8 2 4\n" + CLEAN, "1 linear terms"),
        (CLEAN + "1 3 x\n", "line 6.*weight"),
        (CLEAN + "1 3 nan\n", "line 6.*finite"),
        (CLEAN + "1 3 1e999\n", "line 6.*too large"),
        (CLEAN * 2 + "1 3\n", "line 11.*may be missing"),
        (CLEAN + "total 5\n", "line 6.*remark"),
        (CLEAN + "1 1 2 0.5\n", "repeats a site"),
        ("1 2\n2 3\n3 1\n3 4\n", "without weights|count line"),
        ("1 2 1,500\n2 3 2,000\n", "thousands"),
        ("w,i,j\n0.5,1,2\n", "last column"),
        ("0 1 1 0\n1 0 1 1\n1 1 0 1\n0 1 1 0\n", "matrix"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("MARKOV 1 17 0", "must have 1 to 16"),
        ("MARKOV 1 2 1 1 0 2 0.5 -1", "zero or above"),
        ("MARKOV 1 2 1 1 0 2 0.5", "ends before"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=f"model.txt: .*({cause})"):
        read(text, None if text[:6] == "MARKOV" else "dimod")


@pytest.mark.parametrize(
    "save",
    [
        lambda file, upper: np.save(file, upper),
        lambda file, upper: np.save(file, upper + np.triu(upper, 1).T),
        lambda file, upper: np.savez(file, J=upper.T),
        lambda file, upper: sparse.save_npz(file, sparse.csr_array(upper)),
    ],
)
def test_a_matrix_counts_each_pair_once(save):
    with open("model.npz", "wb") as file:
        save(file, np.array([[0.5, 1, -2], [0, 0, 3], [0, 0, 0]]))
    h = Hamiltonian.from_file("model.npz", "physics")
    assert_means(h, [(0, 0.5), (0, 1, 1), (0, 2, -2), (1, 2, 3)])


class Trap:
    def __reduce__(self):
        return Path.touch, (Path("unpickled"),)


@pytest.mark.parametrize(
    ("matrix", "cause"),
    [
        (np.array([[Trap()]]), "objects are not read"),
        (np.array([[0, 1], [2, 0]]), "neither symmetric nor triangular"),
        (np.array([[0, np.nan], [0, 0]]), "not finite"),
        (np.ones((2, 3)), "square"),
    ],
)
def test_a_wrong_matrix_is_refused_and_nothing_is_unpickled(matrix, cause):
    np.save("model.npy", matrix)
    with pytest.raises(InputError, match=cause):
        Hamiltonian.from_file("model.npy", "physics")
    assert not Path("unpickled").exists()


def test_a_uai_network_keeps_its_weights_with_their_constant():
    pair, triple = np.arange(1.0, 5).reshape(2, 2), np.sqrt(np.arange(2.0, 10)).reshape(2, 2, 2)
    tables = "".join(f"{t.size}\n{' '.join(map(str, t.ravel()))}\n" for t in (pair, triple))
    h = read(f"MARKOV\n3\n2 2 2\n2\n2 2 0\n3 0 1 2\n{tables}", None)
    due = [pair[c, a] * triple[a, b, c] for a, b, c in all_states(h)]
    assert np.exp(-h.energy(all_states(h))) == pytest.approx(due)
    assert h.temperature == 1


def test_past_a_limit_comes_a_refusal(monkeypatch):
    with open("huge.txt", "wb") as file:
        file.truncate(model_file.MAX_BYTES + 1)
    with pytest.raises(InputError, match="limit of 256 MiB"):
        Hamiltonian.from_file("huge.txt", "physics")
    with pytest.raises(InputError, match="2\\^k for each"):
        read(" ".join(map(str, range(30))) + " 0.5\n", "qubo")
    monkeypatch.setattr(listing, "MAX_TERMS", 4)
    with pytest.raises(InputError, match="5 terms are past the limit"):
        read(CLEAN)


@pytest.mark.slow
def test_a_study_finds_its_file_warns_if_it_is_frozen_and_notices_a_change(quick_search, caplog):
    Path("work").mkdir()
    Path("work/m.txt").write_text(CLEAN)
    Path("work/s.toml").write_text(
        'model = "file"\n[parameters]\npath = "m.txt"\nconvention = "dimod"\nT = 2'
    )
    options = {"trials": 3, "seed": 1, "jobs": 1, "out": "study"}
    assert bmexplore.search("work/s.toml", **options).about["verified"] == "enumeration"
    assert "frozen" not in caplog.text
    bmexplore.sample("work/s.toml", {"T": 0.01}, "gibbs", steps=5)
    assert "all but frozen" in caplog.text
    Path("work/m.txt").write_text(CLEAN.replace("1.5", "1.6"))
    with pytest.raises(InputError, match="another study, with fingerprint"):
        bmexplore.search("work/s.toml", **options)
