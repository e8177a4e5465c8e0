"""Check the tensor-core matrix product against torch. Needs an H100 or H200."""

from pathlib import Path

import torch

import mlirun

program = mlirun.compile(Path(__file__).with_suffix(".mlir"), device="cuda")

for rows, columns, depth in (4096, 4096, 4096), (300, 520, 328), (1, 8, 8):
    a = torch.randn(rows, depth, dtype=torch.float16, device="cuda")
    b = torch.randn(depth, columns, dtype=torch.float16, device="cuda")
    c = torch.full((rows, columns), torch.nan, dtype=torch.float16, device="cuda")
    program.matmul(a, b, c)
    torch.testing.assert_close(c.double(), a.double() @ b.double(), rtol=1e-3, atol=1e-2)
    print(f"{rows}x{columns}x{depth} agrees with torch on {torch.cuda.get_device_name()}")
