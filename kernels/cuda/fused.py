"""A whole network in one block, on a tile of ROWS samples at a time.

A small network's weights and activations lie in shared memory, so that one kernel makes the forward
pass, the loss and the backward pass without going to the GPU's main memory in between. Each shape
of network gets its own kernels, in which every size is a constant.

Activations are [feature, sample]. The threads of a warp take a sample each, and so read
neighbouring activations and one and the same weight. Each thread keeps PATCH sums in registers.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numba import cuda, float32

from pgterm.kernels.arrays import ONE, ZERO
from pgterm.kernels.cuda import losses
from pgterm.kernels.cuda.adam import WENT_ON
from pgterm.kernels.cuda.device import THREADS, DeviceArray, inline, kernel, part
from pgterm.kernels.cuda.mlp import LINEAR, activated, activation_of, derivative, scaled
from pgterm.kernels.cuda.twins import namespace
from pgterm.kernels.losses import MEASURES, Loss, Samples
from pgterm.kernels.network import Shape
from pgterm.kernels.tape import Tape

WARPS, PATCH = 8, 8
ROWS = THREADS // WARPS
PADDED = ROWS + 1  # so that reading down a column touches every bank of shared memory
SHARED_FLOATS = 47 * 1024 // 4  # what a block may have on every GPU, less a little

_index = np.uint64  # a signed one is tested for being negative, which costs more than the load


class Layer(NamedTuple):
    """Where a layer's weights lie among the parameters, and its two sides among the features."""

    inputs: int
    outputs: int
    weights: int
    biases: int
    below: int
    above: int
    activation: int


class Layout(NamedTuple):
    """The features are each layer's values, and then what the loss writes for each sample."""

    layers: list[Layer]
    parameters: int
    outputs: int
    grads: int  # at the outputs, and after those at any log standard deviations
    measures: int
    features: int

    @property
    def fits(self) -> bool:
        """Whether it all fits in shared memory."""
        return self.parameters + self.features * PADDED <= SHARED_FLOATS


@functools.cache
def layout_of(shape: Shape) -> Layout:
    """Where everything of a network lies."""
    layers, weights, below = list[Layer](), 0, 0
    for inputs, outputs in itertools.pairwise(
        [shape.inputs, *[shape.width] * shape.depth, shape.outputs]
    ):
        biases = weights + outputs * inputs
        activation = activation_of(shape) if len(layers) < shape.depth else LINEAR
        layers.append(Layer(inputs, outputs, weights, biases, below, below + inputs, activation))
        weights, below = biases + outputs, below + inputs
    log_stds, grads = shape.outputs * shape.gaussian, below + shape.outputs
    measures = grads + shape.outputs + log_stds
    return Layout(layers, weights + log_stds, below, grads, measures, measures + MEASURES)


@inline
def _place() -> tuple[int, int]:
    """This thread's warp, and its place in that. The masks let the compiler see their ranges."""
    return cuda.threadIdx.x // ROWS & WARPS - 1, cuda.threadIdx.x & ROWS - 1


@inline
def _products(
    sums: DeviceArray,
    values: DeviceArray,
    features: tuple[int, int],
    weights: DeviceArray,
    at: int,
    strides: tuple[int, int],
    lines: tuple[int, int],
) -> None:
    """sums[p] = some features of this thread's sample · a line of the matrix `at` a weight.

    `features` is the first and their number. `lines` is too, and this thread takes every WARPS-th.
    """
    sample = _place()[1]
    for p in range(PATCH):
        sums[p] = ZERO
    k = 0
    while k < features[1]:  # `range` would keep three counters, and hinder unrolling
        factor = values[_index(features[0] + k), sample]
        for p in range(PATCH):
            line = lines[0] + p * WARPS
            if line < lines[1]:
                sums[p] += factor * weights[_index(at + line * strides[0] + k * strides[1])]
        k += 1


@inline
def _forward(weights: DeviceArray, values: DeviceArray, _: Any, layer: Layer) -> None:
    sums, (warp, sample) = cuda.local.array(PATCH, float32), _place()
    below, strides = (layer.below, layer.inputs), (layer.inputs, 1)
    for start in range(0, layer.outputs, WARPS * PATCH):
        lines = start + warp, layer.outputs
        _products(sums, values, below, weights, layer.weights, strides, lines)
        for p in range(PATCH):
            j = start + warp + p * WARPS
            if j < layer.outputs:
                total = sums[p] + weights[_index(layer.biases + j)]
                values[_index(layer.above + j), sample] = activated(total, layer.activation)
    cuda.syncthreads()


@inline
def _add_over_samples(values: DeviceArray, first: int, count: int, out: Any, at: int) -> None:
    for j in range(cuda.threadIdx.x, count, THREADS):
        total = ZERO
        for sample in range(ROWS):
            total += values[_index(first + j), _index(sample)]
        out[_index(at + j)] += total


@inline
def _add_weight_grads(values: DeviceArray, gradient: DeviceArray, layer: Layer) -> None:
    """Here the threads of a warp take an input each, and sum over the samples."""
    sums, (warp, place) = cuda.local.array(PATCH, float32), _place()
    for i in range(place, layer.inputs, ROWS):
        for start in range(0, layer.outputs, WARPS * PATCH):
            for p in range(PATCH):
                sums[p] = ZERO
            sample = 0
            while sample < ROWS:
                seen = values[_index(layer.below + i), _index(sample)]
                for p in range(PATCH):
                    j = start + warp + p * WARPS
                    if j < layer.outputs:
                        sums[p] += seen * values[_index(layer.above + j), _index(sample)]
                sample += 1
            for p in range(PATCH):
                j = start + warp + p * WARPS
                if j < layer.outputs:
                    gradient[_index(layer.weights + j * layer.inputs + i)] += sums[p]


@inline
def _backward(weights: DeviceArray, values: Any, gradient: DeviceArray, layer: Layer) -> None:
    """`above` holds the gradients at the layer's sums, and `activation` is that of the one below.

    It adds to the gradient of the layer's weights, and then puts the gradients at the sums of the
    layer below in the place of that layer's values.
    """
    _add_weight_grads(values, gradient, layer)
    _add_over_samples(values, layer.above, layer.outputs, gradient, layer.biases)
    cuda.syncthreads()
    if not layer.below:
        return
    sums, (warp, sample) = cuda.local.array(PATCH, float32), _place()
    above, strides = (layer.above, layer.outputs), (1, layer.inputs)
    for start in range(0, layer.inputs, WARPS * PATCH):
        lines = start + warp, layer.inputs
        _products(sums, values, above, weights, layer.weights, strides, lines)
        for p in range(PATCH):
            i = start + warp + p * WARPS
            if i < layer.inputs:
                own = _index(layer.below + i), sample
                values[own] = sums[p] * derivative(values[own], layer.activation)
    cuda.syncthreads()


def _in_turn(step: Callable[..., None], layers: Sequence[Layer]) -> Any:
    """A device function that takes `step` for each layer. It is no loop, so sizes stay constant."""
    if not layers:
        return inline(lambda weights, values, gradient: None)
    earlier, last = _in_turn(step, layers[:-1]), layers[-1]

    def steps(weights: DeviceArray, values: DeviceArray, gradient: DeviceArray) -> None:
        earlier(weights, values, gradient)
        step(weights, values, gradient, last)

    return inline(steps)


class Network(NamedTuple):
    """A network as these kernels take it."""

    weights: DeviceArray  # in a checkpoint's order
    stds: DeviceArray
    scaler: DeviceArray
    overflow: DeviceArray  # [blocks, features, PADDED], if the layout does not fit


@functools.cache
def passes_for(shape: Shape) -> Any:
    """The device functions by which a block holds a network, and makes its forward pass."""
    layout = layout_of(shape)
    fits, forward = layout.fits, _in_turn(_forward, layout.layers)
    size, features = (layout.parameters, layout.features) if fits else (1, 1)

    def hold(network: Network) -> tuple[DeviceArray, DeviceArray]:
        """The weights, and room for the activations. A barrier must come before they are used."""
        weights = cuda.shared.array(size, float32)
        values = cuda.shared.array((features, PADDED), float32)
        if not fits:
            return network.weights, network.overflow[cuda.blockIdx.x]
        for i in range(cuda.threadIdx.x, size, THREADS):
            weights[i] = network.weights[i]
        return weights, values

    return namespace(
        hold=inline(hold), forward=inline(lambda weights, values: forward(weights, values, 0))
    )


@functools.cache
def gradient_kernel(shape: Shape, head: str) -> Any:
    """The kernel for one step's forward pass, loss and backward pass, if the layout fits."""
    layers, parameters, at_outputs, at_grads, at_measures, features = layout_of(shape)
    passes, loss_of, (inputs, *_), outputs = (
        passes_for(shape),
        losses.HEADS[head],
        shape,
        shape.outputs,
    )
    log_stds, hidden = outputs * shape.gaussian, activation_of(shape)
    downwards = [layers[-1]._replace(above=at_grads, activation=hidden), *layers[-2::-1]]
    backward = _in_turn(_backward, downwards)

    def gradient(
        network: Network,
        loss: Loss,
        samples: Samples,
        order: DeviceArray,
        partials: DeviceArray,
        reports: DeviceArray,
        minibatches: int,
        step: int,
    ) -> None:
        """Each block sums the gradient and the measures of its part into its row of `partials`."""
        if step and not reports[step - 1, WENT_ON]:
            return
        (weights, values), thread = passes.hold(network), cuda.threadIdx.x
        rows, sums = order[step // minibatches % len(order)], partials[cuda.blockIdx.x]
        first, stop = part(len(rows), step % minibatches, minibatches)
        share = ONE / np.float32(stop - first)
        for i in range(thread, parameters + MEASURES, THREADS):
            sums[i] = ZERO

        for top in range(first + cuda.blockIdx.x * ROWS, stop, cuda.gridDim.x * ROWS):
            for entry in range(thread, ROWS * inputs, THREADS):
                sample, j, value = entry // inputs, entry % inputs, ZERO
                if top + sample < stop:
                    value = scaled(samples.observations[rows[top + sample], j], network.scaler, j)
                values[j, sample] = value
            cuda.syncthreads()
            passes.forward(weights, values)

            if thread < ROWS:
                own = values[:, thread]
                for j in range(at_grads, features):
                    own[j] = ZERO
                if top + thread < stop:
                    given = loss, samples, rows[top + thread], share, network.stds
                    loss_of(*given, own[at_outputs:at_grads], own[at_grads:features])
            cuda.syncthreads()
            # The log standard deviations are the last parameters, and the measures follow them.
            extra = log_stds + MEASURES
            _add_over_samples(values, at_measures - log_stds, extra, sums, parameters - log_stds)
            backward(weights, values, sums)

    return kernel(gradient, (shape, head))


@functools.cache
def values_kernel(shape: Shape) -> Any:
    """The kernel by which a critic of any size values a tape."""
    passes, inputs, at_outputs = passes_for(shape), shape.inputs, layout_of(shape).outputs

    def value(
        network: Network, tape: Tape, bootstrapped: int, out: DeviceArray, finals: DeviceArray
    ) -> None:
        """`bootstrapped` has a bit set for each ending whose final observation is valued too."""
        (weights, values), thread, count = passes.hold(network), cuda.threadIdx.x, len(out)
        for top in range(cuda.blockIdx.x * ROWS, count, cuda.gridDim.x * ROWS):
            for final in range(2):
                seen = tape.final_observations if final else tape.observations
                for entry in range(thread, ROWS * inputs, THREADS):
                    sample, j = entry // inputs, entry % inputs
                    if top + sample < count:
                        values[j, sample] = scaled(seen[top + sample, j], network.scaler, j)
                cuda.syncthreads()
                passes.forward(weights, values)
                row = top + thread
                if thread < ROWS and row < count:
                    if not final:
                        out[row] = values[at_outputs, thread]
                    elif bootstrapped >> int(tape.endings[row]) & 1:
                        finals[row] = values[at_outputs, thread]
                    else:
                        finals[row] = 0.0

    return kernel(value, shape)
