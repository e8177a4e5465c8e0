"""`--check-nan`, and `check_nan=True`."""

import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.support import function, launch, line_of

F32 = np.float32
EACH = "affine_map<(i) -> (i)>"


def failure(text, device, *arguments, **options):
    """The line of the report, and its words."""
    with pytest.raises(mlirun.RunError) as caught:
        mlirun.compile(text, device, check_nan=True, **options).f(*arguments)
    return caught.value.where.line, caught.value.message


def per_thread(body, count, type="f32", result=None):
    """`body` makes %r of %x."""
    return function(
        f"%in: memref<{count}x{type}>, %out: memref<{count}x{result or type}>",
        launch(
            f"""%x = memref.load %in[%tx] : memref<{count}x{type}>
            {body}
            memref.store %r, %out[%tx] : memref<{count}x{result or type}>""",
            block=count,
        ),
    )


def mapped(name, source, body, size):
    return f"""%empty_{name} = tensor.empty() : tensor<{size}xf32>
      %{name} = linalg.generic {{indexing_maps = [{EACH}, {EACH}], iterator_types = ["parallel"]}}
          ins(%{source} : tensor<{size}xf32>) outs(%empty_{name} : tensor<{size}xf32>) {{
      ^bb0(%x: f32, %old: f32):
        {body}
        linalg.yield %y : f32
      }} -> tensor<{size}xf32>"""


TWO_OPS = per_thread(
    """%l = math.log %x fastmath<fast> : f32
    %r = arith.divf %x, %l : f32""",
    4,
)


def test_the_command_names_the_first_op_its_operands_and_its_thread(device):
    """Thread 1 divides by log(1), but only after thread 2 has taken the logarithm of -3."""
    inputs = "--input", "2,1,-3,4", "--input", "0"
    lines = support.run_error(TWO_OPS, device, "--check-nan", *inputs).splitlines()
    assert lines[0].startswith(f"<stdin>:{line_of(TWO_OPS, 'math.log')}:")
    assert lines[0].endswith("error: 'math.log' makes nan from -3.0")
    assert lines[3] == "note: in block [0, 0, 0], thread [2, 0, 0]"


def test_the_cache_keeps_both_forms():
    x, out = F32([2, 1, 3, 4]), np.zeros(4, F32)
    for _ in range(2):
        mlirun.compile(TWO_OPS, "cpu").f(x, out)
        assert out[1] == np.inf
        assert failure(TWO_OPS, "cpu", x, out)[1] == "'arith.divf' makes inf from 1.0 and 0.0"


def test_host_code_stops_before_it_prints_more():
    text = function(
        "%a: f64, %n: i32",
        "vector.print %a : f64",
        "%half = arith.sitofp %n : i32 to f16",
        "%r = arith.mulf %a, %a : f64",
        "vector.print %r : f64",
    )
    command = "mlirun", "run", "-", "--device", "cpu", "--check-nan", "--input", "1e200", "--input"
    done = support.call(*command, 3, stdin=text, status=1)
    assert done.stdout == "1e+200\n"
    assert (
        f":{line_of(text, 'mulf')}:6: error: 'arith.mulf' makes inf from 1e+200 and" in done.stderr
    )
    assert failure(text, "cpu", 1, -70000)[1] == "'arith.sitofp' makes -inf from -70000"


@pytest.mark.slow
def test_ops_that_would_be_fused_keep_their_own_lines(device):
    """37 elements leave threads without work, and those must not divide by their zeros."""
    text = function(
        "%a: tensor<37xf32>",
        mapped("b", "a", "%y = math.rsqrt %x : f32", 37),
        mapped("c", "b", "%y = math.log %x : f32", 37),
        "%d = arith.divf %a, %c : tensor<37xf32>",
        results="tensor<37xf32>",
        returned="%d",
    )
    x = np.arange(2, 39, dtype=F32)
    result = mlirun.compile(text, device, check_nan=True).f(x)
    np.testing.assert_allclose(result, x / np.log(x**-0.5), 1e-5)
    x[30] = 1
    wanted = "'arith.divf' makes inf from 1.0 and 0.0, at iteration [30]"
    assert failure(text, device, x) == (line_of(text, "arith.divf"), wanted)
    x[33] = 0
    wanted = "'math.rsqrt' makes inf from 0.0, at iteration [33]"
    assert failure(text, device, x) == (line_of(text, "math.rsqrt"), wanted)


@pytest.mark.slow
def test_a_product_that_overflows(device):
    text = function(
        "%a: memref<3x5xf32>, %b: memref<5x2xf32>, %c: memref<3x2xf32>",
        "linalg.matmul ins(%a, %b : memref<3x5xf32>, memref<5x2xf32>) outs(%c : memref<3x2xf32>)",
    )
    a, b, c = np.ones((3, 5), F32), np.ones((5, 2), F32), np.zeros((3, 2), F32)
    a[2], b[:, 1] = 2.0**100, 2.0**26
    wanted = f"'arith.addf' makes inf from {F32(3 * 2.0**126)!s} and {F32(2.0**126)!s}"
    assert failure(text, device, a, b, c) == (
        line_of(text, "linalg.matmul"),
        f"{wanted}, at iteration [2, 1, 3]",
    )


@pytest.mark.slow
def test_meant_infinities_and_those_of_expansions_are_no_fault(device):
    """The softmax's own subtraction overflows in the second row."""
    type = "tensor<2x3xf32>"
    text = function(
        f"%a: {type}, %keep: tensor<2x3xi1>",
        f"%never = arith.constant dense<0xFF800000> : {type}",
        f"%zero = arith.constant dense<0.0> : {type}",
        f"%mask = arith.select %keep, %zero, %never : tensor<2x3xi1>, {type}",
        f"%masked = arith.addf %a, %mask : {type}",
        f"%empty = tensor.empty() : {type}",
        f"%r = linalg.softmax dimension(1) ins(%masked : {type}) outs(%empty : {type}) -> {type}",
        results=type,
        returned="%r",
    )
    a, keep = F32([[1, 1, 7], [-3e38, 3e38, 0]]), np.array([[1, 1, 0], [1, 1, 1]], bool)
    result = mlirun.compile(text, device, check_nan=True).f(a, keep)
    np.testing.assert_allclose(result, [[0.5, 0.5, 0], [0, 1, 0]], atol=1e-6)


_BIG = "2.5521178e+38"  # 3 * 2**126
_SPLAT = "%v = vector.broadcast %x : f32 to vector<2x3xf32>"
_KINDS = {
    "narrowing": (
        "%n = arith.truncf %x : f32 to f16\n%r = arith.extf %n : f16 to f32",
        f"'arith.truncf' makes inf from {_BIG}",
    ),
    "float8": (
        "%n = arith.truncf %x : f32 to f8E4M3FN\n%r = arith.extf %n : f8E4M3FN to f32",
        f"'arith.truncf' makes nan from {_BIG}",
    ),
    "lane": (
        f"""{_SPLAT}
        %factors = arith.constant dense<[[1.0, 1.0, 0x7F800000], [1.0, 2.0, 4.0]]> : vector<2x3xf32>
        %p = arith.mulf %v, %factors : vector<2x3xf32>
        %r = vector.extract %p[0, 0] : f32 from vector<2x3xf32>""",
        f"'arith.mulf' makes inf from {_BIG} and 2.0 in lane 4",
    ),
    "reduction": (
        f"""{_SPLAT}
        %r = vector.multi_reduction <add>, %v, %x [0, 1] : vector<2x3xf32> to f32""",
        f"'vector.multi_reduction' makes inf from operands of magnitudes up to {_BIG} and {_BIG}",
    ),
    "complex": (
        """%z = complex.create %x, %x : complex<f32>
        %s = complex.add %z, %z : complex<f32>
        %r = complex.re %s : complex<f32>""",
        f"'complex.add' makes (inf, inf) from ({_BIG}, {_BIG}) and ({_BIG}, {_BIG})",
    ),
    "subgroup": (
        "%r = gpu.subgroup_reduce add %x : (f32) -> f32",
        f"'gpu.subgroup_reduce' makes inf from operands of magnitudes up to {_BIG}",
    ),
    "block": (
        "%r = gpu.all_reduce add %x uniform {} : (f32) -> f32",
        f"'gpu.all_reduce' makes inf from operands of magnitudes up to {_BIG}",
    ),
    "atomic": (
        """%old = memref.atomic_rmw addf %x, %in[%tx] : (f32, memref<64xf32>) -> f32
        %r = arith.negf %x : f32""",
        f"'memref.atomic_rmw' makes inf from {_BIG} and {_BIG}",
    ),
    "helper": (
        "%r = func.call @twice(%x) : (f32) -> f32",
        f"'arith.addf' makes inf from {_BIG} and {_BIG}",
    ),
}
_TWICE = """func.func private @twice(%x: f32) -> f32 {
  %r = arith.addf %x, %x : f32
  return %r : f32
}"""


@pytest.mark.slow
@pytest.mark.parametrize("kind", _KINDS)
def test_each_kind_of_op(kind, device):
    body, wanted = _KINDS[kind]
    text, x, out = per_thread(body, 64) + _TWICE, np.ones(64, F32), np.zeros(64, F32)
    x[3] = np.inf  # It comes from outside, though other threads receive it.
    mlirun.compile(text, device, check_nan=True).f(x.copy(), out)
    x[2:4] = 3 * 2.0**126
    line, message = failure(text, device, x, out)
    assert message == wanted
    assert wanted.split("'")[1] in text.splitlines()[line - 1]


@pytest.mark.slow
def test_a_product_of_subgroup_matrices(device):
    def matrix(role):
        return f'!gpu.mma_matrix<16x16xf16, "{role}Op">'

    where = "%m[%c0, %c0] {leadDimension = 16 : index} : memref<16x16xf16>"
    body = "".join(f"%{x} = gpu.subgroup_mma_load_matrix {where} -> {matrix(x)}\n" for x in "ABC")
    body += f"""%D = gpu.subgroup_mma_compute %A, %B, %C : {matrix("A")}, {matrix("B")}
            -> {matrix("C")}
        gpu.subgroup_mma_store_matrix %D, %out[%c0, %c0] {{leadDimension = 16 : index}}
            : {matrix("C")}, memref<16x16xf16>"""
    text = function("%m: memref<16x16xf16>, %out: memref<16x16xf16>", launch(body, block=32))
    m, out = np.ones((16, 16), np.float16), np.zeros((16, 16), np.float16)
    m[5, 9] = np.inf
    mlirun.compile(text, device, check_nan=True).f(m, out)
    m[5, 9] = m[9, 14] = 300
    wanted = "makes inf from operands of magnitudes up to 300.0 and 300.0 and 300.0"
    assert failure(text, device, m, out) == (
        line_of(text, "mma_compute"),
        f"'gpu.subgroup_mma_compute' {wanted}",
    )


@pytest.mark.slow
def test_the_reduction_of_a_parallel_loop(device):
    text = function(
        "%in: memref<4xf32>, %start: f32",
        """%sum = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init (%start) -> f32 {
          %x = memref.load %in[%i] : memref<4xf32>
          %root = math.sqrt %x : f32
          scf.reduce(%root : f32) {
          ^bb0(%a: f32, %b: f32):
            %p = arith.mulf %a, %b : f32
            scf.reduce.return %p : f32
          }
        }""",
        results="f32",
        returned="%sum",
    )
    assert mlirun.compile(text, device, check_nan=True).f(F32([1, 4, 9, 16]), 1) == pytest.approx(
        24
    )
    assert failure(text, device, F32([1, 4, -9, 16]), 1) == (
        line_of(text, "sqrt"),
        "'math.sqrt' makes nan from -9.0, at iteration [2]",
    )
    assert failure(text, device, F32([1e30] * 4), 1)[0] == line_of(text, "mulf")


@pytest.mark.slow
def test_it_works_under_the_checker():
    x, out = F32([2, 1, 3, 4]), np.zeros(4, F32)
    assert failure(TWO_OPS, "cpu", x, out, check=True)[0] == line_of(TWO_OPS, "divf")


@pytest.mark.slow
def test_lowered_kernels_are_refused():
    lowered = support.call("mlirun", "compile", "-", "--target", "cpu", stdin=TWO_OPS).stdout
    assert "cannot be checked for NaN" in support.run_error(lowered, "cpu", "--check-nan")


@pytest.mark.slow
def test_arithmetic_that_it_does_not_know_is_refused():
    text = per_thread("%r = spirv.FDiv %x, %x : f32", 4)
    with pytest.raises(mlirun.CompileError, match="FDiv' cannot be checked for NaN"):
        mlirun.compile(text, "cpu", check_nan=True)
