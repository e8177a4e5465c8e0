"""The page of supported ops, from the registry and from the cases that the tests run."""

import re
from collections import defaultdict
from pathlib import Path

from mlirun import CompileError
from mlirun.ir.definition import REGISTRY
from mlirun.ir.symbols import name_of
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.program.compile import lowering
from mlirun.targets.llvm import backend

from helpers import (
    accuracy,
    elementwise_programs,
    gpu_cases,
    named_ops,
    oracle,
    snippets,
    tensor_cases,
)

PAGE = Path(__file__).parents[2] / "docs/support.md"
PORTABLE = "affine arith cf complex func gpu index linalg math memref scf ub vector".split()
TARGETS = {"cpu": "cpu", "cuda": "sm_90", "rocm": "gfx1100", "vulkan": "vulkan", "opencl": "opencl"}
_ON_TENSORS = "Host code, with the work on any device: see [Tensors](tensors.md)"
OTHER_DIALECTS = {
    **dict.fromkeys(["tensor", "bufferization", "ml_program", "tm_tensor"], _ON_TENSORS),
    "async": "Host code",
    "mpi": "Host code: see [MPI](mpi.md)",
    "llvm": "Host code, and kernels on cpu, cuda and rocm",
    "nvgpu": "Kernels on cuda, and [most on cpu](hopper.md#what-runs); tensor maps in host code",
    "nvvm": "Kernels on cuda, and [some on cpu](hopper.md#what-runs)",
    "amdgpu": "Kernels on rocm",
    "rocdl": "Kernels on rocm",
}
_HEAD = """# Support by device

`python tools/generate_support_table.py` writes this page. [The language](language.md) gives the
limits that depend on types and operands.

## Portable dialects

The first column is host code, and the others are kernels. "yes" means that a test case which uses
the op there compiles for that device. Nothing has run on ROCm hardware.
"""
_ACCURACY = f"""## Maths functions

The largest error in units in the last place, as f32 / f64. The tests hold each device to these
over {accuracy.COUNT:,} arguments a function, against NumPy's long double; `erf` and `erfc` against
Python's double. They were measured with glibc (cpu), on an NVIDIA Hopper card (cuda, vulkan), on
lavapipe (vulkan) and on PoCL (opencl). ROCm uses AMD's device libraries and is not measured.
f16 and bf16 functions are computed in f32 and rounded.
"""


def _programs():
    """Each program, and whether its cases sit in kernels or are offloaded."""
    for file in snippets.FILES:
        yield snippets.program(file), False
        for name in snippets.cases(file)[1]:
            yield snippets.program(file, [name], in_kernel=True), True
    for type in elementwise_programs.TYPES:
        yield elementwise_programs.source(type, 1, elementwise_programs.SEQUENTIAL), False
        yield elementwise_programs.source(type, 1, elementwise_programs.PARALLEL), True
    compound = [x.name for x in tensor_cases.CASES.values() if re.search("softmax|pack", x.text)]
    for text in (
        elementwise_programs.complex_source("f32"),
        named_ops.program(),
        tensor_cases.program(compound),
    ):
        yield text, False
        yield text, True
    for text in (*map(gpu_cases.kernel_program, gpu_cases.IN_KERNELS), gpu_cases.ON_THE_HOST):
        yield text, None


def _compiles(text, target):
    found = lowering.find_target(target)
    try:
        lowering.lower(oracle.read(text), [RunPipeline()], found)
    except CompileError:
        return False
    return True


def _split(module, in_kernels):
    """The names of the ops in host code, and of those in kernels."""
    if in_kernels is False:
        return {op.name for op in module.walk()}, set()
    roots = module.find("gpu.launch", "gpu.func")
    if in_kernels:
        roots += module.find("memref.global")
        roots += [op for op in module.find("func.func") if name_of(op) != "main"]
    inside = {op for root in roots for op in root.walk() if op.name != "gpu.launch"}
    return {op.name for op in module.walk() if op not in inside}, {op.name for op in inside}


def compiled_places():
    """For each op, where its cases compile."""
    backend.start()
    places = defaultdict(set, {"gpu.binary": {"host"}})
    for text, in_kernels in _programs():
        on_host, in_kernel = _split(oracle.read(text), in_kernels)
        for name in on_host if _compiles(text, "cpu") else ():
            places[name].add("host")
        for device, target in TARGETS.items():
            for name in in_kernel if in_kernel and _compiles(text, target) else ():
                places[name].add(device)
    return places


def ops_of(dialect):
    REGISTRY.load(dialect)
    return sorted(name for name in REGISTRY.ops if name.partition(".")[0] == dialect)


def _table(head, rows):
    lines = [f"| {' | '.join(row)} |" for row in (head, *rows)]
    return "\n".join([lines[0], "|" + "---|" * len(head), *lines[1:]]) + "\n"


def _listed(names):
    return " ".join(f"`{name.partition('.')[2]}`" for name in names)


def _portable(dialect, places):
    columns, groups = ["host", *TARGETS], defaultdict(list)
    for name in ops_of(dialect):
        groups[tuple("yes" if x in places[name] else "no" for x in columns)].append(name)
    rows = [[_listed(groups[marks]), *marks] for marks in sorted(groups, reverse=True)]
    return f"### {dialect}\n\n" + _table(["Ops", *columns], rows)


def other_dialects():
    rows = [[name, where, _listed(ops_of(name))] for name, where in OTHER_DIALECTS.items()]
    table = _table(["Dialect", "Where", "Ops"], rows)
    return f"## Other dialects\n\n{table}\n[SPIR-V](spirv.md) describes the spirv dialect.\n"


def bounds():
    def both(name, device):
        return " / ".join(f"{accuracy.bound(name, device, type):g}" for type in accuracy.DTYPES)

    rows = [
        [f"`{x}`", *(both(x, device) for device in accuracy.DEVICES)] for x in accuracy.FUNCTIONS
    ]
    words = {True: "Kept", None: "Kept if the device has `shaderDenormPreserve`"}
    rows.append(
        ["Subnormal numbers", *(words[accuracy.KEEPS_SUBNORMALS[x]] for x in accuracy.DEVICES)]
    )
    return f"{_ACCURACY}\n{_table(['Function', *accuracy.DEVICES], rows)}"


def page(places):
    return "\n".join([_HEAD, *(_portable(x, places) for x in PORTABLE), other_dialects(), bounds()])
