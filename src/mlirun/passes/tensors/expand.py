"""Tensor ops as the few that bufferisation knows: linalg ops, slices, reshapes and elements."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import chain

from mlirun.builders import emit, tensors
from mlirun.builders.blocks import copy_body
from mlirun.builders.buffers import for_each_rank
from mlirun.builders.emit import Size
from mlirun.dialects.scf.parallel import RANGE, end_forall
from mlirun.dialects.slices import Slice
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr, from_pattern
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.definition import REGISTRY
from mlirun.ir.rewrite import CAST, KEEP, Patterns, Replacement, Rewriter
from mlirun.syntax.directives import mixed, unmixed

PATTERNS = Patterns()

_LARGEST_STORED_SPLAT = 1 << 16


class TensorRewriter(Rewriter):
    takes_tensors = True


def _of_rank(type: Type, rank: int) -> Type:
    return t.TensorType((None,) * rank, t.element_of(type))


def _map_elements(
    b: Builder, op: Operation, compute: Callable[..., Sequence[Value]]
) -> list[Value]:
    def ranked(operands: list[Value], results: Sequence[Type]) -> list[Value]:
        extents = tensors.sizes(b, operands[-1])
        outs = [tensors.whole(tensors.empty_of(b, type, extents)) for type in results]
        ins = [tensors.whole(each) for each in operands]
        return tensors.generic(b, ins, outs, lambda *elements: compute(*elements[: len(ins)]))

    def cast_to(rank: int) -> list[Value]:
        operands = [tensors.cast(b, each, _of_rank(each.type, rank)) for each in op.operands]
        made = ranked(operands, [_of_rank(each.type, rank) for each in op.results])
        return [tensors.cast(b, x, y.type) for x, y in zip(made, op.results, strict=True)]

    if not isinstance(op.operands[-1].type, t.TensorType):
        return for_each_rank(b, b("tensor.rank", op.operands[-1]), cast_to)
    return ranked(op.operands, types_of(op.results))


def _elementwise(rw: Rewriter, op: Operation) -> Replacement:
    if not all(t.is_tensor(value.type) for value in op.operands):
        return KEEP  # It is on numbers, or a choice between two whole tensors.
    types = [t.element_of(result.type) for result in op.results]
    return _map_elements(rw, op, lambda *x: rw.op(op.name, *x, to=types, **op.props).results)


def elementwise_patterns() -> Patterns:
    """For the dialects that have been loaded, which a program's own have."""
    names = (name for name, each in REGISTRY.ops.items() if "elementwise" in each.traits)
    return Patterns(dict.fromkeys(names, _elementwise))


@PATTERNS("tensor.bitcast")
def _bitcast(rw: Rewriter, op: Operation) -> Value:
    source, element = op.operands[0], t.element_of(op.result.type)
    if (alike := t.shaped_like(source.type, element)) is not op.result.type:
        return tensors.cast(rw, rw(op.name, source, to=alike), op.result.type)

    def convert(value: Value) -> list[Value]:
        steps = (
            (CAST, t.signless(value.type)),
            ("arith.bitcast", t.signless(element)),
            (CAST, element),
        )
        for name, type in steps:
            value = value if value.type is type else rw(name, value, to=type)
        return [value]

    return _map_elements(rw, op, convert)[0]


def _fill_from_body(b: Builder, op: Operation, tensor: Value) -> Value:
    is_constant = all(inner.has("constant") for inner in op.body.ops()[:-1])
    if is_constant and not any(index.users for index in op.body.args):
        return tensors.fill(b, copy_body(b, op.body, op.body.args)[0], tensor)
    return tensors.tabulate(b, tensor, lambda at: copy_body(b, op.body, at)[0])


@PATTERNS("tensor.generate")
def _generate(rw: Rewriter, op: Operation) -> Value:
    return _fill_from_body(rw, op, rw("tensor.empty", op.operands, to=op.result.type))


@PATTERNS("tensor.splat")
def _splat(rw: Rewriter, op: Operation) -> Value:
    blank = rw("tensor.empty", op.group("dynamicSizes"), to=op.result.type)
    return tensors.fill(rw, op.operands[0], blank)


@PATTERNS("tensor.pad")
def _pad(rw: Rewriter, op: Operation) -> Value:
    source, (lows, highs) = op.operands[0], (mixed(op, x, f"static_{x}") for x in ("low", "high"))
    inner = tensors.sizes(rw, source)
    rows = zip(lows, inner, highs, strict=True)
    outer = [emit.add(rw, emit.add(rw, low, size), high) for low, size, high in rows]
    blank = tensors.empty_of(rw, op.result.type, outer)
    if all(isinstance(width, int) and width >= 0 for width in lows + highs):
        return tensors.insert_at(rw, source, _fill_from_body(rw, op, blank), lows)

    def element_at(indices: list[Value]) -> Value:  # A negative width cuts the source.
        at = [emit.arith(rw, "subi", *pair) for pair in zip(indices, lows, strict=True)]
        return inside_or(rw, source, at, inner, lambda: copy_body(rw, op.body, indices)[0])

    return tensors.tabulate(rw, blank, element_at)


def inside_or(
    b: Builder, tensor: Value, at: list[Value], extents: list[Size], other: Callable[[], Value]
) -> Value:
    """The element at some indices or, if the tensor has none there, another value."""
    tests = (emit.compare(b, "ult", *pair) for pair in zip(at, extents, strict=True))
    is_inside = emit.all_of(b, chain([emit.constant(b, 1, t.i1)], tests))
    return emit.if_(b, is_inside, lambda: [b("tensor.extract", tensor, at)], lambda: [other()])[0]


@PATTERNS("tensor.concat")
def _concat(rw: Rewriter, op: Operation) -> Value:
    dim, extents = op["dim"], tensors.sizes(rw, op.operands[0])
    starts: list[Size] = [0]
    for part in op.operands:
        starts.append(emit.add(rw, starts[-1], tensors.size(rw, part, dim)))
    for number, part in enumerate(op.operands[1:], 1):
        for other in (at for at in range(len(extents)) if at != dim):
            what = f"the same size in dimension {other} of operand {number} as in the first"
            expect_equal(rw, op, tensors.size(rw, part, other), extents[other], what)
    extents[dim] = starts[-1]
    whole = tensors.empty_of(rw, op.result.type, extents)
    for part, start in zip(op.operands, starts, strict=False):
        offsets = [start if at == dim else 0 for at in range(len(extents))]
        whole = tensors.insert_at(rw, part, whole, offsets)
    return whole


def expect_equal(b: Builder, op: Operation, first: Size, second: Size, what: str) -> None:
    if first != second:
        b.op("cf.assert", emit.compare(b, "eq", first, second), msg=f"'{op.name}' needs {what}")


def _place_in_whole(b: Builder, op: Operation, whole: Value, at: list[Value]) -> list[Value]:
    """Where the element of a gather's result, or of a scatter's source, lies in the other."""
    indices, dims = op.operand("indices"), op.props.get("gather_dims") or op["scatter_dims"]
    leading, rank = t.as_tensor(indices.type).rank - 1, t.as_tensor(whole.type).rank
    place = at[leading:]
    for number, dim in enumerate(dims):
        given = b("tensor.extract", indices, [*at[:leading], emit.constant(b, number)])
        index = emit.resize(b, given, t.index, signed=True)
        is_inside = emit.compare(b, "ult", index, tensors.size(b, whole, dim))
        b.op("cf.assert", is_inside, msg=f"'{op.name}' has an index outside dimension {dim}")
        place[dim : dim + (len(at) - leading == rank)] = [index]
    return place


@PATTERNS("tensor.gather")
def _gather(rw: Rewriter, op: Operation) -> Value:
    source, indices = op.operands
    extents = tensors.sizes(rw, indices)[:-1]
    keeps_rank = t.as_tensor(op.result.type).rank == len(extents) + t.as_tensor(source.type).rank
    for dim, extent in enumerate(tensors.sizes(rw, source)):
        extents += [1] * keeps_rank if dim in op["gather_dims"] else [extent]
    return tensors.tabulate(
        rw,
        tensors.empty_of(rw, op.result.type, extents),
        lambda at: rw("tensor.extract", source, _place_in_whole(rw, op, source, at)),
    )


@PATTERNS("tensor.scatter")
def _scatter(rw: Rewriter, op: Operation) -> Value:
    source, dest, _ = op.operands
    extents, one = tensors.sizes(rw, source), t.TensorType((), t.element_of(dest.type))
    body = Block([*[t.index] * len(extents), dest.type])
    *at, shared = body.args

    def single(place: list[Value]) -> Slice:
        return Slice(place, [1] * len(place), [1] * len(place))

    with rw.at(body):
        element = tensors.extract_slice(rw, source, single(at), one)
        groups, props = single(_place_in_whole(rw, op, dest, at)).spelt()
        end_forall(rw)
    with rw.at(body.terminator.body):
        rw.op("tensor.parallel_insert_slice", element, shared, *groups, **props)
    upper, static = unmixed(extents)
    bounds = dict(zip(RANGE.values(), ((0,) * len(at), static, (1,) * len(at)), strict=True))
    return rw("scf.forall", (), upper, (), [dest], to=dest.type, regions=[Region([body])], **bounds)


@PATTERNS("tensor.reshape")
def _flatten_unranked_source(rw: Rewriter, op: Operation) -> Replacement:
    source, shape = op.operands
    if isinstance(source.type, t.TensorType):
        return KEEP
    flat = _of_rank(source.type, 1)

    def flattened(rank: int) -> list[Value]:
        ranked = tensors.cast(rw, source, _of_rank(source.type, rank))
        if rank:
            groups = (tuple(range(rank)),)
            merged = rank > 1 and rw("tensor.collapse_shape", ranked, to=flat, reassociation=groups)
            return [merged or ranked]
        one = t.TensorType((1,), t.element_of(flat))
        props = {"reassociation": (), "static_output_shape": (1,)}
        return [tensors.cast(rw, rw("tensor.expand_shape", ranked, to=one, **props), flat)]

    [ranked] = for_each_rank(rw, rw("tensor.rank", source), flattened)
    return rw(op.name, ranked, shape, to=op.result.type)


def fill_splats(root: Operation) -> None:
    """Filling a buffer is cheaper than copying a splat into it, or than storing a large one."""
    for op in root.find("arith.constant"):
        dense = op["value"]
        is_splat = isinstance(dense, DenseAttr) and dense.is_splat and t.is_tensor(dense.type)
        element = t.element_of(op.result.type)
        if not is_splat or not t.is_signless_number(element):
            continue
        for user in list(op.result.users):
            updates = user.definition.updates
            is_updated = updates and any(
                user.operands[at] is op.result for at in updates.destinations(user)
            )
            is_large = dense.count > _LARGEST_STORED_SPLAT and user.block is op.block
            if (is_updated or is_large) and not (user.parent and user.parent.has("fixed_body")):
                b = Builder.before(user)
                value = b("arith.constant", value=from_pattern(dense.stored()[0], element))
                filled = tensors.fill(b, value, b("tensor.empty", to=dense.type))
                op.result.replace_uses(filled, {user}.__contains__)
