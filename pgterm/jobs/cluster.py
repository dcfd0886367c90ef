"""The scheduler for a Ray cluster. No disk is shared: a session travels there and back as bytes."""

import collections
import logging
import math
import os
import pickle
import sys
import tempfile
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

from msgspec.structs import replace

import pgterm
from pgterm.config import RunConfig
from pgterm.config.permits import Permit
from pgterm.errors import UsageError, notice, require_extra
from pgterm.jobs.groups import train_alone, train_together
from pgterm.jobs.messages import Done, Event, Job
from pgterm.jobs.scheduler import Scheduler, group_key
from pgterm.machine import usable_cores
from pgterm.store import folders, housekeeping

RETRIES = 3  # for a run whose worker is lost
MOST_IN_A_TASK = 1024  # runs, whose sessions all come back in one piece

Files = dict[str, bytes]


class Parcel(NamedTuple):
    """What one run needs on another machine."""

    pickled_config: bytes
    session: Files
    parent: Files
    modules: Files
    is_trial: bool


def _packed(job: Job) -> Parcel:
    config = job.config
    session = housekeeping.packed(job.folder)
    parent: Files = {}
    if config.parent and not session:
        parent = housekeeping.packed(folders.find_log(config.parent.session).parent)
    return Parcel(pickle.dumps(config), session, parent, _own_modules(config), job.is_trial)


def _unpacked(parcel: Parcel, scratch: Path, index: int) -> Job:
    config = pickle.loads(parcel.pickled_config)
    job = Job(config, scratch / f"session-{index}", is_trial=parcel.is_trial)
    if parcel.parent:
        job = replace(job, parent=scratch / f"parent-{index}")
        housekeeping.unpack(parcel.parent, scratch / f"parent-{index}")
    if parcel.session:
        housekeeping.unpack(parcel.session, job.folder)
    for name, source in parcel.modules.items():
        (scratch / name).write_bytes(source)
    return job


def _endings(jobs: list[Job]) -> dict[Path, Done]:
    """Train one job, or a group of them."""
    events = train_together(jobs, lambda _: False) if group_key(jobs[0]) else train_alone(jobs[0])
    return {job.folder: news for job, news in events if isinstance(news, Done)}


def train_remotely(parcels: list[Parcel], version: str) -> list[tuple[Files, Done]]:
    """Train on a Ray worker. Returns each session as it ends, and how it ended."""
    if version != pgterm.__version__:
        mismatch = f"a worker has pgterm {pgterm.__version__}: install {version} there"
        return [({}, Done(mismatch))] * len(parcels)
    with tempfile.TemporaryDirectory(prefix="pgterm-") as scratch:
        jobs = [_unpacked(parcel, Path(scratch), index) for index, parcel in enumerate(parcels)]
        sys.path.append(scratch)
        try:
            endings = _endings(jobs)
        finally:
            sys.path.remove(scratch)
        return [(housekeeping.packed(job.folder), endings[job.folder]) for job in jobs]


def _as_tasks(jobs: list[Job], gpus: int) -> list[list[Job]]:
    """A task for each job, but those of one shape are shared out among the GPUs."""
    tasks: list[list[Job]] = []
    shapes: dict[Hashable, list[Job]] = collections.defaultdict(list)
    for job in jobs:
        if key := group_key(job):
            shapes[key].append(job)
        else:
            tasks.append([job])
    for alike in shapes.values():
        count = min(max(gpus, math.ceil(len(alike) / MOST_IN_A_TASK)), len(alike))
        tasks += [alike[first::count] for first in range(count)]
    return tasks


def _own_modules(config: RunConfig) -> Files:
    """The user's modules that are one file each. Any others must be installed on the cluster."""
    files = (Path(f"{name.partition(':')[0]}.py") for _, name in Permit.of(config).imports())
    return {file.name: file.read_bytes() for file in files if file.is_file()}


class RayScheduler(Scheduler):
    """A Ray task has one core and one job, or a GPU and the jobs that train together on it.

    With no `address`, it starts a Ray on this machine.
    """

    def __init__(self, address: str, cores: int | None) -> None:
        require_extra("ray", "ray", "--ray")
        self._address, self._cores = address, cores
        self._ray: Any = None
        self._waiting: list[Job] = []
        self._running: dict[Any, list[Job]] = {}  # by Ray's reference to its result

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

    def slots(self, device: str) -> int:
        self._ray = self._ray or self._connect()
        resource = "GPU" if device == "cuda" else "CPU"
        return max(int(self._ray.cluster_resources().get(resource, 0)), 1)

    def submit(self, job: Job) -> None:
        self._waiting.append(job)

    def poll(self, timeout: float = 0) -> list[Event]:
        ray = self._ray = self._ray or self._connect()
        if self._waiting:
            # How many tasks a process may run, where 0 is no limit.
            calls = 1 if any(job.needs_own_process for job in self._waiting) else 0
            self._check_gpus(ray)
            train = ray.remote(num_cpus=1, max_retries=RETRIES, max_calls=calls)(train_remotely)
            for jobs in _as_tasks(self._waiting, int(ray.cluster_resources().get("GPU", 0))):
                gpus = 1 if jobs[0].config.device == "cuda" else 0
                parcels = [_packed(job) for job in jobs]
                task = train.options(num_gpus=gpus).remote(parcels, pgterm.__version__)
                self._running[task] = jobs
            self._waiting.clear()
        ready, _ = ray.wait(list(self._running), timeout=timeout)
        return [event for task in ready for event in self._brought_back(task)]

    def _brought_back(self, task: Any) -> Iterator[Event]:
        jobs = self._running.pop(task)
        try:
            results = self._ray.get(task)
        except self._ray.exceptions.RayError as failure:
            reason = f"Ray could not run it: {str(failure).strip().splitlines()[-1]}"
            results = [({}, Done(reason))] * len(jobs)
        for job, (files, done) in zip(jobs, results, strict=True):
            try:
                if files:
                    housekeeping.unpack(files, job.folder)
            except UsageError as failure:
                done = Done(str(failure))
            yield Event(job, done)

    def close(self) -> None:
        if self._ray:
            self._ray.shutdown()
        self._ray = None
        self._waiting.clear()
        self._running.clear()
