"""Running the installed commands, and finding what tests need besides."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlirun.runtime import devices
from mlirun.runtime.device import Absent

ROOT = Path(__file__).parents[1]
TIMEOUT_S = 300


def absent(what, why):
    """Skip, unless `what` is among the comma-separated words of MLIRUN_TEST_REQUIRE."""
    if what in os.environ.get("MLIRUN_TEST_REQUIRE", "").split(","):
        pytest.fail(f"{what} is required, but {why}")
    pytest.skip(f"no {what}: {why}")


def need_device(kind):
    try:
        devices.find(kind)
    except Absent as error:
        absent(kind, error.message)


def upstream(name):
    """The path of one of LLVM 22's tools."""
    return shutil.which(f"{name}-22") or absent("upstream", f"{name}-22 is not on the PATH")


def need_tool(name):
    return shutil.which(name) or absent(name, "it is not on the PATH")


def call(command, *arguments, stdin="", status=0, env=None, cwd=None):
    """Run a command, which must end with `status` and without a traceback."""
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    done = subprocess.run(
        [shutil.which(command, path=search) or command, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding="utf-8",
        errors="surrogateescape",
        timeout=TIMEOUT_S,
        env=os.environ | (env or {}),
        cwd=cwd,
        check=False,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stderr
    return done


def run(text, device="cpu", *arguments, **options):
    """What `mlirun run` prints."""
    return call("mlirun", "run", "-", "--device", device, *arguments, stdin=text, **options).stdout


def run_error(text, device="cpu", *arguments, **options):
    """What `mlirun run` says as it fails."""
    command = "mlirun", "run", "-", "--device", device, *arguments
    return call(*command, stdin=text, status=1, **options).stderr


def opt(text, *arguments):
    return call("mlirun-opt", *arguments, stdin=text).stdout


def numbers(output):
    """The numbers that `vector.print` printed."""
    words = output.translate(str.maketrans("(),", "   ")).split()
    return [int(word) if word.lstrip("-").isdigit() else float(word) for word in words]
