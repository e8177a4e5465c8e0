import accuracy
import numpy as np
import pytest

each_type = pytest.mark.parametrize("type", accuracy.DTYPES)
each_device = pytest.mark.parametrize("device", accuracy.DEVICES, indirect=True)


@each_type
@each_device
def test_functions_keep_their_documented_bounds(type, device):
    errors = accuracy.worst_errors(device, type)
    assert not {x: y for x, y in errors.items() if not y <= accuracy.bound(x, device, type) + 1e-3}


@each_type
@each_device
def test_subnormal_numbers(type, device):
    tiny = np.finfo(accuracy.DTYPES[type]).smallest_normal / 4
    a, b = np.array([[[tiny], [tiny]], [[tiny], [0.5]]], accuracy.DTYPES[type])
    found = accuracy.apply_rows(["arith.addf %a, %b", "arith.mulf %a, %b"], type, device, a, b)
    allowed = [[2 * tiny, tiny / 2]] + [[0, 0]] * (not accuracy.KEEPS_SUBNORMALS[device])
    assert found.ravel().tolist() in allowed
