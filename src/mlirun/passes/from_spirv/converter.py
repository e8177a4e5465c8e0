"""SPIR-V's types as LLVM's, and the names on which the host and its kernels agree."""

from __future__ import annotations

from mlirun.dialects.llvm import types as llvm
from mlirun.dialects.spirv import types as spirv
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.passes.to_llvm.converter import Converter
from mlirun.support.errors import CompileError
from mlirun.targets.llvm.layout import alignment_of, size_of

# The numbers that SPIR gives to OpenCL's storage classes. The other clients have one address space.
_OPENCL_SPACES = {
    "Input": 1, "CrossWorkgroup": 1, "UniformConstant": 2, "Workgroup": 3, "Generic": 4,
    "DeviceOnlyINTEL": 5, "HostOnlyINTEL": 6,
}  # fmt: skip


class SpirvConverter(Converter):
    is_for_opencl = False

    def space_of(self, pointer: Type) -> int:
        return _OPENCL_SPACES.get(spirv.as_pointer(pointer).storage, 0) if self.is_for_opencl else 0

    def _convert(self, type: Type) -> Type:
        match type:
            case spirv.PointerType():
                return llvm.PointerType(self.space_of(type))
            case spirv.ArrayType():
                element = self.convert(type.element)
                if type.stride in (0, size_of(element)):
                    return llvm.ArrayType(type.count or 0, element)
            case spirv.StructType():
                fields, end = tuple(self.convert(each.type) for each in type.members), 0
                for member, field in zip(type.members, fields, strict=True):
                    end += -end % alignment_of(field)
                    if member.offset not in (None, end):
                        break
                    end += size_of(field)
                else:
                    return llvm.StructType(fields)
            case _:
                return super()._convert(type)
        raise CompileError(f"the layout of {type} is not LLVM's own, so it is refused", self.loc)


def global_name(variable: Operation, module: Operation | None) -> str:
    """A bound variable's name says where it is bound."""
    name: str = variable["sym_name"]
    if variable["binding"] is None or variable["descriptor_set"] is None:
        return name
    prefix = module.props.get("sym_name") if module else None
    place = f"descriptor_set{variable['descriptor_set']}_binding{variable['binding']}"
    return "_".join(filter(None, (prefix, name, place)))


def pointee(type: Type) -> Type:
    return spirv.as_pointer(type).pointee
