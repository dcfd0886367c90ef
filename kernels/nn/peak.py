"""Bare loops for measuring this core: its multiply-add peak, and the network's passes."""

from pgterm.kernels.arrays import Floats
from pgterm.kernels.compiler import tiles
from pgterm.kernels.compiler.cpu import VECTOR
from pgterm.kernels.compiler.jit import kernel
from pgterm.kernels.nn.matmul import ROWS, VECTORS
from pgterm.kernels.nn.mlp import BLOCK, Activations, Deltas, backward, forward, set_input
from pgterm.kernels.nn.network import Network

TILE_SHAPE = (ROWS, VECTORS * VECTOR)


@kernel
def multiply_add_in_registers(block: Floats, rounds: int) -> None:
    """One multiply-add a round on each element of a tile, with no memory traffic."""
    tile = tiles.load(tiles.zeros(ROWS, VECTORS), block, 0, 0)
    for _ in range(rounds):
        tile = tiles.add_product(tile, tile, tile)
    tiles.store(tile, block, 0, 0)


@kernel
def forward_and_backward(
    network: Network, activations: Activations, deltas: Deltas, inputs: Floats, gradient: Floats
) -> None:
    """Add the gradient of half the summed squares of the outputs."""
    for start in range(0, len(inputs), BLOCK):
        rows = min(BLOCK, len(inputs) - start)
        for i in range(rows):
            set_input(network, inputs[start + i], activations.inputs[i])
        forward(network, activations, rows)
        for i in range(rows):
            for j in range(network.shape.outputs):
                deltas.outputs[i, j] = activations.outputs[i, j]
        backward(network, activations, deltas, rows, gradient)
