"""The intrinsics for whole vectors and matrices that upstream's conversions emit."""

from __future__ import annotations

from mlirun.ir.interfaces import Effects
from mlirun.syntax.declare import define
from mlirun.syntax.properties import ALIGNMENT_I32, BOOL, DICTIONARIES, I32, I64

_TILE = {"rows": I32, "columns": I32}
_STRIDE = "$address , < stride = $stride > attrs"

define(
    "llvm.intr.masked.gather",
    "address: pointer, mask: mask(Vector), pass_thru?: Vector -> result: Vector",
    "operands attrs : signature",
    props={"alignment": ALIGNMENT_I32},
    effects=Effects(reads="address"),
)
define(
    "llvm.intr.masked.scatter",
    "value: Vector, address: pointer, mask: mask(Vector)",
    "operands attrs : type($value) , type($mask) into type($address)",
    props={"alignment": ALIGNMENT_I32},
    effects=Effects(writes="address"),
)
define(
    "llvm.intr.masked.expandload",
    "address: pointer, mask: mask(Vector), pass_thru: Vector -> result: Vector",
    props={"arg_attrs": DICTIONARIES},
    effects=Effects(reads="address"),
)
define(
    "llvm.intr.masked.compressstore",
    "value: Vector, address: pointer, mask: mask(Vector)",
    props={"arg_attrs": DICTIONARIES},
    effects=Effects(writes="address"),
)
define(
    "llvm.intr.get.active.lane.mask",
    "base: Fixed, count: Fixed -> result: bool",
    "operands attrs : type(operands) to type($result)",
    traits="pure",
)
define("llvm.intr.stepvector", "-> result: vector", "attrs : type($result)", traits="pure")
define("llvm.intr.vector.interleave2", "even: Vector, odd: Vector -> result: vector", traits="pure")
define("llvm.intr.vector.deinterleave2", "source: vector -> result: llvm", traits="pure")
define(
    "llvm.intr.vector.insert",
    "dest: Vector, part: vector -> result: Vector",
    "$part , $dest ~ [ $pos ] attrs : type($part) into type($result)",
    props={"pos": I64},
    traits="pure",
)
define(
    "llvm.intr.vector.extract",
    "source: vector -> result: vector",
    "$source ~ [ $pos ] attrs : type($result) from type($source)",
    props={"pos": I64},
    traits="pure",
)
define(
    "llvm.intr.matrix.multiply",
    "lhs: vector, rhs: vector -> result: vector",
    "operands attrs : signature",
    props=dict.fromkeys(("lhs_rows", "lhs_columns", "rhs_columns"), I32),
    traits="pure",
)
define(
    "llvm.intr.matrix.transpose",
    "matrix: vector -> result: vector",
    "$matrix attrs : type($matrix) into type($result)",
    props=_TILE,
    traits="pure",
)
define(
    "llvm.intr.matrix.column.major.load",
    "address: pointer, stride: fixed -> result: vector",
    f"{_STRIDE} : type($result) from type($address) stride type($stride)",
    props={"isVolatile": BOOL, **_TILE},
)
define(
    "llvm.intr.matrix.column.major.store",
    "matrix: vector, address: pointer, stride: fixed",
    f"$matrix , {_STRIDE} : type($matrix) to type($address) stride type($stride)",
    props={"isVolatile": BOOL, **_TILE},
)
