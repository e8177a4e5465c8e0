"""What the OpenCL device declares, against the C headers."""

import ctypes
import re
import subprocess
from pathlib import Path

from mlirun.runtime.devices.opencl import loader

from helpers import support

HEADER = "#define CL_TARGET_OPENCL_VERSION 300\n#include <CL/cl.h>\n"
WIDTHS = {"ptr": 8, "i64": 8, "i32": 4, "P": 8, "Q": 8, "I": 4, "i": 4}


def _compile(text, *flags):
    command = [support.need_tool("gcc"), "-x", "c", "-", *flags]
    return subprocess.run(command, input=HEADER + text, capture_output=True, text=True, check=False)


def _parameter_types(header, name):
    """A callback counts as a pointer."""
    text = re.search(rf"\b{name}\((.*?);", header, re.DOTALL)[1]
    plain = re.sub(r"\(\s*\*\s*(\w+)\)\(.*?\)", r"* \1", text, flags=re.DOTALL)
    return [re.sub(r"\w+\s*$", "", each) for each in plain.partition(")")[0].split(",")]


def test_declarations_agree_with_the_headers():
    header = _compile("", "-E", "-P")
    if header.returncode:
        support.absent("opencl-headers", "gcc finds none")
    facts = [f"{name} == {value}" for name, value in loader.CONSTANTS.items()]
    facts += [f"{name} == {value}" for value, name in loader.ERRORS.items()]
    native = Path(loader.__file__).with_name("calls.ll").read_text()
    declared = re.findall(r"declare (\w+) @(cl[A-Z]\w+)\((.*)\)", native)
    functions = [(name, [result, *types.split(", ")]) for result, name, types in declared]
    for name, (result, *codes) in [*functions, *loader.FUNCTIONS.items()]:
        for type, code in zip(_parameter_types(header.stdout, name), codes, strict=True):
            facts.append(f"sizeof({' '.join(type.split())}) == {WIDTHS[code]}")
        if result != "-":
            facts.append(f"sizeof({name}({', '.join('0' * len(codes))})) == {WIDTHS[result]}")
    assert ctypes.sizeof(ctypes.c_size_t) == WIDTHS["Q"]
    done = _compile("".join(f'_Static_assert({x}, "{x}");\n' for x in facts), "-fsyntax-only")
    assert done.returncode == 0, done.stderr
