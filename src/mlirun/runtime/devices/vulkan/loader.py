"""The system's Vulkan loader. `vk` has the functions, structs and constants of `api.txt`."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Sequence
from functools import cache
from typing import Any, ClassVar

from mlirun.runtime.devices import drivers
from mlirun.runtime.devices.base import CHECK_HINT
from mlirun.runtime.native import jit
from mlirun.support.errors import RunError


@cache
def library() -> ctypes.CDLL:
    loader = drivers.open_library(["libvulkan.so.1"], "install the Vulkan loader")
    drivers.require(loader, ("vkCreateInstance", "vkGetBufferDeviceAddress"))  # Of version 1.2.
    return loader


@cache
def table() -> dict[str, list[str]]:
    entries = re.split(r"\n(?! )", jit.read_sources(__file__, "api.txt").strip())[1:]
    return {name: rest for name, *rest in map(str.split, entries)}


class Struct(ctypes.Structure):
    """Sets its own `sType`. A pointer may be given as the object to point at, which is kept."""

    tag: ClassVar[dict[str, int]]
    pointers: ClassVar[set[str]]

    def __init__(self, **fields: Any) -> None:
        super().__init__()
        self._kept = []
        for name, value in (self.tag | fields).items():
            getattr(type(self), name)  # ctypes would take a misspelt name.
            if name in self.pointers and not isinstance(value, int | None):
                value = ctypes.create_string_buffer(value) if isinstance(value, bytes) else value
                self._kept.append(value)
                value = ctypes.addressof(value)
            elif isinstance(value, Struct):
                self._kept.append(value)
            setattr(self, name, value)


def _type(code: str) -> Any:
    name, _, length = code.partition("*")
    element = drivers.C_TYPES[name] if name in drivers.C_TYPES else getattr(vk, name)
    return element * int(length) if length else element


def prototype(name: str) -> Any:
    return ctypes.CFUNCTYPE(*map(_type, table()[name]))


def _checked(status: int, function: Any, arguments: Any) -> int:
    if status < 0:
        raise Failure(status, function.name)
    return status


class _Api:
    def __getattr__(self, name: str) -> Any:
        if name not in table():
            raise AttributeError(name)
        first, *rest = table()[name]
        value: Any
        if name.startswith("VK_"):
            value = int(first)
        elif name.startswith("Vk"):
            fields = [each.split(":") for each in rest]
            members = {
                "_fields_": [(field, _type(code)) for field, code in fields],
                "tag": {} if first == "-" else {"sType": int(first)},
                "pointers": {field for field, code in fields if code == "P"},
            }
            value = type(name, (Struct,), members)
        else:
            value = prototype(name)((name, library()))
            if first == "i":
                value.name, value.errcheck = name, _checked
        setattr(self, name, value)
        return value


vk = _Api()


class Failure(RunError):
    """A Vulkan call gave an error."""

    def __init__(self, status: int, during: str) -> None:
        names = (x for x, y in table().items() if x.startswith("VK_ERROR") and y == [str(status)])
        name = next(names, f"status {status}")
        self.is_out_of_memory = "OUT_OF" in name or "TOO_MANY" in name
        if status == vk.VK_ERROR_DEVICE_LOST:
            super().__init__(f"the Vulkan device was lost during {during} ({name})")
            self.note(
                "a kernel, perhaps of an earlier launch, used a bad address or ran for longer than"
                " the driver allows; the device stays unusable until this process ends"
            )
            self.note(CHECK_HINT)
        else:
            cause = "ran out of memory" if self.is_out_of_memory else "failed"
            super().__init__(f"{during} {cause} ({name})")


def array(type: Any, items: Sequence[Any]) -> Any:
    result = (type * len(items))(*items)
    result.kept = items
    return result


def create(function: Any, *arguments: Any) -> int:
    """Call a `vkCreate…` or `vkAllocateMemory`, whose last argument here is the struct."""
    handle = ctypes.c_void_p()
    function(*arguments[:-1], ctypes.byref(arguments[-1]), None, ctypes.byref(handle))
    return handle.value or 0


def fetch(result: Any, function: Any, *arguments: Any) -> Any:
    """Call a function that fills in its last argument."""
    function(*arguments, ctypes.byref(result))
    return result


def listed(type: Any, function: Any, *arguments: Any) -> list[Any]:
    """Call a function that gives a count and an array."""
    count = ctypes.c_uint32()
    function(*arguments, ctypes.byref(count), None)
    items = (type * count.value)(*(type() for _ in range(count.value)))  # With their `sType`.
    function(*arguments, ctypes.byref(count), items)
    return list(items[: count.value])
