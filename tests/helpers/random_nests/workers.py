"""Running programs in processes that may crash, hang or lose their device."""

import multiprocessing
import time
import traceback
from multiprocessing.connection import wait
from pathlib import Path

import numpy as np

import mlirun

from helpers.random_nests import WAYS, fault

_PROBE = """func.func @f(%m: memref<4xf32>) {
  linalg.add ins(%m, %m : memref<4xf32>, memref<4xf32>) outs(%m : memref<4xf32>)
  return
}"""


def outcome(task):
    """A line about what went wrong, or "". A task is the arguments of `fault`."""
    try:
        return fault(*task)
    except mlirun.Error as error:
        return str(error).partition("\n")[0][:200]
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        return f"{Path(frame.filename).name}:{frame.lineno}: {error!r}"[:200]


def _is_usable(route):
    try:
        mlirun.compile(_PROBE, WAYS[route.partition("+")[0]]["device"]).f(np.ones(4, np.float32))
    except Exception:
        return False
    return True


def _serve(pipe):
    while True:
        task = pipe.recv()
        found = outcome(task)
        pipe.send((found, not found or _is_usable(task[1])))


class _Worker:
    def __init__(self):
        context = multiprocessing.get_context("spawn")
        self.pipe, other = context.Pipe()
        self.process = context.Process(target=_serve, args=(other,), daemon=True)
        self.process.start()
        other.close()

    def start(self, task, seconds):
        self.task, self.deadline = task, time.monotonic() + seconds
        self.pipe.send(task)

    def answer(self):
        """The outcome, and whether the worker can go on."""
        if not self.pipe.poll():
            return "took too long", False
        try:
            found, is_usable = self.pipe.recv()
        except (EOFError, OSError):
            self.process.join(5)
            return f"crashed with status {self.process.exitcode}", False
        return found if is_usable else f"{found} (the device is unusable)", is_usable

    def stop(self):
        self.process.kill()
        self.process.join(10)
        self.pipe.close()


def outcomes(tasks, jobs, seconds_each):
    """Each task with its outcome, as they finish."""
    tasks, idle, busy = iter(tasks), [], []
    try:
        while True:
            while len(busy) < jobs and (task := next(tasks, None)):
                busy.append(idle.pop() if idle else _Worker())
                busy[-1].start(task, seconds_each)
            if not busy:
                return
            ready = wait([worker.pipe for worker in busy], timeout=1)
            for worker in [x for x in busy if x.pipe in ready or time.monotonic() > x.deadline]:
                found, can_go_on = worker.answer()
                busy.remove(worker)
                if can_go_on:
                    idle.append(worker)
                else:
                    worker.stop()
                yield worker.task, found
    finally:
        for worker in idle + busy:
            worker.stop()
