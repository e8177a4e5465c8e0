"""The records and numbers that the checker's native code shares with its Python."""

from __future__ import annotations

from ctypes import Structure
from enum import IntEnum, auto

from mlirun.runtime.native.abi import fields
from mlirun.targets.cpu.checking import SITE_MASK, Agent

# A stamp says who made an access: its site, flags, the number of the thread or agent in its block,
# and the time. That advances at each queued op, block, barrier, subgroup op, release and group.
SITE_BITS, THREAD_SHIFT, TIME_SHIFT = SITE_MASK.bit_length(), 21, 31
LAST_TIME = 1 << 63 - TIME_SHIFT  # Half of what fits, since it is tested only between steps.
# In a stamp of a write: others stored the same bits; the value had an origin; it was never written.
REPEATED, HAD_ORIGIN, STILL_BLANK = 1 << 18, 1 << 19, 1 << 20

# In the words that hold a cell's loads and atomics, as `readers.ll` describes.
IS_COVERED, HAS_OLDER, HAS_ATOMICS, IS_LIST = 1 << 18, 1 << 19, 1 << 20, 1 << 20
OLDER_LOADS, ATOMICS, OLDER_ATOMICS = range(3)  # The planes of a buffer's overflow.

MOST_THREADS = 1024
MOST_READERS = MOST_THREADS << SITE_BITS
RECENT_SHIFT = 50  # From a hash to a place in the table of recent readers.

# After the threads' clocks: what any has awaited, that as of the last barrier, and one for sums.
SEEN_CLOCK, COMMON_CLOCK, SPARE_CLOCK, FIRST_BARRIER_CLOCK = range(MOST_THREADS, MOST_THREADS + 4)
CLOCK_COUNT = FIRST_BARRIER_CLOCK + 2 * MOST_THREADS
MOST_AGENTS, KEPT_GROUPS = len(Agent) * MOST_THREADS, 64
CLOCK_WORDS = MOST_AGENTS + len(Agent) * (1 + KEPT_GROUPS)

MOST_REPEATS = 1 << 24  # Of one fault, after which the run ends: it may be what keeps a loop going.
MOST_ROUNDS = 1 << 16  # Of a loop that reads memory, before its thread gives way.
MOST_FRUITLESS = 1 << 22  # Atomics in a row that change nothing, before their loops count as stuck.
QUARANTINE = 1 << 16  # How many buffers are freed before the record of one is used again.
ANSWERS = 8
SAMPLED_WORDS = 32


class Fault(IntEnum):
    OUTSIDE_SHAPE = 0
    OUTSIDE_BUFFER = auto()
    AFTER_FREE = auto()
    WRONG_FREE = auto()
    EARLY_FREE = auto()
    ON_DEVICE = auto()
    READ_ONLY = auto()
    OVERLAP = auto()
    RACE = auto()
    UNFENCED = auto()
    BARRIER = auto()
    DEADLOCK = auto()
    UNMET = auto()  # A condition that compiled code has tested.
    USED = auto()  # A value that has this site as its origin.


class Call(IntEnum):
    """What native code asks of Python, besides the program's own events."""

    REPORT = 100  # A site, a `Fault`, and a detail.
    FOLLOWS = auto()  # A time.
    IS_HANDED_OVER = auto()  # A stamp.
    STOP = auto()
    SWITCH = auto()  # To the block of this number.
    GIVE_UP = auto()
    TOO_MANY_BARRIERS = auto()


class Buffer(Structure):
    """An allocation. Its `shadow` has a cell of two stamps for each `1 << shift` bytes.

    They are those of the last store, and of the last load since. `overflow` has any others.
    `owner` is the `allocated` pointer that it has outside checked code. `next` lists all records;
    `link` lists those of one `alloca`, and then those that are freed.
    """

    _fields_ = fields(
        "start shadow overflow owner next link", "size shift flags site freed_at renewed"
    )


class Reader(Structure):
    _fields_ = fields(integers="stamp older")


class Thread(Structure):
    """The first four are sites: where it waits, and the last barrier that it has come to.

    At a subgroup op it has `offered` an origin, which is `taken` when the lanes meet.
    """

    _fields_ = fields(
        integers="barrier subgroup_op paused_at furthest offered taken awaited awaited_id"
        " rounds changes_at_poll changes_at_pause"
    )


class Sample(Structure):
    """Who made an access, and where. `SAMPLED_WORDS` of `place` follow."""

    _fields_ = fields(integers="step block thread allocated_at freed_at copied_at rank")


class List(Structure):
    """A growing array of words, or a queue of buffers."""

    _fields_ = fields("first last", "count")


class Answer(Structure):
    """Whether the times from `start` up to `end` are ordered before the current step."""

    _fields_ = fields(integers="start end is_ordered")


class Checker(Structure):
    """One program's state.

    All times below `floor` are ordered before the present. `step`, `block` and `phase` are when
    the queued op or stretch of host code, the block, and its stretch between barriers began.
    A block `is_intricate` if those times do not say all: it has agents, or has taken turns.
    """

    _fields_ = fields(
        "python buffers answers recent"
        " statics carried counts samples agents"  # For each site.
        " blocks atomics readers kept freed_heap freed_stack"  # Lists.
        " threads shared clocks barriers turns"  # Of the block that runs, like the next two.
        " met fenced",  # For each thread, the time of its last subgroup op, and of its last fence.
        "site_count lanes answer time floor step forbidden skipped changes fruitless_atomics"
        " block_count thread_count abilities covering"  # Of the launch.
        " block phase block_number is_intricate turn_count paused released"  # Of the block.
        " last_barrier last_proxy_fence last_atomic"  # Times.
        " thread actor proved cleared cleared_in",
    )


FAULT_COUNT = len(Fault)
BUFFER_WORDS, THREAD_WORDS = len(Buffer._fields_), len(Thread._fields_)
SAMPLE_WORDS = len(Sample._fields_) + SAMPLED_WORDS


def thread_of(stamp: int) -> int:
    return (stamp >> THREAD_SHIFT) % MOST_THREADS
