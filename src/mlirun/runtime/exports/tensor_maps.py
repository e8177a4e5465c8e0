"""Tensor maps: what a Hopper card's copy engine knows about an array."""

from __future__ import annotations

import ctypes
import threading
from ctypes import c_uint32, c_uint64, c_void_p
from functools import cache
from typing import Any

from mlirun.runtime.devices.base import Device
from mlirun.runtime.native.bridge import export
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.session.session import Session
from mlirun.support.errors import RunError

MAP_BYTES = 128
_MAPS_IN_SLAB = 512
_ELEMENT_BYTES = (1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4)  # By `CUtensorMapDataType`.
_ALIGNMENT = 16
_MOST_IN_BOX = 256


class _Maps:
    """A device's maps. One depends only on what it was made from, so it is kept and used again."""

    def __init__(self) -> None:
        self.known: dict[tuple[Any, ...], int] = {}
        self.free: list[int] = []
        self.lock = threading.Lock()


@cache
def _maps_of(device: Device) -> _Maps:
    return _Maps()


def _encode(session: Session, *arguments: Any) -> None:
    from mlirun.runtime.devices.cuda import driver

    if session.device.kind != "cuda":
        raise RunError(f"{session.device.name} has no tensor maps; the device 'cuda' has")
    if not hasattr(driver.library(), "cuTensorMapEncodeTiled"):
        raise RunError("tensor maps need the driver of CUDA 12 or later")
    driver.call("cuTensorMapEncodeTiled", *arguments)


@export("mgpuTensorMapEncodeTiled", "PiiPPPPPiiii")
def _encode_tiled(session: Session, map: int, data_type: int, rank: int, *rest: int) -> None:
    _encode(session, c_void_p(map), data_type, rank, *[c_void_p(x) for x in rest[:5]], *rest[5:])


def check_layout(
    address: int, strides: list[int], box: tuple[int, ...], element: int, swizzle: int
) -> None:
    """Say which of the copy engine's rules is broken, as the driver does not."""
    *outer, last = strides
    row = box[-1] * element
    if last != element:
        raise RunError(f"a tensor map needs a last stride of 1, but got {last // element}")
    if address % _ALIGNMENT or any(step % _ALIGNMENT or step < 0 for step in outer):
        raise RunError(f"a tensor map needs each row to start at a multiple of {_ALIGNMENT} bytes")
    if not all(1 <= size <= _MOST_IN_BOX for size in box) or row % _ALIGNMENT:
        raise RunError(
            f"a tensor map needs a box of sizes from 1 to {_MOST_IN_BOX}, with rows of a multiple"
            f" of {_ALIGNMENT} bytes, but got {list(box)}"
        )
    if swizzle and row > (widest := _ALIGNMENT << swizzle):
        raise RunError(f"this swizzle allows a box with rows of {widest} bytes, but got {row}")


def _check_kind(rank: int, data_type: int) -> None:
    if not 1 <= rank <= 5 or not 0 <= data_type < len(_ELEMENT_BYTES):
        raise RunError("a tensor map needs a rank from 1 to 5, and one of CUDA's data types")


@export("mlirunCheckAndEncodeMap", "PqPqqqqqP")
def _encode_memref(
    session: Session, map: int, rank: int, descriptor: int, data_type: int, *rest: int
) -> None:
    """As `native/maps.ll`, which calls this when it fails."""
    *options, box_address = rest
    _check_kind(rank, data_type)
    memref, element = MemRef.at(descriptor, rank), _ELEMENT_BYTES[data_type]
    box = tuple((ctypes.c_int64 * rank).from_address(box_address))
    address = memref.aligned + memref.offset * element
    strides = [step * element for step in memref.strides]
    if not all(memref.sizes):
        raise RunError("a tensor map cannot be made from an empty memref")
    check_layout(address, strides, box, element, swizzle=0 if options[0] else options[1])
    _encode(
        session,
        *(c_void_p(map), data_type, rank, c_void_p(address)),
        (c_uint64 * rank)(*memref.sizes[::-1]),
        (c_uint64 * rank)(*strides[-2::-1]),
        (c_uint32 * rank)(*box[::-1]),
        (c_uint32 * rank)(*[1] * rank),
        *options,
    )


@export("mgpuTensorMapEncodeTiledMemref", "qPqqqqqP", "P")
def _map_memref(session: Session, rank: int, descriptor: int, data_type: int, *rest: int) -> int:
    """Upstream's convention: the map is in the device's memory, and kernels get its address."""
    *options, box_address = rest
    _check_kind(rank, data_type)
    fields = ctypes.string_at(descriptor + 8, 8 * (2 + 2 * rank))
    key = fields, ctypes.string_at(box_address, 8 * rank), data_type, *options
    maps = _maps_of(session.device)
    if key in maps.known:
        return maps.known[key]
    buffer = ctypes.create_string_buffer(2 * MAP_BYTES)
    map = ctypes.addressof(buffer) + -ctypes.addressof(buffer) % MAP_BYTES
    _encode_memref(session, map, rank, descriptor, data_type, *rest)
    with maps.lock:
        if not maps.free:
            slab = session.device.allocate(_MAPS_IN_SLAB * MAP_BYTES, is_shared=False).address
            maps.free += range(slab, slab + _MAPS_IN_SLAB * MAP_BYTES, MAP_BYTES)
        place = maps.free.pop()
    session.copy(place, map, MAP_BYTES)
    return maps.known.setdefault(key, place)
