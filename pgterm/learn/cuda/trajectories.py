"""A batch on the device, and the scans that estimators ask for."""

from typing import NamedTuple, cast

import numpy as np

from pgterm.kernels.cuda import device, scans, sums
from pgterm.kernels.cuda.device import DeviceArray
from pgterm.kernels.tape import Tape


class ResidentTape(Tape):
    """A tape on the host that was played on the device, where it still lies."""

    on_device: Tape


def fetched(on_device: Tape) -> ResidentTape:
    tape = ResidentTape(*map(device.download, on_device))
    tape.on_device = on_device
    return tape


def on_device(tape: Tape) -> Tape:
    return tape.on_device if isinstance(tape, ResidentTape) else cast(Tape, device.upload_all(tape))


class PerStep:
    """A float64 for each step."""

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

    def summary(self) -> tuple[float, float]:
        return sums.summarise(self.array)

    def singles(self, centre: float = 0.0, spread: float = 1.0) -> DeviceArray:
        out = device.empty(len(self.array))
        device.for_each(sums.to_targets, len(out), self.array, centre, spread, out)
        return out


class CudaTrajectories(NamedTuple):
    rewards: DeviceArray
    endings: DeviceArray
    values: PerStep
    tails: DeviceArray
    discount: float

    def reward_to_go(self) -> PerStep:
        return PerStep(scans.reward_to_go(self.rewards, self.endings, self.tails, self.discount))

    def whole_return(self) -> PerStep:
        returns = self.reward_to_go()
        scans.repeat_first(self.endings, returns.array)
        return returns

    def n_step_return(self, n: int) -> PerStep:
        returns, values = self.reward_to_go().array, self.values.array
        return PerStep(scans.n_step(returns, values, self.endings, self.discount, n))

    def gae(self, trace_decay: float) -> PerStep:
        rewards, endings, values, tails, discount = self
        return PerStep(scans.gae(rewards, values.array, endings, tails, discount, trace_decay))
