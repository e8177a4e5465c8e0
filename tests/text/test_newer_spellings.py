"""The text of LLVM 23 and 24, as today's pip packages print it."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import mlirun
from mlirun.syntax.printer import print_module

from helpers import bytecode, fuzz_seeds, oracle, support

_, _, CASES = Path(__file__).with_name("newer_spellings.txt").read_text().partition("\n")
PAIRS = [case.strip().split("\n") for case in CASES.split("\n\n")]
PARAMETERS = (
    "%i: i32, %x: f32, %n: index, %m: memref<4xf32>, %v: vector<4xf32>, %w: vector<4x4xf32>,"
    " %k: vector<4xi1>, %p: !llvm.ptr, %p3: !llvm.ptr<3>"
)


@pytest.mark.parametrize(("newer", "today"), PAIRS, ids=[pair[0][:50] for pair in PAIRS])
def test_a_line(newer, today):
    def whole(line):
        return f"func.func @f({PARAMETERS}) {{\n{line}\nreturn\n}}"

    if today.startswith("//"):
        with pytest.raises(mlirun.CompileError, match=rf"case.mlir:2:\d+: error: {today[3:]}"):
            oracle.read(whole(newer))
    else:
        assert oracle.normal(oracle.after(whole(newer))) == oracle.normal(whole(today))


def meaning(text):
    """Without what only restates a default, or is cached."""
    module = oracle.read(text)
    for op in module.walk():
        op.attrs.pop("linalg.memoized_indexing_maps", None)
        op.props.pop("waitGroup", None)
    return print_module(module)


@pytest.mark.slow
@pytest.mark.parametrize(("package", "least"), [("iree", 120), ("torch", 120), ("jax", 30)])
def test_the_tests_programs_after_a_package_has_printed_them(package, least):
    generator, reprinted = bytecode.generator(), 0
    ir = support.need_module(f"{generator.PACKAGES[package]}.ir")
    with generator.context_of(package, ir) as context:
        context.enable_multithreading(False)
        # Debug information is kept as it is written, so its new fields would differ.
        for text in (each for each in fuzz_seeds.programs() if "#llvm.di_" not in each):
            try:
                module, _ = ir.Module.parse(text).operation, oracle.read(text)
            except (ir.MLIRError, mlirun.CompileError):
                continue
            by_22 = support.call(support.upstream("mlir-opt"), stdin=text, status=None).stdout
            expected = meaning(by_22 or text)
            for generic in (False, True):
                assert meaning(module.get_asm(print_generic_op_form=generic)) == expected
            reprinted += 1
    assert reprinted >= least


VALUES = np.array([0, -0.0, 1e-40, -1e-40, 1.00390625, -3.5, np.nan, np.inf], np.float32)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("%z = arith.maximumnumf %x, %y : f32", np.fmax(VALUES, VALUES[::-1])),
        ("%z = arith.minimumnumf %x, %y : f32", np.fmin(VALUES, VALUES[::-1])),
        ("%z = arith.flush_denormals %x : f32", VALUES * (abs(VALUES) > 1e-38)),
        (
            "%h = arith.truncf %x : f32 to f16\n%b = arith.convertf %h : f16 to bf16\n"
            "%z = arith.extf %b : bf16 to f32",
            VALUES.astype(np.float16).astype(ml_dtypes.bfloat16).astype(np.float32),
        ),
    ],
    ids=["maximumnumf", "minimumnumf", "flush_denormals", "convertf"],
)
def test_new_arith_ops(body, expected):
    text = f"""func.func @f(%x: f32, %y: f32) -> f32 {{ {body} return %z : f32 }}"""
    function = mlirun.compile(text, "cpu").f
    got = np.array(list(map(function, VALUES, VALUES[::-1])), np.float32)
    assert str(got) == str(expected)  # The text shows the sign of zero, and no NaN's payload.


def test_new_elementwise_kinds():
    line = "linalg.elementwise <atan> ins(%m : memref<4xf64>) outs(%m : memref<4xf64>)"
    x = np.arange(4.0)
    mlirun.compile(support.function("%m: memref<4xf64>", line), "cpu").f(x)
    np.testing.assert_allclose(x, np.arctan(np.arange(4.0)))


def test_ballot(device):
    body = """%rest = arith.remui %tx, %c3 : index
      %is_on = arith.cmpi eq, %rest, %c0 : index
      %bits = gpu.ballot %is_on : i32
      memref.store %bits, %out[%tx] : memref<4xi32>"""
    out = np.zeros(4, np.int32)
    text = support.function("%out: memref<4xi32>", support.launch(body, 1, 4))
    mlirun.compile(text, device).f(out)
    assert out.tolist() == [0b1001] * 4
