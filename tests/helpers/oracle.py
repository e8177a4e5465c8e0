"""Upstream's tools as the judge of syntax and of values."""

from pathlib import Path

from mlirun.ir.verifier import verify
from mlirun.passes.manager.base import Context, run_steps
from mlirun.passes.manager.text import make_step
from mlirun.program.compile.source import from_memory, parse
from mlirun.syntax.printer import print_module

from helpers import support

LOWERING = (
    "--expand-realloc --convert-linalg-to-loops --affine-expand-index-ops"
    " --lower-affine --convert-complex-to-standard"
    " --func.func(lower-vector-mask,lower-vector-multi-reduction,test-vector-scan-lowering)"
    " --convert-vector-to-scf=full-unroll --expand-strided-metadata --lower-affine --arith-expand"
    " --convert-scf-to-cf --convert-vector-to-llvm --convert-math-to-llvm"
    " --convert-math-to-libm --convert-to-llvm"
    " --reconcile-unrealized-casts"
)


def read(text):
    return parse(from_memory("case.mlir", text))


def after(text, *flags):
    """What `mlirun-opt` prints with these passes, without the start of a process."""
    module = read(text)
    steps = [make_step(*flag.lstrip("-").split("=", 1)) for flag in flags]
    run_steps(steps, module, Context())
    verify(module)
    return print_module(module)


def normal(text, *flags):
    tool = support.upstream("mlir-opt")
    return support.call(tool, "--mlir-print-op-generic", *flags, stdin=text).stdout


def check_round_trip(text):
    """Upstream sees the same IR in the text and in each of our ways to print it."""
    expected = normal(text)
    custom = support.call(support.upstream("mlir-opt"), stdin=text).stdout
    for source in (text, expected, custom):
        for generic in (False, True):
            assert normal(print_module(read(source), generic=generic)) == expected


def upstream_output(text):
    """What `mlir-opt | mlir-runner` prints for a program without gpu ops."""
    steps = [
        "{}{{{}}}".format(*step.split("=")) if "=" in step else step
        for step in LOWERING.replace("--", "").split()
    ]
    pipeline = f"--pass-pipeline=builtin.module({','.join(steps)})"
    lowered = support.call(support.upstream("mlir-opt"), pipeline, stdin=text).stdout
    runner = support.upstream("mlir-runner")
    folder = Path(runner).resolve().parents[1] / "lib"
    libraries = ",".join(str(folder / f"libmlir_{x}runner_utils.so") for x in ("c_", ""))
    options = "--entry-point-result=void", f"--shared-libs={libraries}"
    return support.call(runner, *options, stdin=lowered).stdout
