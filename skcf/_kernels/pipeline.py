"""Numba's compiler, less the work that kernels do not need.

Numba optimizes each function three times and makes machine code for it, then does so again in
every caller. Steps are only ever linked into kernels, so once in the kernel is enough. If Numba
renames the methods that are replaced here, compiling is only slower.
"""

import gc
from typing import Any

from numba.core import codegen, compiler

# Passes for what kernels must do without: closures, `with`, array expressions, `literal_unroll`.
_UNUSED = {
    *("InlineClosureLikes", "MakeFunctionToJitFunction", "WithLifting", "LiteralUnroll"),
    *("NopythonRewrites", "LiteralPropagationSubPipelinePass", "FindLiterallyCalls"),
}


class _KernelLibrary(codegen.JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._final_module.data_layout


class _StepLibrary(_KernelLibrary):
    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        linkages = {self._shared_module: "linkonce_odr", self._final_module: "available_externally"}
        for module, linkage in linkages.items():  # The second gets no machine code.
            for function in module.functions:
                if not function.is_declaration:
                    function.linkage = linkage


class Pipeline(compiler.Compiler):
    def compile_extra(self, function: Any) -> Any:
        """With garbage collection paused, as it would scan Numba's many objects over and over."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            return super().compile_extra(function)
        finally:
            if was_enabled:
                gc.enable()

    def define_pipelines(self) -> Any:
        state = self.state
        kind = _StepLibrary if state.flags.no_cpython_wrapper else _KernelLibrary
        state.library = kind(state.targetctx.codegen(), state.func_id.func_qualname)
        state.library.enable_object_caching()
        (manager,) = super().define_pipelines()
        manager.passes = [entry for entry in manager.passes if entry[0].__name__ not in _UNUSED]
        manager.finalize()
        return [manager]
