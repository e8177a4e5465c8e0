"""Shaders on a driver that they were not compiled for, and on AMD's, which needs no card."""

import re
import sys
from functools import reduce
from pathlib import Path

import numpy as np
import pytest

import mlirun
from mlirun.runtime import devices

from helpers import support
from helpers.support import function, launch


@pytest.mark.slow
@pytest.mark.parametrize("family", ["navi21", "vega10"])
def test_radv_builds_the_tests_shaders(family):
    drivers = list(Path("/usr/share/vulkan/icd.d").glob("radeon_icd*.json"))
    if not drivers:
        support.absent("radv", "install mesa-vulkan-drivers")
    env = {"RADV_FORCE_FAMILY": family, "PYTHONPATH": str(support.ROOT / "tests")}
    env |= dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), str(drivers[0]))
    env |= {"MLIRUN_VULKAN_VALIDATE": "0", "MESA_SHADER_CACHE_DISABLE": "true"}
    done = support.call(sys.executable, "-m", "helpers.shader_builds", env=env)
    found = re.fullmatch(rf"(\d+) pipelines on .*{family}.*\n", done.stdout, re.IGNORECASE)
    assert found and int(found[1]) > 100, done.stdout + done.stderr


@pytest.mark.parametrize("trips", [1000, 100_000])
def test_a_loop_that_was_compiled_for_another_device_is_whole_or_an_error(trips):
    support.need_device("vulkan")
    body = """%n = memref.load %m[] : memref<index>
      %sum = scf.for %i = %c0 to %n step %c1 iter_args(%s = %c0) -> index {
        %t = arith.xori %s, %i : index
        %u = arith.addi %t, %c1 : index
        scf.yield %u : index
      }
      memref.store %sum, %m[] : memref<index>"""
    text = function(
        "",
        f"%m = memref.alloc() : memref<index>\n%trips = arith.constant {trips} : index",
        "memref.store %trips, %m[] : memref<index>",
        launch(body),
        "%r = memref.load %m[] : memref<index>\nvector.print %r : index",
        name="main",
    )
    nowhere = dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), "/absent.json")
    compiled = support.call("mlirun", "compile", "-", "--target", "vulkan", stdin=text, env=nowhere)
    done = support.call(
        "mlirun-runner", "--entry-point-result=void", stdin=compiled.stdout, status=None
    )
    if trips > (devices.open_device("vulkan").target.most_iterations or trips):
        assert (done.returncode, done.stdout) == (1, "") and "cut a loop short" in done.stderr
    else:
        assert done.stdout == f"{reduce(lambda s, i: (s ^ i) + 1, range(trips), 0)}\n"


def test_a_word_that_a_wide_comparison_chose_outlasts_a_barrier(device):
    """With AVX2, this ended the process on lavapipe."""
    body = """%first = memref.load %in[%tx] : memref<?xi32>
      %second = memref.load %in[%c0] : memref<?xi32>
      %x = arith.index_cast %first : i32 to index
      %y = arith.index_cast %second : i32 to index
      %most = arith.maxui %x, %y : index
      scf.for %i = %c0 to %n step %c1 { gpu.barrier }
      memref.store %most, %out[%tx] : memref<?xindex>"""
    text = function("%in: memref<?xi32>, %out: memref<?xindex>, %n: index", launch(body, block=33))
    given, out = np.arange(33, dtype=np.int32) * 7 % 10 + 1, np.zeros(33, np.int64)
    given[0] = 5
    mlirun.compile(text, device).f(given, out, 2)
    assert np.array_equal(out, np.maximum(given, 5))
