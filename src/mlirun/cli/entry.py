"""Loading the function that a command's flags name."""

from __future__ import annotations

import sys
from argparse import Namespace
from collections.abc import Callable

from mlirun.cli.process import FAILURE, INTERRUPTS, interrupt
from mlirun.program.call.loading import Loaded
from mlirun.program.compile import transform_scripts
from mlirun.program.compile.request import Request
from mlirun.program.selection import select
from mlirun.runtime.devices.base import CHECK_HINT
from mlirun.runtime.link.libraries import Libraries
from mlirun.runtime.session import interrupts
from mlirun.runtime.session.caller import Caller
from mlirun.runtime.session.crashes import handle_crashes
from mlirun.runtime.session.session import Watch
from mlirun.support.location import Source
from mlirun.testing.entry import Entry


def handle_interrupts() -> None:
    """A command has nothing to save but its output, so it hardly waits for a device."""
    interrupts.handlers = dict.fromkeys(INTERRUPTS, interrupt)
    interrupts.patience_seconds, interrupts.ends_process = 0.3, True
    Caller.polls = False


def named_libraries(options: Namespace) -> Libraries:
    return Libraries(path for paths in options.shared_libs for path in paths.split(","))


def load_entry(
    options: Namespace,
    source: Source,
    device: str,
    receive: Callable[[str], object] | None = None,
    watcher: Watch | None = None,
) -> Entry:
    libraries, check = named_libraries(options), getattr(options, "check", False)
    if script := transform_scripts.find(source):
        note = "this transform script is skipped; the program means the same without it"
        print(f"{script.shown_at}: note: {note}", file=sys.stderr)
    request = Request(
        source,
        select(device, check, *(getattr(options, x, None) for x in ("subgroup_size", "target"))),
        libraries,
        options.entry,
        dump_dir=getattr(options, "dump_dir", None),
        uses_cache=not options.no_cache,
        optimizes=not getattr(options, "no_optimize", False),
        is_device_chosen=getattr(options, "device", device) is not None,
        checks_nan=getattr(options, "check_nan", False),
        watches=watcher is not None,
    )
    handle_interrupts()
    entry = Entry(Loaded(request, receive), options.input)
    entry.loaded.executable.idle[0].watcher = watcher
    used = entry.loaded.executable.device
    ran_on = device if used is request.device else used.name
    crashed = f"the program crashed on {ran_on}, perhaps by a bad address"
    hint = "" if check else f"note: {CHECK_HINT}\n"
    handle_crashes(FAILURE, f"{source.name}: error: {crashed}\n{hint}")
    return entry
