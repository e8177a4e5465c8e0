"""Call a kernel on CUDA tensors where they are, in order with torch's own work."""

from pathlib import Path

import torch

import mlirun

program = mlirun.compile(Path(__file__).with_name("saxpy.mlir"), device="cuda")

with torch.cuda.stream(torch.cuda.Stream()):
    x = torch.rand(1 << 24, device="cuda")
    y = torch.rand(1 << 24, device="cuda")
    expected = 2 * x + y
    program.saxpy(2.0, x, y)  # Queued on the current stream; nothing is copied or waited for.
    torch.testing.assert_close(y, expected)

print(f"{program} agrees with torch on {torch.cuda.get_device_name()}")
