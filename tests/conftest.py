import os

import pytest
import support

from mlirun.runtime import devices


@pytest.fixture(autouse=True, scope="session")
def _own_environment(tmp_path_factory):
    os.environ["MLIRUN_CACHE_DIR"] = str(tmp_path_factory.mktemp("cache"))
    os.environ.pop("MLIRUN_DEVICE", None)


@pytest.fixture(params=devices.KINDS)
def device(request):
    """Each kind of device in turn."""
    support.need_device(request.param)
    return request.param
