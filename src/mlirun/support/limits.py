"""How large input may be. Each limit is far above real use; `docs/input.md` states them."""

MOST_FILE_BYTES = 512 << 20
DEEPEST_NESTING = 200
HIGHEST_RANK = 64
MOST_VECTOR_ELEMENTS = 16_384
MOST_MATRIX_ELEMENTS = 65_536
WIDEST_INTEGER = 4096
MOST_GLOBAL_BYTES = 1 << 30  # In all, since code reaches them by offsets of 32 bits.
MOST_SPELT_ELEMENTS = 1 << 22  # Of a splat, where a target must write out each.
MOST_INLINED_OPS = 2_000_000
ADDRESS_SPACES = range(1 << 24)


def in_mebibytes(size: int) -> str:
    return f"{size >> 20:,} MiB"
