"""The passes that expand arith ops or widen floats, beside upstream's."""

import pytest

from helpers import oracle, support

BF16, F16 = "vector<4xbf16>", "vector<4xf16>"
PROGRAM = f"""
memref.global @numbers : memref<4xf32> = dense<[1.00390625, 1.01171875, -3.0e38, 1.0e-39]>
func.func @show(%x: {BF16}) {{
  %wide = arith.extf %x : {BF16} to vector<4xf32>
  %bits = arith.bitcast %wide : vector<4xf32> to vector<4xi32>
  vector.print %bits : vector<4xi32>
  return
}}
func.func @work(%x: vector<4xf32>, %h: {F16}, %n: i32, %d: i32) {{
  %b = arith.truncf %x : vector<4xf32> to {BF16}
  call @show(%b) : ({BF16}) -> ()
  %square = arith.mulf %b, %b : {BF16}
  %less = arith.cmpf olt, %square, %b : {BF16}
  %chosen = arith.select %less, %b, %square : vector<4xi1>, {BF16}
  %root = math.sqrt %chosen : {BF16}
  call @show(%root) : ({BF16}) -> ()
  %sum = vector.reduction <add>, %h : {F16} into f16
  vector.print %sum : f16
  %power = math.exp2 %h : {F16}
  %most = arith.maximumf %power, %h : {F16}
  vector.print %most : {F16}
  %quotient = arith.floordivsi %n, %d : i32
  %real = arith.sitofp %quotient : i32 to f16
  vector.print %real : f16
  return
}}
func.func @main() {{
  %c0 = arith.constant 0 : index
  %numbers = memref.get_global @numbers : memref<4xf32>
  %x = vector.load %numbers[%c0] : memref<4xf32>, vector<4xf32>
  %h = arith.constant dense<[2048.0, 1.0, 1.0, -0.25]> : {F16}
  %n = arith.constant -7 : i32
  %d = arith.constant 2 : i32
  call @work(%x, %h, %n, %d) : (vector<4xf32>, {F16}, i32, i32) -> ()
  return
}}
"""


def typed_ops(text):
    """The name and first operand's type of each op that computes with floats."""
    ops = oracle.read(text).walk()
    names = ("mulf", "cmpf", "sqrt", "exp2", "reduction")
    return [(x.name, str(x.operands[0].type)) for x in ops if x.name.endswith(names)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "flag",
    [
        "--arith-expand",
        "--arith-expand=include-bf16 include-f4e2m1 include-f8e8m0",
        "--arith-emulate-unsupported-floats=source-types=bf16,f16,f4E2M1FN",
        "--arith-emulate-unsupported-floats=source-types=f16 target-type=f64",
        "--math-extend-to-supported-types",
        "--math-extend-to-supported-types=extra-types=f16 target-type=f64",
    ],
)
def test_ours_and_upstream_s_give_the_same_output(flag):
    ours = support.opt(PROGRAM, flag)
    theirs = support.call(support.upstream("mlir-opt"), flag, stdin=PROGRAM).stdout
    # Upstream's runner cannot read what its own lowering makes of that flag on a conversion.
    expected = oracle.upstream_output(theirs.replace("fastmath<contract>", ""))
    assert oracle.upstream_output(ours) == support.run(ours) == support.run(theirs) == expected
    if "expand" not in flag:
        assert typed_ops(ours) == typed_ops(theirs) != typed_ops(PROGRAM)


def test_conversions_of_bf16_are_expanded_only_on_request():
    for options, count in (("", 2), ("include-bf16", 0)):
        expanded = oracle.read(support.opt(PROGRAM, f"--arith-expand={options}"))
        assert len(expanded.find("arith.extf", "arith.truncf")) == count
        assert not expanded.find("arith.floordivsi", "arith.maximumf")


@pytest.mark.slow
def test_tensors_and_masked_ops_are_widened_too():
    vector, tensor = "vector<4xf8E5M2>", "tensor<4xf8E5M2>"
    text = support.function(
        f"%t: {tensor}",
        f"""%twice = arith.addf %t, %t : {tensor}
        %pad = arith.constant 0.0 : f8E5M2
        %v = vector.transfer_read %twice[%c0], %pad : {tensor}, {vector}
        %mask = vector.create_mask %c3 : vector<4xi1>
        %sum = vector.mask %mask {{ vector.reduction <add>, %v : {vector} into f8E5M2 }}
          : vector<4xi1> -> f8E5M2""",
        results="f8E5M2",
        returned="%sum",
    )
    widened = support.opt(text, "--arith-emulate-unsupported-floats=source-types=f8E5M2")
    assert "tensor<4xf32>" in widened
    outputs = [support.run(x, "cpu", "--input", "4,0.5,0.5,7") for x in (text, widened)]
    assert outputs == ["8\n", "10\n"]  # Only the first rounds after each step.


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--arith-emulate-unsupported-floats=source-types=i8", "needs float types, but got 'i8'"),
        ("--arith-emulate-unsupported-floats=source-types=f32", "among the source-types"),
        ("--math-extend-to-supported-types=target-type=f80", "but got 'f80'"),
        ("--math-extend-to-supported-types=target-type=f16", "15:11: error: 'math.sqrt' on bf16"),
    ],
)
def test_types_that_cannot_work_are_refused(flag, message):
    done = support.call("mlirun-opt", flag, stdin=PROGRAM, status=None)
    assert done.returncode and message in done.stderr
