"""VK_KHR_cooperative_matrix, which is newer than the headers that `api.txt` is made from."""

from __future__ import annotations

from ctypes import CFUNCTYPE, c_int32, c_uint32, c_void_p
from typing import ClassVar

from mlirun.runtime.devices.vulkan.loader import Struct, listed, vk

EXTENSION = b"VK_KHR_cooperative_matrix"
FULL_SUBGROUPS = 2  # VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT

Product = tuple[int, int, int, str, str]

_SUBGROUP_SCOPE = 3
# Pairs of VkComponentTypeKHR for factors and sums, by MLIR's names.
_ELEMENTS = {
    (0, 0): ("f16", "f16"),
    (0, 1): ("f16", "f32"),
    (3, 5): ("si8", "i32"),
    (7, 9): ("ui8", "i32"),
}


def _fields(names: str) -> list[tuple[str, type]]:
    return [("sType", c_int32), ("pNext", c_void_p), *((x, c_uint32) for x in names.split())]


class MatrixFeatures(Struct):
    """VkPhysicalDeviceCooperativeMatrixFeaturesKHR"""

    _fields_ = _fields("cooperativeMatrix cooperativeMatrixRobustBufferAccess")
    tag: ClassVar[dict[str, int]] = {"sType": 1000506000}
    pointers: ClassVar[set[str]] = {"pNext"}


class _Product(Struct):
    """VkCooperativeMatrixPropertiesKHR"""

    _fields_ = _fields("m n k a b c result saturates scope")
    tag: ClassVar[dict[str, int]] = {"sType": 1000506001}
    pointers: ClassVar[set[str]] = set()


def products(instance: int, physical: int) -> tuple[Product, ...]:
    """The sizes and element types of the products that a device's matrix units compute."""
    name = b"vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR"
    query = CFUNCTYPE(c_int32, c_void_p, c_void_p, c_void_p)(
        vk.vkGetInstanceProcAddr(instance, name)
    )
    return tuple(
        (x.m, x.n, x.k, *_ELEMENTS[x.a, x.c])
        for x in listed(_Product, query, physical)
        if (x.b, x.result, x.saturates, x.scope) == (x.a, x.c, 0, _SUBGROUP_SCOPE)
        and (x.a, x.c) in _ELEMENTS
    )
