"""`vector.print` in a kernel, as `gpu.printf`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from mlirun.ir import types as t
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import Patterns, Rewriter
from mlirun.support.text import joined

PATTERNS = Patterns()

_PUNCTUATION = {"newline": "\n", "comma": ", ", "open": "( ", "close": " )", "no_punctuation": ""}
_MOST_PRINTED_AT_ONCE = 32  # CUDA's own printf takes no more values.


def _pattern(shape: Sequence[int], conversion: str) -> str:
    for size in reversed(shape):
        conversion = f"( {joined([conversion] * size)} )"
    return conversion


@PATTERNS("vector.print")
def _print_in_kernel(rw: Rewriter, op: Operation) -> None:
    printf = partial(rw.op, "gpu.printf")
    if op["stringLiteral"] is not None or not op.operands:
        text = (
            _PUNCTUATION[op["punctuation"]] if op["stringLiteral"] is None else op["stringLiteral"]
        )
        printf(format=text.replace("%", "%%"))
        return
    values, type = op.operands, op.operands[0].type
    if t.bit_width(type) > 64:
        raise op.error(f"of {type} is not supported: it prints at most 64 bits")
    is_unsigned = (
        t.scalar_of(type) is t.index or getattr(t.scalar_of(type), "signedness", "") == "u"
    )
    text = conversion = "%g" if t.is_float_like(type) else "%u" if is_unsigned else "%d"
    if isinstance(type, t.VectorType):
        values = rw.op("vector.to_elements", values[0]).results
        text = _pattern(type.shape or (1,), conversion)
    *before, end = text.split(conversion)
    for start in range(0, len(values), _MOST_PRINTED_AT_ONCE):
        part = slice(start, start + _MOST_PRINTED_AT_ONCE)
        tail = end + _PUNCTUATION[op["punctuation"]] if part.stop >= len(values) else ""
        printf(values[part], format="".join(x + conversion for x in before[part]) + tail)
