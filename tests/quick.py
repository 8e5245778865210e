"""Shortcuts for tests that run a search."""

from bmexplore.execution import workers
from bmexplore.reporting import study_page
from bmexplore.sampling import checks


def without_workers(monkeypatch):
    monkeypatch.setattr(workers._Children, "run", lambda _, task, timeout: workers._perform(task))


def be_quick(monkeypatch):
    """Leaves out most of a tiny search's time: worker processes, pictures, a thorough verify."""
    monkeypatch.setattr(checks, "REPLICAS", 2000)
    monkeypatch.setattr(study_page, "_embedded", lambda draw: "data:,")
    without_workers(monkeypatch)
