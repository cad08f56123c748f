"""How built-in kernels are compiled and cached, by Numba's private names. `pyproject.toml` pins its version.

Numba optimises every function and makes machine code for it, and does both again in each caller, into which
it links a copy. A kernel five calls deep is so compiled six times. Here a callee is only translated, and the
kernel that Python calls is optimised once, with all its callees. That halves the time to compile.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pickle import UnpicklingError
from typing import Any

from llvmlite import binding
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from research.core.errors import RunError

# How Numba's symbols begin.
_KERNEL_PREFIX = "_ZN8research"
_ENVIRONMENT_PREFIX = "_ZN08NumbaEnv"


class _Library(JITCodeLibrary):
    """The code of a kernel that Python calls."""

    def _optimize_functions(self, module: Any) -> None:
        """Does as Numba does, but builds no pipeline for the functions that are only declared."""
        module.data_layout = self._codegen._data_layout
        for function in module.functions:
            if not function.is_declaration:
                passes, builder = self._codegen._function_pass_manager()
                passes.run(function, builder)

    def _optimize_final_module(self) -> None:
        """Callees are made private first, so that LLVM may drop their unused arguments and error checks."""
        for function in self._final_module.functions:
            if function.linkage == binding.Linkage.linkonce_odr and function.name.startswith(_KERNEL_PREFIX):
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


class _CalleeLibrary(_Library):
    """The code of a kernel that another calls. It is linked into that one, and never runs by itself."""

    def _optimize_final_module(self) -> None:
        """The caller's optimisation includes it."""

    def _finalize_final_module(self) -> None:
        """Loads only the variable in which Numba stores the function's Python environment."""
        self._finalize_dynamic_globals()
        variables = self._final_module.global_variables
        environments = [
            str(variable) for variable in variables if variable.name.startswith(_ENVIRONMENT_PREFIX)
        ]
        header = str(self._codegen._create_empty_module(self.name))
        self._codegen._add_module(binding.parse_assembly("\n".join([header, *environments])))
        self._finalized = True


class _Compiler(Compiler):
    library_class = _Library

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library_class(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        return super().compile_extra(function)


class _CalleeCompiler(_Compiler):
    library_class = _CalleeLibrary


class _Cache(FunctionCache):
    """Numba's cache. It replaces a damaged file, and names a folder that cannot be written."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        # Numba's method would also load all that it needs to compile, which takes a quarter of a second.
        rtsys.initialize(context)
        try:
            with self._guard_against_spurious_io_errors():
                return self._load_overload(signature, context)
        except (EOFError, UnpicklingError):
            with self._naming_the_folder():
                self.flush()
            return None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with self._naming_the_folder():
            super().save_overload(signature, compiled)

    @contextmanager
    def _naming_the_folder(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RunError(
                f"Compiled code cannot be saved in {self.cache_path}: {error.strerror}. "
                "Make room there, or set NUMBA_CACHE_DIR to another folder."
            ) from None


class CachedKernel(CPUDispatcher):
    """A compiled function that is kept on disk. It must not be recursive."""

    def __init__(self, function: Callable[..., Any], local_types: Any, options: dict[str, Any]) -> None:
        options = options | {"nopython": True, "no_cfunc_wrapper": True}
        super().__init__(function, local_types, options, _Compiler)

    def compile(self, signature: Any) -> Any:
        # Not sooner, since a command that compiles nothing needs no folder.
        try:
            self._cache = _Cache(self.py_func)
        except RuntimeError:
            raise RunError(
                "Compiled code can be saved neither in the installation nor in the home folder. "
                "Set NUMBA_CACHE_DIR to a folder that you can write to."
            ) from None
        return super().compile(signature)

    @property
    def _numba_type_(self) -> Any:
        """What other kernels see in its place."""
        return types.Dispatcher(self._callee)

    @cached_property
    def _callee(self) -> CPUDispatcher:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        return CPUDispatcher(self.py_func, self.locals, options, _CalleeCompiler)
