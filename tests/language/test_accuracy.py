import numpy as np
import pytest

from helpers import accuracy

each_type = pytest.mark.parametrize("type", accuracy.DTYPES)
each_device = pytest.mark.parametrize("device", accuracy.DEVICES, indirect=True)


@each_type
@each_device
def test_functions_keep_their_documented_bounds(type, device):
    errors = accuracy.worst_errors(device, type)
    assert not {x: y for x, y in errors.items() if not y <= accuracy.bound(x, device, type) + 1e-3}


@each_type
def test_functions_keep_those_bounds_in_small_kernels_on_the_cpu(type):
    """There they are written out as formulas, where large kernels call the C library."""
    for start in range(0, len(accuracy.FUNCTIONS), 7):
        errors = accuracy.worst_errors("cpu", type, accuracy.FUNCTIONS[start : start + 7])
        assert not {x: y for x, y in errors.items() if not y <= accuracy.bound(x, "cpu", type)}


@each_type
@each_device
def test_subnormal_numbers(type, device):
    tiny = np.finfo(accuracy.DTYPES[type]).smallest_normal / 4
    a, b = np.array([[[tiny], [tiny]], [[tiny], [0.5]]], accuracy.DTYPES[type])
    found = accuracy.apply_rows(["arith.addf %a, %b", "arith.mulf %a, %b"], type, device, a, b)
    allowed = [[2 * tiny, tiny / 2]] + [[0, 0]] * (not accuracy.KEEPS_SUBNORMALS[device])
    assert found.ravel().tolist() in allowed


@pytest.mark.parametrize("type", accuracy.DTYPES)
def test_arithmetic_with_a_constant_zero(type, device):
    functions = {"addf": np.add, "subf": np.subtract, "mulf": np.multiply, "divf": np.divide}
    values = np.array([0.0, -0.0, 2.0, np.inf, np.nan], accuracy.DTYPES[type])
    ops, wanted = [], []
    for name, function in functions.items():
        ops += [f"arith.{name} %a, %zero", f"arith.{name} %zero, %a"]
        with np.errstate(all="ignore"):
            wanted += [function(values, 0.0), function(0.0, values)]
    rows = np.tile(values, (len(ops), 1))
    assert str(accuracy.apply_rows(ops, type, device, rows, rows)) == str(np.array(wanted))
