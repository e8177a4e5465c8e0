"""Letting a tensor map follow its memref to the device, under `mlirun run`.

A map holds an address, and the memref's address on the device is known only at the launch. So the
op that makes the map moves into the kernel, where the analyses see an ordinary use of a memref
argument. Once they have brought the arguments to the device, it moves out in front of the launch,
which passes the map by value. A map whose maker the launch cannot see is passed by its address.
"""

from __future__ import annotations

from mlirun.builders.buffers import any_of_rank
from mlirun.builders.launches import add_parameter
from mlirun.dialects.gpu.launch import by_kernel
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, DictAttr, IntegerAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.effects import is_device_only
from mlirun.ir.symbols import Symbols
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import keep_only_reachable
from mlirun.passes.simplify.inline import Inliner
from mlirun.passes.to_llvm.host import BY_VALUE, MAP_TYPE
from mlirun.targets.llvm import GRID_CONSTANT

_CREATE = "nvgpu.tma.create.descriptor"
_MAP_PARAMETER = DictAttr.of(
    {"llvm.align": IntegerAttr(64), "llvm.byval": MAP_TYPE, GRID_CONSTANT: UNIT}
)


def _is_map(type: Type) -> bool:
    return str(type).startswith("!nvgpu.tensormap.")


def _launches(module: Operation) -> dict[Operation, list[Operation]]:
    return by_kernel(module.find("gpu.launch_func"), Symbols())


def _drop_unused_parameters(kernel: Operation, calls: list[Operation], wanted: set[Value]) -> None:
    """Remove those among `wanted` that nothing uses."""
    count = len(kernel["function_type"].inputs)
    parameters = kernel.body.args[:count]
    kept = [at for at, value in enumerate(parameters) if value.users or value not in wanted]
    kernel.body.args[:count] = parameters = [parameters[at] for at in kept]
    kernel.props["function_type"] = t.FunctionType(types_of(parameters), ())
    if kernel["arg_attrs"]:
        kernel.props["arg_attrs"] = tuple(kernel["arg_attrs"][at] for at in kept)
    for call in calls:
        arguments = call.group("args")
        call.set_group("args", [arguments[at] for at in kept])


class SinkTensorMaps(Pass):
    """Move the making of each tensor map into the kernels that use it."""

    name = "mlirun-sink-tensor-maps"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        makers = op.find(_CREATE)
        if not makers:
            return
        may_stay = all(is_device_only(maker.operands[0]) for maker in makers)
        _inline_carriers(op)
        for kernel, calls in _launches(op).items():
            maps = {x: at for at, x in enumerate(kernel.body.args) if _is_map(x.type)}
            for parameter, position in maps.items():
                if not may_stay or _have_like_makers(calls, position):
                    parameter.replace_uses(_sink(kernel, calls, position))
            _drop_unused_parameters(kernel, calls, set(maps))
        for maker in op.walk("gpu.module"):
            if maker.name == _CREATE and not maker.result.users:
                maker.erase()


def _inline_carriers(module: Operation) -> None:
    """Inline the host's functions that take or give a map, so that each launch sees its maker."""
    graph = Inliner(module)
    types = {function: function["function_type"] for function in graph.callers}
    carriers = {x for x, type in types.items() if any(map(_is_map, type.inputs + type.results))}
    carriers -= graph.recursive()
    graph.inline(carriers)
    keep_only_reachable(module, [each for each in module.body.ops() if each not in carriers])


def _have_like_makers(calls: list[Operation], position: int) -> bool:
    makers = [call.group("args")[position].made_by(_CREATE) for call in calls]
    types = {maker and maker.operands[0].type for maker in makers}
    return len(types) == 1 and None not in types


def _sink(kernel: Operation, calls: list[Operation], position: int) -> Value:
    """Pass a memref and a box, and make from them the map for a parameter."""
    makers = []
    for call in calls:
        maker = call.group("args")[position].made_by(_CREATE)
        if maker is None:
            raise call.error(
                "is given a tensor map through a loop, branch or selection, which is supported"
                " only if all tensor maps are made from the memory of 'gpu.alloc'"
            )
        makers.append(maker)
    tensor, *box = makers[0].operands
    unranked, ranked = tensor.type, any_of_rank(tensor, len(box))
    for call, maker in zip(calls, makers, strict=True):
        source = maker.operands[0]
        if source.type is not unranked:
            raise maker.error(f"maps {source.type} for a kernel that is also given {unranked}")
        if cast := source.made_by("memref.cast"):
            source = cast.operands[0]
        if getattr(source.type, "rank", len(box)) != len(box):
            raise maker.error(f"has a box of rank {len(box)} for {source.type}")
        memref = Builder.before(call)("memref.cast", source, to=ranked)
        call.set_group("args", [*call.group("args"), memref, *maker.operands[1:]])
    b = Builder.at_start(kernel.body, makers[0].loc)
    memref, *sizes = (add_parameter(kernel, type) for type in (ranked, *types_of(box)))
    from mlirun.dialects.nvgpu.copies import SUNK

    tensor = b("memref.cast", memref, to=unranked)
    return b(_CREATE, tensor, sizes, to=makers[0].result.type, attrs={SUNK: UNIT})


class HoistTensorMaps(Pass):
    """Move the making of each tensor map in front of its launch, and pass the map by value."""

    name = "mlirun-hoist-tensor-maps"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for kernel, calls in _launches(op).items() if op.find(_CREATE) else ():
            spent: set[Value] = set()
            for maker in kernel.find(_CREATE):
                cast = maker.operands[0].op
                assert cast is not None
                spent.update(cast.operands + maker.operands[1:])
                maker.attrs[BY_VALUE] = UNIT
                for call in calls:
                    given = dict(zip(kernel.body.args, call.group("args"), strict=False))
                    for each in (cast, maker):
                        Builder.before(call).insert(each.clone(given))
                    call.set_group("args", [*call.group("args"), given[maker.result]])
                maker.replace_with([_add_map_parameter(kernel, maker.result.type)])
                if not cast.result.users:
                    cast.erase()
            _drop_unused_parameters(kernel, calls, spent)


def _add_map_parameter(kernel: Operation, type: Type) -> Value:
    others = kernel["arg_attrs"] or (DictAttr(),) * len(kernel["function_type"].inputs)
    parameter = add_parameter(kernel, type)
    kernel.props["arg_attrs"] = (*others, _MAP_PARAMETER)
    return parameter
