"""Reading from a compiled object how many parameters one of its kernels has."""

from __future__ import annotations

import re
import struct

from mlirun.dialects.gpu.attributes import Object
from mlirun.ir.base import quoted
from mlirun.targets import target_name
from mlirun.targets.nvptx.chips import ptx_name

_ELF = b"\x7fELF"
_SECTION = struct.Struct("<I20xQQ")  # Its name's place, and its offset and size.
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
    start = compiled.data.find(_ELF)
    try:
        return None if start < 0 else _count_in_cubin(compiled.data[start:], name)
    except (struct.error, IndexError):
        return None


def _count_in_cubin(data: bytes, name: bytes) -> int | None:
    table, size, count, of_names = struct.unpack_from("<40xQ10xHHH", data)
    sections = [_SECTION.unpack_from(data, table + at * size) for at in range(count)]
    names = sections[of_names][1]
    for name_at, at, length in sections:
        if data.startswith(b".nv.info." + name + b"\0", names + name_at):
            found, end = 0, at + length
            while at < end:
                form, attribute, value = struct.unpack_from("<BBH", data, at)
                found += attribute in _PARAMETER_ATTRIBUTES
                at += 4 + (value if form == _SIZED_ATTRIBUTE else 0)
            return found
    return None
