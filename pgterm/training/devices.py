"""Where a batch is learnt from: the Device protocol, and the CPU's. The GPU's is in `cuda/`."""

import importlib
import platform
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from pgterm.config import RunConfig
from pgterm.errors import UsageError, require_extra
from pgterm.estimators import PerStep, Trajectories
from pgterm.kernels import cpu, descent, rng, scans
from pgterm.kernels.arrays import Bytes, Doubles, Ints
from pgterm.kernels.descent import Schedule
from pgterm.kernels.losses import Loss, Samples
from pgterm.kernels.moments import absorb, standardise, summarise
from pgterm.kernels.tape import CUT, Tape
from pgterm.kernels.thread_pool import ThreadPool
from pgterm.store.checkpoints import Arrays
from pgterm.training.batches import Batch, bootstrapped_rows, samples_of
from pgterm.training.models import CpuModel, Model

Snapshot = Callable[[], Arrays]  # gives the state as it was, on the host


class Descent(NamedTuple):
    """Some Adam steps on one network: on what loss and samples, and in what order."""

    model: Model
    loss: Loss
    samples: Samples
    schedule: Schedule


class Device(Protocol):
    """The few operations on a batch that differ between the CPU and a GPU."""

    def model(self, host: CpuModel) -> Model:
        """A model on this device, whose copy in host memory is `host`."""

    def upload(self, array: Any) -> Any:
        """A NumPy array, as this device's kernels take it."""

    def snapshot(self, state: dict[str, Any]) -> Snapshot:
        """Set aside a trainer's state, whose arrays are copies on the host, or the device's."""

    def absorb(self, rows: Any, seen: int, means: Doubles, squares: Doubles) -> None:
        """Add these rows to each column's running mean and summed squared deviation."""

    def return_so_far(self, tape: Tape, discount: float, carried: Any) -> Any:
        """`scans.return_so_far`, as a column."""

    def trajectories(
        self, batch: Batch, unit: float, config: RunConfig, critic: Any
    ) -> Trajectories:
        """A batch with its rewards in that unit, ready for an estimator's scans.

        The critic, a model of this device's or None, values each observation, and the final ones
        that the config bootstraps from.
        """

    def samples(self, tape: Tape, policy: Any, choices: Ints) -> Samples:
        """A tape that the policy has just played, on this device, as samples with no targets."""

    def on_host(self, trajectories: Any, tape: Tape) -> "tuple[CpuTrajectories, Tape]":
        """This device's trajectories and their tape, in host memory."""

    def per_step(self, numbers: Doubles) -> PerStep:
        """A NumPy array, as this device's scans would give it."""

    def moments(self, *numbers: PerStep) -> list[tuple[float, float]]:
        """The mean and standard deviation of each of up to four."""

    def as_targets(self, numbers: PerStep, mean: float = 0.0, scale: float = 1.0) -> Any:
        """(numbers − mean) / scale, as the `targets` of Samples."""

    def as_outputs(self, numbers: PerStep) -> Any:
        """The numbers as the `outputs` of a critic's Samples."""

    def in_order(self, samples: int) -> Any:
        """The `order` of a Schedule that takes the samples as they come."""

    def shuffled(self, key: int, epochs: int, samples: int) -> Any:
        """The `order` of a Schedule, with a new random permutation for each epoch."""

    def descend(self, descents: Sequence[Descent]) -> list[Doubles]:
        """`Model.descend` for each of several networks, side by side where that is faster."""


class CpuTrajectories(NamedTuple):
    """The `Trajectories` of a batch in host memory. Each scan is a kernel of `scans.py`."""

    rewards: Doubles
    endings: Bytes
    values: Doubles
    bootstrap_values: Doubles
    discount: float

    def reward_to_go(self) -> Doubles:
        """Q_t = r_t + γ Q_{t+1}."""
        out = np.empty_like(self.rewards)
        scans.reward_to_go(self.rewards, self.endings, self.bootstrap_values, self.discount, out)
        return out

    def whole_return(self) -> Doubles:
        """The episode's return, at each of its steps."""
        out = self.reward_to_go()
        scans.repeat_first(self.endings, out)
        return out

    def n_step_return(self, n: int) -> Doubles:
        """n rewards, and then the critic's value."""
        out = np.empty_like(self.rewards)
        scans.n_step(self.reward_to_go(), self.values, self.endings, self.discount, n, out)
        return out

    def gae(self, trace_decay: float) -> Doubles:
        """Σ_l (γλ)^l δ_{t+l}, with `trace_decay` for λ."""
        out = np.empty_like(self.rewards)
        rewards, endings, values, bootstrap_values, discount = self
        scans.gae(rewards, values, endings, bootstrap_values, discount, trace_decay, out)
        return out


class CpuDevice(Device):
    """The CPU, on a pool of threads whose number changes no bit of any result."""

    def __init__(self, pool: ThreadPool) -> None:
        self._pool = pool

    def model(self, host: CpuModel) -> Model:
        return host

    def upload(self, array: Any) -> Any:
        return array

    def snapshot(self, state: dict[str, Any]) -> Snapshot:
        return lambda: state

    def absorb(self, rows: Any, seen: int, means: Doubles, squares: Doubles) -> None:
        absorb(rows, seen, means, squares)

    def return_so_far(self, tape: Tape, discount: float, carried: Doubles) -> Doubles:
        returns = np.empty_like(tape.rewards)
        scans.return_so_far(tape.rewards, tape.endings, CUT, discount, carried, returns)
        return returns.reshape(-1, 1)

    def trajectories(
        self, batch: Batch, unit: float, config: RunConfig, critic: Any
    ) -> CpuTrajectories:
        tape, rewards = batch.tape, batch.tape.rewards / unit
        values, bootstrap_values = np.zeros((2, len(rewards)))
        if critic:
            values[:] = critic.forward(tape.observations, np.arange(len(rewards)))[:, 0]
            rows = bootstrapped_rows(batch, config)
            bootstrap_values[rows] = critic.forward(tape.final_observations, rows)[:, 0]
        return CpuTrajectories(rewards, tape.endings, values, bootstrap_values, config.discount)

    def samples(self, tape: Tape, policy: CpuModel, choices: Ints) -> Samples:
        return samples_of(tape, policy.network.stds.copy(), choices)

    def on_host(self, trajectories: CpuTrajectories, tape: Tape) -> tuple[CpuTrajectories, Tape]:
        return trajectories, tape

    def per_step(self, numbers: Doubles) -> Doubles:
        return numbers

    def moments(self, *numbers: Doubles) -> list[tuple[float, float]]:
        return [summarise(each)[:2] for each in numbers]

    def as_targets(self, numbers: Doubles, mean: float = 0.0, scale: float = 1.0) -> Doubles:
        if (mean, scale) == (0, 1):
            return numbers
        standardise(numbers, mean, scale, out := np.empty_like(numbers))
        return out

    def as_outputs(self, numbers: Doubles) -> Any:
        return numbers.astype(np.float32).reshape(-1, 1)

    def in_order(self, samples: int) -> Ints:
        return np.arange(samples)[np.newaxis]

    def shuffled(self, key: int, epochs: int, samples: int) -> Ints:
        rng.fill_permutations(key, order := np.empty((epochs, samples), np.int64))
        return order

    def descend(self, descents: Sequence[Descent]) -> list[Doubles]:
        """The networks are independent, so threads start on different ones, and then help out."""
        shared = [each.model.host.begin_descent(each.schedule) for each in descents]

        def work(rank: int) -> None:
            for turn in range(rank, rank + len(descents)):
                model, loss, samples, schedule = descents[turn % len(descents)]
                model.host.join_descent(rank, loss, samples, schedule, shared[turn % len(descents)])

        passes = sum(3 * len(each.samples.targets) * each.schedule.epochs for each in descents)
        chunks = sum(len(each.gradients) for each in shared)
        self._pool.run(self._pool.worth(descents[0].model.host.seconds_for(passes), chunks), work)
        return [descent.reports_made(each) for each in shared]


def open_device(config: RunConfig, pool: ThreadPool) -> Device:
    """The device that a run asks for. CUDA is imported only then."""
    if config.device == "cpu":
        return CpuDevice(pool)
    from pgterm.training.cuda.device import CudaDevice

    return CudaDevice()


def require_cuda() -> None:
    """Raise UsageError unless the cuda extra and a usable GPU are there."""
    require_extra("cuda", "numba_cuda", "--device cuda")
    from numba import cuda

    if not cuda.is_available():
        raise UsageError(
            "--device cuda found no usable NVIDIA GPU: check that nvidia-smi shows one, with a "
            "driver for CUDA 13, or use --device cpu"
        )
    from pgterm.training.cuda.readiness import check_gpu

    check_gpu()


def describe(config: RunConfig) -> dict[str, str]:
    """The hardware that a run's bits depend on."""
    found = {"cpu": f"{platform.machine()} {cpu.NAME} {cpu.TILING.name}"}
    if config.device == "cuda":
        from pgterm.kernels.cuda.device import name

        found |= {"gpu": name(), "numba-cuda": importlib.import_module("numba_cuda").__version__}
    return found
