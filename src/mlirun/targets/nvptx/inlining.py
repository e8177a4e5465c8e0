"""Replacing nvvm ops with inline PTX."""

from __future__ import annotations

import re
from collections.abc import Iterable

from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.folding import known_integer
from mlirun.targets.nvptx.assembly import Assembly

_NO_INTRINSIC = ("nvvm.inline_ptx", "nvvm.wgmma.mma_async", "nvvm.mbarrier.try_wait.parity")


def lacks_intrinsic(op: Operation) -> bool:
    """Whether upstream can translate this op only after `convert-nvvm-to-llvm`."""
    is_guarded = "predicate" in op.definition.positions and bool(op.group("predicate"))
    is_instruction = op.name.startswith(("nvvm.mbarrier", "nvvm.cp.", "nvvm.prefetch"))
    return op.name in _NO_INTRINSIC or (is_guarded and is_instruction)


def inline(ops: Iterable[Operation]) -> None:
    """Replace each op that has a spelling with an `llvm.inline_asm`."""
    from mlirun.targets.nvptx.spellings import IN_REGISTERS, SPELLINGS

    for op in ops:
        if op.name == "nvvm.inline_ptx":
            _inline_given(op)
        elif op.name in SPELLINGS:
            if op.name == "nvvm.wgmma.mma_async":
                _settle_sums(op)
            assembly = Assembly(op)
            text = SPELLINGS[op.name](assembly, op)
            text = assembly.guard() + text
            op.replace_with(assembly.finish(text, op.name not in IN_REGISTERS).results)


def _settle_sums(product: Operation) -> None:
    """Have the sums in their registers before the fence in front of a warpgroup's product.

    LLVM would else move them in behind it, and ptxas would then wait for each product in turn.
    """
    sums, fence = product.operand("sums"), product.previous
    while fence and fence is not sums.op:
        if "wgmma.fence" in fence.props.get("asm_string", fence.name):
            assembly = Assembly(product)
            assembly.builder = Builder.before(fence)
            assembly.tie(sums)
            product.set_group("sums", assembly.finish("", touches_memory=False).results)
            return
        fence = fence.previous


def _is_immediate(value: Value, op: Operation) -> bool:
    if value.op is None or value.type is not t.i32 or known_integer(value) is None:
        return False
    return value.op.enclosing("gpu.launch") is op.enclosing("gpu.launch")


def _inline_given(op: Operation) -> None:
    """Operands are numbered in the order: updated, written, read."""
    assembly, updated = Assembly(op), op.group("updated")
    assembly.outputs = types_of(updated + op.results)
    names = {
        "rw": [f"${at}" for at in range(len(updated))],
        "w": [f"${at}" for at in range(len(updated), len(assembly.outputs))],
        "r": [assembly(value, "n" * _is_immediate(value, op)) for value in op.group("read")],
    }
    for at, value in enumerate(updated):
        assembly(value, str(at))
    guard = assembly.guard()
    everything = [f"${at}" for at in range(len(assembly.outputs) + len(assembly.inputs))]

    def resolved(match: re.Match[str]) -> str:
        among, position = names.get(match[1], everything), int(match[2] or match[3])
        if position >= len(among):
            raise op.error(f"has no operand for '{match[0]}'")
        return among[position]

    text = re.sub(r"\{\$(rw|w|r)(\d{1,6})\}|[$%](\d{1,6})", resolved, op["ptxCode"])
    values = assembly.finish(guard + text).results
    if len(assembly.outputs) > 1:
        places = range(len(assembly.outputs))
        values = [assembly.builder("llvm.extractvalue", values[0], position=(x,)) for x in places]
    if updated:
        _use_afterwards(op, dict(zip(updated, values, strict=False)))
    op.replace_with(values[len(updated) :])


def _use_afterwards(op: Operation, newer: dict[Value, Value]) -> None:
    """Let the rest of the op's block see the values that it has updated."""
    users = {user for value in newer for user in value.users}
    following = op.next
    while following is not None:
        for user in users.intersection(following.walk()):
            user.remap_operands(newer)
        following = following.next
