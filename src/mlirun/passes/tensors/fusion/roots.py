"""The ops whose results are stored, each with all that has been inlined into it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterable

from mlirun.dialects.linalg.model import NESTS, shape_of
from mlirun.ir import types as t
from mlirun.ir.affine import Dim
from mlirun.ir.core import Operation, Value, tensors
from mlirun.ir.effects import is_wholly_passive
from mlirun.passes.tensors.fusion.computations import Computation, captured_by, used_by
from mlirun.passes.tensors.fusion.loops import SplitLoops, part_of
from mlirun.passes.tensors.fusion.stretches import Stretch
from mlirun.passes.tensors.fusion.terms import Read, Term, Tracer

_ROW_BYTES = 16  # What a row must be a multiple of, for tensor cores to load it.


class Root:
    def __init__(
        self, computation: Computation, needed: Collection[Value], inlined: Collection[Operation]
    ) -> None:
        self.computation, self.op = computation, computation.op
        self.live = _live_values(computation, needed)
        yielded = self.op.body.terminator.operands
        self.outputs = [
            at
            for at, result in zip(computation.outputs, self.op.results, strict=True)
            if result in needed or self.op.body.args[at] in self.live
        ] or [computation.inputs]
        self.live |= _behind(self.op, (yielded[at - computation.inputs] for at in self.outputs))
        # For each output, a tensor in whose buffer the program expects it.
        self.homes = {at: _home(self.op.operands[at], inlined) for at in self.outputs}
        is_free = not any(self.homes.values())
        self.loops = SplitLoops(computation.shape, is_free and computation.is_exact)
        self.innermost: int | None = None  # A loop that the outputs should run along.
        self.arguments: dict[int, Term] = {}
        self.reads: list[Read] = []
        self.passed: list[Operation] = []

    def trace(self, stretch: Stretch, inlined: Collection[Operation]) -> None:
        computation, tracer = self.computation, Tracer(self.loops, inlined, stretch.computations)
        counters = tuple(map(self.loops.counter, range(len(computation.shape))))
        for at in computation.read:
            if self.op.body.args[at] in self.live or at in self.outputs:
                self.arguments[at] = tracer.operand(computation, at, counters)
        self.reads, self.passed = tracer.reads, list(tracer.passed)

    def result(self, at: int) -> Value:
        return self.op.results[at - self.computation.inputs]

    def loop_of(self, result: Value, dim: int) -> int | None:
        at = self.computation.inputs + self.op.results.index(result)
        expr = self.computation.maps[at].results[dim]
        return expr.position if isinstance(expr, Dim) else None

    @property
    def whole_tensors(self) -> list[Value]:
        """Those that it takes as they are."""
        return [*filter(None, self.homes.values()), *captured_by(self.op)]

    def is_in_step(self, read: Read) -> bool:
        """Whether it comes to each element of the tensor, and only once."""
        found = read.covering(self.loops)
        every = {part for parts in self.loops.parts for part in parts if part.size != 1}
        return found is not None and {part for parts in found for part in parts} == every


def _behind(op: Operation, values: Iterable[Value]) -> set[Value]:
    """All that some values of the op's body need, through all steps of a reduction."""
    results = len(op.results)
    steps = dict(zip(op.body.args[-results:], op.body.terminator.operands, strict=True))
    found, pending = set[Value](), list(values)
    while pending:
        if (value := pending.pop()) not in found and value.home is op.body:
            found.add(value)
            inner = value.op.walk() if value.op else ()
            pending += [x for each in inner for x in each.operands]
            pending += [steps[value]] if value in steps else []
    return found


def _live_values(computation: Computation, needed: Collection[Value]) -> set[Value]:
    op = computation.op
    *inner, exit = op.body.ops()
    pairs = zip(op.results, exit.operands, strict=True)
    acting = (each for top in inner if not is_wholly_passive(top) for each in top.walk())
    wanted = [
        *(x for result, x in pairs if result in needed),
        *(x for y in acting for x in y.operands),
    ]
    return _behind(op, wanted)


def _home(dest: Value, inlined: Collection[Operation]) -> Value | None:
    """None if its chain of updates begins with nothing that the program could look at again."""
    nearest = None
    while (op := dest.op) and op.name in NESTS:
        nearest = nearest or (None if op in inlined else dest)
        dest = op.operands[len(op.operands) - len(op.results) + op.results.index(dest)]
    return None if dest.made_by("tensor.empty", "arith.constant") else nearest or dest


class Roots:
    """What becomes of a stretch. The last op is seen first, so each knows how it will be read."""

    def __init__(
        self, stretch: Stretch, inlined: Collection[Operation], has_tensor_cores: bool
    ) -> None:
        self.stretch, self._inlined, self._has_tensor_cores = stretch, inlined, has_tensor_cores
        self.roots: dict[Operation, Root] = {}
        self.kept: set[Operation] = set()  # The other ops that stay.
        self.whole = set(stretch.leaving)  # The tensors that are needed in their own shape.
        self.readers: dict[Value, list[tuple[Root, Read]]] = defaultdict(list)
        self._needed = set(self.whole)
        for op in reversed(stretch.ops):
            self._see(op)

    def _see(self, op: Operation) -> None:
        is_needed = not self._needed.isdisjoint(op.results) or not is_wholly_passive(op)
        computation = self.stretch.computations.get(op)
        if computation and is_needed:
            whole = self._add(Root(computation, self._needed, self._inlined))
        elif is_needed or len(tensors(op.results)) < max(len(op.results), 1):
            self.kept.add(op)
            whole = used_by(op)
        else:
            return
        self.whole.update(whole)
        self._needed.update(whole)

    def _add(self, root: Root) -> list[Value]:
        self.roots[root.op] = root
        for result in root.op.results:
            for reader, read in self.readers[result]:
                self._follow(root, reader, read)
        root.trace(self.stretch, self._inlined)
        for read in root.reads:
            self.readers[read.tensor].append((root, read))
            self._needed.add(read.tensor)
        return root.whole_tensors

    def _follow(self, root: Root, reader: Root, read: Read) -> None:
        """Give the root loops like its reader's, so that the two can share a kernel."""
        covered = read.covering(reader.loops)
        if covered and reader.computation.is_exact and not reader.computation.is_product:
            for dim, parts in enumerate(covered):
                loop, stride = root.loop_of(read.tensor, dim), 1
                for part in parts[:-1] if loop is not None else ():
                    stride *= part.size or 0
                    root.loops.split(loop or 0, stride)
        is_free = root.loops.may_split and self.whole.isdisjoint(root.op.results)
        if is_free and (last := self._preferred_last(reader, read)) is not None:
            root.innermost = root.loop_of(read.tensor, last)

    def _preferred_last(self, reader: Root, read: Read) -> int | None:
        """A convolution on tensor cores wants its channels last, and so does all that feeds it."""
        computation, element = reader.computation, t.element_of(read.tensor.type)
        if not self._has_tensor_cores or len(read.indices) < 3:
            return None
        wanted = {reader.innermost}
        is_convolution = computation.has_windows and computation.is_product
        if is_convolution and t.is_number(element) and t.byte_size(element) <= 2:
            wanted = set(computation.reduced) if _has_channels(reader) else wanted
        elif is_convolution:
            return None
        for dim, (index, size) in enumerate(zip(read.indices, shape_of(read.tensor), strict=True)):
            is_whole_rows = size and not size * 2 % _ROW_BYTES
            if index.atom and part_of(index.atom).loop in wanted and is_whole_rows:
                return dim
        return None


def _has_channels(convolution: Root) -> bool:
    """Whether a loop is summed over without being a window's. A depthwise one has none."""
    computation = convolution.computation
    return any(
        isinstance(expr, Dim) and expr.position in computation.reduced
        for expr in computation.maps[0].results
    )
