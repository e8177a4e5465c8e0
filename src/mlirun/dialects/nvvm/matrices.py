"""The three generations of matrix instructions: wmma, mma.sync and wgmma."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

from mlirun.dialects.llvm.types import StructType
from mlirun.dialects.nvvm.kinds import Shape, keyword
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define, family
from mlirun.syntax.format import Piece, directive
from mlirun.syntax.op_syntax import Draft
from mlirun.syntax.parser import Parser
from mlirun.syntax.printer import Printer
from mlirun.syntax.properties import I32, I64

Sizes: TypeAlias = tuple[int, int, int]  # m, n and k.

HALVES = t.VectorType((2,), t.f16)
BITS = {
    "f64": 64, "f32": 32, "tf32": 32, "s32": 32, "f16": 16, "bf16": 16, "s8": 8, "u8": 8,
    "e4m3": 8, "e5m2": 8, "s4": 4, "u4": 4, "b1": 1,
}  # fmt: skip
_K16 = ((16, 16, 16), (32, 8, 16), (8, 32, 16))
# For each type of the factors, the shapes and the types of the sum.
WMMA: dict[str, tuple[Sequence[Sizes], Sequence[str]]] = {
    "f16": (_K16, ("f16", "f32")),
    "s8": (_K16, ("s32",)),
    "u8": (_K16, ("s32",)),
    "tf32": (((16, 16, 8),), ("f32",)),
    "f64": (((8, 8, 4),), ("f64",)),
}
_REGISTERS = {"f16": HALVES, "f32": t.f32, "f64": t.f64}
_FACTORS = {HALVES: "f16", t.f32: "tf32", t.f64: "f64"}
_SUMS = {HALVES: "f16", t.f32: "f32", t.f64: "f64", t.i32: "s32"}

_TYPE = keyword("mma_type", " ".join(BITS))
_LAYOUT = keyword("mma_layout", "row col")
_OVERFLOW = keyword("mma_int_overflow", "satfinite wrapped").optional()
_SHAPE = Shape("nvvm.shape", "mnk")
_MNK = dict.fromkeys("mnk", I32)
_TILES = {
    "layout": _LAYOUT,
    "shape": Shape("nvvm.ld_st_matrix_shape", "mn"),
    "eltType": keyword("ld_st_matrix_elt_type", "b16"),
}
_GROUPS = ("A", "B", "C")


def register_of(element: str) -> Type:
    return _REGISTERS.get(element, t.i32)


def fragment(sizes: Sizes, part: str, element: str, threads: int = 32) -> list[Type]:
    """One thread's registers of the operand "a", "b" or "c"."""
    m, n, k = sizes
    bits = {"a": m * k, "b": k * n, "c": m * n}[part] * BITS[element]
    return [register_of(element)] * (bits // threads // max(32, BITS[element]))


def wmma_fragment(sizes: Sizes, part: str, element: str) -> list[Type]:
    """Factors of f16 take eight registers whatever their shape, with their elements repeated."""
    return [HALVES] * 8 if element == "f16" and part != "c" else fragment(sizes, part, element)


def packed(registers: Sequence[Type]) -> Type:
    return registers[0] if len(registers) == 1 else StructType(tuple(registers))


def wmma_sizes(op: Operation) -> Sizes:
    return op["m"], op["n"], op["k"]


def _checked_fragment(op: Operation, part: str, element: str) -> list[Type]:
    sizes = wmma_sizes(op)
    if not any(
        sizes in shapes and element in (sums if part == "c" else (factor,))
        for factor, (shapes, sums) in WMMA.items()
    ):
        raise op.error(f"has no operand '{part}' of {element} for the sizes {joined(sizes)}")
    return wmma_fragment(sizes, part, element)


def _verify_wmma_load(op: Operation) -> None:
    wanted = packed(_checked_fragment(op, op["frag"], op["eltype"]))
    expect_types(op, "a result of type", [op.result.type], [wanted])


def _verify_wmma_store(op: Operation) -> None:
    wanted = _checked_fragment(op, "c", op["eltype"])
    expect_types(op, "values of types", types_of(op.group("values")), wanted)


def _verify_wmma(op: Operation) -> None:
    a, b = (_checked_fragment(op, part, op["eltypeA"]) for part in "ab")
    if op["eltypeB"] not in WMMA[op["eltypeA"]][1]:
        raise op.error(f"cannot sum products of {op['eltypeA']} as {op['eltypeB']}")
    c = _checked_fragment(op, "c", op["eltypeB"])
    expect_types(op, "operands of types", types_of(op.operands), a + b + c)
    expect_types(op, "a result of type", [op.result.type], [packed(c)])


def _verify_tiles(op: Operation) -> None:
    count = op["num"] if op.results else len(op.group("values"))
    if count not in (1, 2, 4) or op["shape"] != (8, 8):
        raise op.error("moves 1, 2 or 4 matrices of 8 by 8")
    if op.results:
        expect_types(op, "a result of type", [op.result.type], [packed([t.i32] * count)])


def mma_types(op: Operation) -> list[str]:
    """PTX's names for the elements of D, A, B and C."""
    result = op.result.type
    if not isinstance(result, StructType) or not (result.fields and all(op.groups())):
        raise op.error("needs values for A, B and C, and a struct as its result")
    a, b, c = (op.group(name)[0].type for name in _GROUPS)
    d_name, c_name = _SUMS.get(result.fields[0]), _SUMS.get(c)
    a_name = op["multiplicandAPtxType"] or _FACTORS.get(a)
    b_name = op["multiplicandBPtxType"] or _FACTORS.get(b)
    if not (d_name and a_name and b_name and c_name):
        raise op.error("needs registers of vector<2xf16>, f32 or f64, or of i32 with a PTX type")
    return [d_name, a_name, b_name, c_name]


def mma_shapes(element: str) -> list[Sizes]:
    """The shapes of `mma.sync` for factors of a type."""
    if element == "f64":
        return [(8, 8, 4), (16, 8, 4), (16, 8, 8), (16, 8, 16)]
    k = 128 // BITS[element]
    return [(16, 8, k), (16, 8, 2 * k)] + [(8, 8, k)] * (element[0] in "su" or element == "b1")


def _verify_mma(op: Operation) -> None:
    d, *elements = mma_types(op)
    sizes = op["shape"]
    by_quarters = sizes == (8, 8, 4) and elements[0] == "f16"  # Eight threads to each product.
    if sizes not in mma_shapes(elements[0]) and not by_quarters:
        raise op.error(f"has no instruction of the sizes {joined(sizes)} for {elements[0]}")
    threads = 8 if by_quarters else 32
    for name, element in zip(_GROUPS, elements, strict=True):
        wanted = fragment(sizes, name.lower(), element, threads)
        expect_types(op, f"as {name} values of types", types_of(op.group(name)), wanted)
    result = packed(fragment(sizes, "c", d, threads))
    expect_types(op, "a result of type", [op.result.type], [result])


@directive
def _fragment_types() -> Piece:
    """`(a, b, c)`: one type for all the registers of each operand."""

    def read(parser: Parser, draft: Draft) -> None:
        start, types = parser.start, parser.bracketed("()", parser.type)
        if len(types) != len(_GROUPS):
            raise parser.error("expected one type for each of A, B and C", start)
        for name, type in zip(_GROUPS, types, strict=True):
            draft.types[name] = [type] * len(draft.operands[name])
            if name != "C" and type in _FACTORS:
                draft.props.setdefault(f"multiplicand{name}PtxType", _FACTORS[type])

    def write(printer: Printer, op: Operation) -> None:
        printer.write(f"({joined(op.group(name)[0].type for name in _GROUPS)})")

    return Piece(read, write)


def _verify_wgmma(op: Operation) -> None:
    (m, n, k), a, b = op["shape"], op["typeA"], op["typeB"]
    if m != 64 or n not in range(8, 257, 8) or not k * BITS[a] == k * BITS[b] == 256:
        raise op.error(f"needs m = 64, a multiple of 8 up to 256 as n, and k = {256 // BITS[a]}")
    if BITS[a] != 16 and (op["layoutA"], op["layoutB"]) != ("row", "col"):
        raise op.error("can transpose only f16 and bf16; other types need A <row> and B <col>")
    wanted = fragment(op["shape"], "c", op["typeD"], threads=128)
    fields = getattr(op.result.type, "fields", ())
    if len(fields) != len(wanted) or not set(fields) <= {wanted[0], t.f32, t.i32}:
        raise op.error(f"needs a struct of {len(wanted)} values of type {wanted[0]}")


define(
    "nvvm.wmma.load",
    "address: pointer, stride: i32 -> result: llvm",
    "operands attrs : ( type($address) ) -> type($result)",
    props={**_MNK, "layout": _LAYOUT, "eltype": _TYPE, "frag": keyword("mma_frag", "a b c")},
    verify=_verify_wmma_load,
)
define(
    "nvvm.wmma.store",
    "address: pointer, values*: llvm, stride: i32",
    "$address , $stride , $values attrs : type($address) , type($values)",
    props={**_MNK, "layout": _LAYOUT, "eltype": _TYPE},
    verify=_verify_wmma_store,
)
define(
    "nvvm.wmma.mma",
    "values*: llvm -> result: llvm",
    "operands attrs : signature",
    props={**_MNK, "layoutA": _LAYOUT, "layoutB": _LAYOUT, "eltypeA": _TYPE, "eltypeB": _TYPE},
    verify=_verify_wmma,
)
define(
    "nvvm.ldmatrix",
    "address: shared_ptr -> result: llvm",
    "$address attrs : signature",
    props={"num": I32, **_TILES},
    verify=_verify_tiles,
)
define(
    "nvvm.stmatrix",
    "address: shared_ptr, values*: i32",
    "operands attrs : type(operands)",
    props=_TILES,
    verify=_verify_tiles,
)
define(
    "nvvm.mma.sync",
    "A*: llvm, B*: llvm, C*: llvm -> result: llvm",
    "A ~ [ $A ] B ~ [ $B ] C ~ [ $C ] attrs : fragment_types() -> type($result)",
    props={
        "shape": _SHAPE,
        "layoutA": _LAYOUT,
        "layoutB": _LAYOUT,
        "b1Op": keyword("mma_b1op", "none xor_popc and_popc").optional(),
        "intOverflowBehavior": _OVERFLOW,
        "multiplicandAPtxType": _TYPE.optional(),
        "multiplicandBPtxType": _TYPE.optional(),
    },
    verify=_verify_mma,
)
define(family("nvvm.wgmma", "fence.aligned commit.group.sync.aligned"), "", "attrs")
define("nvvm.wgmma.wait.group.sync.aligned", "", "attrs $group", props={"group": I64})
define(
    "nvvm.wgmma.mma_async",
    "sums: Llvm, a: i64, b: i64 -> result: Llvm",
    "$a , $b , $sums , $shape , D ~ [ $typeD , $scaleD [[ , $satfinite ]] ] ,"
    " A ~ [ $typeA , $scaleA , $layoutA ] , B ~ [ $typeB , $scaleB , $layoutB ]"
    " attrs : type($sums) -> type($result)",
    props={
        "shape": _SHAPE,
        **dict.fromkeys(
            ("typeA", "typeB"), keyword("wgmma_type", "f16 bf16 tf32 u8 s8 b1 e4m3 e5m2")
        ),
        "typeD": keyword("wgmma_type", "f16 f32 s32"),
        "scaleD": keyword("wgmma_scale_out", "zero one"),
        **dict.fromkeys(("scaleA", "scaleB"), keyword("wgmma_scale_in", "one neg")),
        **dict.fromkeys(("layoutA", "layoutB"), _LAYOUT),
        "satfinite": _OVERFLOW,
    },
    verify=_verify_wgmma,
)
