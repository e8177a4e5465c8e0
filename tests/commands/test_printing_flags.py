"""Flags that only change what is shown, against what upstream shows."""

import re

import pytest

from helpers import oracle, support

CONSTANTS = """memref.global @few : memref<2xi32> = dense<[1, 2]>
memref.global @many : memref<3xi32> = dense<[1, 2, 3]>
memref.global @same : memref<9xi32> = dense<4>
memref.global @short : memref<1xi8> = dense_resource<short>
memref.global @long : memref<2xi8> = dense_resource<long>
func.func @f() -> vector<3xi8> attributes {listed = [dense<[1, 2, 3]> : tensor<3xi8>]} {
  %x = arith.constant dense<[1, 2, 3]> : vector<3xi8>
  return %x : vector<3xi8>
}
{-# dialect_resources: { builtin: { short: "0x0100000007", long: "0x010000000708" } } #-}
"""


@pytest.mark.parametrize(
    "flag", ["--mlir-elide-elementsattrs-if-larger=2", "--mlir-elide-resource-strings-if-larger=14"]
)
def test_eliding(flag):
    def data(text):
        return re.findall(r'dense\w*<.*?>|"0x\w*"', text)

    theirs = support.call(support.upstream("mlir-opt"), flag, stdin=CONSTANTS).stdout
    assert data(support.opt(CONSTANTS, flag)) == data(theirs) != data(support.opt(CONSTANTS))


def dumps(text, *flags, status=0):
    said = support.call("mlirun-opt", *flags, stdin=text, status=status).stderr
    return re.findall(r"IR Dump (.*) //-----", said)


def test_printing_after_a_change_or_a_failure():
    text = support.function("", "%dead = arith.addi %c1, %c2 : index")
    flags = "--symbol-dce", "--cse", "--cse", "--mlir-print-ir-after-all"
    assert len(dumps(text, *flags)) == 3
    assert dumps(text, *flags, "--mlir-print-ir-after-change") == ["After CSE (cse)"]
    launching = support.function("", support.launch(""))
    failed = dumps(launching, "--cse", "--gpu-to-llvm", "--mlir-print-ir-after-failure", status=1)
    assert failed == ["After GpuToLLVM Failed (gpu-to-llvm)"]


def test_the_dialects_are_listed():
    head, _, names = support.opt("", "--show-dialects").strip().partition(": ")
    assert head == "Available Dialects"
    assert {"arith", "gpu", "linalg", "mpi"} < set(names.split(","))


def test_a_pass_reports_an_error_in_each_function():
    loop = """func.func @{}(%x: i32) {{
      // expected-error @+1 {{{{gives results}}}}
      %y = affine.for %i = 0 to 4 iter_args(%z = %x) -> i32 {{ affine.yield %z : i32 }}
      return
    }}
    """
    text, flags = (
        loop.format("f") + loop.format("g"),
        ["--convert-affine-for-to-gpu", "--verify-diagnostics"],
    )
    assert support.opt(text, *flags) == ""
    unexpected = text[::-1].replace("expected-error"[::-1], "", 1)[::-1]
    assert (
        ":8:12: error: unexpected"
        in support.call("mlirun-opt", *flags, stdin=unexpected, status=1).stderr
    )


def test_the_dumped_object_links_by_itself(tmp_path):
    elements = ", ".join(map(str, range(2000)))
    text = f"""memref.global "private" constant @table : memref<2000xi32> = dense<[{elements}]>
    func.func @main() -> i32 {{
      %table = memref.get_global @table : memref<2000xi32>
      %x = affine.load %table[42] : memref<2000xi32>
      return %x : i32
    }}"""
    lowered = oracle.after(
        text, "--lower-affine", "--convert-to-llvm", "--reconcile-unrealized-casts"
    )
    (tmp_path / "a.mlir").write_text(lowered)
    flags = "--entry-point-result=i32", "--dump-object-file"
    assert support.call("mlirun-runner", "a.mlir", *flags, cwd=tmp_path).stdout == "42\n"
    support.call(support.need_tool("cc"), "a.mlir.o", "-o", "a", cwd=tmp_path)
    support.call(str(tmp_path / "a"), status=42)
    refused = support.call(
        "mlirun-runner", "a.mlir", *flags, "--object-filename=a.mlir", cwd=tmp_path, status=2
    )
    assert "is the program itself" in refused.stderr
