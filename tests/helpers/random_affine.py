"""Random nests of affine loops whose accesses overlap, after random passes, against Python's loops.

The result runs under the checker, which reports a race if a pass has made one.

PYTHONPATH=tests python -m helpers.random_affine COUNT
"""

import argparse
import random
import sys

import numpy as np

import mlirun

from helpers import oracle

SIZE, BATCH = 25, 10
GRID = f"memref<{SIZE}x{SIZE}xi32>"
SHIFTED = f"memref<{SIZE - 1}x{SIZE - 1}xi32, strided<[{SIZE}, 1], offset: {SIZE + 1}>>"
PAIR = "vector<2xi32>"
TYPES = {"a": GRID, "b": GRID, "view": SHIFTED}
SEQUENTIAL = [
    "--affine-loop-invariant-code-motion",
    "--loop-invariant-code-motion",
    "--affine-loop-normalize",
    "--affine-loop-normalize=promote-single-iter",
    "--affine-loop-tile=tile-size=2",
    "--affine-loop-tile=tile-sizes=3,2 separate",
    "--sccp",
    "--canonicalize",
]
PARALLEL = [
    "--affine-parallelize",
    "--convert-affine-for-to-gpu",
    "--convert-affine-for-to-gpu=gpu-block-dims=0 gpu-thread-dims=3",
    "--convert-affine-for-to-gpu=gpu-block-dims=2 gpu-thread-dims=1",
]


class Nest:
    """It is written twice, as MLIR and as Python. Counters stay below 6, and so does `n`."""

    def __init__(self, rng):
        self.rng, self.mlir, self.python, self.values = rng, [], [], 0

    def subscript(self, counters):
        rng = self.rng
        used = rng.sample(counters, min(len(counters), rng.choice([0, 1, 1, 1, 1, 1, 2])))
        forms = ["{}"] * 6 + ["{} * 2", "(5 - {})", "{} floordiv 2", "{} mod 3"]
        terms = [rng.choice(forms).format(f"%{each}") for each in used]
        return " + ".join([*terms, str(rng.choice([0, 0, 1, 2]))])

    def place(self, counters, names):
        name = self.rng.choice(names)
        return name, f"{self.subscript(counters)}, {self.subscript(counters)}"

    def statement(self, counters):
        rng, n = self.rng, self.values
        self.values += 1
        target = self.place(counters, ["a", "a", "b", "view"])
        others = [self.place(counters, ["b", "b", "a", "view"]) for _ in range(2)]
        sources = [target if rng.random() < 0.5 else others[0], others[1]]
        is_pair = rng.random() < 0.25
        kind, type, suffix = ("vector_", PAIR, f", {PAIR}") if is_pair else ("", "i32", "")
        read, also_read, written = (
            f"%{name}[{indices}] : {TYPES[name]}{suffix}" for name, indices in (*sources, target)
        )
        self.mlir += [
            f"%w{n} = affine.{kind}load {read}\n%x{n} = affine.{kind}load {also_read}",
            f"%three{n} = arith.constant {'dense<3>' if is_pair else 3} : {type}",
            f"%y{n} = arith.muli %w{n}, %three{n} : {type}",
            f"%z{n} = arith.subi %y{n}, %x{n} : {type}",
            f"affine.{kind}store %z{n}, {written}",
        ]
        parts = (f"{name}[{indices}:][:{1 + is_pair}]" for name, indices in (target, *sources))
        line = "{} = {} * 3 - {}".format(*parts)
        line = line.replace("%", "").replace("floordiv", "//").replace("mod", "%")
        self.python.append("    " * len(counters) + line)

    def loop(self, counters, depth):
        rng, name = self.rng, f"i{len(counters)}"
        ends = [("0", "0")] * 3 + [("1", "1")], [("6", "6"), ("5", "5"), ("2", "2"), ("%n", "n")]
        if counters and rng.random() < 0.2:
            outer = rng.choice(counters)
            rng.choice(ends)[:] = [(f"affine_map<(d) -> (d)>(%{outer})", outer)]
        (lower, first), (upper, end), step = *map(rng.choice, ends), rng.choice([1, 1, 2, 3])
        self.mlir.append(f"affine.for %{name} = {lower} to {upper} step {step} {{")
        self.python.append("    " * len(counters) + f"for {name} in range({first}, {end}, {step}):")
        inner = [*counters, name]
        for _ in range(rng.choice([0, 0, 0, 0, 1]) if depth > 1 else rng.choice([1, 1, 2])):
            self.statement(inner)
        if depth > 1:
            self.loop(inner, depth - 1)
        self.mlir.append("}")


def function(seed):
    """Its text after some passes, and its Python."""
    rng = random.Random(seed)
    nest = Nest(rng)
    nest.loop([], rng.choice([1, 2, 2, 3]))
    body = "\n".join(nest.mlir)
    text = f"""func.func @seed{seed}(%a: {GRID}, %b: {GRID}, %n: index) {{
      %view = memref.subview %a[1, 1] [{SIZE - 1}, {SIZE - 1}] [1, 1] : {GRID} to {SHIFTED}
      {body}
      return
    }}"""
    flags = rng.sample(SEQUENTIAL, rng.choice([0, 1, 2])) + rng.sample(PARALLEL, rng.choice([0, 1]))
    flags += ["--affine-loop-normalize"] * (rng.random() < 0.2)
    lines = oracle.after(text, *flags).strip().splitlines()
    return "\n".join(lines[1:-1]), "\n".join(nest.python)


def wrong_seeds(seeds):
    texts, models = zip(*map(function, seeds), strict=True)
    program, wrong = mlirun.compile("\n".join(texts), "cpu", check=True), []
    for seed, model in zip(seeds, models, strict=True):
        for n in (0, 5):
            got = np.random.default_rng(seed).integers(-99, 99, (2, SIZE, SIZE), np.int32)
            expected = got.copy()
            with np.errstate(over="ignore"):
                exec(
                    model, {"a": expected[0], "b": expected[1], "view": expected[0, 1:, 1:], "n": n}
                )
            try:
                program[f"seed{seed}"](*got, n)
            except mlirun.RunError:
                got = None
            if not np.array_equal(got, expected):
                wrong.append(seed)
    return wrong


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    options = parser.parse_args()
    starts = range(options.first, options.first + options.count, BATCH)
    wrong = [seed for start in starts for seed in wrong_seeds(range(start, start + BATCH))]
    print(f"{options.count} programs; these seeds differ: {wrong}")
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
