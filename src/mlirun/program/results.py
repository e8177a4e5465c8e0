"""The values that an entry returns."""

from __future__ import annotations

import ctypes
from collections.abc import Iterator

from mlirun.ir import types as t
from mlirun.ir.attributes import wrapped
from mlirun.ir.core import Operation
from mlirun.ir.numbers import bits_to_float, float_to_bits

_MOST_DIGITS = 17


class Results:
    """Memory for an entry's numbers, laid out as the struct that it returns."""

    def __init__(self, entry: Operation) -> None:
        self._types = entry["function_type"].results
        for type in self._types:
            if not t.is_number(type) or t.bit_width(type) > 64:
                raise entry.error(f"is the entry point, so it can return only numbers, not {type}")
        self._memory = (ctypes.c_uint64 * (len(self._types) + 1))()
        self.address = ctypes.addressof(self._memory)

    def texts(self) -> Iterator[str]:
        data, at = bytes(self._memory), 0
        for type in self._types:
            size = t.byte_size(type)
            at += -at % size
            bits = int.from_bytes(data[at : at + size], "little")
            at += size
            yield (
                _shortest(bits, type) if isinstance(type, t.FloatType) else str(wrapped(bits, type))
            )


def _shortest(bits: int, type: t.FloatType) -> str:
    value = bits_to_float(bits, type)
    candidates = (float(f"{value:.{digits}g}") for digits in range(1, _MOST_DIGITS + 1))
    return repr(next((each for each in candidates if float_to_bits(each, type) == bits), value))
