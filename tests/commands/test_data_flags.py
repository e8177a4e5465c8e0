import json

import numpy as np
import pytest

from helpers import support
from helpers.support import function, launch

SAXPY = support.ROOT / "examples/saxpy.mlir"
ECHO = function(
    "%a: i8, %b: f16, %c: i1, %m: memref<2x2xbf16>",
    results="i8, f16, i1, memref<2x2xbf16>",
    returned="%a, %b, %c, %m",
)


def saxpy(*flags, x="4xf32=1,2,3,4", command="run", status=0, cwd=None):
    inputs = "--input", "-2.5", "--input", x, "--input", "4xf32=10"
    device = ("--device", "cpu") * (command != "compare")
    arguments = command, SAXPY, "-e", "saxpy", *device, *inputs, *flags
    return support.call("mlirun", *arguments, status=status, cwd=cwd)


def test_the_only_function_is_the_entry_and_its_results_are_printed():
    inputs = "255", "-1e-1", "true", "1,2,3,0.5"
    output = support.run(ECHO, "cpu", *(word for each in inputs for word in ("--input", each)))
    assert output.splitlines() == ["-1", "-0.1", "true", "2x2xbf16=1,2,3,0.5"]


def test_a_written_argument_is_shown_if_nothing_else_is():
    assert saxpy().stdout == "4xf32=7.5,5.0,2.5,0.0\n"


@pytest.mark.parametrize(
    ("more", "shown"),
    [('cf.assert %is_few, "many"', "1xi64=3\n"), ('gpu.printf "%d\\n", %n : index', "3\n")],
    ids=["assertion", "print"],
)
def test_only_real_output_hides_a_written_argument(device, more, shown):
    body = f"""%is_few = arith.cmpi ne, %n, %c0 : index
      {more}
      memref.store %n, %m[%c0] : memref<1xindex>"""
    text = function("%n: index, %m: memref<1xindex>", launch(body))
    assert support.run(text, device, "--input", "3", "--input", "0") == shown


def test_arrays_come_from_files_and_go_to_files(tmp_path):
    x = np.array([4, 3, 2, 1], ">f4")
    np.save(tmp_path / "x.npy", x)
    np.save(tmp_path / "y.npy", -2.5 * x.astype(np.float64) + 10)
    assert not saxpy("--output", "out.npy", "--expect", "y.npy", x="x.npy", cwd=tmp_path).stdout
    assert np.load(tmp_path / "out.npy").tolist() == [0, 2.5, 5, 7.5]


def test_random_inputs_repeat():
    first, second = (saxpy(x="4xf32=random").stdout for _ in range(2))
    values = [float(word) for word in first.partition("=")[2].split(",")]
    assert first == second
    assert len(set(values)) == 4
    assert all(7.5 <= value <= 10 for value in values)


def test_a_mismatch_names_the_count_and_the_worst_element():
    error = saxpy("--expect", "7.5,5.1,3.5,0", status=1).stderr
    assert "2 of 4 elements differ; the worst at [2] is 2.5, not 3.5" in error
    saxpy("--expect", "7.5,5.1,3.5,0", "--atol", "1")
    assert "it is 4xf32, not 2x2xf32" in saxpy("--expect", "2x2xf32=1", status=1).stderr


@pytest.mark.parametrize(
    ("x", "words"),
    [
        ("4xf32=1,2", "4 numbers, not 2"),
        ("4xf23=1", "'f23' is no element type"),
        ("4xf32=one", "'one'"),
        ("4xi8=300", "beyond the range"),
        ("4xf32", "the values are missing, as in 4xf32=0"),
        ("1,2,3,4", "needs a shape"),
        ("4xf64=1", "argument 2 of 'saxpy' (%x: memref<?xf32>) needs the dtype float32"),
        ("none.npy", "No such file"),
    ],
)
def test_a_bad_input_is_explained(x, words):
    assert words in saxpy(x=x, status=1).stderr


def test_missing_inputs_come_with_flags_that_work():
    command = "mlirun", "run", SAXPY, "-e", "saxpy", "--device", "cpu"
    flags = support.call(*command, status=1).stderr.partition("for example: ")[2]
    assert support.call(*command, *flags.split()).stdout.startswith("4xf32=")


def test_counts_of_inputs_and_outputs_are_checked():
    assert "takes 3 arguments, but --input gave 4" in saxpy("--input", "1", status=1).stderr
    assert "has 1 output" in saxpy("--expect", "1", "--expect", "1", status=1).stderr


def test_bench_reports_calls_kernels_and_stages(tmp_path):
    done = saxpy(
        "--json", "--repeat", "5", "--no-cache", "--trace", tmp_path / "t.json", command="bench"
    )
    report = json.loads(done.stdout)
    assert report["call"]["calls"] == 5
    assert [(x["name"], x["calls"]) for x in report["kernels"]] == [("saxpy_kernel", 5)]
    assert {"passes", "kernel code", "host code"} <= {x["name"] for x in report["stages"]}
    events = json.loads((tmp_path / "t.json").read_text())["traceEvents"]
    assert [x["ph"] for x in events if x["name"] == "saxpy_kernel"] == ["X"] * 5


def test_a_profile_is_a_table_beside_the_output():
    done = saxpy("--profile")
    assert done.stdout == "4xf32=7.5,5.0,2.5,0.0\n"
    assert ["saxpy_kernel", "1"] in [line.split()[:2] for line in done.stderr.splitlines()]


def test_compare_finds_agreement(device):
    lines = saxpy(command="compare").stdout.splitlines()
    verdict = "the reference" if device == "cpu" else "agrees"
    assert any(line.startswith(device) and verdict in line for line in lines)


@pytest.mark.parametrize("is_printed", [False, True])
def test_compare_finds_the_first_difference(is_printed):
    support.need_device("vulkan")
    # A buffer's address is the one thing that surely differs.
    text = function(
        "%out: memref<3xindex>",
        "%m = gpu.alloc() : memref<1xi8>",
        "%p = memref.extract_aligned_pointer_as_index %m : memref<1xi8> -> index",
        "vector.print %c1 : index\nvector.print %p : index" * is_printed,
        "memref.store %p, %out[%c1] : memref<3xindex>",
    )
    done = support.call("mlirun", "compare", "-", "--input", "0", stdin=text, status=1)
    where = (
        "at line 2 of the output"
        if is_printed
        else "in %out: 1 of 3 elements differ; the first at [1]"
    )
    assert f"differs {where}" in done.stdout


def test_devices_says_what_is_absent_and_why():
    rows = json.loads(
        support.call("mlirun", "devices", "--json", env={"CUDA_VISIBLE_DEVICES": ""}).stdout
    )
    by_name = {row["name"]: row for row in rows}
    assert by_name["cpu"]["available"]
    assert not by_name["cuda"]["available"]
    assert "driver" in by_name["cuda"]["detail"]
    assert [row["default"] for row in rows].count(True) == 1


@pytest.mark.slow
def test_dump_dir_holds_every_stage(tmp_path):
    support.run(function("", launch('gpu.printf "x"')), "cpu", "--dump-dir", tmp_path)
    names = [path.name[3:] for path in sorted(tmp_path.iterdir())]
    assert (names[0], names[-1]) == ("input.mlir", "host.ll")
    assert {"gpu-kernel-outlining.mlir", "f_kernel.ll", "f_kernel.s"} <= set(names)
    for path in tmp_path.glob("*.mlir"):
        support.call("mlirun-opt", path)


def test_a_value_may_look_like_a_flag_without_its_dash():
    text = support.function("%x: f32", name="h", results="f32", returned="%x")
    assert "inf" in support.run(text, "cpu", "-e", "h", "--input", "inf")


@pytest.mark.parametrize(("type", "number"), [("f32", "1e50"), ("f16", "-65520"), ("f64", "1e999")])
def test_a_number_beyond_its_type_is_refused(type, number):
    said = support.run_error(support.function(f"%x: {type}"), "cpu", "--input", number)
    assert f"{number} is beyond the range of {type}" in said
