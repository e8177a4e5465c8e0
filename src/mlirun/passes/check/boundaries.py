"""Where memrefs pass between checked code and other code: entries, outside functions, pointers."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence

from mlirun.analysis.effects import Use, declared_access
from mlirun.dialects.llvm.types import ArrayType, ptr
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.ir.effects import memrefs
from mlirun.ir.rewrite import CAST
from mlirun.ir.symbols import name_of
from mlirun.passes.check.instrumenter import Instrumenter, Sites, Word
from mlirun.passes.to_llvm import descriptor
from mlirun.syntax.functions import has_body
from mlirun.targets.cpu.checking import PREFIX, Event

_SEES_ONLY_SHAPE = re.compile(r"(_mlir_ciface_)?printMemrefShape")
_SITES = PREFIX + "sites"


def instrument(module: Operation, sites: Sites) -> None:
    """This comes first, while all casts are the program's own."""
    rw = Instrumenter(module, sites)
    for op in rw.ops():
        if not memrefs(op.operands + op.results):
            continue
        rw.move_before(op)
        if op.name == "memref.extract_aligned_pointer_as_index":
            _expose(rw, op.operands[0])
        elif op.name == CAST:
            _cross(rw, op)
        elif op.name == "func.call" and not has_body(rw.table.get(op["callee"]) or op):
            if declared_access(op, rw.symbols) is not Use.READ or memrefs(op.results):
                _cross(rw, op)
            elif not _SEES_ONLY_SHAPE.match(op["callee"]):
                for memref in memrefs(op.operands):
                    rw.touch_all("show", memref, "print", "the output")


def _cross(rw: Instrumenter, op: Operation) -> None:
    op.set_operands([_expose(rw, each) if memrefs([each]) else each for each in op.operands])
    rw.move_after(op)
    results = memrefs(op.results)
    users = [set(result.users) for result in results]
    for result, own, old_users in zip(results, _borrow(rw, results, "made"), users, strict=True):
        result.replace_uses(own, old_users.__contains__)


def _expose(rw: Instrumenter, memref: Value) -> Value:
    """The memref as other code knows it."""
    site = rw.site("this hands on a buffer that has been freed", "use-after-free")
    owner = rw.call_checker("expose", site, rw.buffer_of(memref), to=ptr)
    if not isinstance(memref.type, t.MemRefType):
        return memref
    parts = rw.converted(memref), rw.to_space(owner, rw.pointer_into(memref.type))
    return rw.cast(rw("llvm.insertvalue", *parts, position=(descriptor.ALLOCATED,)), memref.type)


def _reloaded(rw: Instrumenter, memref: Value, address: Value) -> Value:
    """The memref after the runtime has changed its descriptor."""
    if not isinstance(memref.type, t.MemRefType):
        return memref
    return rw.cast(rw("llvm.load", address, to=rw.convert(memref.type)), memref.type)


def _borrow(rw: Instrumenter, outside: Sequence[Value], what: str) -> list[Value]:
    """Memrefs of other code, with records of their buffers."""
    if not outside:
        return []
    places = list(map(rw.rank_and_descriptor, outside))
    numbers: list[Word] = []
    for memref, place in zip(outside, places, strict=True):
        element = rw.element_of(memref.type)
        numbers += [rw.site(what), *place, element.size, element.part_size]
    rw.tell(Event.BORROW, *numbers)
    return [_reloaded(rw, x, address) for x, (_, address) in zip(outside, places, strict=True)]


def wrap_entries(module: Operation, sites: Sites) -> None:
    """Each public function gets a wrapper of its name, which the program itself does not call."""
    rw = Instrumenter(module, sites)
    renamed = {}
    calls = [op for op in rw.ops() if op.name in ("func.call", "func.constant")]
    for function in module.body.ops():
        is_defined = function.name == "func.func" and has_body(function)
        if is_defined and function["sym_visibility"] != "private":
            name = name_of(function)
            renamed[name] = rw.table.fresh_name(f"{name}.checked")
            _wrap(rw, function, renamed[name])
    for op in calls:
        key = "callee" if op.name == "func.call" else "value"
        op.props[key] = renamed.get(op[key], op[key])
    text = json.dumps(sites) + "\0"
    rw.new_global(
        _SITES, ArrayType(len(text), t.i8), linkage="private", constant=True, value=StringAttr(text)
    )


def _wrap(rw: Instrumenter, function: Operation, inner: str) -> None:
    type = function["function_type"]
    body = Block(type.inputs)
    rw.move_before(function)
    rw.op("func.func", regions=[Region([body])], attrs=function.attrs, **function.props)
    function.attrs = {}
    function.props = {"sym_name": inner, "sym_visibility": "private", "function_type": type}
    rw.table.record(function)
    rw.block, rw.anchor = body, None
    rw.tell(Event.BEGIN, rw("llvm.mlir.addressof", to=ptr, global_name=_SITES))
    arrays = dict(zip(memrefs(body.args), _borrow(rw, memrefs(body.args), "passed"), strict=True))
    arguments = [arrays.get(each, each) for each in body.args]
    results = rw.op("func.call", arguments, to=type.results, callee=inner).results
    rw.tell(Event.END)
    exits = function.find("func.return")
    rw.loc = exits[-1].loc if exits else function.loc
    for array in arrays.values():
        rw.touch_all("hand_back", array, "caller's load", "the output")
    for result in results:
        if memrefs([result]):
            rw.touch_all("show", result, "caller's load", "the output")
        else:
            rw.use(result, "the output")
    rw.op("func.return", [_give_up(rw, each) if memrefs([each]) else each for each in results])


def _give_up(rw: Instrumenter, memref: Value) -> Value:
    _, address = rw.rank_and_descriptor(memref)
    rw.call_checker("give_up", address)
    return _reloaded(rw, memref, address)
