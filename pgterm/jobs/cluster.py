"""The scheduler for a Ray cluster. No disk is shared: a session travels there and back as bytes."""

import collections
import logging
import os
import pickle
import sys
import tempfile
from pathlib import Path
from typing import Any
from unittest import mock

from msgspec.structs import replace

import pgterm
from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.errors import RunError, UsageError, notice, require_extra
from pgterm.jobs.messages import Done, Event, Job
from pgterm.jobs.scheduler import Scheduler
from pgterm.jobs.worker import open_run, reason_for
from pgterm.machine import usable_cores
from pgterm.store import folders, housekeeping

RETRIES = 3  # for a run whose worker is lost

Files = dict[str, bytes]


def train_remotely(
    pickled_config: bytes, session: Files, parent: Files, modules: Files, version: str
) -> tuple[Files, str]:
    """Train on a Ray worker. Returns the session as it ends, and why it failed if it did."""
    if version != pgterm.__version__:
        return {}, f"a worker has pgterm {pgterm.__version__}: install {version} there"
    with tempfile.TemporaryDirectory(prefix="pgterm-") as scratch:
        job = Job(pickle.loads(pickled_config), Path(scratch, "session"))
        if parent:
            job = replace(job, parent=Path(scratch, "parent"))
            housekeeping.unpack(parent, Path(scratch, "parent"))
        if session:
            housekeeping.unpack(session, job.folder)
        for name, source in modules.items():
            Path(scratch, name).write_bytes(source)
        sys.path.append(scratch)
        error = ""
        try:
            collections.deque(open_run(job).records(), 0)
        except (UsageError, RunError) as failure:
            error = reason_for(failure)
        finally:
            sys.path.remove(scratch)
        return housekeeping.packed(job.folder), error


def _own_modules(config: RunConfig) -> Files:
    """Each module that it names goes along if it is one file. Any more must be installed there."""
    files = (Path(f"{name.partition(':')[0]}.py") for _, name in Permit.of(config).imports())
    return {file.name: file.read_bytes() for file in files if file.is_file()}


class RayScheduler(Scheduler):
    """Each job is a Ray task on one core, and a GPU if it trains on one.

    With no `address`, it starts a Ray on this machine.
    """

    def __init__(self, address: str, cores: int | None) -> None:
        require_extra("ray", "ray", "--ray")
        self._address, self._cores = address, cores
        self._ray: Any = None
        self._waiting: list[Job] = []
        self._running: dict[Any, Job] = {}  # by Ray's reference to its result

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
            # This service asks cloud metadata addresses where it runs, before it looks whether
            # reporting is off. Ray starts it whatever its public settings say.
            with mock.patch("ray._private.node.Node.start_api_server"):
                cores = usable_cores(self._cores)
                ray.init("local", num_cpus=cores, include_dashboard=False, **quiet)
        except (ConnectionError, ValueError, RuntimeError, ImportError) as error:
            where = self._address or "this machine"
            raise UsageError(f"cannot use Ray at {where}: {str(error).splitlines()[0]}") from error
        return ray

    def _check_gpus(self, ray: Any) -> None:
        """Ray lets a task wait for ever. A cluster may yet scale up, but this machine cannot."""
        on_gpu = any(job.config.device == "cuda" for job in self._waiting)
        if on_gpu and not ray.cluster_resources().get("GPU"):
            if not self._address:
                raise UsageError("Ray finds no GPU on this machine: use --device cpu")
            notice("The cluster has no GPU just now, so these runs wait until it has one.")

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def poll(self, timeout: float = 0) -> list[Event]:
        ray = self._ray = self._ray or self._connect()
        if self._waiting:
            calls = int(any(job.needs_own_process for job in self._waiting))  # 0 is no limit
            self._check_gpus(ray)
            train = ray.remote(num_cpus=1, max_retries=RETRIES, max_calls=calls)(train_remotely)
            for job in self._waiting:
                config, session = job.config, housekeeping.packed(job.folder)
                parent = {}
                if config.parent and not session:
                    parent = housekeeping.packed(folders.find_log(config.parent.session).parent)
                files = session, parent, _own_modules(config)
                placed = train.options(num_gpus=int(config.device == "cuda"))
                task = placed.remote(pickle.dumps(config), *files, pgterm.__version__)
                self._running[task] = job
            self._waiting.clear()
        ready, _ = ray.wait([*self._running], timeout=timeout)
        return [self._brought_back(task) for task in ready]

    def _brought_back(self, task: Any) -> Event:
        job = self._running.pop(task)
        try:
            files, error = self._ray.get(task)
            if files:
                housekeeping.unpack(files, job.folder)
        except self._ray.exceptions.RayError as failure:
            error = f"Ray could not run it: {str(failure).strip().splitlines()[-1]}"
        except UsageError as failure:
            error = str(failure)
        return Event(job, Done(error))

    def close(self) -> None:
        if self._ray:
            self._ray.shutdown()
        self._ray, self._waiting, self._running = None, [], {}
