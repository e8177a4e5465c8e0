"""Compiling a module of kernels for an `#nvvm.target`."""

from __future__ import annotations

import re

from mlirun.dialects.gpu.attributes import Object, TargetAttr
from mlirun.ir import types as t
from mlirun.ir.attributes import ArrayAttr, DictAttr, IntegerAttr, StringAttr
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of
from mlirun.targets import Options
from mlirun.targets.llvm import backend
from mlirun.targets.llvm.blame import finding_culprit
from mlirun.targets.llvm.module import outside_symbols
from mlirun.targets.nvptx import chips, fatbin, toolkit
from mlirun.targets.nvptx.inlining import inline
from mlirun.targets.nvptx.nvvm import KernelWriter

_FROM_THE_DRIVER = ("vprintf", "__assertfail", "malloc", "free")
_PAIRED_ADD = re.compile(rb"^\tadd\.s16x2\s+(%r\d+), (%r\d+), (%r\d+);", re.MULTILINE)
_TWO_ADDS = (
    rb"\t{ .reg .b16 %half<4>; mov.b32 {%half0, %half1}, \2; mov.b32 {%half2, %half3}, \3;"
    rb" add.s16 %half0, %half0, %half2; add.s16 %half1, %half1, %half3;"
    rb" mov.b32 \1, {%half0, %half1}; }"
)


def serialize(module: Operation, target: TargetAttr, options: Options) -> Object:
    chip, level = target.get("chip", "sm_50"), target.get("O", 2)
    flags = dict(target.get("flags", DictAttr()).items)
    inline(op for op in module.walk() if op.name.startswith("nvvm."))
    features = chips.features_for(module, chip, target.get("features", "+ptx60"))
    machine = backend.Machine(target.get("triple", "nvptx64-nvidia-cuda"), chip, features)
    if not machine.triple.startswith("nvptx64") or level not in range(4):
        raise module.error(f"needs a 64-bit triple and a level from 0 to 3, but has {target}")
    writer = KernelWriter(module, flush_denormals="ftz" in flags or "fast" in flags)
    text = writer.text()
    libraries = _libraries(module, (*_strings(target.get("link", None)), *options.link), options)
    wanted = ("llvm", "assembly") if options.keep else ("assembly",)
    with finding_culprit(writer, machine):
        outputs = backend.compile_ir(text, machine, wanted, level, libraries, module.loc)
    ptx = _add_halves_apart(outputs["assembly"])
    if options.keep:
        options.keep(f"{name_of(module)}.ll", outputs["llvm"])
        options.keep(f"{name_of(module)}.ptx", ptx)
    if options.format == "assembly":
        return Object(target, "assembly", ptx, DictAttr.of({"O": IntegerAttr(level, t.i32)}))
    arguments = (
        f"-O{level}",
        "-lineinfo",
        *_strings(flags.get("ptxas-cmd-options")),
        *options.tool_options,
    )
    cubin = toolkit.assemble(module, ptx, chip, arguments, options)
    if cubin and options.format == "bin":
        return Object(target, "bin", cubin.code)
    if options.format == "bin":
        raise module.error(f"needs ptxas to become a cubin; {toolkit.ADVICE}")
    return Object(target, "fatbin", fatbin.pack(ptx, chip, cubin))


def _add_halves_apart(ptx: bytes) -> bytes:
    """ptxas 13.0 drops the constant of an `add.s16x2` if only half of the sum is used."""
    return _PAIRED_ADD.sub(_TWO_ADDS, ptx)


def _strings(array: object) -> list[str]:
    items = array.items if isinstance(array, ArrayAttr) else ()
    return [item.value for item in items if isinstance(item, StringAttr)]


def _libraries(module: Operation, given: tuple[str, ...], options: Options) -> tuple[str, ...]:
    found = dict.fromkeys(given)
    for name, user in outside_symbols(module).items():
        if name.startswith("__nv_"):
            libdevice = toolkit.find("nvvm/libdevice/libdevice.10.bc", options.toolkit)
            if libdevice is None:
                raise user.error(f"needs '{name}' from NVIDIA's libdevice; {toolkit.ADVICE}")
            found[libdevice] = None
        elif name not in _FROM_THE_DRIVER and not given:
            raise user.error(f"uses '@{name}', which has no definition that a kernel can reach")
    return tuple(found)
