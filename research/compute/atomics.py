"""Counters that kernels on several threads may share. Each is an entry of a flat int64 array.

What a thread wrote before it changed a counter is there for any thread that has seen the change.
"""

from typing import Any

from numba import types
from numba.extending import intrinsic

_ALIGNMENT = 8


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    counters = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.gep(counters.data, [arguments[1]])


@intrinsic
def atomic_load(_typing: Any, counters: Any, index: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load_atomic(_address(context, builder, signature, arguments), "acquire", _ALIGNMENT)

    return types.int64(counters, types.int64), emit


@intrinsic
def atomic_add(_typing: Any, counters: Any, index: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.atomic_rmw("add", _address(context, builder, signature, arguments), arguments[2], "acq_rel")

    return types.void(counters, types.int64, types.int64), emit


@intrinsic
def compare_and_swap(_typing: Any, counters: Any, index: Any, expected: Any, new: Any) -> Any:
    """Sets a counter to `new` if it is still as `expected`, and returns whether it was."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        outcome = builder.cmpxchg(address, *arguments[2:], "acq_rel", "acquire")
        return builder.extract_value(outcome, 1)

    return types.boolean(counters, types.int64, types.int64, types.int64), emit
