"""The options of passes, and the steps that only upstream can take."""

import runpy
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest

import mlirun
from mlirun.passes.manager import registry
from mlirun.passes.manager.base import Foreign
from mlirun.passes.manager.options import options_of
from mlirun.passes.manager.text import make_step, parse_pipeline, pipeline_text

from helpers import oracle, support

GENERATOR = runpy.run_path(str(support.ROOT / "tools/generate_upstream_passes.py"))
SAXPY = (support.ROOT / "examples/saxpy.mlir").read_text()


@cache
def listed():
    return GENERATOR["listed_passes"](support.upstream("mlir-opt"))


def test_the_list_of_upstreams_passes_is_current():
    assert GENERATOR["NAMES"].read_text().split() == sorted(listed())


def test_each_pass_has_upstreams_options():
    shared = registry.UPSTREAM_NAMES.keys() & listed().keys()
    assert registry.UPSTREAM_NAMES.keys() - shared == {"gpu-lower-to-rocdl-pipeline"}
    lacking = {x: set(listed()[x]) - options_of(registry.find(x)).keys() for x in shared}
    assert {name: options for name, options in lacking.items() if options} == {}
    assert "client_api" in listed()["spirv-attach-target"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", sorted(set(registry.UPSTREAM_NAMES) - {"gpu-lower-to-rocdl-pipeline"})
)
def test_upstreams_dump_of_a_pass_is_accepted(name):
    options = "{convert-gpu-modules}" * (name == "test-convert-to-spirv")
    for inner in (
        name + options,
        f"func.func({name})",
        f"gpu.module({name})",
        f"spirv.module({name})",
    ):
        flags = f"--pass-pipeline=builtin.module({inner})", "--dump-pass-pipeline"
        dumped = support.call(support.upstream("mlir-opt"), *flags, status=None).stderr
        if dumped.startswith("Pass Manager") and "error" not in dumped:
            break
    ours = pipeline_text(parse_pipeline(dumped))
    assert "Foreign" not in repr(parse_pipeline(dumped))
    support.call(support.upstream("mlir-opt"), f"--pass-pipeline={ours}")


def refusal(*arguments):
    return support.call("mlirun-opt", *arguments, status=2).stderr


def test_an_absent_pass_is_refused_with_a_pipe_that_works(tmp_path):
    (tmp_path / "a b.mlir").write_text(SAXPY)
    said = refusal("a b.mlir", "--cse", "--control-flow-sink", "--canonicalize=top-down", "-o", "x")
    pipe = "mlirun-opt 'a b.mlir' --cse | mlir-opt --control-flow-sink"
    assert f"\n  {pipe} | mlirun-opt --canonicalize=top-down -o x\n" in said
    (tmp_path / "mlir-opt").symlink_to(support.upstream("mlir-opt"))
    script = f"PATH={tmp_path}:{Path(sys.executable).parent}:$PATH; {said.splitlines()[1]}"
    subprocess.run(["sh", "-ec", script], cwd=tmp_path, check=True)
    assert support.numbers(support.run((tmp_path / "x").read_text())) == list(range(10, 26, 2))


def test_the_pipe_keeps_the_nesting_of_a_pipeline():
    said = refusal("-p", "builtin.module(func.func(cse,affine-loop-unroll{unroll-factor=2}))")
    assert "mlirun-opt '--pass-pipeline=builtin.module(func.func(cse))' | mlir-opt" in said
    assert "module(func.func(affine-loop-unroll{unroll-factor=2}))'\n" in said


def test_an_option_that_cannot_be_obeyed_is_handed_over_too():
    assert isinstance(make_step("one-shot-bufferize", "test-analysis-only"), Foreign)
    assert not isinstance(make_step("one-shot-bufferize", "test-analysis-only=false"), Foreign)


@pytest.mark.parametrize(
    ("flag", "words"),
    [
        ("--affine-loop-tiel", "unknown pass 'affine-loop-tiel'; did you mean 'affine-loop-tile'"),
        ("--canonicalize=region-simplify=all", "it needs one of disabled, normal, aggressive"),
        ("--affine-loop-tile=tile-sizes=4,x", "it needs an integer"),
        ("--math-expand-ops=ops=tahn", "cannot expand 'tahn'"),
    ],
)
def test_a_mistake_is_named(flag, words):
    assert words in refusal(flag)


def test_the_range_of_complex_division():
    text = """func.func @f(%z: memref<complex<f32>>) {
      %x = memref.load %z[] : memref<complex<f32>>
      %y = complex.div %x, %x : complex<f32>
      memref.store %y, %z[] : memref<complex<f32>>
      return
    }"""

    def quotient(value, option):
        z = np.array(value, np.complex64)
        mlirun.compile(oracle.after(text, f"--convert-complex-to-standard={option}"), "cpu").f(z)
        return complex(z)

    assert (
        quotient(3e30 + 4e30j, "complex-range=improved")
        == quotient(3 + 4j, "complex-range=basic")
        == 1
    )
    assert np.isnan(quotient(3e30 + 4e30j, "complex-range=basic"))


ALLOCATING = """func.func @main() {
  %x = arith.constant 7 : i32
  %c2 = arith.constant 2 : index
  %m = memref.alloc() {alignment = 256} : memref<3xi32>
  memref.store %x, %m[%c2] : memref<3xi32>
  %address = memref.extract_aligned_pointer_as_index %m : memref<3xi32> -> index
  %low = arith.index_cast %address : index to i8
  %y = memref.load %m[%c2] : memref<3xi32>
  vector.print %low : i8
  vector.print %y : i32
  memref.dealloc %m : memref<3xi32>
  return
}"""


@pytest.mark.parametrize(
    "options",
    ["use-aligned-alloc", "use-generic-functions", "use-aligned-alloc use-generic-functions"],
)
def test_the_allocator_is_the_one_that_upstream_calls(options):
    def declared(text):
        return {op["sym_name"] for op in oracle.read(text).find("llvm.func")}

    flag = f"--finalize-memref-to-llvm={options}"
    assert declared(oracle.after(ALLOCATING, flag)) == declared(oracle.normal(ALLOCATING, flag))


def test_aligned_allocations_run():
    lowered = oracle.after(
        ALLOCATING,
        "--finalize-memref-to-llvm=use-aligned-alloc",
        "--convert-to-llvm",
        "--reconcile-unrealized-casts",
    )
    done = support.call("mlirun-runner", "--entry-point-result=void", stdin=lowered)
    assert support.numbers(done.stdout) == [0, 7]


TENSORS = """func.func @f(%t: tensor<1x4xf32>, %x: f32, %i: index) -> tensor<1x4xf32> {
  %filled = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]} outs(%t : tensor<1x4xf32>) {
  ^bb0(%old: f32):
    %new = arith.addf %old, %x : f32
    linalg.yield %new : f32
  } -> tensor<1x4xf32>
  %changed = tensor.insert %x into %filled[%i, %i] : tensor<1x4xf32>
  return %changed : tensor<1x4xf32>
}"""


@pytest.mark.parametrize(
    ("flag", "there", "absent"),
    [
        ("--one-shot-bufferize=dialect-filter=linalg", "tensor.insert", "outs(%arg0"),
        ("--one-shot-bufferize=dialect-filter=tensor", "-> tensor<1x4xf32>\n", "tensor.insert"),
        ("--linalg-fold-unit-extent-dims=use-rank-reducing-slices", "extract_slice", "_shape"),
    ],
)
def test_options_on_tensors(flag, there, absent):
    text = oracle.after(TENSORS, flag)
    assert there in text
    assert absent not in text
    result = mlirun.compile(text, "cpu").f(np.arange(4, dtype=np.float32)[None], 10, 0)
    assert result.tolist() == [[10, 11, 12, 13]]


def test_a_function_without_analysis_copies():
    flag = "--one-shot-bufferize=bufferize-function-boundaries"
    flag += " function-boundary-type-conversion=identity-layout-map"
    assert "memref.copy" not in oracle.after(TENSORS, flag)
    assert "memref.copy" in oracle.after(TENSORS, f"{flag} no-analysis-func-filter=f")


CALLING = """func.func private @twice(%x: i32) -> i32 {
  %a = arith.addi %x, %x : i32
  %b = arith.addi %x, %x : i32
  %c = arith.muli %a, %b : i32
  return %c : i32
}
func.func @f() -> i32 {
  %x = arith.constant 3 : i32
  %y = call @twice(%x) : (i32) -> i32
  return %y : i32
}"""


def test_the_options_of_inline():
    assert "constant 36" in oracle.after(CALLING, "--inline")
    assert oracle.after(CALLING, "--inline=default-pipeline=''").count("addi") == 2
    assert oracle.after(CALLING, "--inline=op-pipelines=func.func(cse)").count("addi") == 1
    assert "call @twice" in oracle.after(CALLING, "--inline=inlining-threshold=100")


def test_blocks_stay_apart_without_region_simplify():
    text = "func.func @f() {\n cf.br ^next\n^next:\n return\n}"
    assert "cf.br" in oracle.after(text, "--canonicalize=region-simplify=disabled")
    assert "cf.br" not in oracle.after(text, "--canonicalize")


def test_options_of_kernel_modules():
    layout = "#dlti.dl_spec<index = 64 : i32>"
    outlined = oracle.after(SAXPY, f"--gpu-kernel-outlining=data-layout-str='{layout}'")
    assert f"dlti.dl_spec = {layout}" in outlined
    kept = oracle.after(outlined, "--convert-gpu-to-nvvm=allowed-dialects=arith")
    assert "nvvm.read" in kept.split("gpu.module")[1]
    assert "memref.load" in kept.split("gpu.module")[1]
    attached = oracle.after(outlined, "--nvvm-attach-target", "--convert-to-llvm=dynamic")
    placed = oracle.after(
        attached,
        "--gpu-to-llvm",
        "--reconcile-unrealized-casts",
        "--gpu-module-to-binary=format=isa section=.gpu",
    )
    assert (
        'section ".gpu"'
        in support.call("mlirun-translate", "--mlir-to-llvmir", stdin=placed).stdout
    )


def test_opencl_has_address_spaces():
    text = """spirv.module Physical64 OpenCL {
      spirv.func @f(%p: !spirv.ptr<f32, Workgroup>) "None" { spirv.Return }
    }"""
    flag = "--convert-spirv-to-llvm=client-api=OpenCL"
    for converted in (oracle.after(text, flag), oracle.normal(text, flag)):
        assert "!llvm.ptr<3>" in converted
