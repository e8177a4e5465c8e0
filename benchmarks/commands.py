"""Timing whole commands, as a user who has installed them would see them."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

from benchmarks.harness import Unavailable


def tool(name: str) -> str:
    search = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    path = shutil.which(name, path=search)
    if path is None:
        raise Unavailable(f"{name} is not on the PATH")
    return path


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Commands keep their caches there. Python's is on, as pip would have filled it."""
    with TemporaryDirectory() as folder:
        caches = {"MLIRUN_CACHE_DIR": folder, "PYTHONPYCACHEPREFIX": folder}
        with mock.patch.dict(os.environ, caches, PYTHONDONTWRITEBYTECODE=""):
            yield Path(folder)


def timed_pipe(*commands: list[str | Path]) -> tuple[float, str]:
    """The seconds that the commands take, each feeding the next, and what the last one prints."""
    start = time.perf_counter()
    running: list[subprocess.Popen[str]] = []
    for command in commands:
        fed = running[-1].stdout if running else subprocess.DEVNULL
        running.append(subprocess.Popen(command, stdin=fed, stdout=subprocess.PIPE, text=True))
    output, _ = running[-1].communicate()
    assert not any(process.wait() for process in running), commands
    return time.perf_counter() - start, output
