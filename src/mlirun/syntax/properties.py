"""Kinds of op property: each maps a Python value to an attribute and to custom syntax.

Passes see `"slt"`, `(0, 4)` or `True` rather than attribute objects, and an attribute of the
wrong kind is refused once, where it is parsed.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from copy import copy
from typing import Any, Final, Self

from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap
from mlirun.ir.base import Attribute, Type, quoted
from mlirun.support.errors import suggestion
from mlirun.support.text import joined
from mlirun.syntax.attribute_parser import AttributeParser

REQUIRED: Final = object()
_DYNAMIC = -(2**63)


class Property:
    """By default a property is an attribute of the given class, written in full."""

    default: Any = REQUIRED
    names_symbols = False

    def __init__(self, description: str, kind: type[Attribute] = Attribute) -> None:
        self.description = description
        self.kind = kind

    def optional(self, default: Any = None) -> Self:
        clone = copy(self)
        clone.default = default
        return clone

    def decode(self, attribute: Attribute) -> Any:
        """The Python value, or None if the attribute is of the wrong kind."""
        return attribute if isinstance(attribute, self.kind) else None

    def encode(self, value: Any) -> Attribute:
        assert isinstance(value, Attribute)
        return value

    def is_next(self, parser: AttributeParser) -> bool:
        """Whether the text at hand starts this property; asked if it opens an optional group."""
        return parser.token == "[" or parser.at("#")

    def parse(self, parser: AttributeParser) -> Any:
        start = parser.start
        value = self.decode(parser.attribute())
        if value is None:
            raise parser.error(f"expected {self.description}", start)
        return value

    def text(self, value: Any) -> str:
        return str(self.encode(value))


class _Wrapped(Property):
    """A Python value inside an attribute class."""

    def __init__(
        self,
        description: str,
        unwrap: Callable[[Attribute], Any],
        wrap: Callable[[Any], Attribute],
    ) -> None:
        super().__init__(description)
        self._unwrap, self._wrap = unwrap, wrap

    def decode(self, attribute: Attribute) -> Any:
        return self._unwrap(attribute)

    def encode(self, value: Any) -> Attribute:
        return self._wrap(value)


class _String(Property):
    def decode(self, attribute: Attribute) -> Any:
        return attribute.value if isinstance(attribute, a.StringAttr) else None

    def encode(self, value: str) -> Attribute:
        return a.StringAttr(value)

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.at_string

    def parse(self, parser: AttributeParser) -> str:
        return parser.string()


class _Visibility(_String):
    def decode(self, attribute: Attribute) -> Any:
        word = super().decode(attribute)
        return word if word in ("public", "private", "nested") else None

    parse = Property.parse


class _SymbolName(_String):
    def is_next(self, parser: AttributeParser) -> bool:
        return parser.at("@")

    def parse(self, parser: AttributeParser) -> str:
        return parser.symbol()

    def text(self, value: str) -> str:
        return str(a.SymbolRefAttr((value,)))


class _SymbolRef(_SymbolName):
    names_symbols = True

    def decode(self, attribute: Attribute) -> Any:
        is_flat = isinstance(attribute, a.SymbolRefAttr) and len(attribute.path) == 1
        return attribute.path[0] if isinstance(attribute, a.SymbolRefAttr) and is_flat else None

    def encode(self, value: str) -> Attribute:
        return a.SymbolRefAttr((value,))


def _fits(value: int, type: Type) -> bool:
    half = 1 << t.bit_width(type) - 1
    return -half <= value < 2 * half


def _integer(parser: AttributeParser, type: Type) -> int:
    start, value = parser.start, parser.int64()
    if not _fits(value, type):
        raise parser.error(f"{value} does not fit type {type}", start)
    return value


class Integer(Property):
    def __init__(self, type: Type) -> None:
        super().__init__(f"an integer of type {type}")
        self.type = type

    def decode(self, attribute: Attribute) -> Any:
        if isinstance(attribute, a.IntegerAttr) and _fits(attribute.value, self.type):
            return attribute.value
        return None

    def encode(self, value: int) -> Attribute:
        return a.IntegerAttr(int(value), self.type)

    def parse(self, parser: AttributeParser) -> int:
        return _integer(parser, self.type)

    def text(self, value: int) -> str:
        return str(value)


class _Alignment(Integer):
    def __init__(self, type: Type, *others: int) -> None:
        super().__init__(type)
        self.description = "a positive power of two, up to 2^30"
        self._allowed = {*others, *(1 << power for power in range(31))}

    def decode(self, attribute: Attribute) -> Any:
        value = super().decode(attribute)
        return value if value in self._allowed else None

    def parse(self, parser: AttributeParser) -> int:
        start, value = parser.start, super().parse(parser)
        if value not in self._allowed:
            raise parser.error(f"expected {self.description}", start)
        return value


class Integers(Property):
    """`array<i64: 1, 2>`, written `[1, 2]`. MLIR's marker for a dynamic entry is None."""

    def __init__(self, type: Type, dynamic: int | None = None) -> None:
        super().__init__(f"an array<{type}>")
        self.type, self.dynamic = type, dynamic

    def decode(self, attribute: Attribute) -> Any:
        if not isinstance(attribute, a.DenseArrayAttr) or attribute.element is not self.type:
            return None
        return tuple(None if value == self.dynamic else value for value in attribute.values)

    def encode(self, value: Iterable[int | None]) -> Attribute:
        entries = ((self.dynamic or 0) if each is None else each for each in value)
        return a.DenseArrayAttr(self.type, tuple(entries))

    def parse(self, parser: AttributeParser) -> tuple[int, ...]:
        return tuple(parser.bracketed("[]", lambda: _integer(parser, self.type)))

    def text(self, value: Iterable[int]) -> str:
        return f"[{joined(value)}]"


class ListOf(Property):
    """An array attribute, as a tuple."""

    def __init__(self, item: Property) -> None:
        super().__init__(f"a list in which each item is {item.description}")
        self.item, self.names_symbols = item, item.names_symbols

    def decode(self, attribute: Attribute) -> Any:
        if not isinstance(attribute, a.ArrayAttr):
            return None
        values = tuple(map(self.item.decode, attribute.items))
        return None if any(value is None for value in values) else values

    def encode(self, value: Iterable[Any]) -> Attribute:
        return a.ArrayAttr(tuple(map(self.item.encode, value)))


class Enum(Property):
    """One of several keywords, as a string.

    `stored` is an integer type, a dialect attribute's name (`vector.kind`), or a dialect and a
    mnemonic (`gpu dim`). `style` is how custom syntax encloses the keyword: `<>`, `""` or nothing.
    In `cases`, a `_` skips a number.
    """

    def __init__(self, cases: str, stored: Type | str, style: str = "") -> None:
        self.numbered = cases.split()
        self.cases = [case for case in self.numbered if case != "_"]
        self.stored, self.style = stored, style
        super().__init__(f"one of: {joined(self.cases)}")

    def decode(self, attribute: Attribute) -> Any:
        if isinstance(attribute, a.DialectAttr):
            name, words = attribute.name, (attribute.body or "").split()
            if name.replace(".", " ") == self.stored:  # Later releases write `#gpu.dim<x>`.
                name, mnemonic = name.split(".")
                words.insert(0, mnemonic)
            attribute = a.DialectAttr(name, " ".join(words))
        return next((case for case in self.cases if self.encode(case) == attribute), None)

    def encode(self, value: str) -> Attribute:
        if isinstance(self.stored, Type):
            return a.IntegerAttr(self.numbered.index(value), self.stored)
        name, *mnemonic = self.stored.split()
        return a.DialectAttr(name, " ".join([*mnemonic, value]))

    def is_next(self, parser: AttributeParser) -> bool:
        return parser.token.strip('"') in self.cases

    def parse(self, parser: AttributeParser) -> str:
        if parser.at("#"):
            return str(super().parse(parser))
        is_bracketed = parser.accept("<")  # Releases differ in that.
        case = parser.token.strip('"')
        if case not in self.cases:
            if near := suggestion(case, self.cases):
                raise parser.error(f"unknown keyword '{case}'{near}")
            raise parser.unexpected(self.description)
        parser.advance()
        if is_bracketed:
            parser.expect(">")
        return case

    def text(self, value: str) -> str:
        return {"<>": f"<{value}>", '""': quoted(value)}.get(self.style, value)


class IteratorTypes(ListOf):
    """Loop kinds: strings in custom syntax, and `stored` attributes in the generic form."""

    def __init__(self, stored: str) -> None:
        super().__init__(Enum("parallel reduction", stored))

    def decode(self, attribute: Attribute) -> Any:
        names = ListOf(STRING).decode(attribute)
        if names is None:
            return super().decode(attribute)
        return names if set(names) <= {"parallel", "reduction"} else None

    def dictionary(self, values: Mapping[str, Any], kinds: Mapping[str, Property]) -> str:
        """An op's properties as its custom form lists them."""
        spelt = {name: ListOf(STRING) if kind is self else kind for name, kind in kinds.items()}
        return str(a.DictAttr.of({name: spelt[name].encode(x) for name, x in values.items()}))


class Flags(Property):
    """A set of keywords, written `<a, b>`. `stored` is an integer type or an attribute's name."""

    default = frozenset[str]()

    def __init__(self, bits: str, stored: Type | str, everything: str = "") -> None:
        self.bits, self.stored, self.everything = bits.split(), stored, everything
        super().__init__(f"flags among: {joined(self.bits)}")

    def _from_words(self, words: Iterable[str]) -> frozenset[str] | None:
        flags = frozenset(words) - {"none"}
        if not flags <= {*self.bits, self.everything or "none"}:
            return None
        return frozenset(self.bits) if self.everything in flags else flags

    def decode(self, attribute: Attribute) -> Any:
        if isinstance(attribute, a.IntegerAttr) and isinstance(self.stored, Type):
            return frozenset(bit for at, bit in enumerate(self.bits) if attribute.value >> at & 1)
        if isinstance(attribute, a.DialectAttr) and attribute.name == self.stored:
            return self._from_words(word.strip() for word in (attribute.body or "").split(","))
        return None

    def encode(self, value: frozenset[str]) -> Attribute:
        if isinstance(self.stored, Type):
            return a.IntegerAttr(sum(1 << self.bits.index(bit) for bit in value), self.stored)
        return a.DialectAttr(self.stored, self.text(value)[1:-1])

    def parse(self, parser: AttributeParser) -> frozenset[str]:
        start = parser.start
        flags = self._from_words(parser.bracketed("<>", parser.keyword))
        if flags is None:
            raise parser.error(f"expected {self.description}", start)
        return flags

    def text(self, value: frozenset[str]) -> str:
        if self.everything and len(value) == len(self.bits):
            return f"<{self.everything}>"
        return f"<{joined(bit for bit in self.bits if bit in value) or 'none'}>"


ANY = Property("an attribute")
TYPE = Property("a type", Type)
DICTIONARY = Property("a dictionary", a.DictAttr)
DICTIONARIES = ListOf(DICTIONARY).optional()
AFFINE_MAP = Property("an affine map", AffineMap)
STRING = _String("a string")
VISIBILITY = _Visibility('"public", "private" or "nested"').optional()
SYMBOL_NAME = _SymbolName("a string")
SYMBOL_REF = _SymbolRef("a symbol")
SYMBOL_PATH = _Wrapped(
    "a symbol", lambda x: x.path if isinstance(x, a.SymbolRefAttr) else None, a.SymbolRefAttr
)
SYMBOL_PATH.names_symbols = True
_UNIT_STATES = {a.UNIT: True, a.IntegerAttr(1, t.i1): True, a.IntegerAttr(0, t.i1): False}
UNIT = _Wrapped("a unit attribute", _UNIT_STATES.get, lambda _: a.UNIT).optional(False)
BOOL = _Wrapped(
    "true or false",
    lambda x: bool(x.value) if isinstance(x, a.IntegerAttr) else None,
    lambda value: a.IntegerAttr(int(value), t.i1),
)
I32, I64, INDEX = Integer(t.i32), Integer(t.i64), Integer(t.index)
I32S, I64S = Integers(t.i32), Integers(t.i64)
EXTENTS = Integers(t.i64, _DYNAMIC)
ALIGNMENT = _Alignment(t.i64).optional()
ALIGNMENT_I32 = _Alignment(t.i32, 0)  # Upstream writes 0 for none.
