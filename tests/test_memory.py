from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

import bmexplore
from bmexplore import InputError, memory


@pytest.mark.parametrize(
    ("size", "options", "cause"),
    [(8000, {}, "L = 8000 gives 64,000,000 spins"), (512, {"chains": 1000}, "the run")],
)
def test_what_cannot_fit_is_refused_with_its_estimate(monkeypatch, size, options, cause):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2**30))
    with pytest.raises(InputError, match=rf"{cause}.* about \d\.\d GiB of memory, and 1.0 GiB"):
        bmexplore.sample("ising", {"L": size}, "wolff", **options)


GIB = 2**30


def version_2(limit, usage, cache=0):
    statistics = f"anon 1\nfile 99\nactive_file {cache // 2}\ninactive_file {cache // 2}\n"
    return {"memory.max": limit, "memory.current": usage, "memory.stat": statistics}


def version_1(limit, usage, cache=0):
    statistics = (
        f"active_file 1\ntotal_active_file {cache // 2}\ntotal_inactive_file {cache // 2}\n"
    )
    return {
        "memory.limit_in_bytes": limit,
        "memory.usage_in_bytes": usage,
        "memory.stat": statistics,
    }


@pytest.mark.parametrize(
    ("membership", "groups", "free"),
    [
        pytest.param("0::/job", {"job": version_2(4 * GIB, GIB)}, 3, id="v2"),
        pytest.param("0::/", {".": version_2(4 * GIB, 4 * GIB, 2 * GIB)}, 2, id="v2 page cache"),
        pytest.param("0::/job", {"job": version_2("max", GIB)}, 64, id="v2 without limit"),
        pytest.param("0::/job", {"job": version_2(99 * GIB, GIB)}, 64, id="v2 above the machine"),
        pytest.param(
            "0::/job/step",
            {"job": version_2(8 * GIB, 3 * GIB), "job/step": version_2("max", GIB)},
            5,
            id="v2 limit of the parent",
        ),
        pytest.param(
            "5:cpu,cpuacct:/other\n4:memory:/job\n0::/",
            {"memory/job": version_1(6 * GIB, 3 * GIB, GIB), "memory/other": version_1(GIB, 0)},
            4,
            id="v1",
        ),
        pytest.param(
            "4:memory:/docker/abc", {"memory": version_1(2 * GIB, GIB)}, 1, id="v1 in a container"
        ),
        pytest.param(
            "4:memory:/", {"memory": version_1(2**63 - 4096, GIB)}, 64, id="v1 without limit"
        ),
        pytest.param(None, {}, 64, id="no cgroups"),
    ],
)
def test_a_cgroup_s_limit_counts(monkeypatch, membership, groups, free):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=64 * GIB))
    monkeypatch.setattr(memory, "_OWN_CGROUPS", Path("membership"))
    monkeypatch.setattr(memory, "_CGROUP_MOUNT", Path("mount"))
    if membership is not None:
        Path("membership").write_text(f"{membership}\n")
    for group, files in groups.items():
        Path("mount", group).mkdir(parents=True)
        for name, content in files.items():
            Path("mount", group, name).write_text(f"{content}\n")

    memory.require_memory(free * GIB, "the run", "ask for less")
    where = " within this job's memory limit" if free < 64 else ""
    with pytest.raises(InputError, match=f"and {free}.0 GiB are free{where}; ask for less"):
        memory.require_memory(free * GIB + 1, "the run", "ask for less")
