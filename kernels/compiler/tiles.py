"""Tiles: small blocks of a matrix that live in vector registers.

LLVM will not keep a block of sums in registers for plain loops, so these few operations say it
outright. Nothing here checks bounds, and columns are always padded to whole vectors.
"""

import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import models, overload, register_model

from pgterm.kernels.arrays import Floats, Ints
from pgterm.kernels.compiler.cpu import VECTOR
from pgterm.kernels.compiler.jit import INLINE_OVERLOAD, element_address, instruction

_LANE = ir.IntType(32)


class Gathered(NamedTuple):
    """A matrix that is read in place: its element [i, k] is numbers[rows[i] + columns[k]]."""

    numbers: Floats
    rows: Ints
    columns: Ints


@instruction
def matrix(_: Any, numbers: Any, start: Any, rows: Any, columns: Any) -> Any:
    """numbers[start:], viewed as a matrix. Numba's `reshape` would cost a call, and checks."""
    kind = types.Array(types.float32, 2, "C")

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        view = context.make_array(kind)(context, builder)
        size = args[3].type(4)
        first = element_address(context, builder, numbers, args[0], args[1])
        strides = [builder.mul(args[3], size), size]
        context.populate_array(
            view, data=first, shape=args[2:], strides=strides, itemsize=size, meminfo=None
        )
        return view._getvalue()

    return kind(numbers, types.intp, types.intp, types.intp), emit


class Tile(types.Type):  # type: ignore[misc]
    """Numba's type for a block of sums that stays in vector registers."""

    def __init__(self, rows: int, vectors: int) -> None:
        self.rows = rows
        self.columns = vectors * VECTOR
        self.row_type = ir.VectorType(ir.FloatType(), self.columns)
        super().__init__(f"Tile({rows}x{self.columns})")


@register_model(Tile)
class _TileModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, tile: Tile) -> None:
        super().__init__(manager, tile, ir.ArrayType(tile.row_type, tile.rows))


def _rows(builder: Any, tile: Tile, first: Any) -> list[Any]:
    return [builder.add(first, first.type(offset)) for offset in range(tile.rows)]


def _load_row(builder: Any, tile: Tile, address: Any) -> Any:
    return builder.load(builder.bitcast(address, tile.row_type.as_pointer()), align=4)


def _shuffle(builder: Any, vector: Any, lanes: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_LANE, len(lanes))(lanes))


def _broadcast(builder: Any, tile: Tile, scalar: Any) -> Any:
    first = builder.insert_element(tile.row_type(None), scalar, _LANE(0))
    return _shuffle(builder, first, [0] * tile.columns)


def _multiply_add(builder: Any, a: Any, b: Any, c: Any) -> Any:
    name = f"llvm.fmuladd.v{c.type.count}f32"
    kind = ir.FunctionType(c.type, [c.type] * 3)
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [a, b, c])


@instruction
def zeros(_: Any, rows: Any, vectors: Any) -> Any:
    """A tile of zeros; both sizes are compile-time constants."""
    tile = Tile(rows.literal_value, vectors.literal_value)
    return tile(rows, vectors), lambda context, *_: context.get_constant_null(tile)


@instruction
def load(_: Any, tile: Tile, matrix: Any, i: Any, j: Any) -> Any:
    """The tile of this shape whose corner is matrix[i, j]. A matrix of one row repeats."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        view = context.make_array(matrix)(context, builder, args[1])
        height = builder.extract_value(view.shape, 0)
        single = builder.icmp_signed("==", height, height.type(1))
        rows = [builder.select(single, row.type(0), row) for row in _rows(builder, tile, args[2])]
        addresses = [element_address(context, builder, matrix, args[1], i, args[3]) for i in rows]
        return cgutils.pack_array(builder, [_load_row(builder, tile, at) for at in addresses])

    return tile(tile, matrix, types.intp, types.intp), emit


@instruction
def store(_: Any, tile: Tile, matrix: Any, i: Any, j: Any) -> Any:
    """Write the tile with its corner at matrix[i, j]."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> None:
        for offset, row in enumerate(_rows(builder, tile, args[2])):
            address = element_address(context, builder, matrix, args[1], row, args[3])
            target = builder.bitcast(address, tile.row_type.as_pointer())
            builder.store(builder.extract_value(args[0], offset), target, align=4)

    return types.none(tile, matrix, types.intp, types.intp), emit


def _element(context: Any, builder: Any, kind: Any, matrix: Any, i: Any, k: Any) -> Any:
    """matrix[i, k], of an array or a `Gathered`."""

    def read(kind: Any, array: Any, *index: Any) -> Any:
        return builder.load(element_address(context, builder, kind, array, *index))

    if isinstance(kind, types.Array):
        return read(kind, matrix, i, k)
    numbers, rows, columns = cgutils.unpack_tuple(builder, matrix)
    row = element_address(context, builder, kind[0], numbers, read(kind[1], rows, i))
    return builder.load(builder.gep(row, [read(kind[2], columns, k)]))


@instruction
def add_outer(_: Any, tile: Tile, a: Any, i: Any, k: Any, right: Tile) -> Any:
    """tile + a[i:i+rows, k] ⊗ right, where `right` is a tile of one row."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        factor = builder.extract_value(args[4], 0)
        sums = cgutils.unpack_tuple(builder, args[0])
        for offset, row in enumerate(_rows(builder, tile, args[2])):
            scalar = _element(context, builder, a, args[1], row, args[3])
            spread = _broadcast(builder, tile, scalar)
            sums[offset] = _multiply_add(builder, spread, factor, sums[offset])
        return cgutils.pack_array(builder, sums)

    return tile(tile, a, types.intp, types.intp, right), emit


@instruction
def row_of(_: Any, tile: Tile, matrix: Any, i: Any, j: Any) -> Any:
    """matrix[i, j:], as a tile of one row that is as wide as `tile`."""
    row = Tile(1, tile.columns // VECTOR)

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        address = element_address(context, builder, matrix, *args[1:])
        return cgutils.pack_array(builder, [_load_row(builder, row, address)])

    return row(tile, matrix, types.intp, types.intp), emit


@instruction
def add_product(_: Any, tile: Tile, a: Tile, b: Tile) -> Any:
    """tile + a * b, element by element."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        rows = zip(*(cgutils.unpack_tuple(builder, value) for value in args), strict=True)
        return cgutils.pack_array(builder, [_multiply_add(builder, x, y, c) for c, x, y in rows])

    return tile(tile, a, b), emit


@instruction
def total(_: Any, tile: Tile) -> Any:
    """The sum of a tile's elements, by halves, in an order that no CPU changes."""

    def emit(context: Any, builder: Any, _: Any, args: Any) -> Any:
        partial, *others = cgutils.unpack_tuple(builder, args[0])
        for row in others:
            partial = builder.fadd(partial, row)
        while half := partial.type.count // 2:
            low = _shuffle(builder, partial, list(range(half)))
            high = _shuffle(builder, partial, list(range(half, 2 * half)))
            partial = builder.fadd(low, high)
        return builder.extract_element(partial, _LANE(0))

    return types.float32(tile), emit


def _elementwise(operation: Callable[[Any, Any, Any], Any]) -> Any:
    """An instruction on two tiles of one row, of which either may be a float32 instead."""

    def define(_: Any, left: Any, right: Any) -> Any:
        tile = left if isinstance(left, Tile) else right

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            rows = []
            for kind, value in zip(signature.args, args, strict=True):
                if kind == tile:
                    rows.append(builder.extract_value(value, 0))
                else:
                    rows.append(_broadcast(builder, tile, value))
            return cgutils.pack_array(builder, [operation(builder, *rows)])

        return tile(left, right), emit

    return instruction(define)


def _define_operator(function: Any, name: str) -> None:
    """Make an operator work on rows, so that a float32 formula gives the same bits there."""
    apply = _elementwise(lambda builder, a, b: getattr(builder, name)(a, b, flags=["contract"]))

    def source(a: Any, b: Any) -> Any:
        return (lambda a, b: apply(a, b)) if Tile in (type(a), type(b)) else None

    overload(function, strict=False, jit_options=INLINE_OVERLOAD)(source)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")
at_least = _elementwise(lambda b, x, low: b.select(b.fcmp_ordered(">", low, x), low, x))
at_most = _elementwise(lambda b, x, high: b.select(b.fcmp_ordered("<", high, x), high, x))
