"""A gradient by a launch for each layer, for a network too large for the fused kernel."""

import math

from pgterm.kernels.cuda import adam, device, fused, losses, mlp
from pgterm.kernels.cuda.adam import WENT_ON
from pgterm.kernels.cuda.device import THREADS, DeviceArray
from pgterm.kernels.cuda.tiles import TILE
from pgterm.kernels.losses import Loss, Samples
from pgterm.kernels.network import Shape
from pgterm.training.models import layer_widths

_CHUNK_ROWS, _MOST_CHUNKS, _MOST_PARTIALS = 256, 1024, 2**26


def chunk_count(rows: int, parameters: int) -> int:
    """How many chunks of rows get a partial gradient of their own."""
    return max(min(math.ceil(rows / _CHUNK_ROWS), _MOST_CHUNKS, _MOST_PARTIALS // parameters), 1)


def _tiles(rows: int, columns: int, *more: int) -> tuple[int, ...]:
    return math.ceil(rows / TILE), math.ceil(columns / TILE), *more


class Layered:
    """One network's layers, and room in the GPU's main memory for a minibatch's activations."""

    def __init__(self, shape: Shape, network: fused.Network) -> None:
        self._shape, self._network, self._layout = shape, network, fused.layout_of(shape)
        self._layers = [
            (
                layer,
                network.weights[layer.weights : layer.biases].reshape(layer.outputs, layer.inputs),
                network.weights[layer.biases : layer.biases + layer.outputs],
            )
            for layer in self._layout.layers
        ]
        self._capacity = 0

    def chunks(self, rows: int) -> int:
        """Make room for minibatches of that many rows, and say how many chunks each is cut into."""
        shape, layout = self._shape, self._layout
        if rows > self._capacity:
            self._capacity = room = rows + rows // 8  # whole episodes vary in number
            self._values = [device.empty(room, width) for width in layer_widths(shape)]
            self._deltas = [device.empty(room, shape.width) for _ in range(min(shape.depth, 2))]
            self._found = device.empty(room, layout.features - layout.grads)
        return chunk_count(rows, layout.parameters)

    def gradient(
        self,
        head: str,
        loss: Loss,
        samples: Samples,
        order: DeviceArray,
        partials: DeviceArray,
        reports: DeviceArray,
        minibatches: int,
        step: int,
    ) -> None:
        """As the fused kernel does, but with the chunks already summed into the first row."""
        # A wasted step would cost a large network more than this wait, now and then, for the last.
        if step and not step % minibatches and not reports[step - 1, WENT_ON]:
            return
        epoch, part = divmod(step, minibatches)
        first, stop = (order.shape[1] * each // minibatches for each in (part, part + 1))
        rows, layout, found = order[epoch % len(order)][first:stop], self._layout, self._found
        count, outputs, chunks = stop - first, self._shape.outputs, len(partials)

        def add_up(values: DeviceArray, first: int, width: int, offset: int) -> None:
            given = values, first, width, count, partials, offset
            device.for_each(mlp.column_sums, chunks * width, *given)

        given = loss, samples, rows, self._network.stds, self._forward(samples, rows), found
        device.for_each(losses.grads_kernel(head), count, *given)
        log_stds = layout.measures - layout.grads - outputs
        add_up(found, outputs, found.shape[1] - outputs, layout.parameters - log_stds)

        deltas, hidden = found, mlp.activation_of(self._shape)
        for depth, (layer, weights, _) in reversed([*enumerate(self._layers)]):
            below, grid = self._values[depth], _tiles(layer.outputs, layer.inputs, chunks)
            summed = deltas, layer.outputs, below, count, partials, layer.weights
            device.launch(mlp.weight_grads, grid, THREADS, *summed)
            add_up(deltas, 0, layer.outputs, layer.biases)
            if depth:
                onward, grid = self._deltas[(depth - 1) % 2], _tiles(count, layer.inputs)
                device.launch(
                    mlp.backward, grid, THREADS, deltas, count, weights, below, hidden, onward
                )
                deltas = onward
        device.for_each(adam.add_chunks, partials.shape[1], partials)

    def _forward(self, samples: Samples, rows: DeviceArray) -> DeviceArray:
        count, values = len(rows), self._values
        given = samples.observations, rows, self._network.scaler, values[0]
        device.for_each(mlp.gather_inputs, count * self._shape.inputs, *given)
        for depth, (layer, weights, biases) in enumerate(self._layers):
            sides = values[depth], count, weights, biases, layer.activation, values[depth + 1]
            device.launch(mlp.forward, _tiles(count, layer.outputs), THREADS, *sides)
        return values[-1]
