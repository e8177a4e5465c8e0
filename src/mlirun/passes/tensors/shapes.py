"""Checking at run time what the verifier checks for the static sizes of tensor ops.

Only the host's own ops are checked, with a few comparisons each. `--check` covers kernels.
"""

from __future__ import annotations

from mlirun.analysis.tensor_flow import is_sequential
from mlirun.builders import emit, tensors
from mlirun.dialects.slices import Slice, kept_of
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.rewrite import Patterns
from mlirun.passes.tensors.expand import expect_equal
from mlirun.syntax.directives import mixed

_CHECKS = Patterns()


def assert_shapes(module: Operation) -> None:
    for op in module.walk("gpu.module"):
        if op.name in _CHECKS and all(map(is_sequential, op.ancestors())):
            _CHECKS[op.name](Builder.before(op), op)


@_CHECKS("tensor.cast")
def _cast(b: Builder, op: Operation) -> None:
    source, type = op.operands[0], op.result.type
    if not isinstance(type, t.TensorType):
        return
    what = f"a tensor that can be a {type}"
    if not isinstance(source.type, t.TensorType):
        expect_equal(b, op, b("tensor.rank", source), type.rank, what)
    for dim, size in enumerate(type.shape):
        if size is not None and getattr(source.type, "shape", [None] * type.rank)[dim] is None:
            expect_equal(b, op, b("tensor.dim", source, emit.constant(b, dim)), size, what)


@_CHECKS("tensor.extract", "tensor.insert")
def _element(b: Builder, op: Operation) -> None:
    pairs = zip(op.group("indices"), tensors.sizes(b, op.operand("tensor")), strict=True)
    for dim, pair in enumerate(pairs):
        message = f"'{op.name}' reaches outside dimension {dim}"
        b.op("cf.assert", emit.compare(b, "ult", *pair), msg=message)


@_CHECKS("tensor.extract_slice", "tensor.insert_slice")
def _slice(b: Builder, op: Operation) -> None:
    whole, part = op.operand("dest" if op.definition.updates else "source"), Slice.of(op)
    for dim, row in enumerate(zip(tensors.sizes(b, whole), *part, strict=True)):
        extent, first, size, step = row
        if not all(isinstance(each, int) for each in row):
            last = emit.add(b, first, emit.multiply(b, emit.add(b, size, -1), step))
            tests = [emit.compare(b, "ult", end, extent) for end in (first, last)]
            tests.append(emit.compare(b, "sgt", size, 0))
            is_inside = emit.all_of(b, tests)
            holds = emit.arith(b, "ori", is_inside, emit.compare(b, "eq", size, 0))
            b.op("cf.assert", holds, msg=f"'{op.name}' reaches outside dimension {dim}")
    if op.definition.updates:
        source = op.operands[0]
        kept = kept_of(op["static_sizes"], t.as_tensor(source.type).shape) or ()
        for dim, size in zip(kept, tensors.sizes(b, source), strict=True):
            expect_equal(b, op, size, part.sizes[dim], "a source of the slice's size")


@_CHECKS("tensor.expand_shape")
def _expand(b: Builder, op: Operation) -> None:
    sizes = mixed(op, "output_shape", "static_output_shape")
    for dim, group in enumerate(op["reassociation"]):
        parts = emit.product(b, [sizes[at] for at in group])
        what = f"sizes whose product is that of dimension {dim}"
        expect_equal(b, op, parts, tensors.size(b, op.operands[0], dim), what)


@_CHECKS("tensor.reshape")
def _reshape(b: Builder, op: Operation) -> None:
    source, shape = op.operands

    def times(at: emit.Size, total: emit.Size) -> emit.Size:
        size = b("tensor.extract", shape, [emit.constant(b, at)])
        return emit.multiply(b, total, emit.resize(b, size, t.index, signed=True))

    count: emit.Size = 1
    if isinstance(type := op.result.type, t.TensorType):
        for dim, size in enumerate(type.shape):
            count = times(dim, count) if size is None else emit.multiply(b, count, size)
    else:
        rank, one = tensors.size(b, shape, 0), emit.constant(b, 1)
        [count] = emit.for_(b, 0, rank, lambda *x: [emit.constant(b, times(*x))], [one])
    what = "a shape with as many elements as its source"
    expect_equal(b, op, count, emit.product(b, tensors.sizes(b, source)), what)
