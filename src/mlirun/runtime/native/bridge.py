"""The runtime's own library, and the way back from it into Python.

An exception cannot unwind through compiled frames. So the exception of a Python function that
native code calls is left in `current.error`, and its native stub jumps back to `mlirunEnter`.
"""

from __future__ import annotations

import ctypes
import struct
import threading
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from mlirun.runtime.native import abi, jit
from mlirun.support.text import joined

_F = TypeVar("_F", bound=Callable[..., Any])
_TYPES = {"P": "ptr", "q": "i64", "i": "i32", "h": "i16", "b": "i8", "f": "float", "d": "double"}
_SLOT = 8

libc = ctypes.CDLL(None, use_errno=True)
watch = abi.Watch()


class _Current(threading.local):
    error: BaseException | None = None
    must_not_wait = False  # For a device.

    @property
    def session(self) -> Any:
        """The one whose program this thread is running."""
        return sessions[_state()]


current = _Current()
sessions: WeakValueDictionary[int, Any] = WeakValueDictionary()  # By their state's address.


def _state() -> int:
    return ctypes.CFUNCTYPE(ctypes.c_void_p)(library()["mlirunState"])() or 0


def is_in_program() -> bool:
    return bool(_state())


class _Export(NamedTuple):
    name: str
    function: Callable[..., Any]
    inputs: str
    result: str
    layout: struct.Struct


_exports: list[_Export] = []


def export(name: str, inputs: str = "", result: str = "") -> Callable[[_F], _F]:
    """Make a function callable from programs. It takes the session, then `struct`-coded values."""

    def add(function: _F) -> _F:
        padded = "".join(f"{code}{_SLOT - struct.calcsize(code)}x" for code in inputs)
        _exports.append(_Export(name, function, inputs, result, struct.Struct(padded)))
        return function

    return add


def memory(address: int, size: int) -> memoryview:
    return memoryview((ctypes.c_char * size).from_address(address)).cast("B")


def _dispatch(number: int, state: int, slots: int) -> None:
    entry = _exports[number]
    arguments = entry.layout.unpack(memory(slots, entry.layout.size))
    result = entry.function(sessions[state], *arguments)
    if entry.result:
        struct.pack_into(entry.result, memory(slots, _SLOT), 0, result)


def _stub(number: int, entry: _Export) -> str:
    result = _TYPES.get(entry.result, "void")
    parameters = [f"{_TYPES[code]} %value{at}" for at, code in enumerate(entry.inputs)]
    lines = [f"%slots = alloca i64, i32 {len(parameters) + 1}"]
    for at, parameter in enumerate(parameters):
        lines += [
            f"%slot{at} = getelementptr i64, ptr %slots, i32 {at}",
            f"store {parameter}, ptr %slot{at}",
        ]
    lines.append(f"call void @in_python(i64 {number}, ptr %slots)")
    if entry.result:
        lines.append(f"%result = load {result}, ptr %slots")
    lines.append(f"ret {result} %result" if entry.result else "ret void")
    return f"define {result} @{entry.name}({joined(parameters)}) {{\n" + "\n".join(lines) + "\n}\n"


@cache
def _text() -> str:

    _exports.sort(key=lambda entry: entry.name)
    parts = (
        "session python interrupts queue runs regions arena owned maps utilities conversions tasks"
    )
    files = (f"{part}.ll" for part in parts.split())
    return jit.read_sources(__file__, *files) + "".join(map(_stub, range(len(_exports)), _exports))


@cache
def provided() -> frozenset[str]:
    """The names of the functions that programs find in the runtime."""
    return frozenset(jit.exported(_text()))


def address_of(function: Any) -> int:
    return ctypes.cast(function, ctypes.c_void_p).value or 0


_starting = threading.Lock()


@cache
def _library() -> jit.Library:
    imports = {"dispatch": id(_dispatch), "current": id(current), "watch": ctypes.addressof(watch)}
    library = jit.own_library(_text(), imports)
    ctypes.CFUNCTYPE(None)(library["mlirunStart"])()
    return library


@cache
def library() -> jit.Library:
    with _starting:
        return _library()


class _Method(ctypes.Structure):
    """`PyMethodDef`"""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@cache
def _method(name: str) -> _Method:
    return _Method(name.encode(), library()[name], flags=8)  # METH_O


def built_in(name: str, first: object) -> Callable[[Any], Any]:
    """A function of the library that takes and gives Python objects, bound to its first."""
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    make = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    function: Callable[[Any], Any] = make(ctypes.addressof(_method(name)), first, None)
    return function
