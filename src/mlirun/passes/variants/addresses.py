"""Writing out the arithmetic of addresses, so that the other steps can see and narrow it."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.builders.memrefs import Metadata, metadata
from mlirun.dialects.gpu.kernels import parameters_of
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import memrefs
from mlirun.ir.folding import constant_of, integer_of, known_integer
from mlirun.syntax.directives import mixed

_ACCESSES = ("memref.load", "memref.store", "memref.atomic_rmw", "vector.load", "vector.store")


def flatten_addresses(kernel: Operation) -> None:
    """Reach the memref arguments, and plain views of them, as rows with one index."""
    ops, b = kernel.walk()[1:], Builder.at_start(kernel.body, kernel.loc)
    arguments = parameters_of(kernel)
    views = {buffer: _as_row(b, kernel, buffer) for buffer in memrefs(arguments)}
    for op in ops:
        is_access = op.name in _ACCESSES
        source = op.operand("memref") if is_access else op.operands[0] if op.operands else None
        if source not in views:
            continue
        view, b = views[source], Builder.before(op)
        if is_access:
            _flatten_access(b, op, view)
        elif op.name == "memref.cast":
            views[op.result] = view
        elif op.name == "memref.reinterpret_cast":
            parts = (mixed(op, x, f"static_{x}") for x in ("offsets", "sizes", "strides"))
            [offset], sizes, strides = parts
            views[op.result] = Metadata(view.base, offset, sizes, strides)
        elif op.name == "memref.extract_strided_metadata":
            views[op.result] = Metadata(view.base, 0, [], [])
            extents = zip(op.results[1:], (view.offset, *view.sizes, *view.strides), strict=False)
            for result, extent in extents:
                result.replace_uses(emit.constant(b, extent))
        elif op.name == "memref.dim":
            dim = known_integer(op.operands[1])
            if dim is not None and 0 <= dim < len(view.sizes):
                op.replace_with([emit.constant(b, view.sizes[dim])])


def gather_constants(kernel: Operation) -> None:
    """Add constants to indices last, so that neighbouring accesses share the rest of the work."""
    for op in kernel.find("arith.addi", "arith.subi", "arith.muli"):
        if op.result.type is not t.index:
            continue
        b, ((x, after_x), (y, after_y)) = Builder.before(op), map(split_constant, op.operands)
        if op.name != "arith.muli":
            last = after_x + (after_y if op.name == "arith.addi" else -after_y)
            rest = x if y == 0 else emit.arith(b, op.name.removeprefix("arith."), x, y)
        elif x == 0 or y == 0:
            last = after_x * after_y
            rest = emit.multiply(b, x, after_y) if y == 0 else emit.multiply(b, y, after_x)
        else:
            continue
        op.replace_with([emit.constant(b, emit.add(b, rest, last))])


def split_constant(value: Value) -> tuple[Size, int]:
    """Two parts of which it is the sum."""
    if (number := integer_of(constant_of(value))) is not None:
        return 0, number
    op = value.made_by("arith.addi")
    number = integer_of(constant_of(op.operands[1])) if op else None
    return (op.operands[0], number) if op and number is not None else (value, 0)


def _as_row(b: Builder, kernel: Operation, buffer: Value) -> Metadata:
    type, parts = t.as_memref(buffer.type), metadata(b, kernel, buffer)
    row = b(
        "memref.reinterpret_cast",
        parts.base,
        (),
        [emit.constant(b, 0)],  # No access looks at the length.
        to=t.MemRefType((None,), type.element, None, type.space),
        static_offsets=(0,),
        static_sizes=(None,),
        static_strides=(1,),
    )
    return parts._replace(base=row)


def _flatten_access(b: Builder, op: Operation, view: Metadata) -> None:
    indices = op.group("indices")
    if len(indices) == len(view.strides):  # A cast may claim another rank.
        index = emit.strided_offset(b, view.offset, indices, view.strides)
        op.set_group("memref", [view.base])
        op.set_group("indices", [emit.constant(b, index)])
