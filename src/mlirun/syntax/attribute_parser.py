"""Parsing types, attributes and locations."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap
from mlirun.ir.base import Attribute, Type, quoted
from mlirun.ir.definition import REGISTRY
from mlirun.support.errors import suggestion
from mlirun.support.limits import ADDRESS_SPACES, HIGHEST_RANK, MOST_VECTOR_ELEMENTS, WIDEST_INTEGER
from mlirun.support.location import UNKNOWN_ORIGIN, Origin, Position, Source
from mlirun.syntax.affine_parser import parse_affine_map, parse_integer_set
from mlirun.syntax.lexer import Lexer
from mlirun.syntax.literals import ELEMENTS_KEYWORDS, parse_elements, parse_literal, pattern_of
from mlirun.syntax.resources import Resources

# Dialects add to these, by full name. A parser starts just behind the name.
TYPE_PARSERS: dict[str, Callable[[AttributeParser], Type]] = {}
ATTRIBUTE_PARSERS: dict[str, Callable[[AttributeParser], Attribute]] = {}

# How much longer than the file an alias may be when spelt out, and all copies of aliases together.
_LONGEST_EXPANSION, _MOST_COPIED = 1 << 20, 64 << 20
_TOO_MUCH_TEXT = "aliases expand to too much text here"
_OTHER_LANES = r"!(?!llvm\.(?!ptr))"  # Any dialect's type, but of LLVM's only a pointer.
_NAMED_TYPES: dict[str, Type] = {
    str(type): type
    for type in (
        t.i1,
        t.i8,
        t.i16,
        t.i32,
        t.i64,
        t.index,
        *t.FLOATS.values(),
        t.NoneType(),
    )
}
_TYPE_KEYWORDS = ("memref", "vector", "tensor", "complex")
_INTEGER_TYPE = re.compile(r"([su]?)i(\d{1,9})")
_OTHER_FLOAT = re.compile(r"f80|f128|tf32|f[468]E\w+")
_DIMENSION = re.compile(r"\s*(\d{1,19}|\?)\s*x")
# Bracketed types recur all through a file, so they are looked up by their text.
_PLAIN_TYPE_TEXT = re.compile(r'[\w!.]+<(?:[^<>"\n]|<(?:[^<>"\n]|<[^<>"\n]*+>)*+>)*+>')


_ALIAS_NAME = re.compile(r"[#!][\w$.-]+")


@dataclass(frozen=True, repr=False)
class DistinctAttr(Attribute):
    """It equals no other of its file, as the identities in debug information need."""

    number: int
    inner: Attribute

    def __str__(self) -> str:
        return f"distinct[{self.number}]<{'' if self.inner == a.UNIT else self.inner}>"


class _Alias(NamedTuple):
    """Aliases of aliases can stand for far more than their text shows, so each knows its size."""

    value: Attribute
    length: int
    depth: int


class AttributeParser(Lexer):
    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self._aliases: dict[str, _Alias] = {}
        self._copied = 0
        self.resources = Resources(source)
        self._types_by_text: dict[str, Type] = {}

    # Types

    @property
    def at_type(self) -> bool:
        token = self.token
        return (
            token in _NAMED_TYPES
            or token in _TYPE_KEYWORDS
            or token == "("
            or self.at("!")
            or bool(_INTEGER_TYPE.fullmatch(token) or _OTHER_FLOAT.fullmatch(token))
        )

    def type(self) -> Type:
        type = _NAMED_TYPES.get(self.token)
        if type is not None:
            self.advance()
            return type
        match = _PLAIN_TYPE_TEXT.match(self.text, self.start)
        if match and (type := self._types_by_text.get(match[0])):
            self.seek(match.end())
            return type
        type = self.nested(self._uncached_type)
        if match and match.end() == self.previous_end:
            self._types_by_text[match[0]] = type
        return type

    def types(self) -> list[Type]:
        return self.separated(self.type)

    def result_types(self) -> list[Type]:
        return self.bracketed("()", self.type) if self.token == "(" else [self.type()]

    def function_type(self) -> t.FunctionType:
        inputs = self.bracketed("()", self.type)
        self.expect("->")
        return t.FunctionType(tuple(inputs), tuple(self.result_types()))

    def _uncached_type(self) -> Type:
        token = self.token
        if token == "(":
            return self.function_type()
        if self.at("!"):
            return self._dialect_type()
        if match := _INTEGER_TYPE.fullmatch(token):
            if not 1 <= int(match[2]) <= WIDEST_INTEGER:
                raise self.error(f"an integer must have 1 to {WIDEST_INTEGER} bits")
            self.advance()
            return t.IntegerType(int(match[2]), match[1])
        if _OTHER_FLOAT.fullmatch(token):
            raise self.error(f"type '{token}' is not supported; use one of {', '.join(t.FLOATS)}")
        if token not in _TYPE_KEYWORDS:
            if near := suggestion(token, [*_NAMED_TYPES, *_TYPE_KEYWORDS]):
                raise self.error(f"unknown type '{token}'{near}")
            raise self.unexpected("a type")
        start = self.start
        self.expect(token, "<")
        type = t.ComplexType(self.type()) if token == "complex" else self._shaped_type(token, start)
        self.expect(">")
        return type

    def dimensions(self) -> list[t.Extent]:
        """The `4x?x` in front of an element type."""
        shape: list[t.Extent] = []
        offset = self.start
        while match := _DIMENSION.match(self.text, offset):
            if len(shape) == HIGHEST_RANK:
                raise self.error(f"this shape has more than the limit of {HIGHEST_RANK} dimensions")
            shape.append(None if match[1] == "?" else int(match[1]))
            offset = match.end()
        self.seek(offset)
        return shape

    def _shaped_type(self, kind: str, start: int) -> Type:
        if self.token == "*" and kind != "vector":
            if not self.text.startswith("x", self.end):
                raise self.error("expected 'x' after '*'")
            self.seek(self.end + 1)
            element = self.type()
            if kind == "tensor":
                return t.UnrankedTensorType(self._tensor_element(element, start))
            return t.UnrankedMemRefType(element, self._space() if self.accept(",") else None)
        shape = self.dimensions()
        if (t.product([size or 1 for size in shape]) or 0) >= 2**63:
            raise self.error("this shape has more elements than an index can count", start)
        if self.token == "[":
            raise self.error("scalable vectors are not supported")
        element = self.type()
        if kind == "tensor":
            return t.TensorType(tuple(shape), self._tensor_element(element, start))
        if kind == "memref":
            return self._memref(tuple(shape), element, start)
        sizes = tuple(size for size in shape if size)
        if len(sizes) < len(shape):
            raise self.error("a vector needs static, positive sizes", start)
        if not t.is_number(element) and not re.match(_OTHER_LANES, str(element)):
            raise self.error(f"a vector cannot hold {element}", start)
        if prod(sizes) > MOST_VECTOR_ELEMENTS:
            limit = f"the limit of {MOST_VECTOR_ELEMENTS:,} elements"
            raise self.error(f"this vector has more than {limit}; use a memref", start)
        return t.VectorType(sizes, element)

    def _tensor_element(self, element: Type, start: int) -> Type:
        if isinstance(element, t.FunctionType | t.AnyTensorType | t.AnyMemRefType | t.NoneType):
            raise self.error(f"a tensor cannot hold {element}", start)
        if self.token == ",":
            raise self.error("a tensor with an encoding, such as a sparse one, is not supported")
        return element

    def _memref(self, shape: tuple[t.Extent, ...], element: Type, start: int) -> Type:
        if isinstance(element, t.FunctionType | t.AnyTensorType | t.NoneType):
            raise self.error(f"a memref cannot hold {element}", start)
        space = self._space() if self.accept(",") else None
        if not isinstance(space, t.StridedLayout | AffineMap):
            return t.MemRefType(shape, element, None, space)
        rank = space.dims if isinstance(space, AffineMap) else len(space.strides)
        if rank != len(shape):
            raise self.error(f"a layout of rank {rank} on a memref of rank {len(shape)}", start)
        layout = None if isinstance(space, AffineMap) and space.is_identity else space
        return t.MemRefType(shape, element, layout, self._space() if self.accept(",") else None)

    def _space(self) -> Attribute | None:
        start, space = self.start, self.attribute()
        if isinstance(space, a.IntegerAttr):
            self.check_address_space(space.value, start)
        return None if isinstance(space, a.IntegerAttr) and space.value == 0 else space

    def check_address_space(self, space: int, offset: int) -> None:
        if space not in ADDRESS_SPACES:
            raise self.error(f"an address space must be from 0 to {ADDRESS_SPACES[-1]}", offset)

    def _dialect_type(self) -> Type:
        start = self.start
        if self._at_alias:
            type = self._alias()
            assert isinstance(type, Type)
            return type
        name = self.advance()[1:]
        is_loaded = REGISTRY.load(name.partition(".")[0])
        if name in TYPE_PARSERS:
            return TYPE_PARSERS[name](self)
        if is_loaded:
            near = suggestion(name, TYPE_PARSERS, "!")
            raise self.error(f"type '!{name}' is unknown or not supported{near}", start)
        return t.DialectType(name, self._body())

    # Attributes

    def attribute(self) -> Attribute:
        return self.nested(self._attribute)

    def _attribute(self) -> Attribute:
        token = self.token
        if self.at_number:
            literal = parse_literal(self)
            default = t.f64 if isinstance(literal.value, float) else t.i64
            type = self.type() if self.accept(":") else default
            return a.from_pattern(pattern_of(self, literal, type), type)
        if self.at_string:
            return a.StringAttr(self.string())
        if self.at("@"):
            return a.SymbolRefAttr(self.symbol_path())
        if self.at("#"):
            return self._alias() if self._at_alias else self._dialect_attribute()
        if token == "[":
            return a.ArrayAttr(tuple(self.bracketed("[]", self.attribute)))
        if token == "{":
            return a.DictAttr.of(self.dictionary())
        if token in ("true", "false"):
            return a.IntegerAttr(int(self.advance() == "true"), t.i1)
        if token == "loc":
            return a.LocationAttr(self.origin())
        if self.accept("unit"):
            return a.UNIT
        if token in ELEMENTS_KEYWORDS:
            return parse_elements(self, self.type, self.resources)
        if token in ("array", "affine_map", "strided"):
            self.expect(token, "<")
            read = {"array": self._dense_array, "strided": self._strided}.get(token)
            attribute = read() if read else parse_affine_map(self)
            self.expect(">")
            return attribute
        if token == "affine_set":
            self.expect(token, "<")
            attribute = parse_integer_set(self)
            self.expect(">")
            return attribute
        if token == "distinct":
            self.expect(token, "[")
            number = self.int64()
            self.expect("]")
            inner = self.bracketed("<>", self.attribute)
            return DistinctAttr(number, inner[0] if inner else a.UNIT)
        if not self.at_type:
            raise self.unexpected("an attribute")
        return self.type()

    def symbol_path(self) -> tuple[str, ...]:
        path = [self.symbol()]
        while self.accept("::"):
            path.append(self.symbol())
        return tuple(path)

    def dictionary(self, brackets: str = "{}") -> dict[str, Attribute]:
        entries: dict[str, Attribute] = {}

        def entry() -> None:
            start = self.start
            name = self.string() if self.at_string else self.keyword("an attribute name")
            if name in entries:
                raise self.error(f"attribute '{name}' is given twice", start)
            entries[name] = self.attribute() if self.accept("=") else a.UNIT

        self.bracketed(brackets, entry)
        return entries

    def _dense_array(self) -> Attribute:
        type = self.type()
        literals = self.separated(lambda: parse_literal(self)) if self.accept(":") else []
        return a.DenseArrayAttr(type, tuple(pattern_of(self, each, type) for each in literals))

    def _strided(self) -> Attribute:
        def extent() -> t.Extent:
            return None if self.accept("?") else self.int64()

        strides = tuple(self.bracketed("[]", extent))
        if not self.accept(","):
            return t.StridedLayout(strides)
        self.expect("offset", ":")
        return t.StridedLayout(strides, extent())

    def _dialect_attribute(self) -> Attribute:
        name = self.advance()[1:]
        REGISTRY.load(name.partition(".")[0])
        if name in ATTRIBUTE_PARSERS:
            return ATTRIBUTE_PARSERS[name](self)
        return a.DialectAttr(name, self._body())

    def _body(self) -> str | None:
        """The text between the angle brackets that touch the name before them, if any do."""
        if self.token != "<" or self.start != self.previous_end:
            return None
        start = self.start

        def expanded(name: str) -> str:
            alias = self._aliases.get(name)
            return self._copy(str(alias.value), start) if alias else name

        return self.verbatim(expanded)

    # Aliases

    def define_alias(self) -> None:
        if self.token in self._aliases:
            raise self.error(f"redefinition of alias '{self.token}'")
        start, name = self.start, self.advance()
        self.expect("=")
        self.deepest = 0
        value = self.type() if name[0] == "!" else self.attribute()
        end = self.previous_end
        length = end - start
        if not isinstance(value, a.LocationAttr):  # Those are spelt out already.
            mentioned = map(self._aliases.get, _ALIAS_NAME.findall(self.text, start, end))
            length += sum(alias.length for alias in mentioned if alias)
        if length > _LONGEST_EXPANSION + len(self.text):
            raise self.error(_TOO_MUCH_TEXT, start)
        depth = 0 if isinstance(value, a.LocationAttr) else self.deepest - 1
        self._aliases[name] = _Alias(value, length, depth)

    @property
    def _at_alias(self) -> bool:
        return "." not in self.token and not self.text.startswith("<", self.end)

    def _alias(self) -> Attribute:
        alias = self._aliases.get(self.token)
        if alias is None:
            near = suggestion(self.token, self._aliases)
            raise self.error(f"undefined alias '{self.token}'{near}")
        self.descend(alias.depth)
        self.advance()
        return alias.value

    def _copy(self, text: str, offset: int) -> str:
        self._copied += len(text)
        if self._copied > _MOST_COPIED + 16 * len(self.text):
            raise self.error(_TOO_MUCH_TEXT, offset)
        return text

    # Locations

    def origin(self) -> Origin:
        self.expect("loc", "(")
        origin = self._origin()
        self.expect(")")
        return origin

    def _inner_origin(self) -> Origin:
        start, is_alias = self.start, self.at("#")
        origin = self.nested(self._origin)
        if is_alias:
            self._copy(origin.text, start)
        return origin

    def _origin(self) -> Origin:
        start = self.start
        if self.accept("unknown"):
            return UNKNOWN_ORIGIN
        if self.at("#"):
            alias = self._alias()
            if not isinstance(alias, a.LocationAttr):
                raise self.error("this alias is not a location", start)
            return alias.origin
        if self.accept("callsite"):
            self.expect("(")
            callee = self._inner_origin()
            self.expect("at")
            text = f"callsite({callee.text} at {self._inner_origin().text})"
            self.expect(")")
            return callee._replace(text=text)
        if self.accept("fused"):
            metadata = "".join(self._copy(f"<{x}>", start) for x in self._fused_metadata())
            parts = self.bracketed("[]", self._inner_origin)
            first = next((part for part in parts if part.position), UNKNOWN_ORIGIN)
            return first._replace(text=f"fused{metadata}[{', '.join(x.text for x in parts)}]")
        return self._named_origin()

    def _fused_metadata(self) -> list[Attribute]:
        return self.bracketed("<>", self.attribute) if self.token == "<" else []

    def _named_origin(self) -> Origin:
        if not self.at_string:
            raise self.unexpected("a location")
        start = self.start
        name = self.string()
        if self.accept("("):
            inner = self._inner_origin()
            self.expect(")")
            return Origin(f"{quoted(name)}({inner.text})", inner.position, name)
        if not self.accept(":"):
            return Origin(quoted(name), None, name)
        position = Position(name, self.int64(), self.int64() if self.accept(":") else 0)
        if self.accept("to"):
            if self.token != ":":
                self.int64()
            self.expect(":")
            self.int64()
        return Origin(self.text[start : self.previous_end], position)
