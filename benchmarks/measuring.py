"""Running a command on chosen cores, and comparing two by turns."""

import json
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from typing import NamedTuple

# These slow NumPy's start or a peer's matrix products, and say nothing of either program.
_UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE")


class Finished(NamedTuple):
    records: list
    arrivals: list  # seconds from launch to each record
    seconds: float
    megabytes: float

    @property
    def last(self):
        """The last record that says how long training took."""
        return next(record for record in reversed(self.records) if "wall_s" in record)

    @property
    def rate(self):
        return self.last["env_steps"] / self.last["wall_s"]


def run(command, cores=1, **variables):
    """A command that prints JSON lines, pinned to that many cores."""
    pinned = sorted(os.sched_getaffinity(0))[:cores]
    variables = {name: os.environ[name] for name in os.environ if name not in _UNSET} | variables
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as errors:
        started, records, arrivals = time.perf_counter(), [], []
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=variables | {"PGTERM_SESSIONS": folder},
            stdout=subprocess.PIPE,
            stderr=errors,
            preexec_fn=lambda: os.sched_setaffinity(0, pinned),
        )
        for line in process.stdout:
            records.append(line)
            arrivals.append(time.perf_counter() - started)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        errors.seek(0)
        assert status == 0, errors.read()
    return Finished([*map(json.loads, records)], arrivals, seconds, usage.ru_maxrss * 1024 / 1e6)


def pgterm(line, cores=1, python=sys.executable, **variables):
    return run([python, "-m", "pgterm", *shlex.split(line), "--json"], cores, **variables)


def compare(label, turns, ours, theirs):
    """Each is a function of the turn's number. They alternate, as a core's speed drifts."""
    ours(0)  # fills the kernel cache
    pairs = [(ours(turn), theirs(turn)) for turn in range(1, turns + 1)]
    mine, other = (statistics.median(side) for side in zip(*pairs, strict=True))
    ratios = sorted(a / b for a, b in pairs)
    spread = f"{statistics.median(ratios):.3g}x ({ratios[0]:.3g} to {ratios[-1]:.3g})"
    print(f"{label}: {mine:.4g} against {other:.4g}, {spread}", flush=True)
