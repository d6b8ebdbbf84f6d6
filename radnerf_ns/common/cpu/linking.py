"""Compiles the parts of a kernel only as far as LLVM's IR, so that the kernel optimises and assembles them once.

Left to itself, numba does both for every function together with all that it calls, so once for each level of calls.
"""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import binding
from numba._dynfunc import make_function
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

_NO_ADDRESS = 0


class _PartLibrary(JITCodeLibrary):
    """Holds one function's IR, and links what that calls only for a caller that becomes machine code."""

    def finalize(self) -> None:
        self._finalized = True

    def _get_module_for_linking(self) -> Any:
        module, linked = self._final_module.clone(), [self]
        exported = {function.name for function in module.functions if not function.is_declaration}
        for library in linked:
            if isinstance(library, _PartLibrary):
                linked += [called for called in dict.fromkeys(library._linking_libraries) if called not in linked]
        for library in linked[1:]:
            is_part = isinstance(library, _PartLibrary)
            module.link_in(library._final_module if is_part else library._get_module_for_linking(), preserve=True)
        # Internal, or a part could be taken for another of its name in a kernel that an earlier process cached.
        for function in module.functions:
            if not function.is_declaration and function.linkage == binding.Linkage.external:
                function.linkage = "linkonce_odr" if function.name in exported else "internal"
        return module


class _OutlinedLibrary(_PartLibrary):
    def add_ir_module(self, ir_module: Any) -> None:
        for function in ir_module.functions:
            if not function.is_declaration:
                function.attributes.add("noinline")
        super().add_ir_module(ir_module)


class PartCompiler(Compiler):
    """For numba's `pipeline_class`. Only compiled code can call what it makes."""

    _library_class = _PartLibrary

    def compile_extra(self, func: Any) -> Any:
        self.state.flags.no_compile = True
        self.state.library = self._library_class(self.state.targetctx.codegen(), func.__qualname__)
        result = super().compile_extra(func)
        # Callers look a function up by its entry point, and without machine code numba makes none.
        module = result.fndesc.lookup_module()
        entry_point = make_function(module, func.__name__, "", _NO_ADDRESS, result.environment, ())
        result.target_context.insert_user_function(entry_point, result.fndesc, [result.library])
        return result._replace(entry_point=entry_point)


class OutlinedCompiler(PartCompiler):
    """For a part that is never copied into its callers."""

    _library_class = _OutlinedLibrary


class BodyCompiler(PartCompiler):
    """For a kernel's outermost part. Its arrays are taken not to overlap, so that loads can move out of loops."""

    def compile_extra(self, func: Any) -> Any:
        self.state.flags.noalias = True
        with _garbage_collection_paused():
            return super().compile_extra(func)


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """The compiler makes so many objects that the collector keeps walking all of torch's, for a tenth of the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
