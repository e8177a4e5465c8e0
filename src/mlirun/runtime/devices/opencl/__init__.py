"""OpenCL devices that take SPIR-V. They also stand in for upstream's SYCL and Level Zero."""

from __future__ import annotations

from mlirun.runtime.devices.base import Device, Listing
from mlirun.runtime.devices.opencl import physical


def find() -> list[Listing]:
    return [Listing(each.description, each.is_gpu) for each in physical.usable()]


def open(ordinal: int) -> Device:
    from mlirun.runtime.devices.opencl.logical import OpenCLDevice

    return OpenCLDevice(ordinal, physical.usable()[ordinal])
