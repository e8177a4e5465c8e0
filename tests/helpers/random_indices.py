"""Random kernels of index arithmetic, loads and loops, tuned and not, with arguments at the edges.

PYTHONPATH=tests python -m helpers.random_indices COUNT [--first SEED] DEVICE...
"""

import argparse
import random
import sys

import numpy as np

import mlirun

from helpers import support
from helpers.variants import compile_tuned

ROW, THREADS, TABLE = "memref<?xindex>", 8, 64
_BINARY = (
    "addi addi addi subi subi muli muli divui divsi remui remsi ceildivui ceildivsi floordivsi"
    " minsi minui maxsi maxui andi ori xori shli shrui shrsi"
).split()
_PREDICATES = "eq ne slt sle sgt sge ult ule ugt uge".split()
_CONSTANTS = (0, 1, 2, 3, 7, 31, 32, 100, 4096, 2**24, 2**31 - 1, 2**31, 2**40, -1, -5, -(2**31))
_EDGES = (2**15, 46341, 2**24, 2**29, 2**30, 2**31 - 40, 2**31 - 1, 2**31, 2**32 + 3, -1, -(2**31))


class _Kernel:
    def __init__(self, seed):
        self.rng, self.lines, self.count = random.Random(seed), [], 0
        self.known = ["%i", "%i", "%bx", "%tx", "%gx", "%a", "%b", "%cast"]
        self.has_loops = seed % 2

    def op(self, text):
        self.count += 1
        self.lines.append(f"%v{self.count} = {text}")
        return f"%v{self.count}"

    def constant(self, value):
        return self.op(f"arith.constant {value} : index")

    def value(self):
        if self.rng.random() < 0.25:
            return self.constant(self.rng.choice(_CONSTANTS[: self.rng.choice([8, 16])]))
        return self.rng.choice(self.known[-self.rng.choice([3, 99]) :])

    def below(self, end):
        return self.op(f"arith.remui {self.value()}, {self.constant(end)} : index")

    def condition(self):
        return self.op(
            f"arith.cmpi {self.rng.choice(_PREDICATES)}, {self.value()}, {self.value()} : index"
        )

    def binary(self):
        name = self.rng.choice(_BINARY)
        if name.startswith("sh"):
            other = self.rng.choice([self.below, self.constant])(self.rng.choice([3, 9, 31, 40]))
        else:
            other = self.value()
        if "div" in name or "rem" in name:  # Devices need not agree on a division by zero.
            other = self.op(f"arith.ori {other}, %c1 : index")
        return self.op(f"arith.{name} {self.value()}, {other} : index")

    def select(self):
        return self.op(f"arith.select {self.condition()}, {self.value()}, {self.value()} : index")

    def load(self):
        return self.op(f"memref.load %table[{self.below(TABLE)}] : {ROW}")

    def region(self, *visible):
        outer, self.known = self.known, [*self.known, *visible]
        last = self.rng.choice([self.load, self.binary])()
        self.known.append(last)
        self.statements(self.rng.randrange(2), is_inner=True)
        self.lines.append(f"scf.yield {self.digest([*visible, *self.known[-2:]])} : index }}")
        self.known = outer

    def branch(self):
        result = self.op(f"scf.if {self.condition()} -> index {{")
        self.region()
        self.lines.append("else {")
        if self.rng.randrange(3):
            self.lines.append(f"scf.yield {self.value()} : index }}")
        else:
            self.region()
        return result

    def loop(self):
        lower, step = self.rng.choice(self.known[:8]), self.constant(self.rng.choice([1, 1, 3]))
        upper = self.op(f"arith.addi {lower}, {self.below(14)} : index")
        header = f"scf.for %k = {lower} to {upper} step {step} iter_args(%s = {self.value()})"
        result = self.op(f"{header} -> index {{")
        self.region("%s", "%k")
        return result

    def statements(self, count, is_inner=False):
        kinds = [*[self.binary] * 6, self.select, self.load, self.branch]
        for _ in range(count):
            extra = [self.loop] * 2 * (self.has_loops and not is_inner)
            self.known.append(self.rng.choice(kinds + extra)())

    def digest(self, values):
        total = values[0]
        for value in values[1:]:
            total = self.op(f"arith.xori {total}, {value} : index")
        return total

    def function(self, name):
        self.statements(self.rng.randint(3, 7))
        body = "%i = gpu.global_id x\n%cast = arith.index_cast %word : i32 to index\n"
        result = self.digest(self.known[8:])
        body += "\n".join([*self.lines, f"memref.store {result}, %out[%i] : {ROW}"])
        parameters = f"%out: {ROW}, %table: {ROW}, %blocks: index, %a: index, %b: index, %word: i32"
        return support.function(parameters, support.launch(body, "%blocks", THREADS), name=name)


def compare(seeds, device):
    """The calls whose results differ, and how many calls took a variant."""
    text = "".join(_Kernel(seed).function(f"seed{seed}") for seed in seeds)
    tuned, plain = compile_tuned(text, device), mlirun.compile(text, "cpu")
    faults, taken, table = [], 0, np.random.default_rng(0).integers(-50, 50, TABLE)
    for seed in seeds:
        rng = random.Random(seed)
        for _ in range(24):
            a, b, word = (
                rng.choice(_EDGES) if rng.random() < 0.25 else rng.randrange(99) for _ in range(3)
            )
            arguments = rng.randint(1, 9), a, b, max(min(word, 2**31 - 1), -(2**31))
            found, wanted = np.zeros((2, 10 * THREADS), np.int64)
            taken += tuned(f"seed{seed}", found, table, *arguments)
            plain[f"seed{seed}"](wanted, table, *arguments)
            if not np.array_equal(found, wanted):
                faults.append((seed, arguments))
    return faults, taken


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("devices", nargs="+")
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    options = parser.parse_intermixed_args()
    seeds, has_faults = range(options.first, options.first + options.count), False
    for at in range(0, len(seeds), 25):
        for device in options.devices:
            faults, taken = compare(seeds[at : at + 25], device)
            has_faults |= bool(faults)
            print(f"from {seeds[at]} on {device}: {taken} variants ran; wrong: {dict(faults)}")
    return has_faults


if __name__ == "__main__":
    sys.exit(main())
