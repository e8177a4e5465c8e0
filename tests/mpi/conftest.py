import pytest

from helpers import jobs


@pytest.fixture(params=jobs.FAMILIES)
def family(request):
    return request.param


@pytest.fixture
def launcher(family):
    """The `mpiexec` of each MPI in turn."""
    return jobs.launchers(family)[0]
