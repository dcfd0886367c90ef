"""From a network's shape to the arrays that the kernels take."""

import numpy as np

from pgterm.kernels.arrays import Floats, Ints, aligned_zeros
from pgterm.kernels.nn import convolution, dense, gru, join, one_hot, output
from pgterm.kernels.nn.activations import LINEAR, RELU, TANH
from pgterm.kernels.nn.network import LAYER, LOOKUP, Layout, Network, padded
from pgterm.kernels.nn.sequences import block_size, most_rows
from pgterm.kernels.nn.shape import Shape, affines


def _laid_out(shape: Shape) -> Layout:
    layout = Layout(shape.inputs)
    beside_picture = np.empty(0, np.int64)
    for each in affines(shape):
        if each.kind == "conv":
            if not layout.layers and shape.picture:
                beside_picture = np.delete(layout.slots, shape.picture.places())
                layout.slots = shape.picture.places()
            convolution.lay_out(layout, each)
            continue
        if len(beside_picture):
            join.lay_out(layout, beside_picture)
            beside_picture = beside_picture[:0]
        (units,) = each.gives
        if each.kind == "dense":
            dense.lay_out(layout, np.arange(units), RELU if shape.relu else TANH)
        elif each.kind == "gates":
            dense.lay_out(layout, gru.gate_slots(units), LINEAR)
        elif each.kind == "recurrence":
            gru.lay_out(layout, units)
        elif shape.one_hot and not shape.hidden:
            one_hot.lay_out_alone(layout, units)
        else:
            output.lay_out(layout, units)
    if shape.one_hot:
        layout.layers[0].kind = LOOKUP
    return layout


def _plain_scaler(shape: Shape) -> Floats:
    """The scaler that leaves inputs as they are, but scales a picture's brightest value to 1."""
    scaler = np.repeat(np.array([[0], [1], [np.inf]], np.float32), shape.inputs, axis=1)
    if picture := shape.picture:
        scaler[1, picture.start : picture.start + picture.size] = 1 / picture.brightest
    return scaler


def memory_size(shape: Shape) -> int:
    """The size of the state that a network carries from step to step, with its padding."""
    return sum(padded(layer.units) for layer in shape.hidden if layer.kind == "gru")


def any_kind(shape: Shape) -> bool | None:
    """None for a perceptron of floats, so that its kernels compile without the other layers."""
    has_bytes = shape.picture and shape.picture.is_bytes
    return None if shape.is_dense and not has_bytes else True


def new_network(shape: Shape) -> tuple[Network, Ints]:
    """A network of zeros, and where each parameter lies among its weights."""
    layout = _laid_out(shape)
    picture = shape.picture
    log_stds = int(layout.weights)
    positions = np.concatenate([*layout.positions, layout.new_weights(shape.head.means)])
    block = block_size(int(layout.columns), layout.memory)
    network = Network(
        layers=np.array(layout.layers, LAYER),
        any_kind=any_kind(shape),
        head=shape.head,
        weights=aligned_zeros(layout.weights),
        transposed=aligned_zeros(layout.transposed),
        tables=np.array(layout.tables, np.int64),
        log_stds=log_stds,
        stds=aligned_zeros(2, shape.head.means),
        scaler=_plain_scaler(shape),
        byte_span=(picture.start, picture.size) if picture and picture.is_bytes else (0, 0),
        when_cold=aligned_zeros(layout.layers[0].columns),
        zero=aligned_zeros(1, max(padded(max(x.below_width, x.inputs)) for x in layout.layers)),
        ones=np.ones((1, max(most_rows(block, layout.memory), layout.most_patches)), np.float32),
        columns=int(layout.columns),
        block=block,
        memory=layout.memory,
    )
    return network, positions
