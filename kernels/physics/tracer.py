"""Compiling plain arithmetic into SIMD code that works on several simulations at once.

A traced function runs once, in Python. Each `Number` stands for one float64 in every lane, and
arithmetic on it is written down instead of done. Python's own loops unroll and its floats fold
away, so the code that comes out is specialised to one model. What must be decided at run time
uses `where`, `if_any`, `repeat` and `Variable`.

No operation mixes lanes, and multiply-adds are fused here rather than at LLVM's discretion. So a
simulation's bits depend neither on the number of lanes nor on what is in the others.
"""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Generic, NamedTuple, TypeVar

from llvmlite import binding, ir
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from pgterm.kernels.arrays import leaves, map_leaves
from pgterm.kernels.compiler import cache, cpu, sharing

T = TypeVar("T")
Real = Any  # a Number, or a float that is the same in every lane

_INDEX = ir.IntType(32)


class _Trace(NamedTuple):
    builder: Any
    lanes: int  # or 0 for plain numbers, as a GPU's compiler lacks vectors, `fneg` and `fabs`

    @property
    def vector(self) -> Any:
        return ir.VectorType(ir.DoubleType(), self.lanes) if self.lanes else ir.DoubleType()


_trace: ContextVar[_Trace] = ContextVar("trace")


def _llvm(x: Real) -> Any:
    if isinstance(x, Number):
        return x.llvm
    trace = _trace.get()
    return trace.vector([float(x)] * trace.lanes if trace.lanes else float(x))


def _emit(operation: str, *operands: Real) -> Any:
    return getattr(_trace.get().builder, operation)(*map(_llvm, operands))


def _intrinsic(name: str, *operands: Real) -> "Number":
    trace = _trace.get()
    kind = ir.FunctionType(trace.vector, [trace.vector] * len(operands))
    full_name = f"llvm.{name}.v{trace.lanes}f64" if trace.lanes else f"llvm.{name}.f64"
    function = cgutils.get_or_insert_function(trace.builder.module, kind, full_name)
    return Number(trace.builder.call(function, [_llvm(x) for x in operands]))


class Mask:
    """A true or false in each lane."""

    def __init__(self, llvm: Any) -> None:
        self.llvm = llvm

    def __and__(self, other: "Mask") -> "Mask":
        return Mask(_trace.get().builder.and_(self.llvm, other.llvm))

    def __or__(self, other: "Mask") -> "Mask":
        return Mask(_trace.get().builder.or_(self.llvm, other.llvm))

    def _in_any_lane(self) -> Any:
        builder, lanes = _trace.get()
        if not lanes:
            return self.llvm
        bits = ir.IntType(lanes)
        return builder.icmp_unsigned("!=", builder.bitcast(self.llvm, bits), bits(0))


class Number:
    """A float64 in each lane. A product remembers its factors, so that a sum can fuse with it."""

    __array_ufunc__ = None  # or a NumPy scalar on the left would not defer to it

    def __init__(self, llvm: Any, factors: tuple[Real, Real] | None = None) -> None:
        self.llvm, self.factors = llvm, factors

    def __add__(self, other: Real) -> "Number":
        if isinstance(other, Number) and other.factors:
            return _intrinsic("fmuladd", *other.factors, self)
        if not isinstance(other, Number) and other == 0:
            return self
        if self.factors:
            return _intrinsic("fmuladd", *self.factors, other)
        return Number(_emit("fadd", self, other))

    def __mul__(self, other: Real) -> Real:
        if not isinstance(other, Number):
            if other == 0:
                return 0.0
            if other == 1:
                return self
            if other == -1:
                return -self
        return Number(_emit("fmul", self, other), (self, other))

    def __neg__(self) -> "Number":
        negated = _emit("fneg", self) if _trace.get().lanes else _emit("fsub", -0.0, self)
        factors = (self.factors[0], -self.factors[1]) if self.factors else None
        return Number(negated, factors)

    def __sub__(self, other: Real) -> Real:
        return self + -other

    def __rsub__(self, other: Real) -> Real:
        return -self + other

    def __truediv__(self, other: Real) -> Real:
        return Number(_emit("fdiv", self, other)) if isinstance(other, Number) else 1 / other * self

    def __rtruediv__(self, other: Real) -> "Number":
        return Number(_emit("fdiv", other, self))

    def __abs__(self) -> "Number":
        return _intrinsic("fabs", self) if _trace.get().lanes else where(self < 0, -self, self)

    def __lt__(self, other: Real) -> Mask:
        return Mask(_trace.get().builder.fcmp_ordered("<", self.llvm, _llvm(other)))

    def __gt__(self, other: Real) -> Mask:
        return Mask(_trace.get().builder.fcmp_ordered(">", self.llvm, _llvm(other)))

    __radd__, __rmul__ = __add__, __mul__


def where(mask: Mask, chosen: Real, otherwise: Real) -> Number:
    """In each lane, one number or the other."""
    return Number(_trace.get().builder.select(mask.llvm, _llvm(chosen), _llvm(otherwise)))


def clip(x: Number, low: float, high: float) -> Number:
    x = where(x < low, low, x)
    return where(x > high, high, x)


def sqrt(x: Number) -> Number:
    return _intrinsic("sqrt", x)


def nearest_integer(x: Number) -> Number:
    """For |x| < 2⁵¹. A float64 as large as 1.5 × 2⁵² has no fraction, so the sum is rounded."""
    shift = 1.5 * 2.0**52
    return Number(_emit("fsub", Number(_emit("fadd", x, shift)), shift))


class Variable(Generic[T]):
    """Numbers, in any nest of lists and tuples, that outlast an `if_any` or a turn of `repeat`."""

    def __init__(self, first: T) -> None:
        trace = _trace.get()
        self._slots = map_leaves(lambda _: cgutils.alloca_once(trace.builder, trace.vector), first)
        self.value = first

    @property
    def value(self) -> T:
        load = _trace.get().builder.load
        return map_leaves(lambda slot: Number(load(slot)), self._slots)  # type: ignore[no-any-return]

    @value.setter
    def value(self, new: T) -> None:
        for slot, number in zip(leaves(self._slots), leaves(new), strict=True):
            _trace.get().builder.store(_llvm(number), slot)


@contextlib.contextmanager
def if_any(mask: Mask) -> Iterator[None]:
    """Skip the block unless some lane needs it. It must be harmless to the other lanes."""
    with _trace.get().builder.if_then(mask._in_any_lane()):
        yield


class Loop(NamedTuple):
    """A loop that runs at run time."""

    turn: Number  # 0, 1, 2, ...
    go_on_if_any: Callable[[Mask], None]  # otherwise it leaves the loop at this point


@contextlib.contextmanager
def repeat(times: int) -> Iterator[Loop]:
    """Run the block that many times, without unrolling it."""
    builder = _trace.get().builder
    turn = Variable[Real](0.0)
    start, end = builder.append_basic_block(), builder.append_basic_block()

    def go_on_if_any(mask: Mask) -> None:
        rest = builder.append_basic_block()
        builder.cbranch(mask._in_any_lane(), rest, end)
        builder.position_at_end(rest)

    builder.branch(start)
    builder.position_at_end(start)
    yield Loop(turn.value, go_on_if_any)
    turn.value += 1
    builder.cbranch((turn.value < times)._in_any_lane(), start, end)
    builder.position_at_end(end)


Traced = Callable[[list[Number]], list[Real]]


def _define(module: Any, function: Traced, size: int, lanes: int) -> None:
    """`void lanes_N(double *row, ...)`, which puts each row through the function."""
    kind = ir.FunctionType(ir.VoidType(), [ir.DoubleType().as_pointer()] * lanes)
    defined = ir.Function(module, kind, f"lanes_{lanes}")
    defined.attributes.add("nounwind")
    builder = ir.IRBuilder(defined.append_basic_block())
    trace = _Trace(builder, lanes)
    _trace.set(trace)

    def places(column: int) -> Iterator[tuple[Any, Any]]:
        for lane, row in enumerate(defined.args):
            yield _INDEX(lane), builder.gep(row, [_INDEX(column)])

    def gathered(column: int) -> Number:
        vector = trace.vector(None)
        for lane, place in places(column):
            vector = builder.insert_element(vector, builder.load(place), lane)
        return Number(vector)

    results = function([gathered(column) for column in range(size)])
    for column, number in enumerate(results):
        for lane, place in places(column):
            builder.store(builder.extract_element(_llvm(number), lane), place)
    builder.ret_void()


def emit_scalar(builder: Any, function: Traced, size: int, row: Any) -> None:
    """Write, in another compiler's function, code that puts one row through this function."""
    _trace.set(_Trace(builder, 0))
    places = [builder.gep(row, [_INDEX(column)]) for column in range(size)]
    results = function([Number(builder.load(place)) for place in places])
    for number, place in zip(results, places, strict=True):
        builder.store(_llvm(number), place)


def _machine() -> Any:
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(cpu.NAME, cpu.FEATURES, opt=2, jit=True)


def _machine_code(function: Traced, size: int, widths: tuple[int, ...]) -> bytes:
    source = ir.Module()
    machine = _machine()
    source.triple, source.data_layout = machine.triple, str(machine.target_data)
    for lanes in widths:
        _define(source, function, size, lanes)
    module = binding.parse_assembly(str(source))
    passes = binding.create_new_module_pass_manager()
    passes.add_sroa_pass()  # turns Variables into registers
    passes.add_instruction_combine_pass()
    passes.add_aggressive_dce_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    return bytes(machine.emit_object(module))


_loaded: dict[str, Any] = {}  # engines, which own the code


def compiled(function: Traced, size: int, widths: tuple[int, ...], identity: str) -> list[int]:
    """The address of the function's code for each number of lanes. It is cached on disk.

    It takes a pointer to a row of `size` doubles for each lane, and rewrites the rows. Two lanes
    may share a row. `identity` must tell apart any functions that would trace differently.
    """
    name = cache.name_for("physics", (identity, size, widths))
    with global_compiler_lock:
        if name not in _loaded:
            code = sharing.obtain(name, lambda: _machine_code(function, size, widths))
            engine = binding.create_mcjit_compiler(binding.parse_assembly(""), _machine())
            engine.add_object_file(binding.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _loaded[name] = engine
        return [_loaded[name].get_function_address(f"lanes_{lanes}") for lanes in widths]
