"""64-bit integers: division by constants, and what shaders do in words for NVIDIA's driver."""

import random

import numpy as np
import pytest

import mlirun
from mlirun.runtime.devices.vulkan import kernels, physical
from mlirun.targets.spirv import interface
from mlirun.targets.target import NVIDIA_VULKAN

from helpers import support

_RNG = random.Random(0)
EDGES = [1, 2, 3, 7, 2**31, 2**32 - 1, 2**32, 2**32 + 1, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 3]
NUMBERS = EDGES + [_RNG.getrandbits(bits) | 1 for bits in range(2, 65) for _ in range(2)]


def signed(number):
    return number - (number >> 63 << 64)


def exact(kind, x, y):
    if kind in ("divui", "remui"):
        return divmod(x, y)[kind == "remui"]
    x, y = signed(x), signed(y)
    quotient = abs(x) // abs(y) * (-1 if (x < 0) != (y < 0) else 1)
    return {"divsi": quotient, "remsi": x - quotient * y, "mod": x % y}[kind] % 2**64


@pytest.fixture
def shaders(monkeypatch):
    """Any driver is treated as NVIDIA's. This lists the shaders that it is given."""
    support.need_device("vulkan")
    given, own, make = [], physical.Physical.quirks.fget, kernels.vk.VkShaderModuleCreateInfo
    monkeypatch.setattr(physical.Physical, "quirks", property(lambda x: own(x) + NVIDIA_VULKAN))

    def noted(**fields):
        given.append(interface.reflect(fields["pCode"]))
        return make(**fields)

    monkeypatch.setattr(kernels.vk, "VkShaderModuleCreateInfo", noted)
    return given


def quotients(device, divisors, pairs):
    """A column for each kind of division and each divisor, which is a constant or else `%y`."""
    columns = [(kind, y) for kind in ("divui", "remui", "divsi", "remsi") for y in divisors]
    lines = [f"%{x} = memref.load %in[%bx, %c{at}] : memref<?x2xi64>" for at, x in enumerate("xy")]
    for at, (kind, y) in enumerate(columns):
        lines += [
            f"%k{at} = arith.constant {signed(y or 1)} : i64",
            f"%r{at} = arith.{kind} %x, {f'%k{at}' if y else '%y'} : i64",
            f"affine.store %r{at}, %out[symbol(%bx), {at}] : memref<?x?xi64>",
        ]
    launch = support.launch("\n".join(lines), grid="%n")
    text = support.function("%in: memref<?x2xi64>, %out: memref<?x?xi64>, %n: index", launch)
    out = np.zeros((len(pairs), len(columns)), np.uint64)
    mlirun.compile(text, device).f(np.array(pairs, np.uint64), out, len(pairs))
    return out.tolist(), [[exact(kind, x, k or y) for kind, k in columns] for x, y in pairs]


def test_constant_divisors(device):
    found, wanted = quotients(device, EDGES, [(x, 1) for x in [0, 2**64 - 1, *NUMBERS]])
    assert found == wanted


def test_a_shader_divides_without_the_instruction(shaders):
    pairs = [(x, y) for x in [0, 2**64 - 1, *NUMBERS] for y in NUMBERS]
    pairs += [((x // y * y + step) % 2**64, y) for x, y in pairs for step in (-1, 0)]
    found, wanted = quotients("vulkan", [None], pairs)
    assert found == wanted
    assert shaders and not any(shader.has_wide_conversions for shader in shaders)


@pytest.mark.parametrize(("instruction", "kind"), [("SRem", "remsi"), ("SMod", "mod")])
def test_so_does_a_given_module_with_vectors(shaders, instruction, kind):
    pair, memref = "vector<2xi64>", "memref<4xi64>"
    pointer = f"!spirv.ptr<!spirv.struct<(!spirv.array<2 x {pair}, stride=16> [0])>, StorageBuffer>"
    element = f"!spirv.ptr<{pair}, StorageBuffer>"
    program = mlirun.compile(
        f"""module attributes {{gpu.container_module}} {{
      spirv.module @__spv__k Logical GLSL450
          requires #spirv.vce<v1.0, [Shader, Int64], [SPV_KHR_storage_buffer_storage_class]> {{
        spirv.GlobalVariable @m bind(0, 0) : {pointer}
        spirv.func @k() "None" {{
          %m = spirv.mlir.addressof @m : {pointer}
          %0 = spirv.Constant 0 : i32
          %1 = spirv.Constant 1 : i32
          %p = spirv.AccessChain %m[%0, %0] : {pointer}, i32, i32 -> {element}
          %q = spirv.AccessChain %m[%0, %1] : {pointer}, i32, i32 -> {element}
          %x = spirv.Load "StorageBuffer" %p : {pair}
          %y = spirv.Load "StorageBuffer" %q : {pair}
          %r = spirv.{instruction} %x, %y : {pair}
          spirv.Store "StorageBuffer" %p, %r : {pair}
          spirv.Return
        }}
        spirv.EntryPoint "GLCompute" @k
        spirv.ExecutionMode @k "LocalSize", 1, 1, 1
      }}
      gpu.module @k {{ gpu.func @k(%m: {memref}) kernel {{ gpu.return }} }}
      func.func @f(%m: {memref}) {{
        %n = arith.constant 1 : index
        gpu.launch_func @k::@k blocks in (%n, %n, %n) threads in (%n, %n, %n) args(%m : {memref})
        return
      }}
    }}""",
        "vulkan",
    )
    for numbers in ([-7, 7, 3, -3], [-6, 2**62 + 5, -3, 2**40], [-(2**63), 6, 7, -3]):
        array = np.array(numbers).view(np.uint64)
        wanted = [exact(kind, int(x), int(y)) for x, y in zip(array[:2], array[2:], strict=True)]
        program.f(array)
        assert array[:2].tolist() == wanted
    assert shaders and not any(shader.has_wide_conversions for shader in shaders)


@pytest.mark.parametrize("float_type", ["f32", "f64"])
def test_a_shader_converts_floats_a_word_at_a_time(shaders, float_type):
    memref = f"memref<?x{float_type}>"
    body = f"""%x = memref.load %in[%bx] : {memref}
      %size = math.absf %x : {float_type}
      %twice = arith.addf %size, %size : {float_type}
      %s = arith.fptosi %x : {float_type} to i64
      %u = arith.fptoui %twice : {float_type} to i64
      memref.store %s, %out[%bx, %c0] : memref<?x2xi64>
      memref.store %u, %out[%bx, %c1] : memref<?x2xi64>"""
    parameters = f"%in: {memref}, %out: memref<?x2xi64>, %n: index"
    program = mlirun.compile(support.function(parameters, support.launch(body, "%n")), "vulkan")
    values = [sign * x / 2.5 for x in [0, *NUMBERS] for sign in (1, -1)]
    floats = np.array(values, float_type.replace("f", "float"))
    out = np.zeros((len(floats), 2), np.uint64)
    program.f(floats, out, len(floats))
    assert out.tolist() == [[int(x) % 2**64, int(2 * abs(x))] for x in floats.tolist()]
    assert not any(shader.has_wide_conversions for shader in shaders)


@pytest.mark.parametrize("quotient", ["divided", "f32", "f64"])
def test_addresses_from_quotients_in_a_loop(device, quotient):
    """NVIDIA's Vulkan driver gave the first two rounds the addresses of the last two."""
    divide = "%row = arith.divui %i, %two : index"
    if quotient != "divided":
        divide = f"""%whole = arith.index_cast %i : index to i64
          %real = arith.sitofp %whole : i64 to {quotient}
          %half = arith.constant 0.5 : {quotient}
          %halved = arith.mulf %real, %half : {quotient}
          %floor = arith.fptosi %halved : {quotient} to i64
          %row = arith.index_cast %floor : i64 to index"""
    body = f"""%zero = memref.load %zeros[%tx] : memref<?xindex>
      %two = arith.addi %zero, %c2 : index
      %four = arith.addi %zero, %c4 : index
      scf.for %i = %c0 to %four step %c1 {{
        {divide}
        %rest = arith.remui %i, %two : index
        %both = arith.addi %zero, %row : index
        %wrapped = arith.andi %both, %c1 : index
        %v = memref.load %in[%tx, %wrapped, %rest] : memref<?x2x3xi32>
        memref.store %v, %out[%tx, %i] : memref<?x4xi32>
      }}"""
    parameters = "%zeros: memref<?xindex>, %in: memref<?x2x3xi32>, %out: memref<?x4xi32>"
    program = mlirun.compile(support.function(parameters, support.launch(body, block=19)), device)
    given, out = np.arange(114, dtype=np.int32).reshape(19, 2, 3), np.zeros((19, 4), np.int32)
    program.f(np.zeros(19, np.int64), given, out)
    assert np.array_equal(out, given[:, :, :2].reshape(19, 4))


_BITS = {
    "and": "%bit = arith.andi %x, %c1 : index",
    "shift": """%top = arith.constant 63 : index
      %raised = arith.shli %x, %top : index
      %bit = arith.shrui %raised, %top : index""",
    "truth": """%is_odd = arith.index_cast %x : index to i1
      %bit = arith.index_castui %is_odd : i1 to index""",
}


@pytest.mark.parametrize("widening", ["extf %real : f32 to f64", "fptosi %real : f32 to i64"])
@pytest.mark.parametrize("bit", _BITS)
def test_a_row_of_0_or_1_beside_a_widened_float(shaders, bit, widening):
    """NVIDIA's driver took row 1 for every thread."""
    aside, table = f"memref<?x{widening[-3:]}>", "memref<?x8x3xi32>"
    body = f"""%x = memref.load %xs[%tx] : memref<?xindex>
      %word = arith.index_cast %x : index to i32
      %real = arith.sitofp %word : i32 to f32
      %wide = arith.{widening}
      memref.store %wide, %aside[%tx] : {aside}
      {_BITS[bit]}
      %v = memref.load %in[%tx, %bit, %c0] : {table}
      memref.store %v, %out[%tx] : memref<?xi32>
      %square = arith.muli %x, %x : index
      memref.store %square, %xs[%tx] : memref<?xindex>"""
    parameters = f"%xs: memref<?xindex>, %in: {table}, %out: memref<?xi32>, %aside: {aside}"
    program = mlirun.compile(support.function(parameters, support.launch(body, block=19)), "vulkan")
    numbers, given = NUMBERS[:19], np.arange(456, dtype=np.int32).reshape(19, 8, 3)
    xs, out = np.array(numbers, np.uint64), np.zeros(19, np.int32)
    program.f(xs, given, out, np.zeros(19, np.int64 if "i64" in widening else np.float64))
    assert out.tolist() == [given[at, x & 1, 0] for at, x in enumerate(numbers)]
    assert xs.tolist() == [x * x % 2**64 for x in numbers]
