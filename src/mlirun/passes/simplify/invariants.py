"""Moving in front of a loop what is the same in all of its iterations."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mlirun.analysis.dependences import Access, Dependences, accesses_in
from mlirun.dialects.affine.patterns import affine_trip_count
from mlirun.dialects.scf.trips import trip_count
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, may_divide_by_zero
from mlirun.ir.core import Operation, tensors, types_of
from mlirun.ir.effects import effects_of, memrefs, only_loads
from mlirun.ir.folding import known_integer
from mlirun.ir.structure import outside_values
from mlirun.passes.manager.base import Context, Pass

_AFFINE_LOOPS = ("affine.for", "affine.parallel")
_LOOPS = (*_AFFINE_LOOPS, "scf.for", "scf.while", "scf.parallel", "scf.forall")
_LEADING = ("scf.if", "scf.yield", "affine.if", "affine.for", "affine.yield", "linalg.yield")
_OF_SHAPES = [
    f"tensor.{x}" for x in "extract_slice insert_slice expand_shape collapse_shape".split()
]


class LoopInvariantCodeMotion(Pass):
    """Move pure ops out of the loops that they do not depend on."""

    name = "loop-invariant-code-motion"

    def run(self, op: Operation, context: Context) -> None:
        for loop in reversed(op.find(*_LOOPS)):
            _hoist(loop, lambda _: False)


class AffineInvariantCodeMotion(Pass):
    """Move pure ops, and loads of memory that stays the same, out of affine loops."""

    name = "affine-loop-invariant-code-motion"

    def run(self, op: Operation, context: Context) -> None:
        dependences = Dependences(op, context.aliases)
        for loop in reversed(op.find(*_AFFINE_LOOPS)):
            _hoist(loop, partial(_loads_the_same, dependences, accesses_in(loop)))


def _loads_the_same(dependences: Dependences, accesses: list[Access] | None, op: Operation) -> bool:
    if accesses is None or not only_loads(op):
        return False
    read = [each.memref for each in accesses if each.op is op]
    written = (each.memref for each in accesses if each.writes)
    return not any(dependences.may_overlap(x, y) for x in written for y in read)


def _hoist(loop: Operation, may_move_load: Callable[[Operation], bool]) -> None:
    assert loop.block is not None
    trips = affine_trip_count(loop) if loop.name == "affine.for" else trip_count(loop)
    is_reached = bool(trips)  # Whether the op at hand surely runs.
    for op in [op for region in loop.regions for op in region.blocks[0].ops()[:-1]]:
        inside = [each for each in op.walk() if not _only_leads(each)]
        may_move = all(map(_is_always_defined, inside)) or (
            is_reached and all(each.has("pure") or may_move_load(each) for each in inside)
        )
        if may_move and not any(map(loop.defines, outside_values(op))):
            loop.block.insert(op, loop)
        is_reached = is_reached and all((x := effects_of(each)) and not x.stops for each in inside)


def _only_leads(op: Operation) -> bool:
    """Whether it does no more than enter a region a finite number of times, or leave one."""
    if op.name == "scf.for":
        return (known_integer(op.operands[2]) or 0) > 0
    return op.name in _LEADING and not _may_divide_by_zero(op)


def _is_always_defined(op: Operation) -> bool:
    """Whether it is pure, and harmless where the program would not have run it."""
    if op.name in ("memref.dim", "tensor.dim"):
        rank = getattr(op.operands[0].type, "rank", 0)
        return known_integer(op.operands[1]) in range(rank)
    if tensors(op.operands) and not op.has("elementwise"):
        return _is_verified_whole(op)
    if not op.has("pure") or op.regions:
        return False
    if op.has("divides"):
        return known_integer(op.operands[-1]) not in (None, 0, -1)
    if op.name == "affine.delinearize_index":
        return not op.group("dynamic_basis")
    return not _may_divide_by_zero(op)


def _may_divide_by_zero(op: Operation) -> bool:
    maps = (each for each in op.props.values() if isinstance(each, AffineMap))
    return any(may_divide_by_zero(expr) for each in maps for expr in each.results)


def _is_verified_whole(op: Operation) -> bool:
    """Whether an op on tensors has all its sizes and places in its text, which the verifier saw."""
    types = types_of(op.operands + op.results)
    is_static = all(t.is_number(x) or getattr(x, "count", None) for x in types)
    is_known = op.name in _OF_SHAPES or op.name.startswith("linalg.")
    return is_known and is_static and t.index not in types and not memrefs(op.operands)
