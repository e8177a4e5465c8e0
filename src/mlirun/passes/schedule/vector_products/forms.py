"""The two forms that a subgroup's matrices can take: opaque, or as each lane's elements."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from mlirun.builders import emit
from mlirun.dialects.gpu import matrices
from mlirun.dialects.nvgpu.matrices import FACTORS
from mlirun.dialects.nvvm.matrices import mma_shapes
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.passes.schedule.vector_products.tiles import ELEMENTWISE, Factor, Window

_SUMS = {t.f16: (t.f16, t.f32), t.f32: (t.f32,), t.f64: (t.f64,), t.i8: (t.i32,)}


class Matrices:
    """As the `gpu.subgroup_mma` ops take them. A role is "A", "B" or "C"."""

    def can_multiply(self, left: Factor, right: Factor, sums: Type) -> bool:
        return sums in _SUMS.get(left.element, ())

    def type_of(
        self, role: str, shape: tuple[int, ...], element: Type, is_unsigned: bool = False
    ) -> Type:
        signed = t.IntegerType(8, "u" if is_unsigned else "s") if element is t.i8 else element
        return matrices.MatrixType(shape[0], shape[1], signed, f"{role}Op")

    def splat(self, b: Builder, value: Value, type: Type) -> Value:
        element = matrices.as_matrix(type).element
        return b(matrices.CONSTANT, emit.resize(b, value, element), to=type)

    def load(self, b: Builder, role: str, window: Window, type: Type) -> Value:
        place = window.transfer.operand("memref"), window.transfer.group("indices")
        return b(
            matrices.LOAD,
            *place,
            to=type,
            leadDimension=window.stride,
            transpose=window.is_transposed,
        )

    def store(self, b: Builder, value: Value, window: Window) -> None:
        place = window.transfer.operand("memref"), window.transfer.group("indices")
        b.op(
            matrices.STORE,
            value,
            *place,
            leadDimension=window.stride,
            transpose=window.is_transposed,
        )

    def elementwise(self, b: Builder, op: Operation) -> Value:
        return b(matrices.ELEMENTWISE, op.operands, to=op.result.type, opType=ELEMENTWISE[op.name])

    def multiply(self, b: Builder, operands: list[Value], sizes: tuple[int, ...]) -> Value:
        return b(matrices.COMPUTE, *operands)


class Fragments(Matrices):
    """As `nvgpu.mma.sync` takes them: a row of a vector is one register."""

    def can_multiply(self, left: Factor, right: Factor, sums: Type) -> bool:
        is_known = super().can_multiply(left, right, sums) or (left.element, sums) == (
            t.bf16,
            t.f32,
        )
        if not is_known or left.is_unsigned or right.is_unsigned:
            return False
        return (left.shape[0], right.shape[1], left.shape[1]) in mma_shapes(FACTORS[left.element])

    def type_of(
        self, role: str, shape: tuple[int, ...], element: Type, is_unsigned: bool = False
    ) -> Type:
        width = 2 if role == "C" else max(1, 32 // t.bit_width(element))
        return t.VectorType((shape[0] * shape[1] // 32 // width, width), element)

    def splat(self, b: Builder, value: Value, type: Type) -> Value:
        return b("vector.broadcast", value, to=type)

    def load(self, b: Builder, role: str, window: Window, type: Type) -> Value:
        memref = window.transfer.operand("memref")
        elements = [b("memref.load", memref, at) for _, at in _places(b, role, window, type)]
        return b("vector.from_elements", elements, to=type)

    def store(self, b: Builder, value: Value, window: Window) -> None:
        for position, indices in _places(b, "C", window, value.type):
            element = b(
                "vector.extract", value, to=t.scalar_of(value.type), static_position=position
            )
            b.op("memref.store", element, window.transfer.operand("memref"), indices)

    def elementwise(self, b: Builder, op: Operation) -> Value:
        return b.copy(op, {}).result

    def multiply(self, b: Builder, operands: list[Value], sizes: tuple[int, ...]) -> Value:
        is_f32 = t.scalar_of(operands[0].type) is t.f32
        return b("nvgpu.mma.sync", *operands, mmaShape=sizes, tf32Enabled=is_f32)


def _places(
    b: Builder, role: str, window: Window, type: Type
) -> Iterator[tuple[tuple[int, int], list[Value]]]:
    """Each element of this lane's fragment, and its indices. Four lanes share a row of A or C."""
    registers, width = t.as_vector(type).shape
    lane = b("gpu.lane_id")
    across = emit.arith(b, "divui", lane, 4)
    along = emit.multiply(b, emit.arith(b, "remui", lane, 4), width)
    bands = 1 if role == "B" else window.shape[0] // 8
    for register, at in product(range(registers), range(width)):
        steps = [
            emit.add(b, across, 8 * (register % bands)),
            emit.add(b, along, register // bands * 4 * width + at),
        ]
        indices = window.transfer.group("indices")
        for dim, step in zip(window.dims, steps[::-1] if role == "B" else steps, strict=True):
            if dim is not None:
                indices[dim] = emit.arith(b, "addi", indices[dim], step)
        yield (register, at), indices
