import numpy as np
import pytest

import mlirun

from helpers import support
from helpers.support import function, launch


def test_kernel_output_is_formatted_and_in_order_with_the_host_s(device):
    body = r"""
      %byte = arith.constant -3 : i8
      %long = arith.constant 5000000000 : i64
      %half = arith.constant 1.5 : f16
      %yes = arith.constant true
      gpu.printf "%d|%u|%d|%5.2f|%d|%lld%%\n", %byte, %byte, %long, %half, %yes, %bx
          : i8, i8, i64, f16, i1, index"""
    text = function(
        "",
        'vector.print str "before\\n"',
        launch(body, 2),
        'vector.print str "after\\n"',
        name="main",
    )
    lines = [f"-3|253|5000000000| 1.50|1|{block}%" for block in (0, 1)]
    assert support.run(text, device).splitlines() == ["before", *lines, "after"]


def test_integers_with_a_sign_print_their_values(device, capsys):
    values = {"si8": -3, "ui8": 200, "ui16": 60000, "si32": -3, "ui32": 4 * 10**9, "si64": -(2**40)}
    body = "\n".join(
        f"""%{x} = memref.load %m{x}[] : memref<{x}>
        vector.print %{x} : {x}
        gpu.printf "%lld\\n", %{x} : {x}"""
        for x in values
    )
    text = function(", ".join(f"%m{x}: memref<{x}>" for x in values), launch(body))
    arrays = (np.array(x, f"{type[0].strip('s')}int{type[2:]}") for type, x in values.items())
    mlirun.compile(text, device).f(*arrays)
    assert support.numbers(capsys.readouterr().out) == [x for x in values.values() for _ in "ab"]


ASSERTING = function(
    "%limit: index",
    launch(
        r"""%fits = arith.cmpi ult, %tx, %limit : index
        cf.assert %fits, "too far"
        gpu.printf "%d\n", %tx : index""",
        block=3,
    ),
)


def test_a_failed_assertion_stops_its_thread_and_the_program(device):
    command = "mlirun", "run", "-", "--device", device, "--input", "1"
    done = support.call(*command, stdin=ASSERTING, status=1)
    line = support.line_of(ASSERTING, "cf.assert")
    head, source, _, *threads = done.stderr.splitlines()
    assert done.stdout == "0\n"
    assert head.startswith(f"<stdin>:{line}:")
    assert "cf.assert" in source
    assert threads == [
        f"<stdin>:{line}: f_kernel: block: [0,0,0], thread: [{x},0,0] Assertion `too far` failed."
        for x in (1, 2)
    ]


def test_the_next_call_works_after_a_failure(device, capsys):
    program = mlirun.compile(ASSERTING, device)
    with pytest.raises(mlirun.RunError, match="too far"):
        program.f(0)
    program.f(3)
    assert sorted(capsys.readouterr().out.split()) == ["0", "1", "2"]


def test_a_host_assertion_keeps_earlier_output(device):
    text = function(
        "%ok: i1",
        launch('gpu.printf "kept\\n"'),
        'cf.assert %ok, "not so"',
        launch('gpu.printf "no"'),
    )
    command = "mlirun", "run", "-", "--device", device, "--input", "false"
    done = support.call(*command, stdin=text, status=1)
    assert done.stdout == "kept\n"
    assert done.stderr.startswith(f"<stdin>:{support.line_of(text, 'cf.assert')}:")
    assert "not so" in done.stderr


def test_launches_beyond_the_limits_say_which(device):
    body = "%v = arith.constant 1 : i32\nmemref.store %v, %m[] : memref<i32>"
    text = function(
        "%m: memref<i32>, %g: index, %b: index, %s: i32", launch(body, "%g", ("%b", 2), shared="%s")
    )
    f, value = mlirun.compile(text, device).f, np.zeros((), np.int32)
    for arguments, words in [
        ((1, 600, 0), "1200 threads"),
        ((1, 0, 0), "block has the size 0 in x"),
        ((-1, 1, 0), "grid has the size -1 in x"),
        ((1, 1, 1 << 30), "1073741824 bytes"),
    ]:
        with pytest.raises(mlirun.RunError, match=words) as caught:
            f(value, *arguments)
        assert str(caught.value).startswith(f"<string>:{support.line_of(text, 'gpu.launch')}:")
    f(value, 0, 1, 0)
    assert value == 0
    f(value, 1, 1, 0)
    assert value == 1


@pytest.mark.parametrize("op", ["gpu.alloc", "memref.alloc"])
def test_running_out_of_memory(device, op):
    text = function(
        "%n: index", f"%m = {op}(%n) : memref<?xi8>", results="memref<?xi8>", returned="%m"
    )
    with pytest.raises(mlirun.RunError, match="memory") as caught:
        mlirun.compile(text, device).f(1 << 60)
    assert str(caught.value).startswith(f"<string>:{support.line_of(text, op)}:")


def test_a_crash_keeps_earlier_output():
    text = function(
        "%far: index",
        'vector.print str "kept"',
        "%m = memref.alloc() : memref<1xindex>",
        "%v = memref.load %m[%far] : memref<1xindex>",
        launch("memref.store %far, %m[%far] : memref<1xindex>"),
    )
    command = "mlirun", "run", "-", "--device", "cpu", "--input", 1 << 50
    done = support.call(*command, stdin=text, status=1)
    assert done.stdout == "kept"
    assert "crashed" in done.stderr


@pytest.mark.parametrize("type", ["f16", "bf16"])
def test_short_floats_on_a_processor_without_them(type, monkeypatch):
    import platform

    import ml_dtypes

    monkeypatch.setenv("MLIRUN_CPU", "x86-64" if platform.machine() == "x86_64" else "generic")
    dtype = np.float16 if type == "f16" else ml_dtypes.bfloat16
    text = function(
        f"%wide: memref<?xf32>, %short: memref<?x{type}>, %back: memref<?xf32>",
        "%n = memref.dim %wide, %c0 : memref<?xf32>",
        launch(
            f"""%x = memref.load %wide[%bx] : memref<?xf32>
            %y = arith.truncf %x : f32 to {type}
            memref.store %y, %short[%bx] : memref<?x{type}>
            %z = arith.extf %y : {type} to f32
            memref.store %z, %back[%bx] : memref<?xf32>""",
            "%n",
        ),
    )
    ties = np.arange(1 << 20, dtype=np.uint32) << 12
    wide = np.concatenate([ties, ties + 1, ties - 1]).view(np.float32)
    wide = wide[~np.isnan(wide)]
    short, back = np.empty(wide.shape, dtype), np.empty_like(wide)
    mlirun.compile(text, "cpu").f(wide, short, back)
    with np.errstate(over="ignore"):
        expected = wide.astype(dtype)
    assert (short.view(np.uint16) == expected.view(np.uint16)).all()
    assert (back.view(np.uint32) == expected.astype(np.float32).view(np.uint32)).all()
