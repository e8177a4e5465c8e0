"""Upstream's ways from loops and vectors to a GPU."""

import re
from itertools import takewhile

import numpy as np
import pytest

import mlirun
from mlirun.ir.effects import memrefs

from helpers import oracle, support

A, B = np.arange(12.0).reshape(3, 4) - 5, np.arange(8.0).reshape(4, 2) % 3
LAYER = f"""func.func @layer(%a: tensor<3x4xf32>, %b: tensor<4x2xf32>) -> tensor<3x2xf32> {{
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<3x2xf32>
  %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<3x2xf32>) -> tensor<3x2xf32>
  %product = linalg.matmul ins(%a, %b : tensor<3x4xf32>, tensor<4x2xf32>)
                           outs(%zeros : tensor<3x2xf32>) -> tensor<3x2xf32>
  %square = linalg.square ins(%product : tensor<3x2xf32>)
      outs(%empty : tensor<3x2xf32>) -> tensor<3x2xf32>
  return %square : tensor<3x2xf32>
}}
func.func @main() {{
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %a = arith.constant dense<{A.tolist()}> : tensor<3x4xf32>
  %b = arith.constant dense<{B.tolist()}> : tensor<4x2xf32>
  %y = call @layer(%a, %b) : (tensor<3x4xf32>, tensor<4x2xf32>) -> tensor<3x2xf32>
  %start = arith.constant dense<0.0> : tensor<3xf32>
  %sums = linalg.reduce {{ arith.addf }} ins(%y : tensor<3x2xf32>)
      outs(%start : tensor<3xf32>) dimensions = [1]
  %all = vector.transfer_read %sums[%c0], %zero : tensor<3xf32>, vector<3xf32>
  vector.print %all : vector<3xf32>
  return
}}"""
ONTO_GPU = (
    "canonicalize,one-shot-bufferize{{bufferize-function-boundaries {layout}}},canonicalize,"
    "convert-linalg-to-affine-loops,func.func(affine-loop-invariant-code-motion),"
    "func.func(convert-affine-for-to-gpu),gpu-kernel-outlining,lower-affine,"
    "gpu-decompose-memrefs,expand-strided-metadata,normalize-memrefs"
)
IDENTITY = "function-boundary-type-conversion=identity-layout-map"
TO_NVVM = {
    "pipeline": ("", "gpu-lower-to-nvvm-pipeline{cubin-format=isa cubin-chip=sm_80}"),
    "passes": (
        IDENTITY,
        "gpu.module(convert-gpu-to-nvvm{index-bitwidth=0 use-bare-ptr-memref-call-conv}),"
        "nvvm-attach-target{chip=sm_80 features=+ptx80 O=3},convert-nvvm-to-llvm,"
        "reconcile-unrealized-casts,"
        "gpu-to-llvm{use-bare-pointers-for-host use-bare-pointers-for-kernels},"
        "gpu-module-to-binary{format=isa},reconcile-unrealized-casts",
    ),
}
SUMS = ((A @ B) ** 2).sum(1).tolist()


def tutorial(layout, *rest):
    passes = ",".join([ONTO_GPU.format(layout=layout), *rest])
    return support.opt(LAYER, f"--pass-pipeline=builtin.module({passes})")


@pytest.mark.slow
def test_the_tutorials_passes_keep_the_meaning(device):
    assert support.numbers(support.run(tutorial(""), device)) == SUMS


def test_each_launch_can_reach_its_memory():
    for launch in oracle.read(tutorial(IDENTITY)).find("gpu.launch_func"):
        ops = launch.block.ops()
        following = takewhile(
            lambda op: op.name == "gpu.host_unregister", ops[ops.index(launch) + 1 :]
        )
        registered = {op.operands[0].op.operands[0] for op in following}
        assert registered == set(memrefs(launch.group("args")))


@pytest.mark.parametrize("way", TO_NVVM)
def test_the_tutorials_pipeline_reaches_llvm(way):
    text = support.call(
        "mlirun-translate", "--mlir-to-llvmir", stdin=tutorial(*TO_NVVM[way])
    ).stdout
    assert text.count("call void @mgpuLaunchKernel") == 4


@pytest.mark.parametrize("device", ["cuda"], indirect=True)
@pytest.mark.parametrize("way", TO_NVVM)
def test_the_tutorials_pipeline_runs(way, device):
    flags = "--entry-point-result=void", "--shared-libs=libmlir_cuda_runtime.so"
    done = support.call("mlirun-runner", *flags, stdin=tutorial(*TO_NVVM[way]))
    assert support.numbers(done.stdout) == SUMS


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(0, 5), (3, 2500), (70000, 2)])
@pytest.mark.parametrize("is_static", [True, False])
def test_loops_that_no_launch_can_hold(shape, is_static, device):
    type = "memref<{}x{}xi32>".format(*(shape if is_static else "??"))
    text = support.function(
        f"%x: {type}", f"linalg.add ins(%x, %x : {type}, {type}) outs(%x : {type})"
    )
    text = oracle.after(text, "--convert-linalg-to-affine-loops", "--convert-affine-for-to-gpu")
    x = np.arange(np.prod(shape), dtype=np.int32).reshape(shape)
    doubled = 2 * x
    mlirun.compile(text, device).f(x)
    assert "gpu.launch" in text
    assert np.array_equal(x, doubled)


def product(sizes, factor, sum, maps):
    """`out = -(a b + 2)`, where each of the three may be stored transposed."""
    extents = dict(zip("mnk", sizes, strict=True))
    shapes = [[extents[x] for x in each] for each in maps]
    a, b, out = (
        "{}x{}x{}".format(*x, y) for x, y in zip(shapes, (factor, factor, sum), strict=True)
    )
    walks = ", ".join(f"affine_map<(m, n, k) -> ({x}, {y})>" for x, y in maps)
    zero, two, subtract = ("0", "2", "subi") if factor == "i8" else ("0.0", "2.0", "subf")
    inside = "{in_bounds = [true, true]}"
    body = f"""%pad = arith.constant {zero} : {factor}
      %x = vector.transfer_read %a[%c0, %c0], %pad {inside} : memref<{a}>, vector<{a}>
      %y = vector.transfer_read %b[%c0, %c0], %pad {inside} : memref<{b}>, vector<{b}>
      %sum = vector.contract {{indexing_maps = [{walks}],
          iterator_types = ["parallel", "parallel", "reduction"]}}
          %x, %y, %two : vector<{a}>, vector<{b}> into vector<{out}>
      %negated = arith.{subtract} %zero, %sum : vector<{out}>
      vector.transfer_write %negated, %out[%c0, %c0] {inside} : vector<{out}>, memref<{out}>"""
    text = support.function(
        f"%a: memref<{a}>, %b: memref<{b}>, %out: memref<{out}>",
        f"%two = arith.constant dense<{two}> : vector<{out}>",
        f"%zero = arith.constant dense<{zero}> : vector<{out}>",
        support.launch(body, 1, 32),
    )
    return text, shapes


DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i8": np.int8, "i32": np.int32}
LAYOUTS = [("mk", "kn", "mn"), ("km", "nk", "mn"), ("mk", "nk", "nm")]


def check_product(device, flag, made, sizes, factor, sum, maps):
    text, shapes = product(sizes, factor, sum, maps)
    text = oracle.after(text, flag)
    assert made in text
    assert "vector.contract" not in text
    rng = np.random.default_rng(0)
    a, b = (rng.integers(-4, 5, shape).astype(DTYPES[factor]) for shape in shapes[:2])
    out = np.zeros(shapes[2], DTYPES[sum])
    mlirun.compile(text, device).f(a, b, out)
    assert np.array_equal(out, -2 - np.einsum("{},{}->{}".format(*maps), a, b, dtype=np.float64))


@pytest.mark.slow
@pytest.mark.parametrize("maps", LAYOUTS, ids="-".join)
@pytest.mark.parametrize(("factor", "sum"), [("f16", "f32"), ("i8", "i32")])
@pytest.mark.parametrize("device", ["cpu", "cuda"], indirect=True)
def test_products_as_matrices(device, factor, sum, maps):
    flag = "--convert-vector-to-gpu"
    check_product(device, flag, "subgroup_mma_compute", (16, 16, 16), factor, sum, maps)


FRAGMENTS = [
    ((16, 8, 16), "f16", "f32"),
    ((16, 8, 8), "f16", "f16"),
    ((16, 8, 8), "f32", "f32"),
    ((16, 8, 32), "i8", "i32"),
    ((8, 8, 4), "f64", "f64"),
]


@pytest.mark.parametrize("maps", LAYOUTS[:2], ids="-".join)
@pytest.mark.parametrize("case", FRAGMENTS, ids=str)
@pytest.mark.parametrize("device", ["cuda"], indirect=True)
def test_products_as_fragments(device, case, maps):
    check_product(device, "--convert-vector-to-gpu=use-nvgpu", "nvgpu.mma.sync", *case, maps)


@pytest.mark.parametrize("case", FRAGMENTS, ids=str)
def test_upstream_takes_the_fragments(case):
    text = oracle.after(product(*case, LAYOUTS[0])[0], "--convert-vector-to-gpu=use-nvgpu")
    assert "nvgpu.mma.sync" in oracle.normal(text)
    assert "nvvm.mma.sync" in oracle.after(
        text, "--gpu-kernel-outlining", "--convert-nvgpu-to-nvvm"
    )


def test_a_product_whose_sum_is_used_as_a_vector_stays():
    text = product((16, 16, 16), "f16", "f32", LAYOUTS[0])[0].replace("arith.subf", "math.atan2")
    assert "subgroup_mma" not in oracle.after(text, "--convert-vector-to-gpu")


@pytest.mark.slow
@pytest.mark.parametrize("device", ["vulkan"], indirect=True)
def test_index_ops_as_spirv(device):
    names = "add sub mul divs rems ceildivs floordivs maxs minu shl shru and xor".split()
    lines = [f"%v{at + 1} = index.{name} %v{at}, %k" for at, name in enumerate(names)]
    lines += [f"%s{at + 1} = index.add %s{at}, %v{at + 1}" for at in range(len(names))]
    body = f"""%k = index.constant 3
      %far = index.constant -77
      %v0 = index.mul %i, %far
      %is_less = index.cmp slt(%v0, %far)
      %s0 = arith.select %is_less, %k, %far : index
      {chr(10).join(lines)}
      %x = index.casts %s{len(names)} : index to i32
      memref.store %x, %m[%i] : memref<3xi32>
      gpu.return"""
    shader = (support.ROOT / "tests/lit/vulkan.mlir").read_text()
    text = re.sub(
        r"(%i = gpu.block_id x\n).*?gpu.return", lambda x: x[1] + body, shader, flags=re.S
    )

    def output(converted):
        assert " index." not in converted
        lowered = support.opt(converted, "--test-vulkan-runner-pipeline")
        flags = "--entry-point-result=void", "--no-vulkan-timing"
        return support.call("mlirun-runner", *flags, stdin=lowered).stdout.splitlines()[-1]

    flag = "--convert-index-to-spirv"
    assert output(support.opt(text, flag)) == "[-38,  -502,  -883]"
    text = text.replace("floordivs", "divs")  # Upstream's is one too low where it divides 0.
    theirs = support.call(support.upstream("mlir-opt"), flag, stdin=text).stdout
    assert output(support.opt(text, flag)) == output(theirs)
