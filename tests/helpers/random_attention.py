"""Random attentions, spelt as exporters spell them, against NumPy in f64.

PYTHONPATH=tests python -m helpers.random_attention FIRST COUNT DEVICE
"""

import random
import sys
from typing import NamedTuple

import numpy as np
from ml_dtypes import bfloat16

import mlirun

DTYPES = {"f16": np.float16, "bf16": bfloat16, "f32": np.float32}
_ROUNDING = {"f16": 2.0**-11, "bf16": 2.0**-8, "f32": 2.0**-22}


class Case(NamedTuple):
    element: str = "f16"
    heads: int = 2
    sharing: int = 1  # So many heads have the same keys and values.
    rows: int = 70
    keys: int = 150
    depth: int = 64
    width: int = 64
    mask: str = "added"  # Or "causal", "chosen" or "none".
    spelling: str = "softmax"  # Or "narrow", which rounds scores and weights, or "one op".
    is_dynamic: bool = False


def case(seed):
    pick, counts = random.Random(seed).choice, (8, 17, 63, 64, 65, 128, 129, 200, 256)
    depth, spelling = pick([8, 20, 32, 40, 64, 64, 128]), pick(["softmax", "narrow", "one op"])
    masks = "none", "added", "chosen", *["causal"] * (spelling != "one op")
    sizes = pick([1, 3]), pick([1, 1, 2]), pick(counts), pick((3, *counts)), depth
    element, width = pick(["f16", "bf16"]), pick([depth, depth, 24])
    return Case(element, *sizes, width, pick(masks), spelling, pick([False, False, True]))


class _Writer:
    """Shapes are words, of one letter for each dimension."""

    def __init__(self, c):
        self.lines, self.types = [], {}
        self.sizes = dict(
            zip("ghsmndw", [c.heads, c.heads * c.sharing, *c[2:7]], strict=True)
        ) | dict.fromkeys("mn" * c.is_dynamic, "?")

    def type(self, shape, element):
        return f"tensor<{''.join(f'{self.sizes[x]}x' for x in shape)}{element}>"

    def add(self, text, type):
        self.types[name := f"%{len(self.lines)}"] = type
        self.lines.append(f"{name} = {text}")
        return name

    def empty(self, shape, element):
        unknown, type = (f"%{x}" for x in shape if self.sizes[x] == "?"), self.type(shape, element)
        return self.add(f"tensor.empty({', '.join(unknown)}) : {type}", type)

    def ins(self, *names):
        return f"ins({', '.join(names)} : {', '.join(map(self.types.get, names))})"

    def each(self, shape, element, body, *operands):
        """Each operand is a name and a shape. The body sees %x0, %x1 and so on, and makes %y."""
        names, shapes = zip(*operands, strict=True)
        maps = (f"affine_map<({', '.join(shape)}) -> ({', '.join(x)})>" for x in (*shapes, shape))
        out, kinds = self.empty(shape, element), ", ".join(['"parallel"'] * len(shape))
        own = (self.types[x].split("x")[-1][:-1] for x in (*names, out))
        return self.add(
            f"""linalg.generic {{indexing_maps = [{", ".join(maps)}], iterator_types = [{kinds}]}}
            {self.ins(*names)} outs({out} : {self.types[out]}) {{
            ^bb0({", ".join(f"%x{at}: {x}" for at, x in enumerate(own))}):
              {body}
              linalg.yield %y : {element}
            }} -> {self.types[out]}""",
            self.types[out],
        )

    def cast(self, name, shape, old, new):
        kind = "bitcast" if old == new else "extf" if new == "f32" else "truncf"
        return self.each(shape, new, f"%y = arith.{kind} %x0 : {old} to {new}", (name, shape))

    def shared(self, name, shape, element):
        """Keys or values, for each head."""
        copy = f"%y = arith.bitcast %x0 : {element} to {element}"
        many, type = (
            self.each(f"gs{shape}", element, copy, (name, f"g{shape}")),
            self.type(f"h{shape}", element),
        )
        groups = "[[0, 1], [2], [3]]"
        return self.add(
            f"tensor.collapse_shape {many} {groups} : {self.types[many]} into {type}", type
        )

    def product(self, first, second, shape):
        empty, type = self.empty(shape, "f32"), self.type(shape, "f32")
        zeros = self.add(f"linalg.fill ins(%zero : f32) outs({empty} : {type}) -> {type}", type)
        operands = f"{self.ins(first, second)} outs({zeros} : {type})"
        return self.add(f"linalg.batch_matmul {operands} -> {type}", type)


_MASKINGS = {
    "none": "%y = arith.addf %z, %zero : f32",
    "added": "%wide = arith.extf %x1 : ELEMENT to f32\n%y = arith.addf %z, %wide : f32",
    "chosen": "%y = arith.select %x1, %z, %lowest : f32",
    "causal": """%i = linalg.index 1 : index
        %j = linalg.index 2 : index
        %sees = arith.cmpi ule, %j, %i : index
        %y = arith.select %sees, %z, %lowest : f32""",
}


def _written_out(w, c, keys, values):
    e, turned = c.element, w.empty("hdn", c.element)
    operands = f"{w.ins(keys)} outs({turned} : {w.types[turned]})"
    keys = w.add(f"linalg.transpose {operands} permutation = [0, 2, 1]", w.types[turned])
    scores = w.product("%q", keys, "hmn")
    if c.spelling == "narrow":
        scores = w.cast(w.cast(scores, "hmn", "f32", e), "hmn", e, "f32")
    body = "%z = arith.mulf %x0, %scale : f32\n" + _MASKINGS[c.mask].replace("ELEMENT", e)
    scores = w.each("hmn", "f32", body, (scores, "hmn"), ("%mask", "hmn"))
    out, type = w.empty("hmn", "f32"), w.types[scores]
    weights = w.add(
        f"linalg.softmax dimension(2) {w.ins(scores)} outs({out} : {type}) -> {type}", type
    )
    weights = w.cast(weights, "hmn", "f32", e) if c.spelling == "narrow" else weights
    return w.cast(w.product(weights, values, "hmw"), "hmw", "f32", e)


def text(c):
    w, e = _Writer(c), c.element
    given = {"%q": ("hmd", e), "%k": ("gnd", e), "%v": ("gnw", e)}
    given["%mask"] = "hmn", "i1" if c.mask == "chosen" else e
    w.types = {name: w.type(*each) for name, each in given.items()}
    keys, values = w.shared("%k", "nd", e), w.shared("%v", "nw", e)
    if c.spelling == "one op":
        out, type = w.empty("hmw", e), w.type("hmw", e)
        operands = w.ins("%q", keys, values, *["%mask"] * (c.mask != "none"))
        result = w.add(f"tm_tensor.attention {operands} outs({out} : {type}) -> {type}", type)
    else:
        result = _written_out(w, c, keys, values)
    body, parameters = "\n".join(w.lines), ", ".join(f"{x}: {w.types[x]}" for x in given)
    return f"""func.func @f({parameters}) -> {w.types[result]} {{
      %c1 = arith.constant 1 : index
      %m = tensor.dim %q, %c1 : {w.types["%q"]}
      %n = tensor.dim %k, %c1 : {w.types["%k"]}
      %zero = arith.constant 0.0 : f32
      %lowest = arith.constant 0xFF800000 : f32
      %scale = arith.constant {c.depth**-0.5:.9e} : f32
      {body}
      return {result} : {w.types[result]}
    }}"""


def arguments(c):
    rng, all = np.random.default_rng(c[1:7]), c.heads * c.sharing
    shapes = (all, c.rows, c.depth), (c.heads, c.keys, c.depth), (c.heads, c.keys, c.width)
    arrays = [rng.standard_normal(x).astype(DTYPES[c.element]) for x in shapes]
    sees = (rng.random((all, c.rows, c.keys)) < 0.7) | (np.arange(c.keys) == c.keys - 1)
    added = np.where(sees, rng.standard_normal(sees.shape), -np.inf).astype(DTYPES[c.element])
    return [*arrays, sees if c.mask == "chosen" else added]


def expected(c, queries, keys, values, mask):
    keys, values = (x.astype(float).repeat(c.sharing, 0) for x in (keys, values))
    scores = queries.astype(float) @ keys.swapaxes(1, 2)
    if c.spelling == "narrow":
        scores = scores.astype(DTYPES[c.element]).astype(float)
    scores = scores * c.depth**-0.5 + (mask.astype(float) if c.mask == "added" else 0)
    sees = {"chosen": mask, "causal": np.tri(c.rows, c.keys, dtype=bool)}.get(c.mask, True)
    weights = np.exp(np.where(sees, scores, -np.inf))
    return weights / weights.sum(2, keepdims=True) @ values


def is_right(c, result):
    """It may be off by the rounding of the result and, where the program asks, of the weights."""
    wanted = expected(c, *arguments(c))
    slack = 6 * _ROUNDING[c.element] if c.spelling == "narrow" else 1e-5
    return np.allclose(result.astype(float), wanted, 1.1 * _ROUNDING[c.element], slack)


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:3])
    for each in map(case, range(first, first + count)):
        if not is_right(each, mlirun.compile(text(each), sys.argv[3]).f(*arguments(each))):
            print("wrong:", each)
