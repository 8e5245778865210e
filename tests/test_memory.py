from types import SimpleNamespace

import psutil
import pytest

import bmexplore
from bmexplore import InputError


@pytest.mark.parametrize(
    ("size", "options", "cause"),
    [(8000, {}, "L = 8000 gives 64,000,000 spins"), (512, {"chains": 1000}, "the run")],
)
def test_what_cannot_fit_is_refused_with_its_estimate(monkeypatch, size, options, cause):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**30))
    with pytest.raises(InputError, match=rf"{cause}.* about \d\.\d GiB of memory, and 1.0 GiB"):
        bmexplore.sample("ising", {"L": size}, "wolff", **options)
