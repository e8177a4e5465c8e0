"""Kernel printing and assertions as records in a buffer, which the host formats.

The buffer holds i32 words: how many are used, the site of any assertion that failed, and
then the records. Each is its site, its launch's serial number, its block's three ids, and values.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import Any

from mlirun.analysis.atomics import RELAXED
from mlirun.builders import emit
from mlirun.builders.launches import add_parameter
from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.ids import AXES
from mlirun.dialects.gpu.printf import fitted_format
from mlirun.dialects.llvm.types import ArrayType
from mlirun.dialects.mlirun import OPS
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, StringAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Region, Value
from mlirun.ir.symbols import Symbols, name_of
from mlirun.passes.manager.base import Context, Pass
from mlirun.targets.cpu import HAS_FAILED, MAY_SPIN

USED, FAILED_SITE, FIRST_RECORD = 0, 1, 2
PRINTS = "mlirun.prints"  # Marks a kernel.
STRUCT_CODES: dict[Type, str] = {t.i32: "i", t.i64: "q", t.f32: "f", t.f64: "d"}

_BUFFER = t.MemRefType((None,), t.i32)


class RecordKernelOutput(Pass):
    """Turn the prints and assertions of kernels into records that the host shows.

    It runs after `mlirun-inline-thread-helpers`, which leaves such ops only in kernels.
    """

    name = "mlirun-record-kernel-output"
    anchor = "builtin.module"

    def run(self, op: Operation, context: Context) -> None:
        sites: list[dict[str, Any]] = []
        kernels = {each for each in op.find("gpu.func") if _record_in(each, sites)}
        if not kernels:
            return
        symbols = Symbols()
        name = symbols.table(op).fresh_name("mlirun_output_sites")
        text = json.dumps(sites) + "\0"
        Builder.at_start(op.body, op.loc).op(
            "llvm.mlir.global",
            regions=[Region()],
            sym_name=name,
            linkage="private",
            constant=True,
            global_type=ArrayType(len(text), t.i8),
            value=StringAttr(text),
        )
        for call in op.find("gpu.launch_func"):
            if launch.launched(call, symbols) in kernels:
                extra = Builder.before(call).op(
                    "mlirun.output_buffer", to=(_BUFFER, t.i32), sites=name
                )
                call.set_group("args", call.group("args") + extra.results)


def _record_in(kernel: Operation, sites: list[dict[str, Any]]) -> bool:
    ops = kernel.find("gpu.printf", "cf.assert", "mlirun.not_finite")
    if not ops:
        return False
    buffer, serial = add_parameter(kernel, _BUFFER), add_parameter(kernel, t.i32)
    for op in ops:
        recorder = _Recorder(op, buffer, serial, site=len(sites) + 1)
        if op.name == "gpu.printf":
            kernel.attrs[PRINTS] = UNIT
            sites.append(recorder.print())
        elif op.name == "cf.assert":
            sites.append(recorder.assertion(name_of(kernel)))
        else:
            sites.append(recorder.not_finite(names_thread=OPS not in kernel.attrs))
        op.erase()
    for pause in kernel.find("mlirun.pause"):
        if MAY_SPIN in pause.attrs:
            _give_up_after_failure(pause, buffer)
    return True


def _give_up_after_failure(pause: Operation, buffer: Value) -> None:
    """The thread that it waits for may be the one that has failed."""
    b = Builder.before(pause)
    site = b("memref.load", buffer, [emit.constant(b, FAILED_SITE)])
    has_failed = emit.compare(b, "ne", site, 0)
    pause.set_operands(
        [b("arith.select", has_failed, emit.constant(b, HAS_FAILED), *pause.operands)]
    )


def printable(b: Builder, value: Value, type: Type, is_signed: bool) -> Value:
    """`value` in the type that C's printf expects."""
    if type is not t.f64:
        return emit.resize(b, value, type, is_signed)
    return value if value.type is t.f64 else b("arith.extf", value, to=t.f64)


class _Recorder:
    """Builds the code for one op, and gives what the host must know to show its records."""

    def __init__(self, op: Operation, buffer: Value, serial: Value, site: int) -> None:
        self.op, self.buffer, self.serial, self.site = op, buffer, serial, site
        self.b = Builder.before(op)

    def print(self) -> dict[str, Any]:
        b = self.b
        format, arguments = fitted_format(self.op)
        values = []
        for value, argument in zip(self.op.operands, arguments, strict=True):
            if argument.type is t.f64 and value.type is not t.f64:  # Not every device has f64.
                values.append(value if value.type is t.f32 else b("arith.extf", value, to=t.f32))
            else:
                values.append(printable(b, value, *argument))
        return {"at": str(self.op.loc.shown_at), "values": self._record(values), "format": format}

    def not_finite(self, names_thread: bool) -> dict[str, Any]:
        return {
            "at": str(self.op.loc.shown_at),
            "values": self._fail(self.op.operands),
            "not_finite": self.op["message"],
            "names_thread": names_thread,
        }

    def assertion(self, kernel_name: str) -> dict[str, Any]:
        b, loc = self.b, self.op.loc

        def fail() -> None:
            self._fail(())

        emit.if_(b, emit.arith(b, "xori", self.op.operands[0], 1), fail)
        return {
            "at": str(loc.shown_at),
            "values": "iii",
            "assertion": self.op["msg"],
            "declared": f"{loc.position.file}:{loc.position.line}",
            "function": (loc.origin and loc.origin.name) or kernel_name,
        }

    def _fail(self, values: Sequence[Value]) -> str:
        self._store(self.site, FAILED_SITE)
        codes = self._record([*self._ids("thread_id"), *values])
        self.b.op("mlirun.exit_thread")
        return codes

    def _record(self, values: Sequence[Value]) -> str:
        """Gives the codes by which `struct` reads the values."""
        b, words = self.b, []
        for bits in (emit.bits_of(b, value) for value in values):
            words.append(emit.resize(b, bits, t.i32))
            if bits.type is t.i64:
                words.append(emit.resize(b, emit.arith(b, "shrui", bits, 32), t.i32))
        self._append(words)
        return "".join(STRUCT_CODES[value.type] for value in values)

    def _ids(self, query: str) -> list[Value]:
        return [emit.resize(self.b, self.b(f"gpu.{query}", dimension=x), t.i32) for x in AXES]

    def _store(self, word: Value | int, at: Value | int) -> None:
        value = emit.constant(self.b, word, t.i32)
        self.b.op("memref.store", value, self.buffer, [emit.constant(self.b, at)])

    def _append(self, values: Sequence[Value]) -> None:
        b = self.b
        words: list[Value | int] = [self.site, self.serial, *self._ids("block_id"), *values]
        used_at = [emit.constant(b, USED)]
        room = emit.arith(
            b, "subi", b("memref.dim", self.buffer, emit.constant(b, 0)), FIRST_RECORD
        )

        def write(start: Value) -> None:
            for position, word in enumerate(words):
                self._store(word, emit.add(b, start, FIRST_RECORD + position))

        def reserve() -> None:
            size = emit.constant(b, len(words), t.i32)
            used = b(
                "memref.atomic_rmw", size, self.buffer, used_at, kind="addi", attrs={RELAXED: UNIT}
            )
            start = emit.resize(b, used, t.index)
            fits = emit.compare(b, "ule", emit.add(b, start, len(words)), room)
            emit.if_(b, fits, lambda: write(start))

        # Once the buffer is full the count stands still, so that it cannot wrap around.
        used = emit.resize(b, b("memref.load", self.buffer, used_at), t.index)
        emit.if_(b, emit.compare(b, "ule", used, room), reserve)
