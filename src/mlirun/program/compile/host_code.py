"""From a lowered module to the host's object."""

from __future__ import annotations

from collections.abc import Sequence

from mlirun import targets
from mlirun.dialects.gpu.kernels import selected_object
from mlirun.ir.core import Operation
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.program.compile.compiled import Compiled
from mlirun.program.compile.dump import Dump
from mlirun.runtime.devices.base import Device
from mlirun.support.errors import CompileError, suggestion
from mlirun.syntax.functions import has_body
from mlirun.targets.llvm import backend
from mlirun.targets.llvm.blame import finding_culprit
from mlirun.targets.llvm.host import HostWriter
from mlirun.targets.llvm.module import outside_symbols

_FUNCTIONS = ("func.func", "llvm.func")


def find_entry(module: Operation, name: str, table: SymbolTable | None = None) -> Operation:
    function = (table or SymbolTable(module)).get(name)
    if function is None or function.name not in _FUNCTIONS or not has_body(function):
        defined = [name_of(x) for x in module.body.ops() if x.name in _FUNCTIONS and has_body(x)]
        listed = f"; choose one with -e: {', '.join(defined[:10])}" if defined else ""
        hint = suggestion(name, defined) or listed
        raise CompileError(
            f"the program defines no function '{name}'{hint}", (function or module).loc
        )
    return function


def device_kind_of(module: Operation) -> str | None:
    """The kind of device that a module's binaries were compiled for."""
    kinds = (targets.device_for(selected_object(each)) for each in module.find("gpu.binary"))
    return next(filter(None, kinds), None)


def build(
    module: Operation,
    entries: Sequence[str],
    device: Device,
    level: int = 3,
    dump: Dump | None = None,
) -> Compiled:
    table = SymbolTable(module)
    writer = HostWriter(module, [find_entry(module, name, table) for name in entries])
    text, machine = writer.text(), backend.this_machine()
    for binary in module.find("gpu.binary"):
        chosen = selected_object(binary)
        if targets.device_for(chosen) != device.kind:
            raise binary.error(
                f"is for #{targets.target_name(chosen.target)}, which {device.name} cannot run"
            )
    if dump:
        dump.file("host.ll", text.encode())
    with finding_culprit(writer, machine):
        code = backend.compile_ir(text, machine, level=level, loc=module.loc)["object"]
    outside = {name: str(x.loc.shown_at) for name, x in outside_symbols(module).items()}
    return Compiled(code, outside, data=tuple(writer.data))
