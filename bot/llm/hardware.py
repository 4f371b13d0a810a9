"""This module finds out what the machine offers a model: cores, memory and a GPU."""

import contextlib
import os
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

import psutil

CONTAINER_MEMORY = Path("/sys/fs/cgroup/memory.max")
_GPU_BACKENDS = "cuda", "hip", "metal", "sycl", "vulkan"


def memory() -> int:
    """Return the total memory of the machine or container, in bytes.

    Free memory is not used, because the same model should be chosen at every start.
    """
    total = int(psutil.virtual_memory().total)
    with contextlib.suppress(OSError, ValueError):
        return min(total, int(CONTAINER_MEMORY.read_text()))
    return total


def has_gpu() -> bool:
    """Return whether llama.cpp was built for a GPU. The library itself is not loaded."""
    spec = find_spec("llama_cpp")
    if not (spec and spec.origin):  # start.py is still compiling it.
        return False
    libraries = Path(spec.origin).with_name("lib")
    return any(any(libraries.glob(f"*ggml-{backend}*")) for backend in _GPU_BACKENDS)


def threads() -> int:
    """Return how many threads a model should use. More than the usable cores is much slower."""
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
