import re
import shutil

import llvmlite
import pytest

import mlirun
from mlirun.cli.help import EXAMPLES

from helpers import support


@pytest.mark.slow
@pytest.mark.parametrize("command", EXAMPLES)
def test_help_and_version(command):
    text = support.call(*command.split(), "--help").stdout
    assert text.startswith(f"usage: {command} ")
    assert all(f"  {line}\n" in text for line in EXAMPLES[command])
    first, second, _ = support.call(*command.split(), "--version").stdout.splitlines()
    assert first == f"mlirun {mlirun.__version__}"
    assert re.fullmatch(rf"llvmlite {llvmlite.__version__} \(LLVM [\d.]+\)", second)


def test_every_command_has_examples_and_help_as_a_word():
    listing = support.call("mlirun", "help").stdout.partition("COMMAND\n")[2].partition("\n\n")[0]
    names = re.findall(r"^    (\w+)", listing, re.MULTILINE)
    assert {f"mlirun {name}" for name in names} == {x for x in EXAMPLES if " " in x}
    assert support.call("mlirun", "help", "cache").stdout.startswith("usage: mlirun cache")


@pytest.mark.slow
@pytest.mark.parametrize("line", [line for lines in EXAMPLES.values() for line in lines])
def test_the_examples_run(line, tmp_path):
    shutil.copy(support.ROOT / "examples/saxpy.mlir", tmp_path)
    piped = ""
    for stage in line.split(" | "):
        piped = support.call(*stage.split(), stdin=piped, cwd=tmp_path).stdout
    assert piped or (tmp_path / "saxpy.spv").exists()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("--device cpu run saxpy.mlir", "as in 'mlirun run --device ...'"),
        ("check saxpy.mlir", "did you mean 'mlirun run --check'?"),
        ("run saxpy.mlir --entry main", "did you mean '-e'?"),
        ("run saxpy.mlir --check -1e3", "unknown or unsupported flag '-1e3'"),
        ("run saxpy.mlir -o out.npy", "did you mean '--output'?"),
        ("run saxpy.mlir --output ./saxpy.mlir", "is the program itself"),
        ("compile saxpy.mlir --target cpu -o saxpy.mlir", "is the program itself"),
    ],
)
def test_a_near_miss_gets_a_hint(line, words, tmp_path):
    shutil.copy(support.ROOT / "examples/saxpy.mlir", tmp_path)
    assert words in support.call("mlirun", *line.split(), status=2, cwd=tmp_path).stderr
