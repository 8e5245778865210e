"""What a notebook shows of a comparison."""

import pickle
from pathlib import Path

import pandas as pd
import pytest

import bmexplore
from bmexplore.sampling.notation import with_error

QUICK = {"steps": 200, "seed": 1, "jobs": 1}


@pytest.fixture
def table():
    grid = {"L": [3, 4], "T": 3.0}
    return bmexplore.compare("ising", grid, ["metropolis"], observables=["correlation"], **QUICK)


def is_ordinary(frame):
    return frame._repr_html_() == pd.DataFrame._repr_html_(frame)


def test_a_notebook_shows_tau_with_its_error_the_status_and_the_averages(table):
    html = table._repr_html_()
    for row in table.to_dict("records"):
        for name in ("tau", "energy", "binder"):
            assert f"<td>{with_error(row[name], row[f'{name}_err'])}</td>" in html
        assert row["note"] in html
    assert html.count("<td>too-short</td>") == 2
    assert table.attrs["findings"][0] in html


def test_the_table_is_a_plain_frame_and_so_is_all_that_is_made_of_it(table):
    assert type(table) is pd.DataFrame
    pickled = pickle.dumps(table)
    assert b"bmexplore" not in pickled
    copy = pickle.loads(pickled)
    assert table.equals(copy) and copy.equals(table)
    pd.testing.assert_frame_equal(table, copy)
    pd.testing.assert_frame_equal(copy, table)
    for frame in (copy, table[["tau"]], table[table["L"] == 3], pd.concat([table, table])):
        assert is_ordinary(frame)


@pytest.mark.parametrize(
    "change",
    [
        "table['energy'] *= 16",
        "table.loc[0, 'status'] = 'ok'",
        "table['mine'] = 1",
        "del table['tau_err']",
        "table.index = ['small', 'large']",
        "table.loc[2] = table.loc[0]",
    ],
)
def test_a_changed_table_shows_as_it_is(table, change):
    exec(change, {"table": table})
    assert is_ordinary(table)


def test_rows_that_are_not_shown_are_counted(table):
    with pd.option_context("display.max_rows", 1):
        assert "Not shown: 1 more rows, of which 1 are not ok" in table._repr_html_()


def test_users_text_stays_text():
    Path("a&amp;b.toml").write_text('[[moves]]\nrule = "local"\n')
    table = bmexplore.compare("ising", {"L": 3, "T": 3.0}, ["a&amp;b.toml"], **QUICK)
    assert "<td>a&amp;amp;b.toml</td>" in table._repr_html_()
