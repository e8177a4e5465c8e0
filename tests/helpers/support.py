"""Running the installed commands, and finding what tests need besides."""

import importlib
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from mlirun.runtime import devices
from mlirun.runtime.devices.base import Absent

ROOT = Path(__file__).parents[2]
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


def need_module(name):
    try:
        return importlib.import_module(name)
    except ImportError:
        return absent(name, "it is not installed")


def need_cuda_file(relative):
    """The path of a file of NVIDIA's toolkit."""
    from mlirun.targets.nvptx import toolkit

    return toolkit.find(relative) or absent("cuda-tools", f"no CUDA toolkit has {relative}")


def installed(command):
    """The path of a command that pip installed, though its environment may not be active."""
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    return shutil.which(command, path=search) or command


def call(command, *arguments, stdin="", status=0, env=None, cwd=None):
    """Run a command, which must end with `status`, unless that is None, and without a traceback."""
    done = subprocess.run(
        [installed(command), *map(str, arguments)],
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
    assert status in (None, done.returncode), done.stderr or done.stdout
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


def launch(body, grid=1, block=1, buffers="", shared=""):
    """A `gpu.launch` around `body`, which sees %bx, %tx, %gx, %sx and their y and z."""
    sizes = [(*(x if isinstance(x, tuple) else (x,)), 1, 1)[:3] for x in (grid, block)]
    names = [
        [size if isinstance(size, str) else f"%size_{level}{at}" for at, size in enumerate(three)]
        for level, three in enumerate(sizes)
    ]
    constants = "".join(
        f"{name} = arith.constant {size} : index\n"
        for pair in zip(names, sizes, strict=True)
        for name, size in zip(*pair, strict=True)
        if name != size
    )
    (gx, gy, gz), (sx, sy, sz) = names
    return f"""scf.execute_region {{
      {constants}
      gpu.launch blocks(%bx, %by, %bz) in (%gx = {gx}, %gy = {gy}, %gz = {gz})
                 threads(%tx, %ty, %tz) in (%sx = {sx}, %sy = {sy}, %sz = {sz})
                 {shared and f"dynamic_shared_memory_size {shared}"} {buffers} {{
        {body}
        gpu.terminator
      }}
      scf.yield
    }}"""


def function(parameters, *body, name="f", results="", returned=""):
    """A public function, in which %c0 to %c4 are indices."""
    constants = "".join(f"%c{value} = arith.constant {value} : index\n" for value in range(5))
    text = "\n".join(body)
    return f"""func.func @{name}({parameters}) -> ({results}) {{
      {constants}{text}
      return {returned}{" : " if results else ""}{results}
    }}
    """


def line_of(text, word):
    """The number of the first line that holds `word`."""
    return text[: text.index(word)].count("\n") + 1
