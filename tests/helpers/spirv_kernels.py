"""Taking test programs through the SPIR-V passes."""

import random
import subprocess

import ml_dtypes
import numpy as np

import mlirun.dialects  # noqa: F401
from mlirun.ir.verifier import verify
from mlirun.passes.kernels.outline import OutlineKernels
from mlirun.passes.kernels.output import RecordKernelOutput
from mlirun.passes.manager.base import Context, run_steps
from mlirun.passes.manager.text import parse_pipeline
from mlirun.passes.pipelines import opencl, vulkan
from mlirun.support.location import Source
from mlirun.syntax.parser import parse_module
from mlirun.targets import known, target
from mlirun.targets.spirv import serialize

from helpers import support

LAVAPIPE = known.TYPICAL_VULKAN._replace(
    subgroup_size=8, most_iterations=65535, quirks=target.LAVAPIPE
)
MINIMAL = target.Target("vulkan", capabilities=("PhysicalStorageBufferAddresses", "Int64"))
POCL = known.TYPICAL_OPENCL


def parse(text):
    module = parse_module(Source("test.mlir", text))
    verify(module)
    return module


def apply(text, passes):
    module = parse(text)
    context = Context(after_pass=lambda _, root: verify(root))
    run_steps(parse_pipeline(f"builtin.module({passes})"), module, context)
    return module


def lower_for(text, device):
    """The module after the kernel steps of `mlirun run`."""
    module, pipeline = parse(text), opencl if device is POCL else vulkan
    steps = [
        OutlineKernels(),
        *vulkan.SPIRV_PREPARATION,
        RecordKernelOutput(),
        *pipeline.device_steps(device, optimizes=True).conversion,
    ]
    run_steps(steps, module, Context(device, after_pass=lambda _, root: verify(root)))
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
    path = support.upstream(name) if name.startswith("mlir-") else support.need_tool(name)
    done = subprocess.run([path, *arguments], input=input, capture_output=True, check=False)
    assert done.returncode == 0, done.stderr.decode() + done.stdout.decode(errors="replace")
    return done.stdout


def upstream(text, *arguments):
    return tool("mlir-opt", *arguments, input=text.encode()).decode()


def validate(binary, environment="vulkan1.2"):
    tool("spirv-val", "--target-env", environment, "-", input=binary)


DTYPES = {
    "i8": np.int8,
    "i16": np.int16,
    "i32": np.int32,
    "i64": np.int64,
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "f32": np.float32,
    "f64": np.float64,
}


def random_graph(seed):
    """Blocks that hash a value and branch on it until a budget ends: as text, and as a function."""
    rng = random.Random(seed)
    count = rng.randint(2, 9)
    exits = [[rng.randrange(count + 1) for _ in range(rng.randint(1, 3))] for _ in range(count)]
    lines = [
        "%start = memref.load %a[%t] : memref<?xi32>",
        *(f"%c{n} = arith.constant {n} : i32" for n in range(32)),
        "cf.br ^b0(%start, %c20 : i32, i32)",
    ]
    for n, targets in enumerate(exits):
        edges = [f"^b{to}(%{'hx'[at % 2]}{n}, %g{n} : i32, i32)" for at, to in enumerate(targets)]
        jump = f"cf.br {edges[0]}"
        if edges[1:]:
            cases = ", ".join(f"{at}: {edge}" for at, edge in enumerate(edges[1:], 1))
            jump = f"cf.switch %k{n} : i32, [default: {edges[0]}, {cases}]"
        lines.append(f"""
          ^b{n}(%x{n}: i32, %f{n}: i32):
            %m{n} = arith.muli %x{n}, %c31 : i32
            %h{n} = arith.addi %m{n}, %f{n} : i32
            %g{n} = arith.subi %f{n}, %c1 : i32
            %spent{n} = arith.cmpi eq, %f{n}, %c0 : i32
            cf.cond_br %spent{n}, ^b{count}(%h0, %c{n} : i32, i32), ^on{n}
          ^on{n}:
            %k{n} = arith.remui %h{n}, %c3 : i32
            {jump}""")
    lines.append(f"""
      ^b{count}(%last: i32, %rest: i32):
        %r = arith.xori %last, %rest : i32
        memref.store %r, %a[%t] : memref<?xi32>""")

    def reference(x):
        at, fuel, first_hash = 0, 20, None
        while at < count:
            hashed = (x * 31 + fuel) % 2**32
            first_hash = hashed if at == 0 else first_hash
            if fuel == 0:
                return first_hash ^ at
            edge = hashed % 3 if hashed % 3 < len(exits[at]) else 0
            at, x, fuel = exits[at][edge], x if edge % 2 else hashed, fuel - 1
        return x ^ fuel

    return "\n".join(lines), reference
