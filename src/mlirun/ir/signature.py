"""The operands and results of an op, declared as one line of text.

    memref: MemRef, indices*: index -> result: element(MemRef)

`*` marks a variadic group and `?` an optional one. After the colon stands a concrete type
(`index`), a class of types (`memref`), a variable over a class (`MemRef`, `MemRef2`: equal names
are equal types), or a function of a variable. The parser and the builder infer types from this
line, and the verifier checks them against it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from mlirun.ir import types as t
from mlirun.ir.base import Type


class TypeClass(NamedTuple):
    description: str
    contains: Callable[[Type], bool]


def _is_signless(type: Type) -> bool:
    return isinstance(type, t.IntegerType) and not type.signedness


def _is_int(type: Type) -> bool:
    return type is t.index or _is_signless(type)


def _element(type: Type) -> Type | None:
    if isinstance(type, t.AnyMemRefType | t.AnyTensorType | t.VectorType):
        return type.element
    return None


CONCRETE_TYPES: dict[str, Type] = {str(type): type for type in (t.index, t.i1, t.i32, t.i64, t.f32)}

TYPE_CLASSES = {
    "any": TypeClass("any type", lambda _: True),
    "int": TypeClass("an integer or index, or a vector of them", lambda x: _is_int(t.scalar_of(x))),
    "fixed": TypeClass(
        "a fixed-width integer, or a vector of them", lambda x: _is_signless(t.scalar_of(x))
    ),
    "counter": TypeClass("an integer or index", _is_int),
    "bool": TypeClass("i1, or a vector of i1", lambda x: t.scalar_of(x) is t.i1),
    "float": TypeClass("a float, or a vector of floats", t.is_float_like),
    "numeric": TypeClass("a number, or a vector", lambda x: t.is_number(t.scalar_of(x))),
    "vector": TypeClass("a vector", lambda x: isinstance(x, t.VectorType)),
    "memref": TypeClass("a ranked memref", lambda x: isinstance(x, t.MemRefType)),
    "unranked": TypeClass("an unranked memref", lambda x: isinstance(x, t.UnrankedMemRefType)),
    "buffer": TypeClass("a memref", lambda x: isinstance(x, t.AnyMemRefType)),
    "tensor": TypeClass("a ranked tensor", lambda x: isinstance(x, t.TensorType)),
    "anytensor": TypeClass("a tensor", t.is_tensor),
    "array": TypeClass("a ranked memref or tensor", lambda x: isinstance(x, t.ArrayLikeType)),
    "function": TypeClass("a function", lambda x: isinstance(x, t.FunctionType)),
}

TYPE_FUNCTIONS: dict[str, Callable[[Type], Type | None]] = {
    "element": _element,
    "mask": lambda type: t.shaped_like(type, t.i1),
}


class Slot:
    """One named group of operands or results."""

    __slots__ = ("arity", "concrete", "function", "name", "type_class", "variable")

    def __init__(self, declaration: str) -> None:
        name, rule = (part.strip() for part in declaration.split(":"))
        self.name = name.rstrip("*?")
        self.arity = name[len(self.name) :]
        self.concrete = CONCRETE_TYPES.get(rule)
        self.function: Callable[[Type], Type | None] | None = None
        self.type_class: TypeClass | None = None
        self.variable: str | None = None
        if "(" in rule:
            function, self.variable = rule[:-1].split("(")
            self.function = TYPE_FUNCTIONS[function]
        elif self.concrete is None:
            self.type_class = TYPE_CLASSES[rule.lower().rstrip("0123456789")]
            self.variable = rule if rule[0].isupper() else None

    def bind(self, type: Type, bindings: dict[str, Type]) -> None:
        if self.variable and not self.function:
            bindings.setdefault(self.variable, type)

    def expected(self, bindings: dict[str, Type]) -> Type | None:
        """The only type that fits, if the declaration and the variables bound so far fix it."""
        if self.variable is None:
            return self.concrete
        bound = bindings.get(self.variable)
        return self.function(bound) if bound and self.function else bound


def parse_signature(text: str) -> tuple[tuple[Slot, ...], tuple[Slot, ...]]:
    operands, _, results = text.partition("->")
    return _slots(operands), _slots(results)


def _slots(text: str) -> tuple[Slot, ...]:
    return tuple(Slot(part) for part in text.split(",") if part.strip())


def group_sizes(slots: tuple[Slot, ...], total: int) -> tuple[int, ...] | None:
    """How `total` values fall into slots of which at most one varies; None if they cannot."""
    spare = total - sum(not slot.arity for slot in slots)
    sizes = tuple(spare if slot.arity else 1 for slot in slots)
    return sizes if spare >= 0 and sum(sizes) == total and fits(slots, sizes) else None


def fits(slots: tuple[Slot, ...], sizes: tuple[int, ...]) -> bool:
    return len(slots) == len(sizes) and all(
        size == 1 or (size == 0 and slot.arity) or (size > 1 and slot.arity == "*")
        for slot, size in zip(slots, sizes, strict=True)
    )
