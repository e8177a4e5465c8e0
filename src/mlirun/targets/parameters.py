"""Reading from a compiled object how many parameters one of its kernels has."""

from __future__ import annotations

import re
import struct

from mlirun.dialects.gpu.attributes import Object
from mlirun.ir.base import quoted
from mlirun.support import elf
from mlirun.targets import target_name
from mlirun.targets.nvptx.chips import ptx_name

_SIZED_ATTRIBUTE, _PARAMETER_ATTRIBUTES = 4, (0x17, 0x45)


def parameter_count(compiled: Object, kernel: str) -> int | None:
    """None if the object does not say, as one in upstream's Vulkan convention does not."""
    if target_name(compiled.target) == "spirv.target_env":
        from mlirun.targets.spirv.interface import reflect

        entry = reflect(compiled.data).entry_points.get(kernel)
        if entry is None or (entry.layout is None and entry.model != "Kernel"):
            return None
        return entry.layout.slots if entry.layout else len(entry.parameters)
    pattern = re.escape(quoted(kernel)) + r", !llvm.func<void \(([^()]*)\)"
    if listed := re.search(pattern, compiled.kernels or ""):
        return len(listed[1].split(",")) if listed[1] else 0
    name = ptx_name(kernel).encode()
    if header := re.search(rb"\.entry\s+" + re.escape(name) + rb"\s*\(([^)]*)\)", compiled.data):
        return header[1].count(b".param")
    start = compiled.data.find(elf.MAGIC)
    try:
        return None if start < 0 else _count_in_cubin(compiled.data[start:], ptx_name(kernel))
    except (struct.error, IndexError, ValueError):
        return None


def _count_in_cubin(data: bytes, name: str) -> int | None:
    for section in elf.sections(data):
        if section.name == f".nv.info.{name}":
            found, at = 0, section.offset
            while at < section.offset + section.size:
                form, attribute, value = struct.unpack_from("<BBH", data, at)
                found += attribute in _PARAMETER_ATTRIBUTES
                at += 4 + (value if form == _SIZED_ATTRIBUTE else 0)
            return found
    return None
