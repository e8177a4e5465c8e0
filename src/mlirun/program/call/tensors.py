"""The arrays that stand for tensors: any layout on the way in, and the caller's kind coming out."""

from __future__ import annotations

import mmap
import sys
from collections.abc import Callable, Sequence
from ctypes import c_size_t, c_void_p
from functools import partial
from math import prod
from typing import Any, NamedTuple

from mlirun.program.call import dlpack
from mlirun.program.call.arrays import Frame, reader_for
from mlirun.program.compile.elements import ELEMENTS, numpy_dtype
from mlirun.runtime.native import bridge
from mlirun.support.errors import RunError

_WORTH_HUGE_PAGES = 4 << 20  # Bytes.


def _is_instance(value: object, module: str, *names: str) -> bool:
    return any(isinstance(value, getattr(sys.modules.get(module), x, ())) for x in names)


def _is_on_host(array: Any) -> bool:
    if _is_instance(array, "numpy", "ndarray", "generic"):
        return True
    return array.__dlpack_device__()[0] in dlpack.ON_HOST


def dense(array: Any) -> Any:
    """The array if it is in row-major order without gaps, or else such a copy, where it is."""
    if _is_instance(array, "torch", "Tensor"):
        is_dense = array.layout is not sys.modules["torch"].strided or array.is_contiguous()
        return array if is_dense else array.detach().contiguous()
    if _is_instance(array, "cupy", "ndarray"):
        return array if array.flags.c_contiguous else array.copy("C")
    if _is_instance(array, "numpy", "ndarray", "generic"):
        return sys.modules["numpy"].require(array, array.dtype.newbyteorder("="), "CA")
    if hasattr(array, "__dlpack__") and _is_on_host(array):
        _, shape, strides, *_ = dlpack.export(array, None)[2]
        if any(
            n > 1 and x != y
            for n, x, y in zip(shape, strides, dlpack.row_major(shape), strict=True)
        ):
            import numpy as np

            return np.from_dlpack(array).copy("C")
    return array


def model_among(arguments: Sequence[Any]) -> Any:
    """The argument whose kind and device the results get: the first on a device, or the first."""
    arrays = [each for each in arguments if hasattr(each, "__dlpack_device__")]
    return min(arrays, key=_is_on_host, default=None)


class Blank(NamedTuple):
    """Room for a result. `finish` gives the array once that has been filled."""

    address: int
    finish: Callable[[], Any]
    is_on_device: bool = False


def torch_maker(shape: tuple[int, ...], element: str, device: Any) -> Callable[[], Any]:
    """What makes new tensors. Large ones on the host ask for huge pages, as NumPy's arrays do."""
    torch, (size, dtypes, _) = sys.modules["torch"], ELEMENTS[element]
    if not hasattr(torch, dtypes[0]):
        raise RunError(f"a result has the dtype {dtypes[0]}, which torch lacks; pass NumPy arrays")
    make = partial(torch.empty, shape, dtype=getattr(torch, dtypes[0]), device=device)
    if device.type != "cpu" or prod(shape) * size < _WORTH_HUGE_PAGES:
        return make

    def make_large() -> Any:
        tensor = make()
        gap = -tensor.data_ptr() % mmap.PAGESIZE
        start, length = c_void_p(tensor.data_ptr() + gap), c_size_t(tensor.nbytes - gap)
        bridge.libc.madvise(start, length, mmap.MADV_HUGEPAGE)
        return tensor

    return make_large


def blank_like(model: Any, shape: tuple[int, ...], element: str, frame: Frame) -> Blank:
    name = ELEMENTS[element].dtypes[0]
    if _is_instance(model, "torch", "Tensor"):
        tensor = torch_maker(shape, element, model.device)()
        return Blank(tensor.data_ptr(), lambda: tensor, not tensor.is_cpu)
    import numpy as np

    dtype = numpy_dtype(element)
    if _is_instance(model, "cupy", "ndarray"):
        with model.device:
            array = sys.modules["cupy"].empty(shape, dtype)
        return Blank(array.data.ptr, lambda: array, is_on_device=True)
    is_foreign = hasattr(model, "__array_namespace__") and not isinstance(model, np.ndarray)
    if is_foreign and not _is_on_host(model):
        made = _checked(
            model.__array_namespace__().empty(shape, dtype=dtype, device=model.device), name
        )
        reader = reader_for(type(made))
        assert reader is not None
        return Blank(reader.peek(made, frame, False)[0], lambda: made, is_on_device=True)
    plain = np.empty(shape, dtype)
    if not is_foreign:
        return Blank(plain.ctypes.data, lambda: plain)
    convert = model.__array_namespace__().asarray
    return Blank(plain.ctypes.data, lambda: _checked(convert(plain, device=model.device), name))


def _checked(array: Any, dtype: str) -> Any:
    """JAX quietly takes 32 bits for 64."""
    if not str(array.dtype).endswith(dtype):
        raise RunError(
            f"a result has the dtype {dtype}, which the library of the arguments would change to"
            f" {array.dtype}; in JAX, set 'jax_enable_x64'"
        )
    return array
