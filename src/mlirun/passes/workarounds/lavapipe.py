"""Rewrites that keep lavapipe (Mesa 22.3) from computing wrong values for valid SPIR-V."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.blocks import move_body
from mlirun.builders.formula import Term
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.workarounds import Disguise

_FOLDED = ("arith.addf", "arith.subf", "arith.mulf", "arith.divf")


def hide_zeros(kernel: Operation, disguise: Disguise) -> None:
    """Keep the driver from learning that an operand is zero: it then gives 0 for 0 / 0."""

    def hidden(b: Builder, value: Value) -> Value:
        return disguise(Term(b, value).bits()).as_float(value.type).value

    for op in kernel.find(*_FOLDED):
        b = Builder.before(op)
        op.set_operands([hidden(b, x) if _may_be_a_known_zero(x) else x for x in op.operands])


def _may_be_a_known_zero(value: Value) -> bool:
    op = value.op
    if op is not None and op.has("constant"):
        return bool(op["value"].value == 0)
    if op is not None and op.name in _FOLDED:  # Its other operands are hidden already.
        return all(x.op is not None and x.op.has("constant") for x in op.operands)
    return True


def hide_extensions(kernel: Operation, disguise: Disguise) -> None:
    """The driver compares wrongly where it sees that a 64-bit number was a shorter, signed one."""
    for op in kernel.find("arith.extsi"):
        if op.result.type is t.i64:
            b = Builder.before(op)
            wide = Term(b, b.insert(op.clone({})).result)
            op.replace_with([disguise(wide).value])


def hide_widened_numbers(kernel: Operation, disguise: Disguise) -> None:
    """The driver converts an integer straight to f32 where it sees that it became an f64 first."""
    has_integers = any(
        op.result.type is t.f64 for op in kernel.find("arith.sitofp", "arith.uitofp")
    )
    for op in kernel.find("arith.truncf") if has_integers else ():
        wide = Term(Builder.before(op), op.operands[0])
        op.set_operands([disguise(wide.bits()).as_float(wide.type).value])


def hide_wide_comparisons(kernel: Operation, disguise: Disguise) -> None:
    """With AVX2, the driver's LLVM 15 aborts on a select between words that outlive a barrier.

    It does so only where it sees that the condition compares 64-bit numbers.
    """
    for op in (
        kernel.find("arith.cmpi", "arith.cmpf") if kernel.find("spirv.ControlBarrier") else ()
    ):
        if t.bit_width(op.operands[0].type) == 64:
            b = Builder.before(op)
            word = Term(b, b.copy(op, {}).result).resized(t.i32)
            op.replace_with([disguise(word).compare("ne", 0).value])


def carry_loop_results(kernel: Operation) -> None:
    """Let only carried values leave a loop.

    The driver goes on computing all others for a lane that has left, while its neighbours loop.
    """
    for loop in kernel.find("scf.while"):
        before = loop.regions[0].blocks[0]
        passed = zip(before.terminator.operands[1:], loop.results, strict=True)
        if any(result.users and value.op is not None for value, result in passed):
            _test_at_top(loop)


def _test_at_top(loop: Operation) -> None:
    b, count = Builder.before(loop), len(loop.operands)
    before, after = (region.blocks[0] for region in loop.regions)

    def once(_: Value, *state: Value) -> list[Value]:
        goes_on, *passed = move_body(b, before, state[:count])
        carried = emit.if_(b, goes_on, lambda: move_body(b, after, passed), lambda: state[:count])
        return [goes_on, *carried, *passed]

    unset = [b("ub.poison", to=result.type) for result in loop.results]
    start = [emit.constant(b, 1, t.i1), *loop.operands, *unset]
    loop.replace_with(emit.while_(b, start, lambda goes_on, *_: goes_on, once)[1 + count :])
