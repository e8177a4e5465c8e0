"""Taking kernels that are already lowered or compiled into the pipeline of `mlirun run`."""

from __future__ import annotations

from mlirun import targets
from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.kernels import selected_object
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, StringAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, types_of
from mlirun.ir.symbols import Symbols, name_of
from mlirun.passes.manager.base import Context, Pass

# How a launch passes memrefs, if not as descriptors.
CONVENTION = "mlirun.convention"
BARE, WITH_SIZES = StringAttr("bare"), StringAttr("bare with sizes")

_DEVICES_BY_DIALECT = {"nvvm": "cuda", "rocdl": "rocm"}


def spirv_in(op: Operation) -> Operation | None:
    members = op.body.ops() if op.name == "gpu.module" else []
    return next((each for each in members if each.name == "spirv.module"), None)


def bound_device(op: Operation) -> str | None:
    """The only kind of device on which a module or binary of kernels can run, if there is one."""
    if op.name == "gpu.binary":
        return targets.device_for(selected_object(op))
    if inner := spirv_in(op):
        return "opencl" if inner["memory_model"] == "OpenCL" else "vulkan"
    for function in op.body.ops() if op.name == "gpu.module" else ():
        for dialect, kind in _DEVICES_BY_DIALECT.items():
            if f"{dialect}.kernel" in function.attrs:
                return kind
    return None


class AdoptLoweredKernels(Pass):
    """Work out which convention each lowered kernel follows."""

    name = "mlirun-adopt-lowered-kernels"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        symbols = Symbols()
        for call in op.find("gpu.launch_func"):
            kernel = launch.launched(call, symbols)
            if kernel is None:
                _follow_binary(call, symbols.resolve(call, call["kernel"][0], "gpu.binary"))
            elif kernel.name == "llvm.func":
                _follow_count(call, len(kernel["function_type"].inputs))
            elif types_of(call.group("args")) != kernel["function_type"].inputs:
                _follow_launch(call, kernel)


def _slot_counts(types: tuple[Type, ...]) -> tuple[int, int]:
    """How many parameters the descriptor convention and the bare one make of these."""
    return sum(3 + 2 * x.rank if isinstance(x, t.MemRefType) else 1 for x in types), len(types)


def _follow_count(call: Operation, count: int) -> None:
    full, bare = _slot_counts(types_of(call.group("args")))
    if count == bare != full:
        call.attrs[CONVENTION] = BARE
    elif count != full:
        raise call.error(f"has arguments that do not make the {count} parameters of its kernel")


def _follow_binary(call: Operation, binary: Operation) -> None:
    from mlirun.targets.parameters import parameter_count

    chosen = selected_object(binary)
    if not any(isinstance(value.type, t.MemRefType) for value in call.group("args")):
        return
    count = parameter_count(chosen, call["kernel"][1])
    if count is not None:
        _follow_count(call, count)
    elif targets.device_for(chosen) == "vulkan":
        call.attrs[CONVENTION] = WITH_SIZES


def _follow_launch(call: Operation, kernel: Operation) -> None:
    """Here the launch is lowered, and its kernel is not."""
    full, bare = _slot_counts(kernel["function_type"].inputs)
    if len(call.group("args")) == bare != full:
        kernel.attrs["llvm.bareptr"] = UNIT
    elif len(call.group("args")) != full:
        raise call.error(f"is lowered in a way that '@{name_of(kernel)}' cannot be made to follow")
