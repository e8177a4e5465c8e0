"""Making atomics order the accesses around them, across the whole device."""

from __future__ import annotations

from mlirun.analysis.atomics import orderings
from mlirun.dialects.spirv import matrices as khr
from mlirun.dialects.spirv.types import as_pointer
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.passes.to_spirv.memref_groups import is_shared
from mlirun.passes.to_spirv.rewriter import Environment

BUFFER_STORAGE = ("PhysicalStorageBuffer", "StorageBuffer")


def fence_atomics(kernel: Operation, env: Environment) -> None:
    memory = "CrossWorkgroupMemory" if env.is_kernel else "UniformMemory"
    semantics = f"AcquireRelease|{memory}|WorkgroupMemory"
    for op, ordering in orderings(kernel).items():
        scope = "Workgroup" if is_shared(op.operand("memref").type) else "Device"
        places = [Builder.before(op)] * (ordering != "monotonic")
        for b in places + [Builder.after(op)] * (ordering == "acq_rel"):
            b.op("spirv.MemoryBarrier", memory_scope=scope, memory_semantics=semantics)


def choose_memory_model(module: Operation, env: Environment) -> None:
    """Under GLSL's model, a fence need not reach what plain accesses leave in a block's cache."""
    fenced = [
        function
        for function in module.body.ops()
        if any(op["memory_scope"] == "Device" for op in function.find("spirv.MemoryBarrier"))
    ]
    has_matrices = any("CooperativeMatrix" in each.name for each in module.walk())
    if has_matrices or (fenced and env.device and env.has("VulkanMemoryModel")):
        _use_vulkan_memory_model(module)
    else:
        for function in fenced:
            _mark_accesses(function, BUFFER_STORAGE, "Volatile")


def _mark_accesses(root: Operation, storage: tuple[str, ...], flag: str) -> None:
    for op in root.find("spirv.Load", "spirv.Store", khr.LOAD, khr.STORE):
        if as_pointer(op.operands[0].type).storage in storage:
            key = "memory_operand" if "KHR" in op.name else "memory_access"
            op.props[key] = "|".join(filter(None, (op[key], flag)))


def _use_vulkan_memory_model(module: Operation) -> None:
    """Cooperative matrices need it too. In it, barriers order only the accesses that ask."""
    module.props["memory_model"] = "Vulkan"
    _mark_accesses(module, ("Workgroup", *BUFFER_STORAGE), "NonPrivatePointer")
    for op in module.walk():
        if op.name in ("spirv.ControlBarrier", "spirv.MemoryBarrier"):
            op.props["memory_semantics"] += "|MakeAvailable|MakeVisible"
        if op.props.get("memory_scope") == "Device":
            op.props["memory_scope"] = "QueueFamily"
