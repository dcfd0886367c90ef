"""Calling compiled code, from Python and from other kernels, and loading it when first called."""

import functools
import importlib
import pickle
from collections.abc import Callable
from typing import Any, NamedTuple, get_type_hints

from llvmlite import binding
from numba import types
from numba.core import cgutils, serialize
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import as_numba_type, lower_builtin

from pgterm.kernels.compiler import cache, sharing
from pgterm.kernels.compiler.linking import LazyCompiler, Library, linking_lazily


class Helper(CPUDispatcher):  # type: ignore[misc]
    """What compiled code calls in place of a Python function.

    `register_jitable` would compile it again for each kind of caller.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=LazyCompiler)
        _helpers.append(self)  # as Numba holds it only weakly
        infer_global(function, types.Dispatcher(self))

    def get_call_template(self, arguments: Any, keywords: Any) -> Any:
        """Type a literal argument as a plain one, or each constant would get its own code."""
        return super().get_call_template([types.unliteral(x) for x in arguments], keywords)


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """A compiled entry point. Another kernel that calls it gets the same source as a helper."""

    returns: Any = None  # the declared return type, or None to infer it

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        super().__init__(function, targetoptions=options, pipeline_class=LazyCompiler)
        _kernels[function.__module__, function.__qualname__] = self

    @property
    def _numba_type_(self) -> Any:
        return self.typingctx.resolve_value_type(self.py_func)

    def __reduce__(self) -> Any:
        return _kernel_named, (self.py_func.__module__, self.py_func.__qualname__)

    def compile(self, arguments: tuple[Any, ...]) -> Any:
        """Numba calls this when it has no code for arguments of these types."""
        with global_compiler_lock:
            if arguments not in self.overloads:
                self.add_overload(_loaded(Job(self, arguments)))
            return self.overloads[arguments].entry_point


_helpers: list[Helper] = []
_kernels: dict[tuple[str, str], Kernel] = {}


def _kernel_named(module: str, name: str) -> Kernel:
    importlib.import_module(module)
    return _kernels[module, name]


class Job(NamedTuple):
    """A kernel and the types of its arguments, which any process can compile."""

    kernel: Kernel
    arguments: tuple[Any, ...]

    @property
    def name(self) -> str:
        """Names both its file in the cache and its symbol."""
        function = self.kernel.py_func
        label = f"{function.__module__.rpartition('.')[2]}.{function.__name__}"
        return cache.name_for(label, self.arguments)

    def build(self) -> bytes:
        """What `_loaded` needs: the machine code, how to call it, and what it calls."""
        with global_compiler_lock, linking_lazily(self.kernel.targetctx):
            compiled = self.kernel._compiler.compile(self.arguments, self.kernel.returns)
            library, function = compiled.library, compiled.fndesc
            entry = function.llvm_cpython_wrapper_name
            if self.kernel.targetoptions.get("no_cpython_wrapper"):
                entry = function.llvm_func_name
            exported = [entry, function.env_name]
            code = library.machine_code(set(exported))
        function.typemap = function.calltypes = None  # which cannot be pickled
        libraries = [each for each in library.reached() if isinstance(each, Library)]
        callees = {job.name: job for each in libraries for job in each.called_apart}
        description = function, compiled.environment, compiled.signature
        return bytes(serialize.dumps((code, exported, description, list(callees.values()))))


def _loaded(job: Job) -> CompileResult:
    """Load a kernel's code. Code that was just compiled comes this way too, so there is one way."""
    saved = sharing.obtain(job.name, job.build)
    code, exported, (function, environment, signature), callees = pickle.loads(saved)
    for callee in callees:
        _make_callable(callee)
    names = "".join(f'@"{name}" = global i8 0\n' for name in exported)
    library = job.name, "object", (code, binding.parse_assembly(names).as_bitcode())
    context = job.kernel.targetctx
    unused = {"objectmode": False, "lifted": (), "typeann": "", "reload_init": ()}
    return CompileResult._rebuild(
        context, library, function, environment, signature, **unused, referenced_envs=()
    )


@functools.cache
def _make_callable(job: Job) -> CompileResult:
    loaded = _loaded(job)
    address = loaded.library.get_pointer_to_function(loaded.fndesc.llvm_func_name)
    binding.add_symbol(job.name, address)
    return loaded


def call_by_symbol(kernel: Kernel) -> None:
    """Let other kernels call this one by its symbol, without compiling its body into theirs."""
    function = kernel.py_func
    kernel.returns = as_numba_type(get_type_hints(function)["return"])

    class Typing(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, _: Any) -> Any:
            return kernel.returns(*map(types.unliteral, arguments))

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        job = Job(kernel, signature.args)
        convention = context.call_conv
        sharing.request(job)
        context.active_code_library.called_apart.append(job)
        kind = convention.get_function_type(kernel.returns, job.arguments)
        callee = cgutils.get_or_insert_function(builder.module, kind, job.name)
        status, result = convention.call_function(
            builder, callee, kernel.returns, job.arguments, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return result

    infer_global(function, types.Function(Typing))
    lower_builtin(function, types.VarArg(types.Any))(emit)
