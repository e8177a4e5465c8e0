"""Replacing memrefs with views, and their loads and stores with SPIR-V's."""

from __future__ import annotations

from dataclasses import replace

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.builders.memrefs import dense_strides
from mlirun.dialects.gpu.matrices import LOAD, STORE
from mlirun.ir import types as t
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.rewrite import KEEP, Pattern, Patterns, Replacement
from mlirun.passes.to_spirv import matrices, wide_accesses
from mlirun.passes.to_spirv.access import Place
from mlirun.passes.to_spirv.allocations import Allocator
from mlirun.passes.to_spirv.arguments import Arguments
from mlirun.passes.to_spirv.memref_groups import ALLOCATIONS, AS_WORDS, find_groups, is_memref
from mlirun.passes.to_spirv.rewriter import KernelRewriter
from mlirun.passes.to_spirv.scalarize import assemble, elements
from mlirun.passes.to_spirv.storage import Addresses, Pointer, Storage, View, size_of, static_parts
from mlirun.syntax.directives import mixed

_PATTERNS = Patterns()


def lower_memory(rw: KernelRewriter) -> None:
    """Afterwards the kernel's entry block has the arguments of the `spirv.func`."""
    kernel, memory = rw.root, _Memory(rw)
    makers = [op for op in kernel.walk()[1:] if any(map(is_memref, op.results))]
    for op in kernel.walk()[1:]:
        if op.name not in _PATTERNS and any(map(is_memref, op.operands + op.results)):
            raise op.error("is not supported in SPIR-V kernels")

    def with_memory(pattern: Pattern) -> Pattern:
        return lambda _, op: pattern(memory, op)

    rw.run({name: with_memory(pattern) for name, pattern in _PATTERNS.items()}, for_created={})
    for op in makers:
        if any(map(is_memref, op.results)):
            op.erase()
    kernel.body.args = memory.parameters


class _Memory:
    def __init__(self, rw: KernelRewriter) -> None:
        self.rw = rw
        groups = find_groups(rw.root)
        arguments, allocator = Arguments(rw, groups), Allocator(rw)
        with rw.at_entry():
            rw.loc = rw.root.loc
            arguments.receive()
        self.views = arguments.views
        self.types: dict[Value, t.MemRefType] = {}  # The former types of carried memrefs.
        for group in groups:
            if group.roots and group.roots[0] not in arguments.originals:
                self.views |= allocator.allocate(group)
        self.parameters = arguments.parameters + list(filter(None, [allocator.local_parameter]))
        self.storages: dict[Value, Storage] = {
            member: self.views[group.roots[0]].storage
            for group in groups
            if group.roots
            for member in group.members
        }

    def view(self, user: Operation, memref: Value) -> View:
        if memref not in self.views:
            raise user.error("uses a memref that is never a buffer")
        return self.views[memref]

    def define(self, op: Operation, view: View) -> Replacement:
        self.views[op.result] = view.typed(op, op.result.type)
        return KEEP

    def places(self, op: Operation) -> list[Place]:
        """Those of the scalars in the element that `op` names."""
        rw, view = self.rw, self.view(op, op.operand("memref"))
        scalar, index = t.scalar_of(view.element), view.linear(op, op.group("indices"))
        room = size_of(op, rw.env, view.element) // size_of(op, rw.env, scalar)
        first = emit.multiply(rw, index, room)
        lanes = range(t.lane_count(view.element))
        return [Place(op, view.storage, view.base, emit.add(rw, first, at), scalar) for at in lanes]

    # A memref crosses control flow as a vector of its base and the parts that its type leaves open.

    def carried_type(self, op: Operation, memref: Value) -> t.VectorType:
        if not isinstance(memref.type, t.MemRefType):
            raise op.error(f"cannot choose {memref.type} at run time in a SPIR-V kernel")
        return t.VectorType((1 + static_parts(op, memref.type).count(None),), t.index)

    def pack(self, op: Operation, memref: Value) -> list[Value]:
        view = self.view(op, memref)
        type = t.as_memref(self.types.get(memref, memref.type))
        open = [at for at, part in enumerate(static_parts(op, type)) if part is None]
        return [emit.constant(self.rw, x) for x in (view.base, *(view.part(op, at) for at in open))]

    def unpack(self, op: Operation, memref: Value, type: t.MemRefType, fields: list[Value]) -> None:
        if memref not in self.storages:
            raise op.error("carries a memref that is never a buffer")
        rest = iter(fields[1:])
        parts = tuple(next(rest) if part is None else part for part in static_parts(op, type))
        self.views[memref] = View(self.storages[memref], type.element, fields[0], parts)

    def receive(
        self, op: Operation, values: list[Value], block: Block, anchor: Operation | None
    ) -> None:
        for value in filter(is_memref, values):
            carried = self.carried_type(op, value)
            type = self.types[value] = t.as_memref(value.type)
            value.type = carried
            with self.rw.at(block, anchor):
                self.unpack(op, value, type, elements(self.rw, value))


@_PATTERNS("scf.if", "scf.for", "scf.while", "scf.yield", "scf.condition")
def _control_flow(memory: _Memory, op: Operation) -> Replacement:
    def passed(value: Value) -> Value:
        if not is_memref(value) and value not in memory.types:
            return value
        fields = memory.pack(op, value)
        return assemble(memory.rw, fields, t.VectorType((len(fields),), t.index))

    assert op.block is not None
    memory.receive(op, op.results, op.block, op.next)
    for block in (block for region in op.regions for block in region.blocks):
        memory.receive(op, block.args, block, block.first)
    op.set_operands([passed(value) for value in op.operands])
    return KEEP


@_PATTERNS("arith.select")
def _select(memory: _Memory, op: Operation) -> Replacement:
    if is_memref(op.result):
        memory.carried_type(op, op.result)
        pairs = zip(*(memory.pack(op, side) for side in op.operands[1:]), strict=True)
        fields = [emit.select(memory.rw, op.operands[0], *pair) for pair in pairs]
        memory.unpack(op, op.result, t.as_memref(op.result.type), fields)
    return KEEP


@_PATTERNS("ub.poison")
def _poison(memory: _Memory, op: Operation) -> Replacement:
    if is_memref(op.result):
        fields = [emit.constant(memory.rw, 0)] * memory.carried_type(op, op.result).count
        memory.unpack(op, op.result, t.as_memref(op.result.type), fields)
    return KEEP


@_PATTERNS(*ALLOCATIONS)
def _allocation(memory: _Memory, op: Operation) -> Replacement:
    return KEEP


@_PATTERNS("memref.dealloc")
def _dealloc(memory: _Memory, op: Operation) -> None:
    return None


@_PATTERNS("memref.cast", "memref.memory_space_cast", "memref.assume_alignment")
def _cast(memory: _Memory, op: Operation) -> Replacement:
    view, type = memory.view(op, op.operands[0]), op.result.type
    if isinstance(type, t.MemRefType) and type.rank != view.rank:
        raise op.error(f"casts a memref of rank {view.rank} to {type}")
    return memory.define(op, view)


@_PATTERNS("memref.reinterpret_cast")
def _reinterpret(memory: _Memory, op: Operation) -> Replacement:
    parts = [
        x for name in ("offsets", "sizes", "strides") for x in mixed(op, name, f"static_{name}")
    ]
    return memory.define(op, replace(memory.view(op, op.operands[0]), parts=tuple(parts)))


@_PATTERNS("memref.view")
def _view(memory: _Memory, op: Operation) -> Replacement:
    rw, source = memory.rw, memory.view(op, op.operands[0])
    dynamic, shift = iter(op.group("sizes")), op.operand("byte_shift")
    shape = t.as_memref(op.result.type).shape
    sizes: list[Size] = [next(dynamic) if size is None else size for size in shape]
    known = known_integer(shift)
    base = emit.add(rw, source.base, shift if known is None else known)
    return memory.define(
        op, replace(source, base=base, parts=(0, *sizes, *dense_strides(rw, sizes)))
    )


@_PATTERNS("memref.extract_strided_metadata")
def _metadata(memory: _Memory, op: Operation) -> Replacement:
    view = memory.view(op, op.operands[0])
    for at, result in enumerate(op.results[1:]):
        if result.users:
            result.replace_uses(emit.constant(memory.rw, view.part(op, at)))
    return memory.define(op, replace(view, parts=(0,)))


@_PATTERNS("memref.dim")
def _dim(memory: _Memory, op: Operation) -> Value:
    rw, view, dim = memory.rw, memory.view(op, op.operands[0]), op.operands[1]
    size, known = emit.constant(rw, 0), known_integer(dim)
    for at in range(view.rank):
        if known in (None, at):
            size = emit.select(
                rw, emit.compare(rw, "eq", dim, at), emit.constant(rw, view.part(op, 1 + at)), size
            )
    return size


@_PATTERNS("memref.rank")
def _rank(memory: _Memory, op: Operation) -> Value:
    return emit.constant(memory.rw, memory.view(op, op.operands[0]).rank)


@_PATTERNS("memref.extract_aligned_pointer_as_index", "mlirun.address_of")
def _address(memory: _Memory, op: Operation) -> Value:
    rw, view = memory.rw, memory.view(op, op.operands[0])
    if isinstance(view.storage, Pointer):
        start = rw("spirv.ConvertPtrToU", view.storage.start(), to=t.index)
        return emit.arith(rw, "addi", start, view.base)
    if not isinstance(view.storage, Addresses):
        raise op.error(f"asks for an address, but {view.storage.space} memory has none in Vulkan")
    return emit.constant(rw, view.base)


@_PATTERNS("memref.load", "vector.load")
def _load(memory: _Memory, op: Operation) -> Value:
    if AS_WORDS in op.attrs:
        return wide_accesses.load(memory.rw, op, memory.view(op, op.operand("memref")))
    return assemble(memory.rw, [place.load() for place in memory.places(op)], op.result.type)


@_PATTERNS("memref.store", "vector.store")
def _store(memory: _Memory, op: Operation) -> None:
    if AS_WORDS in op.attrs:
        wide_accesses.store(memory.rw, op, memory.view(op, op.operand("memref")))
        return
    for place, value in zip(memory.places(op), elements(memory.rw, op.operands[0]), strict=True):
        place.store(value)


@_PATTERNS(LOAD, STORE)
def _matrix_access(memory: _Memory, op: Operation) -> Value | None:
    return matrices.access(memory.rw, op, memory.view(op, op.operand("memref")))


@_PATTERNS("memref.atomic_rmw")
def _atomic(memory: _Memory, op: Operation) -> Value:
    return memory.places(op)[0].modify(op["kind"], op.operands[0])


@_PATTERNS("mlirun.compare_and_swap")
def _compare_and_swap(memory: _Memory, op: Operation) -> list[Value]:
    if not t.is_number(op.result.type):
        raise op.error(f"cannot update {op.result.type} atomically")
    return memory.places(op)[0].compare_and_swap(op.operand("expected"), op.operand("value"))
