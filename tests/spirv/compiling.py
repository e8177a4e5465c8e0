"""Taking test programs through the SPIR-V passes."""

import shutil
import subprocess
from dataclasses import replace

import pytest

import mlirun.dialects  # noqa: F401
from mlirun.ir.verifier import verify
from mlirun.passes.kernels.outline import OutlineKernels
from mlirun.passes.kernels.output import RecordKernelOutput
from mlirun.passes.manager.base import Context, Nested, run_steps
from mlirun.passes.manager.text import parse_pipeline
from mlirun.passes.pipelines import opencl, vulkan
from mlirun.support.location import Source
from mlirun.syntax.parser import parse_module
from mlirun.targets.spirv import serialize
from mlirun.targets.spirv.interface import Features

LAVAPIPE = replace(vulkan.TYPICAL, subgroup_size=8, loop_limit=65535, is_lavapipe=True)
MINIMAL = Features(capabilities=("PhysicalStorageBufferAddresses", "Int64"))
POCL = opencl.TYPICAL


def parse(text):
    module = parse_module(Source("test.mlir", text))
    verify(module)
    return module


def apply(text, passes):
    module = parse(text)
    context = Context(after_pass=lambda _, root: verify(root))
    run_steps(parse_pipeline(f"builtin.module({passes})"), module, context)
    return module


def lower_for(text, features):
    """The module after the kernel steps of `mlirun run`."""
    module, pipeline = parse(text), opencl if features is POCL else vulkan
    steps = [
        OutlineKernels(),
        *vulkan.preparation(features),
        RecordKernelOutput(),
        Nested("gpu.module", pipeline.kernel_steps(features)),
    ]
    run_steps(steps, module, Context(after_pass=lambda _, root: verify(root)))
    return module


def binaries(module):
    return [serialize(each, each["targets"][0]).data for each in module.find("gpu.module")]


def kernel(arguments, body, around="", attributes=""):
    """A module with one kernel, @k. Its body may use %t, its thread's place in the grid."""
    return f"""
module attributes {{gpu.container_module}} {{
  gpu.module @m {{
    {around}
    gpu.func @k({arguments}) kernel {attributes} {{
      %t = gpu.global_id x
      {body}
      gpu.return
    }}
  }}
}}"""


def tool(name, *arguments, input):
    if not shutil.which(name):
        pytest.skip(f"{name} is not installed")
    done = subprocess.run([name, *arguments], input=input, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode() + done.stdout.decode(errors="replace")
    return done.stdout


def upstream(text, *arguments):
    return tool("mlir-opt-22", *arguments, input=text.encode()).decode()


def validate(binary, environment="vulkan1.2"):
    tool("spirv-val", "--target-env", environment, "-", input=binary)
