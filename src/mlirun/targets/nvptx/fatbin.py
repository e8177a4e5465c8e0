"""The container in which the CUDA driver finds a cubin for its card, or else PTX."""

from __future__ import annotations

import re
import struct

from mlirun.targets.nvptx import chips
from mlirun.targets.nvptx.toolkit import Cubin

MAGIC = struct.pack("<I", 0xBA55ED50)

_FILE = struct.Struct("<4sHHQ")  # Magic, version, own size, size of the entries.
# Kind, version, own size, payload size, where the options are, the payload's minor and major
# version, chip, flags.
_ENTRY = struct.Struct("<HHIQ4xIHHI8xQ16x")
# Where the text of the JIT's options is, and its size of 0. The driver reads these unchecked.
_NO_OPTIONS = struct.pack("<II8x", _ENTRY.size + 8, 0)
_PTX, _ELF = 1, 2
_LINUX_64_BIT = 0x11
_SUFFIX_FLAGS = {"a": 0x100000, "f": 0x200000}


def _entry(kind: int, payload: bytes, chip: str, major: int, minor: int) -> bytes:
    payload += b"\0" * (-len(payload) % 8)
    flags = _LINUX_64_BIT | _SUFFIX_FLAGS.get(chip[-1], 0)
    options = _NO_OPTIONS if kind == _PTX else b""
    sizes = _ENTRY.size + len(options), len(payload), _ENTRY.size if options else 0
    header = _ENTRY.pack(kind, 0x101, *sizes, minor, major, chips.number(chip), flags)
    return header + options + payload


def pack(ptx: bytes, chip: str, cubin: Cubin | None) -> bytes:
    version = re.search(rb"\.version (\d+)\.(\d+)", ptx)
    assert version is not None
    entries = _entry(_ELF, cubin.code, cubin.chip, 1, cubin.code[8]) if cubin else b""
    entries += _entry(_PTX, ptx + b"\0", chip, int(version[1]), int(version[2]))
    return _FILE.pack(MAGIC, 1, _FILE.size, len(entries)) + entries
