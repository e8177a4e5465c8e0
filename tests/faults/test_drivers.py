"""Drivers that are broken from the start, or that lose their device. All are built here."""

import re
import sys
from pathlib import Path
from typing import NamedTuple

import pytest

from mlirun.targets.amdgpu import toolkit

from helpers import support
from helpers.processes import WAYS, command_for, finished
from helpers.support import function, installed, launch


class Driver(NamedTuple):
    file: str
    launch: str
    waits: str
    lost: int
    words: str


DRIVERS = {
    "cuda": Driver(
        "libcuda.so.1", "cuLaunchKernel", "cuStreamSynchronize", 214, "ECC_UNCORRECTABLE"
    ),
    "rocm": Driver(
        "libamdhip64.so", "hipModuleLaunchKernel", "hipDeviceSynchronize", 700, "IllegalAddress"
    ),
    "vulkan": Driver(
        "libvulkan.so.1", "vkCmdDispatch", "vkGetFenceStatus vkWaitForFences", -4, "was lost"
    ),
    "opencl": Driver("libOpenCL.so.1", "clEnqueueNDRangeKernel", "clFinish", -5, "lost the device"),
}
DOUBLES = {"cuda": "faults/cuda_double.c", "rocm": "rocm/hip_double.c"}


def build(output, *arguments, source=""):
    output.parent.mkdir(exist_ok=True)
    words = "-shared", "-fPIC", "-o", output, "-x", "c", "-", "-x", "none", *arguments
    support.call(support.need_tool("cc"), *words, stdin=source)


def environment(folder):
    """In which the drivers in `folder/lib` are the system's."""
    return {
        "LD_LIBRARY_PATH": str(folder / "lib"),
        "ROCM_PATH": str(folder),
        "MLIRUN_VULKAN_VALIDATE": "0",
    }


def working_driver(kind, output):
    """Under another name than the system's, so that a library of that name can depend on it."""
    if kind == "cuda":
        header = support.need_cuda_file("include/cuda.h")
        build(output, f"-I{Path(header).parent}", support.ROOT / "tests" / DOUBLES[kind])
    elif kind == "rocm":
        if not Path("/usr/include/hip").exists() or not toolkit.find_linker():
            support.absent("rocm-tools", "install libamdhip64-dev and lld")
        build(output, support.ROOT / "tests" / DOUBLES[kind])
    else:
        support.need_device(kind)
        name = DRIVERS[kind].file
        mapped = (line.split()[-1] for line in Path("/proc/self/maps").read_text().splitlines())
        real = Path(next(path for path in mapped if Path(path).name.startswith(name)))
        output.write_bytes(real.read_bytes().replace(name.encode(), f"{name[:-1]}R".encode()))


@pytest.fixture(scope="module", params=DRIVERS)
def losing(request, tmp_path_factory):
    """A kind of device that is lost at its second launch, and the environment for it."""
    folder, driver = tmp_path_factory.mktemp("driver"), DRIVERS[request.param]
    real = folder / "lib" / f"{driver.file[:-1]}R"
    real.parent.mkdir()
    working_driver(request.param, real)
    words = ", ".join(f"a{at}" for at in range(11))
    source = "#include <dlfcn.h>\nstatic int launches;\n"
    for name in (driver.launch, *driver.waits.split()):
        source += f"""int {name}({words.replace("a", "long a")}) {{
          int status = ((int (*)(long, ...))dlsym(dlopen("{real}", RTLD_NOW), "{name}"))({words});
          launches += {int(name == driver.launch)};
          return status || launches < 2 ? status : {driver.lost * (name != driver.launch)};
        }}"""
    build(folder / "lib" / driver.file, "-Wl,--no-as-needed", real, source=source)
    return request.param, environment(folder)


STEP = launch("memref.store %c1, %m[] : memref<index>")
TWO_STEPS = function(
    "",
    "%m = memref.alloc() : memref<index>",
    STEP,
    'vector.print str "kept"',
    STEP,
    "%v = memref.load %m[] : memref<index>",
    "vector.print %v : index",
    name="main",
)


@pytest.mark.parametrize("way", WAYS)
def test_a_lost_device(losing, way, tmp_path):
    kind, env = losing
    done = finished(command_for(way, TWO_STEPS, kind, tmp_path), env=env)
    assert (done.returncode, done.stdout) == (1, "kept")
    assert re.search(r"\.mlir:\d+:\d+: error: ", done.stderr)
    assert DRIVERS[kind].words in done.stderr
    assert ("--check" in done.stderr) == (kind != "cuda")  # No program causes an ECC error.


@pytest.mark.slow
def test_python_outlives_a_lost_device(losing):
    kind, env = losing
    script = f"""
import mlirun
program = mlirun.compile({TWO_STEPS!r}, {kind!r})
for _ in range(2):
    try:
        program.main()
    except mlirun.RunError:
        print(" failed")
del program
mlirun.compile({TWO_STEPS!r}, "cpu").main()
"""
    done = finished([sys.executable, "-c", script], env=env)
    assert done.returncode == 0
    assert re.fullmatch("kept failed\n(kept)? failed\nkept1\n", done.stdout)


@pytest.fixture(scope="module", params=["no library at all", "a library without functions"])
def broken(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("broken")
    (folder / "lib").mkdir()
    for driver in DRIVERS.values():
        if request.param == "no library at all":
            (folder / "lib" / driver.file).write_text("half a download")
        else:
            build(folder / "lib" / driver.file, source="int nothing;")
    words = "cannot be loaded" if request.param == "no library at all" else "too old or damaged"
    return words, environment(folder)


def test_a_broken_install_is_named_and_the_cpu_still_works(broken):
    words, env = broken
    *others, cpu = finished([installed("mlirun"), "devices"], env=env).stdout.splitlines()
    for line, driver in zip(others, DRIVERS.values(), strict=True):
        assert driver.file in line and words in line
    assert "default" in cpu


@pytest.mark.parametrize("way", WAYS)
def test_a_broken_install_that_is_asked_for(broken, way, tmp_path):
    words, env = broken
    done = finished(command_for(way, TWO_STEPS, "cuda", tmp_path), env=env)
    assert done.returncode == 1
    assert "no cuda device: libcuda.so.1" in done.stderr and words in done.stderr


@pytest.fixture(scope="module")
def cuda_double(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    working_driver("cuda", folder / "lib/libcuda.so.1")
    return environment(folder)


@pytest.mark.parametrize(
    ("status", "words"),
    [
        (3, "'spawn'"),
        (34, "stubs"),
        (100, "CUDA_VISIBLE_DEVICES"),
        (803, "restart"),
        (999, "reinst"),
    ],
)
def test_each_way_in_which_cuda_does_not_start_has_its_remedy(cuda_double, status, words):
    env = cuda_double | {"INIT_STATUS": str(status)}
    assert words in support.run_error(TWO_STEPS, "cuda", env=env)


def test_a_dropped_program_gives_back_all_that_it_took_from_cuda(cuda_double):
    register = """%{0} = memref.alloc() : memref<{1}xi8>
      %any{0} = memref.cast %{0} : memref<{1}xi8> to memref<*xi8>
      gpu.host_register %any{0} : memref<*xi8>"""
    text = function(
        "",
        register.format("fixed", 64),
        register.format("foreign", 4),
        "%t0 = gpu.wait async",
        "%m, %t1 = gpu.alloc async [%t0] () : memref<index>",
        "gpu.wait [%t1]",
        launch("memref.store %c1, %m[] : memref<index>"),
    )
    script = f"import mlirun; mlirun.compile({text!r}, 'cuda').f(); import gc; gc.collect()"
    done = finished([sys.executable, "-c", script], env=cuda_double | {"REPORT_LEAKS": "1"})
    assert done.stdout == "left: 0 streams, 0 modules, 0 allocations, 0 registrations\n"


@pytest.mark.parametrize(
    ("flag", "lacking", "wanted"),
    [
        ("", "", "pooled"),
        ("", "115", "plain"),
        ("host_shared", "", "managed"),
        ("host_shared", "89", "pinned"),
    ],
)
def test_cuda_memory_is_of_a_kind_that_the_card_has(cuda_double, flag, lacking, wanted):
    """A card may lack pools, and under WSL managed memory is not for the host and it at once."""
    text = function("", f"%m = gpu.alloc {flag} () : memref<8xi8>", "gpu.dealloc %m : memref<8xi8>")
    script = f"""import ctypes, mlirun
mlirun.compile({text!r}, 'cuda').f()
driver = ctypes.CDLL('libcuda.so.1')
print(ctypes.c_char_p.in_dll(driver, 'newest_kind').value.decode(), driver.held())"""
    env = cuda_double | {"LACKING_ATTRIBUTE": lacking}
    assert finished([sys.executable, "-c", script], env=env).stdout == f"{wanted} 0\n"


@pytest.mark.parametrize("driver", ["double", "real"])
def test_a_large_cuda_copy_arrives_whole(driver, request):
    env = (
        request.getfixturevalue("cuda_double")
        if driver == "double"
        else support.need_device("cuda")
    )
    text = function(
        "%in: memref<?xi32>, %out: memref<?xi32>",
        "%n = memref.dim %in, %c0 : memref<?xi32>",
        "%m = gpu.alloc (%n) : memref<?xi32>",
        "gpu.memcpy %m, %in : memref<?xi32>, memref<?xi32>",
        "gpu.memcpy %out, %m : memref<?xi32>, memref<?xi32>",
    )
    script = f"""import mlirun, numpy as np
given, found = np.arange(2**24 + 5, dtype=np.int32), np.zeros(2**24 + 6, np.int32)
mlirun.compile({text!r}, 'cuda').f(given, found[:-1])
print((found[:-1] == given).all(), found[-1])"""
    assert finished([sys.executable, "-c", script], env=env or {}).stdout == "True 0\n"


@pytest.mark.parametrize("losing", ["vulkan"], indirect=True)
def test_what_kernels_printed_before_the_device_was_lost_is_shown(losing, tmp_path):
    prints = launch('gpu.printf "kept\\n"')
    text = function("", "%m = gpu.alloc() : memref<index>", prints, STEP, name="main")
    done = finished(command_for("run", text, "vulkan", tmp_path), env=losing[1])
    assert (done.returncode, done.stdout) == (1, "kept\n")
