"""Where one block keeps a network: its weights, a tile of rows' values, and its gradient.

Each lies in the fastest memory that it fits in, and the same passes serve wherever that is.

    weights     a copy in shared memory, or else read where they are
    values      shared memory, or else the block's own part of main memory
    gradient    registers, or else added to main memory after each tile

Sizes are padded to whole tiles of the product. A padded value is 0, so it cancels whatever finite
number lies in the place of its weight.
"""

import functools
import itertools
from typing import NamedTuple

from pgterm.kernels.cuda.driver import SIMULATED, gpu
from pgterm.kernels.cuda.intrinsics import THREADS, WARP
from pgterm.kernels.cuda.product import TILE_COLUMNS, TILE_ROWS, Arithmetic, Patches, patches_of
from pgterm.kernels.nn.losses import MEASURES
from pgterm.kernels.nn.shape import Shape

ROWS = TILE_ROWS if SIMULATED else 4 * TILE_ROWS  # of a tile, except in play

_NARROW = 64  # the widest layer that a block of THREADS serves
_MOST_KEPT = 80  # of a thread's registers, for the gradient
_THREADS_AT_ONCE = 384  # on a multiprocessor, which leaves each 168 registers
_SPARE_BYTES = 4096  # of shared memory, for a block's own sums and for the driver


class Layer(NamedTuple):
    """One layer's sizes, and where its parts begin."""

    inputs: int
    outputs: int
    padded_inputs: int
    padded_outputs: int
    is_last: bool
    parameters: int  # among the network's, in a checkpoint's order: weights, and then biases
    weights: int  # where the passes read them
    weight_stride: int
    biases: int
    below: int  # among the values
    above: int
    deltas: int  # the gradients at its sums, which take the place of a hidden layer's values
    delta_stride: int

    @property
    def gradient_shape(self) -> tuple[int, int]:
        """The last layer has too few outputs to be the rows of a product, so it is transposed."""
        if self.is_last:
            return self.padded_inputs, self.padded_outputs
        return self.padded_outputs, self.padded_inputs


class Layout(NamedTuple):
    """All that a block's passes are compiled for."""

    shape: Shape
    arithmetic: Arithmetic
    rows: int
    warps: int
    layers: tuple[Layer, ...]
    parameters: int
    copied_floats: int  # of the weights' copy, or 0 if there is none
    value_floats: int
    values_are_shared: bool
    gradient_patches: tuple[Patches, ...]

    @property
    def threads(self) -> int:
        return WARP * self.warps

    @property
    def most_blocks(self) -> int:
        """How many blocks may share a multiprocessor's registers."""
        return _THREADS_AT_ONCE // self.threads

    @property
    def keeps_gradient(self) -> bool:
        """Whether the weights' gradient stays in registers from one tile to the next."""
        patches = self.gradient_patches
        return all(x.turns == 1 for x in patches) and sum(x.sums for x in patches) <= _MOST_KEPT

    @property
    def shared_floats(self) -> int:
        return self.copied_floats + (self.value_floats if self.values_are_shared else 0)

    @property
    def scratch_floats(self) -> int:
        """How much main memory each block needs."""
        return 0 if self.values_are_shared else self.value_floats

    @property
    def total_floats(self) -> int:
        """The length of a gradient's row in main memory. The measures follow the parameters."""
        return padded(self.parameters + MEASURES, 8)

    @property
    def log_stds(self) -> int:
        """How many of the parameters, at their end, are a Gaussian's log standard deviations."""
        return self.shape.head.means


def padded(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def stride(width: int) -> int:
    """How far apart rows of this many values lie, for the fewest bank conflicts.

    The products like 8 more than a multiple of 16. The narrowest rows are mostly a thread's each.
    """
    columns = padded(width, TILE_COLUMNS)
    return columns + 4 if columns <= 24 else padded(columns - 8, 16) + 8


def stored_floats(layout: Layout) -> int:
    """The length of a network's row in main memory, past whose parameters the passes may read."""
    widest = max(layer.padded_inputs for layer in layout.layers)
    return padded(layout.parameters + TILE_ROWS * (widest + 1), 32)


def arithmetic_for(tf32: bool) -> Arithmetic:
    """The fastest that this GPU has, among those that are exact enough."""
    if gpu().facts.compute_capability < (8, 0):
        return Arithmetic.PLAIN
    return Arithmetic.TF32 if tf32 else Arithmetic.SPLIT


@functools.cache
def layout_of(
    shape: Shape,
    arithmetic: Arithmetic,
    rows: int = ROWS,
    learns: bool = False,
    warps: int = THREADS // WARP,
) -> Layout:
    """The fastest layout that this GPU has room for. One that `learns` has a backward pass."""
    room = (gpu().facts.shared_bytes - _SPARE_BYTES) // 4
    if any(layer.units > _NARROW for layer in shape.hidden):
        warps = 2 * THREADS // WARP
    layout = _laid_out(shape, arithmetic, rows, learns, warps, copied=True)
    if layout.shared_floats <= room // 2:  # which leaves room for a second block
        return layout
    layout = _laid_out(shape, arithmetic, rows, learns, max(warps, THREADS // WARP), copied=False)
    return layout._replace(values_are_shared=layout.value_floats <= room)


def _laid_out(
    shape: Shape, arithmetic: Arithmetic, rows: int, learns: bool, warps: int, copied: bool
) -> Layout:
    widths = [shape.inputs, *(layer.units for layer in shape.hidden), shape.outputs]
    depth = len(shape.hidden)
    # Whatever is the rows of a gradient is padded further.
    paddings = [TILE_COLUMNS if depth else TILE_ROWS] + [TILE_ROWS] * depth + [TILE_COLUMNS]
    sizes = list(map(padded, widths, paddings))
    sides = list(itertools.pairwise(sizes))
    copies = [outputs * (stride(inputs) + 1) if copied else 0 for inputs, outputs in sides]
    values = list(itertools.accumulate((rows * stride(x) for x in sizes), initial=sum(copies)))
    log_stds = shape.head.means
    last_stride = stride(sizes[-1] + log_stds + MEASURES)

    layers = []
    parameters = 0
    for index, (inputs, outputs) in enumerate(itertools.pairwise(widths)):
        is_last = index == depth
        padded_inputs, padded_outputs = sides[index]
        weights = sum(copies[:index]) if copied else parameters
        weight_stride = stride(padded_inputs) if copied else inputs
        layers.append(
            Layer(
                inputs=inputs,
                outputs=outputs,
                padded_inputs=padded_inputs,
                padded_outputs=padded_outputs,
                is_last=is_last,
                parameters=parameters,
                weights=weights,
                weight_stride=weight_stride,
                biases=weights + (padded_outputs if copied else outputs) * weight_stride,
                below=values[index],
                above=values[index + 1],
                deltas=values[-1] if is_last else values[index + 1],
                delta_stride=last_stride if is_last else stride(padded_outputs),
            )
        )
        parameters += outputs * (inputs + 1)
    return Layout(
        shape=shape,
        arithmetic=arithmetic,
        rows=rows,
        warps=warps,
        layers=tuple(layers),
        parameters=parameters + log_stds,
        copied_floats=sum(copies),
        value_floats=values[-1] - values[0] + (rows * last_stride if learns else 0),
        values_are_shared=True,
        gradient_patches=tuple(patches_of(*x.gradient_shape, warps) for x in layers if learns),
    )
