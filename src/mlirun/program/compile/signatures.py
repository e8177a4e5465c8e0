"""Describing a function's parameters and results for its callers."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from mlirun.analysis.graphs import reachable
from mlirun.builders.buffers import plain_type
from mlirun.dialects.llvm.types import ptr
from mlirun.dialects.mlirun import RESULTS
from mlirun.ir import types as t
from mlirun.ir.attributes import ArrayAttr, StringAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of, references, symbol_name
from mlirun.passes.host.deferring import AWAITS_REPORTS
from mlirun.passes.host.entries import EFFECTS
from mlirun.program.compile.compiled import Parameter, Signature
from mlirun.program.compile.elements import ELEMENTS
from mlirun.syntax.written_names import parameter_names

_SILENT = ("mgpu", "mlirun", "malloc", "free", "memrefCopy")
_OUTPUT_BUFFER = "mlirunOutputBuffer"


def describe(function: Operation) -> Signature:
    type = function["function_type"]
    parameters = tuple(map(_parameter, type.inputs, parameter_names(function)))
    results = tuple(_parameter(each, "") for each in type.results)
    return Signature(name_of(function), str(function.loc.shown_at), parameters, results)


def _parameter(type: Type, name: str) -> Parameter:
    if t.is_tensor(type):
        return _parameter(plain_type(type), name)._replace(type=str(type), is_tensor=True)
    is_handle = type is ptr or str(type) == "!mpi.comm"
    element = "ui64" if is_handle else str(getattr(type, "element", type))
    if element not in ELEMENTS or isinstance(type, t.VectorType | t.ComplexType):
        return Parameter(name, str(type), "other")
    if isinstance(type, t.MemRefType):
        layout = type.strided
        if layout is None:
            return Parameter(name, str(type), "other")
        strides = layout.strides if type.layout else None
        return Parameter(name, str(type), "memref", element, type.shape, strides, layout.offset)
    kind = "unranked" if isinstance(type, t.UnrankedMemRefType) else "scalar"
    return Parameter(name, str(type), kind, element)


def printers(source: Operation) -> set[str]:
    """The symbols of a program as it was written that reach an op that prints."""
    printing = "gpu.printf", "vector.print", "mlirun.output_buffer"
    direct = [symbol_name(op) or "" for op in source.body.ops() if op.find(*printing)]
    return set(reachable([*direct, _OUTPUT_BUFFER], _users(source)))


def with_effects(
    described: Iterable[Signature], module: Operation, outside: Iterable[str], printing: set[str]
) -> tuple[Signature, ...]:
    """What the lowered module shows about each function. `printing` is from `printers`."""
    lowered = {name_of(each): each for each in module.body.ops() if each.name == "llvm.func"}
    users = _users(module)
    printing = printing.union(reachable((x for x in outside if not x.startswith(_SILENT)), users))
    reporting = set(reachable([_OUTPUT_BUFFER], users))

    def is_among(name: str, symbols: set[str]) -> bool:
        calls_blindly = (x["callee"] is None for x in lowered[name].find("llvm.call"))
        return name in symbols or (not symbols.isdisjoint(lowered) and any(calls_blindly))

    return tuple(
        each._replace(
            parameters=_with_usage(each.parameters, lowered[each.name]),
            results=_with_sizes(each.results, lowered[each.name]),
            may_print=is_among(each.name, printing),
            kernels_report=is_among(each.name, reporting)
            and AWAITS_REPORTS not in lowered[each.name].attrs,
        )
        for each in described
    )


def _users(module: Operation) -> dict[str, list[str]]:
    """For each symbol, those that name it."""
    users: dict[str, list[str]] = {}
    for op in module.body.ops():
        for name in set(references(op)):
            users.setdefault(name, []).append(symbol_name(op) or "")
    return users


def _with_usage(parameters: tuple[Parameter, ...], lowered: Operation) -> tuple[Parameter, ...]:
    described = lowered.attrs.get(EFFECTS)
    # A function that was lowered before it was read has a parameter for each field of a memref.
    is_extended = RESULTS in lowered.attrs
    if not isinstance(described, ArrayAttr) or not (
        is_extended or len(described.items) == len(parameters)
    ):
        return parameters
    return tuple(
        # The analysis cannot always see that bufferisation never writes a tensor argument.
        parameter._replace(
            effects=tuple(
                x for x in words.value.split() if x == "touched" or not parameter.is_tensor
            )
        )
        for parameter, words in zip(parameters, described.items, strict=False)
        if isinstance(words, StringAttr)
    )


def _with_sizes(results: tuple[Parameter, ...], lowered: Operation) -> tuple[Parameter, ...]:
    def plain(size: object) -> Any:
        return (
            tuple(map(plain, size.items))
            if isinstance(size, ArrayAttr)
            else getattr(size, "value", None)
        )

    listed = plain(lowered.attrs.get(RESULTS)) or [None] * len(results)
    return tuple(each._replace(sizes=sizes) for each, sizes in zip(results, listed, strict=True))
