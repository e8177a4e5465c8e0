"""Loading, storing and atomically updating one scalar, whatever its storage can point at."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from mlirun.builders import emit
from mlirun.builders.combiners import combine
from mlirun.builders.emit import Size, arith, resize
from mlirun.dialects.spirv.types import as_pointer
from mlirun.ir import types as t
from mlirun.ir.base import Type
from mlirun.ir.core import Block, Operation, Region, Value
from mlirun.passes.to_spirv.rewriter import KernelRewriter
from mlirun.passes.to_spirv.storage import Storage, cell_of

_NATIVE_ATOMICS = {
    "addi": "IAdd",
    "andi": "And",
    "ori": "Or",
    "xori": "Xor",
    "assign": "Exchange",
    "maxs": "SMax",
    "maxu": "UMax",
    "mins": "SMin",
    "minu": "UMin",
}


def reinterpret(rw: KernelRewriter, value: Value, type: Type) -> Value:
    """The low bits of `value` as a `type`, padded with zeros."""
    if value.type is type:
        return value
    bits = resize(
        rw,
        emit.bits_of(rw, value) if t.is_float_like(value.type) else value,
        t.IntegerType(t.bit_width(type)) if t.is_float_like(type) else type,
    )
    return emit.from_bits(rw, bits, type)


def from_unit(rw: KernelRewriter, value: Value, type: Type) -> Value:
    """A value from memory as a `type`. Only here and in `to_unit` is an i8 or i16 really narrow."""
    if t.bit_width(value.type) < 32:
        value = rw("spirv.UConvert", value, to=t.i32)
    return reinterpret(rw, value, type)


def to_unit(rw: KernelRewriter, value: Value, unit: Type) -> Value:
    if t.bit_width(unit) >= 32:
        return reinterpret(rw, value, unit)
    return rw("spirv.UConvert", reinterpret(rw, value, t.i32), to=unit)


@dataclass(frozen=True)
class Place:
    """One scalar in memory, as `op` names it."""

    op: Operation
    storage: Storage
    base: Size
    index: Size
    type: Type

    @property
    def rw(self) -> KernelRewriter:
        return self.storage.rw

    @property
    def cell(self) -> Type:
        return cell_of(self.rw.env, self.type)

    def _word(self, bytes_further: int = 0) -> tuple[Value, Value]:
        """A pointer to the word around it, and how many bits up in that word it starts."""
        rw = self.rw
        position = emit.add(rw, self.base, emit.multiply(rw, self.index, t.byte_size(self.cell)))
        pointer, byte = self.storage.word(emit.constant(rw, emit.add(rw, position, bytes_further)))
        return pointer, arith(rw, "shli", resize(rw, byte, t.i32), 3)

    def _field(self, value: Value, shift: Value) -> tuple[Value, Value]:
        """`value` at its place in a word, and the mask of the word's other bits."""
        rw = self.rw
        mask = arith(rw, "shli", (1 << t.bit_width(self.cell)) - 1, shift)
        return arith(rw, "shli", reinterpret(rw, value, t.i32), shift), arith(rw, "xori", mask, -1)

    def load(self) -> Value:
        rw = self.rw
        if unit := self.storage.unit(self.cell):
            return from_unit(
                rw, rw.load(self.storage.pointer(self.base, self.index, unit)), self.type
            )
        if t.bit_width(self.cell) == 64:
            low, high = (reinterpret(rw, rw.load(self._word(at)[0]), t.i64) for at in (0, 4))
            return reinterpret(rw, arith(rw, "ori", low, arith(rw, "shli", high, 32)), self.type)
        pointer, shift = self._word()
        return reinterpret(rw, arith(rw, "shrui", rw.load(pointer), shift), self.type)

    def store(self, value: Value) -> None:
        rw = self.rw
        if unit := self.storage.unit(self.cell):
            rw.store(self.storage.pointer(self.base, self.index, unit), to_unit(rw, value, unit))
        elif t.bit_width(self.cell) == 64:
            bits = reinterpret(rw, value, t.i64)
            for at in (0, 4):
                rw.store(self._word(at)[0], resize(rw, arith(rw, "shrui", bits, 8 * at), t.i32))
        else:
            pointer, shift = self._word()
            field, others = self._field(value, shift)
            if self.storage.space == "Function":
                rw.store(
                    pointer, arith(rw, "ori", arith(rw, "andi", rw.load(pointer), others), field)
                )
            else:  # Other threads may be storing to the rest of the word.
                self._atomic("And", pointer, others)
                self._atomic("Or", pointer, field)

    # Atomics

    def _atomic(self, mnemonic: str, pointer: Value, *values: Value) -> Value:
        scope = "Workgroup" if self.storage.space == "Workgroup" else "Device"
        names = ["equal_semantics", "unequal_semantics"] if values[1:] else ["semantics"]
        name = "spirv.EXT.AtomicFAdd" if mnemonic == "FAdd" else f"spirv.Atomic{mnemonic}"
        semantics: dict[str, Any] = dict.fromkeys(names, "None")
        return self.rw.op(
            name, pointer, *values, to=values[0].type, memory_scope=scope, **semantics
        ).result

    def _integer_pointer(self) -> Value:
        integer = t.IntegerType(t.bit_width(self.cell))
        if integer is t.i64:
            self.rw.env.require(self.op, "Int64Atomics", f"atomics on {self.type}")
            if self.storage.space == "Workgroup" and self.rw.env.has_quirk(
                "lacks_shared_wide_atomics"
            ):
                raise self.op.error(
                    f"needs shaderSharedInt64Atomics for {self.type} in workgroup memory, which"
                    " this device lacks"
                )
        if self.storage.unit(integer) is not integer:
            raise self.op.error(
                f"on {self.type} is not supported in dynamic shared memory, or in a buffer that is"
                " also viewed with elements of another size"
            )
        return self.storage.pointer(self.base, self.index, integer)

    def modify(self, kind: str, operand: Value) -> Value:
        """`memref.atomic_rmw`. Gives the old value."""
        rw, space = self.rw, self.storage.space
        is_whole = t.bit_width(self.type) in (32, 64) and space != "Function"
        if kind in _NATIVE_ATOMICS and is_whole:
            pointer = self._integer_pointer()
            bits = reinterpret(rw, operand, as_pointer(pointer.type).pointee)
            return reinterpret(rw, self._atomic(_NATIVE_ATOMICS[kind], pointer, bits), self.type)
        is_float_sum = (kind, self.type, space) == ("addf", t.f32, "PhysicalStorageBuffer")
        if is_float_sum and rw.env.has("AtomicFloat32AddEXT"):
            return self._atomic("FAdd", self.storage.pointer(self.base, self.index, t.f32), operand)
        return self.update(lambda old: combine(rw, kind, old, operand))

    def compare_and_swap(self, expected: Value, value: Value) -> list[Value]:
        rw, integer = self.rw, t.IntegerType(t.bit_width(self.type))

        def is_expected(old: Value) -> Value:
            return emit.compare(rw, "eq", *(reinterpret(rw, x, integer) for x in (old, expected)))

        if t.bit_width(self.type) in (32, 64) and self.storage.space != "Function":
            bits = (reinterpret(rw, each, integer) for each in (value, expected))
            old = self._atomic("CompareExchange", self._integer_pointer(), *bits)
            found = reinterpret(rw, old, self.type)
        else:
            found = self.update(lambda old: emit.select(rw, is_expected(old), value, old))
        return [found, is_expected(found)]

    def update(self, change: Callable[[Value], Value]) -> Value:
        """Replace the value by `change` of it, retrying until nobody interferes."""
        rw = self.rw
        if self.storage.space == "Function":
            self.store(change(old := self.load()))
            return old
        is_part = t.bit_width(self.cell) < 32
        pointer, shift = self._word() if is_part else (self._integer_pointer(), None)
        word = as_pointer(pointer.type).pointee

        def value_in(bits: Value) -> Value:
            return reinterpret(rw, arith(rw, "shrui", bits, shift) if shift else bits, self.type)

        attempt, again = Block([word]), Block([word])
        with rw.at(attempt):
            seen = attempt.args[0]
            new = change(value_in(seen))
            if shift:
                field, others = self._field(new, shift)
                new = arith(rw, "ori", arith(rw, "andi", seen, others), field)
            found = self._atomic("CompareExchange", pointer, reinterpret(rw, new, word), seen)
            rw.op("scf.condition", emit.compare(rw, "ne", found, seen), [found])
        with rw.at(again):
            rw.op("scf.yield", again.args)
        regions = [Region([attempt]), Region([again])]
        return value_in(rw("scf.while", [rw.load(pointer)], to=word, regions=regions))
