"""Checking a caller's arguments, and turning each into the 8-byte slots that an entry takes."""

from __future__ import annotations

import ctypes
import math
import operator
import struct
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, TypeAlias

from mlirun.program.call import dlpack, tensors
from mlirun.program.call.arrays import HOST, READERS, Frame, Layout, reader_for
from mlirun.program.compile.compiled import Parameter
from mlirun.program.compile.elements import ELEMENTS, integer_range
from mlirun.runtime.devices.base import Device
from mlirun.support.errors import Error
from mlirun.targets.llvm import DEVICE_ARRAY, HOST_ARRAY

Packer: TypeAlias = Callable[[Any, Frame], Sequence[int]]

_MOST_KNOWN_LAYOUTS = 256
_DEVICE_NAMES = {dlpack.CUDA: "cuda", dlpack.ROCM: "rocm"}
_BITS = struct.Struct("q")


class ArgumentError(Error, TypeError, ValueError):
    """An argument that does not suit its parameter."""


class Unsuitable(Exception):
    """What an argument should have been, and what it was. The caller adds which one."""


def packer(parameter: Parameter, device: Device) -> Packer:
    if parameter.is_tensor:
        return partial(_pack_tensor, _array_packer(parameter, device))
    if parameter.kind != "scalar":
        return _array_packer(parameter, device)
    return (_float_packer if "f" in parameter.element else _integer_packer)(parameter.element)


def _kind_of(value: object) -> str:
    is_short = isinstance(value, int | float | str | None) and len(repr(value)) < 40
    return repr(value) if is_short else f"a value of type {type(value).__name__}"


def _integer_packer(element: str) -> Packer:
    allowed = integer_range(element)
    lowest, highest = allowed.start, allowed.stop - 1

    def pack(value: Any, frame: Frame) -> tuple[int]:
        try:
            number = operator.index(value)
        except TypeError:
            if getattr(value, "dtype", None) != "bool" or value.shape:
                raise Unsuitable("an integer", _kind_of(value)) from None
            number = int(value)
        if not lowest <= number <= highest:
            raise Unsuitable(f"an integer from {lowest} to {highest}", _kind_of(number))
        return (number - (number >> 63 << 64 if number > 0 else 0),)

    return pack


def _float_packer(element: str) -> Packer:
    size, _, code = ELEMENTS[element]
    layout = struct.Struct(f"={code}{8 - size}x")

    def pack(value: Any, frame: Frame) -> tuple[int, ...]:
        if type(value) is not float:
            is_real = hasattr(value, "__float__") and not getattr(value, "shape", ())
            if not is_real or "complex" in str(getattr(value, "dtype", "")):
                raise Unsuitable("a real number", _kind_of(value))
        try:
            return _BITS.unpack(layout.pack(value)) if code else (_bits(value, element),)
        except (OverflowError, struct.error):
            raise Unsuitable(f"a number within the range of {element}", _kind_of(value)) from None

    return pack


def _bits(value: float, element: str) -> int:
    from mlirun.ir.numbers import fitted_bits
    from mlirun.ir.types import FLOATS

    return fitted_bits(float(value), FLOATS[element])


def _array_packer(parameter: Parameter, device: Device) -> Packer:
    size = ELEMENTS[parameter.element].size
    alignment = size // 2 if parameter.element.startswith("complex") else size
    offset = parameter.offset or 0
    is_ranked, is_written = parameter.kind == "memref", "written" in parameter.effects
    known: dict[Any, tuple[int, tuple[int, ...]]] = {}

    def pack(array: Any, frame: Frame) -> Sequence[int]:
        reader = READERS.get(type(array)) or reader_for(type(array))
        if reader is None:
            raise Unsuitable("an array", _kind_of(array))
        try:
            address, key = reader.peek(array, frame, is_written)
        except (BufferError, RuntimeError, TypeError) as error:
            raise Unsuitable(
                "an array whose memory can be shared", f"one that says: {error}"
            ) from None
        typed_key = type(array), key  # The keys of two libraries may be equal by chance.
        found = known.get(typed_key)
        if found is None:
            if len(known) == _MOST_KNOWN_LAYOUTS:
                known.clear()
            found = known[typed_key] = _checked(parameter, reader.layout(key), device)
        if address % alignment:
            raise Unsuitable(f"elements aligned to {alignment} bytes", f"the address {address:#x}")
        if found[0] == HOST_ARRAY:  # A copy may be using it.
            frame.must_wait = True
        slots = (found[0], address - offset * size, offset, *found[1])
        if is_ranked:
            return slots
        descriptor = (ctypes.c_int64 * len(slots))(*slots)
        frame.kept += (descriptor,)
        return len(found[1]) // 2, ctypes.addressof(descriptor)

    return pack


def _pack_tensor(pack: Packer, array: Any, frame: Frame) -> Sequence[int]:
    with suppress(BufferError, RuntimeError, TypeError):  # `pack` says what is wrong with it.
        if (copy := tensors.dense(array)) is not array:
            array, frame.lasts = copy, False
            frame.kept += (copy,)
    return pack(array, frame)


def _shown(extents: Sequence[float | None]) -> str:
    return "[" + ", ".join("?" if each is None else f"{each:.15g}" for each in extents) + "]"


def _checked(parameter: Parameter, layout: Layout, device: Device) -> tuple[int, tuple[int, ...]]:
    """The mark of where the array is, and its sizes and strides."""
    accepted, shape = ELEMENTS[parameter.element].dtypes, layout.shape
    if layout.dtype not in accepted:
        raise Unsuitable(f"the dtype {' or '.join(accepted)}", layout.dtype)
    if parameter.kind == "memref":
        if len(shape) != len(parameter.shape):
            raise Unsuitable(f"rank {len(parameter.shape)}", f"rank {len(shape)}: {_shown(shape)}")
        if any(
            wanted not in (None, size) for wanted, size in zip(parameter.shape, shape, strict=True)
        ):
            raise Unsuitable(f"the shape {_shown(parameter.shape)}", _shown(shape))
    if "written" in parameter.effects and not layout.is_writable:
        raise Unsuitable("a writable array, since the program writes it", "a read-only one")
    if "freed" in parameter.effects:
        raise Unsuitable("memory that the program may deallocate", "an array that Python owns")
    if layout.device not in (HOST, (device.dlpack_type, device.ordinal)):
        kind, ordinal = layout.device
        given = f"{_DEVICE_NAMES.get(kind, f'DLPack device {kind}')}:{ordinal}"
        places = f"the host or on {device.name}" if device.dlpack_type else "the host"
        raise Unsuitable(f"an array on {places}", f"one on {given}")
    mark = HOST_ARRAY if layout.device == HOST else DEVICE_ARRAY
    return mark, (*shape, *_strides(parameter, layout))


def _strides(parameter: Parameter, layout: Layout) -> list[int]:
    dense = dlpack.row_major(layout.shape)
    free = (None,) * len(dense)
    wanted = free if parameter.kind == "unranked" else parameter.strides or dense
    strides = []
    for size, given, needed, usual in zip(layout.shape, layout.strides, wanted, dense, strict=True):
        if size == 1 or not math.prod(layout.shape):  # No step is ever taken.
            given = usual if needed is None else needed
        elif needed not in (None, given) or given % 1:
            plain = " (contiguous, in row-major order)" if wanted == dense else ""
            raise Unsuitable(f"the strides {_shown(wanted)}{plain}", _shown(layout.strides))
        strides.append(int(given))
    return strides
