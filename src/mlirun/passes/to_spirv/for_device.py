"""The passes that `mlirun run` uses to compile any kernel for a known Vulkan or OpenCL device."""

from __future__ import annotations

from dataclasses import dataclass

from mlirun.builders.launches import add_parameter
from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.dialects.spirv.attributes import TargetEnv, Vce
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import Symbols, name_of
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_spirv.abi import lower_abi
from mlirun.passes.to_spirv.aliasing import is_shared
from mlirun.passes.to_spirv.lower import convert_module
from mlirun.passes.to_spirv.matrices import use_vulkan_memory_model
from mlirun.passes.to_spirv.passes import keep_only_signatures
from mlirun.passes.to_spirv.rewriter import Environment

# Each is used only with a capability that the device has, and only below the version that has it.
_VULKAN_EXTENSIONS = (
    "SPV_EXT_shader_atomic_float_add",
    "SPV_KHR_16bit_storage",
    "SPV_KHR_8bit_storage",
    "SPV_KHR_cooperative_matrix",
    "SPV_KHR_float_controls",
    "SPV_KHR_physical_storage_buffer",
)


@dataclass(frozen=True)
class KernelsToSpirv(Pass):
    """Convert a module's kernels, with their arguments in the general layout."""

    name = "mlirun-kernels-to-spirv"
    anchor = "gpu.module"

    simplify: bool = True

    def run(self, op: Operation, context: Context) -> None:
        env = Environment.of(context.target)
        extensions = () if env.is_kernel else _VULKAN_EXTENSIONS
        vce = Vce(context.target.spirv_version, tuple(sorted(env.capabilities)), extensions)
        op.props["targets"] = (TargetEnv(vce, api="OpenCL" if env.is_kernel else "Vulkan"),)
        op.props["offloadingHandler"] = None
        for given in op.find("spirv.module"):
            raise given.error("has its own argument convention, so it needs `mlirun-runner`")
        if env.is_general_shader:
            for capability in ("PhysicalStorageBufferAddresses", "Int64"):
                env.require(op, capability, "passing memrefs by address")
        module = convert_module(op, env, Builder.at_start(op.body, op.loc), self.simplify)
        lower_abi(module)
        if any("CooperativeMatrix" in each.name for each in module.walk()):
            use_vulkan_memory_model(module)
        keep_only_signatures(op)
        if env.is_general_shader and env.has("SignedZeroInfNanPreserve"):
            for point in module.find("spirv.EntryPoint"):
                for width in (32, 64) if env.has("Float64") else (32,):
                    Builder.after(point).op(
                        "spirv.ExecutionMode",
                        fn=point["fn"],
                        execution_mode="SignedZeroInfNanPreserve",
                        values=(width,),
                    )


@dataclass(frozen=True)
class GlobalsToArguments(Pass):
    """Move the global buffers of GPU modules to the host, which passes them to each launch."""

    name = "mlirun-globals-to-arguments"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        symbols = Symbols()
        host = symbols.table(op)
        moved: dict[Operation, Operation] = {}
        extra: dict[Operation | None, list[Operation]] = {}
        for kernel in filter(is_kernel, op.find("gpu.func")):
            arguments: dict[Operation, Value] = {}
            for use in kernel.find("memref.get_global"):
                if is_shared(use.result.type):
                    continue
                definition = symbols.resolve(use, use["name"], "memref.global")
                if definition not in moved:
                    name = host.fresh_name(f"__device_{use['name']}")
                    moved[definition] = host.record(_host_copy(op, definition, name))
                if definition not in arguments:
                    arguments[definition] = add_parameter(kernel, moved[definition]["type"])
                value = arguments[definition]
                if value.type is not use.result.type:
                    value = Builder.before(use)(
                        "memref.memory_space_cast", value, to=use.result.type
                    )
                use.replace_with([value])
            extra[kernel] = [moved[definition] for definition in arguments]
        for call in op.find("gpu.launch_func"):
            b = Builder.before(call)
            buffers = extra.get(launch.launched(call, symbols), ())
            values = [b("memref.get_global", to=x["type"], name=name_of(x)) for x in buffers]
            call.set_group("args", call.group("args") + values)
        for definition in moved:
            definition.erase()


def _host_copy(host: Operation, definition: Operation, name: str) -> Operation:
    type, copy = definition["type"], definition.clone({})
    copy.props |= {
        "sym_name": name,
        "sym_visibility": "private",
        "type": t.MemRefType(type.shape, type.element, type.layout),
        "initial_value": definition["initial_value"] or UNIT,
    }
    return host.body.insert(copy, host.body.first)
