"""Describing a function's parameters and results for its callers."""

from __future__ import annotations

import re
from collections.abc import Iterable
from itertools import islice

from mlirun.dialects.llvm.types import ptr
from mlirun.ir import types as t
from mlirun.ir.attributes import ArrayAttr, StringAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of, references, symbol_name
from mlirun.passes.host.entries import EFFECTS
from mlirun.program.compile.compiled import Parameter, Signature
from mlirun.program.compile.elements import ELEMENTS

_SILENT = ("mgpu", "mlirun", "malloc", "free", "memrefCopy")
_NAME_OR_COMMENT = re.compile(r"//[^\n]*|(%[\w$.-]+)\s*:")


def describe(function: Operation) -> Signature:
    type, (source, offset, _) = function["function_type"], function.loc
    # The IR keeps no names, but the first that are given a type after the op's start are these.
    names = filter(None, (match[1] for match in _NAME_OR_COMMENT.finditer(source.text, offset)))
    found = list(islice(names, len(type.inputs)))
    parameters = tuple(map(_parameter, type.inputs, found + [""] * len(type.inputs)))
    results = tuple(_parameter(each, "") for each in type.results)
    return Signature(name_of(function), str(function.loc.shown_at), parameters, results)


def _parameter(type: Type, name: str) -> Parameter:
    element = "ui64" if type is ptr else str(getattr(type, "element", type))
    if element not in ELEMENTS or isinstance(type, t.VectorType | t.TensorType | t.ComplexType):
        return Parameter(name, str(type), "other")
    if isinstance(type, t.MemRefType):
        layout = type.strided
        if layout is None:
            return Parameter(name, str(type), "other")
        strides = layout.strides if type.layout else None
        return Parameter(name, str(type), "memref", element, type.shape, strides, layout.offset)
    kind = "unranked" if isinstance(type, t.UnrankedMemRefType) else "scalar"
    return Parameter(name, str(type), kind, element)


def printers(module: Operation, outside: Iterable[str]) -> set[str]:
    """The symbols of a lowered module that reach output, or code that cannot be seen."""
    users: dict[str, list[str]] = {}
    for op in module.body.ops():
        for name in set(references(op)) if op.name.startswith("llvm.") else ():
            users.setdefault(name, []).append(symbol_name(op) or "")
    pending = [x for x in outside if x == "mlirunOutputBuffer" or not x.startswith(_SILENT)]
    found = set(pending)
    while pending:
        fresh = set(users.get(pending.pop(), ())) - found
        found |= fresh
        pending += fresh
    return found


def with_effects(signature: Signature, lowered: Operation, printing: set[str]) -> Signature:
    calls_blindly = printing and any(x["callee"] is None for x in lowered.find("llvm.call"))
    signature = signature._replace(may_print=signature.name in printing or bool(calls_blindly))
    described = lowered.attrs.get(EFFECTS)
    # A function that was lowered before it was read has a parameter for each field of a memref.
    if not isinstance(described, ArrayAttr) or len(described.items) != len(signature.parameters):
        return signature
    parameters = tuple(
        parameter._replace(effects=tuple(words.value.split()))
        for parameter, words in zip(signature.parameters, described.items, strict=True)
        if isinstance(words, StringAttr)
    )
    return signature._replace(parameters=parameters)
