"""Refusing globals, stack frames and values so large that LLVM would fail on them."""

from __future__ import annotations

from functools import cache
from typing import NamedTuple

from mlirun.dialects.llvm.types import ArrayType, PointerType, StructType
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.types import VectorType
from mlirun.support.limits import ADDRESS_SPACES, MOST_GLOBAL_BYTES, MOST_VECTOR_ELEMENTS
from mlirun.targets.llvm.layout import size_of

SHARED_SPACE = 3
_MOST_SCALARS = 2 * MOST_VECTOR_ELEMENTS


class Room(NamedTuple):
    """The most bytes that any device of a target has, and its address spaces."""

    stack: int = 1 << 30
    shared: int = 1 << 20
    spaces: range = ADDRESS_SPACES


def check_global(op: Operation, earlier: int, room: Room) -> int:
    """The bytes of a module's globals, of which those before `op` have `earlier`."""
    size = size_of(op["global_type"])
    if op["addr_space"] == SHARED_SPACE:
        _check(op, "workgroup memory", size, room.shared)
        return earlier
    _check(op, "the globals", earlier + size, MOST_GLOBAL_BYTES)
    return earlier + size


def check_function(function: Operation, room: Room) -> None:
    total = 0
    for block in function.regions[0].blocks:
        _check_values(function, block.args, room)
        for op in block.ops():
            _check_values(op, op.results, room)
            if op.name == "llvm.alloca":
                total += size_of(op["elem_type"]) * (known_integer(op.operands[0]) or 0) % 2**64
                _check(op, "the stack of its function", total, room.stack)


def _check_values(op: Operation, values: list[Value], room: Room) -> None:
    for value in values:
        if isinstance(value.type, PointerType) and value.type.space not in room.spaces:
            raise op.error(f"uses the address space {value.type.space}, which this target lacks")
        if _scalars(value.type) > _MOST_SCALARS:
            raise op.error(f"has a value of more than {_MOST_SCALARS:,} parts: {value.type}")


@cache
def _scalars(type: Type) -> int:
    if isinstance(type, StructType):
        return sum(map(_scalars, type.fields))
    return type.count * _scalars(type.element) if isinstance(type, ArrayType | VectorType) else 1


def _check(op: Operation, what: str, size: int, most: int) -> None:
    if size > most:
        raise op.error(f"brings {what} to {size:,} bytes, but the limit is {most:,}")
