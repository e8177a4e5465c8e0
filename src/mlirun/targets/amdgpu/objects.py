"""Kernels as AMD assembly, or as a linked hsaco."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from mlirun.dialects import rocdl
from mlirun.dialects.gpu.attributes import Object, TargetAttr
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import Attribute, quoted
from mlirun.ir.core import Operation
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.support.text import joined
from mlirun.targets import Options
from mlirun.targets.amdgpu import chips, metadata, toolkit
from mlirun.targets.amdgpu.rocdl import KernelWriter
from mlirun.targets.llvm import backend
from mlirun.targets.llvm.blame import finding_culprit
from mlirun.targets.llvm.module import outside_symbols

_NO_COUNT = 2**32 - 1  # As upstream writes it for registers that a chip lacks.
_COUNTS = (
    "agpr_count group_segment_fixed_size max_flat_workgroup_size private_segment_fixed_size"
    " sgpr_count sgpr_spill_count vgpr_count vgpr_spill_count wavefront_size"
)


def serialize(module: Operation, target: TargetAttr, options: Options) -> Object:
    chip, level, abi = target.get("chip", "gfx900"), target.get("O", 2), target.get("abi", "600")
    machine = backend.Machine(
        target.get("triple", "amdgcn-amd-amdhsa"), chip, target.get("features", "")
    )
    is_known = chips.version(chip) and machine.triple.startswith("amdgcn-amd-amdhsa")
    if not is_known or level not in range(4) or abi not in ("400", "500", "600"):
        wanted = "a chip such as gfx90a, an amdhsa triple, a level to 3 and an abi of 400 to 600"
        raise module.error(f"needs {wanted}, but has {target}")
    lanes = chips.lanes(chip, machine.features)
    assumed = getattr(module.attrs.get(rocdl.LANES), "value", lanes)
    if assumed != lanes:
        raise module.error(
            f"was converted for subgroups of {assumed} lanes, but {chip} has {lanes};"
            f" give 'convert-gpu-to-rocdl' the option chipset={chip}"
        )
    flags = dict(target.get("flags", a.DictAttr()).items)
    writer = KernelWriter(module, flush_denormals="daz" in flags)
    text = writer.text() + _settings(chip, int(abi), lanes, flags)
    linked = [getattr(each, "value", "") for each in target.get("link", a.ArrayAttr(())).items]
    libraries = _libraries(module, (*linked, *options.link), options)
    product = "assembly" if options.format == "assembly" else "object"
    wanted_outputs = tuple({product, *(("llvm", "assembly") if options.keep else ())})
    with finding_culprit(writer, machine):
        outputs = backend.compile_ir(text, machine, wanted_outputs, level, libraries, module.loc)
    if options.keep:
        options.keep(f"{name_of(module)}.ll", outputs["llvm"])
        options.keep(f"{name_of(module)}.s", outputs["assembly"])
    if product == "assembly":
        return Object(target, "assembly", outputs[product])
    described = metadata.kernels(outputs[product])
    hsaco = toolkit.link(module, outputs[product], options.toolkit, options.tool_options)
    return Object(target, "bin", hsaco, kernels=_kernel_table(module, described))


def _settings(chip: str, abi: int, lanes: int, flags: Collection[str]) -> str:
    """The constants by which the device libraries choose their code, and the object's version."""
    switches = {
        "wavefrontsize64": lanes == 64,
        "daz_opt": "daz" in flags,
        "finite_only_opt": "finite_only" in flags or "fast" in flags,
        "unsafe_math_opt": "unsafe_math" in flags or "fast" in flags,
        "correctly_rounded_sqrt32": "unsafe_sqrt" not in flags and "fast" not in flags,
    }
    values = {name: f"i8 {int(is_on)}" for name, is_on in switches.items()}
    values |= {"ISA_version": f"i32 {chips.version(chip)}", "ABI_version": f"i32 {abi}"}
    lines = [f"@__oclc_{x} = linkonce_odr hidden addrspace(4) constant {values[x]}" for x in values]
    lines += [
        "!llvm.module.flags = !{!0}",
        f'!0 = !{{i32 1, !"amdhsa_code_object_version", i32 {abi}}}',
    ]
    return "\n".join(lines) + "\n"


def _libraries(module: Operation, given: tuple[str, ...], options: Options) -> tuple[str, ...]:
    users: dict[str, tuple[str, Operation]] = {}
    for name, user in outside_symbols(module).items():
        if name.startswith(("__ocml_", "__ockl_")):
            users.setdefault(name[2:6], (name, user))
        elif not given:
            raise user.error(f"uses '@{name}', which has no definition that a kernel can reach")
    found = list(given)
    for library, (name, user) in sorted(users.items(), reverse=True):
        path = toolkit.find_library(library, options.toolkit)
        if path is None:
            raise user.error(
                f"needs '{name}' from {library}.bc; install rocm-device-libs, or set ROCM_PATH"
            )
        found.append(path)
    return tuple(found)


def _kernel_table(module: Operation, described: dict[str, dict[str, Any]]) -> str | None:
    table, entries = SymbolTable(module), []
    for name, kernel in sorted(described.items()):
        if function := table.get(name):
            facts: dict[str, Attribute] = {
                key: a.IntegerAttr(kernel.get(f".{key}", _NO_COUNT)) for key in _COUNTS.split()
            }
            for key in ("reqd_workgroup_size", "workgroup_size_hint"):
                facts[key] = a.DenseArrayAttr(t.i32, tuple(kernel.get(f".{key}", [-1] * 3)))
            parts = quoted(name), function["function_type"], f"metadata = {a.DictAttr.of(facts)}"
            entries.append(f"#gpu.kernel_metadata<{joined(parts)}>")
    return f"[{joined(entries)}]" if entries else None
