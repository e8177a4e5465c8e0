"""Programs around one op with odd types and properties, which find the gaps in its verifier."""

import re
from collections import defaultdict
from contextlib import suppress

import mlirun
from mlirun.program.compile.source import parse
from mlirun.support.location import Source
from mlirun.syntax.printer import print_module

from helpers import mutations

_GENERIC = re.compile(r'^ *(?:%\w+(?::\d+)? = )?"([\w.]+)"\([^()]*\)([^\n^@]*) : \((.*)\) -> (.*)$')
_OTHER_TYPES = [
    *mutations.EDGES["element"],
    *"vector<f32> vector<2x3xf32> vector<4xi1> vector<4xindex> vector<2x!llvm.ptr>".split(),
    *"memref<?xi1> memref<*xf32> memref<0xf32> memref<2xvector<2xf32>> memref<4xf32,3>".split(),
    *"!llvm.ptr<3> !llvm.token !llvm.struct<()> !llvm.struct<(i32,f32)> !gpu.async.token".split(),
    "!llvm.array<0 x i8>",
]


def collect(texts):
    """For each op without regions or symbols, the properties and types that it was seen with."""
    seen = defaultdict(set)
    for text in texts:
        with suppress(mlirun.Error):
            for line in print_module(parse(Source("seed", text)), generic=True).splitlines():
                if (match := _GENERIC.match(line)) and len(line) < 600:
                    seen[match[1]].add(match.groups()[1:])
    return {name: sorted(forms) for name, forms in sorted(seen.items())}


def _split(types):
    parts, depth = [""], 0
    for char in types.replace("->", "→"):
        depth += (char in "<([") - (char in ">)]")
        parts[-1:] = [parts[-1], ""] if char == "," and not depth else [parts[-1] + char]
    return [part.strip().replace("→", "->") for part in parts if part]


def _changed(line, donor, rng):
    types = _split(",".join(filter(None, line.split("\t")[1:])))
    if types and rng.random() < 0.4:
        return line.replace(rng.choice(types), rng.choice(_OTHER_TYPES), rng.choice([-1, -1, 1]))
    return mutations.mutate(line, donor, rng)


def _is_element(type):
    return re.fullmatch(r"[su]?i\d+|b?f\d\w*|index|(vector|complex)<[^!]*>", type)


def program(ops, rng):
    name = rng.choice(list(ops))
    properties, inputs, outputs = rng.choice(ops[name])
    line = "\t".join([properties, inputs, re.sub(r"^\((.*)\)$", r"\1", outputs)])
    for _ in range(rng.choice([1, 1, 2, 3])):
        line = _changed(line, " ".join(rng.choice(ops[name])), rng)
    properties, inputs, outputs, *_ = [*line.split("\t"), "", ""]
    inputs, outputs = _split(inputs), _split(outputs)
    parameters, before, after = [], [], []
    for at, type in enumerate(inputs):
        if re.fullmatch(r"i\d+|index", type) and rng.random() < 0.4:
            before.append(f"%a{at} = arith.constant {rng.choice([0, 1, 1, 4, -1])} : {type}")
        elif _is_element(type):
            parameters.append(f"%in{at}: memref<{type}>")
            before.append(f"%a{at} = memref.load %in{at}[] : memref<{type}>")
        else:
            parameters.append(f"%a{at}: {type}")
    for at, type in enumerate(outputs):
        if _is_element(type):
            parameters.append(f"%out{at}: memref<{type}>")
            after.append(f"memref.store %r#{at}, %out{at}[] : memref<{type}>")
    results = f"%r:{len(outputs)} = " if outputs else ""
    operands = ", ".join(f"%a{at}" for at in range(len(inputs)))
    signature = f"({', '.join(inputs)}) -> ({', '.join(outputs)})"
    body = "\n".join([*before, f'{results}"{name}"({operands}){properties} : {signature}', *after])
    if rng.random() < 0.7:
        body = (
            "%n = arith.constant 32 : index\n"
            "gpu.launch blocks(%bx, %by, %bz) in (%gx = %n, %gy = %n, %gz = %n)\n"
            "threads(%tx, %ty, %tz) in (%sx = %n, %sy = %n, %sz = %one) {\n"
            f"{body}\ngpu.terminator\n}}"
        )
    one = "%one = arith.constant 1 : index"
    return f"func.func @f({', '.join(parameters)}) {{\n{one}\n{body}\nreturn\n}}\n"
