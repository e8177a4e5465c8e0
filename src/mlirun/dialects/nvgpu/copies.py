"""Asynchronous copies, and the mbarriers that wait for them."""

from __future__ import annotations

from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.nvgpu.types import BarrierGroup, TensorMap
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.interfaces import Effects
from mlirun.support.errors import count
from mlirun.syntax.declare import define
from mlirun.syntax.properties import I32, INDEX, UNIT

CREATE_MAP = "nvgpu.tma.create.descriptor"

_PREDICATE = "[[ , predicate = $predicate ]]"
_BARRIER = "$barriers ~ [ $id ]"
_BARRIERS = "attrs : nvgpu_type($barriers)"
MOST_IN_BOX = 256

SUNK = "mlirun.sunk"  # On the maker of a tensor map, while a pass keeps that in its kernel.


def check_access(op: Operation, name: str, indices: str | None, is_shared: bool) -> t.MemRefType:
    """The type of a memref whose rows an instruction reads or writes directly."""
    type = t.as_memref(op.operand(name).type)
    if indices and len(op.group(indices)) != type.rank:
        raise op.error(f"needs {count(type.rank, 'index value')} for {type}")
    if is_shared != is_workgroup(type):
        raise op.error(f"needs {'workgroup' if is_shared else 'global'} memory, but got {type}")
    if type.strided is None or type.strided.strides[-1:] not in ((), (1,)):
        raise op.error(f"needs a last stride of 1, which {type} may not have")
    if not t.is_number(t.scalar_of(type.element)):
        raise op.error(f"needs a memref of numbers, but got {type}")
    return type


def bits_in(type: t.MemRefType) -> int:
    """The bits of one element, without padding."""
    element = type.element
    return t.bit_width(element) * t.lane_count(element)


def barrier_id(op: Operation) -> Value:
    """For an op whose group of barriers has become a memref."""
    id, size = op.operand("id"), t.as_memref(op.operand("barriers").type).count or 0
    if (known_integer(id) or 0) not in range(size):
        raise op.error(f"uses barrier {known_integer(id)} of a group of {size}")
    return id


def _verify_copy(op: Operation) -> None:
    target = check_access(op, "target", "target_indices", is_shared=True)
    source = check_access(op, "source", "source_indices", is_shared=False)
    if source.element is not target.element:
        raise op.error(f"cannot copy {source.element} to {target.element}")
    if bits_in(source) * op["dstElements"] not in ((128,) if op["bypassL1"] else (32, 64, 128)):
        raise op.error("copies 4, 8 or 16 bytes, and only 16 with 'bypassL1'")


def _verify_barriers(op: Operation) -> None:
    type = op.result.type
    assert isinstance(type, BarrierGroup)
    if not is_workgroup(t.MemRefType((), t.i64, None, type.memorySpace)):
        raise op.error("needs barriers in workgroup memory")


def _tile(op: Operation, sizes: str) -> t.MemRefType:
    type = (op.result if op.results else op.operand("map")).type
    assert isinstance(type, TensorMap)
    tile = type.tensor
    if not 1 <= tile.rank <= 5 or not all(x and x <= MOST_IN_BOX for x in tile.shape):
        raise op.error(f"needs a tile of 1 to 5 static sizes up to {MOST_IN_BOX}, but got {tile}")
    if len(op.group(sizes)) != tile.rank:
        raise op.error(f"needs {count(tile.rank, 'value')} in its brackets for {tile}")
    return tile


def _verify_map(op: Operation) -> None:
    _tile(op, "box")
    if op.enclosing("gpu.launch", "gpu.module") and SUNK not in op.attrs:
        raise op.error("cannot stand inside a kernel; make the tensor map on the host")


def _verify_transfer(op: Operation) -> None:
    tile, buffer = _tile(op, "coordinates"), check_access(op, "tile", None, is_shared=True)
    if (tile.shape, tile.element) != (buffer.shape, buffer.element):
        raise op.error(f"moves a {tile}, but is given {buffer}")


define(
    "nvgpu.device_async_copy",
    "target: memref, target_indices*: index, source: memref, source_indices*: index,"
    " available?: index -> token: copy_token",
    "$source ~ [ $source_indices ] , $target ~ [ $target_indices ] , $dstElements"
    " [[ , $available ]] attrs : type($source) to type($target)",
    props={"dstElements": INDEX, "bypassL1": UNIT},
    verify=_verify_copy,
    effects=Effects(reads="source", writes="target", waits=True),
)
define(
    "nvgpu.device_async_create_group", "copies*: copy_token -> token: copy_token", "$copies attrs"
)
define(
    "nvgpu.device_async_wait",
    "group: copy_token",
    "$group attrs",
    props={"numGroups": I32.optional()},
)

define(
    "nvgpu.mbarrier.create",
    "-> result: barriers",
    "attrs -> nvgpu_type($result)",
    verify=_verify_barriers,
)
define(
    "nvgpu.mbarrier.get",
    "barriers: barriers, id: index -> result: fixed",
    f"{_BARRIER} {_BARRIERS} -> type($result)",
)
define(
    ["nvgpu.mbarrier.init", "nvgpu.mbarrier.arrive.expect_tx"],
    "barriers: barriers, count: index, id: index, predicate?: i1",
    f"{_BARRIER} , $count {_PREDICATE} {_BARRIERS}",
)
define(
    "nvgpu.mbarrier.arrive",
    "barriers: barriers, id: index -> token: barrier_token",
    f"{_BARRIER} {_BARRIERS} -> type($token)",
)
define(
    "nvgpu.mbarrier.arrive.nocomplete",
    "barriers: barriers, id: index, count: index -> token: barrier_token",
    f"{_BARRIER} , $count {_BARRIERS} -> type($token)",
)
define(
    "nvgpu.mbarrier.test.wait",
    "barriers: barriers, token: barrier_token, id: index -> result: i1",
    f"{_BARRIER} , $token {_BARRIERS} , type($token)",
)
define(
    "nvgpu.mbarrier.try_wait.parity",
    "barriers: barriers, phase: i1, ticks: index, id: index",
    f"{_BARRIER} , $phase , $ticks {_BARRIERS}",
)

define(
    CREATE_MAP,
    "tensor: unranked, box*: index -> result: tensor_map",
    "$tensor box ~ [ $box ] attrs : type($tensor) -> nvgpu_type($result)",
    verify=_verify_map,
    effects=Effects(views="tensor"),
)
define(
    "nvgpu.tma.fence.descriptor",
    "map: tensor_map",
    "$map attrs : nvgpu_type($map)",
    effects=Effects(inspects="map", waits=True),
)
define(
    "nvgpu.tma.prefetch.descriptor",
    "map: tensor_map, predicate?: i1",
    f"$map {_PREDICATE} attrs : nvgpu_type($map)",
    effects=Effects(inspects="map"),
)
define(
    "nvgpu.tma.async.load",
    "tile: memref, barriers: barriers, map: tensor_map, coordinates*: index, id: index,"
    " multicast?: i16, predicate?: i1",
    f"$map ~ [ $coordinates ] , {_BARRIER} to $tile [[ multicast_mask = $multicast ]] {_PREDICATE}"
    " attrs : nvgpu_type($map) , nvgpu_type($barriers) -> type($tile)",
    verify=_verify_transfer,
    effects=Effects(reads="map", writes="tile", waits=True),
)
define(
    "nvgpu.tma.async.store",
    "tile: memref, map: tensor_map, coordinates*: index, predicate?: i1",
    f"$tile to $map ~ [ $coordinates ] {_PREDICATE} attrs : type($tile) -> nvgpu_type($map)",
    verify=_verify_transfer,
    effects=Effects(reads="tile", writes="map", waits=True),
)
