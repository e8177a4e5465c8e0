"""Any device of Vulkan 1.2 or later, through the system's loader."""

from __future__ import annotations

from functools import cache

from mlirun.runtime.devices.base import Absent, Device, Listing
from mlirun.runtime.devices.vulkan import instance
from mlirun.runtime.devices.vulkan.physical import Physical


@cache
def _usable() -> list[Physical]:
    owner, handles = instance.physical_devices()
    found = [Physical(owner, handle) for handle in handles]
    if not any(each.is_usable for each in found):
        raise Absent(f"{found[0].name} cannot compute with Vulkan 1.2; update its driver")
    return [each for each in found if each.is_usable]


def find() -> list[Listing]:
    return [Listing(each.description, each.is_gpu) for each in _usable()]


def open(ordinal: int) -> Device:
    from mlirun.runtime.devices.vulkan.logical import VulkanDevice

    return VulkanDevice(ordinal, _usable()[ordinal])
