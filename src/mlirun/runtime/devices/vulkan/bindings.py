"""Upstream's convention: (pointer, size) pairs at set 0, copied there and back at each launch."""

from __future__ import annotations

import ctypes
import time
from collections.abc import Sequence
from contextlib import ExitStack
from ctypes import addressof, byref, c_void_p
from dataclasses import dataclass
from itertools import product
from math import prod
from operator import le
from typing import Any, NamedTuple

from mlirun.runtime.devices.vulkan.clock import Clock
from mlirun.runtime.devices.vulkan.heap import Heap
from mlirun.runtime.devices.vulkan.kernels import MOST_BLOCKS, MOST_IN_GRID, Kernel, Module
from mlirun.runtime.devices.vulkan.loader import array, fetch, vk
from mlirun.runtime.devices.vulkan.queue import Queue
from mlirun.runtime.native import abi, bridge
from mlirun.support.errors import RunError, count
from mlirun.targets.spirv import wrapping
from mlirun.targets.spirv.interface import Binding, EntryPoint


class Times(NamedTuple):
    """In seconds. The first is None if the device has no clock."""

    running: float | None
    submitting: float
    waiting: float

    def plus(self, other: Times) -> Times:
        running = other.running and other.running + (self.running or 0)
        return Times(running, self.submitting + other.submitting, self.waiting + other.waiting)

    def report(self) -> str:
        lines = [
            f"Command buffer submit time: {self.submitting * 1e6:.0f}us\n",
            f"Wait idle time: {self.waiting * 1e6:.0f}us\n",
        ]
        if self.running is not None:
            lines.insert(0, f"Compute shader execution time: {self.running * 1e6:.3g}us\n")
        return "".join(lines)


@dataclass(eq=False)
class _Span:
    """Host memory that one or more arguments cover, and where its copy is."""

    start: int
    end: int
    copy: int = 0


def _kind(binding: Binding) -> int:
    uniform, storage = vk.VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, vk.VK_DESCRIPTOR_TYPE_STORAGE_BUFFER
    return int(uniform if binding.is_uniform else storage)


def _padded(size: int) -> int:
    return max(4, size + -size % 4)


class BoundKernel(Kernel):
    def __init__(self, module: Module, point: EntryPoint, heap: Heap, queue: Queue) -> None:
        super().__init__(module, point)
        self._heap, self._queue = heap, queue
        self._limits = limits = module.physical.limits
        self._check_limits()
        # The buffer of the wrapped kernel, if there is room for one more.
        self._control: Binding | None = None
        storage = sum(not each.is_uniform for each in point.bindings)
        if point.local_size and storage < limits.maxPerStageDescriptorStorageBuffers:
            last = max((each.binding for each in point.bindings), default=-1)
            self._control = Binding(0, last + 1, is_uniform=False)
        if module.may_be_cut and not self._control:
            raise self.refusal(
                "this driver cuts long loops short, and noticing that takes a spare storage buffer"
                " and a constant workgroup size"
            )
        self._set_layouts: list[int] = []
        bindings = [*point.bindings, *filter(None, [self._control])]
        self._set = self._describe(bindings) if bindings else None
        self._layout = module.layout(limits.maxPushConstantsSize, self._set_layouts)
        self._pipelines: dict[bool, int] = {}
        self._pipeline(is_wrapped=module.may_be_cut)
        # The launch's block and shared memory are ignored, as upstream ignores them.
        grid = [MOST_BLOCKS] * 3 if self._control else limits.maxComputeWorkGroupCount
        sizes = (*grid, *[MOST_BLOCKS] * 3, 1, 1, 1, MOST_BLOCKS)
        self.limits = abi.Kernel(
            *sizes, handle=addressof(self.entry), threads=2**63 - 1, blocks=MOST_IN_GRID
        )

    def _pipeline(self, is_wrapped: bool) -> int:
        if is_wrapped not in self._pipelines:
            module, name, shader = self.module, self.point.name, None
            if is_wrapped:
                assert self._control
                shader = module.shader(wrapping.wrap(module.code, name, self._control.binding))
            self._pipelines[is_wrapped] = module.pipeline(name, self._layout, shader)
        return self._pipelines[is_wrapped]

    def _check_limits(self) -> None:
        limits, size = self._limits, self.point.local_size or (1, 1, 1)
        most, threads = list(limits.maxComputeWorkGroupSize), limits.maxComputeWorkGroupInvocations
        if prod(size) > threads or not all(1 <= x <= y for x, y in zip(size, most, strict=False)):
            raise self.refusal(
                f"its workgroup is {list(size)}, but the limits are {most} and {threads} in all"
            )
        if any(binding.set for binding in self.point.bindings):
            raise self.refusal("it has a buffer outside descriptor set 0")
        uniform = sum(binding.is_uniform for binding in self.point.bindings)
        for number, limit in (
            (uniform, limits.maxPerStageDescriptorUniformBuffers),
            (len(self.point.bindings) - uniform, limits.maxPerStageDescriptorStorageBuffers),
        ):
            if number > limit:
                raise self.refusal(f"it binds {number} buffers, but the limit is {limit}")

    def _describe(self, bindings: list[Binding]) -> c_void_p:
        """The kernel's one descriptor set, which is enough because its launches block."""
        module = self.module
        place, size = vk.VkDescriptorSetLayoutBinding, vk.VkDescriptorPoolSize
        stage = vk.VK_SHADER_STAGE_COMPUTE_BIT
        places = [
            place(binding=x.binding, descriptorType=_kind(x), descriptorCount=1, stageFlags=stage)
            for x in bindings
        ]
        info = vk.VkDescriptorSetLayoutCreateInfo(
            bindingCount=len(places), pBindings=array(place, places)
        )
        layout = module.own(vk.vkCreateDescriptorSetLayout, vk.vkDestroyDescriptorSetLayout, info)
        self._set_layouts.append(layout)
        sizes = array(size, [size(type=_kind(x), descriptorCount=1) for x in bindings])
        info = vk.VkDescriptorPoolCreateInfo(maxSets=1, poolSizeCount=len(sizes), pPoolSizes=sizes)
        request = vk.VkDescriptorSetAllocateInfo(
            descriptorPool=module.own(vk.vkCreateDescriptorPool, vk.vkDestroyDescriptorPool, info),
            descriptorSetCount=1,
            pSetLayouts=c_void_p(layout),
        )
        handle = c_void_p()
        fetch(handle, vk.vkAllocateDescriptorSets, module.device, byref(request))
        return handle

    def launch(self, launch: abi.Launch, parameters: Any, clock: Clock | None) -> Times:
        arguments = self._arguments(launch.count, parameters)
        spans = self._spans(list(arguments.values()))
        distinct = set(spans.values())
        with ExitStack() as cleanup:
            for span in distinct:
                size = span.end - span.start
                span.copy = self._heap.allocate(_padded(size), is_shared=False).address
                cleanup.callback(self._queue.free_when_idle, span.copy)
                self._queue.copy(span.copy, span.start, size)
            for binding, (address, size) in arguments.items():
                if own := spans.get(address):
                    address += own.copy - own.start
                self._bind(binding, address, size)
            times = self._run((launch.grid_x, launch.grid_y, launch.grid_z), clock)
            for span in distinct:
                self._copy_back(span)
        return times

    def _arguments(self, number: int, parameters: Any) -> dict[Binding, tuple[int, int]]:
        if number % 2:
            raise self.refusal(
                "it takes a pointer and a size for each buffer, but got"
                f" {count(number, 'parameter')}; give gpu-to-llvm the options"
                " use-bare-pointers-for-kernels and intersperse-sizes-for-kernels"
            )
        arguments = {}
        for binding in self.point.bindings:
            at, limits = binding.binding, self._limits
            if 2 * at >= number:
                raise self.refusal(f"it uses binding {at}, but got {count(number // 2, 'buffer')}")
            address, size = (parameters[2 * at + step][0] for step in (0, 1))
            most = (
                limits.maxUniformBufferRange if binding.is_uniform else limits.maxStorageBufferRange
            )
            if _padded(size) > most:
                raise self.refusal(f"buffer {at} has {size} bytes, but at most {most} can be bound")
            arguments[binding] = address, size
        return arguments

    def _spans(self, arguments: list[tuple[int, int]]) -> dict[int, _Span]:
        """For each address of the host's own. Arguments that overlap stay one piece of memory."""
        spans, last = {}, None
        for address, size in sorted(arguments, key=lambda each: (each[0], -each[1])):
            if address not in spans and not self._heap.locate(address):
                if last is None or address >= last.end:
                    last = _Span(address, address)
                last.end = max(last.end, address + size)
                spans[address] = last
        return spans

    def _bind(self, binding: Binding, address: int, size: int) -> None:
        buffer, offset, room = self._heap.locate(address) or (0, 0, 0)
        kind = "Uniform" if binding.is_uniform else "Storage"
        alignment = getattr(self._limits, f"min{kind}BufferOffsetAlignment")
        if offset % alignment:
            raise self.refusal(
                f"buffer {binding.binding} starts inside another, and not at a multiple of"
                f" {alignment} bytes"
            )
        if _padded(size) > room:
            raise self.refusal(f"buffer {binding.binding} reaches beyond its allocation")
        assert self._set
        write = vk.VkWriteDescriptorSet(
            dstSet=self._set.value,
            dstBinding=binding.binding,
            descriptorCount=1,
            descriptorType=_kind(binding),
            pBufferInfo=vk.VkDescriptorBufferInfo(
                buffer=buffer, offset=offset, range=_padded(size)
            ),
        )
        vk.vkUpdateDescriptorSets(self.module.device, 1, byref(write), 0, None)

    def _run(self, grid: Sequence[int], clock: Clock | None) -> Times:
        most = self._limits.maxComputeWorkGroupCount
        if not self.module.may_be_cut and all(map(le, grid, most)):
            return self._dispatch(self._pipeline(is_wrapped=False), grid, clock)
        assert self._control and self.point.local_size
        address = self._heap.allocate(wrapping.CONTROL.size, is_shared=True).address
        try:
            self._bind(self._control, address, wrapping.CONTROL.size)
            control, times = bridge.memory(address, wrapping.CONTROL.size), Times(0, 0, 0)
            for base in product(*map(range, (0, 0, 0), grid, most)):
                part = [min(whole - x, y) for whole, x, y in zip(grid, base, most, strict=True)]
                control[:] = wrapping.control(base, part, grid, self.point.local_size)
                times = times.plus(self._dispatch(self._pipeline(is_wrapped=True), part, clock))
                if wrapping.was_cut_short(control):
                    raise RunError(
                        f"the driver cut a loop of '{self.point.name}' short, after"
                        f" {self.module.physical.loop_limit} iterations of all loops"
                    )
        finally:
            self._queue.free_when_idle(address)
        return times

    def _dispatch(self, pipeline: int, grid: Sequence[int], clock: Clock | None) -> Times:
        queue, compute = self._queue, vk.VK_PIPELINE_BIND_POINT_COMPUTE
        if clock:
            queue.synchronize()  # The uploads are no part of the times.
        before = clock and clock.stamp()
        commands = queue.next()
        vk.vkCmdBindPipeline(commands, compute, pipeline)
        if self._set:
            sets = byref(self._set)
            vk.vkCmdBindDescriptorSets(commands, compute, self._layout, 0, 1, sets, 0, None)
        vk.vkCmdDispatch(commands, *grid)
        after = clock and clock.stamp()
        start = time.perf_counter()
        queue.submit()
        submitted = time.perf_counter()
        queue.synchronize()
        end = time.perf_counter()
        running = (
            clock.seconds(after) - clock.seconds(before) if clock and before and after else None
        )
        return Times(running, submitted - start, end - submitted)

    def _copy_back(self, span: _Span) -> None:
        """Writes only what has changed, since a constant's memory cannot be written."""
        size = span.end - span.start
        result = ctypes.create_string_buffer(size)
        self._queue.copy(addressof(result), span.copy, size)
        if bridge.libc.memcmp(result, c_void_p(span.start), ctypes.c_size_t(size)):
            ctypes.memmove(span.start, result, size)
