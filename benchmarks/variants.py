"""What tuned variants cost: the time from parsed text to a GPU's code, with them and without."""

import time
from collections.abc import Iterator
from functools import partial

from benchmarks import cases, harness
from benchmarks.harness import Row
from mlirun.passes.manager.base import Context, Step, run_steps
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.passes.variants.passes import TuneKernels
from mlirun.support.location import Source
from mlirun.syntax.parser import parse_module
from mlirun.targets import known
from mlirun.targets.nvptx import toolkit
from mlirun.targets.target import Target


def seconds_each(steps: list[Step], target: Target) -> float:
    paths = sorted(cases.FOLDER.glob("*.mlir"))
    modules = [parse_module(Source(path.name, path.read_text())) for path in paths]
    start = time.perf_counter()
    for module in modules:
        run_steps(steps, module, Context(target))
    return (time.perf_counter() - start) / len(modules)


def compared(code: str, target: Target) -> Row:
    steps = RunPipeline().steps(target)
    plain = [step for step in steps if not isinstance(step, TuneKernels)]
    times = harness.interleaved(
        *(partial(seconds_each, x, target) for x in (steps, plain)), rounds=5
    )
    return Row(f"Compiling a hand-written kernel to {code}", *times, "Without its variant")


def measure() -> Iterator[Row]:
    yield compared("SPIR-V", known.TYPICAL_VULKAN)
    if not toolkit.find("nvvm/libdevice/libdevice.10.bc"):
        raise harness.Unavailable("NVIDIA's libdevice is not installed")
    yield compared("PTX", known.cuda("sm_90a"))
