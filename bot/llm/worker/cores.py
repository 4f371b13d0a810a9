"""This module chooses the thread count. Using more threads than usable cores is much slower."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

import psutil


def threads() -> int:
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # A core's second hardware thread only helps where there are very few cores.
    physical = max(psutil.cpu_count(logical=False) or allowed or 1, 4)
    return max(1, int(min(allowed or 1, physical, *quotas())))


def quotas(root: Path = Path("/")) -> Iterator[float]:
    """Yield the CPU limits, in cores, of this process's control groups and their ancestors."""
    try:
        memberships = (root / "proc/self/cgroup").read_text().splitlines()
    except OSError:
        return
    for membership in memberships:
        _, controllers, path = membership.split(":", 2)
        files = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        group = Path(path.lstrip("/"))
        for level in (group, *group.parents):
            folder = root / "sys/fs/cgroup" / controllers / level
            with contextlib.suppress(OSError, ValueError):
                text = " ".join((folder / name).read_text() for name in files)
                quota, period = map(int, text.split())
                if quota > 0:
                    yield quota / period
