"""Writes a function on small tensors of i32, in which values are used again after updates."""

import random
from typing import NamedTuple

SHAPES = [(2,), (4,), (4,), (8,), (2, 2), (2, 4), (4, 2), (4, 4), (4, 4)]
_DEEPEST = 3


class Tensor(NamedTuple):
    name: str
    shape: tuple
    type: str

    def __str__(self):
        return self.name


def type_of(sizes):
    return f"tensor<{''.join(f'{size}x' for size in sizes)}i32>"


def listed(values):
    return ", ".join(map(str, values))


def types(values):
    return listed(value.type for value in values)


class Writer:
    """The parts of a program. `Statements` adds the ops that are drawn."""

    def __init__(self, seed, uses_cf):
        self.rng, self.seed, self.uses_cf = random.Random(seed), seed, uses_cf
        self.lines, self.functions = [], []
        self.tensors, self.indices = [], []
        self.count = self.depth = 0

    def fresh(self):
        self.count += 1
        return f"%v{self.count}"

    def let(self, text):
        name = self.fresh()
        self.lines.append(f"{name} = {text}")
        return name

    def define(self, text, shape, type):
        self.tensors.append(Tensor(self.let(text), tuple(shape), type))
        return self.tensors[-1]

    def like(self, text, model):
        return self.define(text, model.shape, model.type)

    def several(self, models):
        """New names for values like these, and their list with an equals sign."""
        made = [each._replace(name=self.fresh()) for each in models]
        return made, f"{listed(made)} = "

    def any_type(self, shape):
        return type_of("?" if self.rng.random() < 0.25 else size for size in shape)

    def constant(self, value, type="index"):
        return self.let(f"arith.constant {value} : {type}")

    def sizes_for(self, shape, type):
        """The values of a type's dynamic sizes."""
        pairs = zip(shape, type[len("tensor<") :].split("x"), strict=False)
        return listed(self.constant(size) for size, written in pairs if written == "?")

    def index(self, below):
        if not self.indices or self.rng.random() < 0.3:
            return self.constant(self.rng.randrange(below))
        return self.let(
            f"arith.remui {self.rng.choice(self.indices)}, {self.constant(below)} : index"
        )

    def number(self):
        if self.rng.random() < 0.5:
            return self.constant(self.rng.randint(-9, 9), "i32")
        source = self.pick()
        return self.let(f"tensor.extract {source}[{self.place(source)}] : {source.type}")

    def place(self, tensor):
        return listed(self.index(size) for size in tensor.shape)

    def condition(self):
        return self.let(f"arith.cmpi eq, {self.index(2)}, {self.constant(0)} : index")

    def pick(self, shape=None, type=None):
        """Mostly the latest that suits, so that many values die and are updated in place."""
        suitable = [each for each in self.tensors if shape in (None, each.shape)]
        if not suitable or self.rng.random() < 0.05:
            found = self.new(shape or self.rng.choice(SHAPES))
        else:
            found = suitable[-1] if self.rng.random() < 0.55 else self.rng.choice(suitable)
        if type in (None, found.type):
            return found
        return self.define(f"tensor.cast {found} : {found.type} to {type}", found.shape, type)

    def empty(self, shape):
        type = self.any_type(shape)
        return Tensor(
            self.let(f"tensor.empty({self.sizes_for(shape, type)}) : {type}"), shape, type
        )

    def new(self, shape):
        kind, type = self.rng.randrange(4), type_of(shape)
        numbers = [self.rng.randint(-9, 9) for _ in range(shape[0] * (shape[1:] or (1,))[0])]
        if kind == 0:
            rows = [numbers[at : at + shape[-1]] for at in range(0, len(numbers), shape[-1])]
            values = self.rng.choice([numbers[0], rows if shape[1:] else numbers])
            return self.define(f"arith.constant dense<{values}> : {type}", shape, type)
        if kind == 1:
            elements = listed([self.constant(each, "i32") for each in numbers])
            return self.define(f"tensor.from_elements {elements} : {type}", shape, type)
        return self.fill(self.empty(shape), self.constant(numbers[0], "i32"))

    def fill(self, tensor, value):
        operands = f"ins({value} : i32) outs({tensor} : {tensor.type})"
        return self.like(f"linalg.fill {operands} -> {tensor.type}", tensor)

    def block(self, arguments, indices, wanted, statements=None):
        """Statements in a scope of their own. Gives values like the `wanted` ones."""
        saved = self.tensors, self.indices
        self.tensors, self.indices = [*self.tensors, *arguments], [*self.indices, *indices]
        self.depth += 1
        for _ in range(self.rng.randint(0, 4) if statements is None else statements):
            self.statement(self.depth < _DEEPEST)
        results = [self.pick(each.shape, each.type) for each in wanted]
        self.depth -= 1
        self.tensors, self.indices = saved
        return results

    def statement(self, may_nest):
        raise NotImplementedError

    def show(self, tensor):
        """Print a number that depends on each element."""
        total, zero, one = self.constant(0, "i32"), self.constant(0), self.constant(1)
        factor, ends = self.constant(31, "i32"), [self.constant(size) for size in tensor.shape]
        names = [(self.fresh(), self.fresh(), self.fresh()) for _ in ends]
        for (result, counter, carried), end in zip(names, ends, strict=True):
            bounds = f"{counter} = {zero} to {end} step {one}"
            self.lines.append(
                f"{result} = scf.for {bounds} iter_args({carried} = {total}) -> i32 {{"
            )
            total = carried
        element = self.let(
            f"tensor.extract {tensor}[{listed(x[1] for x in names)}] : {tensor.type}"
        )
        total = self.let(
            f"arith.addi {self.let(f'arith.muli {total}, {factor} : i32')}, {element} : i32"
        )
        for result, _, _ in reversed(names):
            self.lines.append(f"scf.yield {total} : i32 }}")
            total = result
        self.lines.append(f"vector.print {total} : i32")
