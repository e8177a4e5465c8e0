"""The one list of passes of `mlirun run`, and what the target decides in it."""

import re

import pytest

from mlirun.passes.manager import registry
from mlirun.passes.manager.base import Context, run_steps
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.targets import known

from helpers import oracle, support

TARGETS = ["cpu", "vulkan", "opencl", "sm_90a", "gfx90a"]
SAXPY = (support.ROOT / "examples/saxpy.mlir").read_text()


def test_every_pass_that_runs_has_a_name():
    pipelines = [(RunPipeline(check=True), "cpu")]
    pipelines += [(RunPipeline(optimize=x), name) for x in (True, False) for name in TARGETS]
    steps = [step for each, name in pipelines for step in each.steps(known.named(name))]
    assert all(registry.find(step.name) is type(step) for step in steps)
    assert len({step.name for step in steps}) > 30
    assert all(registry.find(name).__doc__ for name in registry.NAMES)


def one_by_one(text, target, options=""):
    """With the text printed and read again after each pass."""
    flags = f"--target={target}", f"--mlirun-pipeline={options}", "--dump-pass-pipeline"
    listed = support.call("mlirun-opt", *flags, stdin=text).stderr.strip()
    for step in re.findall(r"[\w-]+(?:{.*?})?", listed.removeprefix("builtin.module")):
        text = support.opt(text, f"--target={target}", f"--pass-pipeline=builtin.module({step})")
    return text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("device", "options"),
    [("cpu", ""), ("cpu", "optimize=false"), ("vulkan", ""), ("opencl", "optimize=false")],
    indirect=["device"],
)
def test_the_passes_can_be_run_one_by_one(device, options):
    lowered = one_by_one(SAXPY, device, options)
    done = support.call("mlirun-runner", "--entry-point-result=void", stdin=lowered)
    assert support.numbers(done.stdout) == list(range(10, 26, 2))


def test_a_workaround_applies_only_to_a_target_with_the_quirk():
    text = """module attributes {gpu.container_module} {
      gpu.module @m { gpu.func @"a/b"() kernel { gpu.return } }
      func.func @f(%n: index) {
        gpu.launch_func @m::@"a/b" blocks in (%n, %n, %n) threads in (%n, %n, %n)
        return
      }
    }"""

    def entry_points(target):
        module = oracle.read(text)
        run_steps(RunPipeline().steps(target)[:-1], module, Context(target))
        return [op["fn"] for op in module.find("spirv.EntryPoint")]

    assert entry_points(known.TYPICAL_OPENCL._replace(quirks=())) == ["a/b"]
    assert entry_points(known.TYPICAL_OPENCL) == ["a_b"]
