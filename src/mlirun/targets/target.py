"""What the compiler knows about the device that it compiles for."""

from __future__ import annotations

from typing import Literal, NamedTuple, TypeAlias

# A fault of a device's compiler or driver, which valid code must be steered around.
Quirk: TypeAlias = Literal[
    "folds_zero_by_zero",  # It gives 0 for 0 / 0 if it can see one of the zeros.
    "miscompares_extended",  # It compares wrongly where it sees that an i64 was sign-extended.
    "overruns_loop_results",  # It goes on computing a loop's values for lanes that have left.
    "rounds_fma_twice",
    "aborts_on_wide_masks",  # A 64-bit comparison near a barrier may end the process.
    "merges_conversions",  # From an integer to f64 and on to f32, it rounds only once.
    "spoils_wide_integers",  # In a shader that widens a float, as its 64-bit division does.
    "poisons_rounded_nan",  # Rounding an f64 NaN that it can foresee gives poison.
    "names_files_after_kernels",
    "lacks_shared_wide_atomics",  # Its capability Int64Atomics does not hold in workgroup memory.
    "mistakes_skipped_barriers",  # Code may run twice, above all in a block that is 1 wide.
    "repeats_loads",  # It may do a load again behind a barrier.
]

LAVAPIPE: tuple[Quirk, ...] = (
    "folds_zero_by_zero", "miscompares_extended", "overruns_loop_results", "rounds_fma_twice",
    "merges_conversions", "aborts_on_wide_masks",
)  # fmt: skip
NVIDIA_VULKAN: tuple[Quirk, ...] = ("spoils_wide_integers",)
POCL: tuple[Quirk, ...] = (
    "poisons_rounded_nan",
    "names_files_after_kernels",
    "repeats_loads",
    "mistakes_skipped_barriers",
)


class MatrixProduct(NamedTuple):
    """An instruction that adds the product of an m by k and a k by n matrix to a sum."""

    m: int
    n: int
    k: int
    factor: str  # The type of their elements, as is the next.
    sum: str


class Target(NamedTuple):
    """Its `repr` is stable, and is part of the cache's key."""

    kind: str  # "cpu", "cuda", "rocm", "vulkan" or "opencl".
    chip: str = ""
    subgroup_size: int = 32
    most_shared_bytes: int = 32768
    most_push_constant_bytes: int = 128
    most_iterations: int | None = None  # After so many in all, the driver silently ends each loop.
    most_threads: int = 256  # In a block. A device may allow more.
    most_blocks_in_a_row: int = 65535  # Along x of a grid.
    processors: int = (
        128  # Cores or multiprocessors. Where a driver is silent, those of a large card.
    )
    vector_bytes: int = 16  # The most that one thread loads at once.
    vector_registers: int = 32  # Of a CPU.
    cache_bytes: tuple[int, ...] = ()  # For each level that is known, the nearest first.
    matrix_products: tuple[MatrixProduct, ...] = ()
    spirv_version: tuple[int, int] = (1, 5)  # The newest that it takes.
    capabilities: tuple[str, ...] = ()  # The optional ones of SPIR-V that it has.
    quirks: tuple[Quirk, ...] = ()
    driver_release: str = ""  # Of CUDA, such as "13.0".
    imitated: Target | None = None  # On the CPU: the one whose plans it runs instead of its own.

    @property
    def planned_for(self) -> Target:
        return self.imitated or self

    @property
    def shares_memory(self) -> bool:
        """Whether kernels use the host's memory where it is, and have run when a launch returns."""
        return self.kind == "cpu"

    def is_cuda_from(self, oldest: int) -> bool:
        """Whether it is a CUDA chip of that number, such as 80 for sm_80, or a later one."""
        return self.kind == "cuda" and int(self.chip.strip("sm_af")) >= oldest

    @property
    def takes_spirv(self) -> bool:
        return self.kind in ("vulkan", "opencl")

    @property
    def fuses_products(self) -> bool:
        """Whether `math.fma` is one instruction. x86 has had that since AVX2."""
        is_old_x86 = self.kind == "cpu" and (self.vector_bytes, self.vector_registers) == (16, 16)
        return not is_old_x86 and "rounds_fma_twice" not in self.quirks


DEFAULT = Target("cpu")  # For passes that run without a device.
