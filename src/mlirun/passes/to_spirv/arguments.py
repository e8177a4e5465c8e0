"""The three ways in which a kernel receives its arguments; see `docs/internals/spirv.md`."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from itertools import count

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.dialects.gpu.kernels import parameters_of
from mlirun.dialects.spirv.types import ArrayType, Member, PointerType, StructType
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import name_of
from mlirun.passes.to_spirv.access import from_unit, reinterpret
from mlirun.passes.to_spirv.memref_groups import Group, is_memref, is_shared
from mlirun.passes.to_spirv.rewriter import KernelRewriter
from mlirun.passes.to_spirv.scalarize import assemble
from mlirun.passes.to_spirv.storage import (
    Addresses,
    Array,
    Pointer,
    View,
    cell_of,
    extent,
    size_of,
    static_parts,
    unit_for,
)
from mlirun.targets.spirv.interface import ARGUMENTS_OFFSET, Field, Layout


class Arguments:
    """Replaces scalar arguments, and gives a view for each memref. It builds at the entry."""

    def __init__(self, rw: KernelRewriter, groups: list[Group]) -> None:
        self.rw = rw
        self.kernel: Operation = rw.root
        self.originals = parameters_of(self.kernel)
        self.groups = {root: group for group in groups for root in group.roots}
        self.parameters: list[Value] = []  # Those of the `spirv.func`.
        self.views: dict[Value, View] = {}

    def receive(self) -> None:
        for argument in self.originals:
            type = argument.type
            if isinstance(type, t.MemRefType):
                size_of(self.kernel, self.rw.env, type.element)
                if is_shared(type):
                    raise self.kernel.error(f"takes {type}, but a launch cannot pass shared memory")
                if any(root not in self.originals for root in self.groups[argument].roots):
                    raise self.kernel.error(
                        "chooses at run time between an argument and a buffer of its own,"
                        " which SPIR-V cannot express"
                    )
            elif not t.is_number(t.scalar_of(type)) or t.bit_width(type) > 64:
                raise self.kernel.error(f"takes {type}, which SPIR-V kernels do not support")
        target = self.rw.env
        if target.is_general_shader:
            self._from_push_constants()
        else:
            for argument in self.originals:
                (self._from_parameters if target.is_kernel else self._from_binding)(argument)

    def _parameter(self, type: Type) -> Value:
        self.parameters.append(Value(type, block=self.kernel.body))
        return self.parameters[-1]

    def _scalar_parameter(self, argument: Value, cell: Type) -> None:
        if isinstance(argument.type, t.VectorType):
            raise self.kernel.error(f"takes {argument.type}, which needs `mlirun run`")
        argument.replace_uses(from_unit(self.rw, self._parameter(cell), argument.type))

    def _from_binding(self, argument: Value) -> None:
        rw, kernel, type = self.rw, self.kernel, argument.type
        if not isinstance(type, t.MemRefType):
            cell = t.i32 if type is t.index else cell_of(rw.env, type)
            self._scalar_parameter(argument, cell if t.bit_width(cell) >= 32 else t.i32)
            return
        group = self.groups[argument]
        if group.roots[1:]:
            raise kernel.error(
                "chooses between buffers at run time, which upstream's SPIR-V convention cannot"
                " express; `mlirun run` can"
            )
        unit = unit_for(rw.env, "StorageBuffer", group, t.scalar_of(type.element))
        size, stride = extent(kernel, rw.env, type), t.byte_size(unit)
        array = ArrayType(unit, size and -(-size // stride), stride)
        buffer = self._parameter(PointerType(StructType((Member(array, 0),)), "StorageBuffer"))
        storage = Array(rw, "StorageBuffer", unit, lambda: [buffer, rw.literal(0, t.i32)])
        self.views[argument] = View(storage, type.element, 0, static_parts(kernel, type))

    def _from_parameters(self, argument: Value) -> None:
        rw, type = self.rw, argument.type
        if isinstance(type, t.VectorType) and rw.env.device:
            self._vector_parameter(argument, type)
            return
        if not isinstance(type, t.MemRefType):
            cell = rw.env.index if type is t.index else cell_of(rw.env, type)
            self._scalar_parameter(argument, cell)
            return
        pointee = cell_of(rw.env, t.scalar_of(type.element))
        parts: list[Size | None] = list(static_parts(self.kernel, type))
        if rw.env.device:
            self._parameter(t.i64)  # The allocated pointer.
        elif size := extent(self.kernel, rw.env, type):
            pointee = ArrayType(pointee, size // t.byte_size(pointee))
        pointer = self._parameter(PointerType(pointee, "CrossWorkgroup"))
        for at in range(len(parts)) if rw.env.device else ():
            passed = emit.resize(rw, self._parameter(t.i64), t.index)
            parts[at] = passed if parts[at] is None else parts[at]
        if self.groups[argument].roots[1:]:
            address = rw("spirv.ConvertPtrToU", pointer, to=t.index)
            view = View(Addresses(rw, "CrossWorkgroup"), type.element, address, tuple(parts))
        else:
            view = View(
                Pointer(rw, "CrossWorkgroup", lambda: pointer), type.element, 0, tuple(parts)
            )
        self.views[argument] = view

    def _vector_parameter(self, argument: Value, type: t.VectorType) -> None:
        rw, size = self.rw, size_of(self.kernel, self.rw.env, type)
        cell = cell_of(rw.env, type.element)
        length = size // t.byte_size(cell)
        if length > 16:
            raise self.kernel.error(f"takes {type}, but OpenCL passes at most 16 elements")
        whole = self._parameter(t.VectorType((length,), cell) if length > 1 else cell)
        lanes = [
            rw("spirv.CompositeExtract", whole, indices=(at,)) if length > 1 else whole
            for at in range(type.count)
        ]
        argument.replace_uses(assemble(rw, [from_unit(rw, x, type.element) for x in lanes], type))

    # The general layout

    def _needed_slots(self) -> tuple[list[tuple[Value, int, int, int]], int]:
        """Each slot that is read, as argument, part, slot and width; and how many there are."""
        needed, slots = [], count()
        for argument in self.originals:
            type = argument.type
            if isinstance(type, t.MemRefType):
                known = (0, None, *static_parts(self.kernel, type))
                own = [(at, next(slots), 8) for at in range(len(known))]
                own = [each for each in own if known[each[0]] is None]
            else:
                own = [(0, next(slots), size_of(self.kernel, self.rw.env, type))]
            needed += [(argument, *each) for each in own if argument.users]
        return needed, next(slots)

    def _from_push_constants(self) -> None:
        rw, (needed, slots) = self.rw, self._needed_slots()
        assert rw.env.device is not None
        needed.sort(
            key=lambda each: each[3] < 8
        )  # The wide ones first, so that none needs padding.
        sizes = [max(width, 4) for *_, width in needed]
        is_buffered = ARGUMENTS_OFFSET + sum(sizes) > rw.env.device.most_push_constant_bytes
        start = 0 if is_buffered else ARGUMENTS_OFFSET
        fields = tuple(
            Field(slot, start + sum(sizes[:at]), width)
            for at, (*_, slot, width) in enumerate(needed)
        )
        pushed = [Field(0, ARGUMENTS_OFFSET, 8)] if is_buffered else fields
        layout = Layout(slots, fields, is_buffered, rw.env.lanes, rw.env.cuts_loops)
        read = self._push_constants(layout, list(_words(pushed)))
        rw.launch_header = [read(at, t.i32) for at in range(0, ARGUMENTS_OFFSET, 4)]
        memory = Addresses(rw, "PhysicalStorageBuffer")
        if is_buffered:
            address = emit.resize(rw, read(ARGUMENTS_OFFSET, t.i64), t.index)

            def read(offset: int, type: Type) -> Value:
                return rw.load(memory.pointer(emit.add(rw, address, offset), 0, type))

        passed: dict[tuple[Value, int], Value] = {}
        for (argument, part, *_), field in zip(needed, fields, strict=True):
            words = [read(member.offset or 0, member.type) for member in _words([field])]
            if is_memref(argument):
                passed[argument, part] = emit.resize(rw, words[0], t.index)
            else:
                argument.replace_uses(_unpack(rw, words, argument.type))
        for argument in filter(is_memref, self.originals):
            type = t.as_memref(argument.type)
            known = enumerate(static_parts(self.kernel, type), 2)
            parts = tuple(passed.get((argument, at), part) for at, part in known)
            self.views[argument] = View(memory, type.element, passed.get((argument, 1), 0), parts)

    def _push_constants(
        self, layout: Layout, members: list[Member]
    ) -> Callable[[int, Type], Value]:
        rw = self.rw
        members = [*(Member(t.i32, at) for at in range(0, ARGUMENTS_OFFSET, 4)), *members]
        type = PointerType(StructType(tuple(members)), "PushConstant")
        block = rw.variable(layout.name(name_of(self.kernel)), type)

        def read(offset: int, type: Type) -> Value:
            position = rw.literal(members.index(Member(type, offset)), t.i32)
            return rw.load(rw.member(block, [position], type))

        return read


def _words(fields: list[Field] | tuple[Field, ...]) -> Iterator[Member]:
    for _, offset, width in fields:
        for at in range(offset, offset + width, 8):
            yield Member(t.i64 if width >= 8 else t.i32, at)


def _unpack(rw: KernelRewriter, words: list[Value], type: Type) -> Value:
    scalar, word_width = t.scalar_of(type), t.bit_width(words[0].type)
    scalars = []
    for lane in range(t.lane_count(type)):
        word, shift = divmod(lane * t.bit_width(scalar), word_width)
        scalars.append(reinterpret(rw, emit.arith(rw, "shrui", words[word], shift), scalar))
    return assemble(rw, scalars, type)
