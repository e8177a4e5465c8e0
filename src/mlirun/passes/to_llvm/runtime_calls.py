"""Host code for `mlirun run`: `gpu-to-llvm`, plus the calls that only mlirun's runtime has."""

from __future__ import annotations

from collections.abc import Callable

from mlirun.builders.emit import Size
from mlirun.dialects.llvm.types import FuncType, StructType, ptr, void
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, ArrayAttr, DialectAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.rewrite import Patterns
from mlirun.ir.symbols import name_of
from mlirun.passes.kernels.output import STRUCT_CODES
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_llvm import allocations, descriptor, driver, host
from mlirun.passes.to_llvm.converter import Converter
from mlirun.targets.llvm import DEVICE_ARRAY, HOST_ARRAY, RELAY, ViewFlag

_SMALL_ON_STACK = 1 << 16  # As in `runtime/native/regions.ll`.

_REACHES = {"view": 0, "any": ViewFlag.WHOLE, "allocation": ViewFlag.WHOLE | ViewFlag.MUST_BE_WHOLE}

_ACCESS_FLAGS = {"writes": ViewFlag.WRITTEN, "queued": ViewFlag.QUEUED, "element": ViewFlag.ELEMENT}

_PLAIN_CALLS = {
    "mlirun.wait": "mlirunWait",
    "mlirun.flush": "mlirunFlush",
    "mlirun.note_work": "mlirunNoteWork",
    "mlirun.mark_reports": "mlirunMarkReports",
    "mlirun.await_reports": "mlirunAwaitReports",
}
_PATTERNS = Patterns(host.PATTERNS)
_VIEW = StructType((t.i64, ptr, t.i64, t.i64, t.i64, t.i64))  # As `runtime.abi.View`.


class HostToLLVM(Pass):
    """Convert host code to llvm, with calls of mlirun's runtime."""

    name = "mlirun-host-to-llvm"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        driver.convert(host.HostConverter(op, host.GpuToLLVM()), _PATTERNS, skip="gpu.module")


@_PATTERNS("memref.alloc")
def _checked_alloc(rw: Converter, op: Operation) -> Value:
    return allocations.allocate(rw, op, "mlirunAllocate")


@_PATTERNS("memref.alloca")
def _checked_alloca(rw: Converter, op: Operation) -> Value:
    type = t.as_memref(op.result.type)
    element = rw.convert(type.element)
    size = rw.size_of(element)
    if not op.operands:
        is_small = not isinstance(size, int) or (type.count or 0) * size < _SMALL_ON_STACK
        if is_small or _is_in_coroutine(op):
            return allocations.allocate_on_stack(rw, op)
    _, sizes, count = allocations.allocation(rw, op)
    # Taking the count from the call keeps LLVM from setting the memory aside before it.
    checked = rw.call("mlirunCheckStack", rw.constant(count), rw.constant(size), to=t.i64)
    start = rw("llvm.alloca", checked, to=ptr, elem_type=element, **op.props)
    return allocations.allocated(rw, op, start, start, sizes)


def _is_in_coroutine(op: Operation) -> bool:
    """Its frame has a fixed size."""
    function = next(outer for outer in op.ancestors() if outer.has("isolated"))
    return bool(function.find("async.coro.id", "llvm.intr.coro.id"))


def _resident(rw: Converter, type: Type, start: Value, sizes: list[Size]) -> Value:
    mark = rw("llvm.inttoptr", rw.constant(DEVICE_ARRAY, t.i64), to=ptr)
    return descriptor.dense(rw, t.as_memref(type), mark, start, sizes)


@_PATTERNS("mlirun.temporary")
def _temporary(rw: Converter, op: Operation) -> Value:
    type, sizes, count = allocations.allocation(rw, op)
    size = rw.constant(rw.multiply(count, rw.size_of(rw.convert(type.element))))
    return _resident(rw, type, rw.call("mlirunTakeTemporary", size, to=ptr), sizes)


@_PATTERNS("mlirun.end_temporary")
def _end_temporary(rw: Converter, op: Operation) -> None:
    rw.call("mlirunEndTemporary", descriptor.Descriptor(rw, op.operands[0]).aligned)


@_PATTERNS("mlirun.main_queue")
def _main_queue(rw: Converter, op: Operation) -> Value:
    return rw.null()


@_PATTERNS(*_PLAIN_CALLS)
def _plain_call(rw: Converter, op: Operation) -> None:
    rw.call(_PLAIN_CALLS[op.name], *rw.all_converted(op.operands))


@_PATTERNS("mlirun.fail")
def _fail(rw: Converter, op: Operation) -> None:
    rw.call("mlirunFail", rw.string("assert_msg", op["message"]))


@_PATTERNS("mlirun.not_finite")
def _not_finite(rw: Converter, op: Operation) -> None:
    slots = rw.slot(t.i64, len(op.operands))
    for at, value in enumerate(op.operands):
        rw.op("llvm.store", rw.converted(value), rw.step(slots, t.i64, at))
    codes = "".join(STRUCT_CODES[value.type] for value in op.operands)
    rw.call(
        "mlirunNotFinite", rw.string("message", op["message"]), rw.string("codes", codes), slots
    )


@_PATTERNS("mlirun.watch")
def _watch(rw: Converter, op: Operation) -> None:
    rw.call("mlirunWatch", _views(rw, op.operands, [0])[0], rw.string("watched", op["facts"]))


def _views(rw: Converter, memrefs: list[Value], flags: list[int]) -> tuple[Value, list[Value]]:
    """An array of views, and the address of the descriptor in each."""
    views, addresses = rw.slot(_VIEW, len(memrefs)), []
    for at, (value, flag) in enumerate(zip(memrefs, flags, strict=True)):
        unranked = descriptor.unranked(rw, value)
        size = rw.size_of(rw.convert(t.as_any_memref(value.type).element))
        fields = (rw.member(unranked, 0), rw.member(unranked, 1), size, flag)
        for position, field in enumerate(fields):
            rw.op("llvm.store", rw.constant(field), rw.step(views, _VIEW, at, position))
        addresses.append(rw.member(unranked, 1))
    return views, addresses


@_PATTERNS("mlirun.to_device")
def _to_device(rw: Converter, op: Operation) -> list[Value]:
    rows = zip(op["written"], op["blank"], op["reach"] or ["view"] * len(op.operands), strict=True)
    flags = [ViewFlag.WRITTEN * x + ViewFlag.BLANK * y + _REACHES[reach] for x, y, reach in rows]
    for at, is_exact in enumerate(op["exact"] or ()):
        flags[at] += ViewFlag.EXACT * is_exact
    views, addresses = _views(rw, op.operands, flags)
    rw.call("mlirunToDevice", views, rw.constant(len(addresses)))
    pairs = zip(addresses, op.results, strict=True)
    return [rw("llvm.load", address, to=rw.convert(result.type)) for address, result in pairs]


@_PATTERNS("mlirun.device_constant")
def _device_constant(rw: Converter, op: Operation) -> Value:
    type = t.as_memref(op.result.type)

    def upload() -> Value:
        size = rw.constant(rw.multiply(type.count or 0, rw.size_of(rw.convert(type.element))))
        original = rw.null() if op["is_blank"] else rw.address_of(op["name"])
        return rw.call("mlirunUploadConstant", original, size, to=ptr)

    start = _from_load(rw, f"{op['name']}_on_device", ptr, upload, priority=0)
    return _resident(rw, type, start, [size or 0 for size in type.shape])


@_PATTERNS("mlirun.ran_at_load")
def _ran_at_load(rw: Converter, op: Operation) -> Value:
    def attempt() -> Value:
        return rw.call("mlirunAttempt", rw.address_of(op["name"]), to=t.i32)

    return rw(
        "llvm.trunc", _from_load(rw, f"{op['name']}_ran", t.i32, attempt, priority=1), to=t.i1
    )


def _from_load(
    rw: Converter, name: str, type: Type, make: Callable[[], Value], priority: int
) -> Value:
    """A value that a constructor makes, and leaves in a global."""
    key = "from load", rw.table.module, name
    if key not in rw.helpers:
        rw.helpers[key] = rw.new_global(name, type, linkage="private")
        body = _constructor(rw, priority).body
        with rw.at(body, body.last):
            rw.op("llvm.store", make(), rw.address_of(rw.helpers[key]))
    return rw("llvm.load", rw.address_of(rw.helpers[key]), to=type)


def _constructor(rw: Converter, priority: int) -> Operation:
    table, key = rw.table, ("constructor", rw.table.module, priority)
    if key not in rw.helpers:
        b, body = Builder.at_start(table.module.body, rw.loc), Block()
        name = rw.helpers[key] = table.fresh_name("mlirunAtLoad")
        Builder(rw.loc, body).op("llvm.return")
        type, regions = FuncType(void, ()), [Region([body])]
        table.record(
            b.op(
                "llvm.func", regions=regions, sym_name=name, function_type=type, linkage="internal"
            )
        )
        no_data = ArrayAttr((DialectAttr("llvm.zero"),))
        b.op("llvm.mlir.global_ctors", ctors=(name,), priorities=(priority,), data=no_data)
    function = table.get(rw.helpers[key])
    assert function is not None
    return function


@_PATTERNS("mlirun.host_access")
def _host_access(rw: Converter, op: Operation) -> None:
    if op.operands:
        memref = op.operands[0]
        relay = _relay(rw, memref.type, sum(flag for x, flag in _ACCESS_FLAGS.items() if op[x]))
        rw.op("llvm.call", [rw.converted(memref)], to=(), callee=relay)
    else:
        rw.call("mlirunToHost", rw.null())


def _relay(rw: Converter, type: Type, flags: int) -> str:
    """A function that builds the view. One at each access would swell the frame, and slow LLVM."""
    table, key = rw.table, ("mlirunToHost", rw.table.module, type, flags)
    if key not in rw.helpers:
        body, signature = Block([rw.convert(type)]), FuncType(void, (rw.convert(type),))
        relay = Builder.at_start(table.module.body, rw.loc).op(
            "llvm.func",
            regions=[Region([body])],
            attrs={RELAY: UNIT},
            sym_name=table.fresh_name("mlirunToHostOf"),
            function_type=signature,
            linkage="internal",
            no_inline=True,
        )
        rw.helpers[key] = name_of(table.record(relay))
        with rw.at(body):
            memref = Value(type)
            rw.substitute(memref, body.args[0])
            rw.call("mlirunToHost", _views(rw, [memref], [flags])[0])
            rw.op("llvm.return")
    return rw.helpers[key]


@_PATTERNS("mlirun.declare_extent")
def _declare_extent(rw: Converter, op: Operation) -> None:
    rw.call(
        "mlirunDeclareExtent", _views(rw, op.operands, [ViewFlag.OF_CALLER * op["of_caller"]])[0]
    )


@_PATTERNS("mlirun.release")
def _release(rw: Converter, op: Operation) -> None:
    if not op.operands:
        rw.call("mlirunEvict")
    elif op["on_stack"]:
        rw.call("mlirunReleaseView", _views(rw, op.operands, [0])[0])
    else:
        start = allocations.pointer_of(rw, op.operands[0], descriptor.ALLOCATED)
        rw.call("mlirunReleaseHeap", rw.to_space(start))


@_PATTERNS("mlirun.may_free")
def _may_free(rw: Converter, op: Operation) -> Value:
    start = allocations.pointer_of(rw, op.operands[0], descriptor.ALLOCATED)
    marks = (rw.constant(mark, t.i64) for mark in (HOST_ARRAY, DEVICE_ARRAY))
    address = rw("llvm.ptrtoint", start, to=t.i64)
    return rw("llvm.and", *(rw("llvm.icmp", address, mark, predicate="ne") for mark in marks))


@_PATTERNS("mlirun.own", "mlirun.disown")
def _own(rw: Converter, op: Operation) -> None:
    start = rw(
        "llvm.ptrtoint", allocations.pointer_of(rw, op.operands[0], descriptor.ALLOCATED), to=t.i64
    )
    if op.name == "mlirun.own":
        rw.call("mlirunOwn", start, rw.constant(int(op["on_device"]), t.i64))
    else:
        rw.call("mlirunDisown", start)


@_PATTERNS("mlirun.output_buffer")
def _output_buffer(rw: Converter, op: Operation) -> list[Value]:
    sites = rw.address_of(op["sites"])
    parts = rw.call("mlirunOutputBuffer", sites, to=StructType((ptr, t.i64, t.i32)))
    start, words, serial = (rw.member(parts, at) for at in range(3))
    return [descriptor.dense(rw, t.as_memref(op.result.type), start, start, [words]), serial]
