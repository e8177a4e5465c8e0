"""`mlirun-translate`: lowered MLIR as LLVM IR or as a SPIR-V binary."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from mlirun.cli.parser import Parser
from mlirun.cli.process import run_command
from mlirun.program.compile import source
from mlirun.support.files import write_output
from mlirun.targets.llvm import backend

if TYPE_CHECKING:
    from mlirun.ir.core import Operation


def main() -> NoReturn:
    run_command("mlirun-translate", command)


def command(arguments: Sequence[str]) -> int:
    parser = Parser("mlirun-translate", "Translate lowered MLIR to LLVM IR or SPIR-V.")
    add = parser.add_argument
    add("file", nargs="?", default="-", help="by default, standard input")
    add("-o", dest="output", default="-", metavar="FILE", help="by default, standard output")
    add("--mlir-to-llvmir", action="store_true", help="the llvm dialect and binaries, as LLVM IR")
    add("--serialize-spirv", action="store_true", help="the file's one spirv.module, as a binary")
    add("--no-implicit-module", action="store_true", help="never needed, and so without effect")
    options = parser.parse(arguments)
    if options.mlir_to_llvmir == options.serialize_spirv:
        parser.error("choose one of --mlir-to-llvmir and --serialize-spirv")
    if options.mlir_to_llvmir:
        backend.start()
    module = source.parse(source.read(options.file))
    write_output(options.output, (_llvm_ir if options.mlir_to_llvmir else _spirv)(module))
    return 0


def _llvm_ir(module: Operation) -> bytes:
    from mlirun.targets.standalone import translate

    return translate(module)


def _spirv(module: Operation) -> bytes:
    from mlirun.targets.spirv.module import to_binary

    found = module.find("spirv.module")
    if len(found) != 1:
        raise (found[1] if found else module).error(f"needs one 'spirv.module', not {len(found)}")
    return to_binary(found[0], None)
