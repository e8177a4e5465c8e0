"""What a watched program tells its watcher about a buffer. The facts travel as JSON."""

from __future__ import annotations

from typing import Literal, NamedTuple


class UserOp(NamedTuple):
    """An op as it stands in the user's file."""

    name: str
    at: str


class Buffer(NamedTuple):
    """A buffer or a tensor, as the user knows it."""

    name: str  # Such as "%out", if the text has one.
    origin: str  # Such as "argument 2 of @f".


class Written(NamedTuple):
    """A result of a launch. Its `number` is the same on each device, however that fuses."""

    number: int
    op: UserOp
    buffer: Buffer
    type: str
    element: str  # The type of one number.
    lanes: tuple[int, ...] = ()  # The shape of an element that holds several.
    is_one_of_several: bool = False  # Only the running program knows which buffer it is.
    # For each dimension in the order of storage: the user's, and the parts that it is split into.
    layout: tuple[tuple[int, int], ...] = ()
    fused: tuple[UserOp, ...] = ()  # All that the launch computes.
    begins_launch: bool = True


# A buffer has just been allocated, or is given its `Buffer`, or has been `Written`.
Event = Literal["allocated", "named", "written"]
