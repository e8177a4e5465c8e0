"""Times from the device's own clock."""

from __future__ import annotations

import ctypes
from typing import NamedTuple

from mlirun.runtime.devices.vulkan.loader import create, vk
from mlirun.runtime.devices.vulkan.physical import Physical
from mlirun.runtime.devices.vulkan.queue import Queue

_POOL_SIZE = 256


class Stamp(NamedTuple):
    pool: int
    query: int


class Clock:
    def __init__(self, physical: Physical, device: int, queue: Queue) -> None:
        self._physical, self._device, self._queue = physical, device, queue
        self._unused: list[Stamp] = []
        self._origin: int | None = None

    def stamp(self) -> Stamp:
        if not self._unused:
            info = vk.VkQueryPoolCreateInfo(
                queryType=vk.VK_QUERY_TYPE_TIMESTAMP, queryCount=_POOL_SIZE
            )
            pool = create(vk.vkCreateQueryPool, self._device, info)
            self._unused = [Stamp(pool, query) for query in range(_POOL_SIZE)]
        commands, stamp = self._queue.next(), self._unused.pop()
        vk.vkCmdResetQueryPool(commands, *stamp, 1)
        vk.vkCmdWriteTimestamp(commands, vk.VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT, *stamp)
        return stamp

    def seconds(self, stamp: Stamp) -> float:
        """This uses the stamp up."""
        self._queue.synchronize()
        ticks = ctypes.c_uint64()
        flags = vk.VK_QUERY_RESULT_64_BIT | vk.VK_QUERY_RESULT_WAIT_BIT
        vk.vkGetQueryPoolResults(self._device, *stamp, 1, 8, ctypes.byref(ticks), 8, flags)
        self._unused.append(stamp)
        if self._origin is None:
            self._origin = ticks.value
        half = 1 << self._physical.timestamp_bits - 1  # The counter may wrap.
        elapsed = (ticks.value - self._origin + half) % (2 * half) - half
        return float(elapsed * self._physical.limits.timestampPeriod * 1e-9)
