"""Writing a root as one linalg.generic."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from functools import reduce

from mlirun.builders import emit, tensors
from mlirun.builders.emit import Size
from mlirun.dialects.linalg.descriptions import described, words_for
from mlirun.dialects.linalg.model import shape_of
from mlirun.dialects.linalg.watched import mark_fused
from mlirun.dialects.mlirun import IS_INSIDE, LOAD_INSIDE, OPS
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.affine import AffineMap, Dim, Expr, combine
from mlirun.ir.base import Attribute, Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.effects import is_wholly_passive
from mlirun.ir.indexing import Index
from mlirun.passes.tensors.fusion.extents import Extents
from mlirun.passes.tensors.fusion.layouts import Element, Stored
from mlirun.passes.tensors.fusion.loops import Part, part_of
from mlirun.passes.tensors.fusion.roots import Root
from mlirun.passes.tensors.fusion.terms import Computed, Guarded, Guards, Indices, Read, Term
from mlirun.passes.tensors.fusion.views import is_fill


class Writer:
    def __init__(
        self, b: Builder, root: Root, stored: Mapping[Value, Stored], extents: Extents
    ) -> None:
        self.b, self.root, self.loops, self._extents = b, root, root.loops, extents
        self._stored = stored
        for read in root.reads:  # All loops must have their last parts before any is written.
            if read.tensor in stored and read.covering(self.loops):
                stored[read.tensor].element(read.indices, self.loops, splits=True)

    def element(self, read: Read) -> Element:
        if read.tensor in self._stored:
            return self._stored[read.tensor].element(read.indices, self.loops, splits=False)
        return Element(read.tensor, read.indices)

    def size(self, part: Part) -> Size:
        if part.size is not None:
            return part.size
        whole = emit.constant(self.b, self._extents.of(*self.root.computation.sources[part.loop]))
        return whole if part.stride == 1 else emit.arith(self.b, "divui", whole, part.stride)

    def _dimensions(self, at: int) -> dict[int, list[Part | None]]:
        """For each of an output's own, in their new order, its parts. None is a constant index."""
        result, innermost = self.root.result(at), self.root.innermost
        loops = {dim: self.root.loop_of(result, dim) for dim in range(len(shape_of(result)))}
        order = sorted(loops, key=lambda dim: innermost is not None and loops[dim] == innermost)
        return {x: [None] if (y := loops[x]) is None else [*self.loops.parts[y]] for x in order}

    def _destination(self, at: int, parts: list[Part | None]) -> Value:
        root, term = self.root, self.root.arguments.get(at)
        element, home = t.element_of(root.result(at).type), root.homes[at]
        if not root.computation.reduced:
            term = None
        elif isinstance(term, Read) and term.tensor is root.op.operands[at]:
            tensor, indices = self.element(term)
            own = [part.counter if part else Index() for part in parts]
            if list(map(self.loops.current, indices)) == own:
                return tensor
        if home is None:
            sizes = [self.size(part) if part else 1 for part in parts]
            home = tensors.empty(self.b, sizes, element)
        if term is None:
            return home
        if isinstance(term, Value | Attribute):
            value = term if isinstance(term, Value) else self.b("arith.constant", value=term)
            return tensors.fill(self.b, value, home)
        start = _Generic(self, list(filter(None, parts)))
        return start.finish([(home, parts)], [start.value(term)], []).result

    def write(self) -> dict[Value, Stored]:
        root, op, computation = self.root, self.root.op, self.root.computation
        dimensions = {at: self._dimensions(at) for at in root.outputs}
        walks = [[x for parts in each.values() for x in parts] for each in dimensions.values()]
        outputs = [(self._destination(at, x), x) for at, x in zip(dimensions, walks, strict=True)]
        every = (part for parts in self.loops.parts for part in parts)
        generic = _Generic(self, [x for x in every if x.size != 1 or any(x in y for y in walks)])
        carried = {
            op.body.args[at]: generic.body.add_argument(op.body.args[at].type)
            for at in root.outputs
        }
        arguments = {op.body.args[at]: term for at, term in root.arguments.items()}
        arguments.update(carried if computation.reduced else {})
        counters = tuple(map(self.loops.counter, range(len(computation.shape))))
        ops = [
            each
            for each in op.body.ops()[:-1]
            if not root.live.isdisjoint(each.results) or not is_wholly_passive(each)
        ]
        copies = generic.run(ops, counters, arguments)
        yielded = (op.body.terminator.operands[at - computation.inputs] for at in root.outputs)
        fused = generic.finish(outputs, [copies.get(x, x) for x in yielded], list(carried.values()))
        fused.attrs[OPS] = described(x for each in (*root.passed, op) for x in _words(each))
        layouts = {
            at - computation.inputs: tuple((dim, len(parts)) for dim, parts in each.items())
            for at, each in dimensions.items()
        }
        mark_fused(fused, [*root.passed, op], layouts)
        return {
            root.result(at): Stored(
                result, {dim: [x.stride if x else 1 for x in parts] for dim, parts in each.items()}
            )
            for (at, each), result in zip(dimensions.items(), fused.results, strict=True)
        }


def _words(op: Operation) -> list[str]:
    if op.name == "tensor.insert_slice":
        background = op.operands[1].op
        return ["pad" if background and is_fill(background) else "concat"]
    return [] if is_fill(op) else words_for(op)


class _Generic:
    """An op that is being built. Its inputs are added as its body needs them."""

    def __init__(self, writer: Writer, parts: list[Part]) -> None:
        self.writer, self.parts, self.body = writer, parts, Block()
        self.b = Builder(writer.b.loc, self.body)
        self._inputs: list[tuple[Value, AffineMap]] = []
        self._known: dict[Hashable, Value] = {}

    def _expr(self, index: Index) -> Expr:
        index = self.writer.loops.current(index)
        factors = sorted((self.parts.index(part_of(x)), by) for x, by in index.terms.items())
        terms = [Dim(at) if by == 1 else combine("*", Dim(at), by) for at, by in factors]
        terms += [index.constant] if index.constant or not terms else []
        return reduce(lambda x, y: combine("+", x, y), terms)

    def _map(self, exprs: Sequence[Expr]) -> AffineMap:
        return AffineMap(len(self.parts), 0, tuple(exprs))

    def _guards(self, guards: Guards) -> dict[str, object]:
        exprs = [self._expr(index) for index, _ in guards]
        return {"guards": self._map(exprs), "limits": tuple(limit for _, limit in guards)}

    def value(self, term: Term) -> Value:
        if isinstance(term, Value):
            return term
        if term not in self._known:
            self._known[term] = self._new(term)
        return self._known[term]

    def _new(self, term: Read | Computed | Guarded | Attribute) -> Value:
        if isinstance(term, Read):
            return self._read(term)
        if isinstance(term, Guarded):
            sides = self.value(term.inside), self.value(term.outside)
            return emit.select(self.b, self.b(IS_INSIDE, **self._guards(term.guards)), *sides)
        if isinstance(term, Computed):
            *ops, exit = term.computation.op.body.ops()
            copies = self.run(ops, term.counters, term.arguments)
            return copies.get(exit.operands[0], exit.operands[0])
        return self.b("arith.constant", value=term)

    def run(
        self, ops: list[Operation], counters: Indices, arguments: Mapping[Value, Term]
    ) -> dict[Value, Value]:
        copies = {argument: self.value(term) for argument, term in arguments.items()}
        for op in ops:
            for counter in self.b.copy(op, copies).find("linalg.index"):
                b = Builder.before(counter)
                own = [b("linalg.index", dim=at) for at in range(len(self.parts))]
                value = emit.evaluate(b, self._expr(counters[counter["dim"]]), own, ())
                copies.update((x, value) for x in op.results if copies[x] is counter.result)
                counter.replace_with([value])
        return copies

    def _read(self, read: Read) -> Value:
        tensor, indices = self.writer.element(read)
        map, type = self._map([self._expr(x) for x in indices]), t.element_of(tensor.type)
        if read.guards:
            return self.b(LOAD_INSIDE, tensor, to=type, map=map, **self._guards(read.guards))
        if (tensor, map) not in self._known:
            self._known[tensor, map] = self._add_input(self._fitted(tensor, map), map, type)
        return self._known[tensor, map]

    def _add_input(self, tensor: Value, map: AffineMap, element: Type) -> Value:
        self._inputs.append((tensor, map))
        return self.body.add_argument(element, len(self._inputs) - 1)

    def _fitted(self, tensor: Value, map: AffineMap) -> Value:
        """A dimension that one loop indexes must be just as long, so it may have to be cut."""
        b, shape = self.writer.b, shape_of(tensor)
        is_exact = self.writer.root.computation.is_exact
        dims = ((at, x) for at, x in enumerate(map.results) if isinstance(x, Dim))
        parts = {at: self.parts[x.position] for at, x in dims}
        cut = {at: x for at, x in parts.items() if x.size != shape[at] or not (is_exact or x.size)}
        if not cut:
            return tensor
        sizes = [
            self.writer.size(cut[dim]) if dim in cut else tensors.size(b, tensor, dim)
            for dim in range(len(shape))
        ]
        type = t.TensorType(tensors.shape_of(sizes), t.element_of(tensor.type))
        return tensors.extract_slice(
            b, tensor, Slice([0] * len(shape), sizes, [1] * len(shape)), type
        )

    def finish(
        self,
        outputs: list[tuple[Value, list[Part | None]]],
        yielded: list[Value],
        carried: list[Value],
    ) -> Operation:
        """`carried` has the body's arguments for the outputs, if it has them already."""
        b, computation = self.writer.b, self.writer.root.computation
        self.b.op("linalg.yield", yielded)
        for value in () if carried else yielded:
            self.body.add_argument(value.type)
        own = [self._map([Dim(self.parts.index(x)) if x else 0 for x in y]) for _, y in outputs]
        spanned = {x for map in (*own, *(map for _, map in self._inputs)) for x in map.results}
        if missing := [at for at in range(len(self.parts)) if Dim(at) not in spanned]:
            shape = tensors.empty(b, [self.writer.size(self.parts[at]) for at in missing], t.i8)
            self._add_input(shape, self._map(list(map(Dim, missing))), t.i8)
        kinds = (computation.is_parallel[x.loop] or not carried for x in self.parts)
        dests = [dest for dest, _ in outputs]
        return b.op(
            "linalg.generic",
            [tensor for tensor, _ in self._inputs],
            dests,
            to=types_of(dests),
            regions=[Region([self.body])],
            indexing_maps=(*(map for _, map in self._inputs), *own),
            iterator_types=tuple("parallel" if each else "reduction" for each in kinds),
        )
