"""A module of kernels, with the code that schedules their threads, as an object file."""

from __future__ import annotations

from pathlib import Path

from mlirun.dialects.gpu.attributes import Object, TargetAttr
from mlirun.dialects.gpu.kernels import is_kernel, known_size
from mlirun.ir.attributes import IntegerAttr, StringAttr
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of
from mlirun.support.text import joined
from mlirun.syntax.functions import has_body
from mlirun.targets import Options
from mlirun.targets.cpu import (
    ENTRY_PREFIX,
    LANES,
    MEETS_IN,
    SHARED_BYTES,
    SUBGROUP_SIZE,
    WHOLE_BLOCK,
)
from mlirun.targets.llvm import backend
from mlirun.targets.llvm.blame import finding_culprit
from mlirun.targets.llvm.constants import symbol
from mlirun.targets.llvm.instructions import convention, words
from mlirun.targets.llvm.layout import spelt
from mlirun.targets.llvm.module import ModuleWriter

_ENTRY = """\
define internal void {start}(ptr %values, ptr %thread) alwaysinline {{
{unpack}  call void {body}({arguments})
  ret void
}}

define void {entry}(
    ptr noalias %parameters, ptr noalias %launch, i64 %first, i64 %end, ptr %next) {{
  %values = alloca {values}
{pack}  call void @{run}(ptr {start}, ptr %values, ptr %launch, i64 %first, i64 %end, \
i64 {shared}, i32 {schedule}, {block}{next})
  ret void
}}"""
_MOST_INLINED_OPS = 40_000
_SCHEDULES: dict[object, int] = {None: 0, StringAttr("blocks"): 1, StringAttr("subgroups"): 2}
_ONCE = 3
_PAUSES = StringAttr("pauses")


def serialize(module: Operation, target: TargetAttr, options: Options) -> Object:
    machine = backend.Machine(cpu=target.get("chip", backend.this_machine().cpu))
    wanted = ("llvm", "assembly", "object") if options.keep else ("object",)
    writer = _Writer(module)
    with finding_culprit(writer, machine):
        outputs = backend.compile_ir(writer.text(), machine, wanted, loc=module.loc)
    if options.keep:
        options.keep(f"{name_of(module)}.ll", outputs["llvm"])
        options.keep(f"{name_of(module)}.s", outputs["assembly"])
    return Object(target, "bin", outputs["object"])


class _Writer(ModuleWriter):
    def member(self, op: Operation) -> None:
        if is_kernel(op) and op.name == "llvm.func":
            self.function(op, prefix="internal", suffix=_inlining(op))
            self.parts.append(_entry(op))
        elif op.name == "llvm.func" and has_body(op):
            self.function(op, prefix=words("internal", convention(op)))
        elif op.name != "llvm.func" or not name_of(op).startswith("mlirun_cpu_"):
            super().member(op)

    def finish(self) -> None:
        pauses = any(op.attrs.get(MEETS_IN) == _PAUSES for op in self.module.body.ops())
        for name in ("threads.ll", "pauses.ll")[: 1 + pauses]:
            self.parts.append(Path(__file__).with_name(name).read_text(encoding="utf-8"))
        lanes = getattr(self.module.attrs.get(SUBGROUP_SIZE), "value", LANES)
        self.parts.append(f"@mlirun_cpu_lanes = internal constant i64 {lanes}")
        for name, result, inputs in (("aligned_alloc", "ptr", "i64, i64"), ("free", "void", "ptr")):
            if self.is_free(name):
                self.parts.append(f"declare {result} @{name}({inputs})")


def _inlining(kernel: Operation) -> str:
    """A huge kernel gains nothing inside the loops over threads, and LLVM is slow on it there."""
    if MEETS_IN in kernel.attrs:
        return ""
    return "noinline" if len(kernel.walk()) > _MOST_INLINED_OPS else "alwaysinline"


def _entry(kernel: Operation) -> str:
    """The parameters are copied first, so that LLVM knows that no store can change them."""
    name, shared = name_of(kernel), kernel.attrs.get(SHARED_BYTES)
    if not isinstance(shared, IntegerAttr):
        raise kernel.error("was not converted for the CPU device")
    types = list(map(spelt, kernel["function_type"].inputs[:-1]))
    values = f"{{{joined(types)}}}"
    pauses = kernel.attrs.get(MEETS_IN) == _PAUSES
    pack = unpack = ""
    for at, type in enumerate(types):
        field = f"  %field{at} = getelementptr {values}, ptr %values, i32 0, i32 {at}\n"
        unpack += f"{field}  %value{at} = load {type}, ptr %field{at}\n"
        pack += (
            f"{field}  %slot{at} = getelementptr ptr, ptr %parameters, i32 {at}\n"
            f"  %address{at} = load ptr, ptr %slot{at}\n"
            f"  %value{at} = load {type}, ptr %address{at}, align 1\n"
            f"  store {type} %value{at}, ptr %field{at}\n"
        )
    return _ENTRY.format(
        start=symbol(f"mlirun.start.{name}"),
        entry=symbol(ENTRY_PREFIX + name),
        run="mlirun_cpu_run" + "_pausing" * pauses,
        next=", ptr %next" * pauses,
        body=symbol(name),
        values=values,
        pack=pack,
        unpack=unpack,
        arguments=joined([*(f"{x} %value{at}" for at, x in enumerate(types)), "ptr %thread"]),
        shared=shared.value,
        schedule=_ONCE
        if WHOLE_BLOCK in kernel.attrs
        else _SCHEDULES.get(kernel.attrs.get(MEETS_IN), 0),
        block=joined(f"i64 {size}" for size in known_size(kernel, "block") or (0, 0, 0)),
    )
