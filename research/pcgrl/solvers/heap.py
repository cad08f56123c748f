"""A min-heap of (priority, node) rows. Its tie order decides what solvers find, and is CPython's."""

from research.kernels import kernel
from research.rows import Array


@kernel
def push(heap: Array, hole: int, priority: int, node: int) -> None:
    """Lifts a row from `hole`, which for a new one is the number of rows so far."""
    while hole > 0:
        parent = (hole - 1) >> 1
        if priority >= heap[parent, 0]:
            break
        heap[hole, 0], heap[hole, 1] = heap[parent, 0], heap[parent, 1]
        hole = parent
    heap[hole, 0], heap[hole, 1] = priority, node


@kernel
def pop(heap: Array, size: int) -> int:
    """`size` is the number of rows before the pop."""
    top, last, hole = heap[0, 1], size - 1, 0
    while 2 * hole + 1 < last:
        child = 2 * hole + 1
        if child + 1 < last and heap[child, 0] >= heap[child + 1, 0]:
            child += 1
        heap[hole, 0], heap[hole, 1] = heap[child, 0], heap[child, 1]
        hole = child
    push(heap, hole, heap[last, 0], heap[last, 1])
    return top
