"""Workgroup memory of general shaders, with indices that a driver can see through."""

from __future__ import annotations

from collections import Counter

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Value
from mlirun.ir.index_reader import IndexReader
from mlirun.ir.numbers import unsigned
from mlirun.passes.to_spirv.storage import Array

_FARTHEST = 1 << 24  # Added to a position in workgroup memory, this many bytes fit 32 bits.


class SharedArray(Array):
    """Its elements are scalars, or vectors of words whose components can be reached too."""

    def unit(self, cell: Type) -> Type | None:
        if cell is self.element:
            return cell
        scalar = t.scalar_of(self.element)
        return scalar if t.is_number(cell) and t.byte_size(cell) == t.byte_size(scalar) else None

    def pointer(self, base: Size, index: Size, unit: Type) -> Value:
        """The constant part of the index is added last, so that it can be an immediate offset."""
        rw, size = self.rw, t.byte_size(self.element)
        terms, constant = _linear((base, 1), (index, t.byte_size(unit)))
        last, rest = divmod(constant, size) if abs(constant) < _FARTHEST else (0, constant)
        if all(factor % size == 0 for factor in terms.values()):
            first = self._sum({x: factor // size for x, factor in terms.items()}, rest // size)
            position = self._sum({}, rest)
        else:
            position = self._sum(terms, rest)
            first = emit.arith(rw, "shrsi", position, size.bit_length() - 1)
        indices = [emit.arith(rw, "addi", first, last)]
        if unit is not self.element:
            byte = emit.arith(rw, "andi", position, size - 1)
            indices.append(emit.arith(rw, "shrui", byte, 2))
        return rw.member(self.start()[0], indices, unit)

    def word(self, position: Value) -> tuple[Value, Value]:
        return self.pointer(position, 0, t.i32), emit.arith(self.rw, "andi", position, 3)

    def _sum(self, terms: dict[Value, int], constant: int) -> Value:
        rw = self.rw
        total: Size = 0
        for value, factor in terms.items():
            narrow = emit.resize(rw, value, t.i32, signed=True)
            total = emit.add(rw, total, emit.multiply(rw, narrow, unsigned(factor, 32)))
        return emit.constant(rw, emit.add(rw, total, unsigned(constant, 32)), t.i32)


def _linear(*products: tuple[Size, int]) -> tuple[dict[Value, int], int]:
    """A sum of indices times numbers, as the factor of each value in it and a constant."""
    reader, terms, constant = IndexReader(), Counter[Value](), 0
    for index, scale in products:
        if isinstance(index, int):
            constant += index * scale
            continue
        form = reader.read(index).form
        constant += form.constant * scale
        for atom, factor in form.terms.items():
            assert isinstance(atom.name, Value)
            terms[atom.name] += factor * scale
    return terms, constant
