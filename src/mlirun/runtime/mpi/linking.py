"""Joining programs to the user's MPI, which one process loads and starts once."""

from __future__ import annotations

import atexit
import ctypes
import os
import re
import threading
from collections.abc import Collection, Iterable
from enum import IntEnum, auto
from functools import cache
from string import Template

from mlirun.runtime.mpi import finding
from mlirun.runtime.mpi.constants import constants_of
from mlirun.runtime.native import abi, bridge, jit
from mlirun.support import ranks
from mlirun.support.errors import RunError, count
from mlirun.support.mpi import DATATYPES, ERROR_CLASSES, REDUCTIONS, error_name

_THREAD_MULTIPLE = 3
_LONGEST_ERROR_STRING = 1024
_STAND_INS = {
    # A program that calls MPI itself starts and ends it as one with the dialect does.
    "MPI_Init": "mlirunMpiStart",
    "MPI_Finalize": "mlirunMpiFinalize",
    # Upstream 22 misspells these.
    **{f"ompi_mpi_{x.lower()}": f"ompi_mpi_op_{x.lower()}" for x in REDUCTIONS[1:]},
}

_lock = threading.RLock()


class Message(abi.View):
    """A buffer of `count` items of `datatype`, and the `bytes` of a copy at `packed`, if any.

    `packed_rank` and `packed_descriptor` make a memref of that copy. A pending message has MPI's
    `request`, and the `serial` number by which the program knows it.
    """

    _fields_ = abi.fields(integers="packed_rank") + abi.fields(
        "packed_descriptor packed next", "bytes count datatype is_dense is_received request serial"
    )


class _Fault(IntEnum):
    STATUS = auto()
    TOO_LONG = auto()
    UNEQUAL = auto()
    OTHER_TYPE = auto()
    NOT_PENDING = auto()


class _Implementation:
    def __init__(self) -> None:
        self.found = finding.load()
        self.library, self.constants = self.found.library, constants_of(self.found)
        self._world = ctypes.c_void_p(self.constants["MPI_COMM_WORLD"])
        # Native code has only the addresses of these.
        self._actions = {"start": self._start, "prepare": self._prepare, "fail": self._fail}
        self._tables = {
            "world": self._table(["MPI_COMM_WORLD"]),
            "in_place": self._table(["MPI_IN_PLACE"]),
            "special_ranks": self._table(["MPI_PROC_NULL", "MPI_ANY_SOURCE"]),
            "datatypes": self._table(f"MPI_{name}" for name in DATATYPES),
            "reductions": self._table(f"MPI_{name}" for name in REDUCTIONS),
            "classes": self._table(map(error_name, ERROR_CLASSES)),
        }
        text = jit.read_sources(__file__, "messages.ll", "calls.ll") + abi.accessors((Message,))
        text = Template(text).substitute(_Fault.__members__, NEXT_OFFSET=Message.next.offset)
        called = re.findall(r"^declare i32 @(MPI_\w+)", text, re.MULTILINE)
        imports = {name: bridge.address_of(self.library[name]) for name in called}
        imports |= {name: id(action) for name, action in self._actions.items()}
        imports |= {name: ctypes.addressof(table) for name, table in self._tables.items()}
        bridge.library()
        self.native = jit.own_library(text, imports)

    def address(self, name: str) -> int | None:
        name = _STAND_INS.get(name, name)
        if name.startswith("mlirun"):
            return self.native.find(name)
        return bridge.address_of(self.library[name]) if hasattr(self.library, name) else None

    def _table(self, names: Iterable[str]) -> ctypes.Array[ctypes.c_int64]:
        values = [self.constants[name] for name in names]
        return (ctypes.c_int64 * len(values))(*values)

    def _ask(self, function: str, *arguments: object) -> int:
        answer = ctypes.c_int()
        if status := self.library[function](*arguments, ctypes.byref(answer)):
            raise RunError(f"{function} of '{self.found.path}' has failed with status {status}")
        return answer.value

    def _start(self) -> None:
        with _lock:
            if self._ask("MPI_Finalized"):
                raise RunError("other code in this process has already finalised MPI")
            if not self._ask("MPI_Initialized"):
                self._ask("MPI_Init_thread", None, None, _THREAD_MULTIPLE)
                ending = ctypes.c_void_p(self.native["mlirunMpiAtExit"])
                bridge.libc.on_exit(ending, ctypes.c_void_p(os.getpid()))
                atexit.register(ranks.await_output)
        if self._ask("MPI_Comm_size", self._world) == 1 and ranks.size() > 1:
            raise RunError(
                f"this job has {ranks.size()} ranks, but '{self.found.path}' sees only one, so it"
                f" is not the launcher's MPI; name that one's library in {finding.VARIABLE}"
            )

    def _prepare(self) -> None:
        """MPI's own way to fail ends the job without a word on where."""
        self._start()
        handler = ctypes.c_void_p(self.constants["MPI_ERRORS_RETURN"])
        for comm in (self._world, ctypes.c_void_p(self.constants["MPI_COMM_SELF"])):
            self.library.MPI_Comm_set_errhandler(comm, handler)

    def _fail(self, fault: int, first: int, second: int) -> None:
        match fault:
            case _Fault.TOO_LONG:
                raise RunError(f"a message has at most {2**31 - 1:,} items, but this has {first:,}")
            case _Fault.UNEQUAL:
                raise RunError(f"this reduces {count(first, 'element')} into a buffer of {second}")
            case _Fault.OTHER_TYPE:
                raise RunError("the message that has arrived has elements of another type")
            case _Fault.NOT_PENDING:
                raise RunError("this request has been waited for already, or was never made")
        text = ctypes.create_string_buffer(_LONGEST_ERROR_STRING)
        self._ask("MPI_Error_string", first, text)
        number = self._ask("MPI_Error_class", first)
        names = (x for x in map(error_name, ERROR_CLASSES) if self.constants[x] == number)
        name = next(names, f"error {number}")
        reason = text.value.decode(errors="replace").removeprefix(f"{name}: ")
        raise RunError(f"{self.found.family} reports {name}: {reason}")


@cache
def _implementation() -> _Implementation:
    return _Implementation()


def addresses(names: Collection[str]) -> dict[str, int]:
    """Those that exist among the runtime's calls and MPI's own symbols."""
    with _lock:
        mpi = _implementation()
    # Upstream's conversion writes the constants of one implementation into the program.
    if any(name.startswith("MPI_") and name not in _STAND_INS for name in names):
        meant = ranks.OPEN_MPI if any(x.startswith("ompi_") for x in names) else ranks.MPICH
        if meant != mpi.found.family:
            raise RunError(
                f"this program was lowered for {meant}, but runs under {mpi.found.family};"
                " what mlirun lowers runs under either"
            )
    found = ((name, mpi.address(name)) for name in names)
    return {name: address for name, address in found if address}
