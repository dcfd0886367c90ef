"""One network on the device, with its optimiser, and the launches that make a descent."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pgterm.kernels import losses as cpu_losses
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.cuda import adam, device, fused, sums
from pgterm.kernels.cuda.adam import WENT_ON, Optimiser
from pgterm.kernels.cuda.device import THREADS, WIDE, DeviceArray, Scratch
from pgterm.kernels.cuda.fused import PADDED, ROWS, Network
from pgterm.kernels.descent import Schedule
from pgterm.kernels.losses import MEASURES, Loss, Samples
from pgterm.store.checkpoints import Arrays
from pgterm.training.cuda.layered import Layered
from pgterm.training.devices import Descent
from pgterm.training.models import CpuModel, Model, StepReport

# Two for each of an H100's multiprocessors. It is fixed, so that the order of a sum is too.
MOST_BLOCKS = 264


class Scaler:
    """The scaling of the inputs, which a run's networks share."""

    def __init__(self, first: Floats) -> None:
        self._held, self.array = first.copy(), device.upload(first)

    def set(self, scaler: Floats) -> None:
        """Copy it to the device, unless it is there."""
        if not np.array_equal(scaler, self._held):
            self._held[:] = scaler
            self.array.copy_to_device(self._held)


class CudaModel(Model):
    """A network on the GPU, with its Adam state. Its weights go to the host only when asked for."""

    def __init__(self, host: CpuModel, scaler: Scaler, scratch: Scratch) -> None:
        self._host, self._scaler, self._scratch = host, scaler, scratch
        self.shape = host.network.shape
        self.layout = fused.layout_of(self.shape)
        self._weights = device.empty(self.layout.parameters)
        self._moments = device.empty(2, self.layout.parameters)
        self._stds, self._overflow = device.empty(2, self.shape.outputs), device.empty(1, 1, 1)
        self._layered = None if self.layout.fits else Layered(self.shape, self.network(0))
        self._host_is_behind = False
        self.restore("", host.state(""))

    def network(self, blocks: int) -> Network:
        """The network's device arrays, for a fused kernel with this many blocks."""
        if not self.layout.fits and blocks and blocks >= len(self._overflow):
            self._overflow = device.empty(blocks + 1, self.layout.features, PADDED)
        return Network(self._weights, self._stds, self._scaler.array, self._overflow)

    @property
    def host(self) -> CpuModel:
        if self._host_is_behind:
            self._host.set_parameters(device.download(self._weights))
            self._host_is_behind = False
        return self._host

    @property
    def steps(self) -> int:
        return self._steps

    def is_finite(self) -> bool:
        return self._host_is_behind or self._host.is_finite()  # a descent's report would have said

    def set_parameters(self, parameters: Floats) -> None:
        self._host.set_parameters(parameters)
        self._host_is_behind = False
        self._weights.copy_to_device(self._host.parameters())
        self._stds.copy_to_device(self._host.network.stds)

    def set_scaler(self, scaler: Floats) -> None:
        self._host.set_scaler(scaler)
        self._scaler.set(scaler)

    def state(self, role: str) -> Arrays:
        steps = np.array([self._steps], np.int64)
        return {role: self._weights, f"{role}_adam": self._moments, f"{role}_adam_steps": steps}

    def restore(self, role: str, saved: Arrays) -> None:
        self.set_parameters(saved[role])
        self._moments.copy_to_device(np.ascontiguousarray(saved[f"{role}_adam"], np.float32))
        self._steps = int(saved[f"{role}_adam_steps"][0])

    def stds_now(self) -> DeviceArray:
        """A copy of a Gaussian's standard deviations, which no step will change."""
        if not self.shape.gaussian:
            return self._stds
        copy = self._scratch.take(*self._stds.shape, dtype=np.float32)
        device.for_each(sums.to_targets, copy.size, self._stds.ravel(), 0.0, 1.0, copy)
        return copy

    def gradient(self, loss: Loss, samples: Samples) -> tuple[Floats, StepReport]:
        # Every KL is past this limit, so the descent ends before its first step is taken.
        with self._scratch.briefly():
            order = in_order(len(samples.targets), self._scratch)
            schedule = Schedule(order, 1, 1, 0.0, max_kl=-math.inf)
            (reports,), (used,) = _descend([Descent(self, loss, samples, schedule)], self._scratch)
            gradient = device.download(used.partials[0])[: self.layout.parameters]
        return gradient, StepReport.mean_of(reports)

    def jvp(self, observations: DeviceArray, direction: Floats) -> Doubles:
        """The Jacobian-vector product, which the host computes."""
        return self.host.jvp(device.download(observations), direction)

    def fisher(self, samples: Samples) -> Callable[[Doubles], Doubles]:
        """The function v ↦ F v, which the host computes."""
        return self.host.fisher(Samples(*map(device.download, samples)))

    def apply(self, step: Floats) -> None:
        self.set_parameters(self.host.parameters() + step)

    def descend(self, loss: Loss, samples: Samples, schedule: Schedule) -> Doubles:
        return descend([Descent(self, loss, samples, schedule)], self._scratch)[0]

    def prepare(
        self, descent: Descent, reports: DeviceArray
    ) -> tuple[Callable[[int], None], Optimiser]:
        """What launches each step's gradient, and what Adam's kernel then needs."""
        _, loss, samples, (order, _, minibatches, rate, max_norm, max_kl) = descent
        is_value = loss.kind == cpu_losses.SQUARED_ERROR
        head = "value" if is_value else "gaussian" if self.shape.gaussian else "softmax"
        single = Loss(loss.kind, *map(np.float32, loss[1:]))  # type: ignore[arg-type]
        rows, width = math.ceil(order.shape[1] / minibatches), self.layout.parameters + MEASURES
        chunks = self._layered.chunks(rows) if self._layered else blocks_for(rows)
        partials = self._scratch.take(chunks, width, dtype=np.float32)
        given = single, samples, order, partials, reports, minibatches
        gradient_at: Callable[[int], None]
        if self._layered:
            gradient_at = functools.partial(self._layered.gradient, head, *given)
        else:
            entry = fused.gradient_kernel(self.shape, head)
            gradient_at = device.prepared(entry, chunks, THREADS, self.network(chunks), *given)
        return gradient_at, Optimiser(
            weights=self._weights,
            moments=self._moments,
            stds=self._stds,
            partials=partials[:1] if self._layered else partials,
            reports=reports,
            gaussian=self.shape.gaussian,
            samples=order.shape[1],
            minibatches=minibatches,
            steps_before=self._steps,
            learning_rate=float(rate),
            epsilon=self._host.epsilon,
            max_norm=float(max_norm),
            max_kl=float(max_kl),
        )

    def note_steps(self, taken: int) -> None:
        """Hear how many steps a descent took."""
        self._steps += taken
        self._host_is_behind |= taken > 0


def blocks_for(rows: int) -> int:
    """How many blocks of a fused kernel share that many samples."""
    return min(math.ceil(rows / ROWS), MOST_BLOCKS)


def in_order(samples: int, scratch: Scratch) -> DeviceArray:
    """The ordering that takes the samples as they come."""
    order = scratch.take(samples, dtype=np.int64).reshape(1, samples)
    device.for_each(sums.count_up, samples, order)
    return order


def descend(descents: Sequence[Descent], scratch: Scratch) -> list[Doubles]:
    """One or two descents side by side. The host waits only at the end, for their reports."""
    return _descend(descents, scratch)[0]


def _descend(descents: Sequence[Any], scratch: Scratch) -> tuple[list[Doubles], list[Optimiser]]:
    lengths = [each.schedule.epochs * each.schedule.minibatches for each in descents]
    reports, stops = scratch.take(sum(lengths), WENT_ON + 1, dtype=np.float32), np.cumsum(lengths)
    gradients, optimisers = zip(
        *(
            each.model.prepare(each, reports[int(stop) - length : int(stop)])
            for each, length, stop in zip(descents, lengths, stops, strict=True)
        ),
        strict=True,
    )
    take = device.prepared(adam.take, len(descents), WIDE, optimisers[0], optimisers[-1])
    for step in range(max(lengths)):
        for gradient_at, length in zip(gradients, lengths, strict=True):
            if step < length:
                gradient_at(step)
        take(step)

    made = []
    for each, rows in zip(descents, np.split(device.download(reports), stops[:-1]), strict=True):
        each.model.note_steps(taken := int(rows[:, WENT_ON].sum()))
        made.append(rows[: taken + 1, :WENT_ON].astype(np.float64))
    return made, [*optimisers]
