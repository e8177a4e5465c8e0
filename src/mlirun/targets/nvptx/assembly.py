"""The nvvm ops that are written as inline PTX."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from typing import TypeAlias

from mlirun.dialects.llvm.types import PointerType
from mlirun.dialects.nvvm.kinds import CLUSTER, SHARED
from mlirun.dialects.nvvm.matrices import packed
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.ir.folding import known_integer
from mlirun.support.text import joined

_NO_INTRINSIC = ("nvvm.inline_ptx", "nvvm.wgmma.mma_async", "nvvm.mbarrier.try_wait.parity")
_FLOAT_REGISTERS: dict[Type, str] = {t.f32: "f", t.f64: "d"}
_REGISTERS_BY_WIDTH = {1: "b", 16: "h", 32: "r", 64: "l", 128: "q"}


class Assembly:
    """Collects an instruction's operands. Calling it with a value gives that value's name."""

    def __init__(self, op: Operation) -> None:
        self.op = op
        types = types_of(op.results)
        self.outputs: Sequence[Type] = getattr(types[0], "fields", types) if types else ()
        self.inputs: list[tuple[Value, str]] = []
        self.builder = Builder.before(op)

    def __call__(self, value: Value, constraint: str = "") -> str:
        self.inputs.append((value, constraint or self.register(value.type)))
        return f"${len(self.outputs) + len(self.inputs) - 1}"

    def register(self, type: Type) -> str:
        if isinstance(type, PointerType):
            return "r" if type is SHARED else "l"
        if t.is_number(t.scalar_of(type)):
            bits = t.bit_width(type) * (type.count if isinstance(type, t.VectorType) else 1)
            if found := _FLOAT_REGISTERS.get(type) or _REGISTERS_BY_WIDTH.get(bits):
                return found
        raise self.op.error(f"has a value of type {type}, for which PTX has no register")

    def tie(self, struct: Value) -> None:
        """Let the results start as the fields of a struct."""
        for at in range(len(self.outputs)):
            self(self.builder("llvm.extractvalue", struct, position=(at,)), str(at))

    def at(self, name: str) -> str:
        return f"[{self(self.op.operand(name))}]"

    def all(self, name: str) -> list[str]:
        return [self(value) for value in self.op.group(name)]

    def vector(self, name: str) -> str:
        return f"{{{joined(self.all(name))}}}"

    @property
    def results(self) -> str:
        return f"{{{joined(f'${at}' for at in range(len(self.outputs)))}}}"

    def space(self, name: str) -> str:
        """The state space of a pointer to shared memory; nothing for a generic one."""
        spaces: dict[Type, str] = {SHARED: ".shared", CLUSTER: ".shared::cluster"}
        return spaces.get(self.op.operand(name).type, "")

    def guard(self) -> str:
        has_slot = "predicate" in self.op.definition.positions
        return "".join(f"@{name} " for name in self.all("predicate")) if has_slot else ""

    def finish(self, text: str, touches_memory: bool = True) -> Operation:
        constraints = [f"={self.register(type)}" for type in self.outputs]
        constraints += [constraint for _, constraint in self.inputs]
        return self.builder.op(
            "llvm.inline_asm",
            [value for value, _ in self.inputs],
            to=packed(self.outputs) if self.outputs else (),
            asm_string=text,
            constraints=",".join(constraints + ["~{memory}"] * touches_memory),
            has_side_effects=True,
            asm_dialect="att",
        )


Spelling: TypeAlias = Callable[[Assembly, Operation], str]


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
            user.set_operands([newer.get(value, value) for value in user.operands])
        following = following.next
