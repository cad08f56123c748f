"""Compiles the project's Numba kernels, and caches them safely."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from pickle import UnpicklingError
from types import FunctionType
from typing import Any, TypeVar

from numba import config, njit, types
from numba.core import cgutils
from numba.core.caching import FunctionCache
from numba.extending import intrinsic, is_jitted

from research.core.errors import RunError
from research.system.spare_cache import spare_cache

Function = TypeVar("Function", bound=Callable[..., Any])
# Sums may be added in any order, which lets them be vectorised.
_LEAN = {"_nrt": False, "no_cfunc_wrapper": True, "forceinline": False, "fastmath": {"reassoc", "contract"}}
_IMPORT = re.compile(r"^from (research\S*) import (\([^)]*\)|.*)", re.MULTILINE)


def is_ours(function: Callable[..., Any]) -> bool:
    """Whether a function or a class is this package's, and not a user's."""
    return function.__module__.startswith("research.")


@cache
def _source(module: str) -> bytes:
    """The source of one of this package's modules. It is empty for a name that is no module."""
    path = Path(__file__).parents[2].joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    return next((file.read_bytes() for file in files if file.is_file()), b"")


@cache
def _imports(module: str) -> set[str]:
    found = set()
    for package, names in _IMPORT.findall(_source(module).decode()):
        found |= {package, *(f"{package}.{name}" for name in re.findall(r"\b[a-z_]+\b", names))}
    return found


@cache
def _fingerprint(*modules: str) -> str:
    """A hash of the kernels in these modules and in all that they import."""
    reached: set[str] = set()
    frontier = set(modules)
    while frontier:
        reached |= frontier
        frontier = {name for module in frontier for name in _imports(module)} - reached
    sources = map(_source, sorted(reached))
    with_kernels = (source for source in sources if b"kernel\ndef " in source or b"@intrinsic" in source)
    return hashlib.sha256(b"".join(with_kernels)).hexdigest()[:8]


class _Cache(FunctionCache):
    """Numba's cache. It replaces a damaged file, and names a folder that cannot be written."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            return super().load_overload(signature, context)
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


def _compile(function: Function, cached: bool, *callees: Callable[..., Any], **options: Any) -> Function:
    # Numba's cache misses edits to a callee in another file. Its files are named after the function,
    # so a name that follows the callees' sources never meets stale code. Other people's sources are not
    # followed, and so are not cached. Their indices are checked, which turns a crash into an error.
    if cached:
        function.__qualname__ += f"_{_fingerprint(*(part.__module__ for part in (function, *callees)))}"
    jit = njit(nogil=True, error_model="numpy", boundscheck=not cached, **({"forceinline": True} | options))
    compiled = jit(function)
    if cached and is_jitted(compiled):
        _enable_caching(compiled)
    return compiled


def _enable_caching(compiled: Any) -> None:
    """Numba looks beside the source and in the home folder. With no place at all, each process compiles."""
    try:
        compiled._cache = _Cache(compiled.py_func)
    except RuntimeError:
        if (folder := spare_cache()) is not None:
            vars(config)["CACHE_DIR"] = str(folder / "numba")
            with suppress(RuntimeError):
                compiled._cache = _Cache(compiled.py_func)


def kernel(function: Function) -> Function:
    """Compiles `function` with Numba on first use. It runs without the GIL."""
    return _compile(function, cached=is_ours(function))


def large_kernel(function: Function) -> Function:
    """A kernel of ours that is too large to be copied into each kernel that calls it."""
    return _compile(function, cached=True, forceinline=False, no_cfunc_wrapper=True)


def lean_kernel(function: Function) -> Function:
    """A kernel of ours that makes no array. It counts no references, and so compiles several times faster."""
    return _compile(function, cached=True, **_LEAN)


def view_kernel(function: Function) -> Function:
    """An inner kernel that returns a part of an array, which Numba allows only in the caller's own code."""
    return njit(inline="always")(function)


def inner_kernel(function: Function) -> Function:
    """A lean kernel that only kernels call. It is cached as a part of those."""
    return njit(error_model="numpy", no_cpython_wrapper=True, **_LEAN)(function)


def inlined_kernel(function: Function) -> Function:
    """An inner kernel that is too short to be worth a call."""
    return njit(error_model="numpy", no_cpython_wrapper=True, **(_LEAN | {"forceinline": True}))(function)


@cache
def specialise(template: Function, name: str, callee: Callable[..., Any]) -> Function:
    """Compiles `template` with its global `name` bound to the kernel `callee`.

    Passing a kernel as an argument instead costs 40 to 100 microseconds a call, and cannot be inlined.
    """
    copy: Any = FunctionType(template.__code__, {**template.__globals__, name: callee})
    copy.__qualname__ += f"_{callee.__module__}.{callee.__name__}"
    return _compile(copy, is_ours(callee), callee)


# For runs of a few bytes, C's two routines are three times as fast as Numba's loops and slice assignments.
# They take flat uint8 arrays and 64-bit integers, and check no bounds.


def _address(context: Any, builder: Any, array_type: Any, array: Any, offset: Any) -> Any:
    return builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])


@intrinsic
def fill_bytes(_typing: Any, target: Any, start: Any, value: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        cgutils.memset(
            builder, _address(context, builder, target, *arguments[:2]), arguments[3], arguments[2]
        )

    return types.void(target, types.int64, types.uint8, types.int64), emit


@intrinsic
def copy_bytes(_typing: Any, source: Any, source_start: Any, target: Any, start: Any, length: Any) -> Any:
    def emit(context: Any, builder: Any, _signature: Any, arguments: Any) -> None:
        origin = _address(context, builder, source, *arguments[:2])
        cgutils.raw_memcpy(
            builder, _address(context, builder, target, *arguments[2:4]), origin, arguments[4], 1
        )

    return types.void(source, types.int64, target, types.int64, types.int64), emit
