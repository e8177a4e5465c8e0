"""Each named pipeline, cut after every pass, with the two halves done by different tools."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from mlirun.passes.kernels.binary import ModuleToBinary
from mlirun.passes.manager.base import Context, Nested, Pipeline, run_steps
from mlirun.passes.manager.text import make_step, parse_pipeline, pipeline_text
from mlirun.program.compile.source import parse
from mlirun.support.location import Source
from mlirun.syntax.printer import print_module
from mlirun.targets.standalone import translate
from mlirun.targets.target import DEFAULT

from helpers import support

SHADER = (support.ROOT / "tests/lit/vulkan.mlir").read_text()
PLAIN = (support.ROOT / "examples/saxpy.mlir").read_text()
ON_ONE_BLOCK = (
    SHADER.replace("%i = gpu.block_id x", "%i = arith.constant 1 : index")
    .replace("blocks in (%c3,", "blocks in (%c1,")
    .replace("fillResource1DInt", "fillI32Buffer")
)
FOR_OPENCL = (
    "gpu.module @kernels attributes {spirv.target_env = #spirv.target_env<"
    "#spirv.vce<v1.0, [Addresses, Int64, Kernel], []>, api=OpenCL, #spirv.resource_limits<>>}"
)
KERNEL = (
    re.sub(r"spirv.target_env = .*?<>>", "test.unused", SHADER, flags=re.S)
    .replace("fillResource1DInt", "fillI32Buffer")
    .replace("<workgroup_size = [1, 1, 1]>", "<>")
    .replace("gpu.module @kernels", FOR_OPENCL)
)
SYCL = (
    "builtin.module(spirv-attach-target{caps=Addresses,Int64,Kernel},"
    "convert-gpu-to-spirv{use-64bit-index},"
    "gpu.module(spirv.module(spirv-lower-abi-attrs,spirv-update-vce)),"
    "func.func(llvm-request-c-wrappers),convert-to-llvm,"
    "gpu-to-llvm{use-bare-pointers-for-kernels},gpu-module-to-binary,reconcile-unrealized-casts)"
)
ROCDL = (
    "builtin.module(gpu-kernel-outlining,convert-vector-to-scf,convert-scf-to-cf,"
    "expand-strided-metadata,arith-expand,rocdl-attach-target{chip=gfx90a},lower-affine,canonicalize,"
    "gpu.module(convert-gpu-to-rocdl{chipset=gfx90a index-bitwidth=64 runtime=HIP}),"
    "convert-vector-to-llvm,gpu-to-llvm,reconcile-unrealized-casts)"
)
# The pipeline with its options, the program, and the device and output if it can run here.
FLOWS = {
    "cuda": (
        "gpu-lower-to-nvvm-pipeline",
        "cubin-format=isa cubin-chip=sm_80 cubin-features=+ptx70",
        PLAIN,
        None,
    ),
    "rocm": ("gpu-lower-to-rocdl-pipeline", "chip=gfx90a binary-format=isa", PLAIN, None),
    "vulkan": ("test-vulkan-runner-pipeline", "", SHADER, "[9,  9,  9]"),
    "cpu": ("test-spirv-cpu-runner-pipeline", "", ON_ONE_BLOCK, "[-3,  9,  -3]"),
}


def single_passes(steps):
    for step in steps:
        if isinstance(step, Pipeline):
            yield from single_passes(step.steps(DEFAULT))
        elif isinstance(step, Nested):
            yield from (Nested(step.anchor, [each]) for each in single_passes(step.inner))
        else:
            yield step


def ours(text, steps):
    module = parse(Source("stage.mlir", text))
    run_steps(steps, module, Context())
    return print_module(module)


def theirs(text, steps):
    flag = f"--pass-pipeline={pipeline_text(steps)}"
    return support.call(support.upstream("mlir-opt"), flag, stdin=text).stdout


def upstream_passes(name, options):
    """What upstream's pipeline runs."""
    flags = f"--{name}={options}", "--dump-pass-pipeline", "-o", "/dev/null"
    return parse_pipeline(support.call(support.upstream("mlir-opt"), *flags).stderr)


def check_lowered(text, device, output):
    if output is None:
        assert b"@mgpuLaunchKernel(" in translate(parse(Source("lowered.mlir", text)))
        return
    flags = "--entry-point-result=void", *["--link-nested-modules"] * (device == "cpu")
    assert output in support.call("mlirun-runner", *flags, stdin=text).stdout


@pytest.mark.slow
@pytest.mark.parametrize("device", FLOWS)
@pytest.mark.parametrize("first", ["upstream", "mlirun"])
def test_handing_over_after_every_pass(device, first):
    name, options, text, output = FLOWS[device]
    if output:
        support.need_device(device)
    if device == "rocm":
        # Upstream 22 has no such pipeline, and makes no binary without an install of ROCm.
        passes, last = list(single_passes(parse_pipeline(ROCDL))), [ModuleToBinary("isa")]
    else:
        passes, last = list(single_passes(upstream_passes(name, options))), []
    before, after = (theirs, ours) if first == "upstream" else (ours, theirs)
    seen = set()
    for cut, step in enumerate(passes, 1):
        text = before(text, [step])
        if text not in seen:
            check_lowered(ours(after(text, passes[cut:]), last), device, output)
        seen.add(text)
    check_lowered(ours(FLOWS[device][2], [make_step(name, options)]), device, output)


@pytest.mark.slow
@pytest.mark.parametrize("device", ["cpu", "cuda", "vulkan", "opencl"])
def test_run_takes_a_program_at_any_stage(device):
    support.need_device(device)
    if device == "opencl":
        passes, text, output = parse_pipeline(SYCL), KERNEL, "[9,  9,  9]"
    elif device == "vulkan":
        passes, text, output = [make_step(FLOWS[device][0])], SHADER, "[9,  9,  9]"
    else:
        text, output = PLAIN, "( 10, 12, 14, 16, 18, 20, 22, 24 )"
        passes = parse_pipeline(
            "builtin.module(gpu-kernel-outlining,convert-scf-to-cf,convert-arith-to-llvm,"
            "convert-func-to-llvm,nvvm-attach-target,gpu.module(convert-gpu-to-nvvm),"
            "gpu-module-to-binary)"
        )[: 4 if device == "cpu" else None]
    for step in single_passes(passes):
        text = ours(text, [step])
        assert output in support.run(text, device), pipeline_text([step])


def test_lowered_kernels_choose_their_device_and_refuse_another():
    support.need_device("vulkan")
    text = support.opt(SHADER, "-test-vulkan-runner-pipeline")
    assert "[9,  9,  9]" in support.call("mlirun", "run", "-", stdin=text).stdout
    assert "already lowered for the vulkan device" in support.run_error(text, "cpu")


def test_the_selected_object_is_the_one_that_runs():
    support.need_device("vulkan")
    text = support.opt(SHADER, "-test-vulkan-runner-pipeline")
    other = '#gpu.object<#nvvm.target, assembly = "none">'
    both = text.replace("@kernels [", f"@kernels <#gpu.select_object<1>> [{other}, ")
    check_lowered(both, "vulkan", "[9,  9,  9]")


def test_translate_gives_ir_that_llvm_runs():
    program = (support.ROOT / "tests/passes/host_program.mlir").read_text()
    lowered = support.opt(program, "--gpu-to-llvm")
    text = support.call("mlirun-translate", "-mlir-to-llvmir", stdin=lowered).stdout
    lli = support.upstream("lli")
    library = next(Path(lli).resolve().parents[1].glob("lib/libmlir_c_runner_utils.so*"))
    assert support.call(lli, f"--dlopen={library}", stdin=text, status=None).stdout == support.run(
        program
    )


def test_translate_serialises_spirv(tmp_path):
    passes = list(single_passes([make_step(FLOWS["vulkan"][0])]))
    end = next(
        at for at, step in enumerate(passes) if getattr(step, "name", "") == "gpu-module-to-binary"
    )
    binary = tmp_path / "k.spv"
    support.call(
        "mlirun-translate", "--serialize-spirv", "-o", binary, stdin=ours(SHADER, passes[:end])
    )
    support.call(support.need_tool("spirv-val"), binary)


def test_upstream_s_vector_intrinsics_run():
    body = """
      %m = memref.alloc() : memref<4xf32>
      %values = arith.constant dense<[1.0, 2.0, 3.0, 4.0]> : vector<4xf32>
      %none = arith.constant dense<0.0> : vector<4xf32>
      %at = arith.constant dense<[3, 2, 1, 0]> : vector<4xi32>
      %some = arith.constant dense<[true, false, true, true]> : vector<4xi1>
      vector.store %values, %m[%c0] : memref<4xf32>, vector<4xf32>
      %aligned = memref.assume_alignment %m, 4 : memref<4xf32>
      memref.prefetch %m[%c0], read, locality<3>, data : memref<4xf32>
      %g = vector.gather %aligned[%c0][%at], %some, %none
          : memref<4xf32>, vector<4xi32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
      vector.compressstore %m[%c0], %some, %g : memref<4xf32>, vector<4xi1>, vector<4xf32>
      %e = vector.expandload %m[%c1], %some, %none
          : memref<4xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
      %square = vector.shape_cast %e : vector<4xf32> to vector<2x2xf32>
      %turned = vector.transpose %square, [1, 0] : vector<2x2xf32> to vector<2x2xf32>
      %flat = vector.shape_cast %turned : vector<2x2xf32> to vector<4xf32>
      vector.print %flat : vector<4xf32>"""
    flags = (
        "--convert-vector-to-scf",
        "--convert-scf-to-cf",
        "--convert-vector-to-llvm=vector-transpose-lowering=llvmintr",
        "--convert-to-llvm",
        "--reconcile-unrealized-casts",
    )
    for form in ([], ["--mlir-print-op-generic", "--mlir-print-debuginfo"]):
        text = support.function("", body, name="main")
        lowered = support.call(support.upstream("mlir-opt"), *flags, *form, stdin=text).stdout
        assert "matrix.transpose" in lowered
        check_lowered(lowered, "host", "( 2, 1, 0, 4 )")


@pytest.mark.slow
def test_a_long_compile_shows_progress_on_a_terminal():
    script = """
import time, mlirun
from mlirun.program.compile import host_code
host_code._check_binaries = lambda *_: time.sleep(2)
mlirun.compile("func.func @f() { return } // A key of its own.", "cpu")"""
    screen, terminal = os.openpty()
    subprocess.run(
        [sys.executable, "-c", script],
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
        check=True,
    )
    os.close(terminal)
    with open(screen, "rb", buffering=0) as shown:
        assert b"compiling <string>: host code" in shown.read(1 << 16)
