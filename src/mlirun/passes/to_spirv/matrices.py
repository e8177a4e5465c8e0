"""`gpu.subgroup_mma_*` as cooperative matrices, in the kernels where the device has all of them."""

from __future__ import annotations

from functools import partial
from typing import Any

from mlirun.builders import emit
from mlirun.dialects.gpu import matrices as m
from mlirun.dialects.spirv import matrices as khr
from mlirun.dialects.spirv.types import (
    MATRIX_USES,
    ArrayType,
    MatrixType,
    Member,
    PointerType,
    StructType,
    as_pointer,
)
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.retype import retype
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand.matrices import expand_matrices
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_spirv.exchange import EMULATED, EMULATED_LANES
from mlirun.passes.to_spirv.ordering import BUFFER_STORAGE
from mlirun.passes.to_spirv.rewriter import Environment, KernelRewriter
from mlirun.passes.to_spirv.storage import Addresses, Array, View
from mlirun.targets.target import Target

INSTRUCTIONS = Patterns()

_ALIGNMENT = 16
_SIGNED = "mlirun.signed"
# Division is left out, since Vulkan lets it be inexact.
_ELEMENTWISE = {
    "addf": "FAdd", "subf": "FSub", "mulf": "FMul", "negatef": "FNegate", "extf": "FConvert",
    "addi": "IAdd", "subi": "ISub", "muli": "IMul", "negates": "SNegate",
}  # fmt: skip


class ExpandOtherMatrices(Pass):
    """Expand the matrices of each kernel that cannot use the device's matrix units."""

    name = "mlirun-expand-matrices"
    anchor = "gpu.module"

    def run(self, op: Operation, context: Context) -> None:
        # Code for matrices counts on warps, so other subgroups will not do.
        has_warps = Environment.of(context.target).lanes == EMULATED_LANES
        is_native = partial(self._is_native, context.target)
        for kernel in op.body.ops():
            if kernel.find(*m.MATRIX_OPS) and not (
                has_warps and all(map(is_native, kernel.walk()))
            ):
                expand_matrices(kernel, EMULATED_LANES)
                if not has_warps:
                    kernel.attrs[EMULATED] = UNIT

    def _is_native(self, target: Target, op: Operation) -> bool:
        matrices = [x.type for x in op.operands + op.results if isinstance(x.type, m.MatrixType)]
        if not matrices:
            return True
        products = [_operands_of(*each) for each in target.matrix_products]
        if op.name == m.COMPUTE:
            return tuple(matrices[:3]) in products
        if not all(any(matrix in each for each in products) for matrix in matrices):
            return False
        if op.name in (m.LOAD, m.STORE):
            element, size = t.as_memref(op.operand("memref").type).element, matrices[0].element
            is_alike = t.is_number(element) and t.byte_size(element) == t.byte_size(size)
            return is_alike and op["leadDimension"] * t.byte_size(size) % _ALIGNMENT == 0
        if op.name == m.ELEMENTWISE:
            return op["opType"] in _ELEMENTWISE
        if op.name == m.CONSTANT:
            return t.signless(matrices[0].element) is matrices[0].element
        return op.name.startswith(("scf.", "cf."))


def _operands_of(rows: int, columns: int, depth: int, factor: str, sum: str) -> tuple[Type, ...]:
    named = {str(x): x for x in (t.f16, t.f32, t.i32, t.IntegerType(8, "s"), t.IntegerType(8, "u"))}
    return (
        m.MatrixType(rows, depth, named[factor], "AOp"),
        m.MatrixType(depth, columns, named[factor], "BOp"),
        m.MatrixType(rows, columns, named[sum], "COp"),
    )


def _cooperative(type: Type) -> Type:
    if not isinstance(type, m.MatrixType):
        return type
    use = MATRIX_USES["ABC".index(type.role[0])]
    return MatrixType(type.rows, type.columns, t.signless(type.element), "Subgroup", use)


def give_cooperative_types(kernel: Operation, env: Environment) -> None:
    for op in kernel.find(*m.MATRIX_OPS)[:1]:
        if env.device is None:
            raise op.error("cannot be converted to SPIR-V; `mlirun run` supports it")
        former = retype(kernel, _cooperative)
        for product in kernel.find(m.COMPUTE):  # SPIR-V has the signs on the op.
            if m.as_matrix(former[product][0]).element is t.IntegerType(8, "s"):
                product.attrs[_SIGNED] = UNIT


def access(rw: KernelRewriter, op: Operation, view: View) -> Value | None:
    """A load or store. The pointer may be to another type, in whose units the stride counts."""
    size, storage = t.byte_size(view.element), view.storage
    if storage.space not in ("Workgroup", *BUFFER_STORAGE):
        raise op.error("needs global or workgroup memory")
    index = view.linear(op, op.group("indices"))
    position = emit.constant(rw, emit.add(rw, view.base, emit.multiply(rw, index, size)))
    props: dict[str, Any] = {"matrix_layout": "ColumnMajor" if op["transpose"] else "RowMajor"}
    if isinstance(storage, Addresses):
        words = StructType((Member(ArrayType(t.i32, None, 4), 0),), (("Block", None),))
        array = rw("spirv.ConvertUToPtr", position, to=PointerType(words, storage.space))
        pointer = rw.member(array, [emit.constant(rw, 0, t.i32)] * 2, t.i32)
        props.update(memory_operand="Aligned", alignment=_ALIGNMENT)
    else:
        assert isinstance(storage, Array)
        pointer = storage.pointer(position, 0, storage.element)
    steps = op["leadDimension"] * size // t.byte_size(as_pointer(pointer.type).pointee)
    stride = emit.constant(rw, steps, t.i32)
    if op.results:
        return rw(khr.LOAD, pointer, stride, to=op.result.type, **props)
    rw.op(khr.STORE, pointer, op.operands[0], stride, **props)
    return None


@INSTRUCTIONS(m.COMPUTE)
def _compute(rw: KernelRewriter, op: Operation) -> Value:
    signs = frozenset(f"{x}Signed" for x in ("A", "B", "C", "Result") if _SIGNED in op.attrs)
    return rw(khr.MULTIPLY_ADD, *op.operands, matrix_operands=signs or None)


@INSTRUCTIONS(m.ELEMENTWISE)
def _elementwise(rw: KernelRewriter, op: Operation) -> Value:
    return rw(f"spirv.{_ELEMENTWISE[op['opType']]}", *op.operands, to=op.result.type)


@INSTRUCTIONS(m.CONSTANT)
def _constant(rw: KernelRewriter, op: Operation) -> Value:
    value = rw.converted(op.operands[0])
    if op.operands[0].type is t.f16:  # It has travelled in the low half of a word.
        halves = rw("spirv.Bitcast", value, to=t.VectorType((2,), t.f16))
        value = rw("spirv.CompositeExtract", halves, indices=(0,))
    return rw("spirv.CompositeConstruct", [value], to=op.result.type)
