"""The rewriter that knows LLVM's types, and shorthand for the llvm ops that patterns build."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from typing import Any, ClassVar

from mlirun.dialects.gpu import attributes as gpu
from mlirun.dialects.llvm.instructions import inserted_member
from mlirun.dialects.llvm.types import (
    ArrayType,
    FuncType,
    PointerType,
    StructType,
    is_llvm,
    ptr,
    void,
)
from mlirun.ir import types as t
from mlirun.ir.attributes import DialectAttr, IntegerAttr, StringAttr, number
from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, Value, types_of
from mlirun.ir.rewrite import Rewriter
from mlirun.ir.symbols import SymbolTable, name_of, symbol_name
from mlirun.support.errors import CompileError
from mlirun.support.text import to_bytes
from mlirun.syntax.directives import unmixed

SHARED_SPACE = 3

_FRAMES = ("gpu.launch", "async.execute")  # Their bodies will become functions.
_MPI_TYPES = {"!mpi.comm": t.i64, "!mpi.request": t.i64, "!mpi.retval": t.i32}


class Converter(Rewriter):
    spaces: ClassVar[dict[Attribute, int]] = {
        gpu.GLOBAL: 1,
        gpu.WORKGROUP: SHARED_SPACE,
        gpu.PRIVATE: 0,
    }

    def __init__(self, root: Operation, index_width: int = 0, bare_pointers: bool = False) -> None:
        super().__init__(root)
        self.index = t.IntegerType(index_width or 64)
        self.bare_pointers = bare_pointers
        self._types: dict[Type, Type] = {}
        self.helpers: dict[Hashable, str] = {}  # The functions that patterns have added.
        self._strings: dict[tuple[Operation, str], str] = {}

    def convert(self, type: Type) -> Type:
        converted = self._types.get(type)
        if converted is None:
            converted = self._types[type] = self._convert(type)
        return converted

    def _convert(self, type: Type) -> Type:
        match type:
            case t.IndexType():
                return self.index
            case t.IntegerType() | t.FloatType(width=8):
                return t.IntegerType(type.width)
            case t.VectorType() if len(type.shape) <= 1:
                return t.VectorType((type.count,), self.convert(type.element))
            case t.ComplexType():
                return StructType((self.convert(type.part),) * 2)
            case t.MemRefType() if type.strided is not None:
                pointer = self.pointer_into(type)
                extents = (ArrayType(type.rank, self.index),) * (2 if type.rank else 0)
                return StructType((pointer, pointer, self.index, *extents))
            case t.UnrankedMemRefType():
                return StructType((self.index, ptr))
        if isinstance(type, t.FunctionType) or type is gpu.TOKEN or str(type).startswith("!async."):
            return ptr
        if is_llvm(type):
            return type
        if str(type) in _MPI_TYPES:
            return _MPI_TYPES[str(type)]
        raise CompileError(f"values of type {type} are not supported{_why(type)}", self.loc)

    def pointer_into(self, type: t.AnyMemRefType) -> PointerType:
        space = type.space
        if space is None or (isinstance(space, DialectAttr) and space.name.startswith("spirv.")):
            return ptr
        if isinstance(space, IntegerAttr):
            return PointerType(space.value)
        if space not in self.spaces:
            raise CompileError(f"the memory space {space} is not supported", self.loc)
        return PointerType(self.spaces[space])

    def constant(self, value: Value | float, type: Type | None = None) -> Value:
        """`value` as a constant, by default of the index's type, unless it is a value already."""
        if isinstance(value, Value):
            return value
        type = type or self.index
        return self("llvm.mlir.constant", to=type, value=number(value, type))

    def null(self) -> Value:
        return self("llvm.mlir.zero", to=ptr)

    def address_of(self, name: str) -> Value:
        return self("llvm.mlir.addressof", to=ptr, global_name=name)

    def add(self, lhs: Value | int, rhs: Value | int) -> Value | int:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return lhs + rhs
        return rhs if lhs == 0 else lhs if rhs == 0 else self._index_op("llvm.add", lhs, rhs)

    def multiply(self, lhs: Value | int, rhs: Value | int) -> Value | int:
        if isinstance(lhs, int) and isinstance(rhs, int):
            return lhs * rhs
        return rhs if lhs == 1 else lhs if rhs == 1 else self._index_op("llvm.mul", lhs, rhs)

    def _index_op(self, name: str, lhs: Value | int, rhs: Value | int) -> Value:
        return self(name, self.constant(lhs), self.constant(rhs), overflowFlags=frozenset({"nsw"}))

    def resize(self, value: Value, type: Type, signed: bool = False) -> Value:
        if value.type is type:
            return value
        if t.bit_width(value.type) > t.bit_width(type):
            return self("llvm.trunc", value, to=type)
        return self("llvm.sext" if signed else "llvm.zext", value, to=type)

    def to_space(self, pointer: Value, type: Type = ptr) -> Value:
        return pointer if pointer.type is type else self("llvm.addrspacecast", pointer, to=type)

    def member(self, container: Value, *position: int) -> Value:
        known = inserted_member(container, position)
        return known or self("llvm.extractvalue", container, position=position)

    def pack(self, values: Sequence[Value], type: Type | None = None) -> Value:
        packed = self("llvm.mlir.poison", to=type or StructType(types_of(values)))
        for at, value in enumerate(values):
            packed = self("llvm.insertvalue", packed, value, position=(at,))
        return packed

    def step(self, pointer: Value, element: Type, *indices: Value | int, **props: Any) -> Value:
        """The address that `indices` select, where `pointer` points at values of type `element`."""
        if not any(indices):
            return pointer
        small = [self.constant(at) if isinstance(at, int) and at >> 28 else at for at in indices]
        values, static = unmixed(small)
        props.update(elem_type=element, rawConstantIndices=static)
        return self("llvm.getelementptr", pointer, values, to=pointer.type, **props)

    def size_of(self, type: Type) -> Value | int:
        if t.is_number(t.scalar_of(type)):
            return t.byte_size(type)
        return self("llvm.ptrtoint", self.step(self.null(), type, 1), to=self.index)

    def slot(self, type: Type, count: int = 1, **props: Any) -> Value:
        """Stack memory that is set aside once per call of the function, even inside a loop."""
        holder = self.block.parent
        while holder and not holder.has("isolated") and holder.name not in _FRAMES:
            holder = holder.parent
        entry = holder.body if holder else self.block
        with self.at(entry, entry.first):
            return self("llvm.alloca", self.constant(count), to=ptr, elem_type=type, **props)

    def spill(self, value: Value) -> Value:
        address = self.slot(value.type)
        self.op("llvm.store", value, address)
        return address

    @property
    def table(self) -> SymbolTable:
        """The symbols that are visible where ops are being built."""
        holder = self.block.parent
        assert holder is not None
        return (
            self.symbols.table(holder)
            if holder.has("symbol_table")
            else self.symbols.around(holder)
        )

    def _define(self, kind: str, **props: Any) -> None:
        table = self.table
        table.record(
            Builder.at_start(table.module.body, self.loc).op(kind, regions=[Region()], **props)
        )

    def call(self, name: str, *arguments: Value, to: Type = void) -> Value:
        """Call an outside function, declaring it if need be. Without `to`, ignore the result."""
        found = self.table.get(name)
        if found is None:
            self._define(
                "llvm.func", sym_name=name, function_type=FuncType(to, types_of(arguments))
            )
        elif _is_another_thing(found, self.table.module, arguments):
            message = f"'@{name}' has the name of a library function; rename it"
            raise CompileError(message, found.loc).note("the library's is needed here", self.loc)
        results = self.op("llvm.call", arguments, to=() if to is void else to, callee=name).results
        return results[0] if results else Value(void)

    def new_global(self, stem: str, type: Type, **props: Any) -> str:
        name = self.table.fresh_name(stem)
        self._define("llvm.mlir.global", sym_name=name, global_type=type, **props)
        return name

    def string(self, stem: str, text: str) -> Value:
        """The address of a C string."""
        key = self.table.module, text
        if key not in self._strings:
            type = ArrayType(len(to_bytes(text)) + 1, t.i8)
            value = StringAttr(text + "\0")
            self._strings[key] = self.new_global(
                stem, type, linkage="internal", constant=True, value=value
            )
        return self.address_of(self._strings[key])


def _is_another_thing(symbol: Operation, module: Operation, arguments: Sequence[Value]) -> bool:
    """Whether the program's symbol cannot be the outside function that takes these arguments."""
    if "function_type" not in symbol.props or "gpu.kernel" in symbol.attrs:
        return True
    if symbol["function_type"].inputs == types_of(arguments):
        return False
    if symbol.block is None:  # It has been converted, and its body has moved.
        symbol = next((x for x in module.body.ops() if symbol_name(x) == name_of(symbol)), symbol)
    return bool(symbol.regions[0].blocks)


def _why(type: Type) -> str:
    if isinstance(type, t.VectorType):
        return ": vectors may have one dimension"
    if t.is_tensor(type):
        return ": run 'one-shot-bufferize' first"
    return ": its layout has no strides" if isinstance(type, t.MemRefType) else ""
