"""Saying what input is, and what to do with it, when it is not one program in MLIR."""

from __future__ import annotations

import re
import unicodedata
from shlex import quote
from typing import TYPE_CHECKING

from mlirun.support.errors import CompileError
from mlirun.support.location import STDIN, Location, Source

if TYPE_CHECKING:
    from mlirun.ir.core import Operation

_FROM_LLVM = "convert it with 'mlir-translate --import-llvm {}'"
_FROM_SPIRV = (
    "'mlir-translate --deserialize-spirv {}' gives its kernels, to which host code must be added"
)
_NEEDS_SOURCE = "give the MLIR that it was compiled from"
_BINARIES = {
    rb"BC\xc0\xde": ("LLVM bitcode", _FROM_LLVM),
    rb"\x03\x02\x23\x07|\x07\x23\x02\x03": ("a SPIR-V binary", _FROM_SPIRV),
    rb"\x7fELF|\x50\xed\x55\xba": ("compiled code", _NEEDS_SOURCE),
    rb"\x93NUMPY": ("a NumPy array", "pass it with --input, after the program"),
    rb"\x1f\x8b|PK\x03\x04|\x28\xb5\x2f\xfd|\xfd7zXZ": ("compressed", "unpack it first"),
    rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}": ("UTF-16 without a byte-order mark", "save it as UTF-8"),
    rb"": ("a binary file", "give a text file, such as 'mlir-opt' prints"),
}
# Each pattern matches the start of a line that MLIR never has.
_LANGUAGES = {
    r"; SPIR-V|OpCapability ": ("SPIR-V assembly", f"assemble it; then {_FROM_SPIRV}"),
    r"; ModuleID|source_filename =|target \w+ =|(?:define|declare) .*@": ("LLVM IR", _FROM_LLVM),
    r"\.version \d": ("PTX", _NEEDS_SOURCE),
    r"#include *[<\"]|__global__ |__kernel ": ("C, CUDA or OpenCL source", "write it in MLIR"),
    r"(?i:<!doctype html|<html)": ("a web page", "download the raw file"),
    r"```": ("Markdown", "keep only what stands between the ``` lines"),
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
_DUMP_HEADER = r"(?m)^// (?:-----//|\*\*\*) IR Dump "
_SEPARATOR = r"(?m)^// -----[ \t]*$"
_STRING_COMMENT_OR_STRAY = r'"(?:[^"\\\n]++|\\.)*+"|//.*|([^\s!-~])'
_LOOK_ALIKES = {
    "\u201c\u201d\u201e\u201f\u2033": ("a curly quote", '"'),
    "\u2018\u2019": ("a curly quote", '"'),
    "\u00a0\u202f\u2007": ("a non-breaking space", " "),
    "\u2010\u2011\u2012\u2013\u2014\u2212": ("a typographic dash", "-"),
    "\u00d7": ("a multiplication sign", "x"),
    "\u2192": ("an arrow", "->"),
    "\x1b": ("the start of a terminal's colour code", ""),
    "\ufeff": ("a byte-order mark", ""),
    "\u00ad\u200b\u200c\u200d\u2060": ("an invisible character", ""),
}


def _advice(template: str, name: str) -> str:
    return template.replace("{}", "-" if name == STDIN else quote(name))


def binary_refusal(name: str, head: bytes) -> CompileError:
    kind, advice = next(each for magic, each in _BINARIES.items() if re.match(magic, head))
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
        _stray_character(source, offset)
        or _several_dumps(source)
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


def _stray_character(source: Source, offset: int) -> CompileError | None:
    text, span = source.text, _around(source.text, offset)
    pieces = re.compile(_STRING_COMMENT_OR_STRAY, re.ASCII).finditer(text, *span)
    stray = next((piece for piece in pieces if piece[1]), None)
    return stray and CompileError(_describe(stray[1]), Location(source, stray.start()))


def _describe(char: str) -> str:
    if "\udc80" <= char <= "\udcff":
        return f"the byte 0x{ord(char) - 0xDC00:X} is not UTF-8; save the file as UTF-8"
    code = f"U+{ord(char):04X}"
    name = unicodedata.name(char, "a control character").lower()
    plain = unicodedata.normalize("NFKC", char)
    name, plain = next((x for chars, x in _LOOK_ALIKES.items() if char in chars), (name, plain))
    if not plain.isascii() or plain == char:
        return f"{code} ({name}) may stand only in a string or a comment"
    remedy = {"": "delete it", " ": "type a plain space"}.get(plain, f"type {plain}")
    return f"this is {name} ({code}); {remedy}{' in its place' if plain else ''}"


def _several_dumps(source: Source) -> CompileError | None:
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
    if modules and (error := _several_dumps(source)):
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
