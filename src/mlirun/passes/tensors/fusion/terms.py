"""Following an element of a tensor back through the inlined ops, to those that are stored."""

from __future__ import annotations

from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

from mlirun.dialects.linalg.model import shape_of
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, from_pattern, number
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import constant_of
from mlirun.ir.indexing import Index
from mlirun.passes.tensors.fusion import views
from mlirun.passes.tensors.fusion.computations import Computation
from mlirun.passes.tensors.fusion.loops import Part, SplitLoops, covering

Indices: TypeAlias = tuple[Index, ...]
Guards: TypeAlias = tuple[tuple[Index, int], ...]  # Each must lie from 0 up to its limit.


@dataclass(frozen=True, eq=False)
class Read:
    """An element of a stored tensor. Outside its guards it is 0."""

    tensor: Value
    indices: Indices
    guards: Guards

    def covering(self, loops: SplitLoops) -> list[list[Part]] | None:
        """The parts of loops for each dimension, if it comes to every element."""
        pairs = zip(self.indices, shape_of(self.tensor), strict=True)
        found = [x for at, size in pairs if (x := covering(loops.current(at), size)) is not None]
        return found if len(found) == len(self.indices) and not self.guards else None


@dataclass(frozen=True, eq=False)
class Computed:
    computation: Computation
    counters: Indices
    arguments: Mapping[Value, Term]


@dataclass(frozen=True, eq=False)
class Guarded:
    guards: Guards
    inside: Term
    outside: Term


Term: TypeAlias = Read | Computed | Guarded | Value | Attribute


class Tracer:
    """It serves one stored op."""

    def __init__(
        self,
        loops: SplitLoops,
        inlined: Collection[Operation],
        computations: Mapping[Operation, Computation],
    ) -> None:
        self.loops, self._inlined, self._computations = loops, inlined, computations
        self.reads: list[Read] = []
        self.passed: dict[Operation, None] = {}
        self._known: dict[Hashable, Term] = {}

    def operand(self, owner: Computation, at: int, counters: Indices, guards: Guards = ()) -> Term:
        value = owner.op.operands[at]
        if not t.is_tensor(value.type):
            return value
        return self._element(value, tuple(line.at(counters) for line in owner.lines[at]), guards)

    def _element(self, tensor: Value, at: Indices, guards: Guards) -> Term:
        pairs = zip(at, shape_of(tensor), strict=True)
        at = tuple(Index() if size == 1 else self.loops.current(x) for x, size in pairs)
        if (tensor, at, guards) not in self._known:
            term = self._follow(tensor, at, guards)
            if term is None:
                self.reads.append(term := Read(tensor, at, guards))
            self._known[tensor, at, guards] = term
        return self._known[tensor, at, guards]

    def _follow(self, tensor: Value, at: Indices, guards: Guards) -> Term | None:
        op, dense, element = tensor.op, constant_of(tensor), t.element_of(tensor.type)
        if isinstance(dense, DenseAttr) and dense.is_splat and t.is_signless_number(element):
            return from_pattern(dense.stored()[0], element)
        if op is None or op not in self._inlined:
            return None
        if op in self._computations:
            return self._computed(self._computations[op], at, guards)
        if op.name == "tensor.insert_slice":
            return self._inserted(op, at, guards)
        source = self._in_source(op, at)
        return None if source is None else self._element(op.operands[0], tuple(source), guards)

    def _computed(self, computation: Computation, at: Indices, guards: Guards) -> Term:
        op, found = computation.op, [Index()] * len(computation.shape)
        for line, index in zip(computation.lines[computation.inputs], at, strict=True):
            for loop, _ in line.factors:
                found[loop] = index
        counters = tuple(found)
        arguments = {
            op.body.args[x]: self.operand(computation, x, counters, guards)
            for x in computation.read
        }
        self.passed[op] = None
        if op.body.first is op.body.last:
            [yielded] = op.body.terminator.operands
            return arguments.get(yielded, yielded)
        return Computed(computation, counters, arguments)

    def _in_source(self, view: Operation, at: Indices) -> Sequence[Index] | None:
        if view.name == "tensor.cast":
            return at
        if view.name == "tensor.extract_slice":
            own = dict(zip(views.kept_dimensions(view, view.result), at, strict=True))
            pairs = enumerate(zip(view["static_offsets"], view["static_strides"], strict=True))
            return [own.get(dim, Index()) * step + start for dim, (start, step) in pairs]
        fine = shape_of(views.finer_side(view))
        groups = [views.group_strides(fine, group) for group in view["reassociation"]]
        if view.name == "tensor.expand_shape":
            return [sum((at[x] * step for x, step in each.items()), Index()) for each in groups]
        source = [Index()] * len(fine)
        for index, strides in zip(at, groups, strict=True):
            for dim, stride in strides.items():
                if (both := self.loops.divided(index, stride)) is None:
                    return None
                source[dim], index = both
        return source

    def _inserted(self, op: Operation, at: Indices, guards: Guards) -> Term:
        source, dest = op.operands[:2]
        inner = [index - start for index, start in zip(at, op["static_offsets"], strict=True)]
        rows = zip(inner, op["static_sizes"], shape_of(dest), strict=True)
        limited = [(index, size) for index, size, whole in rows if size and size != whole]
        if any(index.high < 0 or index.low >= size for index, size in limited):
            return self._element(dest, at, guards)
        own = tuple((x, size) for x, size in limited if x.low < 0 or x.high >= size)
        place = tuple(inner[dim] for dim in views.kept_dimensions(op, source))
        inside = self._element(source, place, guards + own)
        self.passed[op] = None
        if not own or dest.made_by("tensor.empty"):
            return inside
        outside = self._element(dest, at, guards)
        known = constant_of(outside) if isinstance(outside, Value) else outside
        is_zero = known == number(0, t.element_of(dest.type))
        return inside if is_zero and isinstance(inside, Read) else Guarded(own, inside, outside)
