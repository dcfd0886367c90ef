"""The GPU as a Device. The weights, Adam's state and the batch stay there through an update."""

from collections.abc import Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from pgterm.kernels.arrays import Doubles, Ints
from pgterm.kernels.cuda import device, scans, sums
from pgterm.kernels.cuda.device import DeviceArray
from pgterm.kernels.tape import Tape
from pgterm.training.cuda.model import CudaModel
from pgterm.training.devices import CpuTrajectories, Descent, Device
from pgterm.training.models import CpuModel, Model


class ResidentTape(Tape):
    """A tape on the host that was played on the device, where it still lies."""

    on_device: Tape


def fetched(on_device: Tape) -> ResidentTape:
    """A tape on the device, copied to the host."""
    tape = ResidentTape(*map(device.download, on_device))
    tape.on_device = on_device
    return tape


def upload_array(array: Any) -> DeviceArray:
    """`device.upload`, for an array that may be empty, as a Gaussian policy's `choices` are."""
    return device.upload(array if array.size else np.zeros(1, array.dtype))


class PerStep:
    """A float64 for each step, on the device."""

    def __init__(self, array: DeviceArray) -> None:
        self.array = array

    def _combined(self, factor: float, other: "PerStep") -> "PerStep":
        out = device.empty(len(self.array), dtype=np.float64)
        device.for_each(sums.combine, len(out), self.array, factor, other.array, out)
        return PerStep(out)

    def __add__(self, other: "PerStep") -> "PerStep":
        return self._combined(1.0, other)

    def __sub__(self, other: "PerStep") -> "PerStep":
        return self._combined(-1.0, other)

    def singles(self, mean: float = 0.0, scale: float = 1.0) -> DeviceArray:
        """(numbers − mean) / scale, as float32."""
        out = device.empty(len(self.array))
        device.for_each(sums.to_targets, len(out), self.array, mean, scale, out)
        return out


class CudaTrajectories(NamedTuple):
    """The `Trajectories` of a batch on the device."""

    rewards: DeviceArray
    endings: DeviceArray
    values: PerStep
    bootstrap_values: DeviceArray
    discount: float

    def reward_to_go(self) -> PerStep:
        """Q_t = r_t + γ Q_{t+1}."""
        return PerStep(
            scans.reward_to_go(self.rewards, self.endings, self.bootstrap_values, self.discount)
        )

    def whole_return(self) -> PerStep:
        """The episode's return, at each of its steps."""
        returns = self.reward_to_go()
        scans.repeat_first(self.endings, returns.array)
        return returns

    def n_step_return(self, n: int) -> PerStep:
        """n rewards, and then the critic's value."""
        returns, values = self.reward_to_go().array, self.values.array
        return PerStep(scans.n_step(returns, values, self.endings, self.discount, n))

    def gae(self, trace_decay: float) -> PerStep:
        """Σ_l (γλ)^l δ_{t+l}, with `trace_decay` for λ."""
        rewards, endings, values, bootstrap_values, discount = self
        return PerStep(
            scans.gae(rewards, values.array, endings, bootstrap_values, discount, trace_decay)
        )


class CudaDevice(Device):
    """The current GPU. Each model's copy on the host serves checkpoints, and the steppers there."""

    def model(self, host: CpuModel) -> Model:
        return CudaModel(host)

    def upload(self, array: Any) -> DeviceArray:
        return upload_array(array)

    def upload_tape(self, tape: Tape) -> Tape:
        resident = isinstance(tape, ResidentTape) and tape.on_device
        return resident or cast(Tape, device.upload_all(tape))

    def trajectories(
        self, tape: Tape, rewards: Doubles, discount: float, critic: Any, bootstrapped: Ints
    ) -> CudaTrajectories:
        values, bootstrap_values = (device.upload(np.zeros(len(rewards))) for _ in range(2))
        for seen, wanted, out in (
            (tape.observations, np.arange(len(rewards)), values),
            (tape.final_observations, bootstrapped, bootstrap_values),
        ):
            if critic and len(wanted):
                rows = device.upload(wanted)
                device.for_each(
                    sums.scatter_values, len(rows), critic.forward(seen, rows), rows, out
                )
        return CudaTrajectories(
            device.upload(rewards), tape.endings, PerStep(values), bootstrap_values, discount
        )

    def on_host(self, trajectories: CudaTrajectories) -> CpuTrajectories:
        rewards, endings, values, bootstrap_values, discount = trajectories
        fetch = device.download
        return CpuTrajectories(
            fetch(rewards), fetch(endings), fetch(values.array), fetch(bootstrap_values), discount
        )

    def per_step(self, numbers: Doubles) -> PerStep:
        return PerStep(device.upload(numbers))

    def moments(self, numbers: PerStep) -> tuple[float, float]:
        return sums.summarise(numbers.array)

    def as_targets(self, numbers: PerStep, mean: float = 0.0, scale: float = 1.0) -> DeviceArray:
        return numbers.singles(mean, scale)

    def as_outputs(self, numbers: PerStep) -> DeviceArray:
        return numbers.singles().reshape(len(numbers.array), 1)

    def descend(self, descents: Sequence[Descent]) -> list[Doubles]:
        return [each.model.descend(each.loss, each.samples, each.schedule) for each in descents]
