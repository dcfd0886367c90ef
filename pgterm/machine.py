"""What this machine lets a run use."""

import contextlib
import functools
import math
import os
import subprocess
import sys
from pathlib import Path

_CONTAINER = Path("/sys/fs/cgroup")


def usable_cores(at_most: int | None = None) -> int:
    """The cores that this process may run on, within any container's quota."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with contextlib.suppress(OSError, ValueError):
        quota, period = (_CONTAINER / "cpu.max").read_text().split()
        cores = min(cores, max(int(quota) // int(period), 1))
    return min(cores, at_most or cores)


def memory_bytes() -> float:
    """Physical memory, within any container's limit."""
    total = math.inf
    if sys.platform != "win32":
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    with contextlib.suppress(OSError, ValueError):
        total = min(total, int((_CONTAINER / "memory.max").read_text()))
    return total


@functools.cache
def visible_gpus() -> list[str]:
    """Each GPU, as CUDA_VISIBLE_DEVICES would name it. With none, a run says so when it starts."""
    named = os.environ.get("CUDA_VISIBLE_DEVICES")
    if named is None:
        command = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
        try:
            named = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        except (OSError, subprocess.CalledProcessError):
            named = "0"
    return named.replace(",", " ").split() or ["-1"]
