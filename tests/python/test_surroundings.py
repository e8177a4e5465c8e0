"""What a program must leave as it found it, and what it takes from around it."""

import ctypes
import gc
import re
import sys
from pathlib import Path

import numpy as np
import pytest

import mlirun
from mlirun.runtime import devices
from mlirun.support.interpreter import tuned_for_ir

from helpers import support
from helpers.processes import finished
from helpers.support import function, launch


@pytest.fixture
def library(tmp_path):
    def build(name, code):
        path = tmp_path / f"lib{name}.so"
        words = "-shared", "-fPIC", "-xc", "-", "-o", path
        support.call(support.need_tool("cc"), *words, stdin=code)
        return path

    return build


def calling(name, in_kernel=False):
    call = f"%x = func.call @{name}() : () -> i32\nmemref.store %x, %m[] : memref<i32>"
    return f"func.func private @{name}() -> i32\n" + function(
        "", "%m = memref.alloca() : memref<i32>", launch(call) if in_kernel else call,
        "%r = memref.load %m[] : memref<i32>", results="i32", returned="%r", name="main",
    )  # fmt: skip


@pytest.mark.parametrize("in_kernel", [False, True])
def test_a_program_s_libraries_see_each_other_and_no_others(library, in_kernel):
    programs = []
    for n in (1, 2):
        outer = library(f"outer{n}", "int inner(void); int outer(void) { return 10 * inner(); }")
        inner = library(f"inner{n}", f"int inner(void) {{ return {n}; }}")
        programs.append(
            mlirun.compile(calling("outer", in_kernel), "cpu", shared_libs=[outer, inner])
        )
    assert [each.main() for each in programs] == [10, 20]
    with pytest.raises(mlirun.Error, match="outer"):
        mlirun.compile(calling("outer", in_kernel), "cpu")


def test_a_library_s_own_definition_wins(library):
    own = library("own", "int rtclock(void) { return 5; } int rand(void) { return 6; }")
    found = [mlirun.compile(calling(x), "cpu", shared_libs=own).main() for x in ("rtclock", "rand")]
    assert found == [5, 6]


HOOKS = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
static int hidden(void) { return 7; }
struct Entry { size_t length; void *value; char name[8]; };
struct Map { struct Entry **buckets; unsigned size, items, removed, entry_size; };
void __mlir_execution_engine_init(struct Map *map) {
  map->buckets = calloc(map->size = 16, 12), map->items = 1;
  *(map->buckets[3] = malloc(24)) = (struct Entry){5, hidden, "seven"};
  printf("init %u\n", map->entry_size), fflush(stdout);
}
void __mlir_execution_engine_destroy(void) { puts("destroy"), fflush(stdout); }
"""


def test_a_library_is_started_and_ended_as_under_upstream(library, capfd):
    path = library("hooks", HOOKS)
    program = mlirun.compile(calling("seven"), "cpu", shared_libs=path)
    assert (program.main(), capfd.readouterr().out) == (7, "init 16\n")
    del program
    gc.collect()
    assert capfd.readouterr().out == "destroy\n"
    lowered = support.opt(calling("seven"), "--convert-to-llvm", "--reconcile-unrealized-casts")
    flags = "--entry-point-result=i32", f"--shared-libs={path}"
    ours = support.call("mlirun-runner", *flags, stdin=lowered).stdout
    assert sorted(ours.split("\n")) == ["", "7", "destroy", "init 16"]


def test_upstream_s_own_library_gives_its_symbols(tmp_path):
    folder = Path(support.upstream("mlir-runner")).resolve().parents[1] / "lib"
    (tmp_path / "libtasks.so").symlink_to(next(folder.glob("libmlir_async_runtime.so*")))
    script = f"""from mlirun.runtime.link.shared import SharedLibrary
print("mlirAsyncRuntimeExecute" in SharedLibrary({str(tmp_path / "libtasks.so")!r})._exported)"""
    assert finished([sys.executable, "-c", script]).stdout == "True\n"


@pytest.mark.slow
def test_the_process_s_settings_stay_as_they_were(device):
    text = function(
        "%m: memref<index>", launch("gpu.barrier\nmemref.store %c3, %m[] : memref<index>")
    )
    script = f"""import gc, subprocess, sys, numpy, mlirun
def settings():
    own = subprocess.run(["env"], capture_output=True).stdout
    return own, sys.getrecursionlimit(), gc.get_threshold(), gc.isenabled(), gc.get_freeze_count()
before = settings()
mlirun.compile({text!r} + "// {device}", {device!r}).f(numpy.zeros((), "i8"))
print(settings() == before)"""
    assert finished([sys.executable, "-c", script]).stdout == "True\n"


def test_what_the_application_sets_during_a_compile_stays():
    limit, thresholds = sys.getrecursionlimit(), gc.get_threshold()
    with tuned_for_ir():
        sys.setrecursionlimit(5000), gc.set_threshold(1234)
    found = sys.getrecursionlimit(), gc.get_threshold()[0]
    sys.setrecursionlimit(limit), gc.set_threshold(*thresholds)
    assert found == (5000, 1234)


def test_the_next_device_takes_over_unless_one_was_named(monkeypatch, capsys):
    support.need_device("vulkan")
    vulkan = devices.open_device("vulkan")
    lacking = tuple(x for x in vulkan.target.capabilities if x != "Float64")
    monkeypatch.setattr(vulkan, "target", vulkan.target._replace(capabilities=lacking))
    monkeypatch.setattr(devices, "by_preference", lambda: iter(["vulkan", "cpu"]))
    text = function(
        "%m: memref<2xf64>", "linalg.sqrt ins(%m : memref<2xf64>) outs(%m : memref<2xf64>)"
    )
    values = np.array([4.0, 9.0])
    mlirun.compile(text).f(values)
    assert values.tolist() == [2, 3]
    assert re.fullmatch(
        r"mlirun: running on cpu:0, since vulkan:\d cannot: .*Float64.*\n", capsys.readouterr().err
    )
    with pytest.raises(mlirun.CompileError, match="Float64"):
        mlirun.compile(text, "vulkan")
    monkeypatch.setenv("MLIRUN_DEVICE", "vulkan")
    with pytest.raises(mlirun.CompileError, match="Float64"):
        mlirun.compile(text)


def test_a_capsule_of_another_major_version_is_refused():
    header, name = (ctypes.c_uint32 * 32)(2), b"dltensor_versioned"
    kinds = ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p
    make_capsule = ctypes.PYFUNCTYPE(*kinds)(("PyCapsule_New", ctypes.pythonapi))

    class Future:
        def __dlpack_device__(self):
            return 1, 0

        def __dlpack__(self, **options):
            return make_capsule(ctypes.addressof(header), name, None)

    with pytest.raises(mlirun.Error, match="DLPack version is 2"):
        mlirun.compile(function("%m: memref<2xf64>"), "cpu").f(Future())
