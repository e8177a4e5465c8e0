"""The loop that runs a phase for all threads of a block: by gangs if it can, else one by one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from mlirun.builders import emit
from mlirun.builders.blocks import move_body
from mlirun.builders.emit import Size, product
from mlirun.dialects.gpu.ids import AXES
from mlirun.dialects.gpu.kernels import known_size
from mlirun.dialects.scf.trips import trip_count
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.passes.simd import Unfit
from mlirun.passes.simd.gang import Gang, Lanes
from mlirun.passes.simd.ramps import DIVISIONS
from mlirun.passes.simd.varying import SUBGROUP_OPS, THREAD_IDS, varying_in_gang
from mlirun.passes.simd.widener import Widener
from mlirun.targets.cpu import LANES
from mlirun.targets.target import Target

_USUAL_WIDTH, _NARROWEST = 16, 4
_USUAL_ROUNDS, _GATHER_COST = 32, 6
_MOST_DIVISIONS = 24  # LLVM writes each one out for every lane.


class _Ids(NamedTuple):
    """The arguments of a phase."""

    x: Value
    y: Value
    z: Value
    number: Value
    lane: Value
    subgroup: Value


def run_for_all_threads(phase: Operation, kernel: Operation, target: Target) -> None:
    if phase.body.first is not phase.body.last:
        b = Builder.before(phase)
        sizes: Sequence[Size] = known_size(kernel, "block") or [
            b("gpu.block_dim", dimension=axis) for axis in AXES
        ]
        _ids_as_arguments(phase)
        has_subgroups = bool(phase.find(*SUBGROUP_OPS))
        g = Gang(phase.loc, Block(), LANES if has_subgroups else _width(phase, sizes), target)
        attempt = phase.clone({})
        try:
            _by_gangs(g, attempt, sizes, has_subgroups)
        except Unfit:
            if has_subgroups:
                raise
            g.discard()
            _one_by_one(b, phase, sizes)
        for op in g.block.ops():
            b.insert(op)
        attempt.erase()
    phase.erase()


def _ids_as_arguments(phase: Operation) -> None:
    ids = _Ids(*(phase.body.add_argument(t.index) for _ in _Ids._fields))
    for op in phase.find(*THREAD_IDS):
        at = THREAD_IDS.index(op.name)
        op.replace_with([ids[at + 2] if at else ids[AXES.index(op["dimension"])]])


def _nest(
    b: Builder, sizes: Sequence[Size], steps: Sequence[int], body: Callable[..., None], *ids: Value
) -> None:
    """`body(*ids)` in loops of which the first is innermost."""
    if len(ids) == len(sizes):
        return body(*ids)
    size, step = sizes[-1 - len(ids)], steps[-1 - len(ids)]
    if isinstance(size, int) and size <= step:
        return _nest(b, sizes, steps, body, emit.constant(b, 0), *ids)
    block = Block([t.index])
    with b.at(block):
        _nest(b, sizes, steps, body, block.args[0], *ids)
        b.op("scf.yield")
    bounds = [emit.constant(b, each) for each in (0, size, step)]
    b.op("scf.for", *bounds, to=(), regions=[Region([block])])
    return None


def _number(b: Builder, ids: Sequence[Value], sizes: Sequence[Size]) -> Value:
    return emit.constant(b, emit.row_major(b, ids[::-1], sizes[::-1]))


def _in_subgroups(b: Builder, number: Value) -> list[Value]:
    return [emit.arith(b, mnemonic, number, LANES) for mnemonic in ("remui", "divui")]


def _one_by_one(b: Builder, phase: Operation, sizes: Sequence[Size]) -> None:
    def thread(*ids: Value) -> None:
        number = _number(b, ids, sizes)
        move_body(b, phase.body, [*ids, number, *_in_subgroups(b, number)])

    _nest(b, sizes, (1, 1, 1), thread)


def _by_gangs(g: Gang, phase: Operation, sizes: Sequence[Size], has_subgroups: bool) -> None:
    """A gang lies along the first axis that has several threads, or else is a subgroup."""
    ids = _Ids(*phase.body.args)
    axis, width = _gang_axis(sizes), g.width
    length, head = sizes[axis], Builder.at_start(phase.body, phase.loc)
    is_one_row = all(size == 1 for size in sizes[axis + 1 :])
    if has_subgroups and not is_one_row and not _divides(width, length):
        rest = ids.number
        for own, size in zip(ids, sizes, strict=False):
            own.replace_uses(emit.arith(head, "remui", rest, size))
            rest = emit.arith(head, "divui", rest, size)
        axis, length, counter = 0, product(g, sizes), ids.number
        sizes = (length, 1, 1)
    else:
        counter = ids[axis]
    if not has_subgroups:
        for own, value in zip(ids[4:], _in_subgroups(head, ids.number), strict=True):
            own.replace_uses(value)
    if not _divides(width, length):
        _keep_inside(phase, counter, length)
    widener = Widener(g, varying_in_gang(phase, [ids[axis], ids.number, ids.lane]))

    divisions = [op for op in phase.find(*DIVISIONS) if op.result in widener.varying]
    if len(divisions) > _MOST_DIVISIONS and not has_subgroups:
        raise Unfit

    def gang(*first: Value) -> None:
        number = _number(g, first, sizes)
        arguments = [Lanes.exact(each, int(at == axis)) for at, each in enumerate(first)]
        arguments += [Lanes.exact(number, 1), Lanes.exact(emit.constant(g, 0), 1)]
        widener.run(phase.body, [*arguments, Lanes.exact(emit.arith(g, "divui", number, LANES))])

    _nest(g, sizes, [width if at == axis else 1 for at in range(3)], gang)
    if not has_subgroups and _saving(phase.body, widener.gathering, is_in_loop=False) < 0:
        raise Unfit


def _saving(block: Block, gathering: set[Operation], is_in_loop: bool) -> int:
    """Roughly how many instructions a thread is spared.

    A thread that walks through memory of its own does that much faster alone than in a gang.
    """
    total = 0
    for op in block.ops()[:-1]:
        is_loop = op.has("loop")
        inner = (each for region in op.regions for each in region.blocks)
        saved = sum(_saving(each, gathering, is_in_loop or is_loop) for each in inner)
        total += saved * _rounds(op) if is_loop else saved
        total += -_GATHER_COST * is_in_loop if op in gathering else 1
    return total


def _rounds(loop: Operation) -> int:
    trips = trip_count(loop)
    return _USUAL_ROUNDS if trips is None else min(trips, 1 << 20)


def _gang_axis(sizes: Sequence[Size]) -> int:
    return next((at for at, size in enumerate(sizes) if size != 1), 0)


def _divides(width: int, length: Size) -> bool:
    return isinstance(length, int) and length % width == 0


def _width(phase: Operation, sizes: Sequence[Size]) -> int:
    length = sizes[_gang_axis(sizes)]
    if isinstance(length, int) and length < _USUAL_WIDTH:
        return max(_NARROWEST, 1 << (length - 1).bit_length())
    # Each round of a loop waits for the last, and a second vector fills that time.
    is_doubled = _divides(2 * _USUAL_WIDTH, length) and bool(phase.find("scf.for"))
    return _USUAL_WIDTH << is_doubled


def _keep_inside(phase: Operation, counter: Value, length: Size) -> None:
    """Switch off the lanes of the last gang that stand for no thread."""
    assert phase.body.first is not None
    inside, b = phase.body.split_before(phase.body.first), Builder(phase.loc, phase.body)
    exists = emit.compare(b, "ult", counter, length)
    b.op("scf.if", exists, to=(), regions=[Region([inside]), Region()])
    b.op("scf.yield")
