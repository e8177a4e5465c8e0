"""Temporary buffers, tensor maps and aligned mirrors, and what they cost on each call."""

import re
import sys
from pathlib import Path

import numpy as np
import pytest

import mlirun
from mlirun.runtime.session.caller import Caller

from helpers import support
from helpers.observing import calls_of_python
from helpers.processes import finished
from helpers.support import function, launch

ARRAY = "memref<?xf32>"
VIEW = "memref<?xf32, strided<[1], offset: ?>>"


# Each round passes its number through a buffer of `n` elements, if there are any.
ROUNDS = function(
    "%n: index, %rounds: index, %out: memref<?xindex>",
    "scf.for %i = %c0 to %rounds step %c1 {",
    "%s = gpu.alloc (%n) : memref<?xindex>",
    "%has = arith.cmpi ne, %n, %c0 : index",
    launch("scf.if %has { memref.store %i, %s[%c0] : memref<?xindex> }"),
    launch("""scf.if %has {
      %v = memref.load %s[%c0] : memref<?xindex>
      memref.store %v, %out[%i] : memref<?xindex>
    }"""),
    "gpu.dealloc %s : memref<?xindex>",
    "}",
)


def test_empty_scratch_needs_no_python(device):
    program, out = mlirun.compile(ROUNDS, device), np.zeros(9, np.int64)
    program.f(0, 9, out)
    with calls_of_python() as names:
        program.f(0, 9, out)
    assert not {"_allocate", "_free", "_spill", "_end_spill"} & set(names)
    program.f(5, 9, out)
    assert list(out) == list(range(9))


@pytest.mark.parametrize("size", [5, 1 << 18])
def test_vulkan_does_not_wait_for_scratch(size, monkeypatch):
    support.need_device("vulkan")
    program, waits, wait = mlirun.compile(ROUNDS, "vulkan"), [], Caller.wait
    monkeypatch.setattr(Caller, "wait", lambda self: waits.append(wait(self)))

    def count(rounds):
        waits.clear()
        program.f(size, rounds, out := np.zeros(rounds, np.int64))
        assert list(out) == list(range(rounds))
        return len(waits)

    assert count(40) == count(2)


def test_vulkan_destroys_spare_buffers_only_once_they_are_unused():
    support.need_device("vulkan")
    growing = ROUNDS.replace(
        "%s = gpu.alloc (%n)",
        """%more = arith.muli %n, %i : index
      %all = arith.addi %more, %n : index
      %s = gpu.alloc (%all)""",
    )
    out = np.zeros(24, np.int64)
    mlirun.compile(growing, "vulkan").f(1 << 17, 24, out)
    assert list(out) == list(range(24))


def _where(name, place):
    """Stores the low bits of the address that a launch gets for a view's first element."""
    return launch(f"""
      %base = memref.extract_aligned_pointer_as_index %{name} : {VIEW} -> index
      %b, %offset, %size, %step = memref.extract_strided_metadata %{name}
          : {VIEW} -> memref<f32>, index, index, index
      %low = affine.apply affine_map<(base, at) -> ((base + at * 4) mod 16)>(%base, %offset)
      memref.store %low, %out[%c{place}] : memref<2xindex>
      %x = memref.load %{name}[%c0] : {VIEW}
      %y = arith.addf %x, %x : f32
      memref.store %y, %{name}[%c0] : {VIEW}""")


TWO_VIEWS = function(
    f"%a: {ARRAY}, %first: index, %second: index, %out: memref<2xindex>",
    "%c8 = arith.constant 8 : index",
    f"%p = memref.subview %a[%first] [%c8] [1] : {ARRAY} to {VIEW}",
    f"%q = memref.subview %a[%second] [%c2] [1] : {ARRAY} to {VIEW}",
    _where("p", 0),
    _where("q", 1),
)


@pytest.mark.parametrize("reach", ["view", "allocation"])
@pytest.mark.parametrize("kind", ["vulkan", "cuda"])
def test_an_aligned_first_element_stays_aligned(kind, reach):
    support.need_device(kind)
    exposing = r"memref.extract_aligned_pointer_as_index (.*) -> index"
    text = re.sub(exposing, r"mlirun.address_of \1", TWO_VIEWS) if reach == "view" else TWO_VIEWS
    program = mlirun.compile(text, kind)
    whole, out = np.zeros(64, "f4"), np.zeros(2, np.int64)
    a = whole[(4 - whole.ctypes.data) % 16 // 4 :][:32]  # Its element 3 is aligned.
    for first, second in (0, 3), (3, 7), (0, 15):
        a[:] = 1
        program.f(a, first, second, out)
        assert list(out) == [0, 0]  # The array alone gets an aligned mirror too.
        assert list(np.flatnonzero(a == 2)) == [first, second]


TILE = "memref<2x8x16xf32, 3>"
MAP = (
    f"!nvgpu.tensormap.descriptor<tensor = {TILE}, swizzle = swizzle_64b, l2promo = none,"
    " oob = zero, interleave = none>"
)
WINDOWS = "memref<3x?x16xf32, strided<[4, ?, 1], offset: ?>>"
# As a scheduler writes it: the map is of the array if that is aligned, and else of a copy.
MAPPED = f"""memref.global "private" @tile : {TILE}
func.func @f(%a: {ARRAY}, %rows: index, %pitch: index, %room: index) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c2 = arith.constant 2 : index
  %c4 = arith.constant 4 : index
  %c8 = arith.constant 8 : index
  %c16 = arith.constant 16 : index
  %address = mlirun.address_of %a : {ARRAY}
  %rest = arith.remui %address, %c16 : index
  %suits = arith.cmpi eq, %rest, %c0 : index
  %n = arith.select %suits, %c0, %room : index
  %s = gpu.alloc (%n) : {ARRAY}
  %source = scf.if %suits -> {ARRAY} {{ scf.yield %a : {ARRAY} }} else {{ scf.yield %s : {ARRAY} }}
  %v = memref.reinterpret_cast %source to offset: [%c4], sizes: [3, %rows, 16],
      strides: [4, %pitch, 1] {{mlirun.within}} : {ARRAY} to {WINDOWS}
  %any = memref.cast %v : {WINDOWS} to memref<*xf32>
  %map = nvgpu.tma.create.descriptor %any box[%c2, %c8, %c16] : memref<*xf32> -> {MAP}
  gpu.launch blocks(%x, %y, %z) in (%gx = %c1, %gy = %c1, %gz = %c1)
             threads(%t, %ty, %tz) in (%bx = %c1, %by = %c1, %bz = %c1) {{
    %tile = memref.get_global @tile : {TILE}
    nvgpu.tma.prefetch.descriptor %map : {MAP}
    nvgpu.tma.async.store %tile to %map[%c0, %c0, %c0] : {TILE} -> {MAP}
    gpu.terminator
  }}
  gpu.dealloc %s : {ARRAY}
  return
}}"""

# The double's device memory is the host's, so an array of NumPy can pass for one of CuPy.
PRELUDE = """
import ctypes, sys, numpy as np, mlirun, pytest
from types import SimpleNamespace as Bag
from faults.test_scratch_and_maps import MAPPED
from helpers.observing import calls_of_python

class OnDevice:
    def __init__(self, a):
        self.data, self.dtype = Bag(ptr=a.ctypes.data, device_id=0), a.dtype
        self.shape, self.strides = a.shape, a.strides

cuda = Bag(get_current_stream=lambda _: Bag(ptr=77), runtime=Bag(is_hip=False))
sys.modules["cupy"] = Bag(ndarray=OnDevice, cuda=cuda)
f, driver, maps = mlirun.compile(MAPPED, "cuda").f, ctypes.CDLL("libcuda.so.1"), []
count = lambda name: ctypes.c_int.in_dll(driver, name).value

@ctypes.CFUNCTYPE(None, ctypes.POINTER(ctypes.c_void_p))
def on_launch(parameters):
    address = ctypes.c_uint64.from_address(parameters[0]).value
    maps.append((address, *(ctypes.c_uint32 * 11).from_address(parameters[0] + 8)))
    ctypes.c_float.from_address(address + 4 * (2 * 4 + 4 * 8 + 15)).value += 1  # Its last element.

ctypes.c_void_p.in_dll(driver, "on_launch").value = ctypes.cast(on_launch, ctypes.c_void_p).value
whole = np.zeros(99, "f4")
aligned = whole[-whole.ctypes.data % 16 // 4 :]
WORDS = 7, 2, 3, 16, 5, 3, 32, 16, 16, 8, 2
"""


@pytest.fixture(scope="module")
def with_double(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cuda")
    headers, here = Path(support.need_cuda_file("include/cuda.h")).parent, Path(__file__).parent
    words = "-shared", "-fPIC", f"-I{headers}", "-o", folder / "libcuda.so.1"
    support.call(support.need_tool("cc"), *words, here / "cuda_double.c")
    env = {"LD_LIBRARY_PATH": str(folder), "MAJOR": "9", "PYTHONPATH": str(here.parent)}

    def run(script):
        done = finished([sys.executable, "-c", PRELUDE + script], env=env)
        assert done.returncode == 0, done.stderr

    return run


def test_a_warm_call_with_maps_and_scratch_neither_runs_python_nor_waits(with_double):
    with_double("""
f(OnDevice(aligned[1:]), 5, 8, 64)
before = count("waits"), count("pool_calls"), driver.held()
with calls_of_python() as names:
    f(OnDevice(aligned), 5, 8, 64)
    assert maps[-1] == (aligned.ctypes.data + 16, *WORDS)
    f(OnDevice(aligned[1:]), 5, 8, 64)
    assert maps[-1][0] % 256 == 16 and maps[-1][1:] == WORDS
assert (names, count("waits"), count("pool_calls"), driver.held()) == ([], *before)
""")


def test_a_map_follows_overlapping_rows_through_a_mirror(with_double):
    with_double("""
aligned[:] = expected = np.arange(len(aligned))
with calls_of_python() as names:
    f(aligned, 5, 8, 64)
assert "_mirror" in names and "_encode_memref" not in names
assert maps[-1][0] != aligned.ctypes.data + 16 and maps[-1][1:] == WORDS
expected[4 + 2 * 4 + 4 * 8 + 15] += 1
assert list(aligned) == list(expected)
""")


def test_a_failed_call_says_why_and_frees_its_scratch(with_double):
    with_double("""
f(OnDevice(aligned[1:]), 5, 8, 64)
for rows, pitch, room, words in [
    (5, 7, 64, "each row to start at a multiple of 16"),
    (0, 8, 64, "an empty memref"),
    (5, 8, 1 << 40, "out of memory on cuda"),
    (5, 8, -1, "negative or too large"),
]:
    with pytest.raises(mlirun.RunError, match=words):
        f(OnDevice(aligned[1:]), rows, pitch, room)
    assert driver.held() == 1  # The arena.
""")


def test_a_loop_of_launches_becomes_a_graph_that_follows_its_sizes(with_double):
    with_double("""
from running.test_warm_calls import ROUNDS
ctypes.c_void_p.in_dll(driver, "on_launch").value = None
rounds = mlirun.compile(ROUNDS, "cuda").rounds
for size in 3, 3, 50:
    blocks, replays = count("blocks"), count("replays")
    rounds(OnDevice(np.zeros(size, "i")), 300, 7, 1)
    assert count("blocks") - blocks == 600 * size
    assert count("replays") - replays >= 9
""")
