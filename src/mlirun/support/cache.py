"""Compiled things on disk. Any entry may vanish or be damaged; then it is simply made again."""

from __future__ import annotations

import hashlib
import os
import re
from contextlib import suppress

_DIGEST_SIZE = 16
_DEFAULT_MEGABYTES = 512
_ENTRY = re.compile(r"(program|runtime)-[0-9a-f]{32}(\.[0-9a-f]{8}\.partial)?")


def folder() -> str:
    base = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return os.environ.get("MLIRUN_CACHE_DIR") or os.path.join(base, "mlirun")


def digest(data: bytes | memoryview) -> bytes:
    return hashlib.blake2b(data, digest_size=_DIGEST_SIZE).digest()


def key(*parts: str) -> str:
    return digest("\0".join(parts).encode("utf-8", "surrogateescape")).hex()


def most_bytes() -> int:
    given = os.environ.get("MLIRUN_CACHE_SIZE_MB", "")
    return (int(given) if re.fullmatch(r"\d{1,9}", given) else _DEFAULT_MEGABYTES) << 20


def read(name: str) -> bytes | None:
    try:
        descriptor = os.open(os.path.join(folder(), name), os.O_RDONLY | os.O_NONBLOCK)
        with open(descriptor, "rb") as file:
            status = os.fstat(descriptor)
            # An entry is native code, so one that somebody else could have written is not used.
            if status.st_uid != os.geteuid() or status.st_mode & 0o022:
                return None
            content = file.read() or b""
            with suppress(OSError):
                os.utime(descriptor)  # Those used least recently go first.
    except OSError:
        return None
    stored, data = content[:_DIGEST_SIZE], content[_DIGEST_SIZE:]
    return data if stored == digest(data) else None


def write(name: str, data: bytes) -> None:
    path = os.path.join(folder(), name)
    partial = f"{path}.{os.urandom(4).hex()}.partial"
    try:
        os.makedirs(folder(), mode=0o700, exist_ok=True)
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.write(digest(data) + data)
        os.replace(partial, path)
    except OSError:  # A cache that cannot be written only costs time.
        with suppress(OSError):
            os.remove(partial)
    shrink_to(most_bytes())


def entries() -> list[tuple[str, os.stat_result]]:
    """The paths of the cache's own files, the most recently used first."""
    found = []
    with suppress(OSError), os.scandir(folder()) as listing:
        for entry in listing:
            if _ENTRY.fullmatch(entry.name):
                with suppress(OSError):
                    found.append((entry.path, entry.stat()))
    return sorted(found, key=lambda entry: -entry[1].st_mtime_ns)


def shrink_to(size: int) -> None:
    for path, status in entries():
        size -= status.st_size
        if size < 0:
            with suppress(OSError):
                os.remove(path)
