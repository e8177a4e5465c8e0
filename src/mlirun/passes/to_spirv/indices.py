"""Converting the index dialect alone, and going on from where that has left a kernel."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.rewrite import CAST, KEEP, Patterns, Replacement, Rewriter
from mlirun.ir.symbols import SymbolTable
from mlirun.passes.expand import arith
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_spirv.instructions import INSTRUCTIONS, Converter
from mlirun.passes.to_spirv.rewriter import Environment

LEFT_CASTS = Patterns()
_PATTERNS = Patterns()


@dataclass(frozen=True)
class IndexToSpirv(Pass):
    """Convert the index dialect to spirv."""

    name = "convert-index-to-spirv"
    anchor = "builtin.module"

    use_64bit_index: bool = False

    def run(self, op: Operation, context: Context) -> None:
        env = Environment(frozenset(), t.i64 if self.use_64bit_index else t.i32, lanes=1)
        following = arith.DIVISIONS | arith.EXTREMES | INSTRUCTIONS
        _IndexConverter(op, env, SymbolTable(op)).run(_PATTERNS, for_created=following)


class _IndexConverter(Converter):
    def convert(self, type: Type) -> Type:
        return self.env.index if type is t.index else type


@_PATTERNS(*arith.INDEX)
def _as_arith(rw: Converter, op: Operation) -> Replacement:
    op.set_operands(rw.all_converted(op.operands))
    return arith.INDEX[op.name](rw, op)


@_PATTERNS("index.constant", "index.bool.constant", "index.sizeof")
def _constant(rw: Converter, op: Operation) -> Value:
    return rw.literal(op.props.get("value", rw.env.index.width), rw.convert(op.result.type))


@_PATTERNS("index.casts", "index.castu")
def _cast(rw: Converter, op: Operation) -> Value:
    value, type = rw.converted(op.operands[0]), rw.convert(op.result.type)
    if value.type is type or t.i1 in (value.type, type):
        return emit.resize(rw, value, type, signed=op.name == "index.casts")
    return rw("spirv.SConvert" if op.name == "index.casts" else "spirv.UConvert", value, to=type)


@LEFT_CASTS(CAST)
def _left_cast(rw: Rewriter, op: Operation) -> Replacement:
    if len(op.operands) == len(op.results) == 1:
        ends = set(types_of(op.operands + op.results))
        if ends in ({t.index, t.i32}, {t.index, t.i64}):
            return rw("arith.index_cast", op.operands[0], to=op.result.type)
    return KEEP
