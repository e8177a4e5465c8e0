"""PYTHONPATH=tests python -m helpers.random_hosts COUNT [--first SEED] [DEVICE ...]

compares each device, with and without optimisation, with NumPy. `--show` prints the programs.
"""

import argparse
import sys

import mlirun

from helpers.random_hosts import Program


def faults_of(program, devices):
    expected = program.expected()
    for device in devices:
        for optimize in (True, False):
            where = device if optimize else f"{device} --no-optimize"
            try:
                if program.run(device, optimize=optimize) != expected:
                    yield f"differs on {where}"
            except mlirun.Error as error:
                yield f"fails on {where}: {str(error)[:300]}"


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("devices", nargs="*", default=mlirun.devices())
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_intermixed_args()
    faults = 0
    for done, seed in enumerate(range(options.first, options.first + options.count), 1):
        if options.show:
            print(Program(seed).text)
            continue
        for fault in faults_of(Program(seed), options.devices):
            faults += 1
            print(f"seed {seed} {fault}", flush=True)
        if done % 25 == 0 or done == options.count:
            print(f"{done} programs, {faults} faults", flush=True)
    return faults > 0


sys.exit(main())
