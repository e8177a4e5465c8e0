"""8-bit floats in constants, memory, output, collective ops and linalg."""

import numpy as np
import pytest

import mlirun
from mlirun.syntax.printer import print_module

from helpers import float8, oracle, random_attention, support
from helpers.float8 import DTYPES, NAMES, cast, every, rounded, wrong
from helpers.support import function, launch

slow = pytest.mark.slow

CONSTANTS = """
memref.global constant @listed : memref<3xT> = dense<[1.3, -0.07, 0x01]>
memref.global constant @hex : memref<3xT> = dense<"0x017EFE">
memref.global constant @blob : memref<3xT> = dense_resource<blob>
memref.global @splat : memref<3xT> = dense<-2.5>
"""
BLOB = '{-# dialect_resources: { builtin: { blob: "0x01000000388102" } } #-}'


def literals(type, numbers):
    listed = ", ".join(f"{x:.17e}" for x in numbers)
    return f"%x = arith.constant dense<[{listed}]> : tensor<{len(numbers)}x{type}>\n"


@pytest.mark.parametrize("type", NAMES)
def test_literals_round_once_and_every_value_reads_back(type):
    numbers = [x for x in float8.boundaries(type, "f64") if np.isfinite(x)]
    [constant] = oracle.read(literals(type, numbers)).find("arith.constant")
    assert constant["value"].data == rounded(np.array(numbers), type).tobytes()
    text = "".join(f"%v{x} = arith.constant {x:#04x} : {type}\n" for x in range(256))
    values = [op["value"] for op in oracle.read(print_module(oracle.read(text))).body.ops()]
    assert [each.bits for each in values] == list(range(256))
    assert not wrong(np.array([each.value for each in values]), cast(every(type), "f64"))


@slow
@pytest.mark.parametrize("type", NAMES)
def test_upstream_reads_the_same_constants(type):
    numbers = [x for x in float8.boundaries(type, "f64") if np.isfinite(x)]
    oracle.check_round_trip(CONSTANTS.replace("T", type) + literals(type, numbers) + BLOB)


@pytest.mark.parametrize("type", ["f8E8M0FNU", "f6E2M3FN", "f4E2M1FN"])
def test_other_small_floats_are_refused_by_name(type):
    with pytest.raises(mlirun.CompileError, match=f"1:18: .*type '{type}' is not supported"):
        oracle.read(f"func.func @f(%x: {type}) {{ return }}")


@pytest.mark.parametrize("type", [NAMES[0], *(pytest.param(x, marks=slow) for x in NAMES[1:3])])
def test_folds_give_the_bits_that_the_ops_would(type):
    a, b = (np.random.default_rng(seed).choice(every(type), 40) for seed in (1, 2))
    lines, expected = [], []
    for at, pair in enumerate(zip(a, b, strict=True)):
        x, y = (cast(np.array(each), "f64") for each in pair)
        lines += [
            f"%{n}{at} = arith.constant {v.view('u1'):#x} : {type}"
            for n, v in zip("ab", pair, strict=True)
        ]
        for name, exact in (("addf", x + y), ("mulf", x * y)) if np.isfinite(x * y) else ():
            lines.append(f"%{name}{at} = arith.{name} %a{at}, %b{at} : {type}")
            lines.append(f"vector.print %{name}{at} : {type}")
            expected.append(exact)
    folded = oracle.read(support.opt(function("", *lines), "--canonicalize"))
    found = [op.operands[0].op["value"].bits for op in folded.find("vector.print")]
    assert bytes(found) == rounded(np.array(expected), type).tobytes()


@pytest.mark.parametrize("type", ["f8E4M3FN", pytest.param("f8E5M2FNUZ", marks=slow)])
def test_constants_and_globals(device, type):
    rows = [
        f"%{x} = memref.get_global @{x} : memref<3xT>\n"
        f"%v{at} = vector.load %{x}[%c0] : memref<3xT>, vector<3xT>"
        for at, x in enumerate(["listed", "hex", "blob", "splat"])
    ]
    rows.append("%v4 = arith.constant dense<[0.5, -0.0, 0xFF]> : vector<3xT>")
    stores = [
        f"vector.store %v{x}, %out[%c{x}, %c0] : memref<5x3xT>, vector<3xT>" for x in range(5)
    ]
    text = CONSTANTS + function("%out: memref<5x3xT>", launch("\n".join(rows + stores))) + BLOB
    mlirun.compile(text.replace("T", type), device).f(out := np.zeros((5, 3), DTYPES[type]))
    a, b, splat, half, zero = cast(np.float32([1.3, -0.07, -2.5, 0.5, -0.0]), type).tobytes()
    expected = [a, b, 1, 1, 0x7E, 0xFE, 0x38, 0x81, 2, *[splat] * 3, half, zero, 0xFF]
    assert out.tobytes() == bytes(expected)


PRINTS = """%v = vector.load %m[%c0] : memref<4xf8E5M2>, vector<4xf8E5M2>
  vector.print %v : vector<4xf8E5M2>
  %x = vector.reduction <add>, %v : vector<4xf8E5M2> into f8E5M2
  vector.print %x : f8E5M2
"""
PRINTED = "( 8, 1, 1, -0.375 )\n8\n"  # The sum is rounded after each step.


def printing(*body):
    start = "%m = memref.get_global @m : memref<4xf8E5M2>"
    main = function("", start, *body, name="main")
    return "memref.global @m : memref<4xf8E5M2> = dense<[8.0, 1.0, 1.0, -0.375]>\n" + main


@slow
def test_printing_on_the_host_and_in_a_kernel(device):
    text = printing(launch(PRINTS + 'gpu.printf "%.2f\\n", %x : f8E5M2'), PRINTS)
    assert support.run(text, device) == PRINTED + "8.00\n" + PRINTED


@slow
@pytest.mark.parametrize(
    "passes",
    [
        "convert-to-llvm",
        "convert-vector-to-llvm convert-arith-to-llvm finalize-memref-to-llvm convert-func-to-llvm",
        "convert-func-to-llvm finalize-memref-to-llvm convert-arith-to-llvm convert-vector-to-llvm",
    ],
)
def test_upstream_s_conversions_to_llvm(passes):
    flags = (f"--{x}" for x in [*passes.split(), "reconcile-unrealized-casts"])
    lowered = support.opt(printing(PRINTS), *flags)
    assert (
        support.call("mlirun-runner", "--entry-point-result=void", stdin=lowered).stdout == PRINTED
    )
    support.call(support.upstream("mlir-translate"), "--mlir-to-llvmir", stdin=lowered)


@slow
def test_the_runner_takes_the_constants_that_upstream_lowers():
    body = """%v = vector.load %m[%c0] : memref<4xf8E5M2>, vector<4xf8E5M2>
      %one = arith.constant 1.0 : f8E5M2
      %w = vector.insert %one, %v[0] : f8E5M2 into vector<4xf8E5M2>
      %bytes = arith.bitcast %w : vector<4xf8E5M2> to vector<4xi8>
      %last = vector.extract %bytes[3] : i8 from vector<4xi8>
      %first = vector.extract %bytes[0] : i8 from vector<4xi8>
      vector.print %first : i8
      vector.print %last : i8"""
    flags = "--convert-to-llvm", "--reconcile-unrealized-casts"
    lowered = support.call(support.upstream("mlir-opt"), *flags, stdin=printing(body)).stdout
    printed = support.call("mlirun-runner", "--entry-point-result=void", stdin=lowered).stdout
    assert support.numbers(printed) == cast(np.float32([1, -0.375]), "f8E5M2").view("i1").tolist()


@slow
@pytest.mark.parametrize("options", [{}, {"optimize": False}], ids=str)
def test_threads_share_and_combine_them(device, options):
    body = """%x = memref.load %in[%tx] : memref<8xT>
      memref.store %x, %tile[%tx] : memref<8xT, #gpu.address_space<workgroup>>
      gpu.barrier
      %mirror = arith.xori %tx, %c3 : index
      %shared = memref.load %tile[%mirror] : memref<8xT, #gpu.address_space<workgroup>>
      %one = arith.constant 1 : i32
      %eight = arith.constant 8 : i32
      %shuffled, %is_valid = gpu.shuffle xor %x, %one, %eight : T
      %sum = gpu.all_reduce add %x uniform {} : (T) -> T
      %most = gpu.subgroup_reduce maximumf %x : (T) -> T
      %old = memref.atomic_rmw addf %x, %out[%c4, %c1] : (T, memref<5x8xT>) -> T
      %older = memref.atomic_rmw minnumf %x, %out[%c4, %c2] : (T, memref<5x8xT>) -> T"""
    for at, name in enumerate(["shared", "shuffled", "sum", "most"]):
        body += f"\nmemref.store %{name}, %out[%c{at}, %tx] : memref<5x8xT>"
    tile = "workgroup(%tile : memref<8xT, #gpu.address_space<workgroup>>)"
    text = function("%in: memref<8xT>, %out: memref<5x8xT>", launch(body, block=8, buffers=tile))
    x, out = np.array([1, -2, 3, 0, 4, 1, -1, 2]), np.zeros((5, 8), DTYPES["f8E4M3FN"])
    mlirun.compile(text.replace("T", "f8E4M3FN"), device, **options).f(cast(x, "f8E4M3FN"), out)
    places = np.arange(8)
    expected = [x[places ^ 3], x[places ^ 1], [8] * 8, [4] * 8, [0, 8, -2, 0, 0, 0, 0, 0]]
    np.testing.assert_array_equal(cast(out, "f32"), expected)


def matmul(first, second, sum, m, k, n):
    a, b, c = f"tensor<{m}x{k}x{first}>", f"tensor<{k}x{n}x{second}>", f"tensor<{m}x{n}x{sum}>"
    product = f"%d = linalg.matmul ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}"
    return function(f"%a: {a}, %b: {b}, %c: {c}", product, results=c, returned="%d")


@slow
@pytest.mark.parametrize(
    ("types", "sizes"),
    [
        ("f8E4M3FN f8E4M3FN f32", (512, 272, 512)),
        ("f8E4M3FN f8E5M2 f16", (70, 33, 50)),
        ("f8E5M2FNUZ f16 f32", (64, 64, 64)),
        ("f8E4M3FN f8E4M3FN f8E4M3FN", (33, 40, 17)),
    ],
    ids=str,
)
def test_products_are_summed_in_f32_and_rounded_once(device, types, sizes):
    (m, k, n), types, rng = sizes, types.split(), np.random.default_rng(0)
    a, b, c = (rng.integers(-4, 5, shape) / 2 for shape in ((m, k), (k, n), (m, n)))
    product = mlirun.compile(matmul(*types, *sizes), device).f
    result = product(*map(cast, (a, b, c), types))
    np.testing.assert_array_equal(cast(result, "f32"), cast(cast(a @ b + c, types[2]), "f32"))


@slow
@pytest.mark.parametrize("type", ["f8E4M3FN", "f8E5M2FNUZ"])
def test_extremes_start_from_no_infinity_where_there_is_none(device, type):
    text = function(
        "%x: tensor<3x300xT>, %start: tensor<3xT>, %none: tensor<3xi32>",
        """%most = linalg.reduce { arith.maximumf } ins(%x : tensor<3x300xT>)
          outs(%start : tensor<3xT>) dimensions = [1]
        %best:2 = linalg.generic {
          indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i)>,
                           affine_map<(i, j) -> (i)>], iterator_types = ["parallel", "reduction"]}
          ins(%x : tensor<3x300xT>) outs(%start, %none : tensor<3xT>, tensor<3xi32>) {
          ^bb0(%key: T, %so_far: T, %place: i32):
            %j = linalg.index 1 : index
            %here = arith.index_cast %j : index to i32
            %wins = arith.cmpf ogt, %key, %so_far : T
            %value = arith.select %wins, %key, %so_far : T
            %where = arith.select %wins, %here, %place : i32
            linalg.yield %value, %where : T, i32
        } -> (tensor<3xT>, tensor<3xi32>)""",
        results="tensor<3xT>, tensor<3xi32>",
        returned="%most, %best#1",
    )
    x = cast(np.random.default_rng(0).uniform(-200, -1, (3, 300)), type)
    start, none = cast(np.full(3, -400.0), type), np.full(3, -1, np.int32)
    most, places = mlirun.compile(text.replace("T", type), device).f(x, start, none)
    assert cast(most, "f32").tolist() == cast(x, "f32").max(1).tolist()
    assert places.tolist() == cast(x, "f32").argmax(1).tolist()


def assembly(text, target):
    return support.call(
        "mlirun", "compile", "-", "--target", target, "--emit", "asm", stdin=text
    ).stdout


def both_ways(lanes):
    cases = [(f"arith.truncf %a : {{f32}} to {{{x}}}", x) for x in NAMES[:3]]
    cases += [
        ("arith.extf %b : {f8E4M3FN} to {f32}", "f32"),
        ("arith.extf %c : {f8E5M2} to {f16}", "f16"),
    ]
    return float8.elementwise(["f32", *NAMES[:2]], cases, lanes)


INSTRUCTIONS = [
    f"cvt.rn.{form}".format(pair)
    for form in ("satfinite.{}.f32", "f16x2.{}")
    for pair in ("e4m3x2", "e5m2x2")
]


@slow
@pytest.mark.parametrize(
    ("chip", "lanes"), [("sm_80", 4), ("sm_89", 1), ("sm_90a", 4), ("sm_120", 3)]
)
def test_cards_from_sm_89_on_convert_in_pairs(chip, lanes, tmp_path):
    code = assembly(both_ways(lanes), chip)
    assert [x in code for x in INSTRUCTIONS] == [chip != "sm_80"] * 4
    flags = f"--gpu-lower-to-nvvm-pipeline=cubin-chip={chip} cubin-format=isa"
    outlined = support.opt(
        both_ways(lanes), "--gpu-map-parallel-loops", "--convert-parallel-loops-to-gpu", flags
    )
    assert [outlined.count(x) for x in INSTRUCTIONS] == [(chip != "sm_80") * (lanes + 1) // 2] * 4
    (tmp_path / "k.ptx").write_text(code)
    support.call(support.need_cuda_file("bin/ptxas"), f"-arch={chip}", "k.ptx", cwd=tmp_path)


@slow
@pytest.mark.parametrize(("chip", "instruction"), [("sm_80", "mma.sync"), ("sm_90a", "wgmma")])
def test_products_take_the_tensor_cores(chip, instruction):
    assert instruction in assembly(matmul("f8E4M3FN", "f8E5M2", "f32", 1024, 1024, 1024), chip)


@slow
@pytest.mark.parametrize("spelling", ["softmax", "one op"])
def test_an_attention(device, spelling, monkeypatch):
    monkeypatch.setitem(random_attention.DTYPES, "f8E4M3FN", DTYPES["f8E4M3FN"])
    case = random_attention.Case("f8E4M3FN", mask="chosen", spelling=spelling)
    given = random_attention.arguments(case)
    result = mlirun.compile(random_attention.text(case), device).f(*given)
    half_a_unit = {"rtol": 1.01 * 2**-4, "atol": 2**-10}
    expected = random_attention.expected(case, *given)
    np.testing.assert_allclose(cast(result, "f64"), expected, **half_a_unit)


def test_the_llvm_dialect_does_not_compute_with_them():
    with pytest.raises(mlirun.CompileError, match=r"'llvm\.fadd' needs a float of LLVM's"):
        oracle.read(function("%x: f8E5M2", "%y = llvm.fadd %x, %x : f8E5M2"))
