"""The JIT, the calls that programs make, and the devices behind them."""

import mlirun.runtime.exports  # noqa: F401  The native library is built with a stub for each.
