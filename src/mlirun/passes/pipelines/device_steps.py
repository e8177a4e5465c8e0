"""What one kind of device adds to the pipeline of `mlirun run`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from mlirun.passes.manager.base import Step
from mlirun.passes.to_nvvm.passes import RefuseCudaOps


class DeviceSteps(NamedTuple):
    conversion: Sequence[Step]  # Lowers each `gpu.module`, and gives it its target attribute.
    tuning: Sequence[Step] = ()  # Only makes kernels faster. It runs just before the conversion.
    own_dialects: Sequence[Step] = (RefuseCudaOps(),)  # Before anything is analysed.
    preparation: Sequence[Step] = ()  # May give kernels more arguments and assertions.
    final_arguments: Sequence[Step] = ()  # Once launches have the device's addresses.
    format: str = "fatbin"
