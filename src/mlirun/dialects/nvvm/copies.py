"""Asynchronous copies: small ones, bulk ones, and those of tiles through a tensor map."""

from __future__ import annotations

from mlirun.dialects.nvvm.kinds import CLUSTER, PREDICATE, SHARED, keyword
from mlirun.ir.core import Operation
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define, family
from mlirun.syntax.properties import BOOL, I32, UNIT, Enum

_BULK = "nvvm.cp.async.bulk"
_BOX = "box ~ [ $coordinates ]"
_OFFSETS = "[[ im2col ~ [ $offsets ] ]]"
_MULTICAST = "[[ multicast_mask = $multicast ]]"
_HINT = "[[ l2_cache_hint = $hint ]]"
_LOAD_MODE = keyword("tma_load_mode", "tile im2col").optional("tile")
_STORE_MODE = keyword("tma_store_mode", "tile im2col").optional("tile")


def _verify_small_copy(op: Operation) -> None:
    if op["size"] not in ((16,) if op["modifier"] == "cg" else (4, 8, 16)):
        raise op.error("copies 4, 8 or 16 bytes, and only 16 if it bypasses the L1 cache")


def _verify_tile(op: Operation) -> None:
    rank, is_tiled = len(op.group("coordinates")), op["mode"] == "tile"
    if not (least := 1 if is_tiled else 3) <= rank <= 5:
        raise op.error(f"needs {least} to 5 coordinates")
    wanted = 0 if is_tiled else rank - 2
    if "offsets" in op.definition.positions and len(op.group("offsets")) != wanted:
        raise op.error(f"needs {wanted} im2col offsets in the mode '{op['mode']}'")


def _verify_tile_load(op: Operation) -> None:
    _verify_tile(op)
    wanted = SHARED if op["isCTAOnly"] else CLUSTER
    expect_types(op, "a destination of type", [op.operands[0].type], [wanted])


def _verify_prefetch(op: Operation) -> None:
    if op["tensormap"] == bool(op["cacheLevel"]):
        raise op.error("needs either a cache level or 'tensormap'")


define(
    "nvvm.cp.async.shared.global",
    "target: shared_ptr, source: global_ptr, available?: i32",
    "$target , $source , $size , cache = $modifier [[ , $available ]] attrs : type(operands)",
    props={"size": I32, "modifier": Enum("ca cg", "nvvm load_cache_modifier")},
    verify=_verify_small_copy,
)
define(family("nvvm.cp.async", "commit.group bulk.commit.group"), "", "attrs")
define("nvvm.cp.async.wait.group", "", "$n attrs", props={"n": I32})
define(
    "nvvm.cp.async.mbarrier.arrive",
    "address: block_ptr",
    "$address attrs : type(operands)",
    props={"noinc": BOOL.optional(False)},
)
define(f"{_BULK}.wait_group", "", "$group attrs", props={"group": I32, "read": UNIT})
define(
    f"{_BULK}.shared.cluster.global",
    "target: any_shared_ptr, source: global_ptr, barrier: shared_ptr, size: i32,"
    " multicast?: i16, hint?: i64",
    f"$target , $source , $barrier , $size {_MULTICAST} {_HINT} attrs"
    " : type($target) , type($source)",
)
define(
    f"{_BULK}.shared.cluster.shared.cta",
    "target: cluster_ptr, source: shared_ptr, barrier: shared_ptr, size: i32",
    "operands attrs : type($target) , type($source)",
)
define(
    f"{_BULK}.global.shared.cta",
    "target: global_ptr, source: shared_ptr, size: i32, hint?: i64, byte_mask?: i16",
    f"$target , $source , $size {_HINT} [[ byte_mask = $byte_mask ]] attrs"
    " : type($target) , type($source)",
)
define(
    f"{_BULK}.prefetch",
    "source: global_ptr, size: i32, hint?: i64",
    f"$source , $size {_HINT} attrs : type($source)",
)
define(
    f"{_BULK}.tensor.shared.cluster.global",
    "target: any_shared_ptr, map: generic_ptr, coordinates*: i32, barrier: shared_ptr,"
    " offsets*: i16, multicast?: i16, hint?: i64, predicate?: i1",
    f"$target , $map , $barrier , {_BOX} {_OFFSETS} {_MULTICAST} {_HINT}"
    " [[ predicate = $predicate ]] attrs : type($target) , type($map)",
    props={
        "mode": _LOAD_MODE,
        "isCTAOnly": BOOL.optional(False),
        "group": keyword("cta_group", "cta_1 cta_2").optional(),
    },
    verify=_verify_tile_load,
)
define(
    f"{_BULK}.tensor.global.shared.cta",
    "map: generic_ptr, source: shared_ptr, coordinates*: i32, hint?: i64, predicate?: i1",
    f"$map , $source , {_BOX} {_HINT} {PREDICATE} attrs : type($map) , type($source)",
    props={"mode": _STORE_MODE},
    verify=_verify_tile,
)
define(
    f"{_BULK}.tensor.reduce",
    "map: pointer, source: shared_ptr, coordinates*: i32, hint?: i64",
    f"$map , $source , {_BOX} {_HINT} attrs : type($map) , type($source)",
    props={
        "redKind": keyword("tma_redux_kind", "add max min inc dec and or xor"),
        "mode": _STORE_MODE,
    },
    verify=_verify_tile,
)
define(
    f"{_BULK}.tensor.prefetch",
    "map: generic_ptr, coordinates*: i32, offsets*: i16, hint?: i64",
    f"$map , {_BOX} {_OFFSETS} {_HINT} attrs : type($map)",
    props={"mode": _LOAD_MODE},
    verify=_verify_tile,
)
define(
    "nvvm.prefetch",
    "address: pointer, predicate?: i1",
    "[[ level = $cacheLevel ?uniform , ]] [[ tensormap present($tensormap) , ]]"
    f" [[ evict_priority = $evictPriority , ]] $address {PREDICATE} attrs : type(operands)",
    props={
        "cacheLevel": Enum("L1 L2", "nvvm prefetch_cache_level").optional(),
        "evictPriority": Enum("evict_normal evict_last", "nvvm cache_eviction_priority").optional(),
        "tensormap": UNIT,
        "uniform": UNIT,
    },
    verify=_verify_prefetch,
)
