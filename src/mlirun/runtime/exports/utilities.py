"""Upstream's runner utilities that print, compare and fill whole memrefs."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from mlirun.runtime.native import bridge
from mlirun.runtime.native.bridge import export
from mlirun.runtime.native.memrefs import MemRef
from mlirun.runtime.session.session import Session
from mlirun.support.text import joined

_C = "_mlir_ciface_"
_MOST_MISMATCHES_SHOWN = 10


def _general(value: float) -> str:
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else f"{value:g}"


def _complex(real: float, imaginary: float) -> str:
    return f"({_general(real)},{_general(imaginary)})"


def _brain_float(bits: int) -> tuple[float, ...]:
    return struct.unpack("f", struct.pack("I", bits << 16))


def _matrix(*values: float) -> str:
    rows = (f"({joined(map(_general, values[at : at + 4]))})" for at in range(0, 16, 4))
    return f"({joined(rows)})"


class _Element(NamedTuple):
    layout: str
    text: Callable[..., str]
    tolerance: float = 0  # Relative, when comparing.
    widen: Callable[..., tuple[Any, ...]] = lambda *parts: parts

    def values(self, memref: MemRef) -> Iterator[tuple[Any, ...]]:
        layout = struct.Struct(self.layout)
        return (self.widen(*layout.unpack(each)) for each in memref.elements(layout.size))


_ELEMENTS = {
    "I8": _Element("B", chr),  # C++ prints these as characters.
    "I16": _Element("h", str),
    "I32": _Element("i", str),
    "I64": _Element("q", str),
    "Ind": _Element("Q", str),
    "F16": _Element("e", _general),
    "BF16": _Element("H", _general, widen=_brain_float),
    "F32": _Element("f", _general, 1e-6),
    "F64": _Element("d", _general, 1e-12),
    "C32": _Element("2f", _complex),
    "C64": _Element("2d", _complex),
}


def _header(memref: MemRef, is_ranked: bool) -> str:
    return (
        f"{'' if is_ranked else 'Unranked '}Memref base@ = {memref.aligned:#x}"
        f" rank = {len(memref.sizes)} offset = {memref.offset}"
        f" sizes = [{joined(memref.sizes)}] strides = [{joined(memref.strides)}]"
    )


def _nested(texts: Iterator[str], sizes: tuple[int, ...], depth: int = 0) -> str:
    if depth == len(sizes):
        return next(texts)
    separator = ", " + "\n" * (depth < len(sizes) - 1) + " " * (depth + 1)
    return f"[{separator.join(_nested(texts, sizes, depth + 1) for _ in range(sizes[depth]))}]"


def _print(session: Session, memref: MemRef, element: _Element, is_ranked: bool) -> None:
    data = _nested((element.text(*parts) for parts in element.values(memref)), memref.sizes)
    text = f"{_header(memref, is_ranked)} data = \n{data if memref.sizes else f'[{data}]'}\n"
    session.write(text.encode("latin-1"))


def _print_shape(session: Session, address: int) -> None:
    session.write(f"{_header(MemRef.unranked_at(address), False)}\n".encode())


def _agree(actual: tuple[Any, ...], expected: tuple[Any, ...], tolerance: float) -> bool:
    if not tolerance:
        return all(a == b for a, b in zip(actual, expected, strict=True))
    a, b = actual[0], expected[0]
    is_finite = math.isfinite(a) and math.isfinite(b)
    return is_finite and bool(abs(a - b) <= tolerance * max(abs(a), abs(b)))


def _verify(actual: MemRef, expected: MemRef, element: _Element) -> int:
    """The number of elements that differ, or -1 if the layouts do."""
    if actual[1:] != expected[1:]:
        os.write(2, b"".join(_header(each, True)[7:].encode() for each in (actual, expected)))
        return -1
    errors = 0
    for at, a, b in zip(actual.positions(), *map(element.values, (actual, expected)), strict=True):
        if not _agree(a, b, element.tolerance):
            errors += 1
            if errors <= _MOST_MISMATCHES_SHOWN:
                line = f"{element.text(*a)} != {element.text(*b)} offset = {at}\n"
                os.write(2, line.encode("latin-1"))
    return errors


def _export_unranked(name: str, element: _Element) -> None:
    @export(f"{_C}printMemref{name}", "P")
    def _print_by_pointer(session: Session, address: int) -> None:
        _print(session, MemRef.unranked_at(address), element, False)

    @export(f"printMemref{name}", "qP")
    def _print_by_value(session: Session, rank: int, descriptor: int) -> None:
        _print(session, MemRef.at(descriptor, rank), element, False)

    @export(f"{_C}verifyMemRef{name}", "PP", "q")
    def _verify_by_pointer(session: Session, actual: int, expected: int) -> int:
        return _verify(MemRef.unranked_at(actual), MemRef.unranked_at(expected), element)

    @export(f"verifyMemRef{name}", "qPP", "q")
    def _verify_by_value(session: Session, rank: int, actual: int, expected: int) -> int:
        return _verify(MemRef.at(actual, rank), MemRef.at(expected, rank), element)

    export(f"{_C}printMemrefShape{name}", "P")(_print_shape)


def _print_ranked(rank: int, element: _Element, session: Session, descriptor: int) -> None:
    _print(session, MemRef.at(descriptor, rank), element, True)


def _fill(rank: int, code: str, session: Session, descriptor: int, value: float) -> None:
    memref, pattern = MemRef.at(descriptor, rank), struct.pack(code, value)
    start, end = memref.bounds(len(pattern))
    if end - start == memref.element_count * len(pattern):
        bridge.memory(start, end - start)[:] = pattern * memref.element_count
    else:
        for element in memref.elements(len(pattern)):
            element[:] = pattern


def _sort(code: str, session: Session, count: int, descriptor: int) -> None:
    memref = MemRef.at(descriptor, 1)._replace(sizes=(count,))
    places = list(memref.elements(struct.calcsize(code)))
    for place, value in zip(places, sorted(struct.unpack(code, x) for x in places), strict=True):
        place[:] = struct.pack(code, *value)


@export("printFlops", "d")
def _print_flops(session: Session, flops: float) -> None:
    os.write(2, f"{flops / 1e9:f} GFLOPS\n".encode())


for _name, _element in _ELEMENTS.items():
    _export_unranked(_name, _element)
    for _rank in range(5) if _name == "F32" else [1]:
        export(f"{_C}printMemref{_rank}d{_name}", "P")(partial(_print_ranked, _rank, _element))
export(f"{_C}printMemrefVector4x4xf32", "P")(partial(_print_ranked, 2, _Element("16f", _matrix)))

for _rank in (1, 2, 3):
    for _name, _code in (("Float", "f"), ("Int", "i"), ("Int8", "b")):
        export(f"{_C}fillResource{_rank}D{_name}", f"P{_code}")(partial(_fill, _rank, _code))
    export(f"{_C}fillF32Buffer{_rank}D", "Pf")(partial(_fill, _rank, "f"))
export(f"{_C}fillI32Buffer", "Pi")(partial(_fill, 1, "i"))

for _name, _code in (("I64", "q"), ("F32", "f"), ("F64", "d")):
    export(f"{_C}stdSort{_name}", "qP")(partial(_sort, _code))
