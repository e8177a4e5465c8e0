"""The llvm dialect as LLVM IR text, and that text as machine code."""

# What a host object exports: functions of one pointer, which the runtime calls.
CONSTRUCT, DESTRUCT, CALL_PREFIX = "mlirun.construct", "mlirun.destruct", "mlirun.call."
# Marks a function that only passes a call on to the runtime. Errors name the place of its caller.
RELAY = "mlirun.relay"

# The `allocated` pointer of a memref that nobody may free: a global's, as upstream marks it, or
# that of a caller's array on the host or on the device.
GLOBAL_MEMORY, HOST_ARRAY, DEVICE_ARRAY = 0xDEADBEEF, 2, 1
