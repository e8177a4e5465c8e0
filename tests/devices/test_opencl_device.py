"""The OpenCL device: upstream's SYCL and Level Zero conventions, and its queue."""

import re
import sys

import numpy as np
import pytest

import mlirun

from helpers import support

TO_SPIRV = (
    "spirv-attach-target{ver=v1.0 caps=Addresses,Int8,Int16,Int64,Float64,Kernel},"
    "convert-gpu-to-spirv{use-64bit-index=true},"
    "gpu.module(spirv.module(spirv-lower-abi-attrs,spirv-update-vce)),"
)
TO_LLVM = (
    "func.func(gpu-async-region),convert-scf-to-cf,convert-to-llvm,"
    "gpu-to-llvm{use-bare-pointers-for-kernels=true},gpu-module-to-binary,"
    "reconcile-unrealized-casts"
)
TARGET = (
    "#spirv.target_env<#spirv.vce<v1.0, [Addresses, Int8, Int16, Int64, Float64, Kernel], []>,"
    " api=OpenCL, #spirv.resource_limits<>>"
)
COUNT = """
func.func @count(%counts: memref<1xi32>, %repeats: index) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  scf.for %i = %c0 to %repeats step %c1 {
    gpu.launch blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
               threads(%tx, %ty, %tz) in (%sx = %c1, %sy = %c1, %sz = %c1) {
      %old = memref.load %counts[%c0] : memref<1xi32>
      %step = arith.index_cast %i : index to i32
      %new = arith.addi %old, %step : i32
      memref.store %new, %counts[%c0] : memref<1xi32>
      gpu.terminator
    }
  }
  return
}"""


@pytest.fixture(autouse=True)
def _opencl():
    support.need_device("opencl")


def runner(text, library="mlir_sycl_runtime", status=0):
    flags = "--entry-point-result=void", f"--shared-libs=lib{library}.so"
    return support.call("mlirun-runner", *flags, stdin=text, status=status)


def test_scalars_of_every_width():
    values = {"i8": -7, "f64": 0.5, "i16": -300, "f32": 2.25, "i32": -70000, "i64": 2**40}
    parameters = ", ".join(f"%{type}: {type}" for type in values)
    stores = "".join(
        f"""%at{at} = arith.constant {at} : index
        %wide{at} = arith.{"sitofp" if type[0] == "i" else "extf"} %{type} : {type} to f64
        memref.store %wide{at}, %out[%at{at}] : memref<6xf64>
        """.replace("arith.extf %f64 : f64 to f64", "arith.negf %f64 : f64")
        for at, type in enumerate(values)
    )
    text = f"""
    module attributes {{gpu.container_module}} {{
      gpu.module @m attributes {{spirv.target_env = {TARGET}}} {{
        gpu.func @k({parameters}, %out: memref<6xf64>) kernel
            attributes {{spirv.entry_point_abi = #spirv.entry_point_abi<>}} {{
          {stores}
          gpu.return
        }}
      }}
      func.func private @printMemrefF64(memref<*xf64>)
      func.func @main() {{
        %c1 = arith.constant 1 : index
        {" ".join(f"%{type} = arith.constant {x} : {type}" for type, x in values.items())}
        %out = gpu.alloc host_shared () : memref<6xf64>
        gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
          args({parameters}, %out : memref<6xf64>)
        %shown = memref.cast %out : memref<6xf64> to memref<*xf64>
        call @printMemrefF64(%shown) : (memref<*xf64>) -> ()
        return
      }}
    }}"""
    lowered = support.opt(text, f"--pass-pipeline=builtin.module({TO_SPIRV}{TO_LLVM})")
    shown = support.numbers(runner(lowered).stdout.splitlines()[1].strip("[]"))
    assert shown == pytest.approx([-7, -0.5, -300, 2.25, -70000, 2**40], rel=1e-5)


def reversal(arguments, format="fatbin"):
    """A kernel that passes 4 numbers through its last parameter, in reverse."""
    kernel = f"""
    module attributes {{gpu.container_module}} {{
      gpu.module @m [{TARGET}] {{
        spirv.module Physical64 OpenCL requires #spirv.vce<v1.0, [Addresses, Int64, Kernel], []> {{
          spirv.GlobalVariable @id built_in("LocalInvocationId") : !spirv.ptr<vector<3xi64>, Input>
          spirv.func @k(%data: !global, %local: !local) "None" {{
            %ids.at = spirv.mlir.addressof @id : !spirv.ptr<vector<3xi64>, Input>
            %ids = spirv.Load "Input" %ids.at : vector<3xi64>
            %x = spirv.CompositeExtract %ids[0 : i32] : vector<3xi64>
            %last = spirv.Constant 3 : i64
            %y = spirv.ISub %last, %x : i64
            %own = spirv.InBoundsPtrAccessChain %data[%x] : !global, i64 -> !global
            %to = spirv.InBoundsPtrAccessChain %local[%x] : !local, i64 -> !local
            %from = spirv.InBoundsPtrAccessChain %local[%y] : !local, i64 -> !local
            %mine = spirv.Load "CrossWorkgroup" %own : i32
            spirv.Store "Workgroup" %to, %mine : i32
            spirv.ControlBarrier <Workgroup>, <Workgroup>, <SequentiallyConsistent|WorkgroupMemory>
            %other = spirv.Load "Workgroup" %from : i32
            spirv.Store "CrossWorkgroup" %own, %other : i32
            spirv.Return
          }}
          spirv.EntryPoint "Kernel" @k, @id
        }}
      }}
    }}"""
    aliases = "!global = !spirv.ptr<i32, CrossWorkgroup>\n!local = !spirv.ptr<i32, Workgroup>"
    lines = support.opt(aliases + kernel, "--gpu-module-to-binary").splitlines()
    binary = next(line for line in lines if "gpu.binary" in line)
    return f"""
    module attributes {{gpu.container_module}} {{
      {binary.replace(', "' + chr(92) + "03", f', {format} = "' + chr(92) + "03")}
      llvm.mlir.global @numbers(dense<[1, 2, 3, 4]> : tensor<4xi32>) : !llvm.array<4 x i32>
      llvm.func @mgpuMemAlloc(i64, !llvm.ptr, i8) -> !llvm.ptr
      llvm.func @mgpuMemcpy(!llvm.ptr, !llvm.ptr, i64, !llvm.ptr)
      llvm.func @printI64(i64)
      llvm.func @main() {{
        %null = llvm.mlir.zero : !llvm.ptr
        %host = llvm.mlir.addressof @numbers : !llvm.ptr
        %no = llvm.mlir.constant(0 : i8) : i8
        %c1 = llvm.mlir.constant(1 : i64) : i64
        %c4 = llvm.mlir.constant(4 : i64) : i64
        %size = llvm.mlir.constant(16 : i64) : i64
        %bytes = llvm.mlir.constant(16 : i32) : i32
        %data = llvm.call @mgpuMemAlloc(%size, %null, %no) : (i64, !llvm.ptr, i8) -> !llvm.ptr
        llvm.call @mgpuMemcpy(%data, %host, %size, %null)
          : (!llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
        gpu.launch_func @m::@k blocks in (%c1, %c1, %c1) threads in (%c4, %c1, %c1) : i64
          dynamic_shared_memory_size %bytes args({arguments})
        llvm.call @mgpuMemcpy(%host, %data, %size, %null)
          : (!llvm.ptr, !llvm.ptr, i64, !llvm.ptr) -> ()
        %first.two = llvm.load %host : !llvm.ptr -> i64
        llvm.call @printI64(%first.two) : (i64) -> ()
        llvm.return
      }}
    }}"""


@pytest.mark.parametrize(
    ("arguments", "format"),
    [("%data : !llvm.ptr, %null : !llvm.ptr", "assembly"), ("%data : !llvm.ptr", "fatbin")],
)
def test_dynamic_shared_memory_goes_to_the_last_parameter(arguments, format):
    text = reversal(arguments, format)
    assert f'{format} = "' in text
    assert int(runner(text, "mlir_levelzero_runtime").stdout) == 4 + (3 << 32)


def test_a_wrong_number_of_parameters():
    message = runner(reversal(", ".join(["%data : !llvm.ptr"] * 5)), status=1).stderr
    assert "it takes 1 parameter, not 5" in message


def test_a_kernel_is_refused_by_vulkan():
    support.need_device("vulkan")
    message = runner(reversal("%data : !llvm.ptr"), "mlir_vulkan_runtime", status=1).stderr
    assert re.search(r"which vulkan:\d+ cannot run", message)


def test_a_loop_of_launches_runs_no_python():
    program, calls = mlirun.compile(COUNT, "opencl"), {}
    for repeats in (1, 2, 3000):
        counts, events = np.zeros(1, np.int32), []
        sys.setprofile(lambda frame, event, _, events=events: events.append(event))
        program.count(counts, repeats)
        sys.setprofile(None)
        calls[repeats] = events.count("call")
        assert counts[0] == sum(range(repeats))
    assert calls[3000] < calls[2] + 100


def test_many_launches_leak_nothing():
    script = f"""
import mlirun, numpy as np
def resident():
    return int(open("/proc/self/statm").read().split()[1]) * 4096
program = mlirun.compile({COUNT!r}, "opencl")
program.count(np.zeros(1, np.int32), 10_000)
before = resident()
program.count(np.zeros(1, np.int32), 100_000)
print(resident() - before)"""
    assert int(support.call(sys.executable, "-c", script).stdout) < 4 << 20


def test_running_out_of_memory():
    text = f"func.func @main() {{\n%x = gpu.alloc() : memref<{2**42}xi8>\nreturn }}"
    assert ":2:6: error: out of memory on opencl:" in support.run_error(text, "opencl")


def test_without_a_driver(tmp_path):
    nothing = {"OCL_ICD_VENDORS": str(tmp_path), "OCL_ICD_FILENAMES": ""}
    message = support.run_error("func.func @main() { return }", "opencl", env=nothing)
    assert "no opencl device: no OpenCL driver sees a device" in message
