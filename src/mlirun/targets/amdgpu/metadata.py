"""The description of its kernels that an AMD object carries, as MessagePack in an ELF note."""

from __future__ import annotations

from io import BytesIO
from typing import Any

from mlirun.support import elf

_METADATA_NOTE = 32
_CONSTANTS = {0xC0: None, 0xC2: False, 0xC3: True}


def kernels(data: bytes) -> dict[str, dict[str, Any]]:
    """Each kernel's entries, such as ".args" and ".vgpr_count", by its name."""
    for type, contents in elf.notes(data):
        if type == _METADATA_NOTE:
            return {each[".name"]: each for each in _unpack(BytesIO(contents))["amdhsa.kernels"]}
    return {}


def _unpack(stream: BytesIO) -> Any:
    def number(size: int, signed: bool = False) -> int:
        return int.from_bytes(stream.read(size), "big", signed=signed)

    tag = number(1)
    if tag < 0x80 or tag >= 0xE0:
        return tag if tag < 0x80 else tag - 256
    if tag < 0x90 or tag in (0xDE, 0xDF):
        count = tag & 15 if tag < 0x90 else number(2 << tag - 0xDE)
        return {_unpack(stream): _unpack(stream) for _ in range(count)}
    if tag < 0xA0 or tag in (0xDC, 0xDD):
        return [_unpack(stream) for _ in range(tag & 15 if tag < 0xA0 else number(2 << tag - 0xDC))]
    if tag < 0xC0 or 0xD9 <= tag <= 0xDB:
        size = tag & 31 if tag < 0xC0 else number(1 << tag - 0xD9)
        return stream.read(size).decode("utf-8", "surrogateescape")
    if 0xCC <= tag <= 0xD3:
        return number(1 << tag % 4, signed=tag >= 0xD0)
    return _CONSTANTS[tag]
