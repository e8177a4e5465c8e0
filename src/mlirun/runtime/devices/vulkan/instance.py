"""The process's one Vulkan instance, with Khronos's validation layer if that is asked for."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from mlirun.runtime.devices.base import Absent
from mlirun.runtime.devices.drivers import skip_exit_handlers
from mlirun.runtime.devices.vulkan.loader import Failure, array, create, listed, prototype, vk
from mlirun.runtime.native import bridge
from mlirun.support.errors import RunError

_API_VERSION = 1 << 22 | 3 << 12
_LAYER = b"VK_LAYER_KHRONOS_validation"
_NO_DRIVER = "install your card's Vulkan driver, or Mesa's, which has one for the CPU"

_complaints: list[str] = []


def has_validation_layer() -> bool:
    layers = listed(vk.VkLayerProperties, vk.vkEnumerateInstanceLayerProperties)
    return any(layer.layerName == _LAYER for layer in layers)


@cache
def is_validated() -> bool:
    return os.environ.get("MLIRUN_VULKAN_VALIDATE", "0") not in ("", "0")


def raise_complaints() -> None:
    if _complaints:
        first = _complaints[0]
        _complaints.clear()
        raise RunError(f"Vulkan's validation layer objects: {first}")


def _on_message(severity: int, kinds: int, data: int, _: int) -> int:
    message = vk.VkDebugUtilsMessengerCallbackDataEXT.from_address(data).pMessage
    _complaints.append(ctypes.string_at(message).decode(errors="replace"))
    print(_complaints[-1], file=sys.stderr)
    return 0


_ON_MESSAGE = ctypes.CFUNCTYPE(*[ctypes.c_uint32] * 3, *[ctypes.c_void_p] * 2)(_on_message)


def _validation_fields() -> dict[str, Any]:
    if not has_validation_layer():
        raise Absent("MLIRUN_VULKAN_VALIDATE is set, but the validation layer is not installed")
    checks = ctypes.c_int32(vk.VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)
    extensions = [b"VK_EXT_debug_utils", b"VK_EXT_validation_features"]
    return {
        "pNext": vk.VkValidationFeaturesEXT(
            enabledValidationFeatureCount=1, pEnabledValidationFeatures=checks
        ),
        "enabledLayerCount": 1,
        "ppEnabledLayerNames": array(ctypes.c_char_p, [_LAYER]),
        "enabledExtensionCount": len(extensions),
        "ppEnabledExtensionNames": array(ctypes.c_char_p, extensions),
    }


def _listen(instance: int) -> None:
    name = "vkCreateDebugUtilsMessengerEXT"
    messenger = vk.VkDebugUtilsMessengerCreateInfoEXT(
        messageSeverity=vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_WARNING_BIT_EXT
        | vk.VK_DEBUG_UTILS_MESSAGE_SEVERITY_ERROR_BIT_EXT,
        messageType=vk.VK_DEBUG_UTILS_MESSAGE_TYPE_VALIDATION_BIT_EXT,
        pfnUserCallback=bridge.address_of(_ON_MESSAGE),
    )
    create(prototype(name)(vk.vkGetInstanceProcAddr(instance, name.encode())), instance, messenger)


@contextmanager
def _without_display_probe() -> Iterator[None]:
    """Mesa's layer that puts the screen's card first complains where there is no screen."""
    reasons = ("NODEVICE_SELECT", "XDG_RUNTIME_DIR", "MESA_VK_DEVICE_SELECT", "DRI_PRIME")
    is_unwanted = not any(name in os.environ for name in reasons)
    if is_unwanted:
        os.environ["NODEVICE_SELECT"] = "1"
    try:
        yield
    finally:
        if is_unwanted:
            del os.environ["NODEVICE_SELECT"]


@cache
def physical_devices() -> tuple[int, list[int]]:
    """The instance, and the devices that it sees."""
    application = vk.VkApplicationInfo(pApplicationName=b"mlirun", apiVersion=_API_VERSION)
    fields = _validation_fields() if is_validated() else {}
    try:
        with _without_display_probe():
            info = vk.VkInstanceCreateInfo(pApplicationInfo=application, **fields)
            instance = create(vk.vkCreateInstance, info)
            if is_validated():
                _listen(instance)
            found = listed(ctypes.c_void_p, vk.vkEnumeratePhysicalDevices, instance)
    except Failure as failure:
        raise Absent(f"{failure.message}; {_NO_DRIVER}") from None
    if not found:
        raise Absent(f"no Vulkan driver sees a device; {_NO_DRIVER}")
    # In the child of a fork, those of NVIDIA's driver hang, and may spoil the parent's device.
    os.register_at_fork(after_in_child=skip_exit_handlers)
    return instance, found
