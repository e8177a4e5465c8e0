"""Running programs with every kernel tuned, however small, and on any device."""

import io
from contextlib import redirect_stdout
from dataclasses import dataclass
from unittest import mock

import mlirun
from mlirun.ir.builder import Builder
from mlirun.passes.host.queueing import QueueOps
from mlirun.passes.manager.base import Pass
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.passes.simd.passes import WidenKernels
from mlirun.passes.variants.passes import TuneKernels
from mlirun.program.selection import select
from mlirun.targets import VARIANT_SUFFIX

_MARK = "a variant ran\n"


@dataclass(frozen=True)
class _Announce(Pass):
    name = "announce-variants"

    def run(self, op, context):
        for call in op.find("gpu.launch_func"):
            if call["kernel"][1].endswith(VARIANT_SUFFIX):
                Builder.before(call).op(
                    "vector.print", stringLiteral=_MARK, punctuation="no_punctuation"
                )


def compile_tuned(text, device):
    """A function that calls one of the program's, and gives how many launches took a variant."""
    usual = RunPipeline().steps(select(device).target)
    steps = [x for x in usual if not isinstance(x, TuneKernels | WidenKernels)]
    after = 1 + next(at for at, step in enumerate(steps) if isinstance(step, QueueOps))
    steps[after:after] = TuneKernels(fewest_threads=0, fewest_merged=0), _Announce()
    with mock.patch.object(RunPipeline, "steps", lambda *_: steps):
        program = mlirun.compile(f"{text}\n// A key of its own in the cache.", device)

    def call(name, *arguments):
        with redirect_stdout(io.StringIO()) as output:
            program[name](*arguments)
        call.output = output.getvalue().replace(_MARK, "")
        return output.getvalue().count(_MARK)

    return call
