"""Installing as a user would. This needs a package index."""

import os
import re
import subprocess
import sys
import tomllib
import zipfile

import pytest

from helpers.support import ROOT, need_tool

pytestmark = pytest.mark.slow

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
COMMANDS = list(PROJECT["project"]["scripts"])
SAXPY = (ROOT / "examples/saxpy.mlir").read_text()
RESULT = "( 10, 12, 14, 16, 18, 20, 22, 24 )\n"
CALL = """
import sys, numpy as np, mlirun
assert mlirun.__file__.startswith(sys.prefix), mlirun.__file__
y = np.ones(3, np.float32)
mlirun.compile(sys.stdin.read()).saxpy(2, np.arange(3, dtype=np.float32), y)
print(y.tolist())
"""


def run(*words, env=None, **options):
    inherited = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(
        list(map(str, words)), env=env or inherited, text=True, capture_output=True, **options
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def environment(folder, *requirements, python=sys.executable):
    """The `bin` of a new one. Only wheels may be installed, so that nothing needs a compiler."""
    run(python, "-m", "venv", folder / "venv")
    programs = folder / "venv/bin"
    run(programs / "pip", "install", "--only-binary=:all:", *requirements, cwd=folder)
    return programs


def oldest(requirements):
    return [
        re.fullmatch(r"([\w-]+)>=([\d.]+)(,<[\d.]+)?", each).expand(r"\1==\2")
        for each in requirements
    ]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("build")
    programs = environment(folder, *oldest(PROJECT["build-system"]["requires"]))
    run(programs / "hatchling", "build", "--target", "wheel", "--directory", folder, cwd=ROOT)
    return next(folder.glob("*-py3-none-any.whl"))


def check_commands(programs, folder):
    """With nothing on the path but the environment itself, and a home that is empty."""
    bare = {"env": {"PATH": str(programs), "HOME": str(folder)}, "cwd": folder}
    for command in COMMANDS:
        assert run(command, "--version", **bare).startswith("mlirun ")
    assert run("mlirun", "run", "-", "--profile", input=SAXPY, **bare) == RESULT
    assert run("python", "-c", CALL, input=SAXPY, **bare) == "[1.0, 3.0, 5.0]\n"
    outlined = run("mlirun-opt", "--gpu-kernel-outlining", input=SAXPY, **bare)
    lowered = run("mlirun", "compile", "-", "--target", "cpu", input=outlined, **bare)
    assert run("mlirun-runner", "--entry-point-result=void", input=lowered, **bare) == RESULT
    assert "@main" in run("mlirun-translate", "--mlir-to-llvmir", input=lowered, **bare)
    for target, word in (("sm_90a", ".entry"), ("vulkan", "Shader"), ("opencl", "Kernel")):
        assert word in run("mlirun", "compile", "-", "--target", target, input=SAXPY, **bare)


def test_the_wheel_holds_the_package_and_nothing_else(wheel):
    package = {path for path in (ROOT / "src").rglob("*") if "__pycache__" not in path.parts}
    with zipfile.ZipFile(wheel) as archive:
        held = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert held == {str(path.relative_to(ROOT / "src")) for path in package if path.is_file()}


def test_a_wheel(wheel, tmp_path):
    check_commands(environment(tmp_path, wheel), tmp_path)


def test_the_newest_python_as_conda_builds_it(wheel, tmp_path):
    channel = "--channel", "conda-forge"
    run(
        need_tool("micromamba"),
        "create",
        "--yes",
        "-p",
        tmp_path / "conda",
        *channel,
        "python=3.14",
    )
    check_commands(environment(tmp_path, wheel, python=tmp_path / "conda/bin/python"), tmp_path)


def test_a_git_url(tmp_path):
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    check_commands(environment(tmp_path, f"git+{ROOT.as_uri()}@{commit}"), tmp_path)


def test_the_oldest_versions_that_are_declared(wheel, tmp_path):
    """Runs the tests that reach a dependency other than llvmlite."""
    project = PROJECT["project"]
    wanted = oldest(project["dependencies"] + project["optional-dependencies"]["cuda"])
    programs = environment(tmp_path, wheel, "pytest", "hypothesis", *wanted)
    check_commands(programs, tmp_path)
    tests = "python", "commands/test_data_flags.py", "passes/test_cuda_compile.py"
    without_torch = "--ignore", "python/test_torch_tensors.py"
    run(programs / "pytest", "-p", "no:cacheprovider", *without_torch, *tests, cwd=ROOT / "tests")
