"""A Ray cluster's cores. No disk is shared: a session travels there and back as bytes."""

import collections
import contextlib
import logging
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Generator, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import msgspec

import pgterm
from pgterm.config import RunConfig
from pgterm.errors import RunError, UsageError, require_extra
from pgterm.machine import usable_cores
from pgterm.store import housekeeping
from pgterm.studies.sweep.grid import Job
from pgterm.studies.sweep.outcomes import Ended

RETRIES = 3  # for a run whose worker is lost

Files = dict[str, bytes]


def train_remotely(
    config_json: bytes, session: Files, modules: Files, version: str
) -> tuple[Files, str]:
    """On a worker: the session as it ends, and why it failed if it did."""
    from pgterm.studies.sweep.worker import open_run, reason_for

    if version != pgterm.__version__:
        return {}, f"a worker has pgterm {pgterm.__version__}: install {version} there"
    with tempfile.TemporaryDirectory(prefix="pgterm-") as scratch:
        folder, error = Path(scratch, "session"), ""
        if session:
            housekeeping.unpack(session, folder)
        for name, source in modules.items():
            Path(scratch, name).write_bytes(source)
        sys.path.append(scratch)
        try:
            collections.deque(
                open_run(msgspec.json.decode(config_json, type=RunConfig), folder, 1).records(), 0
            )
        except (UsageError, RunError) as failure:
            error = reason_for(failure)
        finally:
            sys.path.remove(scratch)
        return housekeeping.packed(folder), error


def _own_module(config: RunConfig) -> Files:
    """A user's environment in one file goes along. Anything more must be installed there."""
    file = Path(f"{config.env.rpartition(':')[0]}.py")
    return {file.name: file.read_bytes()} if ":" in config.env and file.is_file() else {}


class RayCrew:
    def __init__(self, address: str, threads: int | None) -> None:
        require_extra("ray", "ray", "--ray")
        self._address, self._threads = address, threads

    def _connect(self) -> Any:
        # Ray reads these as it is imported. The last keeps it from uploading the current folder.
        os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0"}
        if not self._address:
            os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"  # its name for loopback only
        import ray

        quiet: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}
        try:
            if self._address:
                ray.init(self._address, **quiet)
                return ray
            # Even with reporting off, this service asks cloud metadata addresses where it runs.
            with mock.patch("ray._private.node.Node.start_api_server"):
                cores = min(self._threads or sys.maxsize, usable_cores())
                ray.init("local", num_cpus=cores, include_dashboard=False, **quiet)
        except (ConnectionError, ValueError, RuntimeError, ImportError) as error:
            where = self._address or "this machine"
            raise UsageError(f"cannot use Ray at {where}: {str(error).splitlines()[0]}") from error
        return ray

    def __call__(
        self, jobs: Sequence[Job], advanced: Callable[[Job, float], None], stopping: threading.Event
    ) -> Generator[Ended, None, None]:
        ray = self._connect()
        # A user's module may keep state, so each such run gets a new process.
        calls = int(any(":" in job.config.env for job in jobs))
        train = ray.remote(num_cpus=1, max_retries=RETRIES, max_calls=calls)(train_remotely)
        with contextlib.ExitStack() as leaving:
            leaving.callback(ray.shutdown)
            out: dict[Any, Job] = {}
            for job in jobs:
                sent = (
                    msgspec.json.encode(job.config),
                    housekeeping.packed(job.folder),
                    _own_module(job.config),
                )
                out[train.remote(*sent, pgterm.__version__)] = job
            while out and not stopping.is_set():
                for ready in ray.wait([*out], timeout=0.1)[0]:
                    yield _brought_back(ray, ready, out.pop(ready))


def _brought_back(ray: Any, ready: Any, job: Job) -> Ended:
    try:
        files, error = ray.get(ready)
        if files:
            housekeeping.unpack(files, job.folder)
    except ray.exceptions.RayError as failure:
        error = f"Ray could not run it: {str(failure).strip().splitlines()[-1]}"
    except UsageError as failure:
        error = str(failure)
    return Ended(job, error)
