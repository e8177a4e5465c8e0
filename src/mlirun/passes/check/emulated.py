"""What the emulation of NVIDIA's ops has left for the checker: calls and conditions."""

from __future__ import annotations

from mlirun.dialects.llvm.types import void
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.check.instrumenter import Instrumenter, Sites

_PATTERNS = Patterns()


def instrument(module: Operation, sites: Sites) -> None:
    Instrumenter(module, sites).run(_PATTERNS, skip="gpu.module")


@_PATTERNS("mlirun.call_checker")
def _call(rw: Instrumenter, op: Operation) -> list[Value]:
    site = [rw.site(op["what"])] if op["what"] else []
    numbers = map(rw.word, op.operands)
    answer = rw.call_checker(op["callee"], *site, *numbers, to=t.i64 if op.results else void)
    return [answer] * len(op.results)


@_PATTERNS("mlirun.require")
def _require(rw: Instrumenter, op: Operation) -> None:
    rw.require(op.operands[0], op["kind"], op["message"], *op.operands[1:])
