"""Programs in the nvgpu and nvvm dialects. Each is assembled, and run on a card or the CPU."""

from pathlib import Path

import numpy as np
import pytest

import mlirun
from mlirun.runtime.exports.tensor_maps import check_layout

from helpers import support
from helpers.nvidia import (
    BARRIER,
    BYTES,
    CONSTANTS,
    EXAMPLE,
    FENCE,
    SHARED,
    compiled,
    function,
    launch,
    on_each_route,
    small,
    tensor_map,
)

INSTRUCTIONS = Path(__file__).with_name("instructions.mlir").read_text()
PIPELINE = "--gpu-lower-to-nvvm-pipeline=cubin-chip=sm_90a cubin-features=+ptx80 cubin-format=isa"


# Async copies, whose last row is cut short, then ldmatrix and mma.sync.
WARP = 'memref.global "private" @tiles : memref<2x16x16xf16, 3>\n' + function(
    "warp",
    "%a: memref<16x16xf16>, %b: memref<16x16xf16>, %c: memref<16x8xf32>",
    launch("""
    %tiles = memref.get_global @tiles : memref<2x16x16xf16, 3>
    %row = arith.remui %t, %c16 : index
    %column = affine.apply affine_map<(t) -> (t floordiv 16 * 8)>(%t)
    %length = affine.apply affine_map<(row) -> (8 - row floordiv 15 * 5)>(%row)
    %0 = nvgpu.device_async_copy %a[%row, %column], %tiles[%c0, %row, %column], 8 {bypassL1}
        : memref<16x16xf16> to memref<2x16x16xf16, 3>
    %1 = nvgpu.device_async_copy %b[%row, %column], %tiles[%c1, %row, %column], 8, %length
        : memref<16x16xf16> to memref<2x16x16xf16, 3>
    %group = nvgpu.device_async_create_group %0, %1
    nvgpu.device_async_wait %group
    gpu.barrier
    %p = nvgpu.ldmatrix %tiles[%c0, %row, %column] {numTiles = 4 : i32, transpose = false}
        : memref<2x16x16xf16, 3> -> vector<4x2xf16>
    %q = nvgpu.ldmatrix %tiles[%c1, %row, %c0] {numTiles = 2 : i32, transpose = true}
        : memref<2x16x16xf16, 3> -> vector<2x2xf16>
    %ones = arith.constant dense<1.0> : vector<2x2xf32>
    %r = nvgpu.mma.sync(%p, %q, %ones) {mmaShape = [16, 8, 16]}
        : (vector<4x2xf16>, vector<2x2xf16>, vector<2x2xf32>) -> vector<2x2xf32>
    %top = arith.divui %t, %c4 : index
    %bottom = arith.addi %top, %c8 : index
    %left = affine.apply affine_map<(t) -> (t mod 4 * 2)>(%t)
    %upper = vector.extract %r[0] : vector<2xf32> from vector<2x2xf32>
    %lower = vector.extract %r[1] : vector<2xf32> from vector<2x2xf32>
    vector.store %upper, %c[%top, %left] : memref<16x8xf32>, vector<2xf32>
    vector.store %lower, %c[%bottom, %left] : memref<16x8xf32>, vector<2xf32>"""),
)


@on_each_route
def test_async_copies_ldmatrix_and_mma_sync(route):
    a, b, c = small((16, 16), "f2", 1), small((16, 16), "f2", 2), np.zeros((16, 8), "f4")
    compiled(WARP, route).warp(a, b, c)
    b[15, 3:] = 0
    np.testing.assert_array_equal(c, a.astype("f4") @ b[:, :8] + 1)


# Element, sum, k, the shapes of A and B in a lane, and more attributes.
FRAGMENTS = [
    ("f16", "f16", 8, "2x2", "1x2", ""),
    ("bf16", "f32", 16, "4x2", "2x2", ""),
    ("f32", "f32", 8, "4x1", "2x1", ", tf32Enabled"),
    ("i8", "i32", 32, "4x4", "2x4", ""),
    ("i4", "i32", 64, "4x8", "2x8", ""),
    ("f16", "f32", 32, "4x2", "4x2", ", sparsitySelector = 1 : i32"),
]


def uniform_product(element, total, k, a, b, more):
    """2 everywhere times 3 everywhere, plus 1, whatever the layout."""
    types = [f"vector<{a}x{element}>", f"vector<{b}x{element}>", f"vector<2x2x{total}>"]
    point, is_sparse = ".0" * ("f" in element), "sparsity" in more
    lines = [
        f"%v{value} = arith.constant dense<{value}{point}> : {type}"
        for value, type in zip((2, 3, 1), types, strict=True)
    ]
    body = f"""
    %kept = arith.constant dense<17476> : vector<2xi16>
    %r = nvgpu.mma{".sp" * is_sparse}.sync(%v2, %v3, %v1) {"metadata(%kept)" * is_sparse}
        {{mmaShape = [16, 8, {k}]{more}}} : ({", ".join(types)}) -> {types[2]}
    %last = vector.extract %r[1, 1] : {total} from {types[2]}
    memref.store %last, %out[%t] : memref<32x{total}>"""
    name = f"{element}_{total}"
    return function(name, f"%out: memref<32x{total}>", launch("\n".join(lines) + body))


UNIFORM = "".join(uniform_product(*each) for each in FRAGMENTS)


def test_mma_sync_of_each_type():
    program = compiled(UNIFORM)
    for element, total, k, *_, more in FRAGMENTS:
        out = np.zeros(32, {"f16": "f2", "f32": "f4", "i32": "i4"}[total])
        program[f"{element}_{total}"](out)
        assert set(out) == {6 * (k // 2 if "sparsity" in more else k) + 1}, element


INLINE = function(
    "inline",
    "%out: memref<32x4xi32>, %inverse: memref<2xf32>",
    launch("""
    %lane = arith.index_cast %t : index to i32
    %seven = arith.constant 7 : i32
    %total = arith.constant 7 : i32
    %0:2 = nvvm.inline_ptx
        "add.s32 {$rw0}, {$rw0}, {$r0}; shl.b32 {$w0}, {$r0}, {$r1}; mov.u32 {$w1}, %laneid;"
        ro(%lane, %seven : i32, i32) rw(%total : i32) -> i32, i32
    %product = llvm.inline_asm "mul.lo.s32 $0, $1, $2;", "=r,r,r" %lane, %seven : (i32, i32) -> i32
    %all = vector.from_elements %total, %0#0, %0#1, %product : vector<4xi32>
    vector.store %all, %out[%t, %c0] : memref<32x4xi32>, vector<4xi32>
    %leader = nvvm.elect.sync -> i1
    scf.if %leader {
      %v = vector.load %inverse[%c0] : memref<2xf32>, vector<2xf32>
      %r = nvgpu.rcp %v {rounding = approx, ftz} : vector<2xf32>
      vector.store %r, %inverse[%c0] : memref<2xf32>, vector<2xf32>
    }"""),
)


def test_inline_ptx_and_election():
    out, inverse, lane = np.zeros((32, 4), "i4"), np.array([2, -8], "f4"), np.arange(32)
    compiled(INLINE).inline(out, inverse)
    np.testing.assert_array_equal(out.T, [lane + 7, lane << 7, lane, lane * 7])
    np.testing.assert_array_equal(inverse, [0.5, -0.125])


# Each block reads the shared memory of the other in its cluster.
CLUSTER = "llvm.mlir.global internal @own() {addr_space = 3 : i32} : i32\n" + function(
    "cluster",
    "%out: memref<8xi32>",
    launch(
        """
    %own = llvm.mlir.addressof @own : !llvm.ptr<3>
    %block = arith.index_cast %x : index to i32
    llvm.store %block, %own : i32, !llvm.ptr<3>
    nvvm.cluster.arrive
    nvvm.cluster.wait
    %place = gpu.cluster_block_id x
    %other = arith.xori %place, %c1 : index
    %rank = arith.index_cast %other : index to i32
    %theirs = nvvm.mapa %own, %rank : !llvm.ptr<3> -> !llvm.ptr<7>
    %seen = llvm.load %theirs : !llvm.ptr<7> -> i32
    memref.store %seen, %out[%x] : memref<8xi32>
    nvvm.cluster.arrive
    nvvm.cluster.wait""",
        threads=1,
        blocks=8,
        options="clusters(%cx, %cy, %cz) in (%sx = %c2, %sy = %c1, %sz = %c1)",
    ),
)


def test_blocks_of_a_cluster_share_memory():
    out = np.zeros(8, "i4")
    compiled(CLUSTER).cluster(out)
    np.testing.assert_array_equal(out, np.arange(8) ^ 1)


TILE, WINDOW = "memref<8x16xf32, 3>", "memref<8x16xf32, strided<[32, 1], offset: 144>>"
MAP = tensor_map(TILE)
# The maps are made first and in a helper. The host then changes the source between launches.
FOLLOWING = f"""memref.global "private" @tile : {TILE}
func.func private @map(%m: memref<*xf32>) -> {MAP} {{
  {CONSTANTS}
  %map = nvgpu.tma.create.descriptor %m box[%c8, %c16] : memref<*xf32> -> {MAP}
  return %map : {MAP}
}}
""" + function(
    "follow",
    "%source: memref<16x32xf32>, %target: memref<16x16xf32>",
    f"""
    %window = memref.subview %source[4, 16] [8, 16] [1, 1] : memref<16x32xf32> to {WINDOW}
    %any_source = memref.cast %window : {WINDOW} to memref<*xf32>
    %any_target = memref.cast %target : memref<16x16xf32> to memref<*xf32>
    %from = func.call @map(%any_source) : (memref<*xf32>) -> {MAP}
    %to = func.call @map(%any_target) : (memref<*xf32>) -> {MAP}
    scf.for %row = %c0 to %c16 step %c8 {{
      %old = memref.load %target[%c0, %c1] : memref<16x16xf32>
      memref.store %old, %window[%c0, %c0] : {WINDOW}"""
    + launch(
        f"""
      %tile = memref.get_global @tile : {TILE}
      %bytes = arith.constant 512 : index
      %false = arith.constant false
      %landed = nvgpu.mbarrier.create -> {BARRIER}
      nvgpu.mbarrier.init %landed[%c0], %c1 : {BARRIER}
      nvvm.fence.mbarrier.init
      nvgpu.tma.fence.descriptor %from : {MAP}
      nvgpu.tma.prefetch.descriptor %from : {MAP}
      nvgpu.mbarrier.arrive.expect_tx %landed[%c0], %bytes : {BARRIER}
      nvgpu.tma.async.load %from[%c0, %c0], %landed[%c0] to %tile : {MAP}, {BARRIER} -> {TILE}
      nvgpu.mbarrier.try_wait.parity %landed[%c0], %false, %bytes : {BARRIER}
      {FENCE}
      nvgpu.tma.async.store %tile to %to[%c0, %row] : {TILE} -> {MAP}
      nvvm.cp.async.bulk.commit.group
      nvvm.cp.async.bulk.wait_group 0""",
        threads=1,
    )
    + "}",
)


@on_each_route
def test_tensor_maps_follow_their_memrefs(route):
    source, target = np.arange(512, dtype="f4").reshape(16, 32), np.full((16, 16), -1, "f4")
    expected = np.vstack([source[4:12, 16:]] * 2)
    expected[0, 0], expected[8, 0] = -1, expected[0, 1]
    compiled(FOLLOWING, route).follow(source, target)
    np.testing.assert_array_equal(target, expected)


CUBE, WINDOWS = "memref<2x4x16xf32, 3>", "memref<2x4x16xf32, strided<[4, 8, 1], offset: 3>>"
CUBE_MAP = tensor_map(CUBE)
OVERLAPPING = f'memref.global "private" @cube : {CUBE}\n' + function(
    "windows",
    "%source: memref<?xf32>, %target: memref<2x4x16xf32>",
    f"""
    %windows = memref.reinterpret_cast %source to offset: [3], sizes: [2, 4, 16],
        strides: [4, 8, 1] {{mlirun.within}} : memref<?xf32> to {WINDOWS}
    %any_source = memref.cast %windows : {WINDOWS} to memref<*xf32>
    %any_target = memref.cast %target : memref<2x4x16xf32> to memref<*xf32>
    %from = nvgpu.tma.create.descriptor %any_source box[%c2, %c4, %c16]
        : memref<*xf32> -> {CUBE_MAP}
    %to = nvgpu.tma.create.descriptor %any_target box[%c2, %c4, %c16]
        : memref<*xf32> -> {CUBE_MAP}"""
    + launch(
        f"""
      %cube = memref.get_global @cube : {CUBE}
      %bytes = arith.constant 512 : index
      %false = arith.constant false
      %landed = nvgpu.mbarrier.create -> {BARRIER}
      nvgpu.mbarrier.init %landed[%c0], %c1 : {BARRIER}
      nvvm.fence.mbarrier.init
      nvgpu.mbarrier.arrive.expect_tx %landed[%c0], %bytes : {BARRIER}
      nvgpu.tma.async.load %from[%c0, %c0, %c0], %landed[%c0] to %cube
          : {CUBE_MAP}, {BARRIER} -> {CUBE}
      nvgpu.mbarrier.try_wait.parity %landed[%c0], %false, %bytes : {BARRIER}
      {FENCE}
      nvgpu.tma.async.store %cube to %to[%c0, %c0, %c0] : {CUBE} -> {CUBE_MAP}
      nvvm.cp.async.bulk.commit.group
      nvvm.cp.async.bulk.wait_group 0""",
        threads=1,
    ),
)


@on_each_route
def test_a_tensor_map_may_have_overlapping_strides_in_any_order(route):
    whole, target = np.arange(99, dtype="f4"), np.zeros((2, 4, 16), "f4")
    source = whole[(4 - whole.ctypes.data) % 16 // 4 :]  # Its element 3 is aligned.
    compiled(OVERLAPPING, route).windows(source, target)
    expected = np.lib.stride_tricks.as_strided(source[3:], target.shape, (16, 32, 4))
    np.testing.assert_array_equal(target, expected)


def test_tensor_maps_are_passed_by_value_and_never_copied():
    arguments = "compile", "-", "--target=sm_90a", "--emit=asm"
    ptx = support.call("mlirun", *arguments, stdin=OVERLAPPING).stdout
    assert ptx.count(".param .align 64 .b8") == ptx.count("cvta.param") == 2
    assert ".local" not in ptx


BARRIERS = function(
    "barriers",
    "%out: memref<3xi1>",
    launch(
        f"""
    %b = nvgpu.mbarrier.create -> {BARRIER}
    nvgpu.mbarrier.init %b[%c0], %c2 : {BARRIER}
    %first = nvgpu.mbarrier.arrive.nocomplete %b[%c0], %c1 : {BARRIER} -> !nvgpu.mbarrier.token
    %early = nvgpu.mbarrier.test.wait %b[%c0], %first : {BARRIER}, !nvgpu.mbarrier.token
    %second = nvgpu.mbarrier.arrive %b[%c0] : {BARRIER} -> !nvgpu.mbarrier.token
    %late = nvgpu.mbarrier.test.wait %b[%c0], %second : {BARRIER}, !nvgpu.mbarrier.token
    %address = nvgpu.mbarrier.get %b[%c0] : {BARRIER} -> i32
    %same = nvvm.inline_ptx "mbarrier.test_wait.parity.shared.b64 $0, [$1], 0;"
        ro(%address : i32) -> i1
    memref.store %early, %out[%c0] : memref<3xi1>
    memref.store %late, %out[%c1] : memref<3xi1>
    memref.store %same, %out[%c2] : memref<3xi1>""",
        threads=1,
    ),
)


def test_an_mbarrier_opens_with_its_last_arrival():
    out = np.array([True, False, False])
    compiled(BARRIERS).barriers(out)
    assert list(out) == [False, True, True]


# Element, sum, k, and which operands are stored with k down their rows. M and N are 128.
GROUPS = [
    ("f16", "f32", 128, ""),
    ("f16", "f32", 64, "AB"),
    ("f16", "f16", 64, "B"),
    ("f32", "f32", 32, ""),
    ("i8", "i32", 128, ""),
]


def warpgroup_product(name, element, total, k, transposed):
    size = int(element[1:]) // 8
    sums = f"!nvgpu.warpgroup.accumulator<fragmented = vector<128x128x{total}>>"
    host, loads, tiles = "", "", []
    for x, shape in ("A", f"128x{k}"), ("B", f"{k}x128"):
        rows, columns = (k, 128) if x in transposed else (128, k)
        width = 128 // size
        panel = f"memref<{rows}x{width}x{element}, {SHARED}>"
        map = tensor_map(panel, "swizzle_128b")
        tiles.append(f"!nvgpu.warpgroup.descriptor<tensor = memref<{shape}x{element}, 3>>")
        host += f"""
        %any{x} = memref.cast %{x} : memref<?x?x{element}> to memref<*x{element}>
        %map{x} = nvgpu.tma.create.descriptor %any{x} box[%c{rows}, %c{width}]
            : memref<*x{element}> -> {map}"""
        for at in reversed(range(columns // width)):
            start = (x == "B") * 128 * k * size + at * rows * 128
            loads += f"""
            %start{x}{at} = arith.constant {start} : index
            %column{x}{at} = arith.constant {at * width} : index
            %panel{x}{at} = memref.view %shared[%start{x}{at}][] : {BYTES} to {panel}
            nvgpu.tma.async.load %map{x}[%column{x}{at}, %c0], %landed[%c0] to %panel{x}{at},
                predicate = %first : {map}, {BARRIER} -> {panel}"""
        loads += f"""
        %tile{x} = nvgpu.warpgroup.generate.descriptor %panel{x}0, %map{x}
            : {panel}, {map} -> {tiles[-1]}"""
    flags = "".join(f", transpose{x}" for x in transposed)
    body = f"""
    %shared = gpu.dynamic_shared_memory : {BYTES}
    %first = arith.cmpi eq, %t, %c0 : index
    %false = arith.constant false
    %bytes = arith.constant {2 * 128 * k * size} : index
    %landed = nvgpu.mbarrier.create -> {BARRIER}
    nvgpu.mbarrier.init %landed[%c0], %c1, predicate = %first : {BARRIER}
    nvvm.fence.mbarrier.init
    gpu.barrier
    nvgpu.mbarrier.arrive.expect_tx %landed[%c0], %bytes, predicate = %first : {BARRIER}
    {loads}
    nvgpu.mbarrier.try_wait.parity %landed[%c0], %false, %bytes : {BARRIER}
    %zeros = nvgpu.warpgroup.mma.init.accumulator -> {sums}
    %sums = nvgpu.warpgroup.mma %tileA, %tileB, %zeros {{waitGroup = 0{flags}}}
        : {", ".join(tiles)}, {sums} -> {sums}
    nvgpu.warpgroup.mma.store %sums, %C : {sums} to memref<128x128x{total}>"""
    parameters = f"%A: memref<?x?x{element}>, %B: memref<?x?x{element}>"
    return function(
        name,
        f"{parameters}, %C: memref<128x128x{total}>",
        f"{host}\n{launch(body, threads=128, shared=65536)}",
    )


WARPGROUPS = "".join(warpgroup_product(f"case{at}", *each) for at, each in enumerate(GROUPS))


@on_each_route
def test_warpgroup_products_of_each_type_and_layout(route):
    program, dtypes = (
        compiled(WARPGROUPS, route),
        {"f16": "f2", "f32": "f4", "i8": "i1", "i32": "i4"},
    )
    for at, (element, total, k, transposed) in enumerate(GROUPS):
        a, b = (small((128, k), dtypes[element], seed) for seed in (1, 2))
        c = np.zeros((128, 128), dtypes[total])
        stored = [m.T.copy() if x in transposed else m for x, m in zip("AB", (a, b), strict=True)]
        program[f"case{at}"](*stored, c)
        np.testing.assert_array_equal(c, a.astype("f8") @ b.T.astype("f8"), err_msg=str(GROUPS[at]))


@on_each_route
def test_the_example_handles_ragged_edges_and_explains_a_bad_layout(route):
    program = compiled(EXAMPLE, route)
    a, b, c = small((130, 600), "f2", 1), small((600, 264), "f2", 2), np.zeros((130, 264), "f2")
    a.flags.writeable = b.flags.writeable = False
    program.matmul(a, b, c)
    np.testing.assert_array_equal(c, (a.astype("f4") @ b.astype("f4")).astype("f2"))
    with pytest.raises(mlirun.RunError, match="each row to start at a multiple of 16 bytes"):
        program.matmul(a[:, :7].copy(), b[:7], c)


ALL = WARP + UNIFORM + INLINE + CLUSTER + FOLLOWING + OVERLAPPING + BARRIERS


@pytest.mark.parametrize(
    "text", [ALL, WARPGROUPS, EXAMPLE, INSTRUCTIONS], ids=["all", "groups", "example", "nvvm"]
)
@pytest.mark.slow
def test_ptxas_accepts_them_and_keeps_products_in_flight(text, tmp_path):
    support.need_cuda_file("bin/ptxas")
    cubin = tmp_path / "kernels.cubin"
    arguments = "compile", "-", "--target=sm_90a", "--emit=binary", "-o", cubin
    log = support.call("mlirun", *arguments, stdin=text).stderr
    assert cubin.read_bytes().startswith(b"\x7fELF")
    assert text is INSTRUCTIONS or "serialized" not in log


@pytest.mark.parametrize("text", [ALL, EXAMPLE, INSTRUCTIONS], ids=["all", "example", "nvvm"])
@pytest.mark.slow
def test_upstream_reads_what_is_printed_and_translates_what_is_lowered(text):
    generic = support.upstream("mlir-opt"), "--mlir-print-op-generic"
    expected = support.call(*generic, stdin=text).stdout
    for printed in support.opt(text), support.opt(text, generic[1]), support.opt(expected):
        assert support.call(*generic, stdin=printed).stdout == expected
    steps = "--convert-nvgpu-to-nvvm", "--convert-nvvm-to-llvm"
    assert "nvgpu." not in support.call(*generic, stdin=support.opt(text, *steps)).stdout
    lowered = support.opt(text, PIPELINE)
    translated = support.call(support.upstream("mlir-translate"), "--mlir-to-llvmir", stdin=lowered)
    assert "mbarrier.init" in translated.stdout


def test_other_devices_name_the_op_and_those_that_can_run_it(device):
    if device in ("cuda", "cpu"):
        assert mlirun.compile(WARP, device).warp
    else:
        message = r"'nvgpu\.device_async_copy'.*'cuda' and 'cpu' can"
        with pytest.raises(mlirun.CompileError, match=message):
            mlirun.compile(WARP, device)


@pytest.mark.parametrize(
    ("text", "name"),
    [
        (INLINE, "nvvm.inline_ptx"),
        (CLUSTER, "nvvm.cluster.arrive"),
        (BARRIERS, "nvgpu.mbarrier.get"),
    ],
    ids=["inline", "cluster", "address"],
)
def test_the_cpu_refuses_by_name_what_it_does_not_emulate(text, name):
    with pytest.raises(mlirun.CompileError, match=f"'{name}' cannot run on the CPU device"):
        mlirun.compile(text, "cpu")


def test_the_cpu_emulates_only_warps_of_32():
    with pytest.raises(mlirun.CompileError, match="needs subgroups of 32 lanes, not of 64"):
        mlirun.compile(WARP, subgroup_size=64)


@pytest.mark.parametrize(
    ("text", "old", "new", "target", "message"),
    [
        (WARP, "", "", "sm_75", "needs sm_80 or later, but the chip is sm_75"),
        (EXAMPLE, "", "", "sm_90", "needs sm_90a, but the chip is sm_90"),
        (WARP, "[16, 8, 16]", "[16, 16, 16]", "sm_90", "no instruction of the sizes 16, 16, 16"),
        (WARP, "8 {bypassL1}", "4 {bypassL1}", "sm_90", "only 16 with 'bypassL1'"),
        (UNIFORM, ", tf32Enabled", "", "sm_90", "needs 'tf32Enabled'"),
        (INLINE, "{$r1}", "{$r2}", "sm_90", "has no operand for '{$r2}'"),
        (BARRIERS, "get %b[%c0]", "get %b[%c1]", "sm_90", "uses barrier 1 of a group of 1"),
        (EXAMPLE, "swizzle_128b", "none", "sm_90a", "with swizzle_128b"),
        (EXAMPLE, "oob = zero, ", "", "sm_90a", "needs oob"),
        (EXAMPLE, "%a[%k, %row]", "%a[%k]", "sm_90a", "needs 2 values in its brackets"),
    ],
    ids=lambda value: value[:20].replace("\n", " "),
)
def test_mistakes_are_reported(text, old, new, target, message):
    arguments = "compile", "-", f"--target={target}", "--emit=asm"
    said = support.call("mlirun", *arguments, stdin=text.replace(old, new), status=1).stderr
    assert message in said


@pytest.mark.parametrize(
    ("address", "strides", "box", "message"),
    [
        (0, [256, 4], (8, 8), "last stride of 1"),
        (8, [256, 2], (8, 8), "multiple of 16 bytes"),
        (0, [256, 2], (300, 8), "sizes from 1 to 256"),
        (0, [256, 2], (8, 128), "rows of 128 bytes, but got 256"),
    ],
)
def test_the_rules_of_tensor_maps_are_explained(address, strides, box, message):
    with pytest.raises(mlirun.RunError, match=message):
        check_layout(address, strides, box, element=2, swizzle=3)


@pytest.mark.slow
def test_the_cpu_finds_a_warpgroups_first_infinity():
    text = warpgroup_product("f", "f16", "f16", 64, "")
    run, c = mlirun.compile(text, "cpu", check_nan=True).f, np.zeros((128, 128), "f2")
    run(*np.full((2, 128, 64), 30, "f2"), c)
    assert set(c.ravel()) == {30 * 30 * 64}
    line = support.line_of(text, "%sums =")
    with pytest.raises(mlirun.RunError, match=rf":{line}:.*makes inf .* exact sum is 76800"):
        run(*np.full((2, 128, 64), 40, "f2"), c)
