"""What becomes one kernel, what runs only when a program loads, and what a profile calls them."""

import random
from functools import partial

import numpy as np
import pytest

import mlirun

from helpers import observing, support
from helpers.support import function

SLOW = pytest.mark.slow
M, ROW = "tensor<48x48xf32>", "tensor<48xf32>"
IMAGE, PADDED, FILTERS = "tensor<1x8x9x9xf32>", "tensor<1x8x11x11xf32>", "tensor<8x8x3x3xf32>"
START = f"""%zero = arith.constant 0.0 : f32
    %e = tensor.empty() : {M}
    %zeros = linalg.fill ins(%zero : f32) outs(%e : {M}) -> {M}"""
TURNED = f"%t = linalg.transpose ins(%b : {M}) outs(%e : {M}) permutation = [1, 0]"
PRODUCT = f"%p = linalg.matmul ins(%a, %t : {M}, {M}) outs(%zeros : {M}) -> {M}"


def convolved(a, b):
    padded = np.pad(a, [(0, 0), (0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (2, 3))
    return np.einsum("ncyxij,fcij->nfyx", windows, b)


# The types of %a and %b, the body, and its model. %r has the type of %a.
CASES = {
    "chain": (
        (M, M),
        f"%x = arith.mulf %a, %b : {M}\n%y = math.absf %x : {M}\n%r = arith.subf %y, %a : {M}",
        lambda a, b: abs(a * b) - a,
    ),
    "layer": (
        (M, M),
        f"""{TURNED}
        {PRODUCT}
        %x = arith.maximumf %p, %zeros : {M}
        %r = arith.addf %x, %a : {M}""",
        lambda a, b: np.maximum(a @ b.T, 0) + a,
    ),
    "convolution": (
        (IMAGE, FILTERS),
        f"""%x = tensor.pad %a low[0, 0, 1, 1] high[0, 0, 1, 1] {{
        ^bb0(%n: index, %c: index, %h: index, %w: index):
          tensor.yield %zero : f32
        }} : {IMAGE} to {PADDED}
        %start = tensor.splat %zero : {IMAGE}
        %y = linalg.conv_2d_nchw_fchw ins(%x, %b : {PADDED}, {FILTERS}) outs(%start : {IMAGE})
            -> {IMAGE}
        %r = arith.addf %y, %a : {IMAGE}""",
        lambda a, b: convolved(a, b) + a,
    ),
    "softmax": (
        (M, M),
        f"""%x = arith.addf %a, %b : {M}
        %y = linalg.softmax dimension(1) ins(%x : {M}) outs(%e : {M}) -> {M}
        %r = arith.mulf %y, %b : {M}""",
        lambda a, b: np.exp(a + b) / np.exp(a + b).sum(1, keepdims=True) * b,
    ),
    "normalisation": (
        (M, M),
        f"""%x = arith.mulf %a, %a : {M}
        %start = tensor.splat %zero : {ROW}
        %s = linalg.reduce {{ arith.addf }} ins(%x : {M}) outs(%start : {ROW}) dimensions = [1]
        %root = math.sqrt %s : {ROW}
        %all = linalg.broadcast ins(%root : {ROW}) outs(%e : {M}) dimensions = [1]
        %r = arith.divf %a, %all : {M}""",
        lambda a, _: a / np.sqrt((a * a).sum(1, keepdims=True)),
    ),
    "rotation": (
        (M, M),
        f"""%left = tensor.extract_slice %a[0, 0] [48, 24] [1, 1] : {M} to tensor<48x24xf32>
        %right = tensor.extract_slice %a[0, 24] [48, 24] [1, 1] : {M} to tensor<48x24xf32>
        %x = tensor.concat dim(1) %right, %left : (tensor<48x24xf32>, tensor<48x24xf32>) -> {M}
        %r = arith.mulf %x, %b : {M}""",
        lambda a, b: np.roll(a, 24, 1) * b,
    ),
}


def numbers(type, seed=0):
    shape = [int(size) for size in type.removeprefix("tensor<").split("x")[:-1]]
    return np.random.default_rng(seed).integers(-4, 5, shape).astype("f")


def source(name):
    (a, b), body, _ = CASES[name]
    return function(f"%a: {a}, %b: {b}", START, body, results=a, returned="%r")


@pytest.mark.parametrize("name", CASES)
def test_it_is_one_kernel(device, name):
    (types, _, model), program = CASES[name], mlirun.compile(source(name), device)
    given = [numbers(type, seed) for seed, type in enumerate(types)]
    np.testing.assert_allclose(program.f(*given), model(*given), 1e-5, 1e-7)
    assert len(observing.launched(program, lambda: program.f(*given))) == 1


def test_a_result_keeps_a_type_that_says_less_than_is_known():
    body = f"""%n = arith.constant 48 : index
        %room = tensor.empty(%n) : tensor<?x48xf32>
        %t = linalg.transpose ins(%a : {M}) outs(%room : tensor<?x48xf32>) permutation = [1, 0]"""
    text = function(f"%a: {M}", body, results="tensor<?x48xf32>", returned="%t")
    assert (observing.compile_verified(text, "cpu").f(numbers(M)) == numbers(M).T).all()


def test_upstream_s_pass_fuses_a_chain_and_leaves_a_product_its_name():
    flags = "--convert-elementwise-to-linalg", "--linalg-fuse-elementwise-ops"
    text = support.opt(source("layer"), *flags)
    assert (text.count("linalg.matmul"), text.count("arith.maximumf")) == (1, 1)
    assert text.partition("linalg.matmul")[2].count("linalg.generic") == 1


def test_a_profile_names_the_ops_and_their_line():
    text = source("layer")
    [kernel] = observing.profile(text, "cpu", "-e", "f", *["--input", "48x48xf32=1"] * 2)["kernels"]
    line = support.line_of(text, "linalg.matmul")
    assert kernel["name"] == f"transpose+matmul+maximumf+addf at <stdin>:{line}"
    assert kernel["bytes_per_second"] * kernel["seconds"] == pytest.approx(4 * 48 * 48 * 4)
    assert kernel["operations_per_second"] * kernel["seconds"] == pytest.approx(2 * 48**3, 0.05)


def constant(array):
    return f'arith.constant dense<"0x{array.tobytes().hex()}">'


def test_constant_weights_are_worked_on_at_load(device):
    a, b = numbers(M), numbers(M, 1)
    weights = f"""%w = {constant(b)} : {M}
        %b = linalg.matmul ins(%w, %w : {M}, {M}) outs(%zeros : {M}) -> {M}"""
    text = function(f"%a: {M}", START, weights, TURNED, PRODUCT, results=M, returned="%p")
    program = mlirun.compile(text, device)
    assert len(observing.launched(program, lambda: program.f(a))) == 1
    assert (program.f(a) == a @ (b @ b).T).all()


def test_a_result_that_is_made_at_load_is_the_caller_s_to_change(device):
    b = numbers(M)
    body = START, f"%b = {constant(b)} : {M}", TURNED
    text = function("%unused: index", *body, results=M, returned="%t")  # Else it runs as a `main`.
    program = mlirun.compile(text, device)
    program.f(0)[:] = 0
    assert (program.f(0) == b.T).all()


def test_an_assertion_about_constants_fails_at_each_call_and_not_at_load():
    body = f"""%w = {constant(numbers(M))} : {M}
        %x = linalg.map ins(%w : {M}) outs(%e : {M}) (%v: f32, %old: f32) {{
          %is_fine = arith.cmpf oge, %v, %zero : f32
          cf.assert %is_fine, "a weight is negative"
          linalg.yield %v : f32
        }}
        %r = linalg.matmul ins(%a, %x : {M}, {M}) outs(%zeros : {M}) -> {M}"""
    program = mlirun.compile(function(f"%a: {M}", START, body, results=M, returned="%r"), "cpu")
    for _ in range(2):
        with pytest.raises(mlirun.RunError, match="a weight is negative"):
            program.f(numbers(M))


@pytest.mark.parametrize(
    "step",
    [
        "%narrow = arith.truncf %tenth : f64 to f32\n%y = arith.mulf %v, %narrow : f32",
        """%wide = arith.extf %v : f32 to f64
        %is_less = arith.cmpf olt, %wide, %tenth : f64
        %y = arith.select %is_less, %zero, %v : f32""",
    ],
    ids=["product", "comparison"],
)
def test_an_f64_constant_leaves_no_f64_in_a_kernel(step):
    body = f"""%tenth = arith.constant 0.1 : f64
        %r = linalg.map ins(%a : {M}) outs(%e : {M}) (%v: f32, %old: f32) {{
          {step}
          linalg.yield %y : f32
        }}"""
    text = function(f"%a: {M}", START, body, results=M, returned="%r")
    assert "f64" not in support.opt(text, "--mlirun-lower-tensors", "--canonicalize")
    a = np.resize([np.nextafter(np.float32(0.1), np.float32(x)) for x in (0, 0.1, 1)], (48, 48))
    wanted = a * np.float32(0.1) if "mulf" in step else np.where(a.astype(float) < 0.1, 0, a)
    assert (mlirun.compile(text, "cpu").f(a) == wanted).all()


def test_equal_kernels_are_compiled_once():
    layer = f"%x{{1}} = linalg.matmul ins(%x{{0}}, %b : {M}, {M}) outs(%zeros : {M}) -> {M}"
    layers = (layer.format(at, at + 1) for at in range(5))
    text = function(f"%x0: {M}, %b: {M}", START, *layers, results=M, returned="%x5")
    command = "mlirun", "compile", "-", "--target", "sm_80", "--emit", "asm"
    assert support.call(*command, stdin=text).stdout.count(".entry") == 2  # One has arguments.


@pytest.mark.parametrize("seed", [*range(3), *(pytest.param(x, marks=SLOW) for x in range(3, 24))])
def test_either_factor_may_be_packed_at_load(seed):
    pick = random.Random(seed).choice
    sizes = {"m": pick([7, 50, 300]), "n": pick([9, 70, 530]), "k": pick([67, 300, 2100])}
    shapes = pick(["mk", "km"]), pick(["kn", "nk"]), "mn"
    types = [f"tensor<{sizes[x]}x{sizes[y]}xf32>" for x, y in shapes]
    arrays, known = [numbers(x, at) for at, x in enumerate(types)], pick([0, 1])
    maps = ", ".join(f"affine_map<(m, n, k) -> ({x}, {y})>" for x, y in shapes)
    body = f"""%x{known} = {constant(arrays[known])} : {types[known]}
        %r = linalg.contract indexing_maps = [{maps}]
            ins(%x0, %x1 : {types[0]}, {types[1]}) outs(%x2 : {types[2]}) -> {types[2]}"""
    parameters = f"%x{1 - known}: {types[1 - known]}, %x2: {types[2]}"
    program = mlirun.compile(function(parameters, body, results=types[2], returned="%r"), "cpu")
    call = partial(program.f, arrays[1 - known], arrays[2])
    assert (call() == np.einsum("{},{}->{}".format(*shapes), *arrays[:2]) + arrays[2]).all()
    assert not any(name.startswith("pack") for name in observing.launched(program, call))
