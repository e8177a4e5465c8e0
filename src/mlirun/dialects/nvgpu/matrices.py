"""Matrix products of a warp and of a warpgroup."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun.dialects.nvgpu.copies import check_access
from mlirun.dialects.nvgpu.types import Accumulator, TensorMap, TileDescriptor
from mlirun.dialects.nvvm.matrices import BITS, fragment, mma_shapes
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.interfaces import Effects
from mlirun.ir.signature import CONCRETE_TYPES
from mlirun.ir.verifier import expect_types
from mlirun.support.text import joined
from mlirun.syntax.declare import define
from mlirun.syntax.properties import BOOL, I32, I64, UNIT, Enum, ListOf

# PTX's names for elements.
FACTORS: dict[Type, str] = {
    t.f16: "f16", t.bf16: "bf16", t.f32: "tf32", t.f64: "f64", t.i8: "s8", t.IntegerType(4): "s4",
}  # fmt: skip
SUMS: dict[Type, str] = {t.f16: "f16", t.f32: "f32", t.f64: "f64", t.i32: "s32"}
WARPGROUP_ROWS = 64
WRAPS = "mlirun.wraps"  # On an `mma.sync` whose integer sums do not saturate.

_DEEPEST_TILE = 4096  # 64 rows of so many bytes fill the largest workgroup memory.
_SUMMED_AS = {"f16": "f16 f32", "bf16": "f32", "tf32": "f32", "f64": "f64"}
_PRODUCT = "attrs : ( type($a) , type($b) , type($c) ) -> type($result)"
_MMA = {"mmaShape": ListOf(I64), "tf32Enabled": UNIT}


def _elements(op: Operation, a: Type, b: Type, c: Type) -> tuple[str, str]:
    if a is not b or a not in FACTORS:
        raise op.error(f"needs two factors of one type among {joined(FACTORS)}")
    if SUMS.get(c) not in _SUMMED_AS.get(FACTORS[a], "s32").split():
        raise op.error(f"cannot sum products of {a} as {c}")
    return FACTORS[a], SUMS[c]


def _verify_ldmatrix(op: Operation) -> None:
    element = t.scalar_of(check_access(op, "memref", "indices", is_shared=True).element)
    width = t.bit_width(element)
    if width not in ((16,) if op["transpose"] else (4, 8, 16, 32)):
        raise op.error("needs elements of 4 to 32 bits, and of 16 to transpose")
    if op["numTiles"] not in (1, 2, 4):
        raise op.error("loads 1, 2 or 4 tiles")
    wanted = t.VectorType((op["numTiles"], 32 // width), element)
    expect_types(op, "a result of type", [op.result.type], [wanted])


def _verify_mma(op: Operation) -> None:
    vectors = [t.as_vector(value.type) for value in op.operands[:3]]
    factor, _ = _elements(op, *(each.element for each in vectors))
    sizes, density = op["mmaShape"], 2 if op.name == "nvgpu.mma.sp.sync" else 1
    if len(sizes) != 3 or (sizes[0], sizes[1], sizes[2] // density) not in mma_shapes(factor):
        raise op.error(f"has no instruction of the sizes {joined(sizes)} for {vectors[0].element}")
    if density == 2 and (factor == "f64" or sizes[0] != 16 or op["sparsitySelector"] not in (0, 1)):
        raise op.error("needs 16 rows, elements of at most 32 bits, and a selector of 0 or 1")
    if op["tf32Enabled"] and factor != "tf32":
        raise op.error("can have 'tf32Enabled' only for f32")
    per_register = max(1, 32 // BITS[factor])
    shapes = [
        (len(fragment(sizes, "a", factor)) // density, per_register),
        (len(fragment(sizes, "b", factor)), per_register),
        (sizes[0] * sizes[1] // 64, 2),
    ]
    wanted = [t.VectorType(x, each.element) for x, each in zip(shapes, vectors, strict=True)]
    expect_types(op, "operands of types", vectors, wanted)


def check_rounding(op: Operation) -> None:
    if t.scalar_of(op.operands[0].type) is t.f32 and not op["tf32Enabled"]:
        raise op.error("needs 'tf32Enabled' for f32, since tensor cores round its factors")


def _verify_descriptor(op: Operation) -> None:
    check_access(op, "tile", None, is_shared=True)
    map = op.operand("map").type
    assert isinstance(map, TensorMap)
    if (map.swizzle, map.interleave) != ("swizzle_128b", "none") or not all(
        map.tensor.shape or [0]
    ):
        raise op.error("needs a tensor map of a static tile, with swizzle_128b and no interleave")


def sums_of(type: Type) -> t.VectorType:
    assert isinstance(type, Accumulator)
    return type.fragmented


def check_sums(op: Operation, type: Type) -> t.VectorType:
    sums = sums_of(type)
    rows, columns = sums.shape if len(sums.shape) == 2 else (1, 1)
    if rows % WARPGROUP_ROWS or rows > 512 or columns not in range(8, 257, 8):
        raise op.error("needs a multiple of 64 rows up to 512, and of 8 columns up to 256")
    if sums.element not in (t.f16, t.f32, t.i32):
        raise op.error(f"needs sums of f16, f32 or i32, but got {sums.element}")
    return sums


def _verify_start(op: Operation) -> None:
    check_sums(op, op.result.type)


def tiles_of(types: Sequence[Type]) -> list[t.MemRefType]:
    return [type.tensor for type in types if isinstance(type, TileDescriptor)]


def _verify_warpgroup_mma(op: Operation) -> None:
    sums, (a, b) = check_sums(op, op.result.type), tiles_of(types_of(op.operands))
    factor, _ = _elements(op, a.element, b.element, sums.element)
    depth = a.shape[-1] if a.shape else None
    if not depth or (a.shape, b.shape) != ((sums.shape[0], depth), (depth, sums.shape[1])):
        raise op.error(f"cannot add the product of {a} and {b} to {sums}")
    if depth > _DEEPEST_TILE:
        raise op.error(f"has factors that cannot fit in workgroup memory: {a} and {b}")
    if factor == "s4" or depth * BITS[factor] % 256:
        raise op.error("needs elements of 8 to 32 bits, and a multiple of 32 bytes in a row of A")
    if BITS[factor] != 16 and (op["transposeA"] or op["transposeB"]):
        raise op.error("can transpose only f16 and bf16")
    if (op["waitGroup"] or 0) < 0:
        raise op.error("cannot have a negative 'waitGroup'")


def _verify_store(op: Operation) -> None:
    sums, target = check_sums(op, op.operands[0].type), t.as_memref(op.operands[1].type)
    if (sums.shape, sums.element) != (target.shape, target.element):
        raise op.error(f"cannot store {sums} in {target}")


def _verify_reciprocal(op: Operation) -> None:
    if t.scalar_of(op.result.type) is not t.f32:
        raise op.error("needs a vector of f32")


CONCRETE_TYPES["sparsity"] = t.VectorType((2,), t.i16)

define(
    "nvgpu.ldmatrix",
    "memref: memref, indices*: index -> result: vector",
    "$memref ~ [ $indices ] attrs : type($memref) -> type($result)",
    props={"transpose": BOOL, "numTiles": I32},
    verify=_verify_ldmatrix,
    effects=Effects(reads="memref"),
)
define(
    "nvgpu.mma.sync",
    "a: vector, b: vector, c: Vector -> result: Vector",
    f"( operands ) {_PRODUCT}",
    props=_MMA,
    verify=_verify_mma,
)
define(
    "nvgpu.mma.sp.sync",
    "a: vector, b: vector, c: Vector, metadata: sparsity -> result: Vector",
    f"( $a , $b , $c ) metadata ~ ( $metadata ) {_PRODUCT}",
    props={**_MMA, "sparsitySelector": I32.optional(0)},
    verify=_verify_mma,
)
define(
    "nvgpu.warpgroup.generate.descriptor",
    "tile: memref, map: tensor_map -> result: tile_descriptor",
    "operands attrs : type($tile) , nvgpu_type($map) -> nvgpu_type($result)",
    verify=_verify_descriptor,
    effects=Effects(keeps="tile", inspects="map"),
)
define(
    "nvgpu.warpgroup.mma.init.accumulator",
    "-> result: accumulator",
    "attrs -> nvgpu_type($result)",
    verify=_verify_start,
)
define(
    "nvgpu.warpgroup.mma",
    "a: tile_descriptor, b: tile_descriptor, c: Accumulator -> result: Accumulator",
    "operands attrs : nvgpu_type($a) , nvgpu_type($b) , nvgpu_type($c) -> nvgpu_type($result)",
    props={"waitGroup": I64.optional(), "transposeA": UNIT, "transposeB": UNIT},
    verify=_verify_warpgroup_mma,
)
define(
    "nvgpu.warpgroup.mma.store",
    "sums: accumulator, memref: memref",
    "operands attrs : nvgpu_type($sums) to type($memref)",
    verify=_verify_store,
    effects=Effects(writes="memref"),
)
define(
    "nvgpu.rcp",
    "in: Vector -> result: Vector",
    "$in { rounding = $rounding [[ , ftz present($ftz) ]] } attrs : type($result)",
    props={
        "rounding": Enum("approx rn rz rm rp", "nvgpu rcp_rounding_mode").optional("approx"),
        "ftz": UNIT,
    },
    traits="pure",
    verify=_verify_reciprocal,
)
