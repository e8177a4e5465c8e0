import os
from collections import defaultdict
from contextlib import suppress

import pytest

from mlirun.runtime import devices
from mlirun.runtime.devices.base import Absent
from mlirun.runtime.devices.vulkan import instance

from helpers import support

# Their tests have many kernels, which PoCL and lavapipe compile slowly.
_MANY_KERNELS = {"language", "schedule", "tensor_cores", "tensors", "fusion", "test_random_hosts"}


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        is_spirv = any(kind in item.name.partition("[")[2] for kind in ("opencl", "vulkan"))
        if is_spirv and _MANY_KERNELS & {item.path.parent.name, item.path.stem}:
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
