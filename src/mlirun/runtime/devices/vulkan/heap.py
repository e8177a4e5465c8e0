"""A device's memory. Drivers allocate slowly and only so often, so small pieces share a buffer."""

from __future__ import annotations

import ctypes
import mmap
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from mlirun.runtime.devices.base import Allocation, out_of_memory
from mlirun.runtime.devices.vulkan.loader import Failure, create, fetch, vk
from mlirun.runtime.devices.vulkan.physical import Physical
from mlirun.runtime.native import abi, bridge
from mlirun.runtime.native.regions import Regions

_ALIGNMENT = 256
_LARGEST_PIECE = 1 << 20
_SLAB = 4 << 20
_MOST_SPARE_BYTES = 256 << 20
_MOST_SPARES = 16


class _Buffer(NamedTuple):
    handle: int
    memory: int
    start: int
    shift: int
    reserved: int  # The bytes of address space that stand for memory which the host cannot touch.

    @property
    def aligned(self) -> int:
        return self.start + -self.start % _ALIGNMENT


class _Shape(NamedTuple):
    size: int
    is_shared: bool


class Heap:
    def __init__(self, physical: Physical, device: int, name: str) -> None:
        self._physical, self._device, self._name = physical, device, name
        self._has_addresses = "bufferDeviceAddress" in physical.features
        # `maxMemoryAllocationSize` is no hard limit: drivers may give more, and else must say so.
        self._largest: int = physical.properties.get("maxBufferSize", 2**63 - 1)
        # Native code finds an address's buffer here: a region's `mirror` is its handle.
        self.table = abi.State()
        self._regions = Regions(self.table)
        self._live: dict[int, tuple[_Shape, _Buffer]] = {}
        self._free_pieces: dict[_Shape, list[tuple[int, _Buffer]]] = defaultdict(list)
        self._spares: list[tuple[_Shape, _Buffer]] = []  # Queued work may still use these.
        self.wait: Callable[[], None] = lambda: None  # For the queue, once there is one.

    def allocate(self, size: int, is_shared: bool) -> Allocation:
        is_piece = size <= _LARGEST_PIECE
        piece = max(_ALIGNMENT, 1 << (size - 1).bit_length())
        shape = _Shape(piece if is_piece else size + -size % _ALIGNMENT, is_shared)
        try:
            address, buffer = self._piece(shape) if is_piece else self._whole(shape)
        except Failure as error:
            if not error.is_out_of_memory:
                raise
            if not self._spares:
                raise out_of_memory(self._name, size, self._largest - _ALIGNMENT) from None
            self.wait()
            while self._spares:
                self._destroy(self._spares.pop()[1])
            return self.allocate(size, is_shared)
        self._live[address] = shape, buffer
        return Allocation(address, buffer.shift)

    def free(self, address: int) -> None:
        """The device is idle."""
        self.recycle(address)
        self.trim()

    def recycle(self, address: int) -> None:
        """Let later commands use it. Each of those waits for all earlier ones."""
        shape, buffer = self._live.pop(address)
        if shape.size <= _LARGEST_PIECE:
            self._free_pieces[shape].append((address, buffer))
        else:
            at = 0 if shape.size > _MOST_SPARE_BYTES else len(self._spares)  # The first go first.
            self._spares.insert(at, (shape, buffer))

    def trim(self) -> None:
        """The device is idle."""
        while self._has_excess():
            self._destroy(self._spares.pop(0)[1])

    def _has_excess(self) -> bool:
        sizes = [shape.size for shape, _ in self._spares]
        return len(sizes) > _MOST_SPARES or sum(sizes) > _MOST_SPARE_BYTES

    def locate(self, address: int) -> tuple[int, int, int] | None:
        """The buffer that holds an address, the offset there, and the bytes that follow."""
        for region in self._regions.overlapping(address, address + 1):
            return region.mirror, address - region.start, region.end - address
        return None

    def _piece(self, shape: _Shape) -> tuple[int, _Buffer]:
        pieces = self._free_pieces[shape]
        if not pieces:
            size = min(_SLAB, 1024 * shape.size)
            slab = self._create(size, shape.is_shared)
            pieces += [(slab.aligned + at, slab) for at in reversed(range(0, size, shape.size))]
        return pieces.pop()

    def _whole(self, shape: _Shape) -> tuple[int, _Buffer]:
        at = next((at for at, spare in enumerate(self._spares) if spare[0] == shape), None)
        if at is None and self._has_excess():
            self.wait()
            self.trim()
        buffer = self._create(*shape) if at is None else self._spares.pop(at)[1]
        return buffer.aligned, buffer

    def _create(self, size: int, is_shared: bool) -> _Buffer:
        device = self._device
        size += _ALIGNMENT * is_shared  # A mapping need not be as well aligned.
        if size > self._largest:
            raise Failure(vk.VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocating")
        usage = (
            vk.VK_BUFFER_USAGE_STORAGE_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_SRC_BIT
            | vk.VK_BUFFER_USAGE_TRANSFER_DST_BIT
            | vk.VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT * self._has_addresses
        )
        handle = create(vk.vkCreateBuffer, device, vk.VkBufferCreateInfo(size=size, usage=usage))
        memory = 0
        try:
            memory = self._memory_for(handle, is_shared)
            vk.vkBindBufferMemory(device, handle, memory, 0)
            if is_shared:
                start = fetch(ctypes.c_void_p(), vk.vkMapMemory, device, memory, 0, size, 0).value
            else:
                start = _reserve(size)
        except Failure:
            vk.vkDestroyBuffer(device, handle, None)
            vk.vkFreeMemory(device, memory, None)
            raise
        shift = 0
        if self._has_addresses:
            info = vk.VkBufferDeviceAddressInfo(buffer=handle)
            shift = ctypes.c_int64(
                vk.vkGetBufferDeviceAddress(device, ctypes.byref(info)) - start
            ).value
        self._regions.add(abi.Region(mirror=handle, start=start, end=start + size))
        return _Buffer(handle, memory, start, shift, 0 if is_shared else size)

    def _memory_for(self, buffer: int, is_shared: bool) -> int:
        needs = fetch(
            vk.VkMemoryRequirements(), vk.vkGetBufferMemoryRequirements, self._device, buffer
        )
        # Vulkan promises every buffer a coherent type, and a device-local one.
        coherent = vk.VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | vk.VK_MEMORY_PROPERTY_HOST_COHERENT_BIT
        shared = [coherent | vk.VK_MEMORY_PROPERTY_HOST_CACHED_BIT, coherent]
        types = self._physical.memory.memoryTypes
        index = next(
            at
            for wanted in (shared if is_shared else [vk.VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT])
            for at in range(self._physical.memory.memoryTypeCount)
            if needs.memoryTypeBits >> at & 1 and types[at].propertyFlags & wanted == wanted
        )
        if needs.size > self._physical.memory.memoryHeaps[types[index].heapIndex].size:
            raise Failure(vk.VK_ERROR_OUT_OF_DEVICE_MEMORY, "allocating")
        flags = vk.VkMemoryAllocateFlagsInfo(
            flags=vk.VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT * self._has_addresses
        )
        info = vk.VkMemoryAllocateInfo(
            pNext=flags, allocationSize=needs.size, memoryTypeIndex=index
        )
        return create(vk.vkAllocateMemory, self._device, info)

    def _destroy(self, buffer: _Buffer) -> None:
        self._regions.remove(abi.Region(start=buffer.start))
        vk.vkDestroyBuffer(self._device, buffer.handle, None)
        vk.vkFreeMemory(self._device, buffer.memory, None)
        if buffer.reserved:
            bridge.libc.munmap(ctypes.c_void_p(buffer.start), ctypes.c_size_t(buffer.reserved))


def _reserve(size: int) -> int:
    """Addresses that nothing else will get, and that take no memory."""
    pointer, word, long = ctypes.c_void_p, ctypes.c_int, ctypes.c_int64
    map = ctypes.CFUNCTYPE(long, pointer, long, word, word, word, long)(("mmap", bridge.libc))
    start: int = map(None, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS, -1, 0)
    if start == -1:
        raise Failure(vk.VK_ERROR_OUT_OF_HOST_MEMORY, "reserving addresses")
    return start
