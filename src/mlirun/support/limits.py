"""How large input may be. Each limit is far above real use; `docs/input.md` states them."""

MOST_FILE_BYTES = 512 << 20  # Without the blobs of its resources.
MOST_BLOB_BYTES = 64 << 30  # In all, once decoded.
DEEPEST_NESTING = 200
HIGHEST_RANK = 64
MOST_VECTOR_ELEMENTS = 16_384
HIGHEST_DYNAMIC_RANK = 8  # Of an unranked tensor or memref that must be copied or reshaped.
MOST_THREAD_ELEMENTS = 1024  # Of a buffer on the stack in a loop that becomes a kernel.
MOST_MATRIX_ELEMENTS = 65_536
WIDEST_INTEGER = 4096
MOST_GLOBAL_BYTES = 1 << 30  # In all, since code reaches them by offsets of 32 bits.
MOST_SPELT_ELEMENTS = 1 << 22  # Of a splat, where a target must write out each.
MOST_INLINED_OPS = 2_000_000
ADDRESS_SPACES = range(1 << 24)


def in_mebibytes(size: int) -> str:
    return f"{size >> 20:,} MiB"
