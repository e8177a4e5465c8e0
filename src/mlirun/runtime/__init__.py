"""The JIT, the calls that programs make, and the devices behind them."""
