"""What checked code and the checker's runtime agree on.

A *site* is the number of an op in the table that a checked program carries. An *origin* goes with
each value: 0 if the value is defined, and else the site that made it undefined. The `allocated`
pointer of each memref points at the runtime's record of its buffer.
"""

from __future__ import annotations

from enum import IntEnum, auto
from typing import NamedTuple

PREFIX = "__mlirun_check_"

# The runtime's scratch memory. `place` holds an index and a size for each dimension of an access,
# or else a list of numbers; `value` holds what is loaded or stored.
PLACE_WORDS, VALUE_BYTES, PASSED_BYTES = 4096, 4096, 1 << 20

# Origins that are no sites: the result of an op that was reported and skipped, and what a copy
# reads from memory that nothing wrote.
SPOILT, UNWRITTEN, FIRST_SITE = 1, 2, 3

# An access is one word: its site, these flags, its rank, and its size in bytes.
SITE_MASK = (1 << 18) - 1
ATOMIC, ACQUIRES, RELEASES, COPIES, WRITES = (1 << bit for bit in range(18, 23))
RANK_SHIFT, SIZE_SHIFT = 24, 32

# A buffer's flags. The runtime alone sets those after `WORKGROUP`.
FROM_ALLOC, FROM_GPU_ALLOC, DEVICE_ONLY, CONSTANT, BLANK, ON_STACK, WORKGROUP = (
    1 << bit for bit in range(7)
)
FREED, EXPOSED, HAS_ORIGINS = (1 << bit for bit in range(7, 10))


class Site(NamedTuple):
    at: str
    what: str = ""  # A noun for an access. Else a message, with a `{}` for each list in `place`.
    kind: str = ""  # The word in a report of that message.
    lists: tuple[int, ...] = ()  # The length of each list; -1 for a lone number.


class Event(IntEnum):
    """What the host's code tells the runtime. Its arguments are in `place`."""

    BEGIN = auto()  # The table of sites.
    END = auto()
    BORROW = auto()  # For each memref from outside: site, rank, descriptor, and two sizes.
    QUEUE = auto()  # Whether the op blocks, its grid and block, and the tokens that it follows.
    DONE = auto()  # Gives that op's token.
    JOIN = auto()  # Gives a token for these.
    WAIT = auto()  # For these tokens; without any, for all that is queued.
    FORK = auto()  # Gives a ticket with which a new task begins once these futures are ready.
    PAUSE = auto()  # The same, for the current task to go on.
    RESUME = auto()  # A ticket.
    FINISH = auto()  # The task that began with this ticket ends.
    PROMISE = auto()  # A ticket or 0, and the futures that its task makes ready.
    FULFIL = auto()  # A future.
    GROUP = auto()  # A future, and the group that it joins.
    MESSAGE = auto()  # The current task moves a message, so it may touch the device's memory.
    ENTER = auto()  # A parallel loop: each dimension's two bounds and step. Gives a ticket.
    ITERATE = auto()  # That ticket, and the counters of an iteration that has events of its own.
    LEAVE = auto()  # That ticket.
