"""The records and numbers that the checker's native code shares with its Python."""

from __future__ import annotations

from ctypes import Structure
from enum import IntEnum, auto

from mlirun.runtime.native.abi import fields

# A stamp says who made an access: its site, flags, the thread's number in its block, and the time.
# The time advances at each queued op, block, barrier, subgroup op and release.
THREAD_SHIFT, TIME_SHIFT = 21, 31
LAST_TIME = 1 << 63 - TIME_SHIFT  # Half of what fits, since it is tested only between steps.
# In a stamp of a write: others stored the same bits; the value had an origin; it was never written.
REPEATED, HAD_ORIGIN, STILL_BLANK = 1 << 18, 1 << 19, 1 << 20

MOST_THREADS = 1024
MOST_REPEATS = 1 << 24  # Of one fault, after which the run ends: it may be what keeps a loop going.
MOST_SPINS = 1 << 28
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
    BARRIER = auto()
    UNMET = auto()  # A condition that compiled code has tested.
    USED = auto()  # A value that has this site as its origin.


class Call(IntEnum):
    """What native code asks of Python, besides the program's own events."""

    REPORT = 100  # A site, a `Fault`, and a detail.
    FOLLOWS = auto()  # A time.
    IS_HANDED_OVER = auto()  # A stamp.
    STOP = auto()
    SPINS = auto()  # A site.


class Buffer(Structure):
    """An allocation. Its `shadow` has `stride` stamps for each `1 << shift` bytes.

    They are those of the last write, and of one or two reads since. `owner` is the `allocated`
    pointer that it has outside checked code. `next` lists all records; `link` lists those of one
    `alloca`, and then those that are freed.
    """

    _fields_ = fields(
        "start shadow owner next link", "size shift stride flags site freed_at renewed"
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
    """

    _fields_ = fields(
        "python buffers answers"
        " statics carried counts samples"  # For each site.
        " met fenced"  # For each thread, the time of its last subgroup op and last matrix access.
        " blocks atomics freed_heap freed_stack",  # Lists.
        "site_count lanes answer time floor step block phase block_number thread thread_count"
        " forbidden proved skipped spins spun_at",
    )


FAULT_COUNT = len(Fault)
BUFFER_WORDS = len(Buffer._fields_)
SAMPLE_WORDS = len(Sample._fields_) + SAMPLED_WORDS


def thread_of(stamp: int) -> int:
    return (stamp >> THREAD_SHIFT) % MOST_THREADS
