"""Loaded modules, and the pipelines of their kernels."""

from __future__ import annotations

import ctypes
import struct
from ctypes import addressof, byref, c_void_p
from functools import cached_property
from math import prod
from typing import Any

from mlirun.runtime.devices.vulkan import matrices, records
from mlirun.runtime.devices.vulkan.loader import array, create, vk
from mlirun.runtime.devices.vulkan.physical import Physical
from mlirun.runtime.devices.vulkan.queue import MOST_ARGUMENT_BYTES, Queue
from mlirun.runtime.native import abi
from mlirun.support.errors import RunError
from mlirun.support.text import to_bytes
from mlirun.targets.spirv import interface, wrapping
from mlirun.targets.spirv.splitting import Splitter

MOST_BLOCKS = 2**31 - 1
MOST_IN_GRID = 2**44  # Keeps the commands for the parts of a split grid to some megabytes.
_MOST_THREADS = 1024


class Module:
    def __init__(self, physical: Physical, device: int, name: str, code: bytes) -> None:
        self.physical, self.device, self.device_name = physical, device, name
        self.interface = found = interface.reflect(code)
        found.check(
            "vulkan", name, found.capabilities - physical.capabilities, physical.spirv_version
        )
        self._owned: list[tuple[Any, int]] = []
        self.kernels: dict[str, Kernel] = {}
        self.code, self._shader = code, self.shader(code)

    @property
    def may_be_cut(self) -> bool:
        """Whether the driver may end one of its loops early."""
        return bool(self.physical.loop_limit and self.interface.has_loops)

    def shader(self, code: bytes) -> int:
        found = self.interface
        is_at_risk = found.has_wide_conversions or found.capabilities >= {"Float64", "Int64"}
        if is_at_risk and "spoils_wide_integers" in self.physical.quirks:
            from mlirun.targets.spirv.wide_integers import in_words

            code = in_words(code)
        info = vk.VkShaderModuleCreateInfo(codeSize=len(code), pCode=code)
        return self.own(vk.vkCreateShaderModule, vk.vkDestroyShaderModule, info)

    @cached_property
    def _splitter(self) -> Splitter:
        return Splitter(self.code)

    def shader_for(self, kernel: str, loop_flag: int | None) -> int:
        """One that has only this kernel of the general layout, and perhaps watches its loops."""
        is_alone = len(self.interface.entry_points) == 1
        if is_alone and not loop_flag:
            return self._shader
        code = self.code if is_alone else self._splitter.module_of(kernel)
        return self.shader(wrapping.watch_loops(code, kernel, loop_flag) if loop_flag else code)

    def own(self, make: Any, destroy: Any, *arguments: Any) -> int:
        """Make an object that ends with the module."""
        self._owned.append((destroy, create(make, self.device, *arguments)))
        return self._owned[-1][1]

    def close(self) -> None:
        while self._owned:
            destroy, handle = self._owned.pop()
            destroy(self.device, handle, None)

    def layout(self, push_size: int, sets: list[int]) -> int:
        pushed = vk.VkPushConstantRange(stageFlags=vk.VK_SHADER_STAGE_COMPUTE_BIT, size=push_size)
        info = vk.VkPipelineLayoutCreateInfo(
            setLayoutCount=len(sets),
            pSetLayouts=array(c_void_p, sets),
            pushConstantRangeCount=1,
            pPushConstantRanges=pushed,
        )
        return self.own(vk.vkCreatePipelineLayout, vk.vkDestroyPipelineLayout, info)

    def pipeline(self, name: str, layout: int, shader: int | None = None, **fields: Any) -> int:
        stage = vk.VkPipelineShaderStageCreateInfo(
            stage=vk.VK_SHADER_STAGE_COMPUTE_BIT,
            module=shader or self._shader,
            pName=to_bytes(name),
            **fields,
        )
        info = vk.VkComputePipelineCreateInfo(stage=stage, layout=layout, basePipelineIndex=-1)
        try:
            return self.own(vk.vkCreateComputePipelines, vk.vkDestroyPipeline, None, 1, info)
        except RunError as error:
            error.note(f"the driver did not compile '{name}'; its threads may hold too much memory")
            raise


class Kernel:
    """`entry` is what native code sees, and `limits` what the runtime checks launches against."""

    limits: abi.Kernel

    def __init__(self, module: Module, point: interface.EntryPoint) -> None:
        self.module, self.point = module, point
        self.entry = records.Entry()
        most = module.physical.limits.maxComputeSharedMemorySize
        if point.shared_bytes > most:
            raise self.refusal(
                f"it has {point.shared_bytes} bytes of shared memory, but the limit is {most}"
            )

    def refusal(self, reason: str) -> RunError:
        return RunError(f"cannot launch '{self.point.name}' on {self.module.device_name}: {reason}")


class GeneralKernel(Kernel):
    """Takes its arguments as push constants, and has a pipeline for each size of block."""

    def __init__(self, module: Module, point: interface.EntryPoint, queue: Queue) -> None:
        super().__init__(module, point)
        assert point.layout
        self._layout = layout = point.layout
        physical, limits = module.physical, module.physical.limits
        if layout.push_constant_size > limits.maxPushConstantsSize:
            raise self.refusal("it was compiled for a device with more push constants")
        has_subgroups = any("GroupNonUniform" in x for x in module.interface.capabilities)
        if has_subgroups and layout.lanes != physical.subgroup_size:
            raise self.refusal(
                f"it was compiled for subgroups of {layout.lanes}, not {physical.subgroup_size}"
            )
        if layout.size > MOST_ARGUMENT_BYTES:
            raise self.refusal(f"its arguments take more than {MOST_ARGUMENT_BYTES} bytes")
        self._loop_flag = queue.loop_flag if module.may_be_cut and not layout.counts_loops else None
        self._push = self._arguments = ctypes.create_string_buffer(layout.push_constant_size)
        if layout.is_buffered:
            self._arguments = ctypes.create_string_buffer(layout.size)
            address = queue.argument_address % 2**64
            struct.pack_into("=Q", self._push, interface.ARGUMENTS_OFFSET, address)
        start = addressof(self._arguments)
        slots = [records.Slot(start + x.offset, x.slot, x.width) for x in layout.fields]
        self._slots = array(records.Slot, slots)
        self._variants: list[records.Variant] = []
        self.entry = records.Entry(
            layout=module.layout(layout.push_constant_size, []),
            slots=addressof(self._slots),
            slot_count=len(slots),
            push=addressof(self._push),
            push_size=layout.push_constant_size,
            arguments=start,
            argument_size=layout.size * layout.is_buffered,
        )
        # A block runs as one row of threads.
        bounds = [limits.maxComputeWorkGroupInvocations, limits.maxComputeWorkGroupSize[0]]
        if size := physical.pinned_subgroup_size:
            bounds.append(size * physical.properties["maxComputeWorkgroupSubgroups"])
        threads = min(_MOST_THREADS, *bounds)
        shared = (limits.maxComputeSharedMemorySize - point.shared_bytes) & ~3
        sizes = (*[MOST_BLOCKS] * 3, *[threads] * 3, 1, 1, 1, shared)
        self.limits = abi.Kernel(
            *sizes, handle=addressof(self.entry), threads=threads, blocks=MOST_IN_GRID
        )

    def prepare(self, launch: abi.Launch) -> None:
        """Compile the pipeline for launches like this one."""
        if launch.count not in (self._layout.slots, -1):
            raise self.refusal(f"it takes {self._layout.slots} parameters, not {launch.count}")
        block = launch.block_x, launch.block_y, launch.block_z
        values = interface.specialisation(block, launch.shared)
        entry = vk.VkSpecializationMapEntry
        places = [entry(constantID=at, offset=4 * at, size=4) for at in range(len(values))]
        constants = vk.VkSpecializationInfo(
            mapEntryCount=len(values),
            pMapEntries=array(entry, places),
            dataSize=4 * len(values),
            pData=array(ctypes.c_uint32, values),
        )
        size = self.module.physical.pinned_subgroup_size
        pin = size and vk.VkPipelineShaderStageRequiredSubgroupSizeCreateInfo(
            requiredSubgroupSize=size
        )
        has_matrices = "CooperativeMatrixKHR" in self.module.interface.capabilities
        is_whole = prod(block) % self.module.physical.subgroup_size == 0
        flags = matrices.FULL_SUBGROUPS * (has_matrices and is_whole)
        pipeline = self.module.pipeline(
            self.point.name,
            self.entry.layout,
            self.module.shader_for(self.point.name, self._loop_flag),
            pNext=pin,
            flags=flags,
            pSpecializationInfo=constants,
        )
        variant = records.Variant(pipeline=pipeline, next=self.entry.variants)
        ctypes.memmove(byref(variant), byref(launch), ctypes.sizeof(launch))
        self._variants.append(variant)
        self.entry.variants = addressof(variant)
