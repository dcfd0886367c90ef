"""Compiling helpers only as far as their callers need.

Numba optimises every function and generates its machine code, then does both again inside each
caller, all the way up. A helper is never called from Python, so here it stays as LLVM IR until a
kernel links it in. That halves the first compile.
"""

from types import SimpleNamespace
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.compiler_machinery import register_pass
from numba.core.registry import CPUDispatcher
from numba.core.typed_passes import NopythonTypeInference


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True

    @property
    def codegen(self) -> Any:
        """Numba would store the helper's Python globals in its machine code, and it has none."""
        return SimpleNamespace(set_env=lambda *_: None) if self._finalized else self._codegen


@register_pass(mutates_CFG=True, analysis_only=False)
class _ViewsMayBeReturned(NopythonTypeInference):  # type: ignore[misc]
    """Without its runtime, Numba returns no array, lest it leak. A helper's is always a view."""

    _name = "inference_with_views"

    def run_pass(self, state: Any) -> Any:
        context = state.targetctx
        state.targetctx = context.subtarget(enable_nrt=True)
        try:
            return super().run_pass(state)
        finally:
            state.targetctx = context


class HelperCompiler(Compiler):  # type: ignore[misc]
    """The compiler for helpers, which keeps them as LLVM IR until a kernel needs them."""

    def define_pipelines(self) -> Any:
        state = self.state
        state.library = _LinkOnlyLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
        (pipeline,) = super().define_pipelines()
        pipeline.passes = [
            (_ViewsMayBeReturned if step is NopythonTypeInference else step, about)
            for step, about in pipeline.passes
        ]
        pipeline.finalize()
        return [pipeline]


class Kernel(CPUDispatcher):  # type: ignore[misc]
    """To Python it is a compiled function. To other kernels it is the helper of the same source."""

    @property
    def _numba_type_(self) -> Any:
        return self.typingctx.resolve_value_type(self.py_func)
