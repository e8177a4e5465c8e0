"""The llvm dialect as LLVM IR text, and that text as machine code."""

from struct import Struct
from typing import NamedTuple

# What a host object exports: functions of one pointer, which the runtime calls.
CONSTRUCT, DESTRUCT, CALL_PREFIX = "mlirun.construct", "mlirun.destruct", "mlirun.call."
DATA_PREFIX = "mlirun.data."
# What a linked `gpu.binary` starts with: its size, and its level of optimising or, if no text, -1.
BINARY_HEAD = Struct("qq")
# Marks a function that only passes a call on to the runtime. Errors name the place of its caller.
RELAY = "mlirun.relay"
# On a kernel's `byval` parameter, whose address the kernel may then take without making a copy.
GRID_CONSTANT = "nvvm.grid_constant"

# The `allocated` pointer of a memref that nobody may free: a global's, as upstream marks it, or
# that of a caller's array on the host or on the device.
GLOBAL_MEMORY, HOST_ARRAY, DEVICE_ARRAY = 0xDEADBEEF, 2, 1


class ViewFlag:
    """What host code tells the runtime about a memref. Stored programs have these numbers."""

    WRITTEN = 1
    BLANK = 2  # The host has put nothing in it.
    WHOLE = 4  # A kernel may reach all of its allocation.
    MUST_BE_WHOLE = 8  # It is an error if the extent of that is not known.
    QUEUED = 16  # A copy will use it, perhaps until the next wait.
    OF_CALLER = 32
    EXACT = 64  # Others may use the memory between its elements, which a kernel leaves alone.
    ELEMENT = 128  # It is one element, which the host reads. The rest may stay on the device.


class LinkedData(NamedTuple):
    """A large global or a `gpu.binary`. An object only names it, as `DATA_PREFIX` + N."""

    name: str  # In the program.
    content: bytes | memoryview
    alignment: int
    is_constant: bool
