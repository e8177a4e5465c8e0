"""Ops that mlirun's own pipelines use between passes. They are not for users to write."""

from __future__ import annotations

from mlirun.dialects.gpu.attributes import define_target
from mlirun.ir.attributes import StringAttr
from mlirun.ir.core import Operation, types_of
from mlirun.ir.verifier import expect_types
from mlirun.syntax.declare import define
from mlirun.syntax.properties import BOOL, STRING, SYMBOL_REF, UNIT, ListOf

CPU_TARGET = "mlirun.cpu"
define_target(CPU_TARGET, {"chip": StringAttr})


def _verify_to_device(op: Operation) -> None:
    expect_types(op, "results", types_of(op.results), types_of(op.operands))
    if len(op["written"]) != len(op.operands):
        raise op.error("needs one entry of 'written' for each operand")


# On the host.

# The queue that is ordered against every other.
define("mlirun.main_queue", "-> token: token", "attrs", traits="pure")
# Blocks until the device is idle, and shows what kernels have printed.
define("mlirun.wait", "", "attrs")
# The same memrefs as the device must address them, with their contents brought there.
define(
    "mlirun.to_device",
    "buffers*: memref -> results*: memref",
    "$buffers attrs : signature",
    props={"written": ListOf(BOOL)},
    verify=_verify_to_device,
)
# The host is about to touch this memref or, without an operand, any.
define(
    "mlirun.host_access",
    "buffer?: memref",
    "?writes [[ $buffer : type($buffer) ]] attrs",
    props={"writes": UNIT},
)
# This memref's storage ends. Without an operand, every buffer returns to the host.
define("mlirun.release", "buffer?: memref", "[[ $buffer : type($buffer) ]] attrs")
# Where the next launch records its output, and that launch's serial number.
define(
    "mlirun.output_buffer",
    "-> buffer: memref, serial: i32",
    "$sites attrs : type($buffer)",
    props={"sites": SYMBOL_REF},
)
# Ends the program with a diagnostic.
define("mlirun.fail", "", "$message attrs", props={"message": STRING})

# In kernels.

# Stops this thread.
define("mlirun.exit_thread", "", "attrs")
# One bit for each lane of the subgroup that is here too.
define("mlirun.active_lanes", "-> mask: i32", "attrs")
# `value` as it is in another lane. All lanes in `mask` must take part.
define("mlirun.read_lane", "value: i32, lane: i32, mask: i32 -> result: i32", "operands attrs")
