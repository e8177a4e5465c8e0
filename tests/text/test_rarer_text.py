"""Valid text that few programs have."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest

import mlirun

from helpers import oracle, support


@pytest.mark.parametrize(
    "text",
    [
        """func.func @f(%m: memref<1x1xi8, strided<[5, 1]>>) {
          %c = memref.collapse_shape %m [[0, 1]]
              : memref<1x1xi8, strided<[5, 1]>> into memref<1xi8, strided<[5]>>
          return
        }""",
        """func.func @f(%v: vector<2xf64>) -> f64 {
          %r = vector.reduction <mul>, %v, fastmath<nnan> : vector<2xf64> into f64
          return %r : f64
        }""",
        """module attributes {test.vce = #spirv.vce<v1.0,
            [Bfloat16ConversionINTEL, LongConstantCompositeINTEL], []>} {}""",
        """module attributes {x.a = distinct[0]<>, x.b = [distinct[1]<4>, distinct[0]<>]} {}""",
    ],
    ids=["unit dimensions", "reduction", "capabilities", "distinct"],
)
def test_it_reads_as_upstream_reads_it(text):
    oracle.check_round_trip(text)


def test_imported_llvm_ir_with_debug_information():
    source = Path(__file__).with_name("debug_info.ll")
    text = support.call(support.upstream("mlir-translate"), "--import-llvm", source).stdout
    assert all(word in text for word in ("dbg.value", "dbg.label", "comdat(", "module_flags"))
    oracle.check_round_trip(text)
    assert support.call("mlirun-runner", "--entry-point-result=i32", stdin=text).stdout == "7\n"
    assert mlirun.compile(text, "cpu").main() == 7


def test_a_private_global_needs_no_value(device):
    store = (
        "%g = memref.get_global @g : memref<4xindex>\nmemref.store %tx, %g[%tx] : memref<4xindex>"
    )
    text = 'memref.global "private" @g : memref<4xindex>' + support.function(
        "",
        support.launch(store, 1, 4),
        "%g = memref.get_global @g : memref<4xindex>",
        "%x = memref.load %g[%c3] : memref<4xindex>",
        results="index",
        returned="%x",
    )
    assert mlirun.compile(text, device).f() == 3


UNRANKED = """module attributes {gpu.container_module} {
  gpu.module @kernels {
    func.func @describe(%any: memref<*xi32>) -> i32 {
      %c0 = arith.constant 0 : index
      %c10 = arith.constant 10 : index
      %rank = memref.rank %any : memref<*xi32>
      %first = memref.dim %any, %c0 : memref<*xi32>
      %tens = arith.muli %rank, %c10 : index
      %both = arith.addi %tens, %first : index
      %x = arith.index_cast %both : index to i32
      return %x : i32
    }
    gpu.func @mark(%any: memref<*xi32>) kernel {
      %c1 = arith.constant 1 : index
      %x = func.call @describe(%any) : (memref<*xi32>) -> i32
      %rank = memref.rank %any : memref<*xi32>
      %is_row = arith.cmpi eq, %rank, %c1 : index
      scf.if %is_row {
        %row = memref.cast %any : memref<*xi32> to memref<?xi32>
        memref.store %x, %row[%c1] : memref<?xi32>
      } else {
        %grid = memref.cast %any : memref<*xi32> to memref<?x?xi32, strided<[?, ?], offset: ?>>
        memref.store %x, %grid[%c1, %c1] : memref<?x?xi32, strided<[?, ?], offset: ?>>
      }
      gpu.return
    }
  }
  func.func @f(%given: GIVEN) {
    %c1 = arith.constant 1 : index
    CAST
    gpu.launch_func @kernels::@mark blocks in (%c1, %c1, %c1) threads in (%c1, %c1, %c1)
        args(ANY : memref<*xi32>)
    return
  }
}"""


def test_an_unranked_argument_of_a_kernel(device):
    text = UNRANKED.replace("GIVEN", "memref<*xi32>").replace("CAST", "").replace("ANY", "%given")
    function, row, grid = (
        mlirun.compile(text, device).f,
        np.zeros(3, np.int32),
        np.zeros((2, 4), np.int32),
    )
    function(row)
    function(grid)
    assert row.tolist() == [0, 13, 0]
    assert grid.tolist() == [[0] * 4, [0, 22, 0, 0]]


def test_the_checker_reports_a_kernels_cast_to_another_rank():
    cast = "%row = memref.cast %any : memref<*xi32> to memref<?xi32>"
    store = "memref.store %x, %row[%tx] : memref<?xi32>"
    text = support.function(
        "%any: memref<*xi32>, %x: i32", support.launch(f"{cast}\n{store}", 1, 1)
    )
    with pytest.raises(
        mlirun.RunError, match="start of a launch, the cast is from rank 2 to rank 1"
    ):
        mlirun.compile(text, "cpu", check=True).f(np.zeros((2, 2), np.int32), 1)


def test_an_unranked_argument_whose_rank_the_host_knows(device):
    type = "memref<2x2xi32, strided<[4, 2]>>"
    cast = f"%any = memref.cast %given : {type} to memref<*xi32>"
    text = UNRANKED.replace("GIVEN", type).replace("CAST", cast).replace("ANY", "%any")
    grid = np.zeros((2, 4), np.int32)
    mlirun.compile(text, device).f(grid[:, ::2])
    assert grid.tolist() == [[0] * 4, [0, 0, 22, 0]]


def test_intels_conversions_in_a_kernel(device):
    body = """%x = memref.load %m[%tx] : memref<3xf32>
      %bits = spirv.INTEL.ConvertFToBF16 %x : f32 to i16
      %y = spirv.INTEL.ConvertBF16ToF %bits : i16 to f32
      memref.store %y, %m[%tx] : memref<3xf32>"""
    x = np.array([1.00390625, 1.01171875, -3.3e38], np.float32)
    expected = x.astype(ml_dtypes.bfloat16).astype(np.float32)
    mlirun.compile(support.function("%m: memref<3xf32>", support.launch(body, 1, 3)), device).f(x)
    assert x.tolist() == expected.tolist()


def test_intels_conversions_in_spirv():
    text = """spirv.module Physical64 OpenCL requires #spirv.vce<v1.0,
        [Addresses, Kernel, Linkage, Int16, Bfloat16ConversionINTEL],
        [SPV_INTEL_bfloat16_conversion]> {
      spirv.func @f(%x: vector<2xf32>) -> vector<2xf32> "None" {
        %bits = spirv.INTEL.ConvertFToBF16 %x : vector<2xf32> to vector<2xi16>
        %y = spirv.INTEL.ConvertBF16ToF %bits : vector<2xi16> to vector<2xf32>
        spirv.ReturnValue %y : vector<2xf32>
      }
    }"""
    oracle.check_round_trip(text)
    binary = support.call("mlirun-translate", "--serialize-spirv", stdin=text).stdout
    read = support.call(
        support.upstream("mlir-translate"), "--deserialize-spirv", stdin=binary
    ).stdout
    assert read.count("spirv.INTEL.Convert") == 2


PAYLOAD = """func.func @main() {
  %x = arith.constant 5 : i32
  vector.print %x : i32
  return
}
"""
SEQUENCE = """  transform.named_sequence @__transform_main(
    %root: !transform.any_op {transform.readonly})
  {
    %f = transform.structured.match ops{["func.func"]} in %root
        : (!transform.any_op) -> !transform.any_op
    transform.apply_patterns to %f {  // A comment with a }.
      transform.apply_patterns.canonicalization
    } : !transform.any_op
    transform.yield
  }
"""
MARKED = "module attributes {transform.with_named_sequence} {\n"
SCRIPTED = {
    "beside": f"{PAYLOAD}{MARKED}{SEQUENCE}}}",
    "around": f"{MARKED}{SEQUENCE}{PAYLOAD}}}",
    "on its module's line": f"{PAYLOAD}{MARKED.strip()}{SEQUENCE}}}",
    "two modules": f"module {{\n{PAYLOAD}}}\n{MARKED}{SEQUENCE}}}",
}


@pytest.mark.parametrize("place", SCRIPTED)
def test_a_transform_script_is_skipped_with_a_note(place):
    text = SCRIPTED[place]
    line = support.line_of(text, "transform.named_sequence")
    at = f"<stdin>:{line}:{text.splitlines()[line - 1].index('transform.named') + 1}"
    for _ in ("compiled", "cached"):
        done = support.call("mlirun", "run", "-", "--device=cpu", stdin=text)
        assert done.stdout == "5\n"
        assert done.stderr.startswith(f"{at}: note: this transform script is skipped")


def test_a_script_in_generic_form_and_an_error_behind_one():
    assert mlirun.compile(oracle.normal(SCRIPTED["beside"]), "cpu").main
    faulty = SCRIPTED["around"].replace("print %x", "print %y")
    assert f"<stdin>:{support.line_of(faulty, '%y')}:16: error" in support.run_error(faulty)
    assert "transform" in support.call("mlirun-opt", stdin=SCRIPTED["beside"], status=1).stderr
