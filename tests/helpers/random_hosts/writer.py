"""Writing a program line by line, together with the NumPy steps that say what it must do."""

from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

LENGTH = 32  # Of every allocation, so that any memref can be widened to it.
ANY_LAYOUT = ", strided<[?], offset: ?>"


class Buffer(NamedTuple):
    """What the writer knows of a memref value."""

    name: str
    size: int
    layout: str
    roots: frozenset  # The allocations that it may show.
    level: int = 0  # It must not leave a region that is nested this deep.
    is_writable: bool = True

    @property
    def type(self):
        return f"memref<{self.size}xi32{self.layout}>"

    def merged(self, other):
        """A value that may be either."""
        return self._replace(
            roots=self.roots | other.roots,
            level=max(self.level, other.level),
            is_writable=self.is_writable and other.is_writable,
        )


class Window(NamedTuple):
    """What a memref value is while the model runs."""

    allocation: object
    offset: int = 0
    size: int = LENGTH
    stride: int = 1

    @property
    def array(self):
        return self.allocation[self.offset :: self.stride][: self.size]

    def part(self, offset, size, stride=1):
        start = self.offset + offset * self.stride
        return Window(self.allocation, start, size, self.stride * stride)


@dataclass
class Region:
    buffers: list
    lines: list = field(default_factory=list)
    steps: list = field(default_factory=list)

    def __str__(self):
        return "\n".join(self.lines)

    def run(self, values):
        for step in self.steps:
            step(values)


class Writer:
    """Every function has `%one`, an index that is 1 where the compiler cannot see it."""

    def __init__(self, rng, ops):
        self.rng, self.ops = rng, ops
        self.region, self.level, self.in_kernel = Region([]), 0, False
        self.members, self.globals = [], {}
        self._numbers = count()

    def name(self, sigil="%"):
        return f"{sigil}v{next(self._numbers)}"

    def emit(self, text):
        self.region.lines.append(text)

    def value(self, text):
        name = self.name()
        self.emit(f"{name} = {text}")
        return name

    def then(self, step):
        self.region.steps.append(step)

    def constant(self, number, type="index"):
        return self.value(f"arith.constant {number} : {type}")

    def number(self, number):
        """An index, which half the time is no constant."""
        name = self.constant(number)
        return name if self.chance() else self.value(f"arith.muli {name}, %one : index")

    def truth(self, holds):
        return self.value(f"arith.cmpi eq, {self.number(int(holds))}, {self.constant(1)} : index")

    def chance(self, of=0.5):
        return self.rng.random() < of

    def pick(self, table, usual=None):
        """An entry whose op this program may use here."""
        entries = [table[op] for op in self.ops if op in table]
        entries = [x for x in entries if not (self.in_kernel and getattr(x, "on_host", False))]
        return self.rng.choice(entries + ([usual] if usual else []))

    def derive(self, source, text, window=lambda same: same, **changes):
        """The result of an op that shows some of the memory of `source`."""
        result = source._replace(name=self.value(text), **changes)
        self.then(lambda values: values.update({result.name: window(values[source.name])}))
        return result

    def get_global(self, name):
        text = f"memref.get_global {name} : memref<{LENGTH}xi32>"
        buffer = Buffer(self.value(text), LENGTH, "", frozenset([name]))
        self.then(lambda values: values.update({buffer.name: values[name]}))
        return buffer

    def loosen(self, buffer):
        if buffer.layout == ANY_LAYOUT:
            return buffer
        loose = buffer._replace(layout=ANY_LAYOUT).type
        text = f"memref.cast {buffer.name} : {buffer.type} to {loose}"
        return self.derive(buffer, text, layout=ANY_LAYOUT)

    def narrow(self, buffer, size):
        """Some elements of it, at a random place and stride."""
        stride = self.rng.choice([1, buffer.size // size])
        offset = self.rng.randint(0, buffer.size - 1 - (size - 1) * stride)
        buffer = self.loosen(buffer)
        text = f"memref.subview {buffer.name}[{self.number(offset)}] [{size}] [{stride}]"
        text += f" : {buffer.type} to {buffer._replace(size=size).type}"
        return self.derive(buffer, text, lambda x: x.part(offset, size, stride), size=size)

    def alike(self, *buffers):
        """Parts of them that have one type."""
        if len({buffer.type for buffer in buffers}) == 1:
            return buffers
        size = min(buffer.size for buffer in buffers)
        return [self.loosen(x) if x.size == size else self.narrow(x, size) for x in buffers]

    def whole(self, buffer):
        """Its allocation, with no layout."""
        if not buffer.layout:
            return buffer
        text = f"memref.reinterpret_cast {buffer.name} to offset: [0], sizes: [{LENGTH}],"
        text += f" strides: [1] : {buffer.type} to memref<{LENGTH}xi32>"
        return self.derive(buffer, text, lambda x: Window(x.allocation), size=LENGTH, layout="")

    @contextmanager
    def nested(self, buffers=None, kernel=False):
        """A region that sees these buffers, or else all that are visible here."""
        outer = self.region, self.level, self.in_kernel
        self.region = Region(list(self.region.buffers if buffers is None else buffers))
        self.level += 1
        self.in_kernel |= kernel
        yield self.region
        self.region, self.level, self.in_kernel = outer


class Recipes(dict):
    """Functions that write an op, by its name."""

    def __call__(self, *ops, on_host=False):
        def add(function):
            function.on_host = on_host
            self.update(dict.fromkeys(ops, function))
            return function

        return add
