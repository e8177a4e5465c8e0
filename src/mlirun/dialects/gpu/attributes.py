"""The token type, address spaces, targets and compiled objects."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from mlirun.ir.attributes import DictAttr, IntegerAttr
from mlirun.ir.base import Attribute, Type, quoted
from mlirun.ir.signature import CONCRETE_TYPES
from mlirun.ir.types import AnyMemRefType, DialectType
from mlirun.support.text import joined
from mlirun.syntax.attribute_parser import ATTRIBUTE_PARSERS, TYPE_PARSERS, AttributeParser
from mlirun.syntax.properties import Enum

TOKEN = CONCRETE_TYPES["token"] = DialectType("gpu.async.token")
TYPE_PARSERS["gpu.async.token"] = lambda _: TOKEN

_SPACES = Enum("global workgroup private", "gpu.address_space", "<>")
GLOBAL, WORKGROUP, PRIVATE = map(_SPACES.encode, _SPACES.cases)
ATTRIBUTE_PARSERS["gpu.address_space"] = lambda parser: _SPACES.encode(_SPACES.parse(parser))

_FORMATS = Enum("offload assembly bin fatbin", "gpu.format")


def is_workgroup(type: Type) -> bool:
    """Whether a memref is in workgroup memory, by name or by the number that NVVM and ROCDL use."""
    space = type.space if isinstance(type, AnyMemRefType) else None
    return space == WORKGROUP or (isinstance(space, IntegerAttr) and space.value == 3)


@dataclass(frozen=True, repr=False)
class TargetAttr(Attribute):
    """`#nvvm.target<chip = "sm_90">` and its like: named options, with defaults left out."""

    name: str
    options: tuple[tuple[str, Attribute], ...] = ()

    def get(self, option: str, default: Any) -> Any:
        """An option's value; a number or string comes unwrapped."""
        value = dict(self.options).get(option)
        return default if value is None else getattr(value, "value", value)

    def __str__(self) -> str:
        options = joined(
            f"{name} = {str(value).removesuffix(' : i64')}" for name, value in self.options
        )
        return f"#{self.name}" + (f"<{options}>" if options else "")


def define_target(name: str, options: dict[str, type[Attribute]]) -> None:
    def parse(parser: AttributeParser) -> TargetAttr:
        start = parser.start
        given = parser.dictionary("<>") if parser.token == "<" else {}
        for option, value in given.items():
            if not isinstance(value, options.get(option, ())):
                raise parser.error(f"'#{name}' does not take {option} = {value}", start)
        return TargetAttr(name, tuple(given.items()))

    ATTRIBUTE_PARSERS[name] = parse


@dataclass(frozen=True, repr=False)
class Object(Attribute):
    """`#gpu.object`: a module compiled for one target."""

    target: Attribute
    format: str
    data: bytes
    properties: DictAttr | None = None
    kernels: str | None = None  # The kernel table, verbatim.

    def __str__(self) -> str:
        parts = [str(self.target)]
        if self.properties is not None:
            parts.append(f"properties = {self.properties}")
        if self.kernels is not None:
            parts.append(f"kernels = <{self.kernels}>")
        parts.append(("" if self.format == "fatbin" else f"{self.format} = ") + quoted(self.data))
        return f"#gpu.object<{joined(parts)}>"


@dataclass(frozen=True, repr=False)
class SelectObject(Attribute):
    """`#gpu.select_object`: which object of a binary to load, by position or by target."""

    choice: Attribute | None = None

    def __str__(self) -> str:
        return "#gpu.select_object" + ("" if self.choice is None else f"<{self.choice}>")


def _parse_object(parser: AttributeParser) -> Object:
    parser.expect("<")
    target = parser.attribute()
    parser.expect(",")
    properties = kernels = None
    if parser.accept("properties"):
        parser.expect("=")
        properties = DictAttr.of(parser.dictionary())
        parser.expect(",")
    if parser.accept("kernels"):
        parser.expect("=")
        parser.accept("#gpu.kernel_table")
        if parser.token != "<":
            raise parser.unexpected("'<'")
        kernels = parser.verbatim()
        parser.expect(",")
    format = "fatbin"
    if not parser.at_string:
        format = _FORMATS.parse(parser)
        parser.expect("=")
    data = parser.raw_string()
    parser.expect(">")
    return Object(target, format, data, properties, kernels)


def _parse_selection(parser: AttributeParser) -> SelectObject:
    choices = parser.bracketed("<>", parser.attribute) if parser.token == "<" else []
    return SelectObject(*choices[:1])


ATTRIBUTE_PARSERS["gpu.object"] = _parse_object
ATTRIBUTE_PARSERS["gpu.select_object"] = _parse_selection
