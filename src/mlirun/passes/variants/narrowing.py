"""Computing in 32 bits the indices that have a bound."""

from __future__ import annotations

from mlirun.analysis.bounds import Bounds
from mlirun.builders import emit
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import constant_of, integer_of
from mlirun.passes.variants.addresses import split_constant

_MAY_WRAP = ("arith.addi", "arith.subi", "arith.muli", "arith.shli")


def narrow_indices(kernel: Operation, bounds: Bounds) -> None:
    """Every choice is made before any change, since `bounds` reads the ops as they were."""
    chosen = [op for op in kernel.walk() if _fits(op, bounds)]
    for op in chosen:
        if op.name == "arith.addi":
            _leave_offset_to_accesses(op)
        (_narrow_loop if op.name == "scf.for" else _narrow)(op)


def _leave_offset_to_accesses(op: Operation) -> None:
    """A constant that is added in 64 bits becomes part of the instruction."""
    b, (rest, offset) = Builder.before(op), split_constant(op.result)
    if offset:
        op.result.replace_uses(emit.constant(b, emit.add(b, rest, offset)), _has_wide_address)


def _has_wide_address(op: Operation) -> bool:
    return "indices" in op.definition.positions and not is_workgroup(op.operand("memref").type)


def _fits(op: Operation, bounds: Bounds) -> bool:
    if op.name == "scf.for":
        needed = [*map(bounds.of, op.operands[:3]), bounds.of_counter(op)]
    elif op.name.startswith("arith.") and op.operands and op.operands[-1].type is t.index:
        if not op.operands[1:] or op.results[1:]:
            return False
        needed = [bounds.of(x) for x in op.operands + op.results if x.type is t.index]
        if op.name == "arith.remui" and needed[0] and needed[0].below:
            return False  # The result is small, but depends on all 64 bits.
    else:
        return False
    return bounds.rely_on(needed)


def _word(b: Builder, value: Value) -> Value:
    if value.type is not t.index:
        return value
    if (number := integer_of(constant_of(value))) is not None:
        return emit.constant(b, number, t.i32)
    cast = value.made_by("arith.index_cast")
    if cast and cast.operands[0].type is t.i32:
        return cast.operands[0]
    return emit.resize(b, value, t.i32, signed=True)


def _narrow(op: Operation) -> None:
    op.set_operands([_word(Builder.before(op), value) for value in op.operands])
    if op.name in _MAY_WRAP:
        op.props["overflowFlags"] = frozenset({"nsw"})
    if op.result.type is t.index:
        _retype(Builder.after(op), op.result)


def _narrow_loop(loop: Operation) -> None:
    words = [_word(Builder.before(loop), value) for value in loop.operands[:3]]
    loop.set_operands(words + loop.operands[3:])
    _retype(Builder.at_start(loop.body, loop.loc), loop.body.args[0])


def _retype(b: Builder, value: Value) -> None:
    value.type = t.i32
    wide = emit.resize(b, value, t.index, signed=True)
    value.replace_uses(wide, lambda user: user is not wide.op)
