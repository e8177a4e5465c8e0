"""Bufferising a module: each tensor gets a buffer, its operand's where that is proved safe."""

from __future__ import annotations

from functools import partial

from mlirun.analysis.calls import CallGraph, is_defined, named_callee
from mlirun.analysis.tensor_flow import Updated, find_origins
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, tensors
from mlirun.ir.retype import retype_ops
from mlirun.ir.symbols import is_private
from mlirun.passes.control.structurize import structurize
from mlirun.passes.tensors import rows
from mlirun.passes.tensors.bufferize_flow import bufferize_function
from mlirun.passes.tensors.bufferizer import Bufferizer, Options, Shared
from mlirun.passes.tensors.expand import TensorRewriter

_FALSE = IntegerAttr(0, t.i1)
_STAYING = ("tensor.extract_slice", "tensor.insert_slice", "tensor.dim", "tensor.extract")


def bufferize(root: Operation, options: Options) -> None:
    shared = Shared(options)
    for module in [op for op in root.walk() if op.has("symbol_table")]:
        graph = CallGraph(module)
        # The callers of these cannot know which arguments they write.
        unknowable = graph.taken | graph.recursive()
        for function in filter(is_defined, graph.callees_first()):
            if any(tensors(op.own_values()) for op in function.walk()):
                _bufferize(function, shared, function not in unknowable)
    if options.converts_functions:
        retype_ops(root.walk(), partial(_with_memrefs, options))
    TensorRewriter(root).run(rows.PATTERNS)


def _with_memrefs(options: Options, type: Type) -> Type:
    if not isinstance(type, t.FunctionType):
        return type
    inputs, results = (
        tuple(convert(_with_memrefs(options, each)) for each in types)
        for convert, types in ((options.parameter, type.inputs), (options.result, type.results))
    )
    return t.FunctionType(inputs, results)


def _bufferize(function: Operation, shared: Shared, may_write_arguments: bool) -> None:
    def updated_by(call: Operation) -> Updated:
        callee = named_callee(call, shared.symbols)
        return shared.updated.get(callee, {}) if callee else {}

    _prepare(function)
    origins = find_origins(function, updated_by)
    options = shared.options.within(function)
    if may_write_arguments and options.converts_functions and options.in_place:
        shared.updated[function] = _updated_parameters(function, origins, options)
    bz = Bufferizer(function, shared, origins)
    bufferize_function(bz, function)
    for op in bz.replaced:
        op.erase()
    for op in function.walk():
        if any(value in bz.places for value in op.operands):
            raise op.error("cannot take a tensor here, since it cannot be bufferised")


def _prepare(function: Operation) -> None:
    if function.name != "func.func" and tensors(function.body.args):
        raise function.error("cannot take a tensor; give it a memref")
    if any(op.successors for op in function.walk()):
        structurize(function)
    for op in function.walk():
        if any(region.blocks[1:] for region in op.regions):
            raise op.error("cannot branch between blocks in a function with tensors")
        if op.name == "tensor.empty":
            _unshare(op)


def _unshare(empty: Operation) -> None:
    """Give each use a buffer of its own, as late as can be. Slices stay with their insertions."""
    for user in list(empty.result.users):
        parent = user.parent
        is_fixed = parent is not None and (parent.has("fixed_body") or parent.has("terminator"))
        if user.name not in _STAYING and not is_fixed:
            b, old = Builder.before(user), empty.result
            user.set_operands([b.copy(empty, {}).result if x is old else x for x in user.operands])
    if not empty.result.users:
        empty.erase()


def _updated_parameters(
    function: Operation, origins: dict[Value, Value], options: Options
) -> Updated:
    if not is_private(function) and not options.writes_arguments:
        return {}
    described, updated = function.props.get("arg_attrs"), dict[int, int]()
    places = {parameter: at for at, parameter in enumerate(function.body.args)}
    for result, value in enumerate(function.body.terminator.operands):
        at = places.get(origins[value]) if value in origins else None
        if at is None or at in updated.values():
            continue
        if not described or described[at].get("bufferization.writable") != _FALSE:
            updated[result] = at
    return updated
