"""What the conversion may use, and the rewriter that all its patterns receive."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from mlirun.builders.formula import Term
from mlirun.dialects.spirv.types import PointerType, as_pointer
from mlirun.ir import types as t
from mlirun.ir.attributes import number
from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import SymbolTable
from mlirun.passes.expand.gpu import SubgroupRewriter
from mlirun.support import spirv_grammar as grammar
from mlirun.support.errors import Error
from mlirun.targets.target import Quirk, Target

_SUBGROUP_CAPABILITIES = {"GroupNonUniformBallot", "GroupNonUniformShuffle"}
_OPENCL_CAPABILITIES = ("Kernel", "Addresses", "Int8", "Int16", "Int64", "Vector16")


@dataclass(frozen=True)
class Environment:
    capabilities: frozenset[str]  # With all that they imply.
    index: t.IntegerType
    lanes: int
    # The device, if the arguments are in the general layout rather than upstream's.
    device: Target | None = None

    @staticmethod
    def of(target: Target) -> Environment:
        if target.kind not in ("vulkan", "opencl"):
            raise Error(f"SPIR-V needs the target vulkan or opencl, not {target.kind}")
        given = _OPENCL_CAPABILITIES if target.kind == "opencl" else ("Shader",)
        capabilities = frozenset(grammar.with_implied((*given, *target.capabilities)))
        has_subgroups = capabilities >= _SUBGROUP_CAPABILITIES and target.subgroup_size <= 64
        return Environment(
            capabilities, t.i64, target.subgroup_size if has_subgroups else 1, target
        )

    @property
    def is_kernel(self) -> bool:
        return "Kernel" in self.capabilities

    @property
    def is_general_shader(self) -> bool:
        return self.device is not None and not self.is_kernel

    @property
    def cuts_loops(self) -> bool:
        return self.device is not None and self.device.most_iterations is not None

    def has(self, capability: str) -> bool:
        return capability in self.capabilities

    def has_quirk(self, quirk: Quirk) -> bool:
        return self.device is not None and quirk in self.device.quirks

    def require(self, op: Operation, capability: str, use: str) -> None:
        if not self.has(capability):
            lacking = "this device" if self.device else "its target environment"
            raise op.error(f"needs capability {capability} for {use}, which {lacking} lacks")


class KernelRewriter(SubgroupRewriter):
    """Rewrites one kernel, and adds the globals that it needs to the `spirv.module`."""

    def __init__(self, kernel: Operation, env: Environment, globals: SymbolTable) -> None:
        super().__init__(kernel, env.lanes)
        self.env = env
        self.globals = globals
        self.launch_header: list[Value] = []  # In the general layout: base block, then grid size.
        self._at_entry: dict[Hashable, Value] = {}

    def disguised(self, x: Term) -> Term:
        """An integer that no driver can see through. The top bit of the grid's width is 0."""
        return x ^ (x.new(self.launch_header[3]) >> 31).resized(x.type)

    @contextmanager
    def at_entry(self) -> Iterator[None]:
        """Build at the start of the kernel. Such code must not use any earlier value."""
        with self.at(self.root.body, self.root.body.first):
            yield

    def once(self, key: Hashable, make: Callable[[], Value]) -> Value:
        """A value that is made once, at the start of the kernel."""
        known = self._at_entry.get(key)
        if known is None or known.home is None:
            with self.at_entry():
                known = self._at_entry[key] = make()
        return known

    def literal(self, value: float, type: Type) -> Value:
        return self("spirv.Constant", to=type, value=number(value, type))

    def declare(
        self, kind: str, name: str, attrs: dict[str, Attribute] | None = None, **props: Any
    ) -> Operation:
        """The module's symbol of this name, which is made if there is none."""
        if found := self.globals.get(name):
            return found
        body = self.globals.module.body
        first_function = next((op for op in body.ops() if op.name == "spirv.func"), None)
        builder = Builder(self.loc, body, first_function)
        return self.globals.record(builder.op(kind, sym_name=name, attrs=attrs, **props))

    def variable(self, name: str, type: PointerType, **options: Any) -> Value:
        self.declare("spirv.GlobalVariable", name, type=type, **options)
        return self("spirv.mlir.addressof", to=type, variable=name)

    def member(self, pointer: Value, indices: list[Value], type: Type) -> Value:
        storage = as_pointer(pointer.type).storage
        return self("spirv.AccessChain", pointer, indices, to=PointerType(type, storage))

    def load(self, pointer: Value) -> Value:
        return self("spirv.Load", pointer, **_alignment(pointer))

    def store(self, pointer: Value, value: Value) -> None:
        self.op("spirv.Store", pointer, value, **_alignment(pointer))


def _alignment(pointer: Value) -> dict[str, Any]:
    type = as_pointer(pointer.type)
    if type.storage != "PhysicalStorageBuffer":
        return {}
    return {"memory_access": "Aligned", "alignment": t.byte_size(type.pointee)}
