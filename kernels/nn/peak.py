"""Bare loops for measuring this core: its multiply-add peak, and the network's passes."""

from pgterm.kernels.arrays import Floats, Ints, copy_row
from pgterm.kernels.compiler import tiles
from pgterm.kernels.compiler.cpu import VECTOR
from pgterm.kernels.compiler.jit import kernel
from pgterm.kernels.nn.matmul import ROWS, VECTORS
from pgterm.kernels.nn.network import Network, Workspace
from pgterm.kernels.nn.passes import backward, outputs_in, take_block
from pgterm.kernels.nn.sequences import Memory, block_from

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
    network: Network, work: Workspace, inputs: Floats, memory: Memory, rows: Ints, gradient: Floats
) -> None:
    """Add the gradient of half the summed squares of the outputs."""
    start = 0
    while start < len(rows):
        block = block_from(memory, rows, start, network.block)
        take_block(network, work, inputs, memory, block)
        outputs, grads = outputs_in(network, work, len(block))
        for i in range(len(block)):
            copy_row(outputs, i, grads, i)
        backward(network, work, len(block), gradient)
        start += len(block)
