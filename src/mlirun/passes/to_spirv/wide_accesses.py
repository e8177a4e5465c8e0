"""Aligned vector accesses as accesses of up to four words at once.

Between `move_as_words` and `lower_memory`, such an op moves a vector of i32 whatever its memref
holds, and its `alignment` is the size of each piece.
"""

from __future__ import annotations

from math import gcd

from mlirun.builders import emit
from mlirun.dialects.spirv.types import as_pointer
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.core import Operation, Value
from mlirun.ir.rewrite import KEEP, Replacement
from mlirun.passes.to_spirv.memref_groups import AS_WORDS, ATOMICS
from mlirun.passes.to_spirv.rewriter import KernelRewriter
from mlirun.passes.to_spirv.scalarize import assemble, elements
from mlirun.passes.to_spirv.storage import View, words_of

_WIDEST = 16


def move_as_words(rw: KernelRewriter) -> None:
    # A 64-bit atomic cannot reach into an array of words.
    has_long_atomics = any(t.bit_width(op.result.type) > 32 for op in rw.root.find(*ATOMICS))
    widths = (8, 16, 32) if has_long_atomics else (8, 16, 32, 64)

    def rewrite(rw: KernelRewriter, op: Operation) -> Replacement:
        memref, indices = op.operand("memref"), op.group("indices")
        type = t.as_vector((op.result if op.results else op.operand("value")).type)
        element = t.as_memref(memref.type).element
        if len(type.shape) != 1 or element is not type.element or t.bit_width(type) not in widths:
            return KEEP
        size = type.count * t.byte_size(element)
        piece = gcd(size, op["alignment"] or 1, _WIDEST)
        if piece < 4 or piece <= t.byte_size(element):
            return KEEP
        words = t.VectorType((size // 4,), t.i32)
        if op.results:
            loaded = rw(op.name, memref, indices, to=words, alignment=piece, attrs={AS_WORDS: UNIT})
            return rw("vector.bitcast", loaded, to=type)
        stored = rw("vector.bitcast", op.operand("value"), to=words)
        rw.op(op.name, stored, memref, indices, alignment=piece, attrs={AS_WORDS: UNIT})
        return None

    rw.run(dict.fromkeys(("vector.load", "vector.store"), rewrite), for_created={})


def _pointers(op: Operation, view: View, count: int) -> list[Value]:
    """To the pieces of `count` words, or to each word if the storage has no such pieces."""
    rw, index = view.storage.rw, view.linear(op, op.group("indices"))
    position = emit.add(rw, view.base, emit.multiply(rw, index, t.byte_size(view.element)))
    unit = view.storage.unit(words_of(op["alignment"])) or t.i32
    return [
        view.storage.pointer(position, at, unit) for at in range(4 * count // t.byte_size(unit))
    ]


def load(rw: KernelRewriter, op: Operation, view: View) -> Value:
    words: list[Value] = []
    for piece in map(rw.load, _pointers(op, view, t.as_vector(op.result.type).count)):
        if isinstance(piece.type, t.VectorType):
            lanes = range(piece.type.count)
            words += [rw("spirv.CompositeExtract", piece, indices=(at,)) for at in lanes]
        else:
            words.append(piece)
    return assemble(rw, words, op.result.type)


def store(rw: KernelRewriter, op: Operation, view: View) -> None:
    words = elements(rw, op.operand("value"))
    for at, pointer in enumerate(_pointers(op, view, len(words))):
        unit = as_pointer(pointer.type).pointee
        if isinstance(unit, t.VectorType):
            piece = words[at * unit.count :][: unit.count]
            rw.store(pointer, rw("spirv.CompositeConstruct", piece, to=unit))
        else:
            rw.store(pointer, words[at])
