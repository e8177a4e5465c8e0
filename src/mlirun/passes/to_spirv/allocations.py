"""Storage for the buffers that a kernel makes itself: shared, private and constant ones."""

from __future__ import annotations

from mlirun.dialects.spirv.attributes import ARRAY_LENGTH
from mlirun.dialects.spirv.types import ArrayType, PointerType
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, SymbolRefAttr, number
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import known_integer
from mlirun.ir.symbols import name_of
from mlirun.passes.to_spirv.memref_groups import Group, is_shared, root_key
from mlirun.passes.to_spirv.rewriter import KernelRewriter
from mlirun.passes.to_spirv.shared_arrays import SharedArray
from mlirun.passes.to_spirv.storage import (
    Array,
    Pointer,
    Storage,
    View,
    extent,
    static_parts,
    unit_for,
    words_of,
)
from mlirun.targets.spirv.interface import SHARED_WORDS_ID

_SHARED_WORDS = "__shared_words__"
_MOST_PRIVATE_BYTES = 512 << 10  # No driver states its own limit, and they crash past it.
_DYNAMIC = "gpu.dynamic_shared_memory"


def spec_constant(rw: KernelRewriter, name: str, id: int) -> str:
    attrs = {"spec_id": number(id, t.i64)}
    rw.declare("spirv.SpecConstant", name, dict(attrs), default_value=number(1, t.i32))
    return name


class Allocator:
    def __init__(self, rw: KernelRewriter) -> None:
        self.rw = rw
        self.shared_bytes = 0
        self.local_parameter: Value | None = None  # Dynamic shared memory in the Kernel flavour.

    def allocate(self, group: Group) -> dict[Value, View]:
        """A view for each root of a group that holds no kernel argument."""
        rw, first = self.rw, group.roots[0]
        op = first.op or rw.root
        rw.loc = op.loc
        if len({(is_shared(root.type), bool(root.made_by(_DYNAMIC))) for root in group.roots}) > 1:
            raise op.error("makes a buffer that is chosen at run time against one of another kind")
        if first.made_by(_DYNAMIC):
            return dict.fromkeys(group.roots, self._dynamic(op, group))
        types = {root: self._static_type(root, group) for root in group.roots}
        bases: dict[object, int] = {}
        size = 0
        for root, type in types.items():
            if root_key(root) not in bases:
                bases[root_key(root)] = size = -(-size // 16) * 16
                size += extent(op, rw.env, type) or 0
        space = "Workgroup" if is_shared(first.type) else "Function"
        unit = unit_for(rw.env, space, group, t.i32)
        if space == "Workgroup" and group.widest:
            unit = words_of(group.widest)
            size += -size % group.widest
        array = ArrayType(unit, -(-size // t.byte_size(unit)))
        if space == "Workgroup":
            self._count_shared(op, size)
            name = rw.globals.fresh_name("__workgroup_mem__")
            with rw.at_entry():
                variable = rw.variable(name, PointerType(array, space))
        elif size > _MOST_PRIVATE_BYTES:
            limit = f"the limit is {_MOST_PRIVATE_BYTES:,}"
            raise op.error(f"needs {size:,} bytes for each thread, but {limit}")
        else:
            variable = self._private(group, bases, array)
        storage = self._storage(space, unit, variable)
        return {
            root: View(storage, type.element, bases[root_key(root)], static_parts(op, type))
            for root, type in types.items()
        }

    def _storage(self, space: str, unit: Type, variable: Value) -> Storage:
        if self.rw.env.is_kernel:
            return Pointer(self.rw, space, lambda: variable)
        if space == "Workgroup" and self.rw.env.is_general_shader:
            return SharedArray(self.rw, space, unit, lambda: [variable])
        return Array(self.rw, space, unit, lambda: [variable])

    def _static_type(self, root: Value, group: Group) -> t.MemRefType:
        type, op = t.as_memref(root.type), root.op or self.rw.root
        if op.name in ("memref.alloc", "memref.alloca"):
            sizes = map(known_integer, op.group("dynamicSizes"))
            shape = tuple(next(sizes) if size is None else size for size in type.shape)
            type = t.MemRefType(shape, type.element, type.layout, type.space)
            loops = [outer for outer in op.ancestors() if outer.has("loop")]
            if any(result in group.members for loop in loops for result in loop.results):
                raise op.error(
                    "makes a buffer that outlives its iteration, but kernels have no heap"
                )
        if extent(op, self.rw.env, type) is None:
            raise op.error(f"needs constant sizes for {type}: SPIR-V kernels have no heap or stack")
        return type

    def _count_shared(self, op: Operation, size: int) -> None:
        self.shared_bytes += size
        device = self.rw.env.device
        if device and self.shared_bytes > device.most_shared_bytes:
            raise op.error(
                f"brings '@{name_of(self.rw.root)}' to {self.shared_bytes} bytes of workgroup"
                f" memory, but this device has {device.most_shared_bytes}"
            )

    def _private(self, group: Group, bases: dict[object, int], array: ArrayType) -> Value:
        rw = self.rw
        data = bytearray((array.count or 0) * t.byte_size(array.element))
        tables = [root.op for root in group.roots if root.op and root.made_by("memref.get_global")]
        for op in tables:
            definition = rw.symbols.resolve(op, op["name"], "memref.global")
            value = definition["initial_value"]
            if not definition["constant"] or not isinstance(value, DenseAttr):
                raise op.error(
                    "needs a constant or workgroup global under upstream's SPIR-V convention;"
                    " `mlirun run` takes any"
                )
            size = (extent(op, rw.env, definition["type"]) or 0) // max(value.count, 1)
            cells = b"".join((x % 256**size).to_bytes(size, "little") for x in value.patterns())
            data[bases[op["name"]] : bases[op["name"]] + len(cells)] = cells
        with rw.at_entry():
            initial = None
            if tables:
                contents = DenseAttr.of_bytes(
                    t.TensorType((array.count,), array.element), bytes(data)
                )
                initial = rw("spirv.Constant", to=array, value=contents)
            type = PointerType(array, "Function")
            return rw("spirv.Variable", initial, to=type, storage_class="Function")

    def _dynamic(self, op: Operation, group: Group) -> View:
        rw = self.rw
        if rw.env.device is None:
            raise op.error("is not part of upstream's SPIR-V convention; `mlirun run` supports it")
        if rw.env.is_kernel:
            variable = self.local_parameter = Value(
                PointerType(t.i64, "Workgroup"), block=rw.root.body
            )
            return View(self._storage("Workgroup", t.i64, variable), t.i8, 0, (0, 0, 1))
        # Its length counts words, whatever the kernel keeps in it.
        unit = t.f32 if unit_for(rw.env, "Workgroup", group, t.i32) is t.f32 else t.i32
        length = SymbolRefAttr((spec_constant(rw, _SHARED_WORDS, SHARED_WORDS_ID),))
        with rw.at_entry():
            variable = rw.variable(
                rw.globals.fresh_name("__dynamic_workgroup_mem__"),
                PointerType(ArrayType(unit, 1), "Workgroup"),
                attrs={ARRAY_LENGTH: length},
            )
        # As on the other devices, the size of the memref itself is zero.
        return View(self._storage("Workgroup", unit, variable), t.i8, 0, (0, 0, 1))
