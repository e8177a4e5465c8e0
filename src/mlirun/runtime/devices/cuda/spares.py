"""Freed device memory, kept for the next allocation of its size: the driver is slow at both."""

from __future__ import annotations

import threading

_MOST_BYTES, _MOST_BLOCKS = 256 << 20, 64


class Spares:
    def __init__(self) -> None:
        self._sizes: dict[int, int] = {}  # By address, the oldest first.
        self._lock = threading.RLock()  # A finaliser may free memory at any time.

    def take(self, size: int) -> int | None:
        with self._lock:
            found = next((at for at, own in list(self._sizes.items())[::-1] if own == size), None)
            return found if found is not None and self._sizes.pop(found, 0) else None

    def keep(self, address: int, size: int) -> list[int]:
        """Gives the addresses for which there is no room, and which the caller must free."""
        if size > _MOST_BYTES:
            return [address]
        with self._lock:
            self._sizes[address] = size
            return self.shrink(_MOST_BYTES)

    def shrink(self, most_bytes: int) -> list[int]:
        dropped = []
        with self._lock:
            while len(self._sizes) > _MOST_BLOCKS or sum(self._sizes.values()) > most_bytes:
                dropped.append(next(iter(self._sizes)))
                del self._sizes[dropped[-1]]
        return dropped
