"""Loops in which the threads share a range, such as `for i = thread_id to n step block_dim`.

Each becomes a loop that is the same for all threads, around a guard. If its steps are long, the
whole block takes each round together, and so walks through memory in order as a GPU does.
"""

from __future__ import annotations

from mlirun.analysis.flow import controls
from mlirun.builders import emit
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.folding import known_integer
from mlirun.passes.simd.varying import STRUCTURED, THREAD_IDS, varying_in_block

_LONGEST_SHORT_STEP = 64
_DEEPEST_SEARCH = 5
_LARGEST_FACTOR = 1 << 10


def share_loops(kernel: Operation) -> list[Operation]:
    """Gives the barriers that it adds."""
    varying, shared = varying_in_block(kernel), []
    for loop in kernel.find("scf.for"):
        lower, upper, step = loop.operands[:3]
        cannot_wrap = lower.type is t.index and not loop["unsignedCmp"]
        if lower in varying and cannot_wrap and varying.isdisjoint([upper, step]):
            terms = _terms(lower, varying, _DEEPEST_SEARCH)
            own = [term for term in terms if term in varying]
            if all(_starts_at_zero(term, _DEEPEST_SEARCH) for term in own):
                _share(loop, [term for term in terms if term not in own], own)
                shared.append(loop)
    varying = varying_in_block(kernel) if shared else varying
    return [
        Builder.before(loop.body.terminator).op("gpu.barrier")
        for loop in shared
        if known_integer(loop.operands[2]) not in range(_LONGEST_SHORT_STEP + 1)
        and all(_can_span(op, varying) for op in loop.ancestors() if kernel in op.ancestors())
    ]


def _can_span(op: Operation, varying: set[Value]) -> bool:
    return op.name == "scf.if" or (op.name in STRUCTURED and varying.isdisjoint(controls(op)))


def _terms(value: Value, varying: set[Value], depth: int) -> list[Value]:
    addition = value.made_by("arith.addi")
    if addition is None or value not in varying or depth == 0:
        return [value]
    return [term for each in addition.operands for term in _terms(each, varying, depth - 1)]


def _starts_at_zero(value: Value, depth: int) -> bool:
    """Whether a value is 0 in the first thread, and small and not negative in the others."""
    op = value.op
    if op is None or depth == 0 or op.name in THREAD_IDS:
        return op is not None and op.name in THREAD_IDS
    starts = [_starts_at_zero(each, depth - 1) for each in op.operands]
    if op.name == "arith.addi":
        return all(starts)
    if op.name == "arith.muli":
        return any(starts) and _is_small(op.operands[starts[0]])
    lessens = ("arith.remui", "arith.divui", "arith.remsi", "arith.divsi", "arith.andi")
    return op.name in lessens and starts[0] and _is_small(op.operands[1])


def _is_small(value: Value) -> bool:
    is_size = value.made_by("gpu.block_dim") is not None
    return is_size or known_integer(value) in range(1, _LARGEST_FACTOR + 1)


def _share(loop: Operation, common: list[Value], own: list[Value]) -> None:
    b = Builder.before(loop)

    def total(terms: list[Value]) -> Value:
        result: Value | int = 0
        for term in terms:
            result = emit.add(b, result, term)
        return emit.constant(b, result)

    lead, upper = total(own), loop.operands[1]
    loop.set_group("lower", [total(common)])
    guarded = loop.regions[0].take_blocks()[0]
    body = Block(types_of(guarded.args))
    loop.regions[0].insert([body])
    first, *carried = body.args
    skipped = Block()
    Builder(loop.loc, skipped).op("scf.yield", carried)
    with b.at(body):
        counter = emit.arith(b, "addi", first, lead)
        inside = emit.compare(b, "ult", lead, emit.arith(b, "subi", upper, first))
        regions = [Region([guarded]), Region([skipped])]
        b.op("scf.yield", b.op("scf.if", inside, to=types_of(carried), regions=regions).results)
    for old, new in zip(guarded.args, [counter, *carried], strict=True):
        old.replace_uses(new)
    guarded.args = []
