"""Running a function's affine loops on a GPU, the outer ones as blocks and threads."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.dependences import Dependences
from mlirun.builders import emit, launches, tensors
from mlirun.builders.blocks import move_body
from mlirun.builders.emit import Size
from mlirun.builders.nests import Range
from mlirun.dialects.affine.patterns import affine_trip_count
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.ir import types as t
from mlirun.ir.affine import combine
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import allocation_kind, behind_views, memrefs
from mlirun.ir.structure import outside_values
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.schedule.affine.loops import Inputs, inside, rectangular_band

_AXES = 3
_DEEPEST_BLOCK = 64
_FOR_ONE_LAUNCH = "mlirun.for_one_launch"  # The pass may see these again, from another function.


@dataclass(frozen=True)
class AffineForToGpu(Pass):
    """Put each outermost affine.for in a launch. Only independent iterations run at once."""

    name = "convert-affine-for-to-gpu"

    gpu_block_dims: int = 1
    gpu_thread_dims: int = 1

    def __post_init__(self) -> None:
        if not {self.gpu_block_dims, self.gpu_thread_dims} <= set(range(_AXES + 1)):
            raise ValueError(f"can map at most {_AXES} loops to blocks, and as many to threads")

    def run(self, op: Operation, context: Context) -> None:
        dependences, planned = Dependences(op, context.aliases), []
        for loop in op.find("affine.for"):
            if loop.parent and loop.parent.name == "func.func" and not loop.enclosing("gpu.module"):
                if loop.results:
                    raise loop.error("gives results, which a launch cannot; store them instead")
                band = rectangular_band(loop)[: self.gpu_block_dims + self.gpu_thread_dims]
                mapped = list(takewhile(dependences.is_parallel, band))
                planned.append((loop, mapped, _unregistered(dependences.aliases(), loop)))
        for loop, mapped, buffers in planned:
            b = Builder.before(loop)
            unranked = [_without_rank(b, each) for each in buffers]
            for each in unranked:
                b.op("gpu.host_register", each, attrs={_FOR_ONE_LAUNCH: UNIT})
            b = Builder.after(_launch(loop, mapped, self.gpu_block_dims))
            for each in unranked:
                b.op("gpu.host_unregister", each)


def _unregistered(aliases: Aliases, loop: Operation) -> list[Value]:
    """The loop's memory that the program made on the host, where a kernel could not reach it."""

    def is_on_host(buffer: Value) -> bool:
        origins = (x for x in aliases.origins([buffer]) if isinstance(x, Value))
        return any(allocation_kind(each) in ("heap", "stack", "static") for each in origins)

    def is_registered(buffer: Value) -> bool:
        users = (y for x in aliases.sharing([buffer]) if isinstance(x, Value) for y in x.users)
        return any(x.name == "gpu.host_register" and _FOR_ONE_LAUNCH not in x.attrs for x in users)

    used = memrefs(outside_values(loop))
    return [
        x for x in dict.fromkeys(map(behind_views, used)) if is_on_host(x) and not is_registered(x)
    ]


def _without_rank(b: Builder, memref: Value) -> Value:
    old = t.as_any_memref(memref.type)
    return tensors.cast(b, memref, t.UnrankedMemRefType(old.element, old.space))


def _launch(nest: Operation, mapped: Sequence[Operation], block_dims: int) -> Operation:
    """Where a loop has more iterations than its axis can hold, each place takes several."""
    b, inputs = Builder.before(nest), Inputs()
    sizes, strides, threads_left = list[Size](), list[int | None](), MOST_THREADS
    for at, loop in enumerate(mapped):
        trips, most = affine_trip_count(loop), launches.WIDEST_GRID
        if at >= block_dims:
            most = min(threads_left, _DEEPEST_BLOCK if at == block_dims + 2 else MOST_THREADS)
            threads_left //= min(most, most if trips is None else max(trips, 1))
        strides.append(None if trips and trips <= most else most * loop["step"])
        if trips is None:
            first = inputs.value(b, inputs.bounds(loop, "lower"), "max")
            whole = Range(first, inputs.value(b, inputs.bounds(loop, "upper")), loop["step"])
            sizes.append(emit.arith(b, "minui", launches.parts_of(b, whole.trips(b), 1), most))
        else:
            sizes.append(max(1, min(trips, most)))
    launch = launches.launch(b, sizes[:block_dims], sizes[block_dims:])
    top = Builder.before(inside(launch).insert(nest))
    ids = [*launch.body.args[:block_dims], *launch.body.args[_AXES:]]
    starts = []
    for loop, place in zip(mapped, ids, strict=False):
        skipped = combine("*", inputs.symbol(place), loop["step"])
        lower = [combine("+", each, skipped) for each in inputs.bounds(loop, "lower")]
        starts.append(inputs.value(top, lower, "max"))
    for loop, start, stride in zip(mapped, starts, strides, strict=True):
        if stride:
            inputs.set_range(loop, [inputs.symbol(start)], inputs.bounds(loop, "upper"), stride)
        else:
            loop.replace_with(move_body(Builder.before(loop), loop.body, [start]))
    return launch
