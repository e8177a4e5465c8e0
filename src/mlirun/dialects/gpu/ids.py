"""What is known of a thread's ids, and of the sizes of its block and grid."""

from __future__ import annotations

from mlirun.dialects.gpu.kernels import known_size
from mlirun.ir.core import Operation, Value
from mlirun.ir.index_reader import IndexReader, Reading, within

AXES = ("x", "y", "z")
# The level that each query is about. Those of an id come first.
LEVELS = {
    "gpu.block_id": "grid",
    "gpu.thread_id": "block",
    "gpu.grid_dim": "grid",
    "gpu.block_dim": "block",
}

_LARGEST_SIZE = 2**32


def known_extent(query: Operation) -> int | None:
    """The size that a query of an id or size refers to, if its function says what it is."""
    function = next((outer for outer in query.ancestors() if outer.has("function")), None)
    size = known_size(function, LEVELS[query.name]) if function and query.name in LEVELS else None
    return size[AXES.index(query["dimension"])] if size else None


def _range(value: Value, query: str, least: int, most: int) -> Reading:
    """A launch that runs at all has no size below 1."""
    least, most = max(least, 1), min(max(most, 1), _LARGEST_SIZE)
    return within(value, 0, most - 1) if query.endswith("_id") else within(value, least, most)


def _in_launch(
    launch: Operation, value: Value, query: str, axis: int, reader: IndexReader
) -> Reading:
    size = reader.exact(launch.operand(LEVELS[query] + "XYZ"[axis]))
    return _range(value, query, min(size.low, _LARGEST_SIZE), size.high)


def query_range(op: Operation, value: Value, reader: IndexReader) -> Reading | None:
    if op.name not in LEVELS:
        return None
    if launch := op.enclosing("gpu.launch"):
        return _in_launch(launch, value, op.name, AXES.index(op["dimension"]), reader)
    size = known_extent(op)
    return _range(value, op.name, size or 1, size or _LARGEST_SIZE)


def argument_range(launch: Operation, value: Value, reader: IndexReader) -> Reading | None:
    """A launch's body takes the queries in the order of `LEVELS`."""
    arguments = launch.body.args[: 3 * len(LEVELS)]
    if value not in arguments:
        return None
    query, axis = divmod(arguments.index(value), 3)
    return _in_launch(launch, value, list(LEVELS)[query], axis, reader)
