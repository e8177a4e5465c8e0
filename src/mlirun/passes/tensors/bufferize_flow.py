"""Patterns that bufferise loops, branches and calls. Their ops stay, with other types.

A tensor that a loop or function only updates stays in one buffer, which may be a view. Any other
enters and leaves in a plain buffer that no other tensor has.
"""

from __future__ import annotations

from collections.abc import Container, Sequence

from mlirun.analysis.calls import defined_callee, named_callee
from mlirun.analysis.effects import Use, declared_access
from mlirun.analysis.tensor_flow import COUNTED_LOOPS, is_branch
from mlirun.builders import buffers, tensors
from mlirun.dialects.bufferization import tensor_like
from mlirun.ir import types as t
from mlirun.ir.attributes import StringAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.effects import effects_of
from mlirun.ir.interfaces import exits
from mlirun.ir.rewrite import Patterns
from mlirun.passes.tensors import bufferize_ops
from mlirun.passes.tensors.bufferizer import Bufferizer
from mlirun.passes.tensors.storage import Placed
from mlirun.passes.tensors.temporaries import mark_temporaries

_PATTERNS = Patterns()
_READ_ONLY = (StringAttr("read"), StringAttr("none"))


def _tensor_places(values: Sequence[Value]) -> list[int]:
    return [at for at, value in enumerate(values) if t.is_tensor(value.type)]


def bufferize_block(bz: Bufferizer, block: Block) -> None:
    """The terminator is left to the pattern of the op around it."""
    for op in block.ops():
        if op.has("terminator") or op not in bz.places.reads.start:  # Or else it is new.
            continue
        bz.move_to(op)
        if not _tensor_places(op.operands + op.own_values()):
            _bufferize_regions(bz, op)
        elif op in bz.options.spared and not any(_tensor_places(x.operands) for x in op.walk()[1:]):
            leave_on_tensors(bz, op)
        elif op.name in bufferize_ops.PATTERNS:
            bufferize_ops.PATTERNS[op.name](bz, op)
            bz.replaced.append(op)
        elif op.name in _PATTERNS:
            _PATTERNS[op.name](bz, op)
        elif op.definition.updates:
            _update(bz, op)
        elif is_branch(op):
            _branch(bz, op)
        elif bz.options.allows_unknown and not op.regions:
            leave_on_tensors(bz, op)
        else:
            raise op.error("cannot take or give a tensor here, since it cannot be bufferised")


def _bufferize_regions(bz: Bufferizer, op: Operation) -> None:
    effects = effects_of(op) if op.regions else None
    if effects and (effects.runs_tasks or (effects.is_queued and op.results)):
        for inner in op.walk()[1:]:
            if any(x in bz.places for x in inner.operands):
                raise inner.error(f"cannot use a tensor from outside '{op.name}', which runs later")
    for block in (block for region in op.regions for block in region.blocks):
        if not op.has("isolated"):
            bufferize_block(bz, block)


def _retype(values: list[Value], at: int, type: Type) -> Value:
    """Put a new memref in the place of a result or argument."""
    old = values[at]
    values[at] = Value(type, old.op, old.block)
    return values[at]


def _begin(bz: Bufferizer, values: list[Value], places: Sequence[int]) -> None:
    """Make some results or arguments plain buffers of their own."""
    for at in places:
        tensor = values[at]
        bz.places[tensor] = bz.new(_retype(values, at, buffers.plain_type(tensor.type)))


def _enter(bz: Bufferizer, block: Block) -> None:
    assert block.first is not None
    bz.move_to(block.first)


def _replace_operands(op: Operation, new: dict[int, Value]) -> None:
    op.set_operands([new.get(at, value) for at, value in enumerate(op.operands)])


def _update(bz: Bufferizer, op: Operation) -> None:
    assert op.definition.updates is not None
    places = op.definition.updates.destinations(op) if op.results else ()
    with bz.updating(op, places) as targets:
        _bufferize_regions(bz, op)
    operands = list(map(bz.memref, op.operands))
    for at, result, target in zip(places, op.results, targets, strict=False):
        operands[at], bz.places[result] = target.memref, target
    op.set_operands(operands)
    op.results = op.results[len(targets) :]


def _joined(bz: Bufferizer, values: Sequence[Value]) -> tuple[Placed, Type]:
    """The storage of a tensor that is one of several, and the type that suits all their buffers."""
    first, *others = (bz.places[value] for value in values)
    storage = first.storage
    for other in others:
        storage = storage.merge(other.storage)
    is_alike = all(other.memref.type is first.memref.type for other in others)
    type = first.memref.type if is_alike else buffers.any_layout_type(values[0].type)
    return Placed(first.memref, storage), type


@_PATTERNS("arith.select")
def _select(bz: Bufferizer, op: Operation) -> None:
    placed, type = _joined(bz, op.operands[1:])
    sides = (bz.as_type(bz.memref(value), type) for value in op.operands[1:])
    bz.places[op.result] = placed._replace(memref=bz(op.name, op.operands[0], *sides))
    bz.replaced.append(op)


def _branch(bz: Bufferizer, op: Operation) -> None:
    _bufferize_regions(bz, op)
    ends, results, dropped = list(exits(op)), op.results.copy(), set()
    for at in _tensor_places(results):
        yielded = [end.operands[at] for end in ends]
        placed, type = _joined(bz, yielded)
        if {bz.memref(value) for value in yielded} == {placed.memref} and not op.defines(
            placed.memref
        ):
            dropped.add(at)
        else:
            for end, value in zip(ends, yielded, strict=True):
                bz.move_to(end)
                _replace_operands(end, {at: bz.as_type(bz.memref(value), type)})
            placed = placed._replace(memref=_retype(op.results, at, type))
        bz.places[results[at]] = placed
    op.results = _without(op.results, dropped)
    for end in ends:
        end.set_group("values", _without(end.operands, dropped))


def _without(values: Sequence[Value], places: Container[int]) -> list[Value]:
    return [value for at, value in enumerate(values) if at not in places]


def _leave(bz: Bufferizer, end: Operation, holder: Operation, places: Sequence[int]) -> None:
    bz.move_to(end)
    _replace_operands(end, {at: bz.given_up(end.operands[at], holder) for at in places})


@_PATTERNS(*COUNTED_LOOPS)
def _counted_loop(bz: Bufferizer, op: Operation) -> None:
    body, end, first = op.body, op.body.terminator, op.places("inits").start
    carried, results = _tensor_places(op.results), op.results.copy()
    updated = [at for at in carried if bz.origins.get(end.operands[at]) is body.args[1 + at]]
    passed = [at for at in carried if at not in updated]
    with bz.updating(op, [first + at for at in updated]) as targets:
        inits = {first + at: bz.handed_over(op, first + at) for at in passed}
        _enter(bz, body)
        for at, target in zip(updated, targets, strict=True):
            bz.places[body.args[1 + at]] = bz.new(target.memref, is_own=False)
        _begin(bz, body.args, [1 + at for at in passed])
        bufferize_block(bz, body)
        _leave(bz, end, op, passed)
        for at, target in zip(updated, targets, strict=True):
            bz.write_back(end.operands[at], target.memref)
    bz.move_to(op)
    _replace_operands(op, inits)
    _begin(bz, op.results, passed)
    for at, target in zip(updated, targets, strict=True):
        bz.places[results[at]] = target
    op.set_group("inits", _without(op.group("inits"), updated))
    end.set_group("values", _without(end.operands, updated))
    body.args[1:], op.results = _without(body.args[1:], updated), _without(op.results, updated)


@_PATTERNS("scf.while")
def _while(bz: Bufferizer, op: Operation) -> None:
    inits = {at: bz.handed_over(op, at) for at in _tensor_places(op.operands)}
    for region in op.regions:
        block = region.blocks[0]
        _enter(bz, block)
        _begin(bz, block.args, _tensor_places(block.args))
        bufferize_block(bz, block)
        _leave(bz, block.terminator, op, _tensor_places(block.terminator.operands))
    bz.move_to(op)
    _replace_operands(op, inits)
    _begin(bz, op.results, _tensor_places(op.results))


@_PATTERNS("scf.forall")
def _forall(bz: Bufferizer, op: Operation) -> None:
    body, insertions = op.body, op.body.terminator.body
    first, filled = len(body.args) - len(op.results), {x.operands[1] for x in insertions.ops()}
    with bz.updating(op, op.places("inits")) as targets:
        _enter(bz, body)
        for shared, target in zip(body.args[first:], targets, strict=True):
            bz.places[shared] = bz.new(target.memref, is_own=False, is_writable=shared in filled)
        bufferize_block(bz, body)
        bufferize_block(bz, insertions)
    for result, target in zip(op.results, targets, strict=True):
        bz.places[result] = target
    op.set_group("inits", ())
    body.args[first:], op.results = [], []


# Functions


@_PATTERNS("func.call", "func.call_indirect")
def _call(bz: Bufferizer, op: Operation) -> None:
    if not bz.options.converts_functions:
        leave_on_tensors(bz, op)
        return
    callee = named_callee(op, bz.shared.symbols)
    is_outside = callee is not None and not defined_callee(op, bz.shared.symbols)
    if is_outside and _tensor_places(op.results):
        raise op.error("cannot get a tensor from a function without a body; return a memref")
    updated = bz.shared.updated.get(callee, {}) if callee else {}
    written = _written_outside(bz, op) if is_outside else list(updated.values())
    with bz.updating(op, written) as targets:
        given = {at: bz.places[op.operands[at]] for at in _tensor_places(op.operands)}
        given |= zip(written, targets, strict=True)
    operands = {}
    for at, (memref, storage) in given.items():
        type = bz.options.parameter(op.operands[at].type)
        given[at] = Placed(bz.suited(memref, type), storage)
        operands[at] = tensors.cast(bz, given[at].memref, type)
    _replace_operands(op, operands)
    fresh = []
    for at in _tensor_places(op.results):
        tensor = op.results[at]
        memref = _retype(op.results, at, bz.options.result(tensor.type))
        bz.places[tensor] = given[updated[at]] if at in updated else bz.new(memref)
        fresh += [memref] * (at not in updated)
    mark_temporaries(op, fresh)


def _written_outside(bz: Bufferizer, call: Operation) -> list[int]:
    callee = named_callee(call, bz.shared.symbols)
    assert callee is not None
    if declared_access(call, bz.shared.symbols) is Use.READ:
        return []
    described = callee["arg_attrs"]
    return [
        at
        for at in _tensor_places(call.operands)
        if not described or described[at].get("bufferization.access") not in _READ_ONLY
    ]


def _lent(bz: Bufferizer, tensor: Value) -> Value:
    memref, storage = bz.places[tensor]
    storage.locks += 1
    return bz("bufferization.to_tensor", memref, to=tensor_like(t.as_any_memref(memref.type)))


def _take_over(bz: Bufferizer, values: list[Value]) -> None:
    """Read the buffers of some results or arguments that stay tensors."""
    for at in _tensor_places(values):
        tensor, type = values[at], bz.options.unknown(values[at].type)
        kept = _retype(values, at, tensor.type)
        memref = bz("bufferization.to_buffer", kept, to=type, read_only=True)
        bz.places[tensor] = bz.new(memref, is_own=False, is_writable=False)


def leave_on_tensors(bz: Bufferizer, op: Operation) -> None:
    _replace_operands(op, {at: _lent(bz, op.operands[at]) for at in _tensor_places(op.operands)})
    if op.next is not None:
        bz.move_to(op.next)
        _take_over(bz, op.results)


def bufferize_function(bz: Bufferizer, function: Operation) -> None:
    body, end, options = function.body, function.body.terminator, bz.options
    updated, parameters = bz.shared.updated.get(function, {}), body.args.copy()
    _enter(bz, body)
    if not options.converts_functions:
        _take_over(bz, body.args)
    for at in _tensor_places(parameters) if options.converts_functions else ():
        memref = _retype(body.args, at, options.parameter(parameters[at].type))
        bz.places[parameters[at]] = bz.new(memref, False, is_writable=at in updated.values())
    bufferize_block(bz, body)
    returned = end.operands.copy()
    _leave(bz, end, function, [at for at in _tensor_places(returned) if at not in updated])
    for at, parameter in updated.items():
        bz.write_back(returned[at], body.args[parameter])
        _replace_operands(end, {at: body.args[parameter]})
    for at in _tensor_places(returned):
        memref, type = end.operands[at], returned[at].type
        if options.converts_functions:
            _replace_operands(end, {at: bz.as_type(memref, options.result(type))})
        else:
            _replace_operands(
                end, {at: bz("bufferization.to_tensor", memref, to=type, restrict=True)}
            )
