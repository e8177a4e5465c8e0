"""Saying what input is, and what to do with it, when it is not MLIR that mlirun reads."""

from __future__ import annotations

import re
from shlex import quote

from mlirun.program.compile.one_program import several_dumps
from mlirun.program.compile.stray_characters import stray_character
from mlirun.support.errors import CompileError
from mlirun.support.location import STDIN, Location, Source

_FROM_LLVM = "convert it with 'mlir-translate --import-llvm {}'"
_FROM_SPIRV = (
    "'mlir-translate --deserialize-spirv {}' gives its kernels, to which host code must be added"
)
_NEEDS_SOURCE = "give the MLIR that it was compiled from"
_BINARIES = {
    b"BC\xc0\xde": ("LLVM bitcode", _FROM_LLVM),
    b"\x03\x02\x23\x07": ("a SPIR-V binary", _FROM_SPIRV),
    b"\x7fELF": ("compiled code", _NEEDS_SOURCE),
    b"\x93NUMPY": ("a NumPy array", "pass it with --input, after the program"),
    b"": ("a binary file", "give a text file, such as 'mlir-opt' prints"),
}
# Each pattern matches the start of a line that MLIR never has.
_LANGUAGES = {
    r"; SPIR-V|OpCapability ": ("SPIR-V assembly", f"assemble it; then {_FROM_SPIRV}"),
    r"; ModuleID|source_filename =|target \w+ =|(?:define|declare) .*@": ("LLVM IR", _FROM_LLVM),
    r"\.version \d": ("PTX", _NEEDS_SOURCE),
    r"#include *[<\"]|__global__ |__kernel ": ("C, CUDA or OpenCL source", "write it in MLIR"),
}
TORCH_TO_LINALG = (
    "builtin.module(torchdynamo-export-to-torch-backend-pipeline,"
    "torch-backend-to-linalg-on-tensors-backend-pipeline)"
)
# Dialects above linalg: their name, and the pip package and command that lower them.
_HIGHER_DIALECTS = {
    "torch": ("the torch dialect", "torch-mlir", f"torch-mlir-opt {{}} -p '{TORCH_TO_LINALG}'"),
    "stablehlo|chlo|vhlo": (
        "StableHLO",
        "iree-base-compiler",
        "iree-opt {} --iree-stablehlo-input-transformation-pipeline",
    ),
    "tosa": (
        "TOSA",
        "torch-mlir iree-base-compiler",
        # IREE has a newer custom form than LLVM 22 and torch-mlir, but the same generic one.
        "torch-mlir-opt {} --mlir-print-op-generic"
        " | iree-opt --iree-tosa-input-transformation-pipeline",
    ),
}


def _advice(template: str, name: str) -> str:
    return template.replace("{}", "-" if name == STDIN else quote(name))


def binary_refusal(name: str, head: bytes) -> CompileError:
    kind, advice = next(each for magic, each in _BINARIES.items() if head.startswith(magic))
    return CompileError(f"'{name}' is {kind}, not MLIR text; {_advice(advice, name)}")


def root_cause(source: Source, error: CompileError) -> CompileError | None:
    """A better account of why the text could not be read than `error` is, if there is one."""
    if source.bytecode:
        return _higher_dialect_in_bytecode(source.name, source.bytecode)
    if not isinstance(error.where, Location):
        return None
    text, offset = source.text, error.where.offset
    for pattern, (kind, advice) in _LANGUAGES.items():
        # The first line that is not MLIR causes the error, but other lines may be more telling.
        found = re.compile(rf"(?m)^[ \t]*+(?:{pattern})").search(text)
        if found and (found.start() <= _end_of_next_line(text, offset) or _is_first(text, offset)):
            message = f"this is {kind}, not MLIR; {_advice(advice, source.name)}"
            return CompileError(message, Location(source, found.start()))
    return (
        stray_character(source, *_around(text, offset))
        or several_dumps(source)
        or _higher_dialect(source, offset)
    )


def _higher_dialect(source: Source, offset: int) -> CompileError | None:
    text, line = source.text, _around(source.text, offset)
    for prefix in _HIGHER_DIALECTS:
        if found := re.compile(rf'(?:^|(?<=[ \t"!]))(?:{prefix})\.\w', re.M).search(text, *line):
            return _needs_lowering("this", prefix, source.name, Location(source, found.start()))
    return None


def _higher_dialect_in_bytecode(name: str, data: memoryview) -> CompileError | None:
    from mlirun.syntax.bytecode.container import Container

    ops = Container(name, data).names.ops
    found = (x for x in _HIGHER_DIALECTS if any(re.match(rf"(?:{x})\.", op.text) for op in ops))
    return next((_needs_lowering(f"'{name}'", prefix, name) for prefix in found), None)


def _needs_lowering(
    what: str, prefix: str, name: str, where: Location | None = None
) -> CompileError:
    kind, package, command = _HIGHER_DIALECTS[prefix]
    error = CompileError(f"{what} is {kind}, which must first be lowered to linalg", where)
    error.note(f"after 'pip install {package}': {_advice(command, name)} | mlirun run -")
    if prefix == "torch":
        error.note('or export the model with output_type="linalg-on-tensors"')
    return error


def _is_first(text: str, offset: int) -> bool:
    return re.fullmatch(r"(?:\s+|//.*)*+", text[:offset]) is not None


def _end_of_next_line(text: str, offset: int) -> int:
    """An error stands at the end of a line if the next cannot continue it."""
    found = re.compile(r".*(?:\s+|//.*)*+.*").match(text, offset)
    return found.end() if found else offset


def _around(text: str, offset: int) -> tuple[int, int]:
    """The part of the text that may have caused an error."""
    return text.rfind("\n", 0, offset) + 1, _end_of_next_line(text, offset)
