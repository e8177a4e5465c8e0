"""The lowering of the async dialect."""
