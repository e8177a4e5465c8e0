"""Text from a program stays text, in every format that carries it."""

import json

import numpy as np
import pytest

import mlirun

from helpers import support

ODD = r"a\22b\0A; .entry */ \5C %s$0{}`x`/../é"


def program(kernel, helper, entry):
    """The entry leaves 2 * exp(x) in its buffer."""
    return f"""module attributes {{gpu.container_module}} {{
      gpu.module @"{kernel}" {{
        func.func @"{helper}"(%x: f32) -> f32 attributes {{no_inline}} {{
          %y = arith.addf %x, %x : f32
          return %y : f32
        }}
        gpu.func @"{kernel}"(%m: memref<f32>) kernel {{
          %x = memref.load %m[] : memref<f32>
          %e = math.exp %x : f32
          gpu.barrier
          %y = func.call @"{helper}"(%e) : (f32) -> f32
          memref.store %y, %m[] : memref<f32>
          gpu.printf "\\22;\\0A$0{{}}%%\\5C\\n"
          gpu.return
        }} loc("{kernel}\\5C":-1:2)
      }}
      func.func @"{entry}"(%m: memref<f32>) {{
        %c1 = arith.constant 1 : index
        gpu.launch_func @"{kernel}"::@"{kernel}" blocks in (%c1, %c1, %c1)
          threads in (%c1, %c1, %c1) args(%m : memref<f32>)
        return
      }}
    }}"""


def test_odd_names_run_and_stay_out_of_paths(device, tmp_path):
    flags = "--input", "0", "--expect", "2", "--dump-dir", "dump", "--trace", "trace.json"
    output = support.run(program(ODD, f"0{ODD}", f"f{ODD}"), device, *flags, cwd=tmp_path)
    assert output == '";\n$0{}%\\\n'
    assert {path.name for path in tmp_path.iterdir()} == {"dump", "trace.json"}
    assert all(path.is_file() for path in (tmp_path / "dump").iterdir())
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert any(".entry" in event["name"] for event in events)


def test_odd_names_assemble_as_ptx():
    support.need_tool("ptxas")
    text = program(ODD, "0", "f").replace("math.exp", "math.absf")
    command = "mlirun", "compile", "-", "--target", "sm_90", "--emit", "binary"
    assert support.call(*command, stdin=text).stdout.startswith("\x7fELF")


@pytest.mark.parametrize(
    "names",
    [
        ("free", "expf", "mlirunAt"),
        ("mlirun_cpu_run", "aligned_alloc", "memcpy"),
        ("mgpuLaunchKernel", "h", "f"),
    ],
)
def test_a_function_does_not_stand_in_for_a_librarys(names):
    cell = np.zeros((), np.float32)
    mlirun.compile(program(*names), "cpu")[names[2]](cell)
    assert cell == 2


def test_a_wrapper_may_have_the_name_of_what_it_wraps():
    text = support.function(
        "%x: f64", "%y = math.log %x : f64", name="log", results="f64", returned="%y"
    )
    assert mlirun.compile(text, "cpu").log(np.e) == 1


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("", "not empty"),
        (r"a\00", "without the bytes"),
        (r"\FF", "UTF-8"),
        ("llvm.f", "LLVM keeps the names"),
        ("free", "the name of a library function"),
    ],
)
def test_a_name_that_cannot_be_linked_is_refused(name, words):
    text = support.function("%m: memref<f32>", "memref.dealloc %m : memref<f32>", name=f'"{name}"')
    with pytest.raises(mlirun.CompileError, match=f"<string>:1:1: error: .*{words}"):
        mlirun.compile(text, "cpu")
