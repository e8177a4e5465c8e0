"""The records that Python and native code share. Native code gets an accessor for each field."""

from __future__ import annotations

from ctypes import Structure, c_int64, c_void_p

STREAM_COUNT = 32
RUN_BYTES, SEEN_RUNS = 1 << 20, 256  # Also in `runs.ll`.

# A region's state.
ON_DEVICE, HOST_IS_STALE = 1, 2
# Which copies of a region must leave out the gaps between some views.
GAPS_DOWN, GAPS_UP = 1, 2

WRITTEN_SLOTS, WRITTEN_WORDS = 256, 16  # The table of views that are known to be written.


def fields(pointers: str = "", integers: str = "") -> list[tuple[str, type]]:
    return [(x, c_void_p) for x in pointers.split()] + [(x, c_int64) for x in integers.split()]


class Launch(Structure):
    """Sizes are at least 1. `shared` is in bytes, and `count` is the number of parameters."""

    _fields_ = fields(
        integers="grid_x grid_y grid_z block_x block_y block_z cluster_x cluster_y cluster_z"
        " shared count"
    )


class Kernel(Launch):
    """A loaded kernel. The fields of `Launch` hold the most that it can be launched with.

    So do `threads` for a block, `blocks` for the grid, and `extent` for the threads of the grid
    along one axis. For the last two, 0 is no limit.
    """

    _fields_ = fields("handle", "threads blocks extent")


class Calls(Structure):
    """A device's native functions. Each takes `state` first, and gives an i32 that is 0 if well.

        launch(handle, Launch *, stream, void **parameters)   must copy the parameters
        synchronize(stream)
        copy(target, source, i64 bytes, stream)               any mix of host and device addresses
        fill(target, i32 bits, i64 width in bytes, i64 count, stream)
        create_stream(stream *)
        create_event(event *)     record_event(event, stream)     wait_event(stream, event)
        synchronize_event(event)  destroy_event(event)            perhaps while it is pending
        replay(recording, stream)                             of what `Device.record` gave
        update(recording, i64 place, handle, Launch *, void **parameters)   for later replays

    Work on the null stream follows all earlier work, and precedes all later work, of any stream;
    to synchronize it is to wait for everything. A device with one queue leaves the six for
    streams and events null. Either of the last two may be null too.
    """

    _fields_ = fields(
        "state launch synchronize copy fill create_stream create_event record_event wait_event"
        " synchronize_event destroy_event replay update"
    )


class Region(Structure):
    """A range of addresses that a kernel can be given, by adding `shift` to them.

    For host memory, `mirror` is where its copy on the device starts. Only the states in `tracked`
    are kept, so memory that the host cannot touch never makes it wait. The region holds all of
    the allocation whose aligned pointer is `base`. Python makes the copies that `gaps` names.
    """

    _fields_ = fields("mirror", "start end shift state tracked base gaps")


class View(Structure):
    """A memref of any rank. The runtime works out the range of its addresses."""

    _fields_ = (
        fields(integers="rank")
        + fields("descriptor", "element_size flags")
        + fields(integers="start end")
    )


class Part(Structure):
    """A temporary at `offset` in the arena. One that `is_spilt` did not fit, and lies elsewhere."""

    _fields_ = fields("address", "offset size is_spilt")


class Arena(Structure):
    """A thread's memory for temporaries: `room` bytes at `base`, of which a call may use `usable`.

    `parts` has `count` of them, by offset. If some were spilt, all would have fitted into `high`
    bytes. If it `is_used`, the call leaves work on it in `stream`, and then records `event`.
    """

    _fields_ = fields("base parts stream event", "room usable high count capacity is_used")


class Held(Launch):
    """A launch that is held back. Its parameters follow, and then the next, `length` bytes on."""

    _fields_ = fields("handle sizes", "length")


class Seen(Structure):
    """A run that has been recorded, with the `used` bytes of its launches as they were last.

    Another whose hash is `candidate` has been seen once, and takes its place the next time.
    """

    _fields_ = fields("recording launches", "hash used candidate")


class Run(Structure):
    """The `count` launches that are held back, in `used` bytes, and the runs that were `seen`."""

    _fields_ = fields("launches seen", "count used hash")


class State(Calls):
    """One thread's part of a running program.

    If the caller has a `main_stream`, all work goes there. `push(context, saved *)` and
    `pop(saved *)`, if set, surround each entry into the program. Only a `Helper` has `helped`.
    Queued copies may still use host memory from `copying_start` to `copying_end`. `owned` lists
    the allocations that end with the call. Once a wait `gives_up`, the thread `is_stuck`.
    `query(stream)` and `is_capturing(stream, int *)` are the driver's own, if it has them.
    So is `encode_map`, for tensor maps. Without a `run`, no launch is held back. The event
    `reports` follows the last launch that may fail an assertion.
    If the `driver_prints` for kernels, it does so only when it is asked to wait.
    """

    _fields_ = fields(
        "exit tasks site stdout regions streams output device_output sites"
        " main_stream push pop context helped owned written query is_capturing"
        " encode_map arena run reports",
        "region_count stream_turn is_busy output_words serial is_interrupted"
        " extent_count copying_start copying_end owned_count owned_room gives_up is_stuck"
        " was_captured driver_prints work_bytes work_operations",
    )


class Helper(State):
    """The state of a thread that runs kernels for the thread whose state is `helped`."""

    _fields_ = fields("next", "thread")


class Watch(Structure):
    """The main thread's call, which `signals` signals have interrupted; the first was `number`.

    `code` has the start and size of each program's machine code, and then a zero.
    """

    _fields_ = fields("state semaphore code", "signals number counter_offset has_crashed")


_SHARED = Launch, Kernel, Region, View, Part, Arena, Held, Seen, Run, State, Helper, Watch


def accessors(
    records: tuple[type, ...] = _SHARED,
) -> str:
    """LLVM IR such as `@State.site(ptr)`, `@State.set_site(ptr, ptr)` and `@View.at(ptr, i64)`."""
    parts = []
    for record in records:
        name = record.__name__
        members = [x for base in record.__mro__[::-1] for x in vars(base).get("_fields_", ())]
        parts.append(
            f"define internal ptr @{name}.at(ptr %first, i64 %index) alwaysinline {{\n"
            f"  %at = getelementptr [{len(members)} x i64], ptr %first, i64 %index\n"
            "  ret ptr %at\n}"
        )
        for at, (field, kind) in enumerate(members):
            type = "ptr" if kind is c_void_p else "i64"
            address = f"  %at = getelementptr i64, ptr %record, i64 {at}\n"
            parts += [
                f"define internal {type} @{name}.{field}(ptr %record) alwaysinline {{\n{address}"
                f"  %value = load {type}, ptr %at\n  ret {type} %value\n}}",
                f"define internal void @{name}.set_{field}(ptr %record, {type} %value)"
                f" alwaysinline {{\n{address}  store {type} %value, ptr %at\n  ret void\n}}",
            ]
    return "\n".join(parts) + "\n"
