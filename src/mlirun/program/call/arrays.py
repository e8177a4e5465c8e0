"""Finding out where a caller's array is, and how it is laid out."""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from mlirun.program.call import dlpack

_LEGACY_STREAM = 1  # DLPack's number for CUDA's null stream.


class Layout(NamedTuple):
    dtype: str
    shape: tuple[int, ...]
    strides: tuple[float, ...]  # In elements; a fraction if they do not lie in step.
    device: tuple[int, int]  # DLPack's type and number.
    is_writable: bool


class Frame:
    """What one call has learnt from its arguments."""

    find_stream: Callable[[], int] | None = None  # The caller's current stream.
    must_wait = False  # An array's owner does not follow that stream.
    arguments: Sequence[Any] = ()
    kept: tuple[Any, ...] = ()
    tensors: tuple[Any, ...] = ()  # Those of torch, whose memory may move.
    written: tuple[Any, ...] = ()  # Some of those.
    lasts = True  # Otherwise something was done for this very call, such as ordering streams.


class Reader(NamedTuple):
    """`peek` is quick: it gives the first element's address, and a key that `layout` explains.

    It is told whether the program writes the array.
    """

    peek: Callable[[Any, Frame, bool], tuple[int, Any]]
    layout: Callable[[Any], Layout]


HOST = dlpack.CPU, 0


def _peek_numpy(array: Any, frame: Frame, is_written: bool) -> tuple[int, Hashable]:
    address, is_read_only = array.__array_interface__["data"]
    return address, (array.dtype, array.shape, array.strides, is_read_only)


def _numpy_layout(key: Any) -> Layout:
    dtype, shape, strides, is_read_only = key
    name = dtype.name if dtype.isnative else f"{dtype.name} in the other byte order"
    steps = tuple(stride / (dtype.itemsize or 1) for stride in strides)
    return Layout(name, shape, steps, HOST, not is_read_only)


def _numpy_reader() -> Reader:
    return Reader(_peek_numpy, _numpy_layout)


def _peek_dlpack(array: Any, frame: Frame, is_written: bool) -> tuple[int, Hashable]:
    stream = None
    if array.__dlpack_device__()[0] in dlpack.WITH_STREAMS:
        stream = (frame.find_stream() if frame.find_stream else 0) or _LEGACY_STREAM
        frame.find_stream = frame.find_stream or null_stream
        frame.must_wait = True
    capsule, address, layout = dlpack.export(array, stream)
    frame.kept += (capsule,)
    frame.lasts = False
    is_immutable = type(array).__module__.startswith("jax")  # It exports without saying so.
    return address, Layout(*layout[:-1], layout[-1] and not is_immutable)


def null_stream() -> int:
    return 0


def _torch_reader() -> Reader:
    torch = sys.modules["torch"]
    finders: dict[int, Callable[[], int]] = {}
    gpu = dlpack.ROCM if torch.version.hip else dlpack.CUDA

    def finder(ordinal: int) -> Callable[[], int]:
        raw = getattr(torch._C, "_cuda_getCurrentRawStream", None)  # Ten times as quick.
        ask = raw or (lambda number: torch.cuda.current_stream(number).cuda_stream)
        return finders.setdefault(ordinal, partial(ask, ordinal))

    def peek(tensor: Any, frame: Frame, is_written: bool) -> tuple[int, Hashable]:
        if not (tensor.is_cuda or tensor.is_cpu):
            raise TypeError(f"it is on the device {tensor.device}")
        _check_storage(tensor)
        if tensor.is_neg() or tensor.is_conj():
            if is_written:
                raise TypeError("it is a negated or conjugated view, which cannot be written")
            tensor, frame.lasts = tensor.detach().resolve_conj().resolve_neg(), False
        frame.tensors += (tensor,)
        frame.written += (tensor,) * is_written
        ordinal = tensor.get_device()
        if tensor.is_cuda:
            own = finders.get(ordinal) or finder(ordinal)
            if frame.find_stream is None:
                frame.find_stream = own
            elif frame.find_stream is not own:
                return _peek_dlpack(tensor.detach(), frame, is_written)
        return tensor.data_ptr(), (tensor.dtype, tensor.shape, tensor.stride(), ordinal)

    def layout(key: Any) -> Layout:
        if isinstance(key, Layout):
            return key
        dtype, shape, strides, ordinal = key
        device = HOST if ordinal < 0 else (gpu, ordinal)
        return Layout(str(dtype).removeprefix("torch."), tuple(shape), strides, device, True)

    return Reader(peek, layout)


def span_of(tensor: Any) -> int:
    """How many elements of its storage a tensor of torch reaches over."""
    if not tensor.numel() or tensor.is_contiguous():
        return int(tensor.numel())
    pairs = zip(tensor.shape, tensor.stride(), strict=True)
    return int(sum((size - 1) * stride for size, stride in pairs) + 1)


def _check_storage(tensor: Any) -> None:
    if span := span_of(tensor):
        storage = tensor.untyped_storage()
        needed = (tensor.storage_offset() + span) * tensor.element_size()
        if storage.device.type == "meta" or not storage.data_ptr() or storage.nbytes() < needed:
            raise TypeError("it has no storage for its elements")


@cache
def version_raiser() -> Callable[[tuple[Any, ...]], object]:
    """Tells torch's autograd that some tensors are being written."""
    torch = sys.modules["torch"]
    raiser: Callable[[tuple[Any, ...]], object] = torch._C._increment_version
    if torch.__version__ >= (2, 5):
        return raiser
    return lambda tensors: [raiser(each) for each in tensors if not each.is_inference()]


def _cupy_reader() -> Reader:
    current = sys.modules["cupy"].cuda.get_current_stream

    @cache
    def finder(ordinal: int) -> Callable[[], int]:
        return lambda: current(ordinal).ptr

    def peek(array: Any, frame: Frame, is_written: bool) -> tuple[int, Hashable]:
        data = array.data
        own = finder(data.device_id)
        if frame.find_stream is None:
            frame.find_stream = own
        elif frame.find_stream is not own:
            return _peek_dlpack(array, frame, is_written)
        return data.ptr, (array.dtype, array.shape, array.strides, data.device_id)

    def layout(key: Any) -> Layout:
        if isinstance(key, Layout):
            return key
        gpu = dlpack.ROCM if sys.modules["cupy"].cuda.runtime.is_hip else dlpack.CUDA
        return _numpy_layout((*key[:3], False))._replace(device=(gpu, key[3]))

    return Reader(peek, layout)


READERS: dict[type, Reader] = {}


def reader_for(kind: type) -> Reader | None:
    """None for what is not an array."""
    for module, name, make in (
        ("numpy", "ndarray", _numpy_reader),
        ("torch", "Tensor", _torch_reader),
        ("cupy", "ndarray", _cupy_reader),
    ):
        base = getattr(sys.modules.get(module), name, None)
        if base is not None and issubclass(kind, base):
            return READERS.setdefault(kind, READERS.setdefault(base, make()))
    if hasattr(kind, "__dlpack__"):
        return READERS.setdefault(kind, Reader(_peek_dlpack, lambda key: key))
    return None
