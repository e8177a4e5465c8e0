"""The mpi dialect as calls of `runtime/mpi`, which hides whose library is behind them."""

from __future__ import annotations

import re

from mlirun.dialects.llvm.types import ptr
from mlirun.dialects.mpi import RETVAL
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.to_llvm import descriptor
from mlirun.passes.to_llvm.converter import Converter
from mlirun.support import mpi

PATTERNS = Patterns()

_DATATYPES = {
    "i1": "C_BOOL",
    "index": "INT64_T",
    "f32": "FLOAT",
    "f64": "DOUBLE",
    "complex<f32>": "C_FLOAT_COMPLEX",
    "complex<f64>": "C_DOUBLE_COMPLEX",
    **{
        f"{sign}i{width}": f"{'U' * (sign == 'u')}INT{width}_T"
        for sign in ("", "s", "u")
        for width in (8, 16, 32, 64)
    },
}
# The standard defines each reduction for only some datatypes.
_REDUCIBLE = {
    **dict.fromkeys(("MAX", "MIN"), r"U?INT.*|FLOAT|DOUBLE"),
    **dict.fromkeys(("SUM", "PROD"), r"U?INT.*|FLOAT|DOUBLE|.*COMPLEX"),
    **dict.fromkeys(("LAND", "LOR", "LXOR"), r"U?INT.*|C_BOOL"),
    **dict.fromkeys(("BAND", "BOR", "BXOR"), r"U?INT.*"),
}
_NAMES_OPEN_MPI = re.compile(r'"MPI:Implementation"\s*[=,]\s*"OpenMPI"')


def _call(rw: Converter, op: Operation, *arguments: Value, to: Type = t.i32) -> Value:
    if op.enclosing("gpu.module", "gpu.launch"):
        raise op.error("cannot run in a kernel")
    words = op.name.removeprefix("mpi.").split("_")
    return rw.call("mlirunMpi" + "".join(map(str.capitalize, words)), *arguments, to=to)


def _checked_call(rw: Converter, op: Operation, *arguments: Value) -> list[Value]:
    """A failure ends the program, unless that looks at the return value."""
    retvals = [each for each in op.results if each.type is RETVAL]
    types = [rw.convert(each.type) for each in op.results[len(retvals) :]]
    slots = [rw.slot(type) for type in types]
    status = _call(rw, op, *arguments, *slots)
    if not any(each.users for each in retvals):
        rw.call("mlirunMpiRequire", status)
    others = (rw("llvm.load", slot, to=type) for slot, type in zip(slots, types, strict=True))
    return [status] * len(retvals) + list(others)


@PATTERNS(
    *(f"mpi.{x}" for x in "init finalize comm_rank comm_size comm_split barrier wait".split())
)
def _plain(rw: Converter, op: Operation) -> list[Value]:
    return _checked_call(rw, op, *rw.all_converted(op.operands))


@PATTERNS("mpi.comm_world", "mpi.error_class")
def _infallible(rw: Converter, op: Operation) -> Value:
    return _call(rw, op, *rw.all_converted(op.operands), to=rw.convert(op.result.type))


@PATTERNS("mpi.retval_check")
def _retval_check(rw: Converter, op: Operation) -> Value:
    number = rw.constant([*map(mpi.error_name, mpi.ERROR_CLASSES)].index(op["errclass"]), t.i64)
    return rw("llvm.trunc", _call(rw, op, rw.converted(op.operands[0]), number), to=t.i1)


def _datatype(memref: Value) -> str:
    """Elements that MPI does not know travel as their bytes."""
    return _DATATYPES.get(str(t.as_memref(memref.type).element), "BYTE")


def _message(rw: Converter, op: Operation, memref: Value) -> Value:
    """The runtime's record of a buffer. The call that it is given to ends it."""
    element = t.as_memref(memref.type).element
    if element.holds_memory:
        raise op.error(f"cannot pass elements of type {element} to another process")
    unranked = descriptor.unranked(rw, memref)
    numbers = rw.size_of(rw.convert(element)), mpi.DATATYPES.index(_datatype(memref))
    parts = rw.member(unranked, 0), rw.member(unranked, 1), *map(rw.constant, numbers)
    return rw.call("mlirunMpiMessage", *parts, to=ptr)


def _peer(rw: Converter, op: Operation, rank: Value) -> Value:
    """A module that names Open MPI has its numbers, in which no rank and any rank are swapped."""
    attributes = (str(x) for outer in op.ancestors() for x in outer.attrs.values())
    if not any(map(_NAMES_OPEN_MPI.search, attributes)):
        return rank
    is_special = rw("llvm.icmp", rank, rw.constant(mpi.ANY_RANK, t.i32), predicate="uge")
    swapped = rw("llvm.sub", rw.constant(mpi.NO_RANK + mpi.ANY_RANK, t.i32), rank)
    return rw("llvm.select", is_special, swapped, rank)


@PATTERNS("mpi.send", "mpi.recv", "mpi.isend", "mpi.irecv")
def _point_to_point(rw: Converter, op: Operation) -> list[Value]:
    tag, rank, comm = rw.all_converted(op.operands[1:])
    return _checked_call(rw, op, _message(rw, op, op.operands[0]), _peer(rw, op, rank), tag, comm)


@PATTERNS("mpi.allreduce")
def _allreduce(rw: Converter, op: Operation) -> list[Value]:
    *buffers, comm = op.operands
    given, wanted = (t.as_memref(each.type) for each in buffers)
    if given.element is not wanted.element:
        raise op.error(f"needs equal elements, but got {given.element} and {wanted.element}")
    reduction = op["op"].removeprefix("MPI_")
    if not re.fullmatch(_REDUCIBLE.get(reduction, ""), _datatype(buffers[0])):
        raise op.error(f"cannot apply {op['op']} to {given.element}: MPI does not define that")
    number = rw.constant(mpi.REDUCTIONS.index(reduction), t.i64)
    return _checked_call(
        rw, op, *(_message(rw, op, each) for each in buffers), number, rw.converted(comm)
    )
