"""The passes that finish a `spirv.module`: its entry points, and what it requires."""

from __future__ import annotations

from mlirun.dialects.spirv.attributes import (
    ENTRY_POINT_ABI,
    INTERFACE_VAR_ABI,
    EntryPointAbi,
    InterfaceVarAbi,
    TargetEnv,
    target_env,
)
from mlirun.dialects.spirv.types import Member, PointerType, StructType
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, DictAttr, number
from mlirun.ir.base import Attribute
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import SymbolTable
from mlirun.passes.manager.base import Context, Pass
from mlirun.syntax.functions import has_body
from mlirun.targets.spirv.module import deduce_vce


def attached_env(module: Operation) -> TargetEnv | None:
    """The first SPIR-V target of a `gpu.module`."""
    return next((each for each in module["targets"] or () if isinstance(each, TargetEnv)), None)


class LowerAbiAttributes(Pass):
    """Turn the arguments of entry functions into buffer variables, and declare the entry points."""

    name = "spirv-lower-abi-attrs"
    anchor = "spirv.module"

    def run(self, op: Operation, context: Context) -> None:
        lower_abi(op)


class UpdateVce(Pass):
    """Deduce the version, capabilities and extensions that a module requires."""

    name = "spirv-update-vce"
    anchor = "spirv.module"

    def run(self, op: Operation, context: Context) -> None:
        holder = op.enclosing("gpu.module")
        env = target_env(op) or (attached_env(holder) if holder else None)
        if env is None:
            raise op.error("needs a 'spirv.target_env' attribute on it or around it")
        op.props["vce_triple"] = deduce_vce(op, env.vce)


def lower_abi(module: Operation) -> None:
    table, is_kernel = SymbolTable(module), module["memory_model"] == "OpenCL"
    for function in module.find("spirv.func"):
        abi = function.attrs.pop(ENTRY_POINT_ABI, None)
        if not isinstance(abi, EntryPointAbi):
            continue
        if not has_body(function):
            raise function.error("is an entry point, so it needs a body")
        if not is_kernel:
            _bind_arguments(function, table)
        b, name = Builder(function.loc, module.body), function["sym_name"]
        used = function.find("spirv.mlir.addressof")
        shown = [x["variable"] for x in used if _storage(x.result) in ("Input", "Output")]
        model = "Kernel" if is_kernel else "GLCompute"
        b.op(
            "spirv.EntryPoint",
            execution_model=model,
            fn=name,
            interface=tuple(dict.fromkeys(shown)),
        )
        modes = {
            "LocalSize": abi.workgroup_size,
            "SubgroupSize": (abi.subgroup_size,) if is_kernel and abi.subgroup_size else None,
            "SignedZeroInfNanPreserve": (abi.target_width,) if abi.target_width else None,
            "ContractionOff": () if is_kernel else None,
        }
        for mode, values in modes.items():
            if values is not None:
                b.op("spirv.ExecutionMode", fn=name, execution_mode=mode, values=values)


def _storage(value: Value) -> str | None:
    return value.type.storage if isinstance(value.type, PointerType) else None


def _bind_arguments(function: Operation, table: SymbolTable) -> None:
    body, name = function.body, function["sym_name"]
    outside, inside = Builder.before(function), Builder.at_start(body, function.loc)
    listed = function["arg_attrs"] or [DictAttr()] * len(body.args)
    # A launch may pass one buffer twice.
    may_alias = [_storage(argument) for argument in body.args].count("StorageBuffer") > 1
    for at, (argument, attributes) in enumerate(zip(body.args, listed, strict=True)):
        abi, type = attributes.get(INTERFACE_VAR_ABI), argument.type
        if not isinstance(abi, InterfaceVarAbi):
            raise function.error(f"needs '{INTERFACE_VAR_ABI}' on argument {at}")
        pointer = type
        if not isinstance(pointer, PointerType):
            pointer = PointerType(StructType((Member(type, 0),)), abi.storage or "StorageBuffer")
        attrs: dict[str, Attribute] = {"aliased": UNIT} if may_alias and pointer is type else {}
        variable = outside.op(
            "spirv.GlobalVariable",
            attrs=attrs,
            sym_name=table.fresh_name(f"{name}_arg_{at}"),
            type=pointer,
            descriptor_set=abi.set,
            binding=abi.binding,
        )
        value = inside(
            "spirv.mlir.addressof", to=pointer, variable=table.record(variable)["sym_name"]
        )
        if pointer is not type:
            zero = inside("spirv.Constant", to=t.i32, value=number(0, t.i32))
            member = inside(
                "spirv.AccessChain", value, [zero], to=PointerType(type, pointer.storage)
            )
            value = inside("spirv.Load", member)
        argument.replace_uses(value)
    body.args = []
    function.props |= {"function_type": t.FunctionType((), ()), "arg_attrs": None}
