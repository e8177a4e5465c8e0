"""A SPIR-V binary as a list of instructions."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from mlirun.support import spirv_grammar as grammar
from mlirun.support.text import from_bytes, to_bytes

HEADER_WORDS = 5


class Instruction(NamedTuple):
    opcode: int
    operands: Sequence[int]

    @property
    def name(self) -> str:
        return grammar.by_number("Op").get(self.opcode, "")


def unpack(data: bytes) -> Sequence[int]:
    return struct.unpack(f"<{len(data) // 4}I", data)


def pack(words: Sequence[int]) -> bytes:
    return struct.pack(f"<{len(words)}I", *words)


def instructions(words: Sequence[int]) -> Iterator[Instruction]:
    at = HEADER_WORDS
    while at < len(words):
        end = at + (words[at] >> 16)
        if not at < end <= len(words):
            raise ValueError("an instruction overruns the module")
        yield Instruction(words[at] & 0xFFFF, words[at + 1 : end])
        at = end


def encode(listing: Iterable[Instruction]) -> list[int]:
    return [word for opcode, rest in listing for word in (len(rest) + 1 << 16 | opcode, *rest)]


def string(text: str) -> Sequence[int]:
    data = to_bytes(text)
    return unpack(data + bytes(4 - len(data) % 4))


def read_string(words: Sequence[int]) -> str:
    data = pack(words)
    return from_bytes(data[: data.index(0)])
