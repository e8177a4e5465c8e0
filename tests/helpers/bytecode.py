"""Sends the tests' programs through a producer of bytecode, and compares with its generic text.

    PYTHONPATH=tests python -m helpers.bytecode PRODUCER ...

A producer is the path of an `mlir-opt`, or one of `torch`, `iree` and `jax`.
"""

import importlib.util
import io
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import suppress
from functools import cache, partial

import mlirun
from mlirun.program.compile.source import from_memory, parse
from mlirun.runtime.devices import KINDS
from mlirun.support.text import from_bytes, to_bytes
from mlirun.syntax.printer import print_module

from helpers import fuzz_seeds, oracle, support

NEWEST = 6
FOLDER = support.ROOT / "tests/text/bytecode"


@cache
def generator():
    path = support.ROOT / "tools/generate_bytecode_layouts.py"
    spec = importlib.util.spec_from_file_location(path.stem, path)
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


def _pipe(tool, data, *flags):
    command = [support.installed(tool), "--allow-unregistered-dialect", *flags]
    done = subprocess.run(command, input=data, capture_output=True, timeout=support.TIMEOUT_S)
    if done.returncode:
        raise ValueError(from_bytes(done.stderr))
    return done.stdout


def written(text, *flags, tool=None):
    """By default, by LLVM 22."""
    return _pipe(tool or support.upstream("mlir-opt"), to_bytes(text), "--emit-bytecode", *flags)


def through_tool(tool, text, version=NEWEST):
    """Bytecode, and the text that its producer reads in it. ValueError if there is none."""
    data = written(text, f"--emit-bytecode-version={version}", tool=tool)
    return data, _pipe(tool, data, "--mlir-print-op-generic", "--mlir-print-debuginfo")


def through_package(package, text, version=NEWEST):
    ir = support.need_module(f"{generator().PACKAGES[package]}.ir")

    def read(content):
        context = generator().context_of(package, ir)  # A used one would rename the resources.
        context.allow_unregistered_dialects = True
        context.enable_multithreading(False)  # IREE hangs if another thread reports an error.
        try:
            return ir.Module.parse(content, context).operation
        except ir.MLIRError as error:
            raise ValueError(error) from None

    read(text).write_bytecode(file := io.BytesIO(), version)
    options = {"binary": True, "print_generic_op_form": True, "enable_debug_info": True}
    return file.getvalue(), read(file.getvalue()).get_asm(**options)


def printed(data, allows_unknown=False):
    """All that the IR holds."""
    module = parse(from_memory("program", data), allows_unknown)
    return print_module(module, generic=True, locations=True)


def _reading(data):
    try:
        return True, printed(data, allows_unknown=True)
    except mlirun.Error as error:
        return False, error.message


def programs():
    """The tests' own, and a third of those also part of the way to a device."""
    rng, texts = random.Random(0), fuzz_seeds.programs()
    small = [text for text in texts if len(text) < 10_000][::3]
    lowered = (
        x for text in small for x in fuzz_seeds.other_forms(text, rng.choice(KINDS), rng)[1:]
    )
    # Older versions of bytecode lose the properties of an op that the producer does not know.
    return texts + [text for text in lowered if '"mlirun.' not in text]


def _attempts(produce, text, version):
    """A producer may lack an op's custom form, or refuse a version that would lose something."""
    with suppress(ValueError):
        return produce(text, version)
    with suppress(ValueError, mlirun.Error):
        return produce(printed(text, allows_unknown=True), NEWEST)
    return None


def _is_same(ours, expected):
    """Debug information is kept as text, which may number and abbreviate its parts otherwise."""
    if ours == expected or not re.search(r"#llvm\.(di_|loop_)", expected):
        return ours == expected
    return oracle.normal(ours) == oracle.normal(expected)


def compare(produce, texts):
    """How many programs had each outcome, and both readings of those that differ."""
    outcomes, differing = Counter(), []
    for number, text in enumerate(texts):
        pair = _attempts(produce, text, number // 3 % NEWEST if number % 3 == 1 else NEWEST)
        if pair is None:
            outcomes["refused by the producer"] += 1
            continue
        (is_read, ours), (is_valid, expected) = map(_reading, pair)
        if is_read and is_valid and _is_same(ours, expected):
            outcomes["same"] += 1
        elif not is_read and not is_valid:
            outcomes["refused, as its text is"] += 1
        elif not is_read and ours.startswith("cannot read the MLIR bytecode that"):
            outcomes["refused by name"] += 1
        else:
            differing.append((ours, expected))
    return outcomes, differing


def seeds():
    """For the fuzzer: small programs in every version, and what other producers wrote."""
    tool = support.upstream("mlir-opt")
    texts = [text for text in programs() if len(text) < 8000]
    pairs = (_attempts(partial(through_tool, tool), x, n % 7) for n, x in enumerate(texts))
    return [pair[0] for pair in pairs if pair] + [x.read_bytes() for x in FOLDER.glob("*.mlirbc")]


def mutant(data, rng):
    """Of the same length, since any other breaks the sections at once. Small numbers are odd."""
    changed = bytearray(data)
    for _ in range(rng.choice([1, 1, 2, 4]) if data else 0):
        at = rng.randrange(len(data))
        near = (data[at] + rng.choice([-4, -2, 2, 4])) % 256
        changed[at] = rng.choice([near, near, rng.choice(data), rng.randrange(256)])
    return bytes(changed)


def producer(name):
    return partial(through_package if name in generator().PACKAGES else through_tool, name)


if __name__ == "__main__":
    for name in sys.argv[1:]:
        outcomes, differing = compare(producer(name), programs())
        print(name, dict(outcomes), f"{len(differing)} differ")
        for ours, expected in differing:
            pairs = zip(ours.splitlines(), expected.splitlines(), strict=False)
            print(*next(x for x in pairs if x[0] != x[1]), sep="\n", end="\n\n")
