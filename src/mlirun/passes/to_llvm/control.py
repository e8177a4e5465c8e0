"""Patterns for func and cf."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mlirun.builders import emit
from mlirun.dialects.llvm.types import FuncType, StructType, ptr, void
from mlirun.ir import types as t
from mlirun.ir.attributes import ArrayAttr, DenseAttr, DialectAttr, DictAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.ir.symbols import name_of
from mlirun.passes.to_llvm import descriptor
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.numbers import converted_constant
from mlirun.syntax.functions import has_body
from mlirun.targets import UNROLL

PATTERNS = Patterns()
EXPANSIONS = Patterns()

C_INTERFACE = "llvm.emit_c_interface"
C_PREFIX = "_mlir_ciface_"

_BARE = "llvm.bareptr"
_POINTER_ONLY = ("llvm.noalias", "llvm.readonly", "llvm.writeonly", "llvm.nonnull", "llvm.align")


def _is_bare(rw: Converter, function: Operation | None) -> bool:
    return rw.bare_pointers or (function is not None and _BARE in function.attrs)


def _result_type(rw: Converter, results: Sequence[Type], bare: bool) -> Type:
    types = [
        rw.pointer_into(type) if bare and isinstance(type, t.MemRefType) else rw.convert(type)
        for type in results
    ]
    return StructType(tuple(types)) if len(types) > 1 else types[0] if types else void


def convert_function(rw: Converter, op: Operation, **props: Any) -> Operation:
    """An `llvm.func` that has taken over the body of a `func.func` or `gpu.func`."""
    rw.symbols.around(op)  # From here on, the table answers with the unconverted function.
    type, bare = op["function_type"], _is_bare(rw, op)
    slots = [descriptor.slot_types(rw, each, bare) for each in type.inputs]
    inputs = tuple(slot for group in slots for slot in group)
    is_variadic = getattr(op.attrs.get("func.varargs"), "value", False)
    if op["arg_attrs"]:
        props["arg_attrs"] = tuple(
            attributes
            for each, group, given in zip(type.inputs, slots, op["arg_attrs"], strict=True)
            for attributes in _slot_attributes(each, len(group), given)
        )
    if isinstance(linkage := op.attrs.get("llvm.linkage"), DialectAttr):
        props["linkage"] = (linkage.body or "external").strip()
    if isinstance(passed := op.attrs.get("passthrough"), ArrayAttr):
        props["passthrough"] = passed.items
    dropped = ("sym_name", "passthrough", "llvm.linkage", "func.varargs", "workgroup_attributions")
    function = rw.op(
        "llvm.func",
        regions=[Region(op.regions[0].take_blocks())],
        attrs={name: value for name, value in op.attrs.items() if name not in dropped},
        sym_name=name_of(op),
        function_type=FuncType(_result_type(rw, type.results, bare), inputs, bool(is_variadic)),
        **{name: op[name] for name in ("sym_visibility", "no_inline") if op.props.get(name)},
        **props,
    )
    if has_body(function):
        entry = function.body
        old, entry.args = entry.args, [Value(each, block=entry) for each in inputs]
        parameters = iter(entry.args)
        with rw.at(entry, entry.first):
            for value in old:
                rw.substitute(value, descriptor.from_slots(rw, value.type, parameters, bare))
    return function


def _slot_attributes(type: Type, slots: int, given: DictAttr) -> list[DictAttr]:
    """Of a memref's attributes, those about pointers go to the pointer that is used."""
    if not isinstance(type, t.AnyMemRefType):
        return [given]
    kept = DictAttr(tuple(item for item in given.items if item[0] in _POINTER_ONLY))
    used = min(descriptor.ALIGNED, slots - 1) if isinstance(type, t.MemRefType) else None
    return [kept if at == used else DictAttr() for at in range(slots)]


@PATTERNS("func.func")
def _function(rw: Converter, op: Operation) -> None:
    function = convert_function(rw, op)
    if C_INTERFACE in op.attrs and not _is_bare(rw, op):
        if function["function_type"].is_variadic:
            raise op.error("is variadic, so it cannot have a C interface")
        _add_c_interface(rw, op["function_type"], function)


def _add_c_interface(rw: Converter, type: t.FunctionType, function: Operation) -> None:
    """Pair a function with a twin that takes memrefs, and gives structs, through pointers.

    Whichever of the two has no definition of its own calls the other.
    """
    name, own = name_of(function), function["function_type"]
    is_indirect = isinstance(own.result, StructType)
    inputs = [ptr if isinstance(x, t.AnyMemRefType) else rw.convert(x) for x in type.inputs]
    c_type = FuncType(void if is_indirect else own.result, (ptr,) * is_indirect + tuple(inputs))
    twin = rw.op(
        "llvm.func",
        regions=[Region()],
        attrs={C_INTERFACE: function.attrs[C_INTERFACE]},
        sym_name=C_PREFIX + name,
        function_type=c_type,
    )
    caller = twin if has_body(function) else function
    entry = Block(caller["function_type"].inputs)
    caller.regions[0].insert([entry])
    with rw.at(entry):
        if caller is twin:
            arguments = []
            for each, value in zip(type.inputs, entry.args[is_indirect:], strict=True):
                if isinstance(each, t.AnyMemRefType):
                    value = rw("llvm.load", value, to=rw.convert(each))
                arguments += descriptor.spread(rw, each, value)
            results = rw.op("llvm.call", arguments, to=own.results, callee=name).results
            if is_indirect:
                results = rw.op("llvm.store", results[0], entry.args[0]).results
        else:
            function.props["linkage"] = "private"
            slots = iter(entry.args)
            arguments = [rw.slot(own.result)] if is_indirect else []
            for each in type.inputs:
                value = descriptor.from_slots(rw, each, slots, False)
                arguments.append(rw.spill(value) if isinstance(each, t.AnyMemRefType) else value)
            results = rw.op("llvm.call", arguments, to=c_type.results, callee=name_of(twin)).results
            if is_indirect:
                results = [rw("llvm.load", arguments[0], to=own.result)]
        rw.op("llvm.return", results)


def _move_descriptor(rw: Converter, unranked: Value, to_heap: bool) -> Value:
    """A returned descriptor of unknown rank crosses from one stack frame to the next by heap."""
    rank, source = rw.member(unranked, 0), rw.member(unranked, 1)
    size = rw.resize(rw.constant(rw.add(rw.multiply(rank, 16), 24)), t.i64)
    if to_heap:
        target = rw.call("malloc", size, to=ptr)
    else:
        target = rw("llvm.alloca", size, to=ptr, elem_type=t.i8, alignment=8)
    rw.op("llvm.intr.memcpy", target, source, size, isVolatile=False)
    if not to_heap:
        rw.call("free", source)
    return rw.pack([rank, target])


@PATTERNS("func.return", "gpu.return")
def _return(rw: Converter, op: Operation) -> None:
    values = []
    for value in op.operands:
        converted = rw.converted(value)
        if isinstance(value.type, t.UnrankedMemRefType):
            converted = _move_descriptor(rw, converted, to_heap=True)
        elif isinstance(value.type, t.MemRefType) and _is_bare(rw, op.parent):
            converted = rw.member(converted, descriptor.ALIGNED)
        values.append(converted)
    rw.op("llvm.return", [rw.pack(values)] if len(values) > 1 else values)


@PATTERNS("func.call", "func.call_indirect")
def _call(rw: Converter, op: Operation) -> list[Value]:
    callee = op.props.get("callee")
    function = rw.table.get(callee) if callee else None
    bare = _is_bare(rw, function)
    arguments = [slot for value in op.operands for slot in descriptor.to_slots(rw, value, bare)]
    result = _result_type(rw, types_of(op.results), bare)
    call = rw.op("llvm.call", arguments, to=() if result is void else result, callee=callee)
    if function and getattr(function.attrs.get("func.varargs"), "value", False):
        call.props["var_callee_type"] = FuncType(result, types_of(arguments), True)
    values = []
    for at, type in enumerate(types_of(op.results)):
        value = rw.member(call.result, at) if len(op.results) > 1 else call.result
        if isinstance(type, t.UnrankedMemRefType):
            value = _move_descriptor(rw, value, to_heap=False)
        elif isinstance(type, t.MemRefType) and bare:
            value = descriptor.from_pointer(rw, type, value)
        values.append(value)
    return values


@PATTERNS("func.constant")
def _function_address(rw: Converter, op: Operation) -> Value:
    return rw.address_of(op["value"])


@PATTERNS("cf.br", "cf.cond_br", "cf.switch")
def _branch(rw: Converter, op: Operation) -> None:
    for successor in op.successors:
        rw.convert_arguments(successor)
    groups = [rw.all_converted(group) for group in op.groups()]
    props = op.props.copy()
    if isinstance(cases := props.get("case_values"), DenseAttr):
        type = t.VectorType((cases.count,), groups[0][0].type)
        props["case_values"] = converted_constant(cases, type)
    name = "llvm" + op.name.removeprefix("cf")
    hint = {key: value for key, value in op.attrs.items() if key == UNROLL}
    rw.op(name, *groups, successors=op.successors, attrs=hint, **props)


@EXPANSIONS("cf.assert")
def expand_assertion(rw: Rewriter, op: Operation) -> None:
    failed = emit.arith(rw, "xori", op.operands[0], 1)
    emit.if_(rw, failed, lambda: rw.op("mlirun.fail", message=op["msg"]).results)


@PATTERNS("mlirun.fail")
def _abort(rw: Converter, op: Operation) -> None:
    rw.call("puts", rw.string("assert_msg", op["message"]))
    rw.call("abort")
