"""Compiled things on disk. Any entry may vanish or be damaged; then it is simply made again."""

from __future__ import annotations

import hashlib
import os
from contextlib import suppress

_DIGEST_SIZE = 16


def folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("MLIRUN_CACHE_DIR") or os.path.join(base, "mlirun")


def _digest(data: bytes) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_SIZE).digest()


def key(*parts: str) -> str:
    return _digest("\0".join(parts).encode("utf-8", "surrogateescape")).hex()


def read(name: str) -> bytes | None:
    try:
        with open(os.path.join(folder(), name), "rb") as file:
            digest, data = file.read(_DIGEST_SIZE), file.read()
    except OSError:
        return None
    return data if digest == _digest(data) else None


def write(name: str, data: bytes) -> None:
    path = os.path.join(folder(), name)
    partial = f"{path}.{os.urandom(4).hex()}.partial"
    try:
        os.makedirs(folder(), mode=0o700, exist_ok=True)
        with open(partial, "wb") as file:
            file.write(_digest(data) + data)
        os.replace(partial, path)
    except OSError:  # A cache that cannot be written only costs time.
        with suppress(OSError):
            os.remove(partial)
