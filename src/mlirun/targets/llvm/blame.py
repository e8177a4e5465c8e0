"""Finding the op that makes LLVM refuse a module. LLVM's own messages know no source line."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import contextmanager

from mlirun.ir.core import Operation, types_of
from mlirun.ir.folding import constant_of
from mlirun.support.errors import CompileError
from mlirun.support.text import joined
from mlirun.targets.llvm import backend
from mlirun.targets.llvm.constants import symbol
from mlirun.targets.llvm.function import FunctionWriter
from mlirun.targets.llvm.layout import spelt
from mlirun.targets.llvm.module import ModuleWriter, name_taken

_MOST_TRIED = 500
_CALLS = ("llvm.call", "gpu.launch_func")
_TOO_MUCH_SHARED = re.compile(r"local memory \((\d+)\) exceeds limit \((\d+)\)")


@contextmanager
def finding_culprit(writer: ModuleWriter, machine: backend.Machine) -> Iterator[None]:
    """To stand around the compile of what `writer` wrote."""
    try:
        yield
    except backend.Refusal as refusal:
        error = _at_named_symbol(writer, refusal) or _at_failing_op(writer, machine, refusal)
        raise error or refusal from None


def _at_named_symbol(writer: ModuleWriter, refusal: backend.Refusal) -> CompileError | None:
    named = re.search(r"(?:function|global) '@?(.*)'$", refusal.reason)
    holder = writer.symbols.table(writer.module).get(named[1]) if named else None
    if holder is None:
        return None
    if sizes := _TOO_MUCH_SHARED.search(refusal.reason):
        size, most = map(int, sizes.groups())
        wanted = f"{size:,} bytes of workgroup memory"
        return CompileError(f"this kernel needs {wanted}, but the chip has {most:,}", holder.loc)
    if "redefinition" in refusal.reason:
        return name_taken(holder)
    return CompileError(refusal.message, holder.loc)


def _at_failing_op(
    writer: ModuleWriter, machine: backend.Machine, refusal: backend.Refusal
) -> CompileError | None:
    """Each kind of op is compiled alone, until one fails as the whole did."""
    for op in _suspects(writer)[:_MOST_TRIED]:
        try:
            backend.compile_ir(_alone(writer, op), machine, refusal.outputs, level=0)
        except backend.Refusal as other:
            if _gist(other.reason) == _gist(refusal.reason):
                return op.error(f"is refused by LLVM: {other.reason}")
    return None


def _gist(reason: str) -> list[str]:
    """The words at its start, before those that name registers and values."""
    return re.findall(r"\b[A-Za-z]+\b", reason)[:3]


def _passed_on(op: Operation) -> bool:
    """Whether the op holds a text or a name that only LLVM can check."""
    if op.name == "llvm.call":
        return (op["callee"] or "").startswith("llvm.")
    return op.name in ("llvm.inline_asm", "llvm.call_intrinsic")


def _suspects(writer: ModuleWriter) -> list[Operation]:
    """One op of each kind, the likeliest first."""
    kinds: dict[object, Operation] = {}
    for op in writer.module.walk():
        if _passed_on(op):
            details = [constant_of(value) for value in op.operands]
        elif op.name in writer.writers and not op.has("terminator") and op.name not in _CALLS:
            details = []
        else:
            continue
        kind = op.name, repr((op.props, details)), *types_of(op.operands + op.results)
        kinds.setdefault(kind, op)
    return sorted(kinds.values(), key=lambda op: not _passed_on(op))


def _alone(writer: ModuleWriter, op: Operation) -> str:
    """A module whose one function does only `op`."""
    w, parameters = FunctionWriter(writer.writers), []
    for value in dict.fromkeys(op.operands):
        if constant := value.made_by("llvm.mlir.constant"):
            w.write(constant)
        else:
            w.names[value] = w.fresh()
            parameters.append(w.typed(value))
    w.write(op)
    w.do(f"ret {w.all_typed(op.results) or 'void'}")
    result = spelt(op.result.type) if op.results else "void"
    lines = [f"define {result} @alone({joined(parameters)}) {{", *w.prologue, *w.lines, "}"]
    if op.name == "llvm.call":
        inputs = joined(spelt(value.type) for value in op.operands)
        lines.append(f"declare {result} {symbol(op['callee'])}({inputs})")
    return "\n".join(lines)
