"""The spirv dialect against upstream's parser, and the serialiser against Khronos's validator."""

import random
import re
import struct
from pathlib import Path

import pytest

from mlirun.ir.definition import REGISTRY
from mlirun.support import spirv_grammar as grammar
from mlirun.support.errors import CompileError, RunError
from mlirun.syntax.printer import print_module
from mlirun.targets.spirv.interface import Binding, Parameter, reflect
from mlirun.targets.spirv.module import deduce_vce, to_binary

from helpers.spirv_kernels import parse, tool, upstream, validate

FOLDER = Path(__file__).parent
GENERIC = "--mlir-print-op-generic"


def written(name):
    return (FOLDER / f"{name}.mlir").read_text()


def module_of(text):
    return parse(text).find("spirv.module")[0]


def function(body, around=""):
    return f"""spirv.module Logical GLSL450 {{
      {around}
      spirv.func @f(%i: i32, %x: f32) "None" {{
        {body}
        spirv.Return
      }}
    }}"""


@pytest.mark.parametrize("name", ["shader", "kernel"])
@pytest.mark.parametrize("generic", [False, True])
def test_round_trip_with_upstream(name, generic):
    wanted = upstream(written(name), GENERIC)
    for text in (written(name), wanted, upstream(written(name))):
        assert upstream(print_module(parse(text), generic=generic), GENERIC) == wanted


def test_every_op_is_an_instruction_of_the_grammar():
    REGISTRY.load("spirv")
    own = {"module", "func", "GlobalVariable"}
    for name in [each for each in REGISTRY.ops if re.match(r"spirv\.(?!mlir\.)", each)]:
        *prefix, mnemonic = name.split(".")[1:]
        if prefix in (["GL"], ["CL"]):
            assert mnemonic in grammar.names(prefix[0])
        else:
            assert mnemonic in own or mnemonic + "".join(prefix) in grammar.names("Op")


def test_shader_is_valid_and_reflected():
    binary = to_binary(module_of(written("shader")))
    validate(binary, "vulkan1.1")
    interface = reflect(binary)
    point = interface.entry_points["main"]
    assert (point.model, point.local_size, point.shared_bytes) == ("GLCompute", (8, 2, 1), 64)
    assert point.bindings == (Binding(0, 1, False), Binding(1, 0, True))
    assert not interface.is_kernel_flavour


def test_kernel_is_valid_and_reflected():
    binary = to_binary(module_of(written("kernel")))
    validate(binary, "spv1.0")
    widths = [("global", 8), ("scalar", 1), ("scalar", 8), ("scalar", 16), ("local", 8)]
    assert reflect(binary).entry_points["k"].parameters == tuple(Parameter(*x) for x in widths)


@pytest.mark.parametrize(
    ("body", "wanted"),
    [
        ("%0 = spirv.IAdd %i, %i : i32", "v1.0, [Shader], []"),
        ("%0 = spirv.FConvert %x : f32 to f64", "v1.0, [Shader, Float64], []"),
        (
            "%0 = spirv.GroupNonUniformShuffle <Subgroup> %x, %i : f32, i32",
            "v1.3, [Shader, GroupNonUniformShuffle], []",
        ),
    ],
)
def test_deduction(body, wanted):
    assert str(deduce_vce(module_of(function(body)), None)) == f"#spirv.vce<{wanted}>"


def test_storing_bytes_needs_no_byte_arithmetic():
    pointer = "!spirv.ptr<!spirv.struct<(i8 [0])>, StorageBuffer>"
    body = f"""%zero = spirv.Constant 0 : i32
      %g = spirv.mlir.addressof @g : {pointer}
      %p = spirv.AccessChain %g[%zero] : {pointer}, i32 -> !spirv.ptr<i8, StorageBuffer>
      %b = spirv.UConvert %i : i32 to i8
      spirv.Store "StorageBuffer" %p, %b : i8"""
    vce = deduce_vce(module_of(function(body, f"spirv.GlobalVariable @g : {pointer}")), None)
    assert set(vce.capabilities) == {"Shader", "StorageBuffer8BitAccess"}
    assert "SPV_KHR_8bit_storage" in vce.extensions


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("%0 = spirv.IAdd %x, %x : f32", "needs a SPIR-V integer"),
        ("%0 = spirv.Bitcast %x : f32 to i64", "two different types of one size"),
        ("%0 = spirv.Undef : !spirv.ptr<i32, StorageBufer>", "did you mean 'StorageBuffer'"),
        ("%0 = spirv.Undef : !spirv.array<0 x i32>", "expected a number from 1"),
        ("%0 = spirv.Undef : !spirv.array<2 x index>", "cannot be part of a SPIR-V type"),
        ("%0 = spirv.Constant [1 : i32] : !spirv.array<2 x i32>", "has a value that is no"),
        ("%0 = spirv.CompositeExtract %i[0 : i32] : i32", "cannot index i32"),
        ("%0 = spirv.mlir.addressof @g : !spirv.ptr<i32, Input>", "undefined symbol '@g'"),
        ("spirv.mlir.loop { spirv.mlir.merge }", "needs an entry, a header"),
        ("%0 = arith.addi %i, %i : i32", "cannot be written as SPIR-V"),
    ],
)
def test_mistakes_are_reported_at_their_line(body, message):
    with pytest.raises(CompileError, match=rf"test.mlir:4:\d+: error: .*{message}"):
        to_binary(module_of(function(body)))


def test_upstream_binary_is_reflected():
    module = written("shader").replace("GLSL450", "GLSL450 requires #spirv.vce<v1.3, [Shader], []>")
    arguments = ("--no-implicit-module", "--serialize-spirv")
    theirs = reflect(tool("mlir-translate", *arguments, input=module.encode()))
    assert theirs == reflect(to_binary(module_of(module)))


def test_damaged_binaries_raise_only_run_errors():
    binary, rng, refused = to_binary(module_of(written("shader"))), random.Random(0), 0
    damaged = [binary[:length] for length in range(len(binary))]
    for _ in range(500):
        at, word = rng.randrange(0, len(binary), 4), rng.getrandbits(rng.choice([5, 20, 32]))
        damaged.append(binary[:at] + struct.pack("<I", word) + binary[at + 4 :])
    for data in damaged:
        try:
            reflect(data)
        except RunError:
            refused += 1
    assert refused >= len(binary) * 0.99
