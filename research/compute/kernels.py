"""The decorators that make a function a Numba kernel, and the names under which kernels are cached."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import FunctionType
from typing import Any, TypeVar, cast

from numba import njit, types
from numba.core import cgutils, event
from numba.extending import intrinsic

from research.compute.numba_private import CachedKernel

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "forceinline": True}
# No references are counted. Sums may be added in any order, which lets them be vectorised.
_LEAN = {"_nrt": False, "fastmath": {"reassoc", "contract"}}
_IMPORT = re.compile(r"^from (research\S*) import (\([^)]*\)|.*)", re.MULTILINE)


def is_ours(function: Callable[..., Any]) -> bool:
    """Whether a function or a class is this package's, and not a user's."""
    return function.__module__.startswith("research.")


def kernel(function: Function) -> Function:
    """Compiles `function` with Numba on first use. It runs without the GIL."""
    return _cached(function) if is_ours(function) else _checked(function)


def lean_kernel(function: Function) -> Function:
    """Makes a built-in kernel that creates no array, and so compiles several times faster."""
    return _cached(function, **_LEAN, forceinline=False)


def inlined_kernel(function: Function) -> Function:
    """Makes a lean kernel that is too short to be worth a call."""
    return _cached(function, **_LEAN)


def view_kernel(function: Function) -> Function:
    """Makes a kernel that is pasted into its callers. Only so can a lean one return part of an array."""
    return njit(inline="always")(function)


@cache
def specialise(template: Function, name: str, callee: Callable[..., Any]) -> Function:
    """Compiles `template` with its global `name` bound to the kernel `callee`.

    Passing a kernel as an argument instead costs 40 to 100 microseconds a call, and cannot be inlined.
    """
    copy: Any = FunctionType(template.__code__, {**template.__globals__, name: callee})
    copy.__qualname__ += f"_{callee.__module__}.{callee.__name__}"
    return _cached(copy, callee) if is_ours(callee) else _checked(copy)


def _cached(function: Function, *callees: Callable[..., Any], **options: Any) -> Function:
    # Numba's cache misses edits to a callee in another file. Its files are named after the function,
    # so a name that follows the callees' sources never meets stale code.
    function.__qualname__ += f"_{_fingerprint(*(part.__module__ for part in (function, *callees)))}"
    return cast(Function, CachedKernel(function, {}, _OPTIONS | {"boundscheck": False} | options))


def _checked(function: Function) -> Function:
    """Compiles a user's code with checks on its indices, which turn a crash into an error.

    It is not cached, since the sources that it depends on are unknown.
    """
    return njit(boundscheck=True, **_OPTIONS)(function)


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


@cache
def _imports(module: str) -> set[str]:
    """The names of this package that a module imports and that may be modules."""
    found = set()
    for package, names in _IMPORT.findall(_source(module).decode()):
        found |= {package, *(f"{package}.{name}" for name in re.findall(r"\b[a-z_]+\b", names))}
    return found


@cache
def _source(module: str) -> bytes:
    """The source of one of this package's modules. It is empty for a name that is no module."""
    path = Path(__file__).parents[2].joinpath(*module.split("."))
    files = (path.with_suffix(".py"), path / "__init__.py")
    # Git may check out with Windows's line ends.
    return next((file.read_bytes().replace(b"\r\n", b"\n") for file in files if file.is_file()), b"")


class _Notice(event.Listener):
    def __init__(self) -> None:
        self._is_shown = False

    def on_start(self, _event: Any) -> None:
        if not self._is_shown:
            print(
                "Compiling kernels, which takes some seconds. The built-in ones are kept for later.",
                flush=True,
            )
        self._is_shown = True

    def on_end(self, _event: Any) -> None:
        """There is nothing to add."""


@contextmanager
def compiling_announced() -> Iterator[None]:
    """Prints a line as soon as the first kernel has to be compiled."""
    with event.install_listener("numba:compile", _Notice()):
        yield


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
