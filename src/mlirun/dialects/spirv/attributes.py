"""The attributes that describe a target and a kernel's interface."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from mlirun.dialects.spirv.enums import enumerant, one_of
from mlirun.ir.attributes import ArrayAttr, IntegerAttr
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation
from mlirun.support.spirv_grammar import Version
from mlirun.support.text import joined
from mlirun.syntax.attribute_parser import ATTRIBUTE_PARSERS, AttributeParser

TARGET_ENV = "spirv.target_env"
ENTRY_POINT_ABI = "spirv.entry_point_abi"
INTERFACE_VAR_ABI = "spirv.interface_var_abi"

# Upstream's syntax cannot say these two things. A composite specialisation constant of this name
# is the block size, and this attribute names the constant that is a global array's length.
WORKGROUP_SIZE = "__builtin__WorkgroupSize__"
ARRAY_LENGTH = "mlirun.length"

VERSIONS = {f"v1.{minor}": (1, minor) for minor in range(7)}
CLIENT_APIS = ("Metal", "OpenCL", "Vulkan", "WebGPU", "Unknown")
DEVICE_TYPES = ("CPU", "DiscreteGPU", "IntegratedGPU", "Other", "Unknown")
VENDORS = (
    "AMD", "Apple", "ARM", "Broadcom", "Imagination", "Intel", "NVIDIA", "Qualcomm", "SwiftShader",
    "Unknown",
)  # fmt: skip


@dataclass(frozen=True, repr=False)
class Vce(Attribute):
    """A version, capabilities and extensions."""

    version: Version
    capabilities: tuple[str, ...] = ()
    extensions: tuple[str, ...] = ()

    def __str__(self) -> str:
        lists = f"[{joined(self.capabilities)}], [{joined(self.extensions)}]"
        return f"#spirv.vce<v{self.version[0]}.{self.version[1]}, {lists}>"


@dataclass(frozen=True, repr=False)
class ResourceLimits(Attribute):
    entries: tuple[tuple[str, Attribute], ...] = ()

    @property
    def subgroup_size(self) -> int:
        size = dict(self.entries).get("subgroup_size")
        return size.value if isinstance(size, IntegerAttr) else 32

    def __str__(self) -> str:
        entries = (f"{name} = {str(value).removesuffix(' : i64')}" for name, value in self.entries)
        return f"#spirv.resource_limits<{joined(entries)}>"


@dataclass(frozen=True, repr=False)
class TargetEnv(Attribute):
    name: ClassVar[str] = TARGET_ENV

    vce: Vce
    limits: ResourceLimits = ResourceLimits()
    api: str = "Unknown"
    device: str = ""  # Vendor, type and id, between colons.

    def __str__(self) -> str:
        parts = [self.vce, self.api != "Unknown" and f"api={self.api}", self.device, self.limits]
        return f"#{TARGET_ENV}<{joined(filter(None, parts))}>"


@dataclass(frozen=True, repr=False)
class EntryPointAbi(Attribute):
    workgroup_size: tuple[int, ...] | None = None
    subgroup_size: int | None = None
    target_width: int | None = None

    def __str__(self) -> str:
        entries = (
            f"{name} = {list(value) if isinstance(value, tuple) else value}"
            for name, value in vars(self).items()
            if value is not None
        )
        return f"#{ENTRY_POINT_ABI}<{joined(entries)}>"


@dataclass(frozen=True, repr=False)
class InterfaceVarAbi(Attribute):
    set: int
    binding: int
    storage: str | None = None

    def __str__(self) -> str:
        storage = f", {self.storage}" if self.storage else ""
        return f"#{INTERFACE_VAR_ABI}<({self.set}, {self.binding}){storage}>"


def target_env(op: Operation) -> TargetEnv | None:
    """The `spirv.target_env` on `op`, or else the nearest around it."""
    found = (each.attrs.get(TARGET_ENV) for each in (op, *op.ancestors()))
    return next((each for each in found if isinstance(each, TargetEnv)), None)


def _parse_vce(parser: AttributeParser) -> Vce:
    def extension() -> str:
        if not parser.token.startswith("SPV_"):
            raise parser.unexpected("an extension such as 'SPV_KHR_8bit_storage'")
        return parser.advance()

    parser.expect("<")
    version = VERSIONS[one_of(parser, "version", VERSIONS)]
    parser.expect(",")
    capabilities = parser.bracketed("[]", lambda: enumerant(parser, "Capability"))
    parser.expect(",")
    extensions = parser.bracketed("[]", extension)
    parser.expect(">")
    return Vce(version, tuple(capabilities), tuple(extensions))


def _parse_limits(parser: AttributeParser) -> ResourceLimits:
    return ResourceLimits(tuple(parser.dictionary("<>").items()))


def _parse_target_env(parser: AttributeParser) -> TargetEnv:
    parser.expect("<")
    start = parser.start
    vce, api, device = parser.attribute(), "Unknown", ""
    parser.expect(",")
    if parser.accept("api"):
        parser.expect("=")
        api = one_of(parser, "client API", CLIENT_APIS)
        parser.expect(",")
    if parser.at_keyword:
        device = one_of(parser, "vendor", VENDORS)
        if parser.accept(":"):
            device += ":" + one_of(parser, "device type", DEVICE_TYPES)
            device += f":{parser.integer()}" if parser.accept(":") else ""
        parser.expect(",")
    limits = parser.attribute()
    if not isinstance(vce, Vce) or not isinstance(limits, ResourceLimits):
        raise parser.error("expected a #spirv.vce and then #spirv.resource_limits", start)
    parser.expect(">")
    return TargetEnv(vce, limits, api, device)


def _parse_entry_point_abi(parser: AttributeParser) -> EntryPointAbi:
    start = parser.start
    given = parser.dictionary("<>")

    def positive(attribute: Attribute) -> int:
        if not isinstance(attribute, IntegerAttr) or not 0 < attribute.value < 2**31:
            raise parser.error(f"expected a positive 32-bit integer, not {attribute}", start)
        return attribute.value

    size = given.pop("workgroup_size", None)
    if size is not None and not (isinstance(size, ArrayAttr) and len(size.items) == 3):
        raise parser.error("'workgroup_size' takes a list of three sizes", start)
    for name in given.keys() - {"subgroup_size", "target_width"}:
        raise parser.error(f"'#{ENTRY_POINT_ABI}' does not take '{name}'", start)
    return EntryPointAbi(
        tuple(map(positive, size.items)) if isinstance(size, ArrayAttr) else None,
        **{name: positive(value) for name, value in given.items()},
    )


def _parse_interface_var_abi(parser: AttributeParser) -> InterfaceVarAbi:
    parser.expect("<", "(")
    set = parser.int64()
    parser.expect(",")
    binding = parser.int64()
    parser.expect(")")
    storage = enumerant(parser, "StorageClass") if parser.accept(",") else None
    parser.expect(">")
    return InterfaceVarAbi(set, binding, storage)


ATTRIBUTE_PARSERS["spirv.vce"] = _parse_vce
ATTRIBUTE_PARSERS["spirv.resource_limits"] = _parse_limits
ATTRIBUTE_PARSERS[TARGET_ENV] = _parse_target_env
ATTRIBUTE_PARSERS[ENTRY_POINT_ABI] = _parse_entry_point_abi
ATTRIBUTE_PARSERS[INTERFACE_VAR_ABI] = _parse_interface_var_abi
