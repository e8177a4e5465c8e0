import pytest

from helpers.random_hosts import Program, declared_ops

NOT_DRAWN = {
    "builtin.module": "It is no code.",
    "gpu.module": "It is no code.",
    "async.coro.suspend": "Only lowering makes it.",
    "gpu.dynamic_shared_memory": "The host never sees this memory.",
    "gpu.all_reduce": "Its region has only numbers.",
    "gpu.warp_execute_on_lane_0": "It needs the device's own subgroup size.",
    "gpu.subgroup_mma_load_matrix": "It needs a whole subgroup.",
    "gpu.subgroup_mma_store_matrix": "It needs a whole subgroup.",
}


def test_each_op_that_carries_memory_is_drawn():
    """A few linalg ops stand for all, which share one declaration."""
    missing = {op for op, is_ready in declared_ops().items() if not is_ready}
    assert {op for op in missing if not op.startswith("linalg.")} == NOT_DRAWN.keys()


def check(seeds, device):
    for seed in seeds:
        program = Program(seed)
        assert program.run(device) == program.expected(), seed
        assert program.run(device, optimize=False) == program.expected(), seed


def test_a_few_programs(device):
    check(range(2 if device == "opencl" else 6), device)


@pytest.mark.slow
def test_more_programs(device):
    check(range(100, 110 if device == "opencl" else 150), device)
