"""Which buffers a launch writes, and what the user calls them."""

from __future__ import annotations

from collections.abc import Iterator

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.calls import reached_functions
from mlirun.analysis.effects import Use, followed_callee, own_use
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, behind_views, memory_holders, memrefs, viewed
from mlirun.ir.interfaces import selected
from mlirun.ir.structure import captured
from mlirun.ir.symbols import name_of
from mlirun.support.watching import Buffer
from mlirun.syntax.written_names import parameter_names, result_name


def written_by(launch: Operation, aliases: Aliases) -> list[Value]:
    """The memrefs, as the host has them. For a global, this builds one in front of the launch."""
    found = [
        memref
        for op in launch.walk()
        for value in _written_operands(op, aliases)
        for memref in _from_outside(launch, value, aliases)
    ]
    return [*dict.fromkeys(map(_uncast, found)), *_written_globals(launch, aliases)]


def _written_operands(op: Operation, aliases: Aliases) -> Iterator[Value]:
    call, symbols = op.definition.call, aliases.symbols
    if call and (callee := followed_callee(op, symbols)):
        pairs = zip(selected(op, call.arguments), callee.body.args, strict=False)
        return (x for x, own in pairs if x.type.holds_memory and Use.WRITTEN in aliases.usage(own))
    return (x for x in memory_holders(op.operands) if Use.WRITTEN in own_use(op, x, symbols))


def _from_outside(launch: Operation, value: Value, aliases: Aliases) -> list[Value]:
    while (launch.defines(value) or not memrefs([value])) and (source := viewed(value)):
        value = source
    if not launch.defines(value):
        return memrefs([value])
    origins = set() if allocation_kind(value) else aliases.origins([value])
    return [each for each in memrefs(captured(launch)) if each in origins]


def _uncast(memref: Value) -> Value:
    while cast := memref.made_by("memref.cast"):
        memref = cast.operands[0]
    return memref


def _written_globals(launch: Operation, aliases: Aliases) -> list[Value]:
    roots = [launch, *reached_functions([launch], aliases.symbols)]
    uses = {
        op["name"]: op
        for root in roots
        for op in root.find("memref.get_global")
        if not op.enclosing("gpu.module") and not is_workgroup(op.result.type)
        if Use.WRITTEN in aliases.usage(op.result)
    }
    return [Builder.before(launch).copy(op, {}).result for op in uses.values()]


def sources_of(memref: Value, aliases: Aliases) -> list[Value]:
    """The allocations, globals and arguments of entries that it may show."""
    root = behind_views(memref)
    if allocation_kind(root):
        return [root]
    values = (each for each in aliases.origins([root]) if isinstance(each, Value))
    found = (x for x in memrefs(values) if allocation_kind(x) or _is_argument_of_entry(x))
    return sorted(found, key=_place) or [root]


def _place(value: Value) -> tuple[int, int]:
    assert value.owner is not None
    return value.owner.loc.offset, value.owner.own_values().index(value)


def _function_of(value: Value) -> Operation | None:
    """The one that has it as a parameter."""
    owner = value.owner
    return owner if owner and owner.has("function") and value.block is owner.body else None


def _is_argument_of_entry(value: Value) -> bool:
    function = _function_of(value)
    return bool(function and function.name == "func.func" and not function["sym_visibility"])


def describe(source: Value) -> Buffer:
    assert source.owner is not None
    line = source.owner.loc.shown_at.line
    if function := _function_of(source):
        at = function.body.args.index(source)
        return Buffer(parameter_names(function)[at], f"argument {at + 1} of @{name_of(function)}")
    if use := source.made_by("memref.get_global"):
        return Buffer(f"@{use['name']}", "a global")
    verb = "allocated" if allocation_kind(source) else "defined"
    return Buffer(result_name(source) if source.op else "", f"{verb} at line {line}")
