"""Kernels as native objects.

Each kernel is exported, with `ENTRY_PREFIX` before its name, as a function that runs a range of
blocks: `void (void **parameters, Launch *launch, int64_t first, int64_t end, int64_t *next)`.
If those blocks wait for later ones, it takes more of them by an atomic addition to `next`.
"""

LANES = 32
SUBGROUP_SIZES = (8, 16, 32, 64)
MOST_SHARED_BYTES = 1 << 20  # Of each kind, static and dynamic. They lie on a thread's stack.
ENTRY_PREFIX = "mlirun.kernel."

# An attribute of a module whose subgroups do not have `LANES` lanes.
SUBGROUP_SIZE = "mlirun.subgroup_size"
# Attributes of a kernel: its static workgroup memory, and "blocks", "subgroups" or "pauses".
SHARED_BYTES = "mlirun.shared_bytes"
MEETS_IN = "mlirun.meets_in"
# This one marks a kernel that itself runs all threads of its block.
WHOLE_BLOCK = "mlirun.whole_block"
# This one marks a kernel that had NVIDIA's ops.
EMULATES = "mlirun.emulates"

# What a thread says as it pauses: that it has done nothing since its last pause, that it may be
# waiting for another block, and that the launch has failed. They are also in `pauses.ll`.
STUCK, POLLS_GLOBAL, HAS_FAILED = 1, 2, 4
# This marks the pause of a loop that nothing would notice to be stuck.
MAY_SPIN = "mlirun.may_spin"
