"""The GPU as a Device. The weights, Adam's state and the batch stay there."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pgterm.config import RunConfig
from pgterm.kernels import moments
from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.cuda import device, fused, scans, shuffle, sums
from pgterm.kernels.cuda.device import THREADS, DeviceArray, Scratch
from pgterm.kernels.losses import Samples
from pgterm.kernels.tape import Tape
from pgterm.training.batches import Batch, bootstrapped_endings, samples_of
from pgterm.training.cuda import model as models
from pgterm.training.cuda.batches import ResidentTape
from pgterm.training.cuda.model import CudaModel, Scaler
from pgterm.training.cuda.snapshots import Snapshots
from pgterm.training.devices import CpuTrajectories, Descent, Device, Snapshot
from pgterm.training.models import CpuModel, Model


class PerStep:
    """A float64 for each step, on the device."""

    def __init__(self, array: DeviceArray, scratch: Scratch) -> None:
        self.array, self.scratch = array, scratch

    def _combined(self, factor: float, other: "PerStep") -> "PerStep":
        out = self.scratch.take(len(self.array))
        device.for_each(sums.combine, len(out), self.array, factor, other.array, out)
        return PerStep(out, self.scratch)

    def __add__(self, other: "PerStep") -> "PerStep":
        return self._combined(1.0, other)

    def __sub__(self, other: "PerStep") -> "PerStep":
        return self._combined(-1.0, other)

    def singles(self, mean: float, scale: float, *columns: int) -> DeviceArray:
        """(numbers − mean) / scale, as float32."""
        out = self.scratch.take(len(self.array), *columns, dtype=np.float32)
        device.for_each(sums.to_targets, len(out), self.array, float(mean), float(scale), out)
        return out


class CudaTrajectories(NamedTuple):
    """The `Trajectories` of a batch on the device. Its rewards are yet to be divided by `unit`."""

    rewards: DeviceArray
    unit: float
    endings: DeviceArray
    values: PerStep
    bootstrap_values: DeviceArray
    discount: float

    def _scan(self, trust: float, decay: float) -> PerStep:
        rewards, unit, endings, values, bootstrap_values, discount = self
        a, b = values.scratch.take(len(rewards)), values.scratch.take(len(rewards))
        batch = rewards, unit, values.array, endings, bootstrap_values
        device.for_each(scans.error_terms, len(a), *batch, trust, float(discount), decay, a, b)
        return PerStep(scans.solve(a, b, values.scratch), values.scratch)

    def reward_to_go(self) -> PerStep:
        """Q_t = r_t + γ Q_{t+1}."""
        return self._scan(trust=0.0, decay=1.0)

    def whole_return(self) -> PerStep:
        """The episode's return, at each of its steps."""
        returns = self.reward_to_go()
        scans.repeat_first(self.endings, returns.array, returns.scratch)
        return returns

    def n_step_return(self, n: int) -> PerStep:
        """n rewards, and then the critic's value."""
        given = self.reward_to_go().array, self.values.array, self.endings, self.discount, n
        return PerStep(scans.n_step(*given, self.values.scratch), self.values.scratch)

    def gae(self, trace_decay: float) -> PerStep:
        """Σ_l (γλ)^l δ_{t+l}, with `trace_decay` for λ."""
        return self._scan(trust=1.0, decay=float(trace_decay))


class CudaDevice(Device):
    """The current GPU. What it makes of a batch is good until it is given another."""

    def __init__(self) -> None:
        self._scratch, self._snapshots = Scratch(), Snapshots()
        self._scaler: Scaler | None = None
        self._tape: tuple[Tape, Tape] | None = None  # as it was given, and on the device
        self._choices: DeviceArray = None

    def model(self, host: CpuModel) -> Model:
        self._scaler = self._scaler or Scaler(host.network.scaler)
        return CudaModel(host, self._scaler, self._scratch)

    def upload(self, array: Any) -> DeviceArray:
        return device.upload(array)

    def snapshot(self, state: dict[str, Any]) -> Snapshot:
        return self._snapshots.take(state)

    def _on_device(self, tape: Tape) -> Tape:
        if not (self._tape and self._tape[0] is tape):
            self._scratch.rewind()
            resident = isinstance(tape, ResidentTape)
            self._tape = (
                tape,
                Tape(*tape) if resident else Tape._make(map(self._scratch.holding, tape)),
            )
        return self._tape[1]

    def absorb(self, rows: Any, seen: int, means: Doubles, squares: Doubles) -> None:
        if isinstance(rows, np.ndarray):
            moments.absorb(rows, seen, means, squares)
            return
        (own_means, own_squares), count = sums.column_moments(rows, self._scratch), len(rows)
        delta, share = own_means - means, count / (seen + count)
        means += share * delta
        squares += own_squares + seen * share * delta * delta

    def return_so_far(self, tape: Tape, discount: float, carried: DeviceArray) -> DeviceArray:
        tape = self._on_device(tape)
        out = self._scratch.take(len(tape.rewards), 1)
        scans.return_so_far(tape.rewards, tape.endings, float(discount), carried, out.ravel())
        return out

    def trajectories(
        self, batch: Batch, unit: float, config: RunConfig, critic: Any
    ) -> CudaTrajectories:
        tape, scratch = self._on_device(batch.tape), self._scratch
        values, finals = scratch.take(count := len(tape.rewards)), scratch.take(count)
        if critic:
            blocks, bits = (
                models.blocks_for(count),
                sum(1 << x for x in bootstrapped_endings(config)),
            )
            given = critic.network(blocks), tape, bits, values, finals
            device.launch(fused.values_kernel(critic.shape), blocks, THREADS, *given)
        else:  # zeros, as r − r
            device.for_each(sums.combine, count, tape.rewards, -1.0, tape.rewards, finals := values)
        return CudaTrajectories(
            tape.rewards, unit, tape.endings, PerStep(values, scratch), finals, config.discount
        )

    def samples(self, tape: Tape, policy: Any, choices: Ints) -> Samples:
        if self._choices is None:
            self._choices = device.upload(choices)
        return samples_of(self._on_device(tape), policy.stds_now(), self._choices)

    def on_host(self, trajectories: CudaTrajectories, tape: Tape) -> tuple[CpuTrajectories, Tape]:
        _, unit, _, values, bootstrap_values, discount = trajectories
        tape = tape.on_host if isinstance(tape, ResidentTape) else tape
        valued, finals = device.download(values.array), device.download(bootstrap_values)
        return CpuTrajectories(tape.rewards / unit, tape.endings, valued, finals, discount), tape

    def per_step(self, numbers: Doubles) -> PerStep:
        return PerStep(self._scratch.holding(np.array(numbers, np.float64)), self._scratch)

    def moments(self, *numbers: PerStep) -> list[tuple[float, float]]:
        means, squares = sums.moments([each.array for each in numbers], self._scratch)
        stds = np.sqrt(squares / len(numbers[0].array))
        return [*zip(means.tolist(), stds.tolist(), strict=True)]

    def as_targets(self, numbers: PerStep, mean: float = 0.0, scale: float = 1.0) -> DeviceArray:
        return numbers.singles(mean, scale)

    def as_outputs(self, numbers: PerStep) -> DeviceArray:
        return numbers.singles(0.0, 1.0, 1)

    def in_order(self, samples: int) -> DeviceArray:
        return models.in_order(samples, self._scratch)

    def shuffled(self, key: int, epochs: int, samples: int) -> DeviceArray:
        return shuffle.permutations(key, epochs, samples, self._scratch)

    def descend(self, descents: Sequence[Descent]) -> list[Doubles]:
        pairs = (descents[at : at + 2] for at in range(0, len(descents), 2))
        return [reports for pair in pairs for reports in models.descend(pair, self._scratch)]
