"""The spirv dialect. `ops` declares it."""
