"""Which memrefs of a kernel may be views of which buffers.

Shader SPIR-V cannot choose between variables at run time or retype one. So memrefs that can flow
into each other form a group, and each group gets one piece of storage that suits all its uses.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.matrices import LOAD, STORE
from mlirun.ir import types as t
from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value

ATOMICS = ("memref.atomic_rmw", "mlirun.compare_and_swap")
ACCESSES = ("memref.load", "memref.store", "vector.load", "vector.store", LOAD, STORE, *ATOMICS)
ALLOCATIONS = ("memref.alloc", "memref.alloca", "memref.get_global", "gpu.dynamic_shared_memory")


@dataclass(eq=False)
class Group:
    members: list[Value]
    roots: list[Value] = field(default_factory=list)  # Arguments and allocations.
    elements: list[Type] = field(default_factory=list)  # The scalars that are loaded or stored.
    has_atomics: bool = False


def is_memref(value: Value) -> bool:
    return isinstance(value.type, t.AnyMemRefType)


def is_shared(type: Type) -> bool:
    """Whether a memref is in workgroup memory, by the gpu dialect's name for it or by SPIR-V's."""
    space = t.as_any_memref(type).space
    return is_workgroup(type) or space == DialectAttr("spirv.storage_class", "Workgroup")


def root_key(root: Value) -> object:
    """Equal for two roots that are the same buffer."""
    if root.made_by("memref.get_global", "gpu.dynamic_shared_memory"):
        assert root.op is not None
        return root.op.props.get("name", "")
    return root


def _flows(op: Operation) -> Iterator[Sequence[Value]]:
    """Lists of values in which those at one position may be the same memref."""
    ends = [region.blocks[0].terminator.operands for region in op.regions if region.blocks]
    if op.name == "scf.if":
        yield from (op.results, *ends)
    elif op.name == "scf.for":
        yield from (op.results, op.group("inits"), op.body.args[1:], *ends)
    elif op.name != "scf.while" and any(map(is_memref, op.results)):
        yield from ([value] for value in op.results + op.operands if is_memref(value))


def find_groups(kernel: Operation) -> list[Group]:
    groups: dict[object, Group] = {}

    def group_of(value: Value) -> Group:
        return groups.setdefault(value, Group([value]))

    def join(*lists: Sequence[Value]) -> None:
        for column in zip(*lists, strict=True):
            for value in column[1:] if is_memref(column[0]) else ():
                kept, merged = group_of(column[0]), group_of(value)
                if kept is not merged:
                    kept.members += merged.members
                    groups.update(dict.fromkeys(merged.members, kept))

    ops = kernel.walk()[1:]
    roots = [
        *filter(is_memref, kernel.body.args),
        *(o.result for o in ops if o.name in ALLOCATIONS),
    ]
    firsts: dict[object, Value] = {}
    for root in roots:
        join([firsts.setdefault(root_key(root), root)], [root])
    for op in ops:
        join(*_flows(op))
        if op.name == "scf.while":
            before, after = (region.blocks[0] for region in op.regions)
            join(op.operands, before.args, after.terminator.operands)
            join(op.results, after.args, before.terminator.operands[1:])
    for root in roots:
        group_of(root).roots.append(root)
    for op in ops:
        if op.name in ACCESSES:
            memref = op.operand("memref")
            group = group_of(memref)
            group.elements.append(t.scalar_of(t.as_memref(memref.type).element))
            group.has_atomics |= op.name in ATOMICS
    return list(dict.fromkeys(groups.values()))
