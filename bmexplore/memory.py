"""Refusing work that cannot fit in memory, before it begins.

A container or a batch system such as SLURM gives a job less memory than its machine has. Linux
enforces that limit through control groups (cgroups), and psutil does not see it.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import psutil

from bmexplore.errors import InputError

_GIB = 2**30
#: It is not worth asking the system about fewer bytes than this.
_SMALL_REQUEST = 2**27
#: This file lists the cgroups of this process, in lines of the form `number:controllers:path`.
_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUP_MOUNT = Path("/sys/fs/cgroup")


@dataclass(frozen=True)
class _CgroupLayout:
    """Where one version of cgroups keeps a group's figures, which are all in bytes."""

    #: The folder of the topmost group, relative to the mount.
    top_folder: str
    limit_file: str
    usage_file: str
    #: The entries of `memory.stat` that count cached pages of files.
    page_cache_entries: tuple[str, ...]


_VERSION_1 = _CgroupLayout(
    top_folder="memory",
    limit_file="memory.limit_in_bytes",
    usage_file="memory.usage_in_bytes",
    page_cache_entries=("total_active_file", "total_inactive_file"),
)
_VERSION_2 = _CgroupLayout(
    top_folder=".",
    limit_file="memory.max",
    usage_file="memory.current",
    page_cache_entries=("active_file", "inactive_file"),
)


def require_memory(estimate: float, what: str, advice: str) -> None:
    """Raise an InputError unless `estimate` more bytes than are in use now can be had.

    The message says that `what` would need them, and ends with `advice`.
    """
    if estimate <= _SMALL_REQUEST:
        return
    free_on_machine = psutil.virtual_memory().available
    free = min(free_on_machine, _free_within_cgroups())
    if estimate > free:
        limited = " within this job's memory limit" if free < free_on_machine else ""
        raise InputError(
            f"{what} would need about {estimate / _GIB:,.1f} GiB of memory, "
            f"and {free / _GIB:,.1f} GiB are free{limited}; {advice}"
        )


def _free_within_cgroups() -> float:
    """Return the bytes that this process's cgroups still allow, or infinity if none has a limit."""
    try:
        lines = _OWN_CGROUPS.read_text(encoding="utf-8").splitlines()
    except OSError:  # Only Linux has cgroups.
        return math.inf
    free = math.inf
    for line in lines:
        _, controllers, path = line.split(":", 2)
        if controllers == "":
            layout = _VERSION_2
        elif "memory" in controllers.split(","):
            layout = _VERSION_1
        else:
            continue
        # The limit of every enclosing group applies too. Inside a container, the topmost group
        # may be the only one that has a folder.
        own_group = Path(path.lstrip("/"))
        for group in (own_group, *own_group.parents):
            folder = _CGROUP_MOUNT / layout.top_folder / group
            free = min(free, _free_in_group(folder, layout))
    return free


def _free_in_group(folder: Path, layout: _CgroupLayout) -> float:
    try:
        limit = (folder / layout.limit_file).read_text(encoding="utf-8").strip()
        usage = int((folder / layout.usage_file).read_text(encoding="utf-8"))
        statistics = (folder / "memory.stat").read_text(encoding="utf-8")
    except OSError:  # The group is not visible from here, or does not control memory.
        return math.inf
    if limit == "max":
        return math.inf
    # The usage includes cached pages of files, which Linux gives up when memory is needed.
    for line in statistics.splitlines():
        entry, _, size = line.partition(" ")
        if entry in layout.page_cache_entries:
            usage -= int(size)
    return max(0, int(limit) - usage)
