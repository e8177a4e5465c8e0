"""The conversion under upstream's names and with upstream's argument conventions."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

from mlirun.dialects.gpu.kernels import KERNEL, is_kernel
from mlirun.dialects.mlirun import OPS, PLAN
from mlirun.dialects.spirv import attributes
from mlirun.dialects.spirv.attributes import TARGET_ENV, TargetEnv, Vce, target_env
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region
from mlirun.ir.symbols import name_of
from mlirun.passes.kernels.attach import attach_target
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.manager.options import with_underscores
from mlirun.passes.to_spirv.abi import attached_env
from mlirun.passes.to_spirv.lower import convert_module
from mlirun.passes.to_spirv.rewriter import Environment
from mlirun.support import spirv_grammar as grammar
from mlirun.support.errors import suggestion

_DEFAULT_ENV = TargetEnv(Vce((1, 0), ("Shader",)))


def _check(what: str, given: Iterable[str], known: Collection[str]) -> None:
    for name in given:
        if name not in known:
            raise ValueError(f"has an unknown {what} '{name}'{suggestion(name, known)}")


@dataclass(frozen=True)
class AttachTarget(Pass):
    """Attach a SPIR-V target to GPU modules."""

    name = "spirv-attach-target"

    module: str = ""
    ver: str = "v1.0"
    caps: tuple[str, ...] = ()
    exts: tuple[str, ...] = ()
    client_api: str = with_underscores("Unknown")
    vendor: str = "Unknown"
    device_type: str = with_underscores("Unknown")
    device_id: int = with_underscores(0)

    def __post_init__(self) -> None:
        _check("version", [self.ver], attributes.VERSIONS)
        _check("capability", self.caps, list(grammar.names("Capability")))
        _check("extension", [each for each in self.exts if not each.startswith("SPV_")], ())
        _check("client API", [self.client_api], attributes.CLIENT_APIS)
        _check("vendor", [self.vendor], attributes.VENDORS)
        _check("device type", [self.device_type], attributes.DEVICE_TYPES)

    def run(self, op: Operation, context: Context) -> None:
        device = [
            self.vendor,
            self.device_type,
            "Unknown" if not self.device_id else str(self.device_id),
        ]
        known = device[: [*device, "Unknown"].index("Unknown")]
        vce = Vce(attributes.VERSIONS[self.ver], self.caps, self.exts)
        env = TargetEnv(vce, api=self.client_api, device=":".join(known))
        attach_target(op, env, self.module)


def _environment(module: Operation) -> TargetEnv:
    return target_env(module) or attached_env(module) or _DEFAULT_ENV


def _convert(module: Operation, index: t.IntegerType, is_nested: bool) -> Operation:
    env = _environment(module)
    capabilities = frozenset(grammar.with_implied(env.vce.capabilities))
    target = Environment(capabilities, index, env.limits.subgroup_size)
    if index is t.i64:
        target.require(module, "Int64", "'use-64bit-index'")
    builder = Builder.at_start(module.body, module.loc) if is_nested else Builder.before(module)
    converted = convert_module(module, target, builder)
    if target_env(converted) != env:
        converted.attrs[TARGET_ENV] = env
    return converted


def _unconverted(op: Operation) -> list[Operation]:
    return [module for module in op.find("gpu.module") if not module.find("spirv.module")]


def keep_only_signatures(module: Operation) -> None:
    """Leave of each kernel only an empty function, which is enough for its launches to name."""
    for op in module.body.ops():
        if is_kernel(op) and op.name == "gpu.func":
            body = Block(op["function_type"].inputs)
            Builder(op.loc, body).op("func.return")
            Builder.before(op).op(
                "func.func",
                regions=[Region([body])],
                attrs={KERNEL: UNIT} | {x: op.attrs[x] for x in op.attrs if x in (PLAN, OPS)},
                sym_name=name_of(op),
                function_type=op["function_type"],
            )
        if op.name != "spirv.module":
            op.erase()


@dataclass(frozen=True)
class GpuToSpirv(Pass):
    """Convert GPU modules to SPIR-V modules: beside them for Shader, inside them for Kernel."""

    name = "convert-gpu-to-spirv"
    anchor = "builtin.module"

    use_64bit_index: bool = False

    def run(self, op: Operation, context: Context) -> None:
        for module in _unconverted(op):
            is_nested = "Kernel" in grammar.with_implied(_environment(module).vce.capabilities)
            _convert(module, t.i64 if self.use_64bit_index else t.i32, is_nested)
            if is_nested:
                keep_only_signatures(module)


@dataclass(frozen=True)
class TestConvertToSpirv(Pass):
    """Convert GPU modules to SPIR-V modules. Vectors are always unrolled."""

    name = "test-convert-to-spirv"

    convert_gpu_modules: bool = False
    nest_in_gpu_module: bool = False
    run_signature_conversion: bool = True
    run_vector_unrolling: bool = True

    def __post_init__(self) -> None:
        if not self.convert_gpu_modules:
            raise ValueError("converts only kernels, so it needs option 'convert-gpu-modules'")

    def run(self, op: Operation, context: Context) -> None:
        for module in _unconverted(op):
            _convert(module, t.i32, self.nest_in_gpu_module)
