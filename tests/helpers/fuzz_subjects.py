"""What is fuzzed. Each takes any input, and must return or raise `mlirun.Error`."""

import tempfile
from contextlib import nullcontext, suppress
from pathlib import Path
from types import SimpleNamespace

import mlirun
from mlirun.passes.manager.text import parse_pipeline, pipeline_text
from mlirun.program.compile import source
from mlirun.program.compile.compiled import Parameter
from mlirun.program.compile.compiler import compile_request
from mlirun.program.compile.request import Request, Stages
from mlirun.runtime.link.libraries import Libraries
from mlirun.support.location import BYTECODE_MAGIC
from mlirun.support.text import from_bytes
from mlirun.syntax.printer import print_module
from mlirun.targets import known
from mlirun.targets.spirv.interface import reflect
from mlirun.testing.values import read_values, show

_PARAMETERS = [
    Parameter("", "f32", "scalar", "f32"),
    Parameter("", "i8", "scalar", "i8"),
    Parameter("", "memref<2x2xi1>", "memref", "i1", (2, 2)),
    Parameter("", "memref<*xbf16>", "unranked", "bf16"),
    Parameter("", "vector<2xf32>", "other"),
]


def read_ir(data):
    _print_and_read(source.parse(source.from_memory("fuzz.mlir", from_bytes(data))))


def read_bytecode(data):
    given = source.from_memory("fuzz.mlirbc", BYTECODE_MAGIC + data[4:])
    module = source.parse(given, skips_scripts=True)
    print_module(module, locations=True)  # Plain places are decoded only now.
    _print_and_read(module)


def _print_and_read(module):
    """What is accepted must also print, and read back, in both forms."""
    for generic in (False, True):
        printed = print_module(module, generic=generic)
        try:
            source.parse(source.from_memory("printed.mlir", printed))
        except mlirun.Error as error:
            raise AssertionError(f"unreadable: {error.message}\n{error}") from None


def read_pipeline(data):
    pipeline_text(parse_pipeline(from_bytes(data)))


def read_input(data):
    is_file = data.startswith(b"\x93")
    with tempfile.NamedTemporaryFile(suffix=".npy") if is_file else nullcontext() as file:
        if file:
            Path(file.name).write_bytes(data)
        text = file.name if file else from_bytes(data).replace("\0", "")  # As in a command line.
        for wanted in _PARAMETERS:
            with suppress(mlirun.Error):
                show(read_values([text], [wanted])[0], wanted.element)


def read_spirv(data):
    reflect(data)


READERS = {
    "ir": read_ir,
    "bytecode": read_bytecode,
    "pipeline": read_pipeline,
    "input": read_input,
    "spirv": read_spirv,
}


def target_of(kind):
    return known.named({"cuda": "sm_90a", "rocm": "gfx90a"}.get(kind, kind))


def compile_for(kind, text):
    """The whole compile of `mlirun run`, for a device that need not be present."""
    device = SimpleNamespace(kind=kind, name=kind, target=target_of(kind), checks=False)
    try:
        compile_request(
            Request(source.from_memory("fuzz.mlir", text), device, Libraries()), Stages()
        )
    except mlirun.Error as error:
        # LLVM may refuse an op that the program itself holds, but none that a pass has made.
        name, is_refused, _ = error.message.partition(" is refused by LLVM")
        assert not is_refused or name.strip("'") in text, error.message
        assert not error.message.startswith("LLVM cannot compile"), error.message
        raise
