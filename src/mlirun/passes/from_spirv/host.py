"""Launches as plain calls: the arguments are copied through the kernel's global variables."""

from __future__ import annotations

from collections.abc import Callable

from mlirun.builders import emit
from mlirun.dialects.gpu import launch
from mlirun.dialects.llvm.types import ArrayType, FuncType, StructType, void
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, Value
from mlirun.ir.rewrite import Patterns
from mlirun.passes.from_spirv.converter import SpirvConverter, global_name, pointee
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.cleanup import ReconcileCasts
from mlirun.passes.to_llvm import driver
from mlirun.passes.to_llvm.control import C_INTERFACE
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.descriptor import Descriptor
from mlirun.targets.llvm.layout import size_of

_LAUNCH = Patterns()


class LowerHost(Pass):
    """Convert host code to llvm, with launches as calls of the kernels in spirv.modules."""

    name = "lower-host-to-llvm"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        for each in op.find("gpu.module"):
            each.erase()
        for each in op.find("func.func"):
            each.attrs[C_INTERFACE] = UNIT
        _Host(op).run(_LAUNCH)
        for module in op.find("spirv.module"):
            _rename_entries(module)
        driver.convert(Converter(op), skip="spirv.module")
        ReconcileCasts().run(op, context)


def _entry_name(module: Operation, kernel: str) -> str:
    return f"{module['sym_name']}_{kernel}"


def _rename_entries(module: Operation) -> None:
    entries = {each["fn"] for each in module.find("spirv.EntryPoint")}
    for op in module.find("spirv.func", "spirv.EntryPoint", "spirv.ExecutionMode"):
        key = "sym_name" if op.name == "spirv.func" else "fn"
        if op[key] in entries:
            op.props[key] = _entry_name(module, op[key])


class _Host(SpirvConverter):
    def twin(self, variable: Operation) -> Value:
        """The address of the host's definition of a kernel's variable."""
        name, table = global_name(variable, variable.parent), self.table
        if table.get(name) is None:
            definition = Builder.at_start(table.module.body, self.loc).op(
                "llvm.mlir.global",
                regions=[Region()],
                sym_name=name,
                global_type=self.convert(pointee(variable["type"])),
                linkage="linkonce",
            )
            table.record(definition)
        return self.address_of(name)


@_LAUNCH("gpu.launch_func")
def _launch(rw: _Host, op: Operation) -> None:
    if op.results or op.group("after") or op.group("stream"):
        raise op.error("cannot be asynchronous in this flow")
    module = rw.symbols.resolve(op, f"__spv__{op['kernel'][0]}", "spirv.module")
    name = op["kernel"][1]
    kernel = rw.symbols.resolve(op, name, "spirv.func", within=module)
    if kernel["function_type"].inputs:
        raise op.error("needs a shader whose arguments 'spirv-lower-abi-attrs' has made variables")
    arguments, table = op.group("args"), rw.symbols.table(module)
    buffers = [each for each in arguments if isinstance(each.type, t.MemRefType)]
    if len(set(buffers)) < len(buffers):
        raise op.error("passes one buffer twice, which this flow would copy apart")
    copies = []
    for at, value in enumerate(arguments):
        variable = table.get(f"{name}_arg_{at}")
        if variable is None or variable.name != "spirv.GlobalVariable":
            raise op.error(f"finds no variable '@{name}_arg_{at}' for its argument {at}")
        copies += _send(rw, op, value, variable)
    _call_for_each_thread(rw, op, module, name)
    for host, device, size in copies:
        rw.op("llvm.intr.memcpy", host, device, size, isVolatile=False)


def _send(rw: _Host, op: Operation, value: Value, variable: Operation) -> list[list[Value]]:
    """Copy an argument in. Gives the two addresses and the size of what must be copied back."""
    type, address, room = value.type, rw.twin(variable), rw.convert(pointee(variable["type"]))
    while isinstance(room, StructType) and len(room.fields) == 1:
        room = room.fields[0]
    if type is t.index and isinstance(room, t.IntegerType):
        rw.op("llvm.store", rw.resize(rw.converted(value), room), address)
        return []
    if rw.convert(type) is room:
        rw.op("llvm.store", rw.converted(value), address)
        return []
    if isinstance(type, t.MemRefType) and type.count is not None and type.layout is None:
        element, size = rw.convert(type.element), type.count * t.byte_size(type.element)
        stored = room.element if isinstance(room, ArrayType) else room
        is_packed = stored is t.i32 and element is not t.i1 and 0 <= size_of(room) - size < 4
        if size == size_of(room) or (is_packed and size_of(element) < 4):
            copy = [Descriptor(rw, value).address(), address, rw.constant(size)]
            rw.op("llvm.intr.memcpy", address, copy[0], copy[2], isVolatile=False)
            return [copy]
    raise op.error(
        f"cannot pass {type} in this flow, which copies arguments byte for byte into"
        f" {pointee(variable['type'])}; 'mlirun run' can"
    )


def _call_for_each_thread(rw: _Host, op: Operation, module: Operation, name: str) -> None:
    """As under Vulkan, the block's size is the shader's own."""
    modes = (x for x in module.find("spirv.ExecutionMode") if x["execution_mode"] == "LocalSize")
    block = next((mode["values"] for mode in modes if mode["fn"] == name), (1, 1, 1))
    grid = [emit.resize(rw, size, t.index) for size in launch.sizes(op, "grid")]

    built_in = {x: rw.twin(x) for x in module.find("spirv.GlobalVariable") if x["built_in"]}
    entry = _entry_name(module, name)
    if rw.table.get(entry) is None:
        b, signature = Builder.at_start(rw.table.module.body, op.loc), FuncType(void, ())
        rw.table.record(
            b.op("llvm.func", regions=[Region()], sym_name=entry, function_type=signature)
        )

    def call(ids: list[Value]) -> None:
        groups, threads = ids[2::-1], ids[:2:-1]
        known = {
            "NumWorkgroups": grid,
            "WorkgroupSize": list(block),
            "WorkgroupId": groups,
            "LocalInvocationId": threads,
            "GlobalInvocationId": [
                emit.add(rw, emit.multiply(rw, group, size), thread)
                for group, size, thread in zip(groups, block, threads, strict=True)
            ],
        }
        for variable, address in built_in.items():
            if variable["built_in"] not in known:
                raise op.error(f"cannot give its kernel {variable['built_in']} in this flow")
            type = t.as_vector(rw.convert(pointee(variable["type"])))
            parts = [emit.constant(rw, each) for each in known[variable["built_in"]]]
            lanes = [emit.resize(rw, part, type.element) for part in parts]
            rw.op("llvm.store", rw("vector.from_elements", lanes, to=type), address)
        rw.op("llvm.call", (), to=(), callee=entry)

    _nest(rw, [*grid[::-1], *block[::-1]], [], call)


def _nest(
    rw: _Host, sizes: list[Value | int], ids: list[Value], body: Callable[[list[Value]], None]
) -> None:
    if not sizes:
        body(ids)
    elif sizes[0] == 1:
        _nest(rw, sizes[1:], [*ids, emit.constant(rw, 0)], body)
    else:
        emit.for_(rw, 0, sizes[0], lambda at: _nest(rw, sizes[1:], [*ids, at], body))
