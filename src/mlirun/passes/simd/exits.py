"""Replacing `mlirun.exit_thread` with branches around all that the thread would have done."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.passes.simd import Unfit

_EXIT = "mlirun.exit_thread"


def remove_exits(kernel: Operation) -> None:
    leaving = {op for exit in kernel.find(_EXIT) for op in (exit, *exit.ancestors())}
    if leaving:
        _has_left(kernel.body, leaving)


def _has_left(block: Block, leaving: set[Operation]) -> Value:
    """Rewrite a block, and give whether the thread has ended in it."""
    op = next((each for each in block.ops() if each in leaving), None)
    if op is None:
        return emit.constant(Builder.before(block.terminator), 0, t.i1)
    following = op.next
    assert following is not None
    return _skip_if(_leaves(op, leaving), following, leaving)


def _skip_if(has_left: Value, first: Operation, leaving: set[Operation]) -> Value:
    """Guard the rest of a block, and give whether the thread has ended by its end."""
    block, skipped = first.block, Block()
    assert block is not None
    end = block.terminator
    if first is end:
        return has_left
    rest = block.split_before(first)
    block.insert(end)
    made = [value for value in dict.fromkeys(end.operands) if value.home is rest]
    Builder(end.loc, rest).op("scf.yield", made)
    b = Builder(end.loc, skipped)
    b.op("scf.yield", [*(b("ub.poison", to=x.type) for x in made), emit.constant(b, 1, t.i1)])
    regions, types = [Region([skipped]), Region([rest])], [*types_of(made), t.i1]
    *results, flag = Builder.before(end).op("scf.if", has_left, to=types, regions=regions).results
    renamed = dict(zip(made, results, strict=True))
    end.remap_operands(renamed)
    _append(rest.terminator, _has_left(rest, leaving))  # Last, since it may replace those made.
    return flag


def _append(op: Operation, value: Value, group: str = "values") -> None:
    op.set_group(group, [*op.group(group), value])


def _leaves(op: Operation, leaving: set[Operation]) -> Value:
    if op.name == _EXIT:
        flag = emit.constant(Builder.before(op), 1, t.i1)
        op.erase()
        return flag
    if op.name == "scf.for":
        op = _as_while(op)
    if op.name == "scf.while":
        _leave_loop(op, leaving)
    elif op.name == "scf.if":
        if not op.regions[1].blocks:
            op.regions[1].insert([Block()])
            Builder(op.loc, op.regions[1].blocks[0]).op("scf.yield")
        for region in op.regions:
            _append(region.blocks[0].terminator, _has_left(region.blocks[0], leaving))
    else:
        raise Unfit
    op.results.append(Value(t.i1, op))
    return op.results[-1]


def _leave_loop(loop: Operation, leaving: set[Operation]) -> None:
    before, after = (region.blocks[0] for region in loop.regions)
    assert before.first is not None
    _append(loop, emit.constant(Builder.before(loop), 0, t.i1), "inits")
    after.add_argument(t.i1)
    _append(after.terminator, _has_left(after, leaving))
    has_left, end = _skip_if(before.add_argument(t.i1), before.first, leaving), before.terminator
    goes_on = emit.select(Builder.before(end), has_left, 0, end.operands[0])
    end.set_group("condition", [goes_on])
    _append(end, has_left)


def _as_while(loop: Operation) -> Operation:
    lower, upper, step, *inits = loop.operands
    body, b = loop.regions[0].take_blocks()[0], Builder.before(loop)
    test, end = Block(types_of(body.args)), body.terminator
    with b.at(test):
        goes_on = emit.compare(b, "ult" if loop["unsignedCmp"] else "slt", test.args[0], upper)
        b.op("scf.condition", goes_on, test.args)
    with b.at(body, end):
        end.set_group("values", [emit.arith(b, "addi", body.args[0], step), *end.operands])
    regions = [Region([test]), Region([body])]
    new = b.op("scf.while", [lower, *inits], to=types_of(test.args), regions=regions)
    loop.replace_with(new.results[1:])
    return new
