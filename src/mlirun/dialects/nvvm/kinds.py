"""The pointers and properties that several nvvm ops share."""

from __future__ import annotations

import re

from mlirun.dialects.llvm.types import PointerType
from mlirun.ir import types as t
from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import Attribute
from mlirun.ir.signature import CONCRETE_TYPES, TYPE_CLASSES, TypeClass
from mlirun.support.text import joined
from mlirun.syntax.attribute_parser import AttributeParser
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.properties import Enum, Property

GENERIC, GLOBAL, SHARED, CLUSTER = map(PointerType, (0, 1, 3, 7))

CONCRETE_TYPES.update(i16=t.i16, generic_ptr=GENERIC, global_ptr=GLOBAL, shared_ptr=SHARED)
CONCRETE_TYPES.update(cluster_ptr=CLUSTER)
for _name, _types in {
    "block_ptr": (GENERIC, SHARED),
    "any_shared_ptr": (SHARED, CLUSTER),
    "barrier_ptr": (GENERIC, SHARED, CLUSTER),
    "phase": (t.i32, t.i64),
}.items():
    TYPE_CLASSES[_name] = TypeClass(" or ".join(map(str, _types)), _types.__contains__)


def keyword(mnemonic: str, cases: str) -> Enum:
    """An attribute such as `#nvvm.mem_scope<cta>`, which custom syntax writes as `<cta>`."""
    return Enum(cases, f"nvvm.{mnemonic}", "<>")


class Shape(Property):
    """`<m = 16, n = 8>`, as a tuple."""

    def __init__(self, stored: str, axes: str) -> None:
        super().__init__(f"a #{stored} with the sizes {joined(axes)}")
        self.stored, self.axes = stored, axes

    def decode(self, attribute: Attribute) -> tuple[int, ...] | None:
        if not isinstance(attribute, DialectAttr) or attribute.name != self.stored:
            return None
        sizes = dict(re.findall(r"(\w+)\s*=\s*(\d{1,9})\b", attribute.body or ""))
        return tuple(int(sizes[x]) for x in self.axes) if sizes.keys() == set(self.axes) else None

    def encode(self, value: tuple[int, ...]) -> Attribute:
        return DialectAttr(self.stored, self.text(value)[1:-1])

    def parse(self, parser: AttributeParser) -> tuple[int, ...]:
        start = parser.start
        is_short = parser.token == "<"
        value = self.decode(
            DialectAttr(self.stored, parser.verbatim()) if is_short else parser.attribute()
        )
        if value is None:
            raise parser.error(f"expected {self.description}", start)
        return value

    def text(self, value: tuple[int, ...]) -> str:
        return f"<{joined(f'{x} = {n}' for x, n in zip(self.axes, value, strict=True))}>"


@directive
def _present(name: str) -> Piece:
    """No text: a unit property that says whether the optional group around it is there."""
    return Piece(
        lambda _, draft: draft.props.update({name: True}),
        lambda printer, op: None,
        is_set=lambda op: bool(op[name]),
    )


SCOPE = keyword("mem_scope", "cta cluster gpu sys")
PREDICATE = "[[ , predicate = $predicate ]]"
