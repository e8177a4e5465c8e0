"""Building one instruction of inline PTX."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

from mlirun.dialects.llvm.types import PointerType
from mlirun.dialects.nvvm.kinds import CLUSTER, SHARED
from mlirun.dialects.nvvm.matrices import packed
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value, types_of
from mlirun.support.text import joined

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
            bits = t.bit_width(type) * t.lane_count(type)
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
