"""Running one program in a process of its own, in each of the three ways."""

import os
import subprocess
import sys
from contextlib import contextmanager

import pytest

from helpers import support
from helpers.support import installed

WAYS = ["run", *(pytest.param(way, marks=pytest.mark.slow) for way in ("runner", "python"))]

_CALL = """
import sys, pathlib, signal, mlirun
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
try:
    mlirun.compile(pathlib.Path(sys.argv[1]), sys.argv[2]).main()
except (mlirun.Error, OSError) as error:
    sys.exit(f"{error}")
except KeyboardInterrupt:
    print("raised KeyboardInterrupt")
"""


def command_for(way, text, device, folder):
    """The words of a command that runs `@main`."""
    path = folder / "program.mlir"
    path.write_text(text)
    if way == "run":
        return [installed("mlirun"), "run", path, "--device", device, "-e", "main"]
    if way == "python":
        return [sys.executable, "-c", _CALL, path, device]
    target = {"cuda": "sm_80", "rocm": "gfx90a"}.get(device, device)
    lowered = folder / "lowered.mlir"
    support.call("mlirun", "compile", path, "--target", target, "-o", lowered)
    return [installed("mlirun-runner"), lowered, "--entry-point-result=void"]


@contextmanager
def started(command, env=None, **options):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    buffering = {"PYTHONUNBUFFERED": ""}  # Or no output would wait in a buffer.
    with subprocess.Popen(
        command, env=os.environ | buffering | (env or {}), **pipes | options
    ) as process:
        try:
            yield process
        finally:
            process.kill()


def finished(command, **options):
    with started(command, **options) as process:
        output, errors = process.communicate(timeout=support.TIMEOUT_S)
    assert "Traceback" not in errors and "Exception ignored" not in errors, errors
    return subprocess.CompletedProcess(command, process.returncode, output, errors)
