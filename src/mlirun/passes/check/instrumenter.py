"""The rewriter that writes calls of the checker's runtime among ops that are not yet lowered."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from mlirun.builders import emit
from mlirun.dialects.llvm.types import FuncType, ptr, void
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.rewrite import CAST
from mlirun.ir.symbols import SymbolTable
from mlirun.passes.to_llvm import descriptor
from mlirun.passes.to_llvm.allocations import pointer_of
from mlirun.passes.to_llvm.converter import Converter
from mlirun.support.errors import CompileError
from mlirun.support.location import Location
from mlirun.targets.cpu import checking
from mlirun.targets.cpu.checking import Event, Site
from mlirun.targets.llvm.layout import size_of

Word: TypeAlias = Value | int
Numbers: TypeAlias = Word | Sequence[Word]


class Sites(list[Site]):
    def __init__(self) -> None:
        super().__init__([Site("")] * checking.FIRST_SITE)

    def add(self, loc: Location, what: str, kind: str = "", lists: tuple[int, ...] = ()) -> int:
        if len(self) > checking.SITE_MASK:
            raise CompileError("the program has too many ops to be checked", loc)
        self.append(Site(str(loc.shown_at), what, kind, lists))
        return len(self) - 1


class Element(NamedTuple):
    """An element in memory. Each lane of a vector is checked apart, if it has whole bytes."""

    size: int
    part_size: int
    parts: int = 1

    @property
    def shift(self) -> int:
        return (self.part_size & -self.part_size).bit_length() - 1


class Instrumenter(Converter):
    """Works on the host's module or on one of kernels. It builds llvm ops, joined by casts."""

    def __init__(self, root: Operation, sites: Sites | None = None) -> None:
        super().__init__(root)
        self.sites = sites or Sites()
        self.is_in_kernels = root.name == "gpu.module"

    @property
    def table(self) -> SymbolTable:
        return self.symbols.table(self.root)

    def ops(self) -> list[Operation]:
        return self.root.walk("gpu.module")[1:]

    def move_before(self, op: Operation) -> None:
        assert op.block is not None
        self.loc, self.block, self.anchor = op.loc, op.block, op

    def move_after(self, op: Operation) -> None:
        self.move_before(op)
        self.anchor = op.next

    def site(self, what: str, kind: str = "", lists: tuple[int, ...] = ()) -> int:
        return self.sites.add(self.loc, what, kind, lists)

    def call_checker(self, name: str, *arguments: Word, to: Type = void) -> Value:
        """Call the function of this name, with or without `checking.PREFIX`.

        The symbols are weak, so that the linker looks them up and not the program's libraries.
        """
        symbol = name if name.startswith("mlirun") else checking.PREFIX + name
        values = [self.constant(each) for each in arguments]
        if self.table.get(symbol) is None:
            type = FuncType(to, types_of(values))
            self._define("llvm.func", sym_name=symbol, function_type=type, linkage="extern_weak")
        return self.call(symbol, *values, to=to)

    def scratch(self, name: str) -> Value:
        symbol = checking.PREFIX + name
        if self.table.get(symbol) is None:
            self.new_global(symbol, t.i64, linkage="extern_weak")
        return self("llvm.mlir.addressof", to=ptr, global_name=symbol)

    def word(self, number: Word) -> Value:
        """An integer, pointer, token or future as an i64."""
        value = self.converted(number) if isinstance(number, Value) else self.constant(number)
        if value.type is ptr:
            return self("llvm.ptrtoint", value, to=t.i64)
        return self.resize(value, t.i64, signed=True)

    def put(self, numbers: Sequence[Word]) -> None:
        if len(numbers) > checking.PLACE_WORDS:
            raise CompileError("this has too many operands to be checked", self.loc)
        for at, number in enumerate(numbers):
            self.op("llvm.store", self.word(number), self.step(self.scratch("place"), t.i64, at))

    def tell(self, event: Event, *numbers: Word) -> Value:
        self.put(numbers)
        return self.call_checker("tell", int(event), len(numbers), to=t.i64)

    def _stated(self, kind: str, message: str, lists: Sequence[Numbers]) -> tuple[int, int]:
        """A site for a message, and how many numbers fill its gaps."""
        words = [x for each in lists for x in (each if isinstance(each, Sequence) else [each])]
        self.put(words)
        lengths = tuple(len(each) if isinstance(each, Sequence) else -1 for each in lists)
        return self.site(message, kind, lengths), len(words)

    def require(
        self, holds: Value, kind: str, message: str, *lists: Numbers, memref: Value | None = None
    ) -> None:
        site, _ = self._stated(kind, message, lists)
        self.call_checker("require", site, holds, self.buffer_of(memref) if memref else self.null())

    def define_if(
        self, result: Value, holds: Value, kind: str, message: str, *lists: Numbers
    ) -> None:
        """Unless a condition holds, `result` is undefined, and is reported if it is used."""
        self.give_origin(result, self.origin_unless(holds, kind, message, *lists))

    def origin_unless(self, holds: Value, kind: str, message: str, *lists: Numbers) -> Value:
        site, count = self._stated(kind, message, lists)
        access = site | (count + 1) // 2 << checking.RANK_SHIFT
        return self.call_checker("define", access, holds, to=t.i32)

    def give_origin(self, result: Value, origin: Value) -> None:
        users = set(result.users)
        marked = self("mlirun.with_origin", self.converted(result), origin)
        result.replace_uses(self.cast(marked, result.type), users.__contains__)

    def origin_of(self, value: Value) -> Value:
        return self("mlirun.origin_of", self.converted(value))

    def or_undefined(self, holds: Value) -> Value:
        return emit.arith(self, "ori", holds, emit.compare(self, "ne", self.origin_of(holds), 0))

    def in_all_lanes(self, holds: Value) -> Value:
        """The answer has no origin, so a branch on it is no use of `holds`."""
        if isinstance(holds.type, t.VectorType):
            lanes = self("llvm.bitcast", holds, to=t.IntegerType(holds.type.count))
            holds = emit.compare(self, "eq", lanes, -1)
        return self("llvm.freeze", holds)

    def use(self, value: Value, sink: str) -> None:
        self.op("mlirun.check_defined", self.converted(value), sink=sink)

    def sink_text(self, sink: str) -> Value:
        return self.string("checked_use", f"{sink}@{self.loc.shown_at}")

    def cast(self, value: Value, type: Type) -> Value:
        return value if value.type is type else self(CAST, [value], to=type)

    def buffer_of(self, memref: Value) -> Value:
        return self.to_space(pointer_of(self, ranked_if_known(memref), descriptor.ALLOCATED))

    def address(self, memref: descriptor.Descriptor, indices: Sequence[Word], size: int) -> Value:
        """That of an element of `size` bytes, as an i64."""
        position = memref.offset
        for index, stride in zip(indices, memref.strides, strict=True):
            position = self.add(position, self.multiply(index, stride))
        start = self("llvm.ptrtoint", memref.aligned, to=t.i64)
        return self.constant(self.add(start, self.multiply(position, size)))

    def rank_and_descriptor(self, memref: Value) -> tuple[Value, Value]:
        unranked = descriptor.unranked(self, ranked_if_known(memref))
        return self.member(unranked, 0), self.member(unranked, 1)

    def touch_all(self, how: str, memref: Value, what: str, sink: str | None) -> None:
        """Unchecked code will read all of a memref for a `sink` or, without one, write it."""
        element, place = self.element_of(memref.type), self.rank_and_descriptor(memref)
        arguments = self.access(what, memref), element.size, element.parts, *place
        self.call_checker(how, *arguments, self.sink_text(sink) if sink else self.null())

    def element_of(self, memref: Type) -> Element:
        type = self.convert(t.as_any_memref(memref).element)
        size = size_of(type)
        if isinstance(type, t.VectorType) and t.bit_width(type) in (8, 16, 32, 64):
            return Element(size, t.bit_width(type) // 8, type.count)
        if size > checking.VALUE_BYTES:
            raise CompileError(f"the elements of {memref} are too large to be checked", self.loc)
        return Element(size, size)

    def access(self, what: str, memref: Value, flags: int = 0) -> int:
        """The word that describes a new access, without its rank."""
        size = self.element_of(memref.type).part_size
        return self.site(what) | flags | size << checking.SIZE_SHIFT


def ranked_if_known(memref: Value) -> Value:
    """A use of the cast itself would keep its descriptor on the stack for each round of a loop."""
    cast = memref.made_by("memref.cast")
    return cast.operands[0] if cast and isinstance(memref.type, t.UnrankedMemRefType) else memref
