"""A plugin that raises, or tries to end the process, gets a `failed` row or a clear error."""

from pathlib import Path

import pytest

import bmexplore

PLUGIN = Path(__file__).parent / "crashes.py"
TINY = {"L": 3, "T": 3.0}
CAUSES = {"exit": "SystemExit: 0", "error": "OwnError: trouble in", "stop": "OwnStop: stopped in"}
#: Each way to crash, as an algorithm's name, and the cause that must be reported.
CRASHES = {
    f"crash:where={where},how={how}": cause
    for where in ("build", "start", "advance")
    for how, cause in CAUSES.items()
}
ONE_JOB_OR_SEVERAL = [1, pytest.param(2, marks=pytest.mark.slow)]


def assert_each_crash_is_reported(table):
    rows = table.set_index("algorithm")
    for algorithm, cause in CRASHES.items():
        assert rows.loc[algorithm, "status"] == "failed"
        assert cause in rows.loc[algorithm, "note"]
        assert "crashes.py, line" in rows.loc[algorithm, "note"]


@pytest.mark.parametrize("jobs", ONE_JOB_OR_SEVERAL)
def test_compare_reports_each_crash_and_keeps_only_the_sound_row(jobs):
    table = bmexplore.compare(
        "ising", TINY, ["wolff", *CRASHES], steps=500, out="grid", jobs=jobs, plugins=[PLUGIN]
    )
    assert_each_crash_is_reported(table)
    assert table["tau"][0] > 0
    assert set(table["L"]) == {3}
    assert [path.name for path in Path("grid/rows").iterdir()] == ["0.json"]
    assert not Path("grid/comparison.csv").exists()


@pytest.mark.parametrize("jobs", ONE_JOB_OR_SEVERAL)
def test_verify_reports_each_crash(jobs):
    table = bmexplore.verify("ising", TINY, list(CRASHES), jobs=jobs, plugins=[PLUGIN])
    assert_each_crash_is_reported(table)


def test_verify_without_a_model_reports_each_crash():
    table = bmexplore.verify(algorithms=list(CRASHES), jobs=1, plugins=[PLUGIN])
    assert_each_crash_is_reported(table)


@pytest.mark.parametrize("jobs", ["1", "2"])
@pytest.mark.parametrize("algorithm", CRASHES)
def test_a_command_with_one_crashing_algorithm_names_the_cause_and_fails(run, algorithm, jobs):
    arguments = ["ising", "-p", "L=3", "-a", algorithm, "--jobs", jobs, "--plugins", str(PLUGIN)]
    for command in ("compare", "sample"):
        status, output, message = run([command, *arguments])
        assert (status, output) == (2, "")
        assert f"error: {algorithm} failed: " in message
        assert CRASHES[algorithm] in message
    status, output, _ = run(["verify", *arguments, "--format", "csv"])
    assert status == 1
    assert CRASHES[algorithm] in output
