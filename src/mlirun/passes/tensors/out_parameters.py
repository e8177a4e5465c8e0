"""Turning the memrefs that functions return into parameters which their callers allocate."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.analysis.calls import CallGraph, is_defined
from mlirun.builders import buffers, tensors
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, DictAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.interfaces import exits
from mlirun.passes.manager.base import Context, Pass


@dataclass(frozen=True)
class ResultsToOutParameters(Pass):
    """Make each memref that a function returns a new last parameter."""

    name = "buffer-results-to-out-params"
    anchor = "builtin.module"

    add_result_attr: bool = False
    hoist_static_allocs: bool = False
    hoist_dynamic_allocs: bool = False
    modify_public_functions: bool = False

    def run(self, op: Operation, context: Context) -> None:
        graph, calls = CallGraph(op), dict[Operation, list[Operation]]()
        for call, callee in (pair for pairs in graph.calls.values() for pair in pairs):
            calls.setdefault(callee, []).append(call)
        for function in filter(is_defined, op.find("func.func")):
            results = function["function_type"].results
            places = [at for at, type in enumerate(results) if isinstance(type, t.MemRefType)]
            is_public = function["sym_visibility"] in (None, "public")
            if places and (self.modify_public_functions or not is_public):
                if function in graph.taken:
                    raise function.error("cannot get other parameters, since its address is taken")
                sizes = self._change_function(function, places)
                for call in calls.get(function, ()):
                    _change_call(call, sizes)

    def _change_function(self, function: Operation, places: list[int]) -> dict[int, list[int]]:
        """Gives, for each result, the parameters that are its dynamic sizes, if that is known."""
        inputs, results = function["function_type"].inputs, function["function_type"].results
        ends, sizes = list(exits(function)), dict[int, list[int]]()
        for at in places:
            parameter, sizes[at] = function.body.add_argument(results[at]), []
            for end in ends:
                value = end.operands[at]
                if (allocation := value.made_by("memref.alloc")) and self._may_hoist(allocation):
                    sizes[at] = list(map(function.body.args.index, allocation.operands))
                    allocation.replace_with([parameter])
                else:
                    Builder.before(end).op("memref.copy", value, parameter)
        kept = [at for at in range(len(results)) if at not in places]
        for end in ends:
            end.set_group("values", [end.operands[at] for at in kept])
        types = types_of(function.body.args), tuple(results[at] for at in kept)
        function.props["function_type"] = t.FunctionType(*types)
        given = function["res_attrs"] or (DictAttr(),) * len(results)
        mark = {"bufferize.result": UNIT} if self.add_result_attr else {}
        added = tuple(DictAttr.of(dict(given[at].items) | mark) for at in places)
        for name, listed in (
            ("arg_attrs", (function["arg_attrs"] or (DictAttr(),) * len(inputs)) + added),
            ("res_attrs", tuple(given[at] for at in kept)),
        ):
            function.props[name] = listed if any(each.items for each in listed) else None
        return sizes

    def _may_hoist(self, allocation: Operation) -> bool:
        function = allocation.enclosing("func.func")
        if not allocation.operands or function is None:
            return self.hoist_static_allocs
        is_given = all(size in function.body.args for size in allocation.operands)
        return self.hoist_dynamic_allocs and is_given and len(list(exits(function))) == 1


def _change_call(call: Operation, sizes: dict[int, list[int]]) -> None:
    b, outputs = Builder.before(call), list[Value]()
    for at, given in sizes.items():
        type = t.as_memref(call.results[at].type)
        plain = t.MemRefType(type.shape, type.element, None, type.space)
        if len(given) != type.shape.count(None) or not buffers.always_casts(plain, type):
            raise call.error(f"cannot allocate its result of type {type} before the call")
        buffer = b("memref.alloc", [call.operands[each] for each in given], to=plain)
        outputs.append(tensors.cast(b, buffer, type))
        call.results[at].replace_uses(outputs[-1])
    call.results = [result for at, result in enumerate(call.results) if at not in sizes]
    call.set_group("arguments", call.operands + outputs)
    call.props.update(arg_attrs=None, res_attrs=None)
