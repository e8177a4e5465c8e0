"""Ops whose result is poison for some operands, which is a fault once that result is used.

They are marked before any other pass runs. So no fold hides one, and no expansion adds one.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

from mlirun.builders import emit
from mlirun.dialects.mlirun import POISON_UNLESS
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, StringAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.rewrite import computes_on_tensors
from mlirun.passes.check.instrumenter import Instrumenter, Sites

# On the program's own `ub.poison`. Its value keeps those of two lines from being merged.
_WRITTEN_AT = "mlirun.written_at"
_SHIFTS = ("arith.shli", "arith.shrsi", "arith.shrui", "index.shl", "index.shrs", "index.shru")
_SIGNED_DIVISIONS = (
    *(f"arith.{kind}si" for kind in ("div", "ceildiv", "floordiv")),
    *(f"index.{kind}s" for kind in ("div", "ceildiv", "floordiv")),
)
_WRAPPING = {
    "arith.addi": "{} + {}",
    "arith.subi": "{} - {}",
    "arith.muli": "{} * {}",
    "arith.shli": "{} << {}",
    "arith.trunci": "{}",
}
_LARGEST_EXPONENT = 1023  # Of an f64.


def mark(module: Operation) -> None:
    if any(map(computes_on_tensors, filter(_rules, module.walk()))):
        from mlirun.passes.tensors.steps import expand_tensor_ops

        expand_tensor_ops(module, only=lambda op: bool(_rules(op)))
    for op in module.walk():
        # A mask has room for one op only.
        if not computes_on_tensors(op) and not (op.parent and op.parent.name == "vector.mask"):
            for rule in _rules(op):
                rule(op)


def _rules(op: Operation) -> list[Callable[[Operation], None]]:
    found = [_RULES[op.name]] if op.name in _RULES else []
    if op.name in _WRAPPING and op["overflowFlags"]:
        found.append(_no_wrap)
    if op.name.startswith("arith.") and op.props.get("isExact"):
        found.append(_exact)
    return found


def _unless(
    b: Builder, holds: Value, value: Value, message: str, *shown: Value, kind: str = "poison"
) -> Value:
    if known_integer(holds):
        return value
    first, second, *_ = *shown, holds, holds
    return b(POISON_UNLESS, holds, value, first, second, kind=kind, message=message)


def _mark_result(op: Operation, test: Callable[[Builder], Value], text: str, *shown: Value) -> None:
    users, b = set(op.result.users), Builder.after(op)
    op.result.replace_uses(_unless(b, test(b), op.result, text, *shown), users.__contains__)


def _scalar(op: Operation) -> Type:
    return t.scalar_of(op.result.type)


def _shift(op: Operation) -> None:
    """The amount is marked, so that what tests the result's flags has a number to work on."""
    b, (value, amount) = Builder.before(op), op.operands
    fits = emit.compare(b, "ule", amount, t.bit_width(amount.type) - 1)
    message = f"the shift by {{}} is too far for {_scalar(op)}"
    op.set_operands([value, _unless(b, fits, amount, message, amount)])


def _signed_division(op: Operation) -> None:
    def fits(b: Builder) -> Value:
        pairs = zip(op.operands, (-1 << t.bit_width(op.result.type) - 1, -1), strict=True)
        return emit.arith(b, "ori", *(emit.compare(b, "ne", *pair) for pair in pairs))

    _mark_result(op, fits, f"{{}} / {{}} overflows {_scalar(op)}", *op.operands)


def _no_wrap(op: Operation) -> None:
    for flag in sorted(op.props.pop("overflowFlags")):
        kind = "a signed" if flag == "nsw" else "an unsigned"
        message = f"{_WRAPPING[op.name]} overflows {kind} {_scalar(op)}, in spite of '{flag}'"
        _mark_result(op, partial(_fits, op, flag == "nsw"), message, *op.operands)


def _fits(op: Operation, is_signed: bool, b: Builder) -> Value:
    """Whether the op has not wrapped."""
    lhs, rhs, result = op.operands[0], op.operands[-1], op.result
    if op.name == "arith.trunci":
        return emit.compare(b, "eq", emit.resize(b, result, t.scalar_of(lhs.type), is_signed), lhs)
    if op.name == "arith.shli":
        back = emit.arith(b, "shrsi" if is_signed else "shrui", result, rhs)
        return emit.compare(b, "eq", back, lhs)
    if op.name == "arith.muli":
        high = b.op(f"arith.mul{'si' if is_signed else 'ui'}_extended", lhs, rhs).results[1]
        sign = emit.arith(b, "shrsi", result, t.bit_width(lhs.type) - 1) if is_signed else 0
        return emit.compare(b, "eq", high, sign)
    small, large = (lhs, result) if op.name == "arith.addi" else (result, lhs)
    if not is_signed:
        return emit.compare(b, "ule", small, large)
    orders = emit.compare(b, "sle", small, large), emit.compare(b, "sge", rhs, 0)
    return emit.compare(b, "eq", *orders)


def _exact(op: Operation) -> None:
    del op.props["isExact"]
    (lhs, rhs), is_shift = op.operands, op.name in _SHIFTS

    def is_exact(b: Builder) -> Value:
        back = emit.arith(b, "shli" if is_shift else "muli", op.result, rhs)
        return emit.compare(b, "eq", back, lhs)

    problem = "{} >> {} loses bits" if is_shift else "{} / {} has a remainder"
    _mark_result(op, is_exact, f"{problem}, in spite of 'exact'", lhs, rhs)


def _float_to_integer(op: Operation) -> None:
    is_signed = op.name == "arith.fptosi"
    end = 2.0 ** min(t.bit_width(op.result.type) - is_signed, _LARGEST_EXPONENT)

    def fits(b: Builder) -> Value:
        value = op.operands[0]
        if t.bit_width(value.type) < 64:
            value = b("arith.extf", value, to=t.shaped_like(value.type, t.f64))
        # The sum is exact near the lowest integer, where a constant for 1 less might not be.
        above = emit.compare(b, "ogt", emit.arith(b, "addf", value, end * is_signed), -1.0)
        return emit.arith(b, "andi", above, emit.compare(b, "olt", value, end))

    kind = "a signed" if is_signed else "an unsigned"
    _mark_result(op, fits, f"the float is a NaN, or outside the range of {kind} {_scalar(op)}")


def _position(op: Operation) -> None:
    if -1 in op["static_position"]:
        _mark_result(op, partial(_constant_mask, op, [0]), "the position -1 gives poison")
    b, shape = Builder.before(op), t.as_vector(op.operands[op.name == "vector.insert"].type).shape
    sizes = (size for size, at in zip(shape, op["static_position"], strict=False) if at is None)
    marked = []
    for at, size in zip(op.group("dynamic_position"), sizes, strict=True):
        message = f"the position {{}} is outside a vector of shape {list(shape)}"
        is_inside = emit.compare(b, "ult", at, size or 1)
        marked.append(_unless(b, is_inside, at, message, at, kind="out-of-bounds"))
    op.set_group("dynamic_position", marked)
    op.props["static_position"] = tuple(0 if at == -1 else at for at in op["static_position"])


def _shuffle(op: Operation) -> None:
    if -1 in op["mask"]:
        rows = [int(at != -1) for at in op["mask"]]
        _mark_result(op, partial(_constant_mask, op, rows), "the position -1 gives poison")
        op.props["mask"] = tuple(max(at, 0) for at in op["mask"])


def _constant_mask(op: Operation, rows: list[int], b: Builder) -> Value:
    """For the op's result, in which each of `rows` stands for an equal share of the lanes."""
    type = t.shaped_like(op.result.type, t.i1)
    if not isinstance(type, t.VectorType):
        return emit.constant(b, rows[0], type)
    lanes = [bit for bit in rows for _ in range(type.count // len(rows))]
    return b("arith.constant", value=DenseAttr.of(type, lanes))


def _written(op: Operation) -> None:
    type = op.result.type
    if t.is_number(t.scalar_of(type)) or isinstance(type, t.ComplexType | t.MemRefType):
        op.attrs[_WRITTEN_AT] = StringAttr(str(op.loc.shown_at))


_RULES: dict[str, Callable[[Operation], None]] = {
    **dict.fromkeys(_SHIFTS, _shift),
    **dict.fromkeys(_SIGNED_DIVISIONS, _signed_division),
    **dict.fromkeys(("arith.fptosi", "arith.fptoui"), _float_to_integer),
    **dict.fromkeys(("vector.extract", "vector.insert"), _position),
    "vector.shuffle": _shuffle,
    "ub.poison": _written,
}


def instrument(module: Operation, sites: Sites) -> None:
    """Poison becomes 0 with an origin, since LLVM may do anything with its own poison."""
    rw = Instrumenter(module, sites)
    for op in rw.ops():
        if op.name == POISON_UNLESS or _WRITTEN_AT in op.attrs:
            rw.move_before(op)
            value = _tested(rw, op) if op.operands else _poison(rw, op)
            op.replace_with([rw.cast(value, op.result.type)])


def _poison(rw: Instrumenter, op: Operation) -> Value:
    origin = rw.origin_unless(rw.constant(0, t.i1), "poison", "the value is 'ub.poison'")
    return rw("mlirun.with_origin", rw("llvm.mlir.zero", to=rw.convert(op.result.type)), origin)


def _tested(rw: Instrumenter, op: Operation) -> Value:
    """Where all is well, this costs one branch."""
    operands = holds, value, *_ = rw.all_converted(op.operands)

    def judge(holds: Value, value: Value, *shown: Value) -> Value:
        # What was computed from an undefined value is reported as that.
        excused, gaps = rw.or_undefined(holds), shown[: op["message"].count("{}")]
        origin = rw.origin_unless(excused, op["kind"], op["message"], *gaps)
        harmless = rw("llvm.select", holds, value, rw("llvm.mlir.zero", to=value.type))
        return rw("mlirun.with_origin", harmless, origin)

    def judge_lane(lane: Value, vector: Value) -> list[Value]:
        judged = judge(*(rw("llvm.extractelement", each, lane) for each in operands))
        return [rw("llvm.insertelement", vector, judged, lane)]

    def judge_all() -> list[Value]:
        if isinstance(value.type, t.VectorType):
            return emit.for_(rw, rw.constant(0), value.type.count, judge_lane, [value])
        return [judge(*operands)]

    return emit.if_(rw, rw.in_all_lanes(holds), lambda: [value], judge_all)[0]
