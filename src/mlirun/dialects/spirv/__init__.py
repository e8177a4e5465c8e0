"""The spirv dialect. `ops` declares it."""

import mlirun.dialects.spirv.types  # noqa: F401  Registers the type classes of its signatures.
