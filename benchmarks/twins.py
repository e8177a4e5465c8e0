"""Runs a case, as MLIR or as one of its twins.

A runner takes a count of repeats and the arrays. It makes one call that is not counted, which
moves the data, and gives the seconds of each of the others.
"""

import ctypes
import re
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.cases import Case

Runner = Callable[..., float]
_MOST_ARGUMENTS = 8


class Launch(ctypes.Structure):
    """`Launch` of sources/twin.h."""

    _fields_ = (
        ("code", ctypes.c_char_p),
        ("name", ctypes.c_char_p),
        ("grid", ctypes.c_size_t * 2),
        ("block", ctypes.c_size_t * 2),
        ("arrays", ctypes.c_size_t),
        ("sizes", ctypes.c_size_t),
        ("host", ctypes.c_void_p * _MOST_ARGUMENTS),
        ("bytes", ctypes.c_size_t * _MOST_ARGUMENTS),
        ("size", ctypes.c_int * _MOST_ARGUMENTS),
    )


def _launch(case: Case, code: bytes, arrays: tuple[np.ndarray, ...]) -> Launch:
    hosts, lengths = tuple(a.ctypes.data for a in arrays), tuple(a.nbytes for a in arrays)
    shape = case.grid, case.block, len(arrays), len(case.sizes)
    return Launch(code, case.name.encode(), *shape, hosts, lengths, case.sizes)


def in_mlir(case: Case, device: str) -> Runner:
    source = case.path().read_text()
    parameters = re.findall(rf"@{case.name}\((.*)\)", source)[0]
    return harness.timed_loop(source, case.name, re.findall(r"!\w+", parameters), device)


def in_cuda_c(case: Case) -> Runner:
    time_twin = harness.build("twin.cu", "nvcc").time_twin
    time_twin.restype = ctypes.c_double
    with tempfile.TemporaryDirectory() as folder:
        cubin = Path(folder, "twin.cubin")
        command = ["nvcc", "-O3", "-arch=native", "-cubin", case.path("cu"), "-o", cubin]
        subprocess.run(command, check=True)
        code = cubin.read_bytes()
    return lambda repeats, *arrays: time_twin(ctypes.byref(_launch(case, code, arrays)), repeats)


@cache
def _opencl() -> ctypes.CDLL:
    try:
        peer = harness.build("twin.c", "gcc", "-l:libOpenCL.so.1")
    except subprocess.CalledProcessError:
        raise harness.Unavailable("the peer needs OpenCL's loader and headers") from None
    peer.open_device.restype, peer.build_kernel.restype = ctypes.c_char_p, ctypes.c_void_p
    peer.time_twin.restype = ctypes.c_double
    return peer


def pocl() -> str:
    """The name and version of PoCL, which must drive the first CPU device of OpenCL."""
    if found := re.search(rb"PoCL \d+\.\d+", _opencl().open_device() or b""):
        return found[0].decode()
    raise harness.Unavailable("PoCL is not installed")


def in_opencl_c(case: Case, source: str | None = None, waits: bool = False) -> Runner:
    if not _opencl().open_device():
        raise harness.Unavailable("OpenCL has no CPU device")
    peer, code = _opencl(), (source or case.path("cl").read_text()).encode()
    kernel = ctypes.c_void_p(peer.build_kernel(ctypes.byref(_launch(case, code, ()))))
    return lambda repeats, *arrays: peer.time_twin(
        kernel, ctypes.byref(_launch(case, code, arrays)), waits, repeats
    )


def checked(case: Case, run: Runner, repeats: int) -> Callable[[], float]:
    """A contender for `harness.interleaved`, which has given the right answer."""
    output = case.output()
    run(0, *case.inputs, output)
    case.check(output)
    return partial(run, repeats, *case.inputs, output)
