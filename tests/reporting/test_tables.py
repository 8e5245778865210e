import io
import math

import pandas as pd
import pytest

import bmexplore
from bmexplore.reporting.tables import render
from bmexplore.sampling.notation import with_error


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (3.456, 0.08, "3.46(8)"),
        (-1.42394, 0.00012, "-1.42394(12)"),
        (3.456, 0.0996, "3.46(10)"),
        (1234.5, 56, "1234(56)"),
        (2.58e-4, 9e-6, "2.58(9)e-4"),
        (0, 0.03, "0.00(3)"),
        (-1, math.nan, "-1(?)"),
        (math.nan, 1, "-"),
    ],
)
def test_the_error_stands_in_the_last_digits(value, error, text):
    assert with_error(value, error) == text


@pytest.fixture(scope="module")
def table():
    found = bmexplore.compare(
        "ising", {"L": [4, 5], "T": [2, 3]}, ["gibbs"], steps=100, seed=1, jobs=1
    )
    return found.assign(algorithm="=a_b|[red]&%")


def test_users_text_stays_text(table):
    assert "=a_b|[red]&%" in render(table, "table")
    assert r"| =a\_b\|\[red\]\&% |" in render(table, "markdown")
    assert r"=a\_b$|${[}red{]}\&\% &" in render(table, "latex")
    read = pd.read_csv(io.StringIO(render(table, "csv")))
    assert read["algorithm"][0] == "'=a_b|[red]&%"
    assert read["energy"].tolist() == pytest.approx(table["energy"].tolist())


def test_a_table_fits_100_columns_and_shows_tau_with_error_and_status(table):
    text = render(table.assign(algorithm="long-" * 20), "table")
    assert max(map(len, text.splitlines()[:20])) <= 100
    first = next(line for line in text.splitlines() if line.startswith("long"))
    assert with_error(table["tau"][0], table["tau_err"][0]) in first
    assert first.endswith("too-short")
