"""AArch64 Linux under qemu, and the systems on which mlirun does not run."""

import os
import re
import sys

import pytest

from helpers import support

EMULATED = support.ROOT / "build/aarch64/bin"  # `.ci/aarch64` makes it.

# What depends most on the processor: its calls and structs, and the code for its vectors.
SAMPLES = {
    "runtime": {
        "faults/test_interrupts": "python_goes_on_after_ctrl_c_on_the_cpu the_layouts_are_those",
        "faults/test_forks": "the_child_works_on_the_cpu",
        "python/test_calls": "scalars_and_arrays_of_every_type results_own calls_from_several",
        "commands/test_runner": "other_libraries_are_loaded may_have_a_calling_convention",
        "running/test_output_and_failures": "kernel_output_is_formatted a_crash_keeps",
        "stored/test_stored": "for_another_processor",
    },
    "kernels": {
        "language/test_conversions": "each_step_rounds_once",
        "language/test_accuracy": "subnormal_numbers",
        "running/test_threads": "a_scan_with_barriers atomics_from_many division_never_traps",
        "running/test_widening": "ragged_sizes float_atomics take_a_lock every_block_runs_once",
        "running/test_warm_calls": "threads_have_arenas",
        "check/test_checked_kernels": "the_examples_are_silent",
        "async/test_async": "a_call_works_after_a_failed_task",
    },
}


@pytest.mark.slow
@pytest.mark.parametrize("sample", SAMPLES.values(), ids=SAMPLES)
def test_a_sample_passes_on_aarch64(sample):
    if not (EMULATED / "pytest").exists():
        support.absent("aarch64", "`.ci/aarch64` has not been run")
    names = " ".join(sample.values()).split()
    chosen = f"({' or '.join(names)}) and not (cuda or rocm or vulkan or opencl)"
    flags = "-v", "-m", "", "-p", "no:cacheprovider", "-p", "no:hypothesispytest", "-k", chosen
    files = (f"tests/{file}.py" for file in sample)
    env = {"PATH": f"{EMULATED}:{os.environ['PATH']}", "MLIRUN_TEST_REQUIRE": "cpu,cc"}
    shown = support.call(str(EMULATED / "pytest"), *flags, *files, env=env, cwd=support.ROOT).stdout
    assert [name for name in names if not re.search(f"{name}.* PASSED", shown)] == []


@pytest.mark.parametrize("platform", ["darwin", "win32"])
def test_importing_elsewhere_says_so_in_one_sentence(platform):
    script = f"""import os, sys
sys.platform = "{platform}"
del os.register_at_fork, os.uname, os.sched_getaffinity
try:
    import mlirun.cli.main
except ImportError as error:
    print(error)"""
    said = support.call(sys.executable, "-c", script).stdout
    assert re.fullmatch(r"mlirun runs only on Linux[^.\n]*\n", said)
