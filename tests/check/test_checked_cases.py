"""The cases in `cases/`: each line that ends in `// KIND` is reported, and no other is.

A case starts at a line `// NAME`. If some of its lines end in `// MENDS`, it runs without them, and
then must be silent with them. `// PRINTS: ...` gives the numbers that it prints when silent.
`LAUNCH BLOCKS THREADS` and `END` surround a kernel. Values define themselves by their names:

    %c3, %i3    3 as an index and as an i32
    %a, %b      64 i32, which hold 0, 1, 2, ...; their type is !a
    %blank      the same, which nothing has written; %dev is from gpu.alloc
    %tile, %t   in a kernel: 64 i32 of workgroup memory, and %tx as an i32
"""

import re
from functools import cache
from pathlib import Path

import pytest

import mlirun

from helpers import support

FOLDER = Path(__file__).with_name("cases")
SLOW_FILES = ("iterations",)
KINDS = "out-of-bounds|race|uninitialized|barrier|use-after-free|division-by-zero|device-memory"
KINDS += "|read-only|assertion|overlap|poison"
HEAD = """
!a = memref<64xi32>
!any = memref<?xi32>
!tile = memref<64xi32, #gpu.address_space<workgroup>>
func.func private @printMemrefI32(memref<*xi32>)
func.func private @counting() -> !a {
  %m = memref.alloc() : !a
  affine.for %i = 0 to 64 {
    %n = arith.index_cast %i : index to i32
    affine.store %n, %m[%i] : !a
  }
  return %m : !a
}
"""
BUFFERS = {
    "%a": "call @counting() : () -> !a",
    "%b": "call @counting() : () -> !a",
    "%blank": "memref.alloc() : !a",
    "%dev": "gpu.alloc () : !a",
}


def launch(match):
    result, tokens, blocks, threads, rest = match.groups("")
    return (
        f"{result}gpu.launch {tokens} blocks(%bx, %by, %bz) in (%gx = %c{blocks}, %gy = %c1,"
        f" %gz = %c1) threads(%tx, %ty, %tz) in (%sx = %c{threads}, %sy = %c1, %sz = %c1) {rest}"
        " workgroup(%tile : !tile) { %t = arith.index_cast %tx : index to i32"
    )


def function(name, body):
    """With all that it defines on its first line."""
    body = re.sub(r"(%\w+ = )?LAUNCH (async \[.*\] )?(\d+) (\d+)(.*)", launch, body)
    body = re.sub(r"\bEND$", "gpu.terminator }", body, flags=re.M)
    names = sorted(set(re.findall(r"%\w+", body)))
    made = [f"{x} = {BUFFERS[x]}" for x in names if x in BUFFERS]
    for x in filter(re.compile(r"%[ci]\d+$").match, names):
        made.append(f"{x} = arith.constant {x[2:]} : {'index' if x[1] == 'c' else 'i32'}")
    return f"func.func @{name}() {{ {' '.join(made)}\n{body}return }}\n"


@cache
def cases(file):
    head, *rest = re.split(r"^// (\w+)\n", (FOLDER / f"{file}.txt").read_text(), flags=re.M)
    found = {}
    for name, body in zip(rest[::2], rest[1::2], strict=True):
        if "// MENDS" in body:
            found[f"{name}_mended"] = re.sub(rf" // ({KINDS})$", "", body, flags=re.M)
            body = re.sub(r".*// (MENDS|PRINTS:.*)\n", "", body)
        found[name] = body
    return head, {name: function(name, body) for name, body in found.items()}


@cache
def compiled(file):
    head, functions = cases(file)
    text = HEAD + head + "".join(functions.values())
    return text, mlirun.compile(text, check=True)


@pytest.mark.parametrize(
    ("file", "name"),
    [
        pytest.param(path.stem, name, marks=[pytest.mark.slow] * (path.stem in SLOW_FILES))
        for path in sorted(FOLDER.glob("*.txt"))
        for name in cases(path.stem)[1]
    ],
)
def test_case(file, name, capsys):
    (text, program), own = compiled(file), cases(file)[1][name]
    first = support.line_of(text, own)
    marked = re.compile(rf".* // ({KINDS})$").match
    lines = enumerate(own.splitlines(), first)
    wanted = {number: found[1] for number, line in lines if (found := marked(line))}
    try:
        program[name]()
        reports = ""
    except mlirun.RunError as error:
        reports = str(error)
    found = re.findall(r"^<string>:(\d+):\d+: error: ([\w-]+)", reports, re.M)
    assert sorted((int(line), kind) for line, kind in found) == sorted(wanted.items()), reports
    if stated := re.search(r"// PRINTS:(.*)", own):
        assert support.numbers(capsys.readouterr().out) == support.numbers(stated[1])
