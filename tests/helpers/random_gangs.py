"""Random scalar kernels for the CPU's fast path, full of indices that almost rise evenly.

    PYTHONPATH=tests python -m helpers.random_gangs COUNT [FIRST_SEED]

compares each with its twin, which could print and so runs one thread at a time.
"""

import random
import sys
from math import prod

import numpy as np

import mlirun

from helpers import support
from helpers.random_code import FLOAT8, FLOATS, I32, INDEX, INTEGERS, Code, Type, listed

BLOCKS = [(16,), (32,), (64,), (96,), (40,), (5,), (16, 4), (8, 3, 2), (1, 20), (32, 2), (3, 11)]
GRID, CELLS, SLOTS = 3, 512, 4
TABLES = {
    "%bytes": ("i8", "memref<?xi8>"),
    "%words": ("i32", "memref<?xi32, strided<[?], offset: ?>>"),
    "%doubles": ("f64", "memref<?xf64>"),
}
OWN = "memref<?x?xi32>"  # A row for each block, in which each thread has `SLOTS` elements.
SHARED = "memref<96xi32, #gpu.address_space<workgroup>>"


class Kernel(Code):
    def __init__(self, seed):
        super().__init__(random.Random(seed))
        self.block = (*self.rng.choice(BLOCKS), 1, 1)[:3]
        self.threads = prod(self.block)
        self.layout = self.rng.choice(["apart", "together", "reversed"])
        self.active = self.threads  # How many threads meet here, or 0 if they cannot.
        self.uniforms = ["%bx", "%n"]
        self.may_fail = self.rng.random() < 0.3
        self.has_asserted = self.is_meeting_again = False
        self.private = "memref<3xi32>"

    def any_type(self):
        return Type(self.rng.choice((*INTEGERS, "i32", "index", "index", *FLOATS, *FLOAT8)))

    def statements(self, number, depth=0):
        simple = [self.ramp] * 6 + [self.table_read] * 3 + [self.own_access] * 2
        simple += [self.arithmetic, self.choice, self.private_buffer, self.lasting_buffer]
        simple += [self.atomic, self.subgroup_sum] + [self.assertion] * self.may_fail
        nested = [self.branch, self.branch, self.counted_loop, self.while_loop, self.switch]
        nested += [self.blocks, self.shared_loop]
        meetings = [self.exchange, self.shuffle, self.block_sum, self.guard, self.uniform_loop]
        for _ in range(number):
            luck = self.rng.random()
            if luck < 0.2 and depth < 3 and self.active and not self.has_asserted:
                self.known.append(self.rng.choice(meetings)(depth + 1))
            elif luck > 0.8 and depth < 3:
                active, self.active = self.active, 0
                self.known += self.rng.choice(nested)(depth + 1)
                self.active = active
            else:
                self.known.append(self.rng.choice(simple)())

    def uniform(self, type):
        """Often a number beside which the type wraps."""
        if self.rng.random() < 0.4:
            return self.convert(self.rng.choice(self.uniforms), INDEX, type)
        edge = self.rng.choice([0, 0, 0, 2 ** (type.width - 1)]) + self.rng.randint(-40, 70)
        half = 2 ** (type.width - 1)
        return self.constant((edge + half) % (2 * half) - half, type)

    def rising(self, type):
        if self.rng.random() < 0.5:
            return self.value(type)
        return self.convert(self.rng.choice(["%tx", "%number", "%ty"]), INDEX, type)

    def ramp(self):
        type = Type(self.rng.choice(INTEGERS))
        value = self.rising(type)
        for _ in range(self.rng.randint(1, 3)):
            name = self.rng.choice(
                "addi addi subi muli shli minsi minui maxsi maxui select"
                " divui divsi remui remsi shrui shrsi andi".split()
            )
            other = self.rng.choice([self.uniform] * 3 + [self.rising])(type)
            if name.startswith(("sh", "mul", "and")):
                choices = {"s": range(8), "m": range(-2, 6), "a": (31, 63, 127, 96)}[name[0]]
                other = self.constant(self.rng.choice(choices), type)
            pair = [value, other]
            if not name.startswith("sh") and self.rng.random() < 0.3:
                pair.reverse()
            choice = f"{self.condition()}, " if name == "select" else ""
            value = self.op(f"arith.{name} {choice}{listed(pair)} : {type}")
        return value, type

    def condition(self, shape=()):
        if self.rng.random() < 0.25:
            return super().condition()
        type = Type(self.rng.choice(INTEGERS))
        pair = [self.rising(type), self.rng.choice([self.uniform] * 3 + [self.rising])(type)]
        self.rng.shuffle(pair)
        predicate = self.rng.choice("eq ne slt sle sgt sge ult ule ugt uge".split())
        return self.op(f"arith.cmpi {predicate}, {listed(pair)} : {type}")

    def table_read(self):
        name = self.rng.choice(list(TABLES))
        (element, memref), at = TABLES[name], self.convert(*self.ramp(), INDEX)
        if self.rng.random() < 0.5:
            at = self.with_constant(self.rng.choice(["remui", "minui"]), at, CELLS - 1, INDEX)
            return self.op(f"memref.load {name}[{at}] : {memref}"), Type(element)
        inside = self.op(f"arith.cmpi ult, {at}, {self.constant(CELLS, INDEX)} : index")
        result, other = self.name(), self.value(Type(element))
        self.lines.append(f"{result} = scf.if {inside} -> {element} {{")
        loaded = self.op(f"memref.load {name}[{at}] : {memref}")
        self.lines.append(f"scf.yield {loaded} : {element} }} else {{")
        self.lines.append(f"scf.yield {other} : {element} }}")
        return result, Type(element)

    def own_place(self):
        slot = self.rng.choice([self.below(SLOTS), self.constant(self.rng.randrange(SLOTS), INDEX)])
        if self.layout == "together":
            start = self.with_constant("muli", "%number", SLOTS, INDEX)
            return f"%own[%bx, {self.op(f'arith.addi {start}, {slot} : index')}] : {OWN}"
        start = self.with_constant("muli", slot, self.threads, INDEX)
        if self.layout == "apart":
            return f"%own[%bx, {self.op(f'arith.addi {start}, %number : index')}] : {OWN}"
        last = self.with_constant("addi", start, self.threads - 1, INDEX)
        return f"%own[%bx, {self.op(f'arith.subi {last}, %number : index')}] : {OWN}"

    def own_access(self):
        self.lines.append(f"memref.store {self.value(I32)}, {self.own_place()}")
        return self.op(f"memref.load {self.own_place()}"), I32

    def lasting_buffer(self):
        self.lines.append(
            f"memref.store {self.value(I32)}, %mine[{self.below(3)}] : {self.private}"
        )
        return self.op(f"memref.load %mine[{self.below(3)}] : {self.private}"), I32

    def atomic(self):
        at, value = self.rng.choice(["%c1", self.below(8)]), self.value(I32)
        self.op(f"memref.atomic_rmw addi {value}, %totals[{at}] : (i32, memref<8xi32>) -> i32")
        return value, I32

    def assertion(self):
        """Threads that fail leave gaps, so none meet after this."""
        if self.is_meeting_again:
            return self.ramp()
        either = self.op(f"arith.ori {self.condition()}, {self.condition()} : i1")
        self.lines.append(f'cf.assert {either}, "a guess"')
        self.has_asserted = True
        return self.ramp()

    def subgroup_sum(self):
        if self.rng.random() < 0.5 or not self.active or self.has_asserted:
            return self.ramp()
        return self.op(f"gpu.subgroup_reduce add {self.value(I32)} : (i32) -> i32"), I32

    def shared_loop(self, depth):
        result, counter, carried, type = self.name(), self.name(), self.name(), self.any_type()
        own = self.rng.choice(["%tx", "%number", self.with_constant("remui", "%tx", 8, INDEX)])
        start = self.op(f"arith.addi {own}, {self.rng.choice(self.uniforms)} : index")
        end = self.constant(self.rng.randrange(200), INDEX)
        step = self.constant(self.rng.choice([32, 70, 96]), INDEX)
        header = f"{result} = scf.for {counter} = {start} to {end} step {step}"
        header += f" iter_args({carried} = {self.value(type)}) -> {type}"
        self._region(header, depth, type, [(counter, INDEX), (carried, type)])
        return [(result, type)]

    def exchange(self, depth):
        self.lines.append(f"memref.store {self.value(I32)}, %shared[%number] : {SHARED}")
        self.lines.append("gpu.barrier")
        place = f"%shared[{self.below(self.active)}]"
        self.op(f"memref.atomic_rmw xori {self.value(I32)}, {place} : (i32, {SHARED}) -> i32")
        self.lines.append("gpu.barrier")
        at = self.rng.choice(["%c0", self.below(self.active)])
        taken = self.op(f"memref.load %shared[{at}] : {SHARED}")
        self.lines.append("gpu.barrier")
        return taken, I32

    def shuffle(self, depth):
        type, result = Type(self.rng.choice(["i32", "f32", "i64", "f16"])), self.name()
        offset = self.rng.choice([self.constant(self.rng.randrange(34), I32), self.uniform(I32)])
        offset = self.rng.choice([offset, offset, self.convert(self.below(32), INDEX, I32)])
        width = self.constant(self.rng.randint(1, self.active % 32 or 32), I32)
        mode, value = self.rng.choice(["xor", "up", "down", "idx"]), self.value(type)
        self.lines.append(f"{result}:2 = gpu.shuffle {mode} {value}, {offset}, {width} : {type}")
        return self.op(f"arith.select {result}#1, {result}#0, {self.value(type)} : {type}"), type

    def block_sum(self, depth):
        if self.active < self.threads:
            return self.exchange(depth)
        return self.op(f"gpu.all_reduce add {self.value(I32)} uniform {{}} : (i32) -> i32"), I32

    def guard(self, depth):
        """Only the first threads go on. The others must end, so this is the kernel's last op."""
        if depth > 1:
            return self.exchange(depth)
        self.active = self.rng.randint(1, self.active)
        limit = self.constant(self.active, INDEX)
        self.lines.append(f"scf.if {self.op(f'arith.cmpi ult, %number, {limit} : index')} {{")
        self.open_guards += 1
        return self.ramp()

    def uniform_loop(self, depth):
        result, counter, carried, type = self.name(), self.name(), self.name(), self.any_type()
        end, start = self.rng.choice(["%bx", "%c2"]), self.value(type)
        self.uniforms.append(counter)
        self.is_meeting_again += 1
        if self.rng.random() < 0.5:
            header = f"{result} = scf.for {counter} = %c0 to {end} step %c1"
            self.lines.append(f"{header} iter_args({carried} = {start}) -> {type} {{")
            ending = "scf.yield"
        else:
            self.lines.append(f"{result}:2 = scf.while ({carried} = {start}, {counter} = %c0)")
            self.lines.append(f": ({type}, index) -> ({type}, index) {{")
            goes_on = self.op(f"arith.cmpi ult, {counter}, {end} : index")
            self.lines.append(f"scf.condition({goes_on}) {carried}, {counter} : {type}, index }}")
            self.lines.append(f"do {{ ^next({carried}: {type}, {counter}: index):")
            ending, result = self.with_constant("addi", counter, 1, INDEX), f"{result}#0"
        outer = self.known
        self.known = [*outer, (counter, INDEX), (carried, type)]
        self.known.append(self.exchange(depth))
        value, self.known = self._scope(depth, type), outer
        more = ("", "") if ending == "scf.yield" else (f", {ending}", ", index")
        self.lines.append(f"scf.yield {value}{more[0]} : {type}{more[1]} }}")
        self.uniforms.pop()
        self.is_meeting_again -= 1
        return result, type

    def function(self, name, is_twin):
        self.open_guards = 0
        self.known = [("%tx", INDEX), ("%number", INDEX), ("%n", INDEX)]
        self.statements(self.rng.randint(4, 9))
        digest = self.rng.choice([self.known[3:], self.known[-4:]])
        total = self.constant(17, Type("i64"))
        for value, type in digest:
            if type.is_float:
                value = self.convert(value, type, Type("f64"))
                value = self.op(f"arith.maxnumf {value}, {self.constant(-9, Type('f64'))} : f64")
                value = self.with_constant("addf", value, 0, Type("f64"))
                value, type = self.op(f"arith.bitcast {value} : f64 to i64"), Type("i64")
            scaled = self.with_constant("muli", total, 1000003, Type("i64"))
            total = self.op(f"arith.addi {scaled}, {self.convert(value, type, Type('i64'))} : i64")
        body = f"""%number = affine.apply affine_map<(x, y, z)[w, h] -> (x + w * (y + h * z))>
              (%tx, %ty, %tz)[%sx, %sy]
            %never = arith.cmpi ugt, %tx, %sx : index
            {'scf.if %never { gpu.printf "never" }' * is_twin}
            %seven = arith.constant 7 : i32
            scf.for %i = %c0 to %c3 step %c1 {{ memref.store %seven, %mine[%i] : {self.private} }}
            {chr(10).join(self.lines)}
            memref.store {total}, %digests[%bx, %number] : memref<?x?xi64>
            {"}" * self.open_guards}"""
        block = self.rng.choice([self.block, self.block, ("%x", "%y", "%z")])
        buffers = f"workgroup(%shared : {SHARED}) private(%mine : {self.private})"
        parameters = [f"{name}: {memref}" for name, (_, memref) in TABLES.items()]
        parameters += [f"%{name}: index" for name in "nxyz"]
        parameters += [f"%own: {OWN}", "%totals: memref<8xi32>", "%digests: memref<?x?xi64>"]
        launch = support.launch(body, GRID, block, buffers)
        return support.function(listed(parameters), launch, name=name)


def source(seeds, is_twin=False):
    return "".join(Kernel(seed).function(f"seed{seed}", is_twin) for seed in seeds)


def outputs(program, seed):
    rng, kernel = np.random.default_rng(seed), Kernel(seed)
    words = rng.integers(-300, 300, 2 * CELLS, np.int32)[:: rng.integers(1, 3)][:CELLS]
    tables = rng.integers(-128, 128, CELLS, np.int8), words, rng.normal(0, 50, CELLS)
    own = rng.integers(-99, 99, (GRID, SLOTS * kernel.threads), np.int32)
    written = own, np.zeros(8, np.int32), np.zeros((GRID, kernel.threads), np.int64)
    results = [*written]
    try:
        program[f"seed{seed}"](*tables, int(rng.integers(0, 70)), *kernel.block, *written)
    except mlirun.RunError as error:
        assert "a guess" in str(error)
        results.append(np.array("failed"))
    return [each.tolist() for each in results]


def differing(seeds):
    fast, twins = (mlirun.compile(source(seeds, is_twin), "cpu") for is_twin in (False, True))
    return [seed for seed in seeds if outputs(fast, seed) != outputs(twins, seed)]


if __name__ == "__main__":
    count, first = (*map(int, sys.argv[1:]), 0)[:2]
    batches = (range(start, start + 10) for start in range(first, first + count, 10))
    faults = [seed for seeds in batches for seed in differing(seeds)]
    sys.exit(f"these seeds differ: {faults}" if faults else 0)
