"""Random kernels whose threads meet under conditions, with a model of them in Python.

    PYTHONPATH=tests python -m helpers.random_meetings COUNT [--first SEED] [DEVICE ...]

Barriers stand where all threads of the block agree. Subgroup ops stand anywhere.
"""

import argparse
import random
import sys

import numpy as np

import mlirun

from helpers import support

_OUT = "memref<?xi32>"


class Kernel:
    """Each statement writes MLIR that changes a thread's element, and gives the same for NumPy."""

    def __init__(self, seed):
        self.rng, self.lines, self._names = random.Random(seed), [], 0
        self.threads = self.rng.choice([1, 1, 5, 32, 40, 64])
        self.has_subgroup_ops = self.rng.random() < 0.6
        self.model = self.block(depth=3, is_uniform=True)
        size = self.rng.choice([self.threads, "%threads"])
        block = self.rng.choice([size, size, (1, size), (1, 1, size)])
        start = """%flat = arith.addi %tx, %ty : index
            %id = arith.addi %flat, %tz : index
            %t = arith.index_cast %id : index to i32
            """
        self.text = support.function(
            f"%out: {_OUT}, %u: i32, %threads: index",
            support.launch(start + "\n".join(self.lines), block=block),
        )

    def op(self, text):
        self._names += 1
        self.lines.append(f"%v{self._names} = {text}")
        return f"%v{self._names}"

    def number(self, value):
        return self.op(f"arith.constant {value} : i32")

    def load(self):
        return self.op(f"memref.load %out[%id] : {_OUT}")

    def mix(self, value):
        scaled = self.op(f"arith.muli {self.load()}, {self.number(3)} : i32")
        self.lines.append(
            f"memref.store {self.op(f'arith.addi {scaled}, {value} : i32')}, %out[%id] : {_OUT}"
        )

    def small(self, is_uniform):
        """A number from 0 to 3, and its model."""
        shift = self.rng.randrange(6)
        source = "%u" if is_uniform else self.rng.choice(["%t", None])
        shifted = self.op(f"arith.shrui {source or self.load()}, {self.number(shift)} : i32")

        def model(run):
            return {"%u": run.u, "%t": np.arange(self.threads), None: run.x}[source] >> shift & 3

        return self.op(f"arith.andi {shifted}, {self.number(3)} : i32"), model

    def block(self, depth, is_uniform):
        kinds = [self.step] + [self.barrier] * is_uniform
        kinds += [self.reduce, self.broadcast] * self.has_subgroup_ops
        kinds += [self.branch, self.branch, self.counted_loop, self.open_loop] * (depth > 0)
        steps = [
            self.rng.choice(kinds)(depth - 1, is_uniform) for _ in range(self.rng.randint(1, 3))
        ]
        return lambda run, here: [step(run, here) for step in steps]

    def step(self, *_):
        value = self.rng.randrange(100)
        self.mix(self.number(value))
        return lambda run, here: run.mix(here, value)

    def barrier(self, *_):
        self.lines.append("gpu.barrier")
        return lambda run, here: None

    def reduce(self, *_):
        kind, combine = self.rng.choice([("add", np.sum), ("minsi", np.min), ("maxsi", np.max)])
        self.mix(self.op(f"gpu.subgroup_reduce {kind} {self.load()} : (i32) -> i32"))
        return lambda run, here: run.meet(here, combine)

    def broadcast(self, *_):
        self.mix(self.op(f"gpu.subgroup_broadcast {self.load()}, first_active_lane : i32"))
        return lambda run, here: run.meet(here, lambda values: values[0])

    def _agrees(self, is_uniform):
        return not self.has_subgroup_ops or (is_uniform and self.rng.random() < 0.4)

    def branch(self, depth, is_uniform):
        agrees = self._agrees(is_uniform)
        value, model = self.small(agrees)
        self.lines.append(
            f"scf.if {self.op(f'arith.cmpi ult, {value}, {self.number(2)} : i32')} {{"
        )
        first = self.block(depth, agrees)
        self.lines.append("} else {")
        second = self.block(depth, agrees)
        self.lines.append("}")

        def branch(run, here):
            holds = model(run) < 2
            first(run, here & holds)
            second(run, here & np.logical_not(holds))

        return branch

    def counted_loop(self, depth, is_uniform):
        agrees = self._agrees(is_uniform)
        (end, model), zero, one = self.small(agrees), self.number(0), self.number(1)
        self._names += 1
        i, total = f"%i{self._names}", f"%total{self._names}"
        result = self.op(
            f"scf.for {i} = {zero} to {end} step {one} iter_args({total} = {one}) -> i32 : i32 {{"
        )
        body = self.block(depth, agrees)
        self.lines.append(f"scf.yield {self.op(f'arith.addi {total}, {total} : i32')} : i32 }}")
        self.mix(result)
        return lambda run, here: run.repeat(here, model(run), body, lambda trips: 1 << trips)

    def open_loop(self, depth, is_uniform):
        agrees = self._agrees(is_uniform)
        (end, model), zero, one = self.small(agrees), self.number(0), self.number(1)
        self._names += 1
        i, j = f"%i{self._names}", f"%j{self._names}"
        result = self.op(f"scf.while ({i} = {zero}) : (i32) -> i32 {{")
        goes_on, following = (
            self.op(f"arith.cmpi ult, {i}, {end} : i32"),
            self.op(f"arith.addi {i}, {one} : i32"),
        )
        self.lines.append(f"scf.condition({goes_on}) {following} : i32 }} do {{ ^next({j}: i32):")
        body = self.block(depth, agrees)
        self.lines.append(f"scf.yield {j} : i32 }}")
        self.mix(result)
        return lambda run, here: run.repeat(here, model(run), body, lambda trips: trips + 1)


class Run:
    def __init__(self, x, u, lanes):
        self.x, self.u, self.lanes = x.copy(), u, lanes

    def mix(self, here, value):
        self.x = np.where(here, self.x.astype(np.int64) * 3 + value, self.x).astype(np.int32)

    def meet(self, here, combine):
        groups = np.arange(len(self.x)) // self.lanes
        for group in set(groups[here]):
            present = here & (groups == group)
            self.mix(present, int(combine(self.x[present])))

    def repeat(self, here, trips, body, result):
        for trip in range(3):
            body(self, here & (trip < trips))
        self.mix(here, result(trips))


def faults(seed, device, lanes=32):
    kernel = Kernel(seed)
    program = mlirun.compile(kernel.text, device)
    for u in (0, 27, 110, 229):
        x = np.random.default_rng(seed).integers(1000, size=kernel.threads, dtype=np.int32)
        run = Run(x, u, lanes)
        kernel.model(run, np.ones(kernel.threads, bool))
        program.f(x, u, kernel.threads)
        if (x != run.x).any():
            return [f"seed {seed} differs on {device} for u = {u}"]
    return []


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("count", type=int)
    parser.add_argument("devices", nargs="*", default=["opencl"])
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    options = parser.parse_intermixed_args()
    found = 0
    for seed in range(options.first, options.first + options.count):
        for fault in (x for device in options.devices for x in faults(seed, device)):
            found += 1
            print(fault, flush=True)
    print(f"{options.count} programs, {found} faults")
    return found > 0


if __name__ == "__main__":
    sys.exit(main())
