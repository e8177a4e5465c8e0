"""The ops of SPV_KHR_cooperative_matrix."""

from __future__ import annotations

from collections.abc import Iterable

from mlirun.dialects.spirv.enums import Enumerant
from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import Attribute
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.declare import define
from mlirun.syntax.properties import I32, Enum, Flags

LOAD, STORE, MULTIPLY_ADD = (f"spirv.KHR.CooperativeMatrix{x}" for x in ("Load", "Store", "MulAdd"))


class _Mask(Flags):
    """`<A|B>`"""

    def decode(self, attribute: Attribute) -> frozenset[str] | None:
        if not isinstance(attribute, DialectAttr) or attribute.name != self.stored:
            return None
        return self._from_words(word.strip() for word in (attribute.body or "").split("|"))

    def parse(self, parser: AttributeParser) -> frozenset[str]:
        start = parser.start
        body = parser.verbatim() if parser.token == "<" else ""
        if (flags := self.decode(DialectAttr(str(self.stored), body))) is None:
            raise parser.error(f"expected {self.description}", start)
        return flags

    def text(self, value: frozenset[str]) -> str:
        return f"<{'|'.join(bit for bit in self.bits if bit in value)}>"

    def number(self, value: Iterable[str]) -> int:
        return sum(1 << self.bits.index(bit) for bit in value)


# Both are in the order of SPIR-V's numbers.
LAYOUT = Enum("RowMajor ColumnMajor", "spirv.coop_matrix_layout_khr", "<>")
OPERANDS = _Mask(
    "ASigned BSigned CSigned ResultSigned AccSat", "spirv.cooperative_matrix_operands_khr"
).optional()

_ACCESS = {
    "matrix_layout": LAYOUT,
    "memory_operand": Enumerant("MemoryAccess").optional(),
    "alignment": I32.optional(),
}
_OPTIONS = "$matrix_layout [[ , $memory_operand ]] [[ , $alignment ]] attrs : type(operands)"

define(
    LOAD,
    "pointer: ptr, stride: whole -> result: cooperative",
    f"$pointer , $stride , {_OPTIONS} -> type($result)",
    props=_ACCESS,
)
define(
    STORE,
    "pointer: ptr, matrix: cooperative, stride: whole",
    f"$pointer , $matrix , $stride , {_OPTIONS}",
    props=_ACCESS,
)
define(
    MULTIPLY_ADD,
    "a: cooperative, b: cooperative, c: Cooperative -> result: Cooperative",
    "$a , $b , $c [[ , $matrix_operands ]] attrs : type($a) , type($b) -> type($c)",
    props={"matrix_operands": OPERANDS},
)
