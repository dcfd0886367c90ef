"""One network on the device, with its optimiser. A copy on the host follows each update."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pgterm.kernels import adam as cpu_adam
from pgterm.kernels import losses as cpu_losses
from pgterm.kernels.arrays import Doubles, Floats
from pgterm.kernels.cuda import adam, device, losses, mlp
from pgterm.kernels.cuda.device import THREADS, DeviceArray
from pgterm.kernels.cuda.sums import tree_threads
from pgterm.kernels.cuda.tiles import TILE
from pgterm.kernels.descent import Schedule
from pgterm.kernels.losses import MEASURES, Loss, Samples
from pgterm.training.models import CpuModel, Model, StepReport, layer_sizes, layer_widths

_CHUNK_ROWS, _MOST_CHUNKS, _MOST_PARTIALS = 256, 1024, 2**26


def chunk_count(rows: int, parameters: int) -> int:
    """How many chunks of rows get a partial gradient of their own."""
    return max(min(math.ceil(rows / _CHUNK_ROWS), _MOST_CHUNKS, _MOST_PARTIALS // parameters), 1)


def _tiles(rows: int, columns: int, *more: int) -> tuple[int, ...]:
    return math.ceil(rows / TILE), math.ceil(columns / TILE), *more


class _Layer(NamedTuple):
    weights: DeviceArray
    biases: DeviceArray
    offset: int


class CudaModel(Model):
    """A network on the GPU, with its Adam state. `host` follows each descent."""

    def __init__(self, host: CpuModel) -> None:
        self._host, shape = host, host.network.shape
        self.shape, self.size = shape, len(host.parameters())
        self.activation = mlp.RELU if shape.relu else mlp.TANH
        self.weights, self._moments = device.empty(self.size), device.empty(2, self.size)
        self.stds, self.scaler = device.empty(2, shape.outputs), device.empty(3, shape.inputs)
        self.totals, self._scale = device.empty(self.size + MEASURES), device.empty(1)
        self._layers, offset = [], 0
        for inputs, outputs in layer_sizes(shape):
            biases = offset + outputs * inputs
            matrix = self.weights[offset:biases].reshape(outputs, inputs)
            self._layers.append(_Layer(matrix, self.weights[biases : biases + outputs], offset))
            offset = biases + outputs
        self._capacity = 0
        self._partials = device.empty(1, self.size + MEASURES)
        self.follow_host()

    @property
    def host(self) -> CpuModel:
        return self._host

    @property
    def steps(self) -> int:
        return self._steps

    def follow_host(self) -> None:
        state, network = self.host.state(""), self.host.network
        self.weights.copy_to_device(state[""])
        self._moments.copy_to_device(state["_adam"])
        self.stds.copy_to_device(network.stds)
        self.scaler.copy_to_device(network.scaler)
        self._steps = self.host.steps

    def _update_host(self) -> None:
        weights, moments = device.download(self.weights), device.download(self._moments)
        self.host.restore(
            "", {"": weights, "_adam": moments, "_adam_steps": np.array([self.steps])}
        )

    def _make_room(self, rows: int) -> None:
        if rows > self._capacity:
            shape, self._capacity = self.shape, rows + rows // 8  # whole episodes vary in number
            self._values = [device.empty(self._capacity, width) for width in layer_widths(shape)]
            self._deltas = [
                device.empty(self._capacity, shape.width) for _ in range(min(shape.depth, 2))
            ]
            self._grads, self._log_std_grads = (
                device.empty(self._capacity, shape.outputs) for _ in range(2)
            )
            self._measures = device.empty(self._capacity, MEASURES)

    def forward(self, observations: DeviceArray, rows: DeviceArray) -> DeviceArray:
        """The raw outputs for these rows, at the top of an array that the next call reuses."""
        count = len(rows)
        self._make_room(count)
        values = self._values
        device.for_each(
            mlp.gather_inputs, count * self.shape.inputs, observations, rows, self.scaler, values[0]
        )
        for depth, (weights, biases, _) in enumerate(self._layers):
            activation = self.activation if depth < self.shape.depth else mlp.LINEAR
            grid = _tiles(count, len(biases))
            device.launch(
                mlp.forward,
                grid,
                THREADS,
                values[depth],
                count,
                weights,
                biases,
                activation,
                values[depth + 1],
            )
        return values[-1]

    def gradient(self, loss: Loss, samples: Samples) -> tuple[Floats, StepReport]:
        count = len(samples.observations)
        self.accumulate_gradient(loss, samples, device.upload(np.arange(count)))
        gradient, sums = np.split(device.download(self.totals), [self.size])
        report = np.append(sums / count, np.linalg.norm(gradient.astype(np.float64)))
        return gradient, StepReport.mean_of(report[np.newaxis])

    def jvp(self, observations: DeviceArray, direction: Floats) -> Doubles:
        """It has no kernel, so the host's copy computes it."""
        return self.host.jvp(device.download(observations), direction)

    def fisher(self, samples: Samples) -> Callable[[Doubles], Doubles]:
        """Nor has this."""
        return self.host.fisher(Samples(*map(device.download, samples)))

    def apply(self, step: Floats) -> None:
        self.host.apply(step)
        self.follow_host()

    def accumulate_gradient(self, loss: Loss, samples: Samples, rows: DeviceArray) -> None:
        """Leave in `totals` the gradient of these rows' mean loss, then their measures' sums."""
        count, outputs = len(rows), self.forward(samples.observations, rows)
        if (chunks := chunk_count(count, self.size)) != len(self._partials):
            self._partials = device.empty(chunks, self.size + MEASURES)
        single = Loss(loss.kind, *map(np.float32, loss[1:]))  # type: ignore[arg-type]
        given = single, samples, rows, np.float32(1 / count), outputs, self._grads, self._measures
        if loss.kind == cpu_losses.SQUARED_ERROR:
            device.for_each(losses.value_grads, count, *given)
        elif self.shape.gaussian:
            device.for_each(losses.gaussian_grads, count, *given, self.stds, self._log_std_grads)
            self._add_up(self._log_std_grads, count, self.size - self.shape.outputs)
        else:
            device.for_each(losses.softmax_grads, count, *given)
        self._add_up(self._measures, count, self.size)

        deltas = self._grads
        for depth, (weights, _, offset) in reversed([*enumerate(self._layers)]):
            below, grid = self._values[depth], _tiles(*weights.shape, chunks)
            device.launch(
                mlp.weight_grads, grid, THREADS, deltas, below, count, self._partials, offset
            )
            self._add_up(deltas, count, offset + weights.size)
            if depth:
                onward, grid = self._deltas[(depth - 1) % 2], _tiles(count, self.shape.width)
                device.launch(
                    mlp.backward,
                    grid,
                    THREADS,
                    deltas,
                    count,
                    weights,
                    below,
                    self.activation,
                    onward,
                )
                deltas = onward
        device.for_each(adam.add_chunks, len(self.totals), self._partials, self.totals)

    def _add_up(self, values: DeviceArray, count: int, offset: int) -> None:
        device.for_each(
            mlp.column_sums,
            len(self._partials) * values.shape[1],
            values,
            count,
            self._partials,
            offset,
        )

    def descend(self, loss: Loss, samples: Samples, schedule: Schedule) -> Doubles:
        steps, count = schedule.epochs * schedule.minibatches, schedule.order.shape[1]
        reports = device.empty(steps, MEASURES + 1, dtype=np.float64)
        for step in range(steps):
            epoch, part = divmod(step, schedule.minibatches)
            first, stop = (count * each // schedule.minibatches for each in (part, part + 1))
            self.accumulate_gradient(
                loss, samples, schedule.order[epoch % len(schedule.order)][first:stop]
            )
            given = (
                self.totals,
                1 / (stop - first),
                float(schedule.max_norm),
                reports,
                step,
                self._scale,
            )
            device.launch(adam.report_step, 1, tree_threads(self.size), *given)
            # Only --target-kl makes the host wait for a step.
            if (
                schedule.max_kl < math.inf
                and device.download(reports[step])[cpu_losses.APPROX_KL] > schedule.max_kl
            ):
                steps = step + 1
                break
            self._step(schedule.learning_rate)
        self._update_host()
        return device.download(reports)[:steps]

    def _step(self, rate: float) -> None:
        self._steps += 1
        sizes = cpu_adam.unbiased(self.steps, rate, self.host.epsilon)
        device.for_each(
            adam.step, self.size, self.weights, self._moments, self.totals, self._scale, *sizes
        )
        if self.shape.gaussian:
            device.for_each(adam.refresh_stds, self.shape.outputs, self.weights, self.stds)
