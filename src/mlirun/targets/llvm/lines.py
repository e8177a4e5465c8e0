"""Debug information that holds only source lines, for profilers."""

from __future__ import annotations

import os
import re
from typing import NamedTuple

from mlirun.ir.base import quoted
from mlirun.ir.core import Operation
from mlirun.ir.symbols import name_of
from mlirun.support.location import UNKNOWN_ORIGIN

_FIRST_NODE = 16  # Lower numbers are left to the target.
_MOST_OPS = 100_000  # For a larger function, lines would take too much memory.


class Scope(NamedTuple):
    node: str
    file: str

    def annotation(self, op: Operation) -> str:
        file, line, column = op.loc.position
        place = f"line: {line % 2**31}, column: {column % 2**16}"
        place = place if file == self.file else "line: 0"
        return f", !dbg !DILocation({place}, scope: {self.node})"


class LineTables:
    def __init__(self) -> None:
        self.metadata: list[str] = []
        self._unit = ""

    def _add(self, text: str) -> str:
        node = f"!{_FIRST_NODE + len(self.metadata)}"
        self.metadata.append(f"{node} = {text}")
        return node

    def scope(self, function: Operation) -> Scope | None:
        if function.loc.origin is UNKNOWN_ORIGIN or len(function.walk()) > _MOST_OPS:
            return None
        path, line = function.loc.position.file, function.loc.position.line % 2**31
        # ptxas cannot read the escapes for these.
        folder, name = os.path.split(re.sub(r'["\0-\x1f]|\\$', "?", path))
        file = self._add(f"!DIFile(filename: {quoted(name)}, directory: {quoted(folder)})")
        if not self._unit:
            self._unit = self._add(
                f"distinct !DICompileUnit(language: DW_LANG_C, file: {file}, isOptimized: true,"
                " emissionKind: DebugDirectivesOnly)"
            )
            version = self._add('!{i32 2, !"Debug Info Version", i32 3}')
            self.metadata += [
                f"!llvm.dbg.cu = !{{{self._unit}}}",
                f"!llvm.module.flags = !{{{version}}}",
            ]
        node = self._add(
            f"distinct !DISubprogram(name: {quoted(name_of(function))}, file: {file}, line: {line},"
            f" type: !DISubroutineType(types: !{{}}), spFlags: DISPFlagDefinition,"
            f" unit: {self._unit})"
        )
        return Scope(node, path)
