"""Kernels that go to SPIR-V and back to the llvm dialect, against the cpu device and upstream."""

from pathlib import Path

import pytest

from helpers.support import call, numbers, opt, run, upstream

PIPELINE = "--test-spirv-cpu-runner-pipeline"
FLAGS = "--entry-point-result=void", "--link-nested-modules"
STAGES = [
    "gpu-kernel-outlining,convert-gpu-to-spirv",
    "spirv.module(spirv-lower-abi-attrs,spirv-update-vce)",
    "lower-host-to-llvm",
    "convert-spirv-to-llvm",
]


def program(body, blocks=1, threads=1, element="i32"):
    """A kernel over `%a`, which holds 1 to 8 with two negated, and `%b`, which is printed."""
    buffer, point = f"memref<8x{element}>", ".0" * element.startswith("f")
    values = [f"{each}{point}" for each in (1, -2, 3, 4, -5, 6, 7, 8)]
    stores = "\n".join(
        f"""%i{at} = arith.constant {at} : index
        %v{at} = arith.constant {value} : {element}
        memref.store %v{at}, %a[%i{at}] : {buffer}
        memref.store %v{at}, %b[%i{at}] : {buffer}"""
        for at, value in enumerate(values)
    )
    return f"""module attributes {{gpu.container_module, spirv.target_env = #spirv.target_env<
        #spirv.vce<v1.0, [Shader], [SPV_KHR_storage_buffer_storage_class]>,
        #spirv.resource_limits<>>}} {{
      gpu.module @kernels {{
        gpu.func @k(%a: {buffer}, %b: {buffer}) kernel attributes {{
            spirv.entry_point_abi = #spirv.entry_point_abi<workgroup_size = [{threads}, 1, 1]>}} {{
          %c0 = arith.constant 0 : index
          %c1 = arith.constant 1 : index
          {body.replace("BUFFER", buffer)}
          gpu.return
        }}
      }}
      func.func private @printMemref{element.upper()}(memref<*x{element}>)
      func.func @main() {{
        %a = memref.alloc() : {buffer}
        %b = memref.alloc() : {buffer}
        {stores}
        gpu.launch_func @kernels::@k blocks in (%i{blocks}, %i1, %i1)
            threads in (%i{threads}, %i1, %i1) args(%a : {buffer}, %b : {buffer})
        %shown = memref.cast %b : {buffer} to memref<*x{element}>
        call @printMemref{element.upper()}(%shown) : (memref<*x{element}>) -> ()
        return
      }} }}"""


def data(output):
    return numbers(output.partition("data =")[2].replace("[", "").replace("]", ""))


def ours(text):
    return data(call("mlirun-runner", *FLAGS, stdin=text).stdout)


STRAIGHT = """
  %x = memref.load %a[%c1] : BUFFER
  %y = arith.muli %x, %x : i32
  memref.store %y, %b[%c0] : BUFFER"""


@pytest.mark.parametrize("cut", range(len(STAGES) + 1))
@pytest.mark.parametrize("upstream_is_first", [False, True])
@pytest.mark.slow
def test_stages_mix_with_upstream(cut, upstream_is_first):
    text, runner = program(STRAIGHT), upstream("mlir-runner")
    tools = ["mlirun-opt", upstream("mlir-opt")][:: -1 if upstream_is_first else 1]
    for tool, stages in zip(tools, (STAGES[:cut], STAGES[cut:]), strict=True):
        text = call(tool, f"--pass-pipeline=builtin.module({','.join(stages)})", stdin=text).stdout
    library = Path(runner).resolve().parents[1] / "lib/libmlir_runner_utils.so"
    theirs = data(call(runner, *FLAGS, f"--shared-libs={library}", stdin=text).stdout)
    assert ours(text) == theirs == [4, -2, 3, 4, -5, 6, 7, 8]


OWN = "%i = gpu.global_id x\n%x = memref.load %a[%i] : BUFFER\n"
CASES = {
    "i32": """
      %three = arith.constant 3 : i32
      %sum = scf.for %j = %c0 to %i step %c1 iter_args(%s = %x) -> i32 {
        %v = memref.load %a[%j] : BUFFER
        %below = arith.cmpi slt, %v, %three : i32
        %w = scf.if %below -> i32 {
          %r = arith.remsi %v, %three : i32
          scf.yield %r : i32
        } else {
          %q = arith.shli %v, %three : i32
          scf.yield %q : i32
        }
        %t = arith.addi %s, %w : i32
        scf.yield %t : i32
      }
      %low, %high = arith.mulsi_extended %sum, %x : i32
      %most = arith.maxsi %low, %high : i32
      %zeros = math.ctlz %sum : i32
      %y = arith.addi %most, %zeros : i32""",
    "f32": """
      %pair = vector.broadcast %x : f32 to vector<2xf32>
      %squares = arith.mulf %pair, %pair : vector<2xf32>
      %square = vector.extract %squares[1] : f32 from vector<2xf32>
      %root = math.sqrt %square : f32
      %bent = math.exp %x : f32
      %same = arith.cmpf oeq, %root, %x : f32
      %y = arith.select %same, %root, %bent : f32""",
    "i8": "%y = arith.muli %x, %x : i8",
}


@pytest.mark.parametrize("element", CASES)
def test_every_thread_runs_as_on_the_cpu_device(element):
    body = f"{OWN}{CASES[element]}\nmemref.store %y, %b[%i] : BUFFER"
    text = program(body, 4, 2, element)
    if element == "i8":  # Upstream's utility prints these as characters.
        lowered = call("mlirun-runner", *FLAGS, stdin=opt(text, PIPELINE)).stdout
        assert lowered.partition("data")[2] == run(text).partition("data")[2]
    else:
        assert ours(opt(text, PIPELINE)) == pytest.approx(data(run(text)), rel=1e-5)


def test_a_barrier_is_refused():
    error = call("mlirun-opt", PIPELINE, stdin=program("gpu.barrier", 1, 2), status=1).stderr
    assert "<stdin>:9:11: error: 'spirv.ControlBarrier' is not supported" in error


def test_linking_keeps_private_symbols_apart_and_refuses_clashes():
    def module(linkage, value, name):
        return f"""
        llvm.mlir.global {linkage} constant @x({value} : i32) : i32
        llvm.func @{name}() -> i32 {{
          %at = llvm.mlir.addressof @x : !llvm.ptr
          %x = llvm.load %at : !llvm.ptr -> i32
          llvm.return %x : i32
        }}"""

    def whole(linkage):
        return f"""{module(linkage, 40, "outer")}
        module {{ {module(linkage, 2, "inner")} }}
        llvm.func @inner() -> i32
        llvm.func @main() -> i32 {{
          %a = llvm.call @outer() : () -> i32
          %b = llvm.call @inner() : () -> i32
          %sum = llvm.add %a, %b : i32
          llvm.return %sum : i32
        }}"""

    command = "mlirun-runner", "--entry-point-result=i32", "--link-nested-modules"
    assert call(*command, stdin=whole("private")).stdout == "42\n"
    assert "'@x' clashes" in call(*command, stdin=whole("external"), status=1).stderr
