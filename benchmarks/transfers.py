"""Allocating on CUDA, copying a host array there and back, and freeing; against the same from C."""

import ctypes
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import harness
from benchmarks.harness import Row

SIZES = {"4 KiB": (4 << 10, 500), "256 MiB": (256 << 20, 1)}  # Bytes, and repeats.


def measure() -> Iterator[Row]:
    harness.need_device("cuda")
    peer = harness.build("transfers.cu", "nvcc").time_there_and_back
    peer.restype, peer.argtypes = ctypes.c_double, [ctypes.c_int, *[ctypes.c_void_p] * 3]
    source = (harness.SOURCES / "transfers.mlir").read_text()
    ours = harness.timed_loop(source, "there_and_back", ["memref<?xi8>"] * 2, "cuda")
    for label, (size, repeats) in SIZES.items():
        given = np.random.default_rng(0).integers(-128, 128, size, np.int8)
        found, peers = np.zeros((2, size), np.int8)
        times = harness.interleaved(
            partial(ours, repeats, given, found),
            partial(peer, repeats, given.ctypes.data, peers.ctypes.data, size),
            rounds=5,
        )
        assert np.array_equal(found, given)
        yield Row(f"{label} there and back", *times, "The same, from C", device="cuda")
