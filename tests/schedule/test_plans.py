"""Which kernels a linalg op becomes, and how they are shown."""

import numpy as np
import pytest

import mlirun
from mlirun.targets.amdgpu import toolkit

from helpers import support
from helpers.observing import profile
from helpers.support import function

M = "memref<256x256xf32>"


def product(element, sum, size):
    types = [f"memref<{size}x{size}x{each}>" for each in (element, element, sum)]
    return function(
        ", ".join(f"%{name}: {type}" for name, type in zip("abc", types, strict=True)),
        f"linalg.matmul ins(%a, %b : {types[0]}, {types[1]}) outs(%c : {types[2]})",
    )


def assembly(text, target):
    command = "mlirun", "compile", "-", "--target", target, "--emit", "asm"
    return support.call(*command, stdin=text).stdout


@pytest.mark.parametrize(
    ("target", "element", "sum", "instruction"),
    [
        ("sm_90a", "f16", "f32", "wgmma.mma_async"),
        pytest.param("sm_90a", "bf16", "bf16", "cp.async.bulk.tensor", marks=pytest.mark.slow),
        ("sm_80", "i8", "i32", "mma.sync"),
        pytest.param("sm_120", "bf16", "f32", "mma.sync", marks=pytest.mark.slow),
        pytest.param("sm_75", "f16", "f32", "wmma.mma", marks=pytest.mark.slow),
        pytest.param("gfx90a", "f16", "f32", "ds_read", marks=pytest.mark.slow),
        pytest.param("gfx1100", "f32", "f32", "ds_load", marks=pytest.mark.slow),
    ],
)
def test_each_chip_multiplies_with_what_it_has(target, element, sum, instruction):
    if target.startswith("gfx") and not toolkit.find_linker():
        support.absent("rocm-tools", "install lld")
    assert instruction in assembly(product(element, sum, "?"), target)


def test_f32_never_takes_tensor_cores():
    code = assembly(product("f32", "f32", 1024), "sm_90a")
    assert "fma.rn.f32" in code and "mma" not in code


def test_a_plan_is_in_the_profile_and_in_the_dump(device, tmp_path):
    flags = "--input", "1", "--input", "2", "--input", "3", "--expect", "515"
    flags += "--dump-dir", tmp_path
    kernels = profile(product("f32", "f32", 256), device, *flags)["kernels"]
    kind = "panels" if device == "cpu" else "tiles"
    [kernel] = (each for each in kernels if each["plan"].startswith(kind))
    dumps = (each.read_text() for each in tmp_path.glob("*.mlir"))
    assert any(f'mlirun.plan = "{kernel["plan"]}"' in dump for dump in dumps)


def test_a_softmax_is_one_kernel(device):
    text = function(
        f"%x: {M}, %y: {M}", f"linalg.softmax dimension(1) ins(%x : {M}) outs(%y : {M})"
    )
    flags = "--input", "3", "--input", "0", "--expect", str(1 / 256)
    assert [each["calls"] for each in profile(text, device, *flags)["kernels"]] == [1]


def test_a_fill_and_a_copy_stay_on_the_device(device):
    text = function(
        f"%out: {M}",
        f"""%one = arith.constant 1.0 : f32
        %a = memref.alloc() : {M}
        %b = memref.alloc() : {M}
        linalg.fill ins(%one : f32) outs(%a : {M})
        linalg.matmul ins(%a, %a : {M}, {M}) outs(%out : {M})
        memref.copy %out, %b : {M} to {M}
        linalg.matmul ins(%a, %b : {M}, {M}) outs(%out : {M})
        memref.dealloc %a : {M}
        memref.dealloc %b : {M}""",
    )
    report = profile(text, device, "--input", "0", "--expect", str(256 + 256 * 256))
    copies = {each["direction"]: each["calls"] for each in report["copies"]}
    assert copies == ({} if device == "cpu" else {"host to device": 1, "device to host": 1})


def test_an_output_whose_elements_overlap_is_written_in_order(device):
    view = "memref<64x64xi32, strided<[1, 1]>>"
    text = function(
        "%x: memref<64x64xi32>, %sums: memref<127xi32>",
        f"""%view = memref.reinterpret_cast %sums to offset: [0], sizes: [64, 64], strides: [1, 1]
          : memref<127xi32> to {view}
        linalg.add ins(%x, %view : memref<64x64xi32>, {view}) outs(%view : {view})""",
    )
    x, sums = np.arange(64 * 64, dtype=np.int32).reshape(64, 64), np.zeros(127, np.int32)
    mlirun.compile(text, device).f(x, sums)
    assert sums.tolist() == [np.fliplr(x).trace(63 - at) for at in range(127)]


@pytest.mark.parametrize("optimize", [False, True])
def test_one_loop_finds_extremes_of_two_types(device, optimize):
    text = function(
        "%a: memref<?x?xf16>, %b: memref<?x?xf32>, %low: memref<?xf16>, %high: memref<?xf32>",
        """linalg.reduce ins(%a, %b : memref<?x?xf16>, memref<?x?xf32>)
          outs(%low, %high : memref<?xf16>, memref<?xf32>) dimensions = [1]
          (%x: f16, %y: f32, %least: f16, %most: f32) {
            %lower = arith.minnumf %least, %x : f16
            %higher = arith.maxnumf %most, %y : f32
            linalg.yield %lower, %higher : f16, f32
          }""",
    )
    b = np.random.default_rng(0).standard_normal((3, 200), np.float32)
    b[:, ::7] = np.nan
    a, low, high = b.astype(np.float16), np.zeros(3, np.float16), np.zeros(3, np.float32)
    mlirun.compile(text, device, optimize=optimize).f(a, b, low, high)
    assert np.array_equal(low, np.nanmin(a, 1)) and np.array_equal(high, np.nanmax(b, 1))


def test_a_reduction_in_order_keeps_all_lanes_of_its_vectors(device):
    text = function(
        "%x: memref<?x3x?xi8>, %last: memref<?x3xi8>",
        """linalg.generic {
          indexing_maps = [affine_map<(k, i, j) -> (k, j, i)>, affine_map<(k, i, j) -> (i, j)>],
          iterator_types = ["reduction", "parallel", "parallel"]
        } ins(%x : memref<?x3x?xi8>) outs(%last : memref<?x3xi8>) {
        ^bb0(%new: i8, %old: i8):
          linalg.yield %new : i8
        }""",
    )
    x = np.random.default_rng(0).integers(1, 100, (2, 3, 40), np.int8)
    mlirun.compile(text, device).f(x, last := np.zeros((40, 3), np.int8))
    assert np.array_equal(last, x[-1].T)
