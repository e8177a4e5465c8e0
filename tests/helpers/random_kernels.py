"""Random kernels, each with a twin that runs its threads in loops and has no gpu ops.

    PYTHONPATH=tests python -m helpers.random_kernels COUNT [--first SEED] [DEVICE ...]

compares the devices with each other and, if it is installed, with upstream's runner on the twins.
"""

import argparse
import random
import shutil
import sys

import mlirun

from helpers import oracle, support
from helpers.random_code import I32, INDEX, ROW, ROW_LENGTH, TABLE, Code, listed

BATCH = 20
_SHARED = "#gpu.address_space<workgroup>"


class Kernel(Code):
    """Threads carry a few values through phases. Between phases, they meet at barriers."""

    def __init__(self, seed, is_twin):
        super().__init__(random.Random(seed))
        self.is_twin = is_twin
        self.blocks_in_grid, self.threads = (
            self.rng.randint(1, 3),
            self.rng.choice([1, 5, 32, 40, 64]),
        )
        self.types = [self.any_type() for _ in range(3)]
        self.rows = f"memref<{self.blocks_in_grid}x{self.threads}x{ROW_LENGTH}xi32>"
        self.digests = f"memref<{self.blocks_in_grid}x{self.threads}xi64>"
        self.shared = f"memref<{self.threads}xi32{'' if is_twin else ', ' + _SHARED}>"
        self.state = []

    def _saved(self, at):
        return f"%state{at}[%tx] : memref<{self.threads}x{self.types[at]}>"

    def phase(self, body):
        """The twin visits each thread here, and keeps their values in memory meanwhile."""
        if self.is_twin:
            self.lines.append("scf.for %tx = %c0 to %threads step %c1 {")
        names = [self.name() for _ in self.state]
        if self.is_twin:
            self.lines += [
                f"{name} = memref.load {self._saved(at)}" for at, name in enumerate(names)
            ]
            self.state = names
        self.known = [("%bx", INDEX), ("%tx", INDEX), *zip(self.state, self.types, strict=False)]
        start, row = len(self.lines), self.name()
        body()
        view = f"memref.subview %rows[%bx, %tx, 0] [1, 1, {ROW_LENGTH}] [1, 1, 1]"
        view += f" : {self.rows} to {ROW}"
        self.lines[start:] = [
            f"{row} = {view}",
            *(x.replace("%row[", row + "[") for x in self.lines[start:]),
        ]
        if self.is_twin:
            self.lines += [
                f"memref.store {x}, {self._saved(at)}" for at, x in enumerate(self.state)
            ]
            self.lines.append("}")

    def compute(self):
        if not self.state:
            self.known.append(self.table_read())
        self.statements(self.rng.randint(2, 4))
        recent = self.known[-3:]
        self.state = [
            self.convert(*entry, type) for entry, type in zip(recent, self.types, strict=True)
        ]

    def exchange(self):
        def offer():
            self.lines.append(f"memref.store {self.value(I32)}, %shared[%tx] : {self.shared}")

        def take():
            taken = self.op(f"memref.load %shared[{self.below(self.threads)}] : {self.shared}")
            at = self.rng.randrange(len(self.state))
            self.state[at] = self.convert(taken, I32, self.types[at])

        for step in (offer, take):
            self.phase(step)
            self.lines.append("" if self.is_twin else "gpu.barrier")

    def uniform_loop(self):
        """A loop around barriers, whose length depends on the block."""
        end = self.with_constant("addi", "%bx", self.rng.randrange(2), INDEX)
        counter, result, *carried = (self.name() for _ in range(2 + len(self.state)))
        header = f"scf.for {counter} = %c0 to {end} step %c1"
        if not self.is_twin:
            starts = listed(map("{} = {}".format, carried, self.state))
            header = f"{result}:3 = {header} iter_args({starts}) -> ({listed(self.types)})"
        self.lines.append(header + " {")
        self.state = carried
        self.exchange()
        self.phase(self.compute)
        if not self.is_twin:
            self.lines.append(f"scf.yield {listed(self.state)} : {listed(self.types)}")
        self.lines.append("}")
        self.state = [f"{result}#{at}" for at in range(3)]

    def finish(self):
        digest = self.digest(list(zip(self.state, self.types, strict=True)))
        self.lines.append(f"memref.store {digest}, %digests[%bx, %tx] : {self.digests}")

    def function(self, name):
        self.phase(self.compute)
        self.rng.choice([self.exchange, self.uniform_loop, lambda: None])()
        self.phase(self.finish)
        body = "\n".join(self.lines)
        if self.is_twin:
            saved = (
                f"%state{at} = memref.alloca() : {self._saved(at).split(' : ')[1]}"
                for at in range(3)
            )
            setup = "\n".join([f"%shared = memref.alloca() : {self.shared}", *saved])
            work = f"{setup}\nscf.for %bx = %c0 to %blocks step %c1 {{\n{body}\n}}"
        else:
            work = support.launch(
                body, "%blocks", "%threads", f"workgroup(%shared : {self.shared})"
            )
        cells = self.blocks_in_grid * self.threads
        # A kernel is tuned only if its grid may be large.
        blocks = self.rng.choice(["memref.load %cell[] : memref<index>", "index.add %fixed, %c0"])
        return support.function(
            f"%table: {TABLE}",
            f"""%fixed = arith.constant {self.blocks_in_grid} : index
            %cell = memref.alloca() : memref<index>
            memref.store %fixed, %cell[] : memref<index>
            %blocks = {blocks}
            %threads = arith.constant {self.threads} : index
            %zero = arith.constant 0 : i32
            %rows = memref.alloc() : {self.rows}
            %digests = memref.alloc() : {self.digests}
            %total = memref.alloc() : memref<i32>
            %words = memref.collapse_shape %rows [[0, 1, 2]]
                : {self.rows} into memref<{cells * ROW_LENGTH}xi32>
            %some = memref.cast %words : memref<{cells * ROW_LENGTH}xi32> to memref<?xi32>
            %flat = memref.collapse_shape %digests [[0, 1]]
                : {self.digests} into memref<{cells}xi64>
            %all = memref.cast %flat : memref<{cells}xi64> to memref<?xi64>
            memref.store %zero, %total[] : memref<i32>
            func.call @scramble(%some) : (memref<?xi32>) -> ()""",
            work,
            "func.call @report(%some, %all, %total)"
            " : (memref<?xi32>, memref<?xi64>, memref<i32>) -> ()",
            name=name,
        )


_HELPERS = """
func.func private @scramble(%words: memref<?xi32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %odd = arith.constant -1640531535 : i32
  %n = memref.dim %words, %c0 : memref<?xi32>
  scf.for %i = %c0 to %n step %c1 {
    %k = arith.index_cast %i : index to i32
    %square = arith.muli %k, %k : i32
    %word = arith.muli %square, %odd : i32
    %five = arith.constant 31 : i32
    %by = arith.andi %k, %five : i32
    %small = arith.shrsi %word, %by : i32
    memref.store %small, %words[%i] : memref<?xi32>
  }
  return
}
func.func private @report(%words: memref<?xi32>, %digests: memref<?xi64>, %total: memref<i32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %odd = arith.constant 1000003 : i64
  %n = memref.dim %words, %c0 : memref<?xi32>
  %m = memref.dim %digests, %c0 : memref<?xi64>
  %sum = memref.load %total[] : memref<i32>
  %start = arith.extsi %sum : i32 to i64
  %all = scf.for %i = %c0 to %n step %c1 iter_args(%h = %start) -> i64 {
    %j = arith.remui %i, %m : index
    %word = memref.load %words[%i] : memref<?xi32>
    %digest = memref.load %digests[%j] : memref<?xi64>
    %wide = arith.extsi %word : i32 to i64
    %both = arith.xori %wide, %digest : i64
    %scaled = arith.muli %h, %odd : i64
    %next = arith.addi %scaled, %both : i64
    scf.yield %next : i64
  }
  vector.print %all : i64
  return
}
"""


def program(seeds, is_twin=False):
    """A program that prints one number for each seed's kernel."""
    main = support.function(
        "",
        f"""%table = memref.alloc() : {TABLE}
        %flat = memref.collapse_shape %table [[0, 1]] : {TABLE} into memref<48xi32>
        %words = memref.cast %flat : memref<48xi32> to memref<?xi32>
        func.call @scramble(%words) : (memref<?xi32>) -> ()""",
        *(f"func.call @seed{seed}(%table) : ({TABLE}) -> ()" for seed in seeds),
        name="main",
    )
    return (
        _HELPERS + "".join(Kernel(seed, is_twin).function(f"seed{seed}") for seed in seeds) + main
    )


def results(seeds, where):
    """Each seed's number on a device, or from its twin on the "host" or in "upstream"."""
    text = program(seeds, is_twin=where in ("host", "upstream"))
    if where == "upstream":
        output = oracle.upstream_output(text)
    else:
        output = support.run(text, where.replace("host", "cpu"), "--no-cache")
    return dict(zip(seeds, support.numbers(output), strict=True))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("devices", nargs="*", default=mlirun.devices())
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    options = parser.parse_intermixed_args()
    places = ["upstream" if shutil.which("mlir-runner-22") else "host", *options.devices]
    faults, end = 0, options.first + options.count
    for start in range(options.first, end, BATCH):
        seeds, found = range(start, min(start + BATCH, end)), {}
        for where in places:
            try:
                found[where] = results(seeds, where)
            except AssertionError as error:
                faults += 1
                print(f"seeds {start} to {seeds[-1]} fail on {where}: {str(error)[:400]}")
        for seed in seeds:
            answers = {where: numbers[seed] for where, numbers in found.items()}
            if len(set(answers.values())) > 1:
                faults += 1
                print(f"seed {seed} differs: {answers}")
        print(f"{seeds[-1] + 1 - options.first} programs, {faults} faults", flush=True)
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
