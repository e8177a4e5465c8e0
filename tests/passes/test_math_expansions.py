"""What `math-expand-ops` writes, at the edges of each type, against NumPy and arithmetic."""

import numpy as np
import pytest

import mlirun

from helpers import oracle

EDGES = [
    0,
    -0.0,
    1e-30,
    -1e-8,
    0.3,
    -0.999,
    1,
    1.5,
    -2.5,
    3.5,
    20,
    88,
    -100,
    np.inf,
    -np.inf,
    np.nan,
]
FUNCTIONS = {
    **{name: getattr(np, name) for name in "ceil cosh exp2 sinh tan tanh".split()},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("cosh", "sinh", "tanh")},
    "roundeven": np.rint,
    "powf": lambda x: x**x,
}


def expanded(name, values, element):
    memref, vector = (f"{kind}<{len(values)}x{element}>" for kind in ("memref", "vector"))
    text = f"""func.func @f(%m: {memref}) {{
      %x = affine.vector_load %m[0] : {memref}, {vector}
      %y = math.{name} %x{", %x" * (name == "powf")} : {vector}
      affine.vector_store %y, %m[0] : {memref}, {vector}
      return
    }}"""
    results = values.copy()
    mlirun.compile(oracle.after(text, "--math-expand-ops"), "cpu").f(results)
    return results


@pytest.mark.slow
@pytest.mark.parametrize("width", [16, 32, 64])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_function(name, width):
    values = np.array(EDGES, f"float{width}")
    with np.errstate(all="ignore"):
        expected = FUNCTIONS[name](values.astype(float)).astype(values.dtype)
    results = expanded(name, values, f"f{width}")
    np.testing.assert_allclose(results, expected, rtol=8 * np.finfo(values.dtype).eps)
    assert (np.signbit(results) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("width", [8, 64])
def test_leading_zeros(width):
    numbers = [-1, *(2**power - less for power in range(width - 1) for less in (0, 1))]
    results = expanded("ctlz", np.array(numbers, f"int{width}"), f"i{width}")
    assert results.tolist() == [width - (x % 2**width).bit_length() for x in numbers]
