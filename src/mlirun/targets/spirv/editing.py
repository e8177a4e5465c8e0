"""Changing a finished SPIR-V binary, whoever made it."""

from __future__ import annotations

from mlirun.support import spirv_grammar as grammar
from mlirun.targets.spirv import words
from mlirun.targets.spirv.words import Instruction

_BEFORE_TYPES = (
    "Capability Extension ExtInstImport MemoryModel EntryPoint ExecutionMode ExecutionModeId String"
    " Source SourceContinued SourceExtension Name MemberName ModuleProcessed"
).split()


def make(name: str, *operands: int) -> Instruction:
    return Instruction(grammar.entry("Op", name).number, operands)


def enum(kind: str, name: str) -> int:
    return grammar.entry(kind, name).number


class Editor:
    """A module's sections. New code goes to the end of `functions`."""

    def __init__(self, code: bytes) -> None:
        module = words.unpack(code)
        self.header = list(module[: words.HEADER_WORDS])
        listing = list(words.instructions(module))
        types_at = next(at for at, x in enumerate(listing) if x.name not in _BEFORE_TYPES)
        functions_at = next(at for at, x in enumerate(listing) if x.name == "Function")
        self.head, self.globals = listing[:types_at], listing[types_at:functions_at]
        self.decorations: list[Instruction] = []
        self.functions = listing[functions_at:]
        self._known = {
            (x.opcode, *x.operands[1:]): x.operands[0]
            for x in self.globals
            if x.name.startswith("Type") and x.name != "TypeStruct"  # That may have decorations.
        }

    def finish(self) -> bytes:
        sections = self.head, self.decorations, self.globals, self.functions
        return words.pack(self.header + [x for each in sections for x in words.encode(each)])

    def fresh(self) -> int:
        self.header[3] += 1
        return self.header[3] - 1

    def emit(self, name: str, *operands: int) -> None:
        self.functions.append(make(name, *operands))

    def value(self, name: str, type: int, *operands: int) -> int:
        self.emit(name, type, result := self.fresh(), *operands)
        return result

    def type(self, kind: str, *operands: int) -> int:
        """A module may have most types only once."""
        opcode = enum("Op", f"Type{kind}")
        if (opcode, *operands) not in self._known:
            self._known[opcode, *operands] = result = self.fresh()
            self.globals.append(Instruction(opcode, (result, *operands)))
        return self._known[opcode, *operands]

    def pointer(self, storage: str, type: int) -> int:
        return self.type("Pointer", enum("StorageClass", storage), type)

    def define(self, name: str, type: int, *operands: int) -> int:
        """A new constant or variable."""
        self.globals.append(make(name, type, result := self.fresh(), *operands))
        return result
