"""The HIP device, driven against a double that is compiled with the real headers."""

import re
from pathlib import Path

import pytest

from mlirun.runtime.devices import rocm
from mlirun.targets.amdgpu import toolkit

from helpers.support import absent, call, need_tool, numbers, opt

HEADER = "#define __HIP_PLATFORM_AMD__\n#include <hip/hip_runtime_api.h>\n"


@pytest.fixture(scope="module")
def cc():
    if not Path("/usr/include/hip/hip_runtime_api.h").exists() or not toolkit.find_linker():
        absent("rocm-tools", "install libamdhip64-dev and lld")
    return need_tool("cc")


@pytest.fixture(scope="module")
def double(cc, tmp_path_factory):
    """The environment in which the double is the HIP library."""
    root = tmp_path_factory.mktemp("rocm")
    (root / "lib").mkdir()
    source = Path(__file__).with_name("hip_double.c")
    call(cc, "-shared", "-fPIC", source, "-o", root / "lib/libamdhip64.so")
    return {"ROCM_PATH": str(root)}


def test_constants_and_layout_are_the_headers(cc):
    facts = [f"{name} == {value}" for name, value in rocm.CONSTANTS.items()]
    facts += [
        f"hipDeviceAttributeMax{level}DimZ == hipDeviceAttributeMax{level}DimX + 2"
        for level in ("Grid", "Block")
    ]
    facts += [
        "__builtin_offsetof(hipDeviceProp_t, name) == 0",
        f"sizeof ((hipDeviceProp_t *)0)->name == {rocm.NAME_SIZE}",
        f"sizeof(hipDeviceProp_t) <= {rocm.PROPERTIES_ROOM}",
    ]
    text = HEADER + "".join(f'_Static_assert({fact}, "");\n' for fact in facts)
    call(cc, "-fsyntax-only", "-x", "c", "-", stdin=text)


def test_the_double_stands_only_for_functions_that_hip_has(cc, double):
    real = call(cc, "-print-file-name=libamdhip64.so").stdout.strip()

    def names(path):
        return set(re.findall(r" T (hip\w+)", call(need_tool("nm"), "-D", path).stdout))

    assert set() < names(f"{double['ROCM_PATH']}/lib/libamdhip64.so") <= names(real)


def program(body):
    return f"""module attributes {{gpu.container_module}} {{
    gpu.module @kernels {{
      gpu.func @scale(%data: memref<?xf32>, %factor: f32) kernel {{
        %i = gpu.thread_id x
        %old = memref.load %data[%i] : memref<?xf32>
        %new = arith.mulf %old, %factor : f32
        memref.store %new, %data[%i] : memref<?xf32>
        gpu.return
      }}
    }}
    func.func private @mgpuMemGetDeviceMemRef1dFloat(memref<?xf32>) -> memref<?xf32>
    func.func @main() {{
      %c0 = arith.constant 0 : index
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %c3 = arith.constant 3 : index
      %bytes = arith.constant 48 : i32
      %three = arith.constant 3.0 : f32
      %host = memref.alloc(%c3) : memref<?xf32>
      scf.for %i = %c0 to %c3 step %c1 {{ memref.store %three, %host[%i] : memref<?xf32> }}
      {body}
      %result = vector.load %host[%c0] : memref<?xf32>, vector<3xf32>
      vector.print %result : vector<3xf32>
      return
    }} }}"""


def scale(buffer, token="", after=""):
    return f"""
    {token} gpu.launch_func {after} @kernels::@scale blocks in (%c1, %c1, %c3)
        threads in (%c2, %c1, %c1) dynamic_shared_memory_size %bytes
        args({buffer} : memref<?xf32>, %three : f32)
    """


def run(text, double, device="rocm", status=0):
    return call("mlirun", "run", "-", "--device", device, stdin=text, env=double, status=status)


def run_lowered(text, double, status=0):
    lowered = opt(text, "--gpu-lower-to-rocdl-pipeline=chip=gfx90a")
    flags = "--entry-point-result=void", "--shared-libs=libmlir_rocm_runtime.so"
    return call("mlirun-runner", *flags, stdin=lowered, env=double, status=status)


@pytest.mark.parametrize(("device", "elf_chip"), [("rocm:0", 0x3F), ("rocm:1", 0x41)])
def test_run_compiles_for_the_card_and_moves_data_once(double, device, elf_chip):
    text = program(scale("%host") * 2)
    done = run(text, double, device)
    assert numbers(done.stdout) == [27, 27, 3]
    assert f"hipModuleLoadData chip={elf_chip:#x}" in done.stderr
    assert f"hipSetDevice {device[-1]}" in done.stderr
    assert re.findall(r"hipSetDevice (\d)", done.stderr)[-1] == "0"  # The caller's choice.
    assert done.stderr.count("hipModuleLaunchKernel scale 1,1,3 2,1,1 48") == 2
    assert done.stderr.count("hipMemcpyAsync 12") == 2


def test_streams_events_fills_and_copies(double):
    text = program(f"""
      %t0 = gpu.wait async
      %buffer, %t1 = gpu.alloc async [%t0] (%c3) : memref<?xf32>
      %t2 = gpu.memset async [%t1] %buffer, %three : memref<?xf32>, f32
      %t3 = gpu.wait async [%t2]
      {scale("%buffer", "%t4 =", "async [%t3]")}
      %t5 = gpu.memcpy async [%t4] %host, %buffer : memref<?xf32>, memref<?xf32>
      %t6 = gpu.dealloc async [%t5] %buffer : memref<?xf32>
      gpu.wait [%t6]
      %shared = gpu.alloc host_shared () : memref<5xi16>
      %short = arith.constant -2 : i16
      gpu.memset %shared, %short : memref<5xi16>, i16
      %last = memref.load %shared[%c3] : memref<5xi16>
      vector.print %last : i16""")
    done = run_lowered(text, double)
    assert numbers(done.stdout) == [-2, 9, 9, 3]
    order = "hipMemsetD32Async hipEventRecord hipStreamWaitEvent hipModuleLaunchKernel hipFree"
    assert re.search(".*".join(order.split()), done.stderr, re.DOTALL)


def test_registered_memory_is_reached_through_its_device_address(double):
    register = """
      %unranked = memref.cast %host : memref<?xf32> to memref<*xf32>
      gpu.host_register %unranked : memref<*xf32>
      %alias = call @mgpuMemGetDeviceMemRef1dFloat(%host) : (memref<?xf32>) -> memref<?xf32>"""
    text = program(register + scale("%alias"))
    assert numbers(run_lowered(text, double).stdout) == [9, 9, 3]
    assert numbers(run(text, double).stdout) == [9, 9, 3]


def test_failures_have_a_location(double):
    unregistered = run_lowered(program(scale("%host")), double, status=1).stderr
    assert re.search(r"<stdin>:\d+:\d+: error: .* hipErrorIllegalAddress", unregistered)
    huge = run(program("%b = gpu.alloc() : memref<4000000000xi8>"), double, status=1).stderr
    assert re.search(r"<stdin>:21:\d+: error: out of memory on rocm:0", huge)


def test_a_launch_has_fewer_than_2_to_the_32_threads_along_an_axis(double):
    sizes = "%wide = arith.constant 4194304 : index\n%most = arith.constant 1024 : index\n"
    launch = (
        scale("%host").replace("(%c1, %c1, %c3)", "(%wide, %c1, %c1)").replace("(%c2", "(%most")
    )
    message = run(program(sizes + launch), double, status=1).stderr
    assert f"it has {2**32} threads along x, but the limit is {2**32 - 1}" in message


def test_devices_lists_the_chips(double):
    listing = call("mlirun", "devices", "--json", env=double).stdout
    assert "gfx90a" in listing and "gfx1100" in listing
