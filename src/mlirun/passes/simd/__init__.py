"""The CPU device's fast path: a kernel becomes a function that runs a whole block, in SIMD code.

`prepare` reduces a kernel to a few structured ops. `phases` cuts it at its barriers, and `blocks`
puts a loop over the threads around each phase. Each round of that loop runs a `gang` of
neighbouring threads, one in each lane of a vector; `widener` writes its code.
"""


class Unfit(Exception):
    """This code must run in a slower, more general way."""
