"""A program that runs each linalg op whose name says what it computes."""

from math import prod
from types import SimpleNamespace

import numpy as np

from mlirun.dialects.linalg import bodies
from mlirun.dialects.linalg.model import NESTS
from mlirun.ir.affine import value_of
from mlirun.syntax.op_syntax import SYNTAX

from helpers import oracle, support

_ELSEWHERE = "generic map reduce transpose broadcast elementwise contract fill copy".split()
NAMES = sorted(name for name in NESTS if name.removeprefix("linalg.") not in _ELSEWHERE)
_EXTENTS = (2, 3, 1, 2, 3, 2, 1, 2, 3)


def _shapes(name):
    """The op's attributes, and shapes that suit it. Upstream's verifier is their judge."""
    function = name.removeprefix("linalg.")
    if function in (*bodies.UNARY, *bodies.BINARY, "select", "min", "max"):
        return "", [(2, 3)] * (
            1 + bodies.arity(function + "_signed" * (function in ("min", "max")))
        )
    kinds, attributes, props = SYNTAX[name].properties, "", {}
    if "strides" in kinds:
        rank = sum(letter in "dhw" for letter in next(x for x in name.split("_") if x[0] == "n"))
        steps = {"strides": [2, 1, 2][:rank], "dilations": [3, 2, 1][:rank]}
        entries = (f"{key} = dense<{value}> : tensor<{rank}xi64>" for key, value in steps.items())
        attributes = f"{{{', '.join(entries)}}}"
        props = dict(
            oracle.read(f"module attributes {{x.y = {attributes}}} {{}}").attrs["x.y"].items
        )
    if "indexing_maps" in kinds:
        maps = kinds["indexing_maps"].default
    else:
        maps = NESTS[name](SimpleNamespace(props=props)).maps
    last = [extent - 1 for extent in _EXTENTS]
    shapes = [tuple(value_of(expr, last) + 1 for expr in map.results) for map in maps]
    return attributes, shapes


def _elements(name, count):
    if name.endswith("_q") or "quantized" in name:
        return ["i8", "i8", "i32", "i32", "i32"]
    if name == "linalg.fill_rng_2d":
        return ["f64", "f64", "i32", "f32"]
    if name == "linalg.select":
        return ["i1", "f32", "f32", "f32"]
    if name == "linalg.div_unsigned":
        return ["i32"] * 3
    is_mixed = "pooling" in name or "mat" in name or "conv" in name
    return ["i8", "i8", "i32"] if is_mixed else ["f32"] * count


def _case(name):
    attributes, shapes = _shapes(name)
    elements, rng = _elements(name, len(shapes)), np.random.default_rng(len(name))
    stem, globals, lines, types = name.replace(".", "_"), [], [], []
    for at, (shape, element) in enumerate(zip(shapes, elements, strict=True)):
        is_float = element.startswith("f")
        values = rng.integers(1, 9, shape) * (1 if is_float else rng.choice([-1, 1], shape))
        values = values / 2 if is_float else values > 0 if element == "i1" else values
        literal = str(np.asarray(values).tolist()).lower()
        if not shape and at < len(shapes) - 1:
            types.append(element)
            lines.append(f"%x{at} = arith.constant {literal} : {element}")
            continue
        types.append(f"memref<{'x'.join([*map(str, shape), element])}>")
        globals.append(f'memref.global "private" @{stem}{at} : {types[-1]} = dense<{literal}>')
        lines.append(f"%x{at} = memref.get_global @{stem}{at} : {types[-1]}")
    *ins, out = (f"%x{at}" for at in range(len(shapes)))
    lines.append(
        f"{name} {attributes} ins({', '.join(ins)} : {', '.join(types[:-1])})"
        f" outs({out} : {types[-1]})"
    )
    count, element = prod(shapes[-1]), elements[-1]
    flat = f"memref<{count}x{element}>"
    lines += [
        f"%flat = memref.reinterpret_cast {out} to offset: [0], sizes: [{count}], strides: [1]"
        f" : {types[-1]} to {flat}",
        f"%count = arith.constant {count} : index",
        f'vector.print str "== {stem}\\n"',
        f"scf.for %i = %c0 to %count step %c1 {{\n%v = memref.load %flat[%i] : {flat}",
        f"vector.print %v : {element} }}",
    ]
    return "\n".join(globals) + "\n" + support.function("", *lines, name=stem)


def program(names=NAMES):
    calls = (f"func.call @{name.replace('.', '_')}() : () -> ()" for name in names)
    return "".join(map(_case, names)) + support.function("", *calls, name="main")
