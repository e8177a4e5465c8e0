"""`gpu.subgroup_mma_*` as `nvvm.wmma` ops."""

from __future__ import annotations

from typing import Any

from mlirun.builders import emit
from mlirun.dialects.gpu import matrices as m
from mlirun.dialects.gpu.matrices import MatrixType, as_matrix
from mlirun.dialects.nvvm.matrices import WMMA, Sizes, packed, register_of, wmma_fragment
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.expand.matrices import PER_LANE, MatrixRewriter
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.descriptor import Descriptor
from mlirun.passes.to_nvvm import registers

_PATTERNS = Patterns(PER_LANE)
_FACTORS = {"f16": "f16", "f32": "tf32", "f64": "f64", "si8": "s8", "ui8": "u8"}
_SUMS = {"f16": "f16", "f32": "f32", "f64": "f64", "i32": "s32", "si32": "s32"}
_ROW_ALIGNMENT = 16


def convert_wmma(converter: Converter) -> None:
    """Convert the functions whose matrices all suit the tensor cores, and leave the others."""
    module = converter.root
    if not module.find(*m.MATRIX_OPS):
        return
    functions = [each for each in module.body.ops() if each.regions]
    signatures = (getattr(each.props.get("function_type"), "results", ()) for each in functions)
    passed = [x.type for each in module.find("func.call") for x in each.operands]
    passed += [type for results in signatures for type in results]
    is_passed = any(isinstance(type, MatrixType) for type in passed)
    for scope in [module] if is_passed else functions:
        if (sizes := _sizes_in(scope)) is not None:
            _Fragments(scope, converter, sizes).rewrite(_PATTERNS)


def _part(matrix: MatrixType) -> str:
    return matrix.role[0].lower()


def _element(matrix: MatrixType) -> str:
    return (_SUMS if matrix.role == "COp" else _FACTORS).get(str(matrix.element), "")


def _instruction_for(matrix: MatrixType) -> Sizes | None:
    """The sizes of the product that a matrix is part of; each shape belongs to only one."""
    first, second = {"a": (0, 2), "b": (2, 1), "c": (0, 1)}[_part(matrix)]
    for factor, (shapes, sums) in WMMA.items():
        if _element(matrix) in (sums if matrix.role == "COp" else (factor,)):
            for sizes in shapes:
                if (sizes[first], sizes[second]) == (matrix.rows, matrix.columns):
                    return sizes
    return None


def _sizes_in(scope: Operation) -> dict[MatrixType, Sizes] | None:
    """None if some op has no instruction."""
    found: dict[MatrixType, Sizes] = {}
    for op in scope.walk():
        values = op.operands + op.own_values()
        matrices = [x.type for x in values if isinstance(x.type, MatrixType)]
        for matrix in matrices:
            if (sizes := _instruction_for(matrix)) is None:
                return None
            found[matrix] = sizes
        if op.name in (m.LOAD, m.STORE):
            if op["leadDimension"] * t.byte_size(matrices[0].element) % _ROW_ALIGNMENT:
                return None
        elif op.name == m.COMPUTE:
            a, b, c = (as_matrix(x.type) for x in op.operands)
            if a.element is not b.element or _element(c) not in WMMA[_element(a)][1]:
                return None
            if found[a] != found[b]:
                return None
    return found or None


class _Fragments(MatrixRewriter):
    def __init__(
        self, root: Operation, converter: Converter, sizes: dict[MatrixType, Sizes]
    ) -> None:
        super().__init__(root, 32)
        self.sizes = sizes
        self._converter = converter

    def length(self, matrix: MatrixType) -> int:
        fragment = wmma_fragment(self.sizes[matrix], _part(matrix), _element(matrix))
        return sum(map(t.byte_size, fragment)) // t.byte_size(matrix.element)

    def split(self, vector: Value, matrix: MatrixType) -> list[Value]:
        return registers.split(self, vector, register_of(_element(matrix)))

    def access(self, op: Operation) -> tuple[Value, Value, dict[str, Any]]:
        """The address, stride and properties of a load or store."""
        matrix, converter = self.matrices(op)[0], self._converter
        converter.loc = op.loc
        with converter.at(self.block, op):
            address = Descriptor(converter, op.operand("memref")).address(op.group("indices"))
        props: dict[str, Any] = dict(zip("mnk", self.sizes[matrix], strict=True))
        props.update(layout=_layout(op["transpose"]), eltype=_element(matrix))
        return address, emit.constant(self, op["leadDimension"], t.i32), props


def _layout(is_transposed: bool) -> str:
    return "col" if is_transposed else "row"


@_PATTERNS(m.LOAD)
def _load(rw: _Fragments, op: Operation) -> Value:
    matrix, (address, stride, props) = rw.matrices(op)[0], rw.access(op)
    type = packed(wmma_fragment(rw.sizes[matrix], _part(matrix), _element(matrix)))
    loaded = rw("nvvm.wmma.load", address, stride, to=type, frag=_part(matrix), **props)
    return registers.join(rw, registers.members(rw, loaded), op.result.type)


@_PATTERNS(m.STORE)
def _store(rw: _Fragments, op: Operation) -> None:
    address, stride, props = rw.access(op)
    values = rw.split(op.operands[0], rw.matrices(op)[0])
    rw.op("nvvm.wmma.store", address, values, stride, **props)


@_PATTERNS(m.COMPUTE)
def _compute(rw: _Fragments, op: Operation) -> Value:
    a, _, c, _ = matrices = rw.matrices(op)
    sums = rw(
        "nvvm.wmma.mma",
        [x for pair in zip(op.operands, matrices, strict=False) for x in rw.split(*pair)],
        to=packed(wmma_fragment(rw.sizes[a], "c", _element(c))),
        layoutA=_layout(op["a_transpose"]),
        layoutB=_layout(op["b_transpose"]),
        eltypeA=_element(a),
        eltypeB=_element(c),
        **dict(zip("mnk", rw.sizes[a], strict=True)),
    )
    return registers.join(rw, registers.members(rw, sums), op.result.type)
