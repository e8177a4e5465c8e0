"""Which memrefs of a kernel may be views of which buffers.

Shader SPIR-V cannot choose between variables at run time or retype one. So memrefs that can flow
into each other form a group, and each group gets one piece of storage that suits all its uses.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from mlirun.analysis.aliases import Aliases
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.matrices import LOAD, STORE
from mlirun.ir import types as t
from mlirun.ir.attributes import DialectAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import memrefs

ATOMICS = ("memref.atomic_rmw", "mlirun.compare_and_swap")
ACCESSES = ("memref.load", "memref.store", "vector.load", "vector.store", LOAD, STORE, *ATOMICS)
ALLOCATIONS = ("memref.alloc", "memref.alloca", "memref.get_global", "gpu.dynamic_shared_memory")
AS_WORDS = "mlirun.as_words"  # Marks the accesses of `wide_accesses.py`.


@dataclass(eq=False)
class Group:
    members: list[Value]
    roots: list[Value] = field(default_factory=list)  # Arguments and allocations.
    elements: list[Type] = field(default_factory=list)  # The scalars that are loaded or stored.
    has_atomics: bool = False
    widest: int = 0  # The most bytes that an access moves at once as words.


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


def find_groups(kernel: Operation) -> list[Group]:
    aliases, ops = Aliases(kernel), kernel.walk()[1:]
    groups: dict[Value, Group] = {}

    def group_of(value: Value) -> Group:
        if value not in groups:
            group = Group(aliases.connected(value))
            groups.update(dict.fromkeys(group.members, group))
        return groups[value]

    allocated = (op.result for op in ops if op.name in ALLOCATIONS)
    for root in (*filter(is_memref, kernel.body.args), *allocated):
        group_of(root).roots.append(root)
    for value in (each for op in ops for each in memrefs(op.own_values())):
        group_of(value)
    for op in ops:
        if AS_WORDS in op.attrs:
            group = group_of(op.operand("memref"))
            group.elements.append(t.i32)
            group.widest = max(group.widest, op["alignment"])
        elif op.name in ACCESSES:
            memref = op.operand("memref")
            group = group_of(memref)
            group.elements.append(t.scalar_of(t.as_memref(memref.type).element))
            group.has_atomics |= op.name in ATOMICS
    return list(dict.fromkeys(groups.values()))
