"""Refusing valid MLIR that holds no program, or several."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING

from mlirun.support.errors import CompileError
from mlirun.support.location import STDIN, Location, Source

if TYPE_CHECKING:
    from mlirun.ir.core import Operation

_DUMP_HEADER = r"(?m)^// (?:-----//|\*\*\*) IR Dump "
_SEPARATOR = r"(?m)^// -----[ \t]*$"


def several_dumps(source: Source) -> CompileError | None:
    headers = [match.start() for match in re.finditer(_DUMP_HEADER, source.text)]
    if len(headers) < 2:
        return None
    return CompileError(
        f"this is a dump of the IR at {len(headers)} stages, not one program; keep one stage",
        Location(source, headers[1]),
    )


def check_one_program(module: Operation) -> None:
    source, members = module.loc.source, module.body.ops()
    if not members:
        advice = "write a func.func in it"
        if source.name == STDIN and not (source.text or source.bytecode):
            advice = "see whether the command before this one failed"
        raise CompileError(f"the program is empty; {advice}", module.loc)
    modules = [each for each in members if each.name == "builtin.module"]
    if modules and (error := several_dumps(source)):
        raise error
    if len(members) == len(modules) > 1:
        is_split = re.search(_SEPARATOR, source.text)
        parts = "parts between '// -----' lines" if is_split else "modules"
        message = f"this file has {len(members)} {parts}, not one program; keep one of them"
        raise CompileError(message, members[1].loc)
    for op in members:
        is_symbol = "sym_name" in op.props | op.attrs or op.name.startswith(
            ("llvm.mlir.global_", "llvm.module_flags")
        )
        if not (is_symbol or op.has("symbol_table") or op.has("pure")):
            raise op.error("stands outside any function, so it would never run")
