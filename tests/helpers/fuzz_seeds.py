"""Valid inputs for the fuzzers to start from."""

from contextlib import suppress
from dataclasses import fields
from functools import cache
from pathlib import Path

import numpy as np

import mlirun
from mlirun.dialects.gpu.kernels import selected_object
from mlirun.passes.manager import registry
from mlirun.passes.manager.base import Context, run_steps
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.program.compile.source import from_memory, parse
from mlirun.syntax.printer import print_module
from mlirun.testing.values import to_npy

from helpers import gpu_cases, named_ops, snippets, support, tensor_cases
from helpers.fuzz_subjects import target_of

_VALUES = (
    "2.5 -inf true 0x1F 4x8xf32=1 4xi32=1,2,3,4 16xf32=random 2x2xbf16=random 3xui8=255 i1=false"
    " 2xcomplex<f32>=1+2j,3j 0x3xindex= 2xsi16=-32768,7 f64=1e-320"
).split()


def values():
    arrays = np.arange(6, dtype=">f4").reshape(2, 3).T, np.array(True), np.zeros(2, "V2")
    return [*_VALUES, *map(to_npy, arrays)]


def files(*folders):
    return [path.read_text() for folder in folders for path in sorted(Path(folder).rglob("*.mlir"))]


@cache
def programs():
    """The project's own programs, cut small, since a mutant of a small one compiles quickly."""
    texts = files(support.ROOT / "examples", support.ROOT / "tests")
    texts += [gpu_cases.ON_THE_HOST, *map(gpu_cases.kernel_program, gpu_cases.IN_KERNELS)]
    texts += [named_ops.program([name]) for name in named_ops.NAMES[::4]]
    texts += [tensor_cases.program([name]) for name in tensor_cases.CASES]
    for file in snippets.FILES:
        for name in snippets.cases(file)[1]:
            texts.append(snippets.program(file, [name], in_kernel=not name.startswith("host_")))
    return texts


def other_forms(text, target, rng):
    """The program in generic form, and as it is part of the way to a target."""
    forms = []
    with suppress(mlirun.Error):
        module = parse(from_memory("seed", text))
        forms.append(print_module(module, generic=True))
        steps = RunPipeline().steps(target_of(target))
        run_steps(steps[: -rng.choice([1, 1, 5, 6, 10])], module, Context(target_of(target)))
        forms.append(print_module(module, generic=rng.random() < 0.3))
    return forms


def pipelines():
    texts = []
    for name in registry.UPSTREAM_NAMES:
        options = (f"{field.name}={field.default}" for field in fields(registry.find(name)))
        texts += [f"builtin.module({name})", f"builtin.module({name}{{{' '.join(options)}}})"]
    return [
        *texts,
        "builtin.module(any(cse),gpu.module(convert-gpu-to-nvvm{index-bitwidth=32}))",
        "builtin.module(nvvm-attach-target{chip=sm_90 O=3 fast l=a.bc,b.bc features='+ptx80'})",
        "builtin.module(func.func(scf-parallel-loop-tiling{parallel-loop-tile-sizes=4,8}))",
    ]


def spirv_binaries():
    binaries = []
    for target in ("vulkan", "opencl"):
        for name in ("saxpy", "reduction"):
            module = parse(
                from_memory(name, (support.ROOT / "examples" / f"{name}.mlir").read_text())
            )
            run_steps([RunPipeline()], module, Context(target_of(target)))
            binaries += [selected_object(each).data for each in module.find("gpu.binary")]
    return binaries
