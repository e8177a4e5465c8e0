"""What checked code and the checker's runtime agree on.

A *site* is the number of an op in the table that a checked program carries. An *origin* goes with
each value: 0 if the value is defined, and else the site that made it undefined. The `allocated`
pointer of each memref points at the runtime's record of its buffer.
"""

from __future__ import annotations

from enum import IntEnum, StrEnum, auto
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
ASYNC, UNWATCHED = 1 << 23, 1 << 24  # An `Agent` makes it; it races with nothing.
RANK_SHIFT, SIZE_SHIFT = 32, 40

# A buffer's flags. The runtime alone sets those after `WORKGROUP`.
FROM_ALLOC, FROM_GPU_ALLOC, DEVICE_ONLY, CONSTANT, BLANK, ON_STACK, WORKGROUP = (
    1 << bit for bit in range(7)
)
FREED, EXPOSED, HAS_ORIGINS = (1 << bit for bit in range(7, 10))


# What a kernel's threads can do besides meeting at barriers.
MEETS_IN_SUBGROUPS, USES_AGENTS, HANDS_OVER = 1, 2, 4

# The first bit and width of each field of an emulated barrier. `bytes` are those still expected,
# and may be negative. `is_unseen` says that no wait has yet seen the last phase end.
BARRIER_FIELDS = {
    "phase": (0, 1), "is_unseen": (1, 1), "count": (2, 20), "pending": (22, 20), "bytes": (42, 22),
}  # fmt: skip


class Agent(IntEnum):
    """Who makes an access. All but the first two work beside the thread that started them."""

    THREAD = 0
    LOADS = auto()  # A thread's loads alone, which are ordered by more than its stores.
    ASYNC_COPIES = auto()  # Those of one thread.
    PRODUCTS = auto()  # Those of one warpgroup.
    BULK_READS = auto()  # The two halves of a thread's TMA stores.
    BULK_WRITES = auto()
    MBARRIER = auto()  # The TMA loads that one mbarrier counts.


class Access(StrEnum):
    """The loads and stores within NVIDIA's ops, by the nouns that reports use."""

    HIDDEN = "emulation's own access"
    BARRIER_INIT = "initialisation of the mbarrier"
    BARRIER_USE = "use of the mbarrier"
    MATRIX_READ = "ldmatrix"
    COPY_READ = "async copy's read"
    COPY_WRITE = "async copy's write"
    TMA_LOAD_READ = "TMA load's read"
    TMA_LOAD_WRITE = "TMA load's write"
    TMA_STORE_READ = "TMA store's read"
    TMA_STORE_WRITE = "TMA store's write"
    PRODUCT_READ = "product's read"


AGENTS: dict[str, Agent] = {
    Access.COPY_READ: Agent.ASYNC_COPIES,
    Access.COPY_WRITE: Agent.ASYNC_COPIES,
    Access.TMA_LOAD_READ: Agent.MBARRIER,
    Access.TMA_LOAD_WRITE: Agent.MBARRIER,
    Access.TMA_STORE_READ: Agent.BULK_READS,
    Access.TMA_STORE_WRITE: Agent.BULK_WRITES,
    Access.PRODUCT_READ: Agent.PRODUCTS,
}
ACCESS_FLAGS: dict[str, int] = {
    Access.HIDDEN: ATOMIC | UNWATCHED,
    Access.BARRIER_USE: ATOMIC,
    **dict.fromkeys(AGENTS, ASYNC),
}


class Awaited(StrEnum):
    """What a thread pauses for."""

    MBARRIER = "mbarrier"
    BARRIER = "barrier"
    WARPGROUP = "warpgroup"
    LOOP = "loop"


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
