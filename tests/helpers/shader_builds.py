"""Builds the pipelines of the tests' kernels on a Vulkan driver that can run nothing.

    RADV_FORCE_FAMILY=navi21 VK_ICD_FILENAMES=.../radeon_icd.x86_64.json \\
        PYTHONPATH=tests python -m helpers.shader_builds
"""

from types import SimpleNamespace

from mlirun.dialects.gpu.kernels import selected_object
from mlirun.passes.pipelines.run import RunPipeline
from mlirun.program.compile import lowering
from mlirun.runtime.devices.vulkan import instance, kernels
from mlirun.runtime.devices.vulkan.physical import Physical
from mlirun.runtime.native import abi
from mlirun.support.interpreter import tuned_for_ir

from helpers import elementwise_programs as elementwise
from helpers import (
    gpu_cases,
    random_kernels,
    random_meetings,
    snippets,
    spirv_kernels,
    support,
)


def programs():
    for name in gpu_cases.IN_KERNELS:
        yield gpu_cases.kernel_program(name)
    for file in snippets.FILES:
        names = [name for name in snippets.cases(file)[1] if not name.startswith("host_")]
        yield snippets.program(file, names, in_kernel=True)
    for type in elementwise.TYPES:
        yield elementwise.source(type, 1, elementwise.PARALLEL)
    yield from map(elementwise.complex_source, ("f32", "f64"))
    yield random_kernels.program(range(10))
    yield from (random_meetings.Kernel(seed).text for seed in range(5))
    paths = [
        *support.ROOT.glob("examples/*.mlir"),
        *support.ROOT.glob("benchmarks/**/kernels/*.mlir"),
    ]
    yield from (text for x in sorted(paths) if "nvgpu" not in (text := x.read_text()))


def main():
    owner, handles = instance.physical_devices()
    physical = Physical(owner, handles[0])
    device, built = physical.open(), 0
    launch = abi.Launch(block_x=64, block_y=1, block_z=1, count=-1)
    for text in programs():
        with tuned_for_ir():
            lowered = spirv_kernels.parse(text)
            lowering.lower(lowered, [RunPipeline()], physical.target)
        for binary in lowered.find("gpu.binary"):
            module = kernels.Module(physical, device, physical.name, selected_object(binary).data)
            for point in module.interface.entry_points.values():
                if point.layout:
                    kernels.GeneralKernel(
                        module, point, SimpleNamespace(argument_address=0)
                    ).prepare(launch)
                    built += 1
            module.close()
    print(f"{built} pipelines on {physical.name}")


if __name__ == "__main__":
    main()
