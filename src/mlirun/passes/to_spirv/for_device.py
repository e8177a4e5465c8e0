"""The passes that `mlirun run` uses to compile any kernel for a known Vulkan or OpenCL device."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

from mlirun.dialects.spirv.attributes import TargetEnv, Vce
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.passes.kernels.globals import pass_globals
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_spirv.abi import lower_abi
from mlirun.passes.to_spirv.lower import convert_module
from mlirun.passes.to_spirv.memref_groups import is_shared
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
        keep_only_signatures(op)
        if env.is_general_shader:
            _keep_special_floats(module, env)


def _keep_special_floats(module: Operation, env: Environment) -> None:
    widths = (32, 64) if env.has("Float64") else (32,)
    # Some devices have one setting for the subnormal numbers of f16 and f64.
    modes = {"SignedZeroInfNanPreserve": widths, "DenormPreserve": (16, *widths)}
    for point, mode in product(module.find("spirv.EntryPoint"), filter(env.has, modes)):
        for width in modes[mode]:
            Builder.after(point).op(
                "spirv.ExecutionMode", fn=point["fn"], execution_mode=mode, values=(width,)
            )


class GlobalsToArguments(Pass):
    """Move the global buffers of GPU modules to the host, which passes them to each launch."""

    name = "mlirun-globals-to-arguments"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        host = SymbolTable(op)

        def on_host(definition: Operation) -> Operation | None:
            if is_shared(definition["type"]):
                return None
            name = host.fresh_name(f"__device_{name_of(definition)}")
            return host.record(_host_copy(op, definition, name))

        pass_globals(op, on_host)


def _host_copy(host: Operation, definition: Operation, name: str) -> Operation:
    type, copy = definition["type"], definition.clone({})
    copy.props |= {
        "sym_name": name,
        "sym_visibility": "private",
        "type": t.MemRefType(type.shape, type.element, type.layout),
        "initial_value": definition["initial_value"] or UNIT,
    }
    return host.body.insert(copy, host.body.first)
