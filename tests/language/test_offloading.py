"""Programs without kernels: `mlirun run` makes them, and so do upstream's passes."""

import re
from functools import cache

import numpy as np
import pytest

import mlirun
from mlirun.ir.folding import known_integer
from mlirun.passes.manager.base import Context
from mlirun.passes.schedule.passes import OffloadLoops
from mlirun.syntax.printer import print_module

from helpers import named_ops, oracle, snippets, support
from helpers.support import function

MATRIX = "memref<?x?xi32>"
ADD = "{\n^bb0(%x: i32, %y: i32):\n%s = arith.addi %x, %y : i32\nscf.reduce.return %s : i32\n}"
SIZES = f"%m = memref.dim %a, %c0 : {MATRIX}\n%n = memref.dim %a, %c1 : {MATRIX}"
BUMP = f"""%v = memref.load %a[%i, %j] : {MATRIX}
    %k = arith.index_cast %j : index to i32
    %w = arith.addi %v, %k : i32
    memref.store %w, %a[%i, %j] : {MATRIX}"""


def offloaded(text):
    module = oracle.read(text)
    OffloadLoops().run(module, Context())
    return oracle.read(print_module(module))


def matrix(rows, columns):
    return np.random.default_rng(rows).integers(-9, 9, (rows, columns), np.int32)


@cache
def named_op_results():
    return snippets.by_case(support.run(named_ops.program()))


def assert_close(given, wanted):
    assert list(given) == list(wanted)
    for name, text in wanted.items():
        assert support.numbers(given[name]) == pytest.approx(support.numbers(text), rel=1e-5), name


@pytest.mark.slow
def test_named_ops_agree_with_upstream():
    text = named_ops.program()
    assert_close(named_op_results(), snippets.by_case(oracle.upstream_output(text)))
    oracle.check_round_trip(text)


@pytest.mark.slow
def test_named_ops(device):
    names = named_ops.NAMES[::5]
    results = snippets.by_case(support.run(named_ops.program(names), device))
    assert_close(results, {name: named_op_results()[name] for name in results})
    assert len(results) == len(names)


@pytest.mark.parametrize("file", ["affine", "control", "linalg"])
def test_cases(file, device):
    text = snippets.program(file)
    assert offloaded(text).find("gpu.launch")
    sequential = support.opt(
        text, "--convert-linalg-to-loops", "--lower-affine", "--convert-scf-to-cf"
    )
    assert support.run(text, device) == support.run(sequential)


def test_sizes_that_are_ragged_empty_or_large(device):
    product = f"linalg.matmul ins(%a, %b : {MATRIX}, {MATRIX}) outs(%c : {MATRIX})"
    total = f"""{SIZES}
        %start = arith.constant 7 : i32
        %sum = scf.parallel (%i, %j) = (%c0, %c1) to (%m, %n) step (%c1, %c2)
            init (%start) -> i32 {{
          %v = memref.load %a[%i, %j] : {MATRIX}
          scf.reduce(%v : i32) {ADD}
        }}"""
    most = f"linalg.reduce {{ arith.maxsi }} ins(%a : {MATRIX}) outs(%b : memref<i32>)"
    most += " dimensions = [0, 1]"
    program = mlirun.compile(
        function(f"%a: {MATRIX}, %b: {MATRIX}, %c: {MATRIX}", product, name="product")
        + function(f"%a: {MATRIX}", total, name="total", results="i32", returned="%sum")
        + function(f"%a: {MATRIX}, %b: memref<i32>", most, name="most"),
        device,
    )
    for m, n, k in [(1, 1, 1), (37, 19, 5), (0, 3, 2), (3, 0, 2), (3, 2, 0), (1201, 503, 2)]:
        a, b, c = matrix(m, k), matrix(k, n), matrix(m, n)
        wanted, largest = c + a @ b, np.array(-999, np.int32)
        program.product(a, b, c)
        np.testing.assert_array_equal(c, wanted)
        assert program.total(c) == 7 + c[:, 1::2].sum()
        program.most(c, largest)
        assert largest == c.max(initial=-999)


def test_more_blocks_than_a_row_of_the_grid_holds(device):
    text = function("%a: memref<?xi8>, %x: i8", "linalg.fill ins(%x : i8) outs(%a : memref<?xi8>)")
    values = np.zeros(65535 * 256 + 300, np.int8)
    mlirun.compile(text, device).f(values[:-1], 5)
    assert (values[:-1] == 5).all() and values[-1] == 0


def test_a_long_float_sum_is_accurate_and_repeats_its_bits(device):
    types = "memref<?xf32>, memref<?xf32>"
    dot = f"linalg.dot ins(%a, %a : {types}) outs(%sum : memref<f32>)"
    program = mlirun.compile(function("%a: memref<?xf32>, %sum: memref<f32>", dot), device)
    values = np.random.default_rng(0).random(300_000, np.float32)
    sums = [np.zeros((), np.float32) for _ in range(2)]
    for total in sums:
        program.f(values, total)
    assert sums[0] == sums[1] == pytest.approx(values.astype(float) @ values, rel=1e-5)


TILES = f"""{SIZES}
    %c50 = arith.constant 50 : index
    scf.parallel (%i, %tile) = (%c0, %c0) to (%m, %n) step (%c1, %c50) {{
      %end = affine.min affine_map<(t)[n] -> (t + 50, n)>(%tile)[%n]
      scf.parallel (%j) = (%tile) to (%end) step (%c1) {{ {BUMP} }}
    }}"""
NESTED = f"{SIZES}\nscf.forall (%j) in (%n) {{ scf.forall (%i) in (%m) {{ {BUMP} }} }}"
STAGED = f"""{SIZES}
    scf.forall (%i) in (%m) {{
      %row = memref.alloc() : memref<300xi32, #gpu.address_space<workgroup>>
      scf.forall (%j) in (%n) {{
        {BUMP}
        memref.store %w, %row[%j] : memref<300xi32, #gpu.address_space<workgroup>>
      }} {{mapping = [#gpu.thread<x>]}}
      gpu.barrier
      scf.forall (%j) in (%n) {{
        %back = affine.apply affine_map<(j)[n] -> (n - 1 - j)>(%j)[%n]
        %v = memref.load %row[%back] : memref<300xi32, #gpu.address_space<workgroup>>
        memref.store %v, %a[%i, %j] : {MATRIX}
      }} {{mapping = [#gpu.thread<x>]}}
    }} {{mapping = [#gpu.block<x>]}}"""


def test_nested_loops(device):
    bodies = {"tiles": TILES, "nested": NESTED, "staged": STAGED}
    text = "".join(function(f"%a: {MATRIX}", body, name=name) for name, body in bodies.items())
    assert len(offloaded(text).find("gpu.launch")) == 3
    program = mlirun.compile(text, device)
    for name in bodies:
        a = matrix(5, 277)
        wanted = a + np.arange(277)
        program[name](a)
        np.testing.assert_array_equal(a, wanted[:, :: -1 if name == "staged" else 1])


def test_blocks_are_full_and_neighbouring_threads_touch_neighbouring_elements():
    (launch,) = offloaded(function(f"%a: {MATRIX}", NESTED)).find("gpu.launch")
    assert known_integer(launch.operand("blockX")) == 256
    (store,) = launch.find("memref.store")
    assert [index.op.name for index in store.group("indices")] == ["arith.divui", "arith.remui"]


def test_what_a_kernel_cannot_do_stays_on_the_host(device):
    fill = "linalg.fill ins(%i : index) outs(%cells : memref<2xindex>)"
    text = function("%i: index, %cells: memref<2xindex>", fill, name="fill") + function(
        "",
        f"""scf.parallel (%i) = (%c0) to (%c3) step (%c1) {{
          %cells = memref.alloc() : memref<2xindex>
          {fill}
          %v = memref.load %cells[%c1] : memref<2xindex>
          vector.print %v : index
          memref.dealloc %cells : memref<2xindex>
        }}
        %last = memref.alloc() : memref<2xindex>
        scf.forall (%i) in (1) {{ func.call @fill(%c4, %last) : (index, memref<2xindex>) -> () }}
        %v = memref.load %last[%c1] : memref<2xindex>
        vector.print %v : index""",
        name="main",
    )
    assert len(offloaded(text).find("gpu.launch")) == 2
    assert support.numbers(support.run(text, device)) == [0, 1, 2, 4]


TO_GPU = ["--gpu-map-parallel-loops", "--convert-parallel-loops-to-gpu"]
TILING = "--scf-parallel-loop-tiling=parallel-loop-tile-sizes=2,4"


@pytest.mark.parametrize(
    ("passes", "made"),
    [
        (["--convert-linalg-to-affine-loops"], "affine.for"),
        (["--linalg-generalize-named-ops", "--scf-forall-to-for"], "linalg.generic"),
        (["--convert-linalg-to-parallel-loops", *TO_GPU], "gpu.launch"),
        (["--convert-linalg-to-parallel-loops", TILING, *TO_GPU], "gpu.launch"),
        (
            ["--convert-linalg-to-parallel-loops", f"{TILING} no-min-max-bounds", *TO_GPU],
            "gpu.launch",
        ),
    ],
)
@pytest.mark.slow
def test_upstreams_passes(passes, made):
    text = snippets.program("linalg")
    lowered = support.opt(text, *passes)
    assert made in lowered and "linalg.matmul" not in lowered and "scf.parallel" not in lowered
    assert support.run(lowered) == support.run(text)
    oracle.normal(lowered)


def test_tiles_become_blocks_as_upstream_makes_them():
    loop = "scf.forall (%i, %j) in (7, 12) { memref.store %x, %a[%i, %j] : memref<7x12xf32> }"
    text = function("%a: memref<7x12xf32>, %x: f32", loop)
    first = [
        "--scf-forall-to-parallel",
        TILING,
        "--gpu-map-parallel-loops=mapping-policy=innermost-first",
    ]
    theirs = support.call(support.upstream("mlir-opt"), *first, stdin=text).stdout
    ours = support.opt(text, *first)
    assert re.findall(r"processor = (\w+)", ours) == re.findall(r"processor = (\w+)", theirs)
    for mapped in (ours, theirs):
        lowered = support.opt(mapped, TO_GPU[1])
        (launch,) = oracle.read(lowered).find("gpu.launch")
        assert [known_integer(size) for size in launch.operands] == [3, 4, 1, 4, 2, 1]
        values = np.zeros((8, 12), np.float32)
        mlirun.compile(lowered, "cpu").f(values[:7], 1.0)
        assert values.sum(axis=1).tolist() == [12] * 7 + [0]


ON_TENSORS = """
func.func private @printMemrefF32(tensor<*xf32>)
func.func @square(%a: tensor<2x2xf32>) -> tensor<2x2xf32> {
  %zero = arith.constant 0.0 : f32
  %empty = tensor.empty() : tensor<2x2xf32>
  %start = linalg.fill ins(%zero : f32) outs(%empty : tensor<2x2xf32>) -> tensor<2x2xf32>
  %p = linalg.matmul ins(%a, %a : tensor<2x2xf32>, tensor<2x2xf32>)
                     outs(%start : tensor<2x2xf32>) -> tensor<2x2xf32>
  return %p : tensor<2x2xf32>
}
func.func @main() {
  %a = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : tensor<2x2xf32>
  %p = call @square(%a) : (tensor<2x2xf32>) -> tensor<2x2xf32>
  %s = arith.addf %p, %a : tensor<2x2xf32>
  %any = tensor.cast %s : tensor<2x2xf32> to tensor<*xf32>
  call @printMemrefF32(%any) : (tensor<*xf32>) -> ()
  return
}
"""


def test_a_program_on_tensors_prints_through_upstreams_runtime_function(device):
    assert re.findall(r"\d+", support.run(ON_TENSORS, device))[-4:] == ["8", "12", "18", "26"]
