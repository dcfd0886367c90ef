"""What this machine lets a run use."""

import contextlib
import functools
import math
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

_GROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")


def _limits(controller: str, *names: str) -> Iterator[list[str]]:
    """The words in these files, for this process's control group and for each above it.

    Version 2 has one tree, and version 1 a tree for each controller.
    """
    with contextlib.suppress(OSError):
        for line in _MEMBERSHIP.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            own = Path(path.lstrip("/"))
            for group in (own, *own.parents):
                folder = _GROUPS / controllers / group
                with contextlib.suppress(OSError):
                    yield " ".join((folder / name).read_text() for name in names).split()


def usable_cores(at_most: int | None = None) -> int:
    """The cores that this process may run on, within any container's or batch job's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    quotas = [*_limits("cpu", "cpu.max"), *_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]
    quotas.append([os.environ.get("SLURM_CPUS_PER_TASK", ""), "1"])
    for quota, period in quotas:
        if quota.isdigit():
            cores = min(cores, max(int(quota) // int(period), 1))
    return min(cores, at_most or cores)


def memory_bytes() -> float:
    """Physical memory, within any container's or batch job's limit."""
    total = math.inf
    if sys.platform != "win32":
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    limits = [*_limits("memory", "memory.max"), *_limits("memory", "memory.limit_in_bytes")]
    return min([total, *(int(limit) for (limit,) in limits if limit.isdigit())])


@functools.cache
def visible_gpus() -> list[str]:
    """Each GPU, as CUDA_VISIBLE_DEVICES would name it.

    The list is never empty: with no GPU, a run is still started, and reports that itself.
    """
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    if named is None:
        command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        try:
            named = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            named = "0"
    return named.replace(",", " ").split() or ["-1"]
