"""Output that cannot be written, and files that must not be left in part."""

import contextlib
import io
import signal

import pytest

import mlirun
from mlirun.runtime.session import output

from helpers import support
from helpers.processes import WAYS, command_for, finished, started
from helpers.support import function, installed, launch

SAXPY = support.ROOT / "examples/saxpy.mlir"
PRINTS = {
    "host": "vector.print %i : index",
    "kernel": launch('gpu.printf "%d\\n", %i : index', 16, 16),
    "memref": "func.call @printMemrefI32(%any) : (memref<*xi32>) -> ()",
}


def printing(how, times):
    return "func.func private @printMemrefI32(memref<*xi32>)\n" + function(
        "",
        "%m = memref.alloca() : memref<4xi32>",
        "%any = memref.cast %m : memref<4xi32> to memref<*xi32>",
        f"%n = arith.constant {times} : index",
        f"scf.for %i = %c0 to %n step %c1 {{ {PRINTS[how]} }}",
        name="main",
    )


@pytest.mark.parametrize("way", WAYS)
def test_a_closed_pipe_ends_a_program_that_would_print_for_ever(way, tmp_path):
    with started(command_for(way, printing("host", 1 << 62), "cpu", tmp_path)) as process:
        assert process.stdout.readline() == "0\n"
        process.stdout.close()
        status, errors = process.wait(timeout=60), process.stderr.read()
    if way == "python":
        assert status > 0 and "Broken pipe" in errors
    else:
        assert (status, errors) == (-signal.SIGPIPE, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("way", "how", "times"),
    [("run", "host", 1), ("runner", "host", 1), *(("run", how, 1 << 62) for how in PRINTS)],
)
def test_a_full_disk_is_an_error(way, how, times, tmp_path):
    with open("/dev/full", "w") as full:
        done = finished(command_for(way, printing(how, times), "cpu", tmp_path), stdout=full)
    assert done.returncode == 1
    assert "cannot write the program's output: No space left on device" in done.stderr


@pytest.mark.parametrize(
    "words",
    [("mlirun", "devices"), ("mlirun", "--help"), ("mlirun", "run", SAXPY), ("mlirun-opt", SAXPY)],
    ids=lambda words: " ".join(map(str, words[:2]))[:14],
)
def test_a_closed_standard_output_is_an_error(words):
    done = finished(["sh", "-c", 'exec "$@" >&-', "sh", installed(words[0]), *words[1:]])
    assert done.returncode == 1
    assert "cannot write" in done.stderr and done.stderr.count("error") == 1


def test_what_sys_stdout_raises_reaches_the_caller(device, capsys):
    class Full(io.StringIO):
        def write(self, text):
            raise OSError("no room")

    text = function("%n: index", f"scf.for %i = %c0 to %n step %c1 {{ {PRINTS['kernel']} }}")
    f = mlirun.compile(text, device).f
    for times in (1, 1 << 62):
        with contextlib.redirect_stdout(Full()), pytest.raises(OSError, match="no room"):
            f(times)
    f(1)
    assert capsys.readouterr().out == "0\n" * 256


def test_a_full_buffer_of_kernel_output_shows_what_fitted(device, capsys, monkeypatch):
    monkeypatch.setattr(output, "_BYTES", 1 << 20)
    text = function("%n: index", launch('gpu.printf "%d\\n", %c3 : index', "%n", 64))
    f = mlirun.compile(text, device).f
    with pytest.raises(mlirun.RunError, match="printed more than the 1 MiB") as caught:
        f(1000)
    assert str(caught.value).startswith(f"<string>:{support.line_of(text, 'gpu.printf')}:")
    assert capsys.readouterr().out == "3\n" * (((1 << 20) - 8) // 28)
    f(1)
    assert capsys.readouterr().out == "3\n" * 64


ARRAYS = "--input", 2, "--input", "4096xf32=1", "--input", "4096xf32=1"
WRITERS = {
    "opt": ("mlirun-opt", SAXPY, "-o"),
    "compile": ("mlirun", "compile", SAXPY, "--target", "cpu", "-o"),
    "output": ("mlirun", "run", SAXPY, "--device", "cpu", "-e", "saxpy", *ARRAYS, "--output"),
    "trace": ("mlirun", "run", SAXPY, "--device", "cpu", "--trace"),
}


@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_that_does_not_fit_leaves_the_old_one(writer, tmp_path):
    env = {"PYTHONDONTWRITEBYTECODE": "1"}  # Python would keep the part of a file that fits.
    command, *words = WRITERS[writer]
    (path := tmp_path / "old.npy").write_text("old")
    done = finished(["prlimit", "--fsize=200", installed(command), *map(str, words), path], env=env)
    assert done.returncode == 1
    assert f"cannot write '{path}': File too large" in done.stderr
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "old")


def test_several_outputs_are_written_all_or_not_at_all(tmp_path):
    text = function("", results="index, index", returned="%c1, %c2")
    (first := tmp_path / "first.npy").write_text("old")
    outputs = "--output", first, "--output", tmp_path / "missing/second.npy"
    assert "cannot write" in support.run_error(text, "cpu", *outputs)
    assert (list(tmp_path.iterdir()), first.read_text()) == ([first], "old")


def test_a_link_and_a_file_s_mode_are_kept(tmp_path):
    (real := tmp_path / ("long" * 60)).touch(0o640)
    (link := tmp_path / "link").symlink_to(real)
    support.call("mlirun-opt", SAXPY, "-o", link)
    assert link.is_symlink() and "@saxpy" in real.read_text()
    assert real.stat().st_mode & 0o777 == 0o640
