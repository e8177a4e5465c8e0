import os
from contextlib import suppress

import pytest

from mlirun.runtime import devices
from mlirun.runtime.devices.base import Absent
from mlirun.runtime.devices.vulkan import instance

from helpers import support


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """PoCL compiles slowly, and Vulkan takes these kernels through nearly the same passes."""
    for item in items:
        has_many_kernels = item.path.parent.name in ("language", "tensor_cores")
        has_many_kernels |= item.path.parent.name == "tensors"
        if has_many_kernels and "opencl" in item.name.partition("[")[2]:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    os.environ["MLIRUN_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"  # JAX would take most of the card.
    os.environ.pop("MLIRUN_DEVICE", None)
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # Tests start the commands a thousand times.
    with suppress(Absent):
        if instance.has_validation_layer():
            os.environ.setdefault("MLIRUN_VULKAN_VALIDATE", "1")


@pytest.fixture(params=devices.KINDS)
def device(request):
    """Each kind of device in turn."""
    support.need_device(request.param)
    return request.param
