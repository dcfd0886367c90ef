"""From Python functions to one kernel's machine code, with no work done twice.

Numba optimises every function and generates its machine code, then does both again inside each
caller, all the way up. Here each function stays as LLVM IR until a kernel links in all that it
calls, and that is optimised once.
"""

import contextlib
import gc
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from llvmlite import binding
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.typed_passes import IRLegalization, NopythonRewrites, NopythonTypeInference
from numba.core.untyped_passes import InlineClosureLikes

_OBJECTS_BETWEEN_COLLECTIONS = 200_000


class Library(JITCodeLibrary):  # type: ignore[misc]
    """One function's LLVM IR, and the libraries of those that it calls."""

    def __init__(self, codegen: Any, name: str) -> None:
        super().__init__(codegen, name)
        self.called_apart: list[Any] = []  # the jobs of the `@apart` functions that it calls

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def finalize(self) -> None:
        self._finalized = True

    def get_pointer_to_function(self, name: str) -> int:
        """It has no machine code, and Numba is content with a null pointer."""
        self.finalize()
        return 0

    @property
    def codegen(self) -> Any:
        """Once finalized, stop Numba storing globals in the machine code, as there is none."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen

    def reached(self) -> list[Any]:
        """This library, and each that it calls by any route."""
        found = [self]
        for library in found:
            found += [x for x in dict.fromkeys(library._linking_libraries) if x not in found]
        return found

    def _linked(self) -> Any:
        module = self._final_module.clone()
        for library in self.reached()[1:]:
            module.link_in(_mergeable(library._final_module))
        return module

    def _get_module_for_linking(self) -> Any:
        """Numba asks for this when a user's compiled function calls one of ours."""
        return _mergeable(self._linked())

    def machine_code(self, exported: set[str]) -> bytes:
        """An object file, in which only the `exported` symbols can be seen."""
        module = self._linked()
        for symbol in (*module.functions, *module.global_variables):
            if not (symbol.is_declaration or symbol.name in exported):
                symbol.linkage = "internal"
        # The hot loops are unrolled by hand. Unrolling the rest doubles the time, for slower code.
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = tuning.loop_interleaving = tuning.slp_vectorization = False
        builder = binding.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(module, builder)
        return bytes(self._codegen._tm.emit_object(module))


def _mergeable(module: Any) -> Any:
    """A copy that can be linked into a module which already has some of its functions."""
    copy = module.clone()
    for function in copy.functions:
        if not function.is_declaration and function.linkage == binding.Linkage.external:
            function.linkage = "weak_odr"
    return copy


@contextlib.contextmanager
def linking_lazily(context: Any) -> Iterator[None]:
    """Give every function that is compiled meanwhile a `Library`, even Numba's own."""
    context.refresh()  # Numba's runtime must have its machine code
    codegen = context.codegen()
    thresholds = gc.get_threshold()
    codegen._library_class = Library
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)  # or collecting takes a tenth of the time
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
        del codegen._library_class


@register_pass(mutates_CFG=True, analysis_only=False)
class _ViewsMayBeReturned(NopythonTypeInference):  # type: ignore[misc]
    """Lets a helper return a view. Without its runtime, Numba refuses to return any array."""

    _name = "inference_with_views"

    def run_pass(self, state: Any) -> Any:
        context = state.targetctx
        state.targetctx = context.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = context


# Kernels have no closures, array expressions or counted references, which these passes are for.
_NEEDLESS = InlineClosureLikes, NopythonRewrites, IRLegalization


class LazyCompiler(Compiler):  # type: ignore[misc]
    """Compiles a function as far as a `Library`, whoever calls it first."""

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = Library(state.targetctx.codegen(), state.func_id.func_qualname)
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_ViewsMayBeReturned if step is NopythonTypeInference else step, about)
            for step, about in pipeline.passes
            if step not in _NEEDLESS
        ]
        pipeline.finalize()
        return [pipeline]
