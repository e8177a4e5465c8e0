"""A small launch on Vulkan, against an empty submit and wait from C; and the copies in a loop.

The peer finds Vulkan's headers where the compiler does, which includes the folders in CPATH.
"""

import ctypes
import subprocess
from collections.abc import Iterator
from functools import partial

import numpy as np

from benchmarks import harness
from benchmarks.harness import Row
from mlirun.runtime import devices

QUEUED, WAITED, COUNTED = 20_000, 2_000, 100
TYPES = ["memref<?xf32>"] * 2
PEER = "An empty submit and wait, from C"


def measure() -> Iterator[Row]:
    harness.need_device("vulkan")
    try:
        peer = harness.build("submit.c", "gcc", "-ldl")
    except subprocess.CalledProcessError:
        raise harness.Unavailable(
            "the peer does not build; put Vulkan's headers in CPATH"
        ) from None
    peer.time_empty_submit.restype = ctypes.c_double
    source = (harness.SOURCES / "vulkan.mlir").read_text()
    step = np.ones(32, np.float32)

    for how, function, repeats in (
        ("waited for", "add_and_wait", WAITED),
        ("queued", "add_to", QUEUED),
    ):
        loop, total = harness.timed_loop(source, function, TYPES, "vulkan"), np.zeros_like(step)
        times = harness.interleaved(
            partial(loop, repeats, total, step), partial(peer.time_empty_submit, WAITED)
        )
        assert (total == (harness.ROUNDS + 1) * (repeats + 1)).all()
        yield Row(f"A launch on Vulkan, {how}", *times, PEER, device="vulkan")

    counts = devices.open_device("vulkan").queue.record
    uploads, downloads = counts.uploads, counts.downloads
    loop(COUNTED - 1, total, step)
    what = f"{COUNTED} launches on Vulkan over 2 host buffers"
    yield Row(
        f"{what}, to the device", counts.uploads - uploads, 2, "One a buffer", "copies", "vulkan"
    )
    yield Row(f"{what}, back", counts.downloads - downloads, 2, "One a buffer", "copies", "vulkan")
