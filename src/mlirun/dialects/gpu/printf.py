"""Format strings of `gpu.printf`, checked and fitted to their arguments."""

from __future__ import annotations

import re
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.support.errors import count

_CONVERSION = re.compile(r"%([-+ #0]*\d*(?:\.\d*)?)(hh|h|ll|l|j|z|t|L|)(.?)", re.DOTALL)
_INTEGERS, _FLOATS = frozenset("diouxXcp"), frozenset("fFeEgGaA")


class Argument(NamedTuple):
    type: Type  # As C's printf must receive it: i32, i64 or f64.
    is_signed: bool


def fitted_format(op: Operation) -> tuple[str, list[Argument]]:
    """The op's format with lengths that keep every bit of its arguments, and how to pass each."""
    text = op["format"].partition("\0")[0]
    conversions = [match for match in _CONVERSION.finditer(text) if match[0] != "%%"]
    for match in conversions:
        if match[3] not in _INTEGERS | _FLOATS:
            raise op.error(f"cannot print '{match[0].strip()}'; it prints integers and floats")
    if len(conversions) != len(op.operands):
        wanted = count(len(conversions), "value")
        raise op.error(f"has a format for {wanted}, but is given {len(op.operands)}")
    parts, arguments, end = [], [], 0
    for match, value in zip(conversions, op.operands, strict=True):
        flags, length, letter = match.groups()
        if (letter in _FLOATS) != t.is_float_like(value.type):
            raise op.error(f"cannot print {value.type} with '{match[0]}'")
        if letter in _FLOATS or letter in "cp":
            length, type = "", {"c": t.i32, "p": t.i64}.get(letter, t.f64)
        elif length.startswith("h") or (not length and t.bit_width(value.type) <= 32):
            type = t.i32
        else:
            length, type = "ll", t.i64
        parts += [text[end : match.start()], f"%{flags}{length}{letter}"]
        sign = getattr(value.type, "signedness", "")
        is_signed = sign == "s" if sign else letter in "di" and value.type is not t.i1
        arguments.append(Argument(type, is_signed))
        end = match.end()
    return "".join(parts) + text[end:], arguments
