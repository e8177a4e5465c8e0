"""The in-memory IR: operations, values, types, attributes, and ways to build and rewrite them."""
