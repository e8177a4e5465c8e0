"""The sections of a SPIR-V module, and the types and constants that fill them on first use."""

from __future__ import annotations

from collections.abc import Hashable, Iterator, Mapping, Sequence

from mlirun.dialects.spirv.enums import snake_case
from mlirun.dialects.spirv.types import (
    MATRIX_USES,
    ArrayType,
    MatrixType,
    PointerType,
    StructType,
    is_spirv,
    member_count,
    member_type,
)
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Attribute, Type
from mlirun.ir.core import Operation
from mlirun.ir.numbers import unsigned
from mlirun.support import spirv_grammar as grammar
from mlirun.targets.spirv.requirements import Requirements
from mlirun.targets.spirv.words import string

_BLOCK_STORAGE = ("StorageBuffer", "Uniform", "PushConstant")
_LONGEST_INSTRUCTION = 0xFFFF
_EXTENDED_SETS = {"GL": "GLSL.std.450", "CL": "OpenCL.std"}
# The capabilities that let a storage class hold 8- and 16-bit numbers.
_NARROW_STORAGE = {
    "StorageBuffer": "StorageBuffer{}BitAccess",
    "PhysicalStorageBuffer": "StorageBuffer{}BitAccess",
    "Uniform": "UniformAndStorageBuffer{}BitAccess",
    "PushConstant": "StoragePushConstant{}",
}


def literal(bits: int, type: Type) -> list[int]:
    width = t.bit_width(type)
    if getattr(type, "signedness", "") != "s":
        bits = unsigned(bits, width)
    return [unsigned(bits >> shift, 32) for shift in range(0, width, 32)]


def scalars_in(type: Type) -> Iterator[Type]:
    if isinstance(type, ArrayType | MatrixType | t.VectorType):
        yield from scalars_in(type.element)
    elif isinstance(type, StructType):
        for member in type.members:
            yield from scalars_in(member.type)
    elif t.is_number(type):
        yield type


class Writer:
    """`op` is the op being written: it answers for what is needed or refused meanwhile."""

    def __init__(self, module: Operation) -> None:
        self.op = module
        self.is_kernel = module["memory_model"] == "OpenCL"
        self.requirements = Requirements()
        self.imports: list[int] = []
        self.names: list[int] = []
        self.decorations: list[int] = []
        self.globals: list[int] = []
        self.bound = 1
        self._ids: dict[Hashable, int] = {}
        self._types: dict[Type, int] = {}
        self._blocks: set[int] = set()
        self._decoration_names = {snake_case(each): each for each in grammar.names("Decoration")}

    def fresh(self) -> int:
        self.bound += 1
        return self.bound - 1

    def id(self, key: Hashable) -> int:
        """The id of a value, block or symbol, which may be used before it is defined."""
        if key not in self._ids:
            self._ids[key] = self.fresh()
        return self._ids[key]

    def require(self, *choices: str) -> None:
        self.requirements.capability(choices, self.op)

    def emit(self, section: list[int], name: str, *operands: int) -> None:
        entry = grammar.entry("Op", name)
        if entry.capabilities or entry.version != (1, 0):
            self.requirements.use(entry, self.op)
        if len(operands) >= _LONGEST_INSTRUCTION:
            raise self.op.error(f"needs more than {_LONGEST_INSTRUCTION} words in one instruction")
        section.append(len(operands) + 1 << 16 | entry.number)
        section += operands

    def enum(self, kind: str, names: str) -> int:
        number = 0
        for name in names.split("|"):
            if name not in grammar.names(kind):
                raise self.op.error(f"names '{name}', which is no {kind} of SPIR-V")
            entry = grammar.entry(kind, name)
            self.requirements.use(entry, self.op)
            number |= entry.number
        return number

    def word(self, number: int) -> int:
        if not -(2**31) <= number < 2**32:
            raise self.op.error(f"has the number {number}, which does not fit 32 bits")
        return unsigned(number, 32)

    def extended_set(self, prefix: str) -> int:
        if ("import", prefix) not in self._ids:
            name = string(_EXTENDED_SETS[prefix])
            self.emit(self.imports, "ExtInstImport", self.id(("import", prefix)), *name)
        self.require("Kernel" if prefix == "CL" else "Shader")
        return self.id(("import", prefix))

    # Decorations

    def name(self, id: int, name: str) -> None:
        self.emit(self.names, "Name", id, *string(name))

    def decorate(self, id: int, name: str, *operands: int) -> None:
        self.emit(self.decorations, "Decorate", id, self.enum("Decoration", name), *operands)

    def decorate_from(self, id: int, attributes: Mapping[str, Attribute]) -> None:
        """Attributes that are named after a decoration, such as `no_contraction`."""
        for key, value in attributes.items():
            if name := self._decoration_names.get(key.replace("fp_", "fp")):
                self.decorate(id, name, *self._decoration_operands(name, value))

    def _decoration_operands(self, name: str, value: Attribute | None) -> list[int]:
        kinds = grammar.entry("Decoration", name).operands
        if not kinds:
            return []
        if kinds == ("LiteralInteger",) and isinstance(value, a.IntegerAttr):
            return [self.word(value.value)]
        if kinds in (("BuiltIn",), ("FPRoundingMode",), ("FPFastMathMode",)):
            if isinstance(value, a.StringAttr):
                return [self.enum(kinds[0], value.value)]
            if isinstance(value, a.DialectAttr):
                return [self.enum(kinds[0], (value.body or "").replace(" ", ""))]
        raise self.op.error(f"has decoration {name} with {value}, which is not supported")

    # Types

    def _declare(self, name: str, *operands: int, key: Hashable = None) -> tuple[int, bool]:
        """A type's id, and whether it is new. `key` tells apart those that decorations do."""
        is_new = (key := (name, operands, key)) not in self._ids
        if is_new:
            self.emit(self.globals, name, self.id(key), *operands)
        return self._ids[key], is_new

    def type(self, type: Type) -> int:
        if type not in self._types:
            self._types[type] = self._new_type(type)
        return self._types[type]

    def result_type(self, results: Sequence[Type]) -> int:
        return self.type(results[0]) if results else self._declare("TypeVoid")[0]

    def sized_array_pointer(self, element: Type, length: int, storage: str) -> int:
        """The type of a pointer to an array whose length is the constant with id `length`."""
        array = self._declare("TypeArray", self.type(element), length)[0]
        return self._declare("TypePointer", self.enum("StorageClass", storage), array)[0]

    def compute_with(self, type: Type) -> None:
        """Note arithmetic on a type; merely storing a narrow one takes less."""
        for scalar in scalars_in(type):
            if t.bit_width(scalar) in (8, 16):
                self.require(_capability_of(scalar))

    def _new_type(self, type: Type) -> int:
        if isinstance(type, t.FunctionType):
            result = self.result_type(type.results)
            return self._declare("TypeFunction", result, *map(self.type, type.inputs))[0]
        if not is_spirv(type):
            raise self.op.error(f"uses type {type}, which SPIR-V lacks")
        if type is t.i1:
            return self._declare("TypeBool")[0]
        if isinstance(type, t.IntegerType | t.FloatType):
            if type.width == 64:
                self.require(_capability_of(type))
            if isinstance(type, t.FloatType):
                return self._declare("TypeFloat", type.width)[0]
            is_signed = type.signedness == "s" and not self.is_kernel
            return self._declare("TypeInt", type.width, is_signed)[0]
        if isinstance(type, t.VectorType):
            if type.count > 4:
                self.require("Vector16")
            return self._declare("TypeVector", self.type(type.element), type.count)[0]
        if isinstance(type, ArrayType):
            return self._array(type)
        if isinstance(type, StructType):
            return self._struct(type)
        if isinstance(type, MatrixType):
            scope, use = self.enum("Scope", type.scope), MATRIX_USES.index(type.use)
            parts = map(self.u32, (scope, type.rows, type.columns, use))
            return self._declare("TypeCooperativeMatrixKHR", self.type(type.element), *parts)[0]
        assert isinstance(type, PointerType)
        return self._pointer(type)

    def _array(self, type: ArrayType) -> int:
        element = self.type(type.element)
        if type.count is None:
            id, is_new = self._declare("TypeRuntimeArray", element, key=type.stride)
        else:
            id, is_new = self._declare("TypeArray", element, self.u32(type.count), key=type.stride)
        if is_new and type.stride and not self.is_kernel:
            self.decorate(id, "ArrayStride", type.stride)
        return id

    def _struct(self, type: StructType) -> int:
        members = [self.type(member.type) for member in type.members]
        id = self._declare("TypeStruct", *members, key=type)[0]
        if type.name:
            self.name(id, type.name)
        for at, member in enumerate(type.members):
            has_offset = member.offset is not None and not self.is_kernel
            offset = [("Offset", a.IntegerAttr(member.offset or 0))] if has_offset else []
            for name, value in (*offset, *member.decorations):
                operands = self.enum("Decoration", name), *self._decoration_operands(name, value)
                self.emit(self.decorations, "MemberDecorate", id, at, *operands)
        for name, value in type.decorations:
            self.decorate(id, name, *self._decoration_operands(name, value))
            if name in ("Block", "BufferBlock"):
                self._blocks.add(id)
        return id

    def _pointer(self, type: PointerType) -> int:
        for scalar in scalars_in(type.pointee):
            if (width := t.bit_width(scalar)) in (8, 16):
                storage = _NARROW_STORAGE.get(type.storage)
                self.require(storage.format(width) if storage else _capability_of(scalar))
        storage_class = self.enum("StorageClass", type.storage)
        return self._declare("TypePointer", storage_class, self.type(type.pointee))[0]

    def mark_block(self, variable: PointerType) -> None:
        """The struct of a buffer variable is a Block, whether or not its type says so."""
        if variable.storage in _BLOCK_STORAGE and isinstance(variable.pointee, StructType):
            id = self.type(variable.pointee)
            if id not in self._blocks:
                self._blocks.add(id)
                self.decorate(id, "Block")

    # Constants

    def _value(self, name: str, type: Type, *operands: int) -> int:
        type_id = self.type(type)
        if (key := (name, type_id, operands)) not in self._ids:
            self.emit(self.globals, name, type_id, self.id(key), *operands)
        return self._ids[key]

    def u32(self, number: int) -> int:
        return self._scalar(number, t.i32)

    def undefined(self, type: Type) -> int:
        return self._value("Undef", type)

    def constant(self, value: Attribute, type: Type) -> int:
        if isinstance(value, a.DenseAttr):
            return self._dense(iter(value.patterns()), type)
        if isinstance(value, a.ArrayAttr):
            items = [self.constant(v, member_type(type, [at])) for at, v in enumerate(value.items)]
            return self._value("ConstantComposite", type, *items)
        assert isinstance(value, a.IntegerAttr | a.FloatAttr)
        return self._scalar(value.bits if isinstance(value, a.FloatAttr) else value.value, type)

    def _scalar(self, bits: int, type: Type) -> int:
        if type is t.i1:
            return self._value("ConstantTrue" if bits else "ConstantFalse", type)
        return self._value("Constant", type, *literal(bits, type))

    def _dense(self, patterns: Iterator[int], type: Type) -> int:
        if not isinstance(type, ArrayType | t.VectorType):
            return self._scalar(next(patterns), type)
        items = [self._dense(patterns, type.element) for _ in range(member_count(type) or 0)]
        return self._value("ConstantComposite", type, *items)


def _capability_of(scalar: Type) -> str:
    return f"{'Float' if isinstance(scalar, t.FloatType) else 'Int'}{t.bit_width(scalar)}"
