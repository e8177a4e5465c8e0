"""What a physical device can do, and opening it with all of that which kernels can use."""

from __future__ import annotations

import ctypes
from functools import cached_property
from typing import Any

from mlirun.runtime.devices.vulkan import matrices
from mlirun.runtime.devices.vulkan.loader import array, create, fetch, listed, vk
from mlirun.targets.target import LAVAPIPE, NVIDIA_VULKAN, MatrixProduct, Quirk, Target

_LAVAPIPE_LOOP_LIMIT = 65535

# The features that each SPIR-V capability needs.
_FEATURES = {
    "Int8": "shaderInt8",
    "Int16": "shaderInt16",
    "Int64": "shaderInt64",
    "Float16": "shaderFloat16",
    "Float64": "shaderFloat64",
    "Int64Atomics": "shaderBufferInt64Atomics",
    "PhysicalStorageBufferAddresses": "bufferDeviceAddress",
    "StorageBuffer8BitAccess": "storageBuffer8BitAccess",
    "UniformAndStorageBuffer8BitAccess": "uniformAndStorageBuffer8BitAccess",
    "StoragePushConstant8": "storagePushConstant8",
    "StorageBuffer16BitAccess": "storageBuffer16BitAccess",
    "UniformAndStorageBuffer16BitAccess": "uniformAndStorageBuffer16BitAccess",
    "StoragePushConstant16": "storagePushConstant16",
    "VariablePointers": "variablePointers variablePointersStorageBuffer",
    "VariablePointersStorageBuffer": "variablePointersStorageBuffer",
    "VulkanMemoryModel": "vulkanMemoryModel vulkanMemoryModelDeviceScope",
    "VulkanMemoryModelDeviceScope": "vulkanMemoryModel vulkanMemoryModelDeviceScope",
    "CooperativeMatrixKHR": "cooperativeMatrix computeFullSubgroups vulkanMemoryModel shaderFloat16"
    " shaderInt8",
    "AtomicFloat32AddEXT": "shaderBufferFloat32AtomicAdd",
    "AtomicFloat64AddEXT": "shaderBufferFloat64AtomicAdd",
    **dict.fromkeys(
        (
            "DotProduct",
            "DotProductInputAll",
            "DotProductInput4x8Bit",
            "DotProductInput4x8BitPacked",
        ),
        "shaderIntegerDotProduct",
    ),
}
# These are enabled where present. No capability announces that a module relies on one.
_OTHER_FEATURES = (
    "robustBufferAccess scalarBlockLayout uniformBufferStandardLayout shaderSubgroupExtendedTypes"
    " subgroupBroadcastDynamicId subgroupSizeControl maintenance4 shaderBufferFloat32Atomics"
    " shaderBufferFloat64Atomics shaderSharedFloat32Atomics shaderSharedFloat64Atomics"
    " shaderSharedFloat32AtomicAdd shaderSharedFloat64AtomicAdd shaderSharedInt64Atomics"
)
_FLOAT_CONTROLS = (
    "SignedZeroInfNanPreserve DenormPreserve DenormFlushToZero RoundingModeRTE RoundingModeRTZ"
)
_ATOMIC_FLOAT = b"VK_EXT_shader_atomic_float"


def _chain(types: list[Any], values: dict[str, int]) -> list[Any]:
    """Linked structs, each with those of `values` that are its own. The first is the head."""
    structs: list[Any] = []
    for type in reversed(types):
        own = {name: value for name, value in values.items() if hasattr(type, name)}
        structs.insert(0, type(pNext=structs[0] if structs else None, **own))
    return structs


def _flattened(*structs: Any) -> dict[str, Any]:
    return {name: getattr(each, name) for each in structs for name, _ in each._fields_}


class Physical:
    def __init__(self, instance: int, handle: int) -> None:
        self._instance, self.handle = instance, handle
        self._basics = fetch(
            vk.VkPhysicalDeviceProperties(), vk.vkGetPhysicalDeviceProperties, handle
        )
        self.name: str = self._basics.deviceName.decode(errors="replace")
        self.version = self._basics.apiVersion >> 22 & 127, self._basics.apiVersion >> 12 & 1023
        self.is_gpu: bool = self._basics.deviceType != vk.VK_PHYSICAL_DEVICE_TYPE_CPU
        self.limits = self._basics.limits
        self.memory = fetch(
            vk.VkPhysicalDeviceMemoryProperties(), vk.vkGetPhysicalDeviceMemoryProperties, handle
        )
        families = listed(
            vk.VkQueueFamilyProperties, vk.vkGetPhysicalDeviceQueueFamilyProperties, handle
        )
        able = [at for at, x in enumerate(families) if x.queueFlags & vk.VK_QUEUE_COMPUTE_BIT]
        self.is_usable = bool(able) and self.version >= (1, 2)
        self.family = able[0] if able else 0
        self.timestamp_bits: int = families[self.family].timestampValidBits if able else 0

    @property
    def description(self) -> str:
        heaps = self.memory.memoryHeaps[: self.memory.memoryHeapCount]
        local = (x.size for x in heaps if x.flags & vk.VK_MEMORY_HEAP_DEVICE_LOCAL_BIT)
        size = max(local, default=0) / 2**30
        return f"{self.name}, Vulkan {self.version[0]}.{self.version[1]}, {size:.0f} GiB"

    @cached_property
    def properties(self) -> dict[str, Any]:
        types = [
            vk.VkPhysicalDeviceProperties2,
            vk.VkPhysicalDeviceVulkan11Properties,
            vk.VkPhysicalDeviceVulkan12Properties,
            *[vk.VkPhysicalDeviceVulkan13Properties] * (self.version >= (1, 3)),
        ]
        structs = _chain(types, {})
        fetch(structs[0], vk.vkGetPhysicalDeviceProperties2, self.handle)
        return _flattened(*structs)

    @cached_property
    def _extensions(self) -> list[bytes]:
        function = vk.vkEnumerateDeviceExtensionProperties
        present = listed(vk.VkExtensionProperties, function, self.handle, None)
        wanted = _ATOMIC_FLOAT, matrices.EXTENSION
        return [each.extensionName for each in present if each.extensionName in wanted]

    def _feature_types(self) -> list[Any]:
        return [
            vk.VkPhysicalDeviceFeatures2,
            vk.VkPhysicalDeviceVulkan11Features,
            vk.VkPhysicalDeviceVulkan12Features,
            *[vk.VkPhysicalDeviceVulkan13Features] * (self.version >= (1, 3)),
            *[vk.VkPhysicalDeviceShaderAtomicFloatFeaturesEXT]
            * (_ATOMIC_FLOAT in self._extensions),
            *[matrices.MatrixFeatures] * (matrices.EXTENSION in self._extensions),
        ]

    @cached_property
    def features(self) -> set[str]:
        """Those to enable. The device outlives any one module, so it gets all they may need."""
        structs = _chain(self._feature_types(), {})
        fetch(structs[0], vk.vkGetPhysicalDeviceFeatures2, self.handle)
        present = _flattened(structs[0].features, *structs[1:])
        groups = map(str.split, (*_FEATURES.values(), *_OTHER_FEATURES.split()))
        return {name for group in groups if all(map(present.get, group)) for name in group}

    @cached_property
    def capabilities(self) -> set[str]:
        """The SPIR-V capabilities that modules may declare."""
        found = {"Shader", "Matrix"}
        found |= {x for x, needs in _FEATURES.items() if self.features.issuperset(needs.split())}
        groups = {
            "": vk.VK_SUBGROUP_FEATURE_BASIC_BIT,
            "Vote": vk.VK_SUBGROUP_FEATURE_VOTE_BIT,
            "Arithmetic": vk.VK_SUBGROUP_FEATURE_ARITHMETIC_BIT,
            "Ballot": vk.VK_SUBGROUP_FEATURE_BALLOT_BIT,
            "Shuffle": vk.VK_SUBGROUP_FEATURE_SHUFFLE_BIT,
            "ShuffleRelative": vk.VK_SUBGROUP_FEATURE_SHUFFLE_RELATIVE_BIT,
            "Clustered": vk.VK_SUBGROUP_FEATURE_CLUSTERED_BIT,
            "Quad": vk.VK_SUBGROUP_FEATURE_QUAD_BIT,
        }
        operations = self.properties["subgroupSupportedOperations"]
        found |= {f"GroupNonUniform{name}" for name, bit in groups.items() if operations & bit}
        widths = (32, 64) if "Float64" in found else (32,)
        for control in _FLOAT_CONTROLS.split():
            needed = (16, *widths) if control == "DenormPreserve" else widths
            if all(self.properties[f"shader{control}Float{width}"] for width in needed):
                found.add(control)
        return found

    @property
    def matrix_products(self) -> tuple[matrices.Product, ...]:
        has_units = "CooperativeMatrixKHR" in self.capabilities
        return matrices.products(self._instance, self.handle) if has_units else ()

    @property
    def spirv_version(self) -> tuple[int, int]:
        return (1, 6) if self.version >= (1, 3) else (1, 5)

    @property
    def is_lavapipe(self) -> bool:
        return bool(self.properties["driverID"] == vk.VK_DRIVER_ID_MESA_LLVMPIPE)

    @property
    def quirks(self) -> tuple[Quirk, ...]:
        is_nvidia = self.properties["driverID"] == vk.VK_DRIVER_ID_NVIDIA_PROPRIETARY
        found = LAVAPIPE if self.is_lavapipe else NVIDIA_VULKAN if is_nvidia else ()
        has_all_atomics = "shaderSharedInt64Atomics" in self.features
        return found if has_all_atomics else (*found, "lacks_shared_wide_atomics")

    @property
    def loop_limit(self) -> int | None:
        return _LAVAPIPE_LOOP_LIMIT if self.is_lavapipe else None

    @cached_property
    def pinned_subgroup_size(self) -> int | None:
        """The size that pipelines require, where the driver has a choice. 32 is CUDA's."""
        if "subgroupSizeControl" not in self.features:
            return None
        least, most = self.properties["minSubgroupSize"], self.properties["maxSubgroupSize"]
        can_pin = self.properties["requiredSubgroupSizeStages"] & vk.VK_SHADER_STAGE_COMPUTE_BIT
        return min(max(32, least), most) if can_pin and least < most else None

    @property
    def subgroup_size(self) -> int:
        return int(self.pinned_subgroup_size or self.properties["subgroupSize"])

    @property
    def target(self) -> Target:
        return Target(
            "vulkan",
            subgroup_size=self.subgroup_size,
            most_shared_bytes=self.limits.maxComputeSharedMemorySize,
            most_push_constant_bytes=self.limits.maxPushConstantsSize,
            most_iterations=self.loop_limit,
            most_threads=self.limits.maxComputeWorkGroupInvocations,
            most_blocks_in_a_row=self.limits.maxComputeWorkGroupCount[0],
            matrix_products=tuple(map(MatrixProduct._make, self.matrix_products)),
            capabilities=tuple(sorted(self.capabilities)),
            quirks=self.quirks,
        )

    def open(self) -> int:
        enabled = dict.fromkeys(self.features, 1)
        head = _chain(self._feature_types(), enabled)[0]
        core = vk.VkPhysicalDeviceFeatures
        head.features = core(**{name: 1 for name in enabled if hasattr(core, name)})
        queue = vk.VkDeviceQueueCreateInfo(
            queueFamilyIndex=self.family, queueCount=1, pQueuePriorities=ctypes.c_float(1)
        )
        info = vk.VkDeviceCreateInfo(
            pNext=head,
            queueCreateInfoCount=1,
            pQueueCreateInfos=queue,
            enabledExtensionCount=len(self._extensions),
            ppEnabledExtensionNames=array(ctypes.c_char_p, self._extensions),
        )
        return create(vk.vkCreateDevice, self.handle, info)
