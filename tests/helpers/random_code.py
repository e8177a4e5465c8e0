"""Random code for one thread, in which every op is defined for whatever values reach it."""

from itertools import count
from math import prod
from typing import NamedTuple

INTEGERS = ("i8", "i16", "i32", "i64", "index")
FLOATS = ("f16", "bf16", "f32", "f64")
FLOAT8 = ("f8E4M3FN", "f8E5M2FNUZ")  # Upstream cannot compute with these.
SHAPES = ((), (), (), (), (2,), (3,), (4,), (2, 2), (2, 3))
TABLE = "memref<6x8xi32>"  # All threads read it.
ROW_LENGTH = 6
ROW = f"memref<{ROW_LENGTH}xi32, strided<[1], offset: ?>>"  # Each thread has its own.


class Type(NamedTuple):
    element: str
    shape: tuple = ()

    def __str__(self):
        return (
            f"vector<{'x'.join(map(str, self.shape))}x{self.element}>"
            if self.shape
            else self.element
        )

    def of(self, element):
        return Type(element, self.shape)

    @property
    def is_float(self):
        return self.element in FLOATS + FLOAT8

    @property
    def width(self):
        return 64 if self.element == "index" else int(self.element.lstrip("ibf").partition("E")[0])


I1, I32, I64, INDEX = map(Type, ("i1", "i32", "i64", "index"))


def listed(items):
    return ", ".join(map(str, items))


class Code:
    """Appends ops to `lines`. `known` holds the values in scope, with their types."""

    def __init__(self, rng):
        self.rng, self.lines, self.known, self._numbers = rng, [], [], count()

    def name(self):
        return f"%v{next(self._numbers)}"

    def op(self, text):
        name = self.name()
        self.lines.append(f"{name} = {text}")
        return name

    def any_type(self):
        return Type(self.rng.choice(INTEGERS + FLOATS), self.rng.choice(SHAPES))

    def constant(self, value, type):
        literal = f"{float(value)}" if type.is_float else value
        return self.op(f"arith.constant {f'dense<{literal}>' if type.shape else literal} : {type}")

    def with_constant(self, mnemonic, value, number, type):
        return self.op(f"arith.{mnemonic} {value}, {self.constant(number, type)} : {type}")

    def value(self, type):
        """A value in scope, most often a recent one, converted if need be."""
        fitting = [entry for entry in self.known if entry[1] == type]
        choices = fitting if fitting and self.rng.random() < 0.7 else self.known
        return self.convert(*self.rng.choice(choices[-self.rng.choice((2, 4, 99)) :]), type)

    def below(self, limit):
        return self.with_constant("remui", self.value(INDEX), limit, INDEX)

    def convert(self, value, old, new):
        if old.shape and old.shape != new.shape:
            at = listed(self.rng.randrange(size) for size in old.shape)
            value = self.op(f"vector.extract {value}[{at}] : {old.element} from {old}")
            old = Type(old.element)
        value, old = self._cast(value, old, old.of(new.element)), old.of(new.element)
        return value if old == new else self.op(f"vector.broadcast {value} : {old} to {new}")

    def _cast(self, value, old, new):
        if old == new:
            return value
        sign = self.rng.choice(("si", "ui"))
        if old.is_float != new.is_float and "index" in (old.element, new.element):
            return self._cast(self._cast(value, old, old.of("i32")), old.of("i32"), new)
        if old.is_float and new.is_float and "f32" not in (old.element, new.element):
            return self._cast(self._cast(value, old, old.of("f32")), old.of("f32"), new)
        if old.is_float and not new.is_float:
            value = self.with_constant(
                "minnumf", self.with_constant("maxnumf", value, -99, old), 99, old
            )
            name = "fptosi"
        elif new.is_float and not old.is_float:
            # Upstream rounds twice on the way from a wide integer to a narrow float.
            if old.width > 16 and new.width == 16:
                value = self.with_constant("andi", value, 0xFFFFF, old)
            name = f"{sign}tofp"
        elif "index" in (old.element, new.element):
            name = "index_cast" + "ui" * (sign == "ui")
        else:
            name = "ext" if old.width < new.width else "trunc"
            name += "f" if new.is_float else sign if name == "ext" else "i"
        return self.op(f"arith.{name} {value} : {old} to {new}")

    def condition(self, shape=()):
        type = Type(self.any_type().element, shape)
        kinds = "olt oge one ueq ugt uno" if type.is_float else "eq ne slt sge ult ugt"
        operands = f"{self.rng.choice(kinds.split())}, {self.value(type)}, {self.value(type)}"
        return self.op(f"arith.cmp{'f' if type.is_float else 'i'} {operands} : {type}")

    def statements(self, number, depth=0):
        simple = [self.arithmetic] * 4 + [self.choice, self.rearrangement, self.reduction]
        simple += [self.table_read, self.row_access, self.private_buffer]
        nested = [self.branch, self.counted_loop, self.while_loop, self.switch, self.blocks]
        for _ in range(number):
            if depth < 3 and self.rng.random() < 0.22:
                self.known += self.rng.choice(nested)(depth + 1)
            else:
                self.known.append(self.rng.choice(simple)())

    def arithmetic(self):
        type, rng = self.any_type(), self.rng
        a, b = self.value(type), self.value(type)
        if type.is_float:
            name = rng.choice(["addf", "subf", "mulf", "divf", "maximumf", "minimumf"])
            result = self.op(f"arith.{name} {a}, {b} : {type}")
            if name in ("mulf", "divf"):  # Whole numbers are never subnormal.
                result = self.op(f"math.{rng.choice(['floor', 'ceil'])} {result} : {type}")
            return result, type
        name = rng.choice(
            "addi subi muli muli xori ori andi minsi maxui shli shrsi shrui"
            " divsi remsi divui remui floordivsi ceildivsi ctlz cttz ctpop absi".split()
        )
        if name in ("ctlz", "cttz", "ctpop", "absi"):
            upstream_has_it = type.element != "index" and len(type.shape) < 2
            return self.op(f"math.{name} {a} : {type}") if upstream_has_it else a, type
        if name.startswith("sh"):
            b = self.with_constant("andi", b, type.width - 1, type)
        elif "div" in name or "rem" in name:
            b = self.with_constant("addi", self.with_constant("andi", b, 31, type), 1, type)
        elif rng.random() < 0.3:
            b = self.constant(rng.randint(-128, 127), type)
        return self.op(f"arith.{name} {a}, {b} : {type}"), type

    def choice(self):
        type = self.any_type()
        operands = listed([self.condition(type.shape), self.value(type), self.value(type)])
        return self.op(f"arith.select {operands} : {type.of('i1')}, {type}"), type

    def rearrangement(self):
        type = Type(self.any_type().element, self.rng.choice(SHAPES[4:]))
        vector, scalar = self.value(type), self.value(Type(type.element))
        at = listed([*map(self.rng.randrange, type.shape[:-1]), self.below(type.shape[-1])])
        vector = self.op(f"vector.insert {scalar}, {vector}[{at}] : {type.element} into {type}")
        if len(type.shape) == 2:
            turned = Type(type.element, type.shape[::-1])
            vector = self.op(f"vector.transpose {vector}, [1, 0] : {type} to {turned}")
            return self.op(f"vector.shape_cast {vector} : {turned} to {type}"), type
        mask = listed(self.rng.randrange(2 * type.shape[0]) for _ in range(type.shape[0]))
        return self.op(
            f"vector.shuffle {vector}, {self.value(type)} [{mask}] : {type}, {type}"
        ), type

    def reduction(self):
        whole = Type(self.rng.choice(INTEGERS[:4]), (2, 3))
        rest = Type(whole.element, self.rng.choice([(), (2,), (3,)]))
        dims = {(): "0, 1", (2,): "1", (3,): "0"}[rest.shape]
        kind = self.rng.choice(["add", "mul", "xor", "minsi", "maxui"])
        operands = f"<{kind}>, {self.value(whole)}, {self.value(rest)}"
        return self.op(f"vector.multi_reduction {operands} [{dims}] : {whole} to {rest}"), rest

    def table_read(self):
        layout = "memref<3x2xi32, strided<[8, 2], offset: ?>>"
        corner = f"{self.below(4)}, {self.below(6)}"
        view = self.op(f"memref.subview %table[{corner}] [3, 2] [1, 2] : {TABLE} to {layout}")
        if self.rng.random() < 0.5:
            turned = "memref<2x3xi32, strided<[2, 8], offset: ?>>"
            view = self.op(f"memref.transpose {view} (i, j) -> (j, i) : {layout} to {turned}")
            layout = turned
        at = f"{view}[{self.below(2)}, {self.below(2)}]"
        type = Type("i32", self.rng.choice(SHAPES))
        if not type.shape:
            return self.op(f"memref.load {at} : {layout}"), type
        return self.op(f"vector.transfer_read {at}, {self.value(I32)} : {layout}, {type}"), type

    def row_access(self):
        type, at = Type("i32", self.rng.choice(SHAPES[:7])), self.below(ROW_LENGTH)
        value = self.value(type)
        if type.shape:
            mask = self.condition(type.shape)
            self.lines.append(f"vector.transfer_write {value}, %row[{at}], {mask} : {type}, {ROW}")
        else:
            self.lines.append(f"memref.store {value}, %row[{at}] : {ROW}")
            self.op(f"memref.atomic_rmw addi {value}, %total[] : (i32, memref<i32>) -> i32")
        return self.op(f"memref.load %row[{self.below(ROW_LENGTH)}] : {ROW}"), I32

    def private_buffer(self):
        type = Type(self.any_type().element)
        memref = f"memref<2x{type}>"
        buffer = self.op(f"memref.alloca() : {memref}")
        for at in (self.constant(0, INDEX), self.constant(1, INDEX), self.below(2)):
            self.lines.append(f"memref.store {self.value(type)}, {buffer}[{at}] : {memref}")
        return self.op(f"memref.load {buffer}[{self.below(2)}] : {memref}"), type

    def _scope(self, depth, type, arguments=()):
        """Some statements whose values end with them, but for the one that is returned."""
        outer = self.known
        self.known = [*outer, *arguments]
        self.statements(self.rng.randint(1, 2), depth)
        result = self.convert(*self.known[-1], type)
        self.known = outer
        return result

    def _region(self, opening, depth, type, arguments=()):
        self.lines.append(opening + " {")
        self.lines.append(f"scf.yield {self._scope(depth, type, arguments)} : {type} }}")

    def branch(self, depth):
        result, type = self.name(), self.any_type()
        self._region(f"{result} = scf.if {self.condition()} -> {type}", depth, type)
        self._region("else", depth, type)
        return [(result, type)]

    def switch(self, depth):
        result, type = self.name(), self.any_type()
        self.lines.append(f"{result} = scf.index_switch {self.below(4)} -> {type}")
        for label in (f"case {self.rng.randrange(2)}", "case 2", "default"):
            self._region(label, depth + 1, type)
        return [(result, type)]

    def counted_loop(self, depth):
        result, counter, carried, type = self.name(), self.name(), self.name(), self.any_type()
        step = self.constant(self.rng.randint(1, 2), INDEX)
        header = f"{result} = scf.for {counter} = {self.below(2)} to {self.below(5)} step {step}"
        header += f" iter_args({carried} = {self.value(type)}) -> {type}"
        self._region(header, depth, type, [(counter, INDEX), (carried, type)])
        return [(result, type)]

    def while_loop(self, depth):
        result, left, carried, type = self.name(), self.name(), self.name(), self.any_type()
        starts = f"{left} = {self.below(8)}, {carried} = {self.value(type)}"
        self.lines.append(
            f"{result}:2 = scf.while ({starts}) : (index, {type}) -> (index, {type}) {{"
        )
        goes_on = self.op(f"arith.cmpi ne, {left}, {self.constant(0, INDEX)} : index")
        self.lines.append(f"scf.condition({goes_on}) {left}, {carried} : index, {type} }} do {{")
        self.lines.append(f"^next({left}: index, {carried}: {type}):")
        following = self._scope(depth, type, [(left, INDEX), (carried, type)])
        half = self.with_constant("shrui", left, 1, INDEX)
        self.lines.append(f"scf.yield {half}, {following} : index, {type} }}")
        return [(f"{result}#1", type)]

    def blocks(self, depth):
        """A loop of branches with two ways out."""
        result, left, carried, last = (self.name() for _ in range(4))
        type = self.any_type()
        self.lines.append(f"{result} = scf.execute_region -> {type} {{")
        self.lines.append(f"cf.br ^head({self.below(4)}, {self.value(type)} : index, {type})")
        self.lines.append(f"^head({left}: index, {carried}: {type}):")
        is_over = self.op(f"arith.cmpi eq, {left}, {self.constant(0, INDEX)} : index")
        self.lines.append(f"cf.cond_br {is_over}, ^end({carried} : {type}), ^body\n^body:")
        following = self._scope(depth, type, [(left, INDEX), (carried, type)])
        again = f"^head({self.with_constant('subi', left, 1, INDEX)}, {following} : index, {type})"
        self.lines.append(f"cf.cond_br {self.condition()}, {again}, ^end({following} : {type})")
        self.lines.append(f"^end({last}: {type}):\nscf.yield {last} : {type} }}")
        return [(result, type)]

    def digest(self, values):
        """One i64 that depends on every bit of the values, except on which NaN or zero they are."""
        total = self.constant(17, I64)
        for value, type in values:
            flat = Type(type.element, (prod(type.shape),))
            kind = "shape_cast" if type.shape else "broadcast"
            value = self.op(f"vector.{kind} {value} : {type} to {flat}")
            if type.is_float:
                is_nan = self.op(f"arith.cmpf uno, {value}, {value} : {flat}")
                operands = listed(
                    [is_nan, self.constant(0.5, flat), self.with_constant("addf", value, 0, flat)]
                )
                value = self.op(f"arith.select {operands} : {flat.of('i1')}, {flat}")
                bits = flat.of(f"i{flat.width}")
                value, flat = self.op(f"arith.bitcast {value} : {flat} to {bits}"), bits
            for lane in range(flat.shape[0]):
                one = self.op(f"vector.extract {value}[{lane}] : {flat.element} from {flat}")
                one = self._cast(one, Type(flat.element), I64)
                total = self.op(
                    f"arith.addi {self.with_constant('muli', total, 1000003, I64)}, {one} : i64"
                )
        return total
