"""What can be shown of AMD objects without a card."""

import os
import re

import pytest

from mlirun.program.compile.source import parse
from mlirun.support.location import Source
from mlirun.targets.amdgpu import metadata, toolkit

from helpers.support import absent, call, function, launch, opt, upstream

CHIPS = {"gfx90a": 64, "gfx942": 64, "gfx1100": 32}
KERNELS = """
gpu.module @kernels {
  gpu.func @mixed(%a: memref<4x8xf32>, %byte: i8, %n: index, %half: f16, %wide: f64)
      workgroup(%tile: memref<64xf32, #gpu.address_space<workgroup>>)
      private(%own: memref<8xf32, #gpu.address_space<private>>)
      kernel attributes {known_block_size = array<i32: 64, 1, 1>} {
    %i = gpu.thread_id x
    %blocks = gpu.grid_dim y
    %one = arith.constant 1 : i32
    %width = arith.constant 32 : i32
    %x = memref.load %a[%n, %i] : memref<4x8xf32>
    memref.store %x, %tile[%i] : memref<64xf32, #gpu.address_space<workgroup>>
    memref.store %x, %own[%i] : memref<8xf32, #gpu.address_space<private>>
    gpu.barrier
    amdgpu.sched_barrier allow = <valu|salu>
    %y = memref.load %tile[%blocks] : memref<64xf32, #gpu.address_space<workgroup>>
    %z = memref.load %own[%n] : memref<8xf32, #gpu.address_space<private>>
    %other, %valid = gpu.shuffle xor %y, %one, %width : f32
    %bent = math.tanh %other : f32
    %sum = arith.addf %bent, %z : f32
    memref.store %sum, %a[%n, %i] : memref<4x8xf32>
    amdgpu.lds_barrier
    gpu.return
  }
  gpu.func @prints(%x: i32, %y: f32) kernel attributes {known_block_size = array<i32: 2, 1, 1>} {
    gpu.printf "%d %d %d %d %d %d %d %f\\n", %x, %x, %x, %x, %x, %x, %x, %y
        : i32, i32, i32, i32, i32, i32, i32, f32
    gpu.return
  }
}
"""


@pytest.fixture(autouse=True)
def _tools():
    if not toolkit.find_linker() or not toolkit.find_library("ocml", ""):
        absent("rocm-tools", "install lld and rocm-device-libs")


@pytest.fixture
def for_upstream(tmp_path):
    """Upstream finds its tools only in the layout of AMD's own packages."""
    for link, target in (
        ("amdgcn/bitcode", os.path.dirname(toolkit.find_library("ocml", ""))),
        ("llvm/bin/ld.lld", toolkit.find_linker()),
    ):
        (tmp_path / link).parent.mkdir(parents=True)
        (tmp_path / link).symlink_to(target)
    return {"ROCM_PATH": str(tmp_path)}


def conversion(chip, options=""):
    steps = (
        f"convert-gpu-to-rocdl{{chipset={chip} runtime=HIP {options}}},reconcile-unrealized-casts"
    )
    return f"--pass-pipeline=builtin.module(gpu.module({steps}),rocdl-attach-target{{chip={chip}}})"


def compiled(converted, tool="mlirun-opt", env=None):
    text = call(tool, "--gpu-module-to-binary", stdin=converted, env=env).stdout
    return parse(Source("object", text)).find("gpu.binary")[0]["objects"][0]


def disassembly(data, tmp_path):
    (tmp_path / "kernels.hsaco").write_bytes(data)
    text = call(upstream("llvm-objdump"), "-d", tmp_path / "kernels.hsaco").stdout
    assert "s_endpgm" in text and ".long" not in text and "<unknown>" not in text
    return text


def interface(data):
    facts = (
        ".group_segment_fixed_size .max_flat_workgroup_size .reqd_workgroup_size .wavefront_size"
    )
    return {
        name: [
            [
                (x[".offset"], x[".size"], x[".value_kind"])
                for x in kernel[".args"]
                if "hidden" not in x[".value_kind"]
            ],
            *map(kernel.get, facts.split()),
        ]
        for name, kernel in metadata.kernels(data).items()
    }


@pytest.mark.parametrize(
    ("chip", "options"),
    [
        ("gfx90a", ""),
        ("gfx942", "use-bare-ptr-memref-call-conv=true"),
        ("gfx1100", "index-bitwidth=32"),
    ],
)
@pytest.mark.slow
def test_objects_disassemble_and_agree_with_upstream(chip, options, for_upstream, tmp_path):
    tool = upstream("mlir-opt")
    our_text = opt(KERNELS, conversion(chip, options))
    their_text = call(tool, conversion(chip, options), stdin=KERNELS).stdout
    ours, theirs = compiled(our_text), compiled(their_text, tool, for_upstream)
    code = disassembly(ours.data, tmp_path)
    assert "s_barrier" in code or CHIPS[chip] == 64  # One subgroup needs none.
    assert "ds_bpermute_b32" in code and "s_sendmsg" in code
    assert interface(ours.data) == interface(theirs.data)
    assert interface(compiled(their_text).data) == interface(theirs.data)
    assert interface(compiled(our_text, tool, for_upstream).data) == interface(theirs.data)
    described = metadata.kernels(ours.data)
    assert described["mixed"][".wavefront_size"] == CHIPS[chip]
    assert "hidden_hostcall_buffer" in [x[".value_kind"] for x in described["prints"][".args"]]
    allocated = r"(gpr_\w*count|private_segment_fixed_size) = \d+"
    assert re.sub(allocated, "", ours.kernels) == re.sub(allocated, "", theirs.kernels)


def test_metadata_is_what_llvm_reads(tmp_path):
    data = compiled(opt(KERNELS, conversion("gfx90a"))).data
    (tmp_path / "kernels.hsaco").write_bytes(data)
    notes = call(upstream("llvm-readelf"), "--notes", tmp_path / "kernels.hsaco").stdout
    offsets = [x[".offset"] for kernel in metadata.kernels(data).values() for x in kernel[".args"]]
    assert offsets == [int(each) for each in re.findall(r"\.offset: +(\d+)", notes)]


@pytest.mark.slow
def test_both_forms_mean_the_same_to_upstream():
    tool = upstream("mlir-opt")
    options = (
        "--rocdl-attach-target=chip=gfx1100 O=3 wave64=0 fast daz correct-sqrt=0 abi=500 l=x.bc"
    )
    assert (
        call(tool, stdin=opt(KERNELS, options)).stdout == call(tool, options, stdin=KERNELS).stdout
    )
    for text in (KERNELS, opt(KERNELS, conversion("gfx90a"))):
        for flags in ([], ["--mlir-print-op-generic"]):
            assert call(tool, stdin=opt(text, *flags)).stdout == call(tool, stdin=text).stdout
            assert opt(call(tool, *flags, stdin=text).stdout) == opt(text)


PROGRAM = """
func.func @main(%out: memref<?xindex>, %n: index) {
  %c1 = arith.constant 1 : index
  gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1)
      threads(%i, %j, %k) in (%bx = %n, %by = %c1, %bz = %c1) {
    %size = gpu.subgroup_size : index
    %word = arith.index_cast %i : index to i32
    %fits = arith.cmpi ult, %i, %size : index
    cf.assert %fits, "too many threads"
    %sum = gpu.subgroup_reduce add %word : (i32) -> i32
    %total = gpu.all_reduce add %sum {} : (i32) -> i32
    %at = arith.index_cast %total : i32 to index
    memref.store %size, %out[%at] : memref<?xindex>
    gpu.terminator
  }
  return
}"""


@pytest.mark.slow
@pytest.mark.parametrize("chip", [*CHIPS, "gfx1200"])
def test_compile_uses_the_lanes_of_the_chip(chip, tmp_path):
    lanes, path = CHIPS.get(chip, 32), tmp_path / "out"
    call("mlirun", "compile", "-", "--target", chip, "--emit", "binary", "-o", path, stdin=PROGRAM)
    disassembly(path.read_bytes(), tmp_path)
    (kernel,) = metadata.kernels(path.read_bytes()).values()
    assert (kernel[".wavefront_size"], kernel[".max_flat_workgroup_size"]) == (lanes, 1024)
    text = call("mlirun", "compile", "-", "--target", chip, "--emit", "llvm", stdin=PROGRAM).stdout
    assert f"store i64 {lanes}," in text and f"ballot.i{lanes}" in text


@pytest.mark.parametrize(
    ("text", "passes", "message"),
    [
        (KERNELS, "--convert-gpu-to-rocdl", "needs the option runtime=HIP"),
        (
            PROGRAM,
            "--gpu-kernel-outlining --convert-gpu-to-rocdl --rocdl-attach-target=chip=gfx1100"
            " --gpu-module-to-binary",
            "subgroups of 64 lanes, but gfx1100 has 32",
        ),
    ],
)
def test_refusals_name_their_remedy(text, passes, message):
    assert message in call("mlirun-opt", *passes.split(), stdin=text, status=1).stderr


@pytest.mark.parametrize(
    ("cast", "count", "old", "new"),
    [("truncf", 7, "f32", "f16"), ("extf", 5, "f16", "f32"), ("trunci", 3, "i32", "i1")],
)
def test_a_cast_of_an_odd_length_between_a_load_and_a_store(cast, count, old, new):
    source, result = (f"vector<{count}x{element}>" for element in (old, new))
    body = f"""%v = memref.load %in[] : memref<{source}>
    %r = arith.{cast} %v : {source} to {result}
    memref.store %r, %out[] : memref<{result}>"""
    text = function(f"%in: memref<{source}>, %out: memref<{result}>", launch(body))
    command = "mlirun", "compile", "-", "--target", "gfx90a", "--emit", "asm"
    assert "global_store" in call(*command, stdin=text).stdout
