"""Choosing the device that a caller's options ask for."""

from __future__ import annotations

from functools import cache

from mlirun.runtime.devices import UnknownDevice, default_name, open_device, parse_name
from mlirun.runtime.devices.base import Device
from mlirun.targets import known
from mlirun.targets.cpu import LANES, SUBGROUP_SIZES
from mlirun.targets.target import Target


def select(
    name: str | None = None,
    check: bool = False,
    subgroup_size: int | None = None,
    target: str | None = None,
) -> Device:
    """Only the CPU has these options, so each of them makes it the default."""
    asked = {
        "checking": check,
        "choosing the subgroup size": subgroup_size is not None,
        "running a target's plans": target is not None,
    }
    if not any(asked.values()):
        return open_device(*parse_name(name or default_name()))
    kind, ordinal = parse_name(name or "cpu")
    if kind != "cpu":
        raise UnknownDevice(f"{max(asked, key=asked.__getitem__)} needs the cpu device, not {name}")
    plain = open_device(kind, ordinal)
    wanted = _cpu_target(subgroup_size, target)
    return _special_cpu(bool(check), wanted) if check or wanted != known.cpu() else plain


def _cpu_target(subgroup_size: int | None, name: str | None) -> Target:
    imitated = None if name in (None, "cpu") else known.named(str(name))
    usual = imitated.subgroup_size if imitated else LANES
    lanes = usual if subgroup_size is None else subgroup_size
    if lanes not in SUBGROUP_SIZES:
        raise UnknownDevice(f"a subgroup has 8, 16, 32 or 64 lanes, not {lanes!r}")
    if imitated and lanes != usual:
        raise UnknownDevice(f"the plans for {name} need subgroups of {usual} lanes, not {lanes}")
    return known.cpu(int(lanes))._replace(imitated=imitated)


@cache
def _special_cpu(check: bool, target: Target) -> Device:
    from mlirun.runtime.check.device import CheckedCPU
    from mlirun.runtime.devices.cpu import CPU

    return CheckedCPU(target) if check else CPU(0, target)
