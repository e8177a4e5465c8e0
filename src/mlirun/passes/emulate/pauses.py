"""Letting the block's other threads run, and speaking to the checker."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.emit import Size
from mlirun.ir import types as t
from mlirun.ir.builder import Builder
from mlirun.ir.core import Value
from mlirun.targets.cpu.checking import Awaited


def tell(b: Builder, name: str, *numbers: Size, what: str | None = None) -> None:
    b.op("mlirun.call_checker", [emit.constant(b, x) for x in numbers], callee=name, what=what)


def ask(b: Builder, name: str, *numbers: Size) -> Value:
    return b("mlirun.call_checker", [emit.constant(b, x) for x in numbers], to=t.index, callee=name)


def pause(b: Builder, checks: bool, flags: Size, awaited: Awaited, *barrier: Size) -> None:
    """`flags` are for the block's schedule. `barrier` is the address and number of one, if any."""
    if checks:
        tell(b, "pause", *(barrier or (0, 0)), what=awaited)
    is_hopeless = b("mlirun.pause", emit.constant(b, flags))
    if checks:
        tell(b, "go_on", is_hopeless)
        emit.if_(b, is_hopeless, lambda: b.op("mlirun.exit_thread").results)
    else:
        message = "this wait can never end; --check says who waits for what"
        b.op("cf.assert", emit.arith(b, "xori", is_hopeless, 1), msg=message)


def give_way(b: Builder, checks: bool) -> None:
    """A pause after which the thread goes on whatever the others have done."""
    if checks:
        pause(b, checks, 0, Awaited.LOOP)
    else:
        b.op("mlirun.pause", emit.constant(b, 0))
