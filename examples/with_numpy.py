"""Call a tiled matrix product on NumPy arrays, on the best device that is present."""

from pathlib import Path

import numpy as np

import mlirun

program = mlirun.compile(Path(__file__).with_name("matmul.mlir"))

generator = np.random.default_rng(0)
a = generator.random((100, 70), np.float32)
b = generator.random((70, 50), np.float32)
c = np.empty((100, 50), np.float32)

program.matmul(a, b, c)

np.testing.assert_allclose(c, a @ b, rtol=1e-5)
print(f"{program} agrees with NumPy")
