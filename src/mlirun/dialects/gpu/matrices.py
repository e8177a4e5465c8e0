"""Matrices that the lanes of a subgroup hold together."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.ir import types as t
from mlirun.ir.base import Type, quoted
from mlirun.ir.core import Operation
from mlirun.ir.interfaces import Effects
from mlirun.ir.signature import TYPE_CLASSES, TypeClass
from mlirun.ir.verifier import expect_types
from mlirun.support.errors import count
from mlirun.support.limits import MOST_MATRIX_ELEMENTS
from mlirun.support.text import joined
from mlirun.syntax.attribute_parser import TYPE_PARSERS, AttributeParser
from mlirun.syntax.declare import define
from mlirun.syntax.properties import INDEX, UNIT, Enum

MATRIX_OPS = tuple(
    f"gpu.subgroup_mma_{name}"
    for name in (
        "load_matrix", "store_matrix", "compute", "constant_matrix", "elementwise",
        "extract_thread_local", "insert_thread_local",
    )
)  # fmt: skip
LOAD, STORE, COMPUTE, CONSTANT, ELEMENTWISE, EXTRACT, INSERT = MATRIX_OPS

_ELEMENTS = ("f16", "f32", "f64", "si8", "ui8", "i32", "si32", "ui32")
_ROLES = ("AOp", "BOp", "COp")
_OPERATIONS = "addf mulf subf maxf minf divf addi muli subi divs divu negatef negates extf"
_UNARY = ("negatef", "negates", "extf")


@dataclass(frozen=True, eq=False, repr=False)
class MatrixType(Type):
    rows: int
    columns: int
    element: Type
    role: str

    def __str__(self) -> str:
        return f"!gpu.mma_matrix<{self.rows}x{self.columns}x{self.element}, {quoted(self.role)}>"


def as_matrix(type: Type) -> MatrixType:
    assert isinstance(type, MatrixType), type
    return type


def _parse_matrix(parser: AttributeParser) -> Type:
    start = parser.start
    parser.expect("<")
    shape = parser.dimensions()
    element = parser.type()
    parser.expect(",")
    role = parser.string()
    parser.expect(">")
    rows, columns = shape if len(shape) == 2 else (None, None)
    if not rows or not columns:
        raise parser.error("a matrix needs two static, positive sizes", start)
    if rows * columns > MOST_MATRIX_ELEMENTS:
        limit = f"the limit of {MOST_MATRIX_ELEMENTS:,} elements"
        raise parser.error(f"this matrix has more than {limit}; work in tiles", start)
    if str(element) not in _ELEMENTS:
        raise parser.error(f"a matrix holds one of {joined(_ELEMENTS)}, not {element}", start)
    if role not in _ROLES:
        raise parser.error(f"a matrix is one of {joined(map(quoted, _ROLES))}", start)
    return MatrixType(rows, columns, element, role)


def _verify_access(op: Operation) -> None:
    memref = t.as_memref(op.operand("memref").type)
    if len(op.group("indices")) != memref.rank:
        raise op.error(f"needs {count(memref.rank, 'index value')} for {memref}")
    layout = memref.strided
    if layout is None or layout.strides[-1:] not in ((), (1,)):
        raise op.error(f"needs a last stride of 1, which {memref} may not have")
    if not t.is_number(t.scalar_of(memref.element)):
        raise op.error(f"needs a memref of numbers, but got {memref}")
    if not 0 <= op["leadDimension"] < 2**31:
        raise op.error("needs a leadDimension from 0 to 2147483647")
    if op.name == STORE and as_matrix(op.operands[0].type).role != "COp":
        raise op.error('can store only a "COp" matrix')


def _verify_compute(op: Operation) -> None:
    a, b, c = (as_matrix(value.type) for value in op.operands)
    if (a.role, b.role, c.role) != _ROLES:
        raise op.error(f"needs its operands in the order {joined(map(quoted, _ROLES))}")
    if (a.rows, a.columns, b.columns) != (c.rows, b.rows, c.columns):
        raise op.error(f"cannot add the product of {a} and {b} to {c}")
    if len({t.is_float_like(each.element) for each in (a, b, c)}) > 1:
        raise op.error("cannot mix integers and floats")


def _verify_element(op: Operation) -> None:
    values = {isinstance(x.type, MatrixType): x for x in (*op.group("value"), *op.results)}
    wanted = as_matrix(values[True].type).element
    expect_types(op, "a value of type", [values[False].type], [wanted])


def _verify_extract(op: Operation) -> None:
    wanted = as_matrix(op.operands[0].type).element
    expect_types(op, "a result of type", [op.result.type], [wanted])


def _verify_elementwise(op: Operation) -> None:
    kind, result = op["opType"], as_matrix(op.result.type)
    if len(op.operands) != (arity := 1 if kind in _UNARY else 2):
        raise op.error(f"needs {count(arity, 'operand')} for '{kind}'")
    if t.is_float_like(result.element) != kind.endswith("f"):
        raise op.error(f"cannot apply '{kind}' to {result.element}")
    element = as_matrix(op.operands[0].type).element if kind == "extf" else result.element
    is_widened = t.is_float_like(element) and t.bit_width(element) < t.bit_width(result.element)
    if kind == "extf" and not is_widened:
        raise op.error(f"cannot extend {element} to {result.element}")
    wanted = MatrixType(result.rows, result.columns, element, result.role)
    expect_types(op, "operands of types", [x.type for x in op.operands], [wanted] * arity)


TYPE_PARSERS["gpu.mma_matrix"] = _parse_matrix
TYPE_CLASSES["matrix"] = TypeClass("a !gpu.mma_matrix", lambda x: isinstance(x, MatrixType))

_ACCESS = {"leadDimension": INDEX, "transpose": UNIT}

define(
    LOAD,
    "memref: memref, indices*: index -> result: matrix",
    "$memref ~ [ $indices ] attrs : type($memref) -> type($result)",
    props=_ACCESS,
    verify=_verify_access,
    effects=Effects(reads="memref"),
)
define(
    STORE,
    "matrix: matrix, memref: memref, indices*: index",
    "$matrix , $memref ~ [ $indices ] attrs : type($matrix) , type($memref)",
    props=_ACCESS,
    verify=_verify_access,
    effects=Effects(writes="memref"),
)
define(
    COMPUTE,
    "a: matrix, b: matrix, c: Matrix -> result: Matrix",
    "operands attrs : type($a) , type($b) -> type($result)",
    props={"a_transpose": UNIT, "b_transpose": UNIT},
    verify=_verify_compute,
    effects=Effects(meets="subgroup"),
)
define(
    CONSTANT,
    "value: any -> result: matrix",
    "$value attrs : type($result)",
    traits="pure",
    verify=_verify_element,
)
define(
    ELEMENTWISE,
    "matrices*: matrix -> result: matrix",
    "$opType operands attrs : signature",
    props={"opType": Enum(_OPERATIONS, "gpu mma_element_wise")},
    traits="pure",
    verify=_verify_elementwise,
)
define(
    EXTRACT,
    "matrix: matrix, indices*: index -> result: any",
    "$matrix ~ [ $indices ] attrs : type($matrix) -> type($result)",
    traits="pure",
    verify=_verify_extract,
)
define(
    INSERT,
    "value: any, matrix: Matrix, indices*: index -> result: Matrix",
    "$value , $matrix ~ [ $indices ] attrs : type($value) , type($matrix) -> type($result)",
    traits="pure",
    verify=_verify_element,
)
