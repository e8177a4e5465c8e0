import os
from collections import defaultdict
from contextlib import suppress

import pytest

from mlirun.runtime import devices
from mlirun.runtime.devices.base import Absent
from mlirun.runtime.devices.vulkan import instance

from helpers import support

# PoCL and lavapipe compile slowly. So `make test` runs a test on OpenCL only if it is about SPIR-V
# or drivers, and leaves out Vulkan where kernels are many or another test is much the same.
_QUICK_ON_OPENCL = {"devices", "spirv"}
_SLOW_ON_VULKAN = {
    *("language", "schedule", "tensor_cores", "tensors", "fusion", "test_random_hosts"),
    *("commands", "stored", "test_hidden_paths"),
}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        places, parameters = {item.path.parent.name, item.path.stem}, item.name.partition("[")[2]
        if ("opencl" in parameters and not places & _QUICK_ON_OPENCL) or (
            "vulkan" in parameters and places & _SLOW_ON_VULKAN
        ):
            item.add_marker(pytest.mark.slow)


def pytest_terminal_summary(terminalreporter):
    """One line for each absent device or tool."""
    reasons = defaultdict(list)
    for report in terminalreporter.stats.get("skipped", []):
        reason = report.longrepr[2].removeprefix("Skipped: ")
        reasons[reason.partition(":")[0]].append(reason)  # `support.absent` says "no X: why".
    for same in sorted(reasons.values(), key=len, reverse=True):
        terminalreporter.line(f"{len(same):5} skipped, {same[0].splitlines()[0]}", yellow=True)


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
