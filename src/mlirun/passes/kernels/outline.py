"""Moving the body of each `gpu.launch` into a kernel of its own."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass

from mlirun.dialects.gpu import kernels, launch
from mlirun.dialects.gpu.ids import AXES
from mlirun.dialects.mlirun import OPS
from mlirun.ir.attributes import UNIT, DialectAttr, IntegerAttr, StringAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.folding import known_integer
from mlirun.ir.structure import captured
from mlirun.ir.symbols import Symbols, SymbolTable, name_of, references, scope_of, symbol_name
from mlirun.ir.types import FunctionType
from mlirun.passes.manager.base import Context, Pass

_DATA_LAYOUT = re.compile(r"\s*#dlti\.dl_spec<(.*)>\s*", re.DOTALL)
_CHEAP = ("arith.constant", "index.constant", "memref.dim", "arith.select", "arith.cmpi")


class SinkIndexComputations(Pass):
    """Recompute constants and sizes inside launches, so that they need not be passed."""

    name = "gpu-launch-sink-index-computations"

    def run(self, op: Operation, context: Context) -> None:
        for each in op.find("gpu.launch"):
            sink(each, lambda maker: maker.name in _CHEAP or maker.has("constant"))


@dataclass(frozen=True)
class OutlineKernels(Pass):
    """Turn each gpu.launch into a gpu.launch_func and a gpu.module."""

    name = "gpu-kernel-outlining"
    anchor = "builtin.module"

    data_layout_str: str = ""  # For the new modules.

    def __post_init__(self) -> None:
        if self.data_layout_str and not _DATA_LAYOUT.fullmatch(self.data_layout_str):
            raise ValueError("needs a #dlti.dl_spec<...> as its data-layout-str")

    def run(self, op: Operation, context: Context) -> None:
        outliner = Outliner()
        for each in op.find("gpu.launch"):
            module = outliner.outline(each)
            if layout := _DATA_LAYOUT.fullmatch(self.data_layout_str):
                module.attrs["dlti.dl_spec"] = DialectAttr("dlti.dl_spec", layout[1])


class Outliner:
    def __init__(self) -> None:
        self._symbols = Symbols()
        self._last_module: dict[Operation, Operation] = {}

    def outline(self, op: Operation) -> Operation:
        host = scope_of(op)
        function = next(outer for outer in [op, *op.ancestors()] if outer.parent is host)
        builder = Builder.after(self._last_module.get(function, function))
        self._last_module[function] = _outline(op, function, builder, self._symbols.table(host))
        host.attrs[launch.CONTAINER] = UNIT
        return self._last_module[function]


def sink(op: Operation, is_cheap: Callable[[Operation], bool]) -> None:
    """Copy into a launch the cheap ops that it uses, where that captures nothing new."""
    outside = captured(op)
    available = set(outside)
    builder = Builder.at_start(op.body, op.loc)
    copies: dict[Value, Value] = {}
    inside = set(op.walk()[1:])

    def can_sink(value: Value, depth: int = 4) -> bool:
        maker = value.op
        return (
            maker is not None
            and depth > 0
            and is_cheap(maker)
            and all(each in available or can_sink(each, depth - 1) for each in maker.operands)
        )

    def copy(value: Value) -> None:
        if value not in copies and value.op is not None and can_sink(value):
            for operand in value.op.operands:
                copy(operand)
            builder.insert(value.op.clone(copies))

    for value in outside:
        copy(value)
    for user in inside:
        if any(value in copies for value in user.operands):
            user.remap_operands(copies)


def _outline(op: Operation, function: Operation, at: Builder, host: SymbolTable) -> Operation:
    kernel_name = op["function"] or f"{symbol_name(function) or 'module'}_kernel"
    module_name = host.fresh_name(op["module"] or kernel_name)
    at.loc = op.loc
    module = host.record(at.op("gpu.module", regions=[Region([Block()])], sym_name=module_name))
    arguments = captured(op)
    kernel = _kernel(Builder(op.loc, module.body), op, kernel_name, arguments)
    _copy_referenced(kernel, module, host)
    call = Builder.before(op).op(
        "gpu.launch_func",
        op.group("after"),
        *launch.size_groups(op),
        op.optional("shared"),
        arguments,
        to=types_of(op.results),
        kernel=(module_name, name_of(kernel)),
    )
    op.replace_with(call.results)
    return module


def _kernel(builder: Builder, op: Operation, name: str, arguments: list[Value]) -> Operation:
    inside = op.walk()[1:]
    entry, queries = op.body, launch.query_count(op)
    workgroup, _ = kernels.attributions(op, queries)
    start = Builder.at_start(entry, op.loc)
    for position, value in enumerate(entry.args[:queries]):
        if value.users:
            query = launch.BODY_QUERIES[position // 3]
            value.replace_uses(start(f"gpu.{query}", dimension=AXES[position % 3]))
    parameters = {value: Value(value.type, block=entry) for value in arguments}
    entry.args[:queries] = parameters.values()
    for each in inside:
        if each.name == "gpu.terminator":
            Builder.before(each).op("gpu.return")
            each.erase()
        elif any(value in parameters for value in each.operands):
            each.remap_operands(parameters)
    kernel = builder.op(
        "gpu.func",
        regions=[Region(op.regions[0].take_blocks())],
        attrs={
            "sym_name": StringAttr(name),
            kernels.KERNEL: UNIT,
            kernels.WORKGROUP_COUNT: IntegerAttr(len(workgroup)),
            **(op.attrs if OPS in op.attrs else {}),
        },
        function_type=FunctionType(types_of(arguments), ()),
    )
    for level in ("block", "grid", "cluster"):
        size = tuple(known_integer(value) for value in launch.sizes(op, level))
        if size and all(each is not None and 0 <= each < 2**31 for each in size):
            kernel.props[f"known_{level}_size"] = size
    return kernel


def _copy_referenced(kernel: Operation, module: Operation, host: SymbolTable) -> None:
    """Give the kernel's module its own copy of each function and global that the kernel needs."""
    seen: set[str] = set()
    pending = [kernel]
    while pending:
        for name in list(references(pending.pop())):
            original = host.get(name)
            if original is not None and original is not module and name not in seen:
                seen.add(name)
                pending.append(module.body.insert(original.clone({})))
    while name_of(kernel) in seen:
        kernel.attrs["sym_name"] = StringAttr(name_of(kernel) + "_")
