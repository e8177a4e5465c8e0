"""Coroutine ops as LLVM's intrinsics, and runtime ops as calls of `mlirAsyncRuntime*`."""

from __future__ import annotations

from mlirun.dialects import asynchronous
from mlirun.dialects.asynchronous import GROUP, TOKEN, ValueType
from mlirun.dialects.llvm.types import FuncType, ptr, token, void
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.rewrite import CAST, Patterns
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.tasks.references import refuse_high_level_ops

_PATTERNS = Patterns()
_RUNTIME, _RESUME = "mlirAsyncRuntime", "__resume"
_STORAGE_ALIGNMENT = 16  # All that upstream's runtime gives.


class AsyncToLLVM(Pass):
    """Convert async.runtime and async.coro ops to llvm."""

    name = "convert-async-to-llvm"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        refuse_high_level_ops(op)
        _Converter(op).run(_PATTERNS, skip="gpu.module")
        # Functions, calls and branches of any dialect only pass these values on.
        ops = op.walk("gpu.module")
        for each in ops:
            for value in each.own_values():
                value.type = _lowered(value.type)
            if each.name == "func.func":
                each.props["function_type"] = _lowered(each["function_type"])
        for each in ops:
            if each.name == CAST and types_of(each.operands) == types_of(each.results):
                each.replace_with(each.operands)


def _lowered(type: Type) -> Type:
    if isinstance(type, t.FunctionType):
        return t.FunctionType(tuple(map(_lowered, type.inputs)), tuple(map(_lowered, type.results)))
    if type in (asynchronous.ID, asynchronous.STATE):
        return token
    return ptr if type is asynchronous.HANDLE or asynchronous.is_counted(type) else type


class _Converter(Converter):
    def convert(self, type: Type) -> Type:
        return token if _lowered(type) is token else super().convert(type)


def _kind(op: Operation, group: str = "Group") -> str:
    type = op.operands[0].type
    return "Token" if type is TOKEN else group if type is GROUP else "Value"


def _call(rw: Converter, name: str, op: Operation, *more: Value) -> list[Value]:
    type = rw.convert(op.result.type) if op.results else void
    result = rw.call(name, *rw.all_converted(op.operands), *more, to=type)
    return [result] if op.results else []


_CALLEES = {
    "async.runtime.create_group": _RUNTIME + "CreateGroup",
    "async.runtime.set_available": _RUNTIME + "Emplace{}",
    "async.runtime.set_error": _RUNTIME + "Set{}Error",
    "async.runtime.is_error": _RUNTIME + "Is{}Error",
    "async.runtime.num_worker_threads": "mlirAsyncRuntimGetNumWorkerThreads",  # Sic.
}


@_PATTERNS(*_CALLEES)
def _plain_call(rw: Converter, op: Operation) -> list[Value]:
    return _call(rw, _CALLEES[op.name].format(op.operands and _kind(op)), op)


@_PATTERNS("async.runtime.add_to_group")
def _add_to_group(rw: Converter, op: Operation) -> list[Value]:
    if op.operands[0].type is not TOKEN:
        raise op.error("adds only tokens; 'async.add_to_group' takes values too")
    return _call(rw, _RUNTIME + "AddTokenToGroup", op)


@_PATTERNS("async.runtime.create")
def _create(rw: Converter, op: Operation) -> list[Value]:
    type = op.result.type
    if isinstance(type, ValueType):
        size = rw.constant(rw.size_of(rw.convert(type.payload)))
        return _call(rw, _RUNTIME + "CreateValue", op, size)
    return _call(rw, _RUNTIME + "CreateToken", op)


@_PATTERNS("async.runtime.add_ref", "async.runtime.drop_ref")
def _count(rw: Converter, op: Operation) -> None:
    verb = "Add" if op.name.endswith("add_ref") else "Drop"
    _call(rw, f"{_RUNTIME}{verb}Ref", op, rw.constant(op["count"], t.i64))


@_PATTERNS("async.runtime.await")
def _await(rw: Converter, op: Operation) -> None:
    _call(rw, f"{_RUNTIME}Await{_kind(op, 'AllInGroup')}", op)


@_PATTERNS("async.runtime.resume", "async.runtime.await_and_resume")
def _resume(rw: Converter, op: Operation) -> None:
    table = rw.table
    if table.get(_RESUME) is None:
        body = Block([ptr])
        b = Builder(op.loc, body)
        b.op("llvm.intr.coro.resume", body.args[0])
        b.op("llvm.return")
        b.block, type = table.module.body, FuncType(void, (ptr,))
        props = {"sym_name": _RESUME, "sym_visibility": "private", "function_type": type}
        table.record(b.op("llvm.func", regions=[Region([body])], **props))  # type: ignore[arg-type]
    when = f"Await{_kind(op, 'AllInGroup')}And" if len(op.operands) == 2 else ""
    _call(rw, f"{_RUNTIME}{when}Execute", op, rw.address_of(_RESUME))


@_PATTERNS("async.runtime.store", "async.runtime.load")
def _access(rw: Converter, op: Operation) -> list[Value]:
    *stored, storage = rw.all_converted(op.operands)
    address = rw.call(_RUNTIME + "GetValueStorage", storage, to=ptr)
    name, types = "llvm.store" if stored else "llvm.load", map(rw.convert, types_of(op.results))
    return rw.op(name, *stored, address, to=list(types), alignment=_STORAGE_ALIGNMENT).results


@_PATTERNS("async.coro.id")
def _id(rw: Converter, op: Operation) -> Value:
    return rw("llvm.intr.coro.id", rw.constant(0, t.i32), *[rw.null()] * 3, to=token)


@_PATTERNS("async.coro.begin")
def _begin(rw: Converter, op: Operation) -> Value:
    size, alignment = (rw(f"llvm.intr.coro.{name}", to=t.i64) for name in ("size", "align"))
    padded = rw("llvm.add", size, rw("llvm.sub", alignment, rw.constant(1)))
    rounded = rw("llvm.and", padded, rw("llvm.sub", rw.constant(0), alignment))
    frame = rw.call("aligned_alloc", alignment, rounded, to=ptr)
    return rw("llvm.intr.coro.begin", rw.converted(op.operands[0]), frame, to=ptr)


@_PATTERNS("async.coro.free")
def _free(rw: Converter, op: Operation) -> None:
    rw.call("free", rw("llvm.intr.coro.free", *rw.all_converted(op.operands), to=ptr))


@_PATTERNS("async.coro.end")
def _end(rw: Converter, op: Operation) -> None:
    unwinds, results = rw.constant(0, t.i1), rw("llvm.mlir.none", to=token)
    rw.op("llvm.intr.coro.end", rw.converted(op.operands[0]), unwinds, results)


@_PATTERNS("async.coro.save")
def _save(rw: Converter, op: Operation) -> Value:
    return rw("llvm.intr.coro.save", rw.converted(op.operands[0]), to=token)


@_PATTERNS("async.coro.suspend")
def _suspend(rw: Converter, op: Operation) -> None:
    way = rw("llvm.intr.coro.suspend", rw.converted(op.operands[0]), rw.constant(0, t.i1), to=t.i8)
    rw.op(
        "llvm.switch",
        way,
        successors=op.successors,
        case_values=DenseAttr.of(t.VectorType((2,), t.i8), (0, 1)),
        case_operand_segments=(0, 0),
    )
