"""A fork after first use."""

import sys

import pytest

from helpers.processes import finished
from helpers.support import function, launch

NUMBER = function(
    "%m: memref<64xindex>", launch("memref.store %bx, %m[%bx] : memref<64xindex>", 64)
)
SCRIPT = f"""
import os, signal, sys, threading, warnings
import numpy as np
import mlirun

warnings.simplefilter("ignore", DeprecationWarning)  # Python 3.12's, of any fork beside threads.

def works(program):
    numbers = np.zeros(64, np.int64)
    program.f(numbers)
    return numbers.tolist() == list(range(64))

def outcome(attempt):
    try:
        return attempt()
    except mlirun.RunError as error:
        return "refused" if "forked" in str(error) and "spawn" in str(error) else error

text, device = {NUMBER!r}, sys.argv[1]
program = mlirun.compile(text, device)
assert works(program)

def keep_busy():
    while works(program) and not has_forked:
        mlirun.compile(text, device)

has_forked, busy = False, threading.Thread(target=keep_busy)
busy.start()
for round in range(2):
    if (child := os.fork()) == 0:
        signal.alarm(120)
        fresh = text + f"// {{round}}"
        old, new = lambda: works(program), lambda: works(mlirun.compile(fresh, device))
        print(outcome(old), outcome(new), works(mlirun.compile(text, "cpu")))
        del program
        sys.exit(0)
    assert os.waitpid(child, 0)[1] == 0
has_forked = True
busy.join()
print(works(program))
"""


@pytest.mark.slow
def test_the_child_works_on_the_cpu_and_is_told_why_not_elsewhere(device):
    done = finished([sys.executable, "-c", SCRIPT, device], env={"MLIRUN_CPU_THREADS": "4"})
    child = "True True True" if device == "cpu" else "refused refused True"
    assert done.stdout.splitlines() == [child] * 2 + ["True"]
    assert (done.returncode, done.stderr) == (0, "")
