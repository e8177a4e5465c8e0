"""Whole programs from the short cases in `cases/`.

A case starts at a line `// NAME`. Every result that it leaves unused is printed, and so is each
buffer at its end. Values define themselves by their names:

    %c3             the index 3
    %a.2x3xi32      a vector of small numbers; `%a.f32` is a scalar, and `%a.0xf32` has rank 0
    %m.4x5xf32      a buffer that holds 1, 2, 3, ...

Upstream cannot run a case that says `// PRINTS: ...`; that line gives its numbers instead.
"""

import random
import re
from functools import cache
from pathlib import Path

import numpy as np

from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.syntax.printer import print_module

from helpers import oracle, support

FOLDER = Path(__file__).with_name("cases")
FILES = sorted(path.stem for path in FOLDER.glob("*.txt"))


@cache
def cases(file):
    """The text before the first case, and each case's text by its name."""
    head, *rest = re.split(r"^// (\w+)\n", (FOLDER / f"{file}.txt").read_text(), flags=re.M)
    return head, dict(zip(rest[::2], rest[1::2], strict=True))


def stated_numbers(body):
    found = re.search(r"// PRINTS:(.*)", body)
    return found and support.numbers(found[1])


def _constant(name, shape, element):
    rng = random.Random(name)

    def one():
        if element == "i1":
            return rng.choice(["true", "false"])
        return f"{rng.randint(-12, 12) / 2}" if "f" in element else str(rng.randint(-9, 9))

    if not shape:
        return f"{name} = arith.constant {one()}" + f" : {element}" * (element != "i1")
    sizes = [size for size in shape if size]
    values = np.array([one() for _ in range(int(np.prod(sizes)))]).reshape(sizes).tolist()
    type = "x".join([*map(str, sizes), element])
    return f"{name} = arith.constant dense<{str(values).replace(chr(39), '')}> : vector<{type}>"


def _buffer(name, shape, element):
    """The text that makes and fills a buffer, and the text that prints it."""
    type = f"memref<{'x'.join([*map(str, shape), element])}>"
    places = [", ".join(f"%c{x}" for x in at) for at in np.ndindex(*shape)]
    start, end = [f"{name} = memref.alloca() : {type}"], []
    for number, at in enumerate(places, 1):
        value = f"{name.replace('.', '_')}_{number}"
        start.append(f"{value} = arith.constant {number}{'.0' * ('f' in element)} : {element}")
        start.append(f"memref.store {value}, {name}[{at}] : {type}")
        end.append(f"memref.load {name}[{at}] : {type}")
    return "\n".join(start), "\n".join(end)


def _function(name, body):
    before, after = [], []
    for value, sizes, element in sorted(set(re.findall(r"(%\w+\.((?:\d+x)*)(\w+))", body))):
        shape = [int(size) for size in sizes.split("x") if size]
        if value.startswith("%m"):
            start, end = _buffer(value, shape, element)
            before.append(start)
            after.append(end)
        else:
            before.append(_constant(value, shape, element))
    text = "\n".join([f'vector.print str "== {name}\\n"', *before, body, *after, "return"])
    indices = sorted(set(re.findall(r"%c(\d+)\b", text)))
    constants = "".join(f"%c{x} = arith.constant {x} : index\n" for x in indices)
    return f"func.func @{name}() {{\n{constants}{text}\n}}\n"


def source(file, names=None):
    head, bodies = cases(file)
    return head + "".join(_function(name, bodies[name]) for name in names or bodies)


def program(file, names=None, in_kernel=False):
    """A program that runs the cases in turn: on the host, or each in a kernel of one thread."""
    names = names or list(cases(file)[1])
    calls = [f"func.call @{name}() : () -> ()" for name in names]
    main = "\n".join(map(support.launch, calls) if in_kernel else calls)
    module = oracle.read(f"{source(file, names)}func.func @main() {{\n{main}\nreturn\n}}")
    for op in module.walk():
        b = Builder.after(op) if op.block else None
        for result in (value for value in op.results if not value.users):
            if isinstance(result.type, t.ComplexType):
                for part in ("complex.re", "complex.im"):
                    b.op("vector.print", b(part, result))
            elif t.is_number(t.scalar_of(result.type)) and not op.has("constant"):
                b.op("vector.print", result)
    return print_module(module)


def by_case(output):
    parts = re.split(r"^== (\w+)\n", output, flags=re.M)
    return dict(zip(parts[1::2], parts[2::2], strict=True))
