"""Entry points: a function and all that it calls, as one disk-cached piece of machine code."""

import collections
from collections.abc import Callable
from types import FunctionType
from typing import Any

import numba
from numba.core import codegen, compiler

from simulator.compiler.digest import code_digest
from simulator.compiler.diskcache import DiskCache

_MARK = "_entry_"


class _SealedLibrary(codegen.JITCodeLibrary):
    """Exports only the entry point.

    LLVM then optimises across the helpers and drops unused ones, and two versions of one helper
    can be loaded side by side.
    """

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            exported = _MARK in function.name or function.name.startswith("NRT_")
            if not function.is_declaration and not exported:
                function.linkage = "internal"
        self._run_passes()

    def _run_passes(self) -> None:
        super()._optimize_final_module()

    def serialize_using_object_code(self) -> Any:
        # The bitcode serves only to list the symbols, and parsing all of it slows start-up.
        name, kind, (object_code, _) = super().serialize_using_object_code()
        exported = [f.name for f in self.get_defined_functions() if _MARK in f.name]
        stubs = "\n".join(f'define void @"{symbol}"() {{ ret void }}' for symbol in exported)
        return name, kind, (object_code, codegen.ll.parse_assembly(stubs).as_bitcode())


class _UncountedLibrary(_SealedLibrary):
    """For code that counts no references. numba's two early rounds of passes only prune those."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._modules: collections.deque[Any] = collections.deque()

    def add_llvm_module(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout
        self._modules.append(module)

    def finalize(self) -> None:
        modules = self._modules
        while len(modules) > 1:  # in pairs, as a link takes time for the size of both its modules
            merged = modules.popleft()
            merged.link_in(modules.popleft())
            modules.append(merged)
        self._final_module.link_in(modules.pop())
        super().finalize()

    def _run_passes(self) -> None:
        passes, builder = self._codegen._module_pass_manager()
        passes.run(self._final_module, builder)


class _SealingCompiler(compiler.Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        kind = _SealedLibrary if self.state.flags.nrt else _UncountedLibrary
        self.state.library = kind(self.state.targetctx.codegen(), "archsim")
        self.state.library.enable_object_caching()


def entry_point(function: Any, options: dict[str, Any]) -> Any:
    """A numba dispatcher for the function as its code and constants stand now."""
    digest = code_digest(function, sorted(options.items()))
    renamed = FunctionType(
        function.__code__, function.__globals__, None, function.__defaults__, function.__closure__
    )
    renamed.__qualname__ = f"{function.__name__}{_MARK}{digest[:16]}"
    dispatcher = numba.njit(pipeline_class=_SealingCompiler, no_cfunc_wrapper=True, **options)(
        renamed
    )
    dispatcher._cache = DiskCache(f"{function.__module__}.{function.__name__}", digest)
    return dispatcher


def cached(function: Callable[..., Any], **options: Any) -> Callable[..., Any]:
    """`numba.njit(**options)` with a disk cache that notices an edit to any helper.

    Call it once the helpers exist, and call the result from Python only. Unlike `compiled`, the
    function may allocate and needs no annotations.
    """
    dispatcher: Callable[..., Any] = entry_point(getattr(function, "py_func", function), options)
    return dispatcher
