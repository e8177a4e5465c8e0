"""The SPIR-V passes, without a device: what they emit, and what they refuse."""

import pytest

from mlirun.passes.manager.registry import PipelineError
from mlirun.passes.manager.text import parse_pipeline
from mlirun.support.errors import CompileError
from mlirun.syntax.printer import print_module
from mlirun.targets.spirv.interface import Field, Layout, reflect

from helpers.spirv_kernels import (
    LAVAPIPE,
    MINIMAL,
    POCL,
    apply,
    binaries,
    kernel,
    lower_for,
    random_graph,
    tool,
    upstream,
    validate,
)

ABI = "attributes {spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [4, 1, 1]>}"
FINISH = "gpu.module(spirv.module(spirv-lower-abi-attrs,spirv-update-vce))"
SHADER = [
    "spirv-attach-target{caps=Shader exts=SPV_KHR_storage_buffer_storage_class}",
    "test-convert-to-spirv{convert-gpu-modules nest-in-gpu-module}",
    FINISH,
]
KERNEL = [
    "spirv-attach-target{ver=v1.0 caps=Addresses,Int64,Kernel client_api=OpenCL}",
    "convert-gpu-to-spirv{use-64bit-index=true}",
    FINISH,
]
SUMS = """
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %zero = arith.constant 0.0 : f32
  %sum = scf.for %i = %c0 to %t step %c1 iter_args(%s = %zero) -> f32 {
    %v = memref.load %a[%t, %i] : memref<4x4xf32>
    %n = arith.addf %s, %v : f32
    scf.yield %n : f32
  }
  %e = arith.negf %sum : f32
  memref.store %e, %b[%t] : memref<4xf32>"""


def with_target(text, passes):
    """Upstream's conversion reads its target from an attribute on the module."""
    [target] = apply(text, passes[0]).find("gpu.module")[0]["targets"]
    return text.replace(
        "gpu.container_module", f"gpu.container_module, spirv.target_env = {target}"
    )


@pytest.mark.parametrize(("passes", "environment"), [(SHADER, "vulkan1.0"), (KERNEL, "spv1.0")])
@pytest.mark.parametrize("cut", range(4))
@pytest.mark.parametrize("ours_first", [True, False])
def test_stages_mix_with_upstream(passes, environment, cut, ours_first):
    def ours(text, part):
        return print_module(apply(text, ",".join(part)))

    def theirs(text, part):
        return upstream(text, f"--pass-pipeline=builtin.module({','.join(part)})")

    source = kernel("%a: memref<4x4xf32>, %b: memref<4xf32>", SUMS, attributes=ABI)
    first, second = (ours, theirs) if ours_first else (theirs, ours)
    text = second(first(with_target(source, passes), passes[:cut]), passes[cut:])
    [own] = apply(text, "gpu-module-to-binary").find("gpu.binary")
    [other] = apply(theirs(text, ["gpu-module-to-binary"]), "").find("gpu.binary")
    validate(own["objects"][0].data, environment)
    validate(other["objects"][0].data, environment)
    assert reflect(own["objects"][0].data) == reflect(other["objects"][0].data)


def test_webgpu_prepare_removes_extended_products():
    body = """%v = memref.load %a[%t] : memref<4xi32>
      %low, %high = arith.mulsi_extended %v, %v : i32
      memref.store %high, %a[%t] : memref<4xi32>"""
    source = kernel("%a: memref<4xi32>", body, attributes=ABI)
    assert apply(source, ",".join(SHADER)).find("spirv.SMulExtended")
    prepared = apply(source, ",".join([*SHADER, "spirv-webgpu-prepare"]))
    assert not prepared.find("spirv.SMulExtended")
    validate(binaries(prepared)[0], "vulkan1.0")


@pytest.mark.parametrize("features", [LAVAPIPE, MINIMAL, POCL])
def test_helpers_globals_and_output_compile(features):
    around = """
      memref.global "private" constant @table : memref<3xi8> = dense<[1, 2, 3]>
      func.func private @look_up(%i: index) -> i8 {
        %table = memref.get_global @table : memref<3xi8>
        %v = memref.load %table[%i] : memref<3xi8>
        return %v : i8
      }"""
    body = """%v = func.call @look_up(%t) : (index) -> i8
      %ok = arith.cmpi ne, %v, %w : i8
      cf.assert %ok, "equal"
      %all = gpu.all_reduce maxsi %v {} : (i8) -> i8
      gpu.printf "%d\\n", %all : i8"""
    module = lower_for(kernel("%w: i8", body, around), features)
    validate(binaries(module)[0], "spv1.2" if features is POCL else "vulkan1.2")
    assert [each.parent for each in module.find("memref.global")] == [module]
    upstream(print_module(module.find("spirv.module")[0]))


def layout_of(arguments, body, features=LAVAPIPE):
    [binary] = binaries(lower_for(kernel(arguments, body), features))
    return reflect(binary).entry_points["k"].layout


def test_layout_has_only_what_the_types_leave_open():
    arguments = "%v: i16, %unused: f32, %a: memref<?x4xi16>"
    body = "memref.store %v, %a[%t, %t] : memref<?x4xi16>"
    fields = (Field(3, 24, 8), Field(5, 32, 8), Field(0, 40, 2))
    assert layout_of(arguments, body) == Layout(
        9, fields, is_buffered=False, lanes=8, counts_loops=True
    )
    cramped = layout_of(arguments, body, LAVAPIPE._replace(most_push_constant_bytes=40))
    assert (cramped.is_buffered, cramped.size, cramped.push_constant_size) == (True, 20, 32)


@pytest.mark.parametrize(("flags", "count"), [("", 1), ("fastmath<contract>", 0)])
def test_contraction_needs_its_flag(flags, count):
    body = f"%p = arith.mulf %x, %x {flags} : f32\nmemref.store %p, %a[] : memref<f32>"
    [binary] = binaries(lower_for(kernel("%x: f32, %a: memref<f32>", body), LAVAPIPE))
    assert tool("spirv-dis", "-", input=binary).count(b"NoContraction") == count


def test_loops_are_checked_only_where_the_driver_cuts_them():
    source = kernel("%a: memref<4x4xf32>, %b: memref<4xf32>", SUMS)
    short = source.replace("to %t step", "to %c1 step")
    assert "cut this loop short" not in print_module(lower_for(short, LAVAPIPE))
    assert "cut this loop short" in print_module(lower_for(source, LAVAPIPE))
    assert "cut this loop short" not in print_module(lower_for(source, MINIMAL))


SHUFFLE = "%w = arith.constant 32 : i32\n%r, %ok = gpu.shuffle xor %w, %w, %w : i32"
SHARED = "memref<9000xf32, #gpu.address_space<workgroup>>"


def _read(type):
    return f"""%x = memref.load %m[%n] : {type}
      %y = arith.fptosi %x : f32 to i64
      memref.store %y, %a[] : memref<i64>"""


@pytest.mark.parametrize(
    ("features", "body", "message"),
    [
        (LAVAPIPE, SHUFFLE, "'gpu.shuffle' spans 32 lanes, but a subgroup of this device has 8"),
        (
            LAVAPIPE._replace(quirks=("lacks_shared_wide_atomics",)),
            """%m = memref.alloca() : memref<i64, #gpu.address_space<workgroup>>
            %x = arith.constant 1 : i64
            memref.atomic_rmw addi %x, %m[]
                : (i64, memref<i64, #gpu.address_space<workgroup>>) -> i64""",
            "'memref.atomic_rmw' needs shaderSharedInt64Atomics",
        ),
        (
            MINIMAL,
            "%i = arith.index_cast %t : index to i32\n%f = arith.sitofp %i : i32 to f64\n"
            "%j = arith.fptosi %f : f64 to i64\nmemref.store %j, %a[] : memref<i64>",
            "'arith.sitofp' needs capability Float64",
        ),
        (
            MINIMAL,
            "%v = arith.constant 1 : i64\n"
            "%r = memref.atomic_rmw addi %v, %a[] : (i64, memref<i64>) -> i64",
            "'memref.atomic_rmw' needs capability Int64Atomics",
        ),
        (
            LAVAPIPE,
            "%m = memref.alloca(%n) : memref<?xf32>\n" + _read("memref<?xf32>"),
            "'memref.alloca' needs constant sizes",
        ),
        (
            LAVAPIPE,
            f"%m = memref.alloca() : {SHARED}\n" + _read(SHARED),
            "36000 bytes of workgroup memory",
        ),
        (
            LAVAPIPE,
            "%v = memref.load %a[] : memref<i64>\n%w = arith.extsi %v : i64 to i128\n"
            "%p = arith.muli %w, %w : i128\n%r = arith.trunci %p : i128 to i64\n"
            "memref.store %r, %a[] : memref<i64>",
            "uses i128",
        ),
        (LAVAPIPE, '%i = nvvm.read.ptx.sreg.tid.x : i32\ngpu.printf "%d", %i : i32', "'nvvm.read"),
    ],
)
def test_refusals_name_the_op_and_its_line(features, body, message):
    with pytest.raises(CompileError, match=rf"test.mlir:\d+:\d+: error: .*{message}"):
        lower_for(kernel("%a: memref<i64>, %n: index", body), features)


@pytest.mark.parametrize(
    ("arguments", "body", "attributes", "message"),
    [
        ("", "", "", "needs spirv.entry_point_abi"),
        ("", 'gpu.printf "hello"', ABI, "'gpu.printf' cannot be converted"),
        (
            "%a: memref<?x?xf32>, %v: f32",
            "memref.store %v, %a[%t, %t] : memref<?x?xf32>",
            ABI,
            "'memref.store' needs a dynamic size, stride or offset",
        ),
        ("%a: memref<i64>, %v: i64", "memref.store %v, %a[] : memref<i64>", ABI, "Int64"),
    ],
)
def test_refusals_under_upstreams_convention(arguments, body, attributes, message):
    with pytest.raises(CompileError, match=rf"test.mlir:\d+:\d+: error: .*{message}"):
        apply(kernel(arguments, body, attributes=attributes), ",".join(SHADER))


def test_misspelt_capability():
    with pytest.raises(PipelineError, match="did you mean 'Shader'"):
        parse_pipeline("builtin.module(spirv-attach-target{caps=Shadr})")


@pytest.mark.parametrize("seed", range(60))
def test_any_graph_becomes_one_block(seed):
    module = apply(kernel("%a: memref<?xi32>", random_graph(seed)[0]), "lift-cf-to-scf")
    assert all(len(region.blocks) <= 1 for op in module.walk() for region in op.regions)
    assert len(module.find("memref.store")) == 1


def test_aliases_fold_to_the_right_element():
    view = "memref<2x3xf32, strided<[16, 2], offset: 9>>"
    source = f"""func.func @f(%m: memref<2x3x8xf32>) -> f32 {{
      %c1 = arith.constant 1 : index
      %c2 = arith.constant 2 : index
      %flat = memref.collapse_shape %m [[0, 1, 2]] : memref<2x3x8xf32> into memref<48xf32>
      %rows = memref.expand_shape %flat [[0, 1]] output_shape [6, 8]
        : memref<48xf32> into memref<6x8xf32>
      %part = memref.subview %rows[1, 1] [2, 3] [2, 2] : memref<6x8xf32> to {view}
      %v = memref.load %part[%c1, %c2] : {view}
      return %v : f32
    }}"""
    [load] = apply(source, "fold-memref-alias-ops,canonicalize").find("memref.load")
    assert load.operands[0].op is None
    assert [index.op["value"].value for index in load.operands[1:]] == [1, 0, 5]


@pytest.mark.parametrize(
    "features",
    [
        POCL,
        LAVAPIPE._replace(subgroup_size=64),
        LAVAPIPE._replace(
            spirv_version=(1, 6), capabilities=(*MINIMAL.capabilities, "AtomicFloat32AddEXT")
        ),
    ],
)
def test_vector_arguments_and_optional_instructions_are_valid(features):
    body = """%x = vector.reduction <add>, %v : vector<3xf32> into f32
      %y = gpu.subgroup_reduce maximumf %x : (f32) -> f32
      %z = math.sin %y fastmath<afn> : f32
      %old = memref.atomic_rmw addf %z, %a[] : (f32, memref<f32>) -> f32"""
    module = lower_for(kernel("%v: vector<3xf32>, %a: memref<f32>", body), features)
    validate(binaries(module)[0], "spv1.2" if features is POCL else "vulkan1.3")
    has_float_atomics = "AtomicFloat32AddEXT" in features.capabilities
    assert bool(module.find("spirv.EXT.AtomicFAdd")) == has_float_atomics


@pytest.mark.parametrize(("more", "widths"), [((), []), (("DenormPreserve",), [16, 32, 64])])
def test_a_device_that_can_keep_subnormal_numbers_is_asked_to(more, widths):
    device = LAVAPIPE._replace(capabilities=(*LAVAPIPE.capabilities, *more))
    module = lower_for(
        kernel("%m: memref<?xf32>, %x: f32", "memref.store %x, %m[%t] : memref<?xf32>"), device
    )
    modes = [
        x for x in module.find("spirv.ExecutionMode") if x["execution_mode"] == "DenormPreserve"
    ]
    assert sorted(x["values"][0] for x in modes) == widths
    validate(*binaries(module))
