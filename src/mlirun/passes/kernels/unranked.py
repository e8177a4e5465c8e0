"""Passing unranked memrefs to kernels, which cannot follow a pointer to the host's descriptor.

Each goes as its rank, and a strided memref of a fixed rank whose spare dimensions have size 1.
"""

from __future__ import annotations

from mlirun.builders import tensors
from mlirun.builders.buffers import any_of_rank, for_each_rank
from mlirun.builders.launches import add_parameter
from mlirun.builders.memrefs import sizes_of
from mlirun.dialects.gpu import kernels, launch
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.symbols import Symbols, scope_of
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.inline import Inliner
from mlirun.support.limits import HIGHEST_DYNAMIC_RANK

_ANY_RANK = ("memref.dim", "memref.reinterpret_cast", "memref.extract_aligned_pointer_as_index")


class RankKernelArguments(Pass):
    """Give each unranked argument of a kernel a rank."""

    name = "mlirun-rank-kernel-arguments"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        launches = filter(_passes_unranked, op.find("gpu.launch_func"))
        for kernel, calls in launch.by_kernel(launches, Symbols()).items():
            inliner = Inliner(scope_of(kernel))
            takers = (
                x for x in inliner.callers if any(map(_is_unranked, x["function_type"].inputs))
            )
            inliner.inline_within([kernel], set(takers))
            for at, parameter in enumerate(kernels.parameters_of(kernel)):
                if _is_unranked(parameter.type):
                    _give_rank(kernel, calls, at)


def _is_unranked(type: object) -> bool:
    return isinstance(type, t.UnrankedMemRefType)


def _passes_unranked(call: Operation) -> bool:
    return any(map(_is_unranked, types_of(call.group("args"))))


def _give_rank(kernel: Operation, calls: list[Operation], at: int) -> None:
    parameter = kernel.body.args[at]
    given = [_behind_cast(call.group("args")[at]) for call in calls]
    seen = [*given, *(user.result for user in parameter.users if user.name == "memref.cast")]
    highest = max(1, *(getattr(each.type, "rank", HIGHEST_DYNAMIC_RANK) for each in seen))
    for call, memref in zip(calls, given, strict=True):
        b, arguments = Builder.before(call), call.group("args")
        arguments[at] = _padded(b, memref, highest)
        call.set_group("args", [*arguments, b("memref.rank", memref)])
    parameter.type, rank = any_of_rank(parameter, highest), add_parameter(kernel, t.index)
    inputs = types_of(kernels.parameters_of(kernel))
    kernel.props["function_type"] = t.FunctionType(inputs, ())
    for user in list(parameter.users):
        if user.name == "memref.rank":
            user.replace_with([rank])
        elif user.name == "memref.cast":
            user.replace_with(
                [_narrowed(Builder.before(user), parameter, t.as_memref(user.result.type))]
            )
        elif user.name not in _ANY_RANK:
            raise user.error(
                "cannot take a kernel's unranked argument; cast that to a ranked memref"
            )


def _behind_cast(memref: Value) -> Value:
    cast = memref.made_by("memref.cast")
    return cast.operands[0] if cast else memref


def _padded(b: Builder, memref: Value, highest: int) -> Value:
    def of_ranked(source: Value) -> Value:
        rank = t.as_memref(source.type).rank
        source, spare = tensors.cast(b, source, any_of_rank(source, rank)), highest - rank
        if spare:
            last = [tuple(range(rank - 1, highest))] if rank else []
            groups = [(dim,) for dim in range(rank - 1)] + last
            shape = (None,) * rank + (1,) * spare
            wide = any_of_rank(source, highest)
            type = t.MemRefType(shape, wide.element, wide.layout, wide.space)
            source = b(
                "memref.expand_shape",
                source,
                sizes_of(b, source),
                to=type,
                reassociation=tuple(groups),
                static_output_shape=shape,
            )
        return tensors.cast(b, source, any_of_rank(source, highest))

    if isinstance(memref.type, t.MemRefType):
        return of_ranked(memref)
    by_rank = for_each_rank(
        b,
        b("memref.rank", memref),
        lambda x: [of_ranked(tensors.cast(b, memref, any_of_rank(memref, x)))],
    )
    return by_rank[0]


def _narrowed(b: Builder, padded: Value, type: t.MemRefType) -> Value:
    highest = t.as_memref(padded.type).rank
    sizes: list[Value | int] = [*sizes_of(b, padded)[: type.rank], *[1] * (highest - type.rank)]
    groups, props = Slice([0] * highest, sizes, [1] * highest).spelt()
    part = b("memref.subview", padded, *groups, to=any_of_rank(padded, type.rank), **props)
    return tensors.cast(b, part, type)
