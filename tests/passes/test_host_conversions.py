from pathlib import Path

import pytest

from helpers import support

PROGRAM = Path(__file__).with_name("host_program.mlir").read_text()
EXPECTED = [-15, -14, 20, -10, -9, 9, -8, -7, 20, 7, 11, 13, -100, -100, 3, 5, 2.5]
PASSES = [
    "--convert-vector-to-scf",
    "--expand-strided-metadata",
    "--lower-affine",
    "--convert-scf-to-cf",
    "--arith-expand",
    "--convert-vector-to-llvm",
    "--convert-math-to-llvm",
    "--finalize-memref-to-llvm",
    "--convert-func-to-llvm",
    "--convert-index-to-llvm",
    "--convert-arith-to-llvm",
    "--convert-cf-to-llvm",
    "--convert-ub-to-llvm",
    "--canonicalize",
    "--cse",
    "--reconcile-unrealized-casts",
]


def ran(text):
    done = support.call("mlirun-runner", "--entry-point-result=void", stdin=text)
    return support.numbers(done.stdout)


def test_run_needs_no_pipeline():
    assert support.numbers(support.run(PROGRAM)) == EXPECTED


@pytest.mark.parametrize(
    "passes",
    [
        PASSES,
        [*PASSES[:4], *PASSES[4:13][::-1], PASSES[-1]],
        ["--inline", "--gpu-to-llvm", "--symbol-dce"],
        ["--convert-scf-to-cf", "--lower-affine", "--convert-to-llvm", PASSES[-1]],
    ],
    ids=["in order", "in reverse", "gpu-to-llvm", "convert-to-llvm"],
)
def test_any_order_of_conversions(passes):
    assert ran(support.opt(PROGRAM, *passes)) == EXPECTED


@pytest.mark.parametrize("cut", range(0, len(PASSES) + 1, 2))
@pytest.mark.slow
def test_upstream_can_take_over_and_hand_over(cut):
    upstream = support.upstream("mlir-opt")
    theirs_first = support.call(upstream, *PASSES[:cut], stdin=PROGRAM).stdout
    assert ran(support.opt(theirs_first, *PASSES[cut:])) == EXPECTED
    ours_first = support.opt(PROGRAM, *PASSES[:cut])
    assert ran(support.call(upstream, *PASSES[cut:], stdin=ours_first).stdout) == EXPECTED


def test_a_conversion_leaves_other_dialects_alone():
    text = support.opt(PROGRAM, "--convert-math-to-llvm")
    assert "math." not in text
    assert text.count("arith.") == support.opt(PROGRAM).count("arith.")


def test_canonicalize_folds_and_cse_merges():
    text = support.function(
        "%x: index",
        "%six = arith.muli %c2, %c3 : index",
        "%is = arith.cmpi ult, %six, %c4 : index",
        "%y = scf.if %is -> index { scf.yield %c0 : index } else { scf.yield %x : index }",
        "%a = arith.muli %y, %six : index",
        "%b = arith.muli %x, %six : index",
        "%sum = arith.addi %a, %b : index",
        results="index",
        returned="%sum",
    )
    folded = support.opt(text, "-canonicalize", "-cse")
    assert "scf.if" not in folded
    assert folded.count("arith.muli") == folded.count("arith.constant") == 1
    assert "arith.constant 12 : index" in folded


def test_nested_passes_run_only_where_they_are_nested():
    dead = "func.func @f() { %0 = arith.constant 7 : i32 return }"
    text = support.opt(
        f"{dead} gpu.module @m {{ {dead} }}", "--pass-pipeline=builtin.module(gpu.module(cse))"
    )
    host, kernels = text.split("gpu.module")
    assert "constant" in host
    assert "constant" not in kernels
