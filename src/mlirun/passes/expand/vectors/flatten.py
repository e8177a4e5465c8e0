"""Leaving only vectors of rank 1.

Patterns rewrite the ops whose meaning depends on a shape. All others just get new types.
"""

from __future__ import annotations

from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.retype import everywhere, retype_ops
from mlirun.ir.rewrite import Rewriter
from mlirun.passes.expand.vectors import arithmetic, is_rare_vector_op, memory, shapes
from mlirun.passes.expand.vectors.lanes import Lanes

_PATTERNS = shapes.PATTERNS | arithmetic.PATTERNS | memory.PATTERNS
# Their ops give each shape a meaning of its own, so they keep their types.
_FOREIGN = ("nvgpu.", "nvvm.", "amdgpu.", "rocdl.", "llvm.", "spirv.", "builtin.unrealized")


@everywhere
def _flattened(type: Type) -> Type:
    return t.VectorType((type.count,), type.element) if isinstance(type, t.VectorType) else type


def resolve_type_casts(root: Operation) -> None:
    if casts := root.find("vector.type_cast"):
        Rewriter(root).run(memory.TYPE_CASTS)
        for cast in reversed(casts):
            for user in cast.result.users:
                raise user.error("cannot use a 'vector.type_cast'; only plain loads and stores can")
            cast.erase()


def flatten_vectors(root: Operation) -> None:
    resolve_type_casts(root)
    Lanes(root).run(_PATTERNS, for_created={}, only=_needs_pattern)
    _change_types(root)


def _needs_pattern(op: Operation) -> bool:
    is_masked = op.parent is not None and op.parent.name == "vector.mask"
    types = types_of(op.operands + op.results)
    is_shaped = any(isinstance(type, t.VectorType) and len(type.shape) != 1 for type in types)
    return is_masked or is_shaped or is_rare_vector_op(op)


def _change_types(root: Operation) -> None:
    ops = root.walk()
    foreign = {op: types_of(op.operands) for op in ops if op.name.startswith(_FOREIGN)}
    retype_ops((op for op in ops if op not in foreign), _flattened)
    for op in foreign:
        for result in op.results:
            users = set(result.users)
            flat = _cast(Builder.after(op), result, _flattened(result.type))
            result.replace_uses(flat, users.__contains__)
    for op, wanted in foreign.items():
        b = Builder.before(op)
        op.set_operands([_cast(b, *pair) for pair in zip(op.operands, wanted, strict=True)])
    for op in ops:
        if op.name == "arith.constant" and isinstance(op.result.type, t.VectorType):
            op.props["value"] = DenseAttr(op.result.type, op["value"].data)
        elif op.name == "vector.shape_cast":
            op.replace_with(op.operands)


def _cast(b: Builder, value: Value, type: Type) -> Value:
    is_other = value.type is not type and isinstance(type, t.VectorType)
    return b("vector.shape_cast", value, to=type) if is_other else value
