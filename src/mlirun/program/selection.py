"""Choosing the device that a caller's options ask for."""

from __future__ import annotations

from functools import cache

from mlirun.runtime.devices import UnknownDevice, default_name, open_device, parse_name
from mlirun.runtime.devices.base import Device
from mlirun.targets.cpu import LANES, SUBGROUP_SIZES


def select(
    name: str | None = None, check: bool = False, subgroup_size: int | None = None
) -> Device:
    """Only the CPU checks, or has a choice of subgroup sizes. So either makes it the default."""
    if not check and subgroup_size is None:
        return open_device(*parse_name(name or default_name()))
    kind, ordinal = parse_name(name or "cpu")
    if kind != "cpu":
        wanted = "checking" if check else "choosing the subgroup size"
        raise UnknownDevice(f"{wanted} needs the cpu device, not {name}")
    lanes = LANES if subgroup_size is None else subgroup_size
    if lanes not in SUBGROUP_SIZES:
        raise UnknownDevice(f"a subgroup has 8, 16, 32 or 64 lanes, not {lanes!r}")
    plain = open_device(kind, ordinal)
    return _special_cpu(bool(check), int(lanes)) if check or lanes != LANES else plain


@cache
def _special_cpu(check: bool, lanes: int) -> Device:
    from mlirun.runtime.check.device import CheckedCPU
    from mlirun.runtime.devices.cpu import CPU

    return CheckedCPU(lanes) if check else CPU(0, lanes)
