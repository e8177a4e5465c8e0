"""Affine ops that compute indices."""

from __future__ import annotations

from mlirun.dialects.affine import patterns
from mlirun.dialects.affine.maps import verify_inputs
from mlirun.ir.core import Operation
from mlirun.support.errors import count
from mlirun.syntax.declare import define, family
from mlirun.syntax.directives import check_mixed
from mlirun.syntax.properties import AFFINE_MAP, EXTENTS, UNIT

_BASIS = "index_tuple($dynamic_basis,$static_basis)"


def _verify_map(op: Operation) -> None:
    map = op["map"]
    verify_inputs(op, map, op.operands)
    if not map.results or (op.name == "affine.apply" and len(map.results) > 1):
        raise op.error(f"cannot take a map with {count(len(map.results), 'result')}")


def _verify_basis(op: Operation) -> None:
    check_mixed(op, "dynamic_basis", "static_basis")
    basis = op["static_basis"]
    indices = op.group("indices") if op.name == "affine.linearize_index" else op.results
    if not indices or len(indices) - len(basis) not in (0, 1):
        raise op.error("needs one size for each index; only the first may be left out")
    if any(size is not None and size <= 0 for size in basis):
        raise op.error("needs positive sizes")


define(
    family("affine", "apply min max"),
    "inputs*: index -> result: index",
    "$map ~ dims_and_symbols($map,$inputs) attrs",
    props={"map": AFFINE_MAP},
    traits="pure",
    verify=_verify_map,
    fold=patterns.fold,
    indexing=patterns.indexing,
    patterns=[patterns.simplify],
)
define(
    "affine.delinearize_index",
    "linear: index, dynamic_basis*: index -> indices*: index",
    f"$linear into {_BASIS} attrs : type($indices)",
    props={"static_basis": EXTENTS},
    traits="pure",
    verify=_verify_basis,
)
define(
    "affine.linearize_index",
    "indices*: index, dynamic_basis*: index -> linear: index",
    f"?disjoint [ $indices ] by {_BASIS} attrs : type($linear)",
    props={"static_basis": EXTENTS, "disjoint": UNIT},
    traits="pure",
    verify=_verify_basis,
)
