"""`mlirun compare` on launches, and `--dump-buffers`."""

import re
from unittest import mock

import ml_dtypes
import numpy as np
import pytest

from mlirun.passes.tensors.fusion import passes as fusion
from mlirun.passes.tensors.fusion.roots import Roots

from helpers import random_graphs, support
from helpers.support import function, launch, line_of
from helpers.watched_runs import against_unoptimized_cpu

DENSE = support.ROOT / "examples/dense.mlir"
INTS = "memref<4xindex>"


def compare(text, *flags, status=0):
    return support.call("mlirun", "compare", "-", *flags, stdin=text, status=status).stdout


def dumped(text, device, folder, *flags):
    """The arrays by their files' names, without the extension."""
    support.run(text, device, "--dump-buffers", folder, *flags)
    return {path.stem: np.load(path) for path in sorted(folder.glob("*.npy"))}


def lanes_of_vulkan():
    """They are not the CPU's 32 on lavapipe, which gives a real disagreement."""
    support.need_device("vulkan")
    body = '%n = gpu.subgroup_size : index\ngpu.printf "%d", %n : index'
    return int(support.run(function("", launch(body)), "vulkan"))


# In the step that is `%wrong`, the kernel adds the time, which differs between any two runs.
PING_PONG = f"""module attributes {{gpu.container_module}} {{
gpu.module @kernels {{
  gpu.func @step(%from: {INTS}, %to: {INTS}, %extra: index) kernel {{
    %i = gpu.thread_id x
    %x = memref.load %from[%i] : {INTS}
    %share = arith.muli %extra, %i : index
    %y = arith.addi %x, %share : index
    memref.store %y, %to[%i] : {INTS}
    gpu.return
  }}
}}
func.func private @clock() -> i64
{
    function(
        f"%odd: {INTS}, %wrong: index",
        f"%even = memref.alloc() : {INTS}",
        f'''%last:2 = scf.for %step = %c0 to %c4 step %c1 iter_args(%a = %odd, %b = %even)
            -> ({INTS}, {INTS}) {{
          %is_wrong = arith.cmpi eq, %step, %wrong : index
          %time = func.call @clock() : () -> i64
          %noise = arith.index_cast %time : i64 to index
          %extra = arith.select %is_wrong, %noise, %c1 : index
          gpu.launch_func @kernels::@step blocks in (%c1, %c1, %c1) threads in (%c4, %c1, %c1)
              args(%a : {INTS}, %b : {INTS}, %extra : index)
          scf.yield %b, %a : {INTS}, {INTS}
        }}''',
    )
}
}}"""


@pytest.mark.parametrize(
    ("step", "buffer"),
    [
        (2, f"%even, allocated at line {line_of(PING_PONG, 'memref.alloc')}"),
        pytest.param(3, "%odd, argument 1 of @f", marks=pytest.mark.slow),
    ],
)
def test_the_first_launch_that_differs_is_named_with_its_buffer(step, buffer, device):
    flags = ["--device", device, "--input", 0, "--input", step]
    flags += ["--no-optimize"] * (device == "cpu" or step == 3)
    *_, verdict, where, what, values = compare(PING_PONG, *flags, status=1).splitlines()
    assert verdict.split()[:4] == [device, "differs", "in", "%odd:"]
    place = rf"<stdin>:{line_of(PING_PONG, 'gpu.launch_func')}:\d+"
    wanted = f"first in launch {step + 1}: gpu.launch_func at {place}, in its run {step + 1}"
    assert re.fullmatch(wanted, where.strip())
    assert what.strip() == f"buffer: {buffer}, {INTS}"
    assert re.fullmatch(
        r"3 of 4 elements differ; the first at \[1\] is \d+, not \d+", values.strip()
    )


@pytest.mark.slow
def test_a_kernel_that_counts_on_32_lanes():
    """No output shows the difference."""
    lanes = lanes_of_vulkan()
    type = "memref<64xf32>"
    text = function(
        f"%in: {type}",
        f"%copy = memref.alloc() : {type}",
        f"%sums = gpu.alloc() : {type}",
        f"linalg.copy ins(%in : {type}) outs(%copy : {type})",
        launch(
            f"""%x = memref.load %copy[%tx] : {type}
            %sum = gpu.subgroup_reduce add %x : (f32) -> f32
            memref.store %sum, %sums[%tx] : {type}""",
            block=64,
        ),
    )
    flags = "--devices", "vulkan", "--input", "0.5"
    output = compare(text, *flags, status=int(lanes != 32))
    wanted = [
        "vulkan  differs in a launch, though not in its outputs",
        f"first in launch 2: gpu.launch at <stdin>:{line_of(text, 'gpu.launch')}:7",
        f"buffer: %sums, allocated at line {line_of(text, 'gpu.alloc')}, {type}",
        f"64 of 64 elements differ; the first at [0] is {lanes / 2}, not 16.0",
    ]
    lines = [line.strip() for line in output.splitlines()[1:]]
    assert lines == (["vulkan  agrees"] if lanes == 32 else wanted)
    assert compare(text, *flags, "--atol", "16").endswith("agrees\n")


@pytest.mark.slow
def test_a_fused_launch_names_all_its_ops(device):
    """In order, 2**24 swallows each 1 that follows. The fast plans sum in parts."""
    type, sums = "tensor<2x4096xf32>", "tensor<2xf32>"
    text = function(
        f"%x: {type}",
        f"%start = arith.constant dense<[0.0, {2.0**24}]> : {sums}",
        f"%squares = arith.mulf %x, %x : {type}",
        f"%sum = linalg.reduce {{ arith.addf }} ins(%squares : {type}) outs(%start : {sums})",
        "    dimensions = [1]",
        results=sums,
        returned="%sum",
    )
    flags = "--device", device, "--no-optimize", "--input", "1"
    _, where, what, values, fused = map(str.strip, compare(text, *flags, status=1).splitlines())
    line = line_of(text, "linalg.reduce")
    assert where.startswith("first") and where.endswith(f": linalg.reduce at <stdin>:{line}:8")
    assert what == f"buffer: %sum, defined at line {line}, {sums}"
    found = re.fullmatch(r"1 of 2 elements differ; the first at \[1\] is (.*), not (.*)", values)
    ours, theirs = map(np.float32, found.groups())
    assert theirs == 2**24 and 2**24 + 2048 < ours <= 2**24 + 4096
    assert fused == f"fused: arith.mulf at line {line - 1}, linalg.reduce at line {line}"
    assert compare(text, *flags, "--rtol", "1e-3").split() == [device, "agrees"]


def _added(number):
    """A launch that adds to the first element."""
    return launch(
        f"""%x = memref.load %m[%c0] : memref<2xf32>
        %y = arith.addf %x, {number} : f32
        memref.store %y, %m[%c0] : memref<2xf32>"""
    )


@pytest.mark.slow
def test_rounding_is_told_from_a_fault_and_from_host_code(tmp_path):
    """A library counts the runs, so each has a number that is 1 more than the last had."""
    source, library = tmp_path / "count.c", tmp_path / "count.so"
    source.write_text("float count(void) { static float runs; return ++runs; }")
    support.call(
        support.need_tool("cc"), "-shared", "-fPIC", "-Wl,-z,nodelete", source, "-o", library
    )

    def report(*body, status):
        text = "func.func private @count() -> f32\n" + function(
            "",
            "%m = memref.alloc() : memref<2xf32>",
            "%one = arith.constant 1.0 : f32\n%small = arith.constant 1.0e-4 : f32",
            "%large = func.call @count() : () -> f32\n%tiny = arith.mulf %large, %small : f32",
            "linalg.fill ins(%one : f32) outs(%m : memref<2xf32>)",
            *body,
        )
        flags = "--device", "cpu", "--no-optimize", "--shared-libs", library
        lines = compare(text, *flags, status=status).splitlines()
        return [
            x.strip().partition(": gpu.launch")[0] for x in lines if "launch" in x or "cpu" in x
        ]

    rounding = "first, perhaps by rounding, in launch 2"
    assert report(_added("%tiny"), status=0) == ["cpu  agrees", rounding]
    assert report(_added("%tiny"), _added("%large"), status=1) == [
        "cpu  differs in a launch, though not in its outputs",
        rounding,
        "by more than rounding in launch 3",
    ]
    verdict, note = report(_added("%one"), "vector.print %large : f32", status=1)
    assert verdict.startswith("cpu  differs at line")
    assert note.startswith("no launch differs")


@pytest.mark.slow
def test_memory_that_nothing_writes_makes_no_difference(device):
    """Each buffer reuses memory that holds the time. Then a launch copies all of it."""
    type = "memref<64xi64>"
    dirty = f"""%time = func.call @clock() : () -> i64
      %dirty = memref.alloc() : {type}
      %gpu_dirty = gpu.alloc() : {type}
      gpu.memset %gpu_dirty, %time : {type}, i64
      gpu.memcpy %dirty, %gpu_dirty : {type}, {type}
      gpu.dealloc %gpu_dirty : {type}
      memref.dealloc %dirty : {type}"""
    text = "func.func private @clock() -> i64\n" + function(
        "",
        dirty,
        f"%part = memref.alloc() : {type}\n%all = gpu.alloc() : {type}",
        "%seven = arith.constant 7 : i64",
        launch(
            "".join(f"memref.store %seven, %{x}[%tx] : {type}\n" for x in ("part", "all")), block=3
        ),
        launch(
            f"%x = memref.load %part[%tx] : {type}\nmemref.store %x, %all[%tx] : {type}", block=64
        ),
    )
    assert compare(text, "--device", device, "--no-optimize").split() == [device, "agrees"]


@pytest.mark.slow
def test_fusion_makes_no_difference(device):
    """These programs are exact, and fusion splits the dimensions of some of their results."""
    for seed in (8, 60, 104):
        text, arguments, _ = random_graphs.case(seed)
        difference, compared = against_unoptimized_cpu(text, arguments, device)
        assert difference is None and compared >= 2, seed


@pytest.mark.slow
def test_a_result_that_is_stored_with_its_channels_last(device):
    """Fusion does that for tensor cores, which every device is here said to have."""
    image, weights, sums = "tensor<1x8x5x6xf16>", "tensor<8x8x3x3xf16>", "tensor<1x8x3x4xf32>"
    text = function(
        f"%x: {image}, %w: {weights}, %start: {sums}",
        f"%a = arith.mulf %x, %x : {image}\n%b = arith.addf %a, %x : {image}",
        f"%r = linalg.conv_2d_nchw_fchw ins(%b, %w : {image}, {weights}) outs(%start : {sums})",
        f"    -> {sums}",
        results=sums,
        returned="%r",
    )
    rng, found = np.random.default_rng(0), []
    shapes = ((1, 8, 5, 6), "f2"), ((8, 8, 3, 3), "f2"), ((1, 8, 3, 4), "f4")
    arguments = [rng.integers(-3, 4, shape).astype(type) for shape, type in shapes]

    def for_tensor_cores(stretch, inlined, _):
        found.append(Roots(stretch, inlined, True))
        return found[-1]

    with mock.patch.object(fusion, "Roots", for_tensor_cores):
        assert against_unoptimized_cpu(text, arguments, device) == (None, 2)
    assert any(root.innermost == 1 for root in found[0].roots.values())


@pytest.mark.slow
def test_a_function_that_is_fused_in_only_one_of_its_calls():
    type = "tensor<8xf32>"
    text = f"""func.func private @square(%x: {type}) -> {type} {{
      %y = arith.mulf %x, %x : {type}
      return %y : {type}
    }}
    func.func @main(%x: {type}) -> {type} {{
      %a = call @square(%x) : ({type}) -> {type}
      %b = call @square(%a) : ({type}) -> {type}
      return %b : {type}
    }}"""
    assert against_unoptimized_cpu(text, [np.arange(8, dtype=np.float32)], "cpu") == (None, 1)


@pytest.mark.parametrize(
    ("flags", "status", "words"),
    [
        (["--devices", "cpu,vulcan"], 2, "unknown device 'vulcan'; did you mean 'vulkan'?"),
        (["--device", "cuda:99"], 1, "cuda"),
    ],
)
def test_a_device_that_is_named_must_be_there(flags, status, words):
    assert words in support.call("mlirun", "compare", DENSE, *flags, status=status).stderr


@pytest.mark.slow
def test_a_program_that_no_device_can_run_is_a_failure():
    done = support.call("mlirun", "compare", DENSE, "--no-optimize", status=1)
    assert "'dense' takes 3 arguments, but --input gave 0" in done.stderr


# --dump-buffers


def test_each_launch_of_a_loop_gets_a_file(device, tmp_path):
    arrays = dumped(PING_PONG, device, tmp_path / "new", "--input", "5", "--input", "9")
    line = line_of(PING_PONG, "gpu.launch_func")
    assert {name: x.tolist() for name, x in arrays.items()} == {
        f"00000{n}-line{line}-{'even' if n % 2 else 'odd'}": (5 + n * np.arange(4)).tolist()
        for n in range(1, 5)
    }


@pytest.mark.slow
def test_a_fused_launch_is_listed_with_its_ops(device, tmp_path):
    rng, text = np.random.default_rng(0), DENSE.read_text()
    x, w, bias = (rng.integers(-3, 4, s).astype("f4") for s in ((256, 512), (512, 128), 128))
    np.savez(tmp_path / "in.npz", x=x, w=w, bias=bias)
    fill, product, last = (line_of(text, f"linalg.{x}") for x in ("fill", "matmul", "generic"))
    flags = "--input", tmp_path / "in.npz"
    [(name, out)] = dumped(text, device, tmp_path / "fused", *flags).items()
    assert name == f"000001-line{last}-out"
    np.testing.assert_array_equal(out, np.maximum(x @ w + bias, 0))
    ops = f"linalg.fill at line {fill}, linalg.matmul at line {product}"
    ops += f", linalg.generic at line {last}"
    assert (tmp_path / "fused/launches.tsv").read_text().splitlines()[1].endswith(f"\t{ops}")
    apart = dumped(text, device, tmp_path / "apart", *flags, "--no-optimize")
    np.testing.assert_array_equal(apart[f"000001-line{product}-sums"], x @ w)


_ELEMENTS = {
    "bf16": ("arith.constant -1.5 : bf16", np.array(-1.5, ml_dtypes.bfloat16)),
    "f8E5M2": ("arith.constant 3.0 : f8E5M2", np.array(3, ml_dtypes.float8_e5m2)),
    "i1": ("arith.constant true", np.array(True)),
    "complex<f32>": (
        "complex.constant [1.0 : f32, 2.0 : f32] : complex<f32>",
        np.complex64(1 + 2j),
    ),
    "vector<3xi16>": ("arith.constant dense<[1, 2, 3]> : vector<3xi16>", np.int16([1, 2, 3])),
    "vector<2x3xf32>": (
        "arith.constant dense<[[0.0, 1.0, 2.0], [3.0, 4.0, 5.0]]> : vector<2x3xf32>",
        np.arange(6, dtype="f4").reshape(2, 3),
    ),
    "i4": ("arith.constant -3 : i4", np.int8(-3)),
}


@pytest.mark.slow
def test_each_kind_of_element_in_device_memory(device, tmp_path):
    kinds = {x: y for x, y in _ELEMENTS.items() if device not in ("vulkan", "opencl") or x != "i4"}
    stores = (
        f"%v{at} = {make}\nmemref.store %v{at}, %m{at}[%tx] : memref<2x{type}>\n"
        for at, (type, (make, _)) in enumerate(kinds.items())
    )
    allocations = (f"%m{at} = gpu.alloc() : memref<2x{x}>" for at, x in enumerate(kinds))
    text = function("", *allocations, launch("".join(stores), block=2))
    arrays = dumped(text, device, tmp_path).values()
    for array, (_, value) in zip(arrays, kinds.values(), strict=True):
        assert array.dtype == value.dtype or array.dtype.kind == "V"  # As for --output.
        assert array.view(value.dtype).tolist() == [value.tolist()] * 2


@pytest.mark.slow
def test_views_globals_and_launches_that_nothing_has_waited_for(device, tmp_path):
    column = "memref<3xindex, strided<[4], offset: {}>>".format
    views = (
        f"%column{x} = memref.subview %m[0, {x}] [3, 1] [1, 1] : memref<3x4xindex> to {column(x)}"
        for x in (1, 3)
    )
    text = 'memref.global "private" @total : memref<i32> = dense<10>\n' + function(
        "%m: memref<3x4xindex>",
        *views,
        f"""%start = gpu.wait async
        %done = gpu.launch async [%start] blocks(%bx, %by, %bz) in (%gx = %c1, %gy = %c1, %gz = %c1)
            threads(%tx, %ty, %tz) in (%sx = %c3, %sy = %c1, %sz = %c1) {{
          %twice = arith.addi %tx, %tx : index
          memref.store %tx, %column1[%tx] : {column(1)}
          memref.store %twice, %column3[%tx] : {column(3)}
          %total = memref.get_global @total : memref<i32>
          %one = arith.constant 1 : i32
          %old = memref.atomic_rmw addi %one, %total[] : (i32, memref<i32>) -> i32
          gpu.terminator
        }}
        %sum = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%c1) -> index {{
          scf.reduce(%i : index) {{
          ^bb0(%a: index, %b: index):
            %c = arith.addi %a, %b : index
            scf.reduce.return %c : index
          }}
        }}
        gpu.wait [%done]""",
    )
    first, second = (f"line{line_of(text, x)}" for x in ("gpu.launch", "scf.parallel"))
    arrays = dumped(text, device, tmp_path, "--input", "9")
    assert {name: x.tolist() for name, x in arrays.items()} == {
        f"000001-{first}-m": [0, 1, 2],
        f"000001-{first}-m-2": [0, 2, 4],
        f"000001-{first}-total": 13,
        f"000002-{second}-sum": 7,
    }


@pytest.mark.slow
@pytest.mark.parametrize("flag", ["--check", "--check-nan", "--profile"])
def test_dumping_goes_with_other_flags(flag, tmp_path):
    arrays = dumped(PING_PONG, "cpu", tmp_path, "--input", "5", "--input", "9", flag)
    assert [x[3] for x in arrays.values()] == [8, 11, 14, 17]


def test_no_file_is_lost(tmp_path):
    (tmp_path / "mine").write_text("kept")
    for path, words in ((tmp_path, "is not empty"), (tmp_path / "mine/below", "cannot write")):
        assert words in support.run_error(PING_PONG, "cpu", "--dump-buffers", path)
    assert [(x.name, x.read_text()) for x in tmp_path.iterdir()] == [("mine", "kept")]
