"""Choosing the ops that become loops, and carrying buffers through control flow."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.dialects.mlirun import POISON_UNLESS
from mlirun.ir import types as t
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.rewrite import Pattern, Patterns, Replacement
from mlirun.ir.symbols import is_private
from mlirun.passes.expand.large_vectors import Limits, arithmetic, memory, shapes
from mlirun.passes.expand.large_vectors.buffers import Buffers, buffer_type
from mlirun.passes.expand.vectors.flatten import resolve_type_casts
from mlirun.passes.simplify.cleanup import keep_only_reachable, remove_dead_ops
from mlirun.passes.simplify.inline import Inliner

_PATTERNS = Patterns(shapes.PATTERNS | arithmetic.PATTERNS | memory.PATTERNS)
_CONTROL = ("scf.", "cf.")


def loop_over_large_vectors(root: Operation, limits: Limits) -> None:
    def is_wanted(op: Operation) -> bool:
        if op.name == "vector.mask":
            return any(map(is_wanted, op.body.ops()))
        memrefs = (x.type for x in op.operands if isinstance(x.type, t.MemRefType))
        has_cells = any(isinstance(type.element, t.VectorType) for type in memrefs)
        return _pattern_for(op) is not None and limits.are_passed_by(op) and not has_cells

    for module in root.find("builtin.module", "gpu.module"):
        _inline_carriers(module, limits)
    resolve_type_casts(root)
    rw, ops = Buffers(root), root.walk()
    for op in ops:
        _receive_buffers(rw, op, limits)
    chosen = set(filter(is_wanted, ops))
    rw.run(dict.fromkeys((op.name for op in chosen), _rewrite), {}, only=chosen.__contains__)
    for op in ops:
        if op.block and op.name.startswith(_CONTROL):
            rw.go_to(op.block, op)
            op.set_operands(
                [rw.buffer_of(x) if limits.is_large(x.type) else x for x in op.operands]
            )
    remove_dead_ops(root)


def _inline_carriers(module: Operation, limits: Limits) -> None:
    """A call would pass each lane by itself."""
    graph = Inliner(module)
    types = {function: function["function_type"] for function in graph.callers}
    chosen = {
        x for x, type in types.items() if any(map(limits.is_large, (*type.inputs, *type.results)))
    }
    if chosen := chosen - graph.recursive():
        graph.inline(chosen)
        is_hidden = module.name == "gpu.module"
        spare = {x for x in chosen if is_hidden or is_private(x)}
        keep_only_reachable(module, [each for each in module.body.ops() if each not in spare])


def _pattern_for(op: Operation) -> Pattern | None:
    is_elementwise = op.name.startswith(("arith.", "math.", POISON_UNLESS)) and not op.has(
        "constant"
    )
    return arithmetic.elementwise if is_elementwise else _PATTERNS.get(op.name)


def _rewrite(rw: Buffers, op: Operation) -> Replacement:
    rw.go_to(rw.block, op)
    inner = op.body.ops()[0] if op.name == "vector.mask" else op
    if inner is not op:
        rw.masks[inner] = op.operands[0]
    pattern = _pattern_for(inner)
    assert pattern is not None
    result = pattern(rw, inner)
    if inner is op or not isinstance(result, Value) or not op.optional("passthru"):
        return result
    choices = op.operands[0], result, op.operand("passthru")
    return rw.made(result.type, lambda at: emit.select(rw, *(rw.element(x, at) for x in choices)))


def _receive_buffers(rw: Buffers, op: Operation, limits: Limits) -> None:
    is_control = op.name.startswith(_CONTROL)
    rw.loc = op.loc
    for region in op.regions:
        for block in region.blocks[not is_control :]:
            _copy_in(rw, block.args, limits, block, block.first)
    if is_control and op.block:
        _copy_in(rw, op.results, limits, op.block, op.next)


def _copy_in(
    rw: Buffers, values: list[Value], limits: Limits, block: Block, anchor: Operation | None
) -> None:
    """Each large one becomes a buffer, and is copied: twice, if they may have changed places."""
    large = [(x, x.type, set(x.users)) for x in values if limits.is_large(x.type)]
    buffers = [value for value, _, _ in large]
    if not large:
        return
    rw.go_to(block, anchor)
    for value, type, _ in large:
        value.type = buffer_type(type)
    for _ in range(1 + (len({x.type for x in buffers}) < len(buffers))):
        sources, buffers = buffers, [rw.new(type) for _, type, _ in large]
        for source, buffer in zip(sources, buffers, strict=True):
            rw.op("memref.copy", source, buffer)
    for (value, type, users), buffer in zip(large, buffers, strict=True):
        value.replace_uses(rw.value_in(buffer, type), users.__contains__)
