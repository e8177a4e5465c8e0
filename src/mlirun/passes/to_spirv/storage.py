"""The ways to reach memory, and the views that stand for memrefs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.dialects.memref.views import layout_of
from mlirun.dialects.spirv.types import PointerType
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.passes.to_spirv.memref_groups import Group
from mlirun.passes.to_spirv.rewriter import Environment, KernelRewriter


def cell_of(env: Environment, element: Type) -> Type:
    """The SPIR-V type that holds a scalar in memory."""
    if element in (t.f32, t.f64):
        return element
    if element is t.index and not env.has("Int64"):
        return t.i32
    return t.IntegerType(8 * t.byte_size(element))


def size_of(op: Operation, env: Environment, element: Type) -> int:
    """The bytes from one element of a memref to the next."""
    scalar = t.scalar_of(element)
    if t.is_number(scalar) and t.bit_width(scalar) <= 64:
        cell = t.byte_size(cell_of(env, scalar))
        if scalar is element or t.bit_width(scalar) == 8 * cell:
            return cell if scalar is element else t.byte_size(element)
    raise op.error(f"uses a memref of {element}, which SPIR-V kernels do not support")


def words_of(size: int) -> Type:
    """The type that moves 4, 8 or 16 bytes."""
    return t.VectorType((size // 4,), t.i32) if size > 4 else t.i32


def _can_point_at(env: Environment, space: str, cell: Type) -> bool:
    width = t.bit_width(cell)
    if width >= 32 or env.is_kernel:
        return True
    return env.has(f"StorageBuffer{width}BitAccess" if "Buffer" in space else f"Int{width}")


def unit_for(env: Environment, space: str, group: Group, default: Type) -> Type:
    """The element type for an array that holds all of a group."""
    cells = list(dict.fromkeys(cell_of(env, each) for each in group.elements or [default]))
    sizes = {t.byte_size(cell) for cell in cells}
    if env.is_kernel:  # Pointers are cast, so only the alignment matters.
        sizes = {max(*sizes, 4 if group.has_atomics else 1)}
    if len(sizes) > 1 or (group.has_atomics and min(sizes) < 4):
        return t.i32
    unit = t.IntegerType(8 * min(sizes)) if cells[1:] or group.has_atomics else cells[0]
    return unit if _can_point_at(env, space, unit) else t.i32


class Storage:
    """Memory in which a place is `base` bytes and then `index` elements from the start."""

    def __init__(self, rw: KernelRewriter, space: str) -> None:
        self.rw = rw
        self.space = space  # The storage class.

    def unit(self, cell: Type) -> Type | None:
        """A type of the same size that `pointer` takes. With None, only words can be reached."""
        return cell if _can_point_at(self.rw.env, self.space, cell) else None

    def pointer(self, base: Size, index: Size, unit: Type) -> Value:
        raise NotImplementedError

    def word(self, position: Value) -> tuple[Value, Value]:
        """A pointer to the word around a byte, and the byte's place in it."""
        start = emit.arith(self.rw, "andi", position, -4)
        return self.pointer(start, 0, t.i32), emit.arith(self.rw, "andi", position, 3)

    def _index(self, base: Size, index: Size, unit: Type) -> Value:
        rw, size = self.rw, t.byte_size(unit)
        first = base // size if isinstance(base, int) else emit.arith(rw, "divui", base, size)
        return emit.constant(rw, emit.add(rw, first, index))


class Addresses(Storage):
    """All memory of a storage class: `base` is an address."""

    def pointer(self, base: Size, index: Size, unit: Type) -> Value:
        rw = self.rw
        address = emit.constant(rw, emit.add(rw, base, emit.multiply(rw, index, t.byte_size(unit))))
        return rw("spirv.ConvertUToPtr", address, to=PointerType(unit, self.space))


class Array(Storage):
    """A variable of the Shader flavour. `start` gives it and the indices that reach its array."""

    def __init__(
        self, rw: KernelRewriter, space: str, element: Type, start: Callable[[], list[Value]]
    ) -> None:
        super().__init__(rw, space)
        self.element, self.start = element, start

    def unit(self, cell: Type) -> Type | None:
        return self.element if t.byte_size(cell) == t.byte_size(self.element) else None

    def pointer(self, base: Size, index: Size, unit: Type) -> Value:
        variable, *indices = self.start()
        indices.append(emit.resize(self.rw, self._index(base, index, unit), t.i32))
        return self.rw.member(variable, indices, self.element)


class Pointer(Storage):
    """What one pointer of the Kernel flavour points at."""

    def __init__(self, rw: KernelRewriter, space: str, start: Callable[[], Value]) -> None:
        super().__init__(rw, space)
        self.start = start

    def pointer(self, base: Size, index: Size, unit: Type) -> Value:
        start, type = self.start(), PointerType(unit, self.space)
        if start.type is not type:
            start = self.rw("spirv.Bitcast", start, to=type)
        return self.rw(
            "spirv.InBoundsPtrAccessChain", start, self._index(base, index, unit), to=type
        )

    def word(self, position: Value) -> tuple[Value, Value]:
        address = self.rw("spirv.ConvertPtrToU", self.start(), to=t.index)
        return Addresses(self.rw, self.space).word(emit.arith(self.rw, "addi", address, position))


@dataclass(frozen=True)
class View:
    """A memref. Its `parts` are offset, sizes and strides; one that no argument passes is None."""

    storage: Storage
    element: Type
    base: Size
    parts: tuple[Size | None, ...]

    @property
    def rank(self) -> int:
        return len(self.parts) // 2

    def part(self, user: Operation, position: int) -> Size:
        part = self.parts[position]
        if part is None:
            raise user.error(
                "needs a dynamic size, stride or offset of a kernel argument, which upstream's"
                " SPIR-V convention does not pass; `mlirun run` does"
            )
        return part

    def typed(self, op: Operation, type: Type) -> View:
        """The same view, with the parts that `type` fixes as numbers."""
        if not isinstance(type, t.MemRefType):
            return self
        pairs = zip(static_parts(op, type), self.parts, strict=True)
        parts = tuple(part if known is None else known for known, part in pairs)
        return replace(self, element=type.element, parts=parts)

    def linear(self, user: Operation, indices: Sequence[Value]) -> Size:
        rw, index = self.storage.rw, self.part(user, 0)
        for dim, value in enumerate(indices, 1 + self.rank):
            index = emit.add(rw, index, emit.multiply(rw, value, self.part(user, dim)))
        return index


def static_parts(op: Operation, type: t.MemRefType) -> tuple[t.Extent, ...]:
    layout = layout_of(op, type)
    return (layout.offset, *type.shape, *layout.strides)


def extent(op: Operation, env: Environment, type: t.MemRefType) -> int | None:
    """The bytes from a memref's base to the end of its last element, if the type tells."""
    offset, *parts = static_parts(op, type)
    known = [part for part in parts if part is not None]
    if offset is None or len(known) < len(parts):
        return None
    spans = (
        max(size - 1, 0) * abs(step) for size, step in zip(known, known[type.rank :], strict=False)
    )
    return (offset + sum(spans) + 1) * size_of(op, env, type.element)
