"""Shortcuts for tests that run a search."""

from bmexplore.execution import children
from bmexplore.reporting import plots
from bmexplore.sampling import checks
from bmexplore.study import timing


def without_workers(monkeypatch):
    """Makes each job run in the thread that would have handed it to a child process."""
    monkeypatch.setattr(children.Children, "run", lambda _, task, timeout: children.perform(task))


def be_quick(monkeypatch):
    """Leaves out most of a tiny search's time: workers, pictures, a thorough verify and timing."""
    monkeypatch.setattr(checks, "REPLICAS", 2000)
    monkeypatch.setattr(checks, "_MOST_STARTS", 512)
    monkeypatch.setattr(plots, "embedded", lambda draw: "data:,")
    monkeypatch.setattr(timing, "_SECONDS_PER_TURN", 1e-4)
    without_workers(monkeypatch)
