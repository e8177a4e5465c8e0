"""Moving the layouts of memrefs into the indices of their accesses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence

from mlirun.analysis.calls import CallGraph, named_callee
from mlirun.analysis.graphs import reachable
from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Binary, Dim, Expr, combine, substituted, uses_dims
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.effects import effects_of
from mlirun.ir.interfaces import OF_REGIONS
from mlirun.ir.retype import everywhere, retype_ops
from mlirun.ir.symbols import Symbols
from mlirun.passes.manager.base import Context, Pass
from mlirun.syntax.functions import has_body

_ALLOCATIONS = ("memref.alloc", "memref.alloca")
_BY_MAP = tuple(f"affine.{x}" for x in "load store vector_load vector_store prefetch".split())
_BY_INDICES = ("memref.load", "memref.store", "memref.atomic_rmw", "memref.generic_atomic_rmw")
_PASSING_ON = ("func.func", "func.call", "memref.dealloc")


class NormalizeMemRefs(Pass):
    """Give memrefs the identity layout where every op that uses them can be adapted."""

    name = "normalize-memrefs"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for module in op.find("builtin.module"):
            self._run_on_functions_of(module)

    def _run_on_functions_of(self, op: Operation) -> None:
        symbols, neighbours = Symbols(), defaultdict[Operation, list[Operation]](list)
        functions = dict.fromkeys(each for each in op.body.ops() if each.name == "func.func")
        for function in functions:
            for call in function.find("func.call"):
                callee = named_callee(call, symbols)
                if callee and any(map(_map_of, types_of(call.operands + call.results))):
                    neighbours[function].append(callee)
                    neighbours[callee].append(function)
        taken = CallGraph(op).taken
        while functions:
            group = reachable([next(iter(functions))], neighbours)
            for function in group:
                del functions[function]
            if taken.isdisjoint(group):
                _normalize([each for function in group for each in function.walk()])


def _map_of(type: Type) -> AffineMap | None:
    """The layout, if it has no unknown and never gives a negative index."""
    if not isinstance(type, t.MemRefType) or type.layout is None:
        return None
    layout = type.layout
    if isinstance(layout, t.StridedLayout):
        if layout.offset is None or None in layout.strides:
            return None
        place: Expr = layout.offset
        for dim, stride in enumerate(layout.strides):
            place = combine("+", combine("*", Dim(dim), stride or 0), place)
        layout = AffineMap(type.rank, 0, (place,))
    lowest = (_extreme(expr, _lasts(type), is_highest=False) for expr in layout.results)
    return layout if all(isinstance(each, int) and each >= 0 for each in lowest) else None


def _lasts(type: t.MemRefType) -> list[Expr]:
    """The last indices, in terms of the dynamic sizes as dimensions."""
    dynamic = (Dim(at) for at in range(type.rank))
    return [combine("+", next(dynamic) if size is None else size, -1) for size in type.shape]


def _extreme(expr: Expr, lasts: Sequence[Expr], is_highest: bool) -> Expr | None:
    """A bound of its values at indices up to `lasts`. None if it has a symbol."""
    if isinstance(expr, Dim):
        return lasts[expr.position] if is_highest else 0
    if not isinstance(expr, Binary):
        return expr if isinstance(expr, int) else None
    factor = 1 if expr.operator == "+" else expr.rhs
    if not isinstance(factor, int) or (factor <= 0 and expr.operator != "*"):
        return None
    lhs = _extreme(expr.lhs, lasts, is_highest != (factor < 0))
    rhs = _extreme(expr.rhs, lasts, is_highest)
    if lhs is None or rhs is None:
        return None
    return (factor - 1) * is_highest if expr.operator == "mod" else combine(expr.operator, lhs, rhs)


def _sizes(type: t.MemRefType, map: AffineMap) -> list[Expr]:
    """The new ones, in terms of the former dynamic ones as dimensions."""
    highest = (_extreme(expr, _lasts(type), is_highest=True) for expr in map.results)
    return [combine("+", each or 0, 1) for each in highest]


def _can_adapt(op: Operation, type: t.MemRefType) -> bool:
    if op.name == "func.func" and not has_body(op):
        return type.strided is None  # Outside code can follow strides, and expects them.
    if op.name in _BY_MAP + _BY_INDICES:
        rows = (x for x in types_of(op.operands + op.results) if x is not type.element)
        has_rows = any(isinstance(x, t.VectorType) and len(x.shape) > 1 for x in rows)
        return op.operand("memref").type is type and not has_rows
    is_control = op.has("terminator") or effects_of(op) is OF_REGIONS
    return is_control or op.name in _ALLOCATIONS + _PASSING_ON


def _types_at(op: Operation) -> Sequence[Type]:
    if op.name == "func.func":
        return [
            *op["function_type"].inputs,
            *op["function_type"].results,
            *types_of(op.own_values()),
        ]
    return types_of(op.operands + op.own_values())


def _normalize(ops: list[Operation]) -> None:
    maps: dict[Type, AffineMap] = {}
    spared = set()
    for op in ops:
        for type in _types_at(op):
            if map := _map_of(type):
                maps[type] = map
                if not _can_adapt(op, t.as_memref(type)):
                    spared.add(type)
            elif isinstance(type, t.AnyMemRefType):
                spared.add(type.element)
    plain = {}
    for type in maps.keys() - spared:
        old = t.as_memref(type)
        shape = (max(x, 0) if isinstance(x, int) else None for x in _sizes(old, maps[type]))
        plain[type] = t.MemRefType(tuple(shape), old.element, None, old.space)
    for op in ops:
        if op.name in _ALLOCATIONS and (type := op.result.type) in plain:
            sizes = filter(uses_dims, _sizes(t.as_memref(type), maps[type]))
            op.set_group("dynamicSizes", _applied(op, sizes, op.group("dynamicSizes")))
            op.set_group("symbolOperands", [])
        elif op.name in _BY_MAP + _BY_INDICES and (type := op.operand("memref").type) in plain:
            _reindex(op, maps[type])
    retype_ops(ops, everywhere(lambda type: plain.get(type, type)))


def _applied(op: Operation, exprs: Iterable[Expr], inputs: list[Value]) -> list[Value]:
    b = Builder.before(op)
    return [emit.evaluate(b, expr, inputs, ()) for expr in exprs]


def _reindex(op: Operation, layout: AffineMap) -> None:
    if op.name in _BY_INDICES:
        op.set_group("indices", _applied(op, layout.results, op.group("indices")))
    else:
        own = op["map"]
        results = tuple(substituted(expr, own.results) for expr in layout.results)
        op.props["map"] = AffineMap(own.dims, own.symbols, results)
