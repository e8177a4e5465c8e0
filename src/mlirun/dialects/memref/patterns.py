"""Simplifying allocations, and chains of casts and views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from mlirun.dialects.slices import agree
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import effects_of, memory_holders
from mlirun.ir.interfaces import selected
from mlirun.ir.worklist import Simplifier
from mlirun.support.errors import CompileError

MAY_FAIL = "mlirun.may_fail"  # On an allocation whose bad size must be noticed, even if unused.
WITHIN = "mlirun.within"  # On a `reinterpret_cast` that is used only for its source's elements.

_ABSOLUTE = ("cast", "subview", "reinterpret_cast", "extract_strided_metadata")


def drop_unread_buffer(s: Simplifier, op: Operation) -> bool:
    """One that is at most viewed, written and freed."""
    if MAY_FAIL in op.attrs:
        return False
    doomed, pending = {op: None}, [op.result]
    while pending:
        memref = pending.pop()
        for user in memref.users:
            effects = effects_of(user)
            if effects is None or effects.orders or user.regions:
                return False
            if user.has("pure") and list(selected(user, effects.views)) == [memref]:
                if any(result.users for result in user.results[1:]):
                    return False
                pending.append(user.result)
            else:
                changed = [*selected(user, effects.writes), *selected(user, effects.frees)]
                if user.results or changed != [memref] or user.operands.count(memref) > 1:
                    return False
            doomed[user] = None
    for each in reversed(doomed):
        s.erase(each)
    return True


def drop_copy_to_itself(s: Simplifier, op: Operation) -> bool:
    return op.operands[0] is op.operands[1] and s.erase(op)


def inline_scope(s: Simplifier, op: Operation) -> bool:
    """An `alloca_scope` in which nothing can take room on the stack."""
    for inner in op.walk()[1:]:
        if (effects := effects_of(inner)) is None or effects.allocates == "stack":
            return False
    return s.replace(op, s.inline(op, op.body))


def skip_cast(s: Simplifier, op: Operation) -> bool:
    """Let an access use the memref behind a cast that only forgets what is static."""
    cast = op.operand("memref").made_by("memref.cast")
    source = cast.operands[0].type if cast else None
    if cast is None or not isinstance(source, t.MemRefType):
        return False
    pairs = zip(_extents(source), _extents(t.as_memref(cast.result.type)), strict=False)
    forgets = all(after is None or before == after for before, after in pairs)
    return forgets and s.set_group(op, "memref", cast.operands)


def _extents(type: t.MemRefType) -> Sequence[t.Extent]:
    layout = type.strided
    return (*type.shape, *((layout.offset, *layout.strides) if layout else ()))


def _layouts_agree(first: Type, second: Type) -> bool:
    """Upstream refuses a cast that changes a stride, even one that is never stepped along."""
    if isinstance(first, t.MemRefType) and isinstance(second, t.MemRefType):
        return first.layout == second.layout or agree(_extents(first), _extents(second))
    return True


def replace_view(s: Simplifier, op: Operation, name: str, *groups: Any, **props: Any) -> bool:
    """Put another view in its place, unless that could not have the same type."""
    if name == "memref.cast" and not _layouts_agree(groups[0].type, op.result.type):
        return False
    candidate = Builder(op.loc, Block()).op(name, *groups, to=op.result.type, **props)
    try:
        assert candidate.definition.verify is not None
        candidate.definition.verify(candidate)
    except CompileError:
        candidate.erase()
        return False
    return s.replace(op, s.insert(candidate).results)


def _replace_with_source(s: Simplifier, op: Operation, source: Value) -> bool:
    if source.type is op.result.type:
        return s.replace(op, [source])
    return replace_view(s, op, "memref.cast", source)


def join_casts(s: Simplifier, op: Operation) -> bool:
    """Of `cast` or of `memory_space_cast`."""
    source = op.operands[0]
    if source.type is not op.result.type and (inner := source.made_by(op.name)):
        source = inner.operands[0]
    if source.type is op.result.type:
        return s.replace(op, [source])
    return source is not op.operands[0] and replace_view(s, op, op.name, source)


def reinterpret_source(s: Simplifier, op: Operation) -> bool:
    """A `reinterpret_cast` counts from the start of the buffer, whatever view it is given."""
    if WITHIN in op.attrs:
        return False
    inner = op.operands[0].made_by(*(f"memref.{name}" for name in _ABSOLUTE))
    return inner is not None and s.set_group(op, "source", memory_holders(inner.operands))


def drop_whole_subview(s: Simplifier, op: Operation) -> bool:
    source, result = t.as_memref(op.operands[0].type), t.as_memref(op.result.type)
    is_plain = set(op["static_offsets"]) <= {0} and set(op["static_strides"]) <= {1}
    is_whole = is_plain and source.count is not None and source.shape == result.shape
    return is_whole and _replace_with_source(s, op, op.operands[0])


def join_reshapes(s: Simplifier, op: Operation) -> bool:
    """Of `collapse_shape` and `expand_shape`."""
    inner = op.operands[0].made_by("memref.collapse_shape", "memref.expand_shape")
    if inner is None:
        return False
    source, is_collapse = inner.operands[0], op.name == "memref.collapse_shape"
    if inner.name == op.name:
        coarse, fine = (op, inner) if is_collapse else (inner, op)
        groups = tuple(
            tuple(dim for middle in group for dim in fine["reassociation"][middle])
            for group in coarse["reassociation"]
        )
        props = op.props | {"reassociation": groups}
        return replace_view(s, op, op.name, source, *op.groups()[1:], **props)
    before, after = t.as_memref(source.type), t.as_memref(op.result.type)
    is_undone = inner["reassociation"] == op["reassociation"] and before.shape == after.shape
    is_certain = is_collapse or before.count is not None
    return is_undone and is_certain and _replace_with_source(s, op, source)


def join_transposes(s: Simplifier, op: Operation) -> bool:
    permutation = op["permutation"]
    if permutation.is_identity:
        return _replace_with_source(s, op, op.operands[0])
    inner = op.operands[0].made_by(op.name)
    if inner is None:
        return False
    order = tuple(inner["permutation"].results[dim.position] for dim in permutation.results)
    joined = AffineMap(permutation.dims, 0, order)
    return replace_view(s, op, op.name, inner.operands[0], permutation=joined)
