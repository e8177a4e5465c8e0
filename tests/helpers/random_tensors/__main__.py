"""PYTHONPATH=tests python -m helpers.random_tensors COUNT [--first SEED] [ROUTE ...]

compares each route through mlirun with upstream's tools. `--show` prints the programs.
"""

import argparse
import sys

import mlirun

from helpers.random_tensors import ROUTES, differences, expected, program


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("routes", nargs="*", default=["cpu"])
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--batch", type=int, default=10)
    parser.add_argument("--show", action="store_true")
    options = parser.parse_intermixed_args()
    faults, end = 0, options.first + options.count
    for start in range(options.first, end, options.batch):
        seeds = range(start, min(start + options.batch, end))
        if options.show:
            print(program(seeds))
            continue
        wanted = expected(seeds)
        for name in options.routes:
            try:
                found = differences(ROUTES[name](seeds), wanted)
            except (mlirun.Error, AssertionError) as error:
                found = [f"the batch from {start}: {str(error)[:400]}"]
            faults += len(found)
            for each in found:
                print(f"{name} is wrong for {each}", flush=True)
    print(f"{options.count} programs, {faults} faults", file=sys.stderr)
    return faults > 0


sys.exit(main())
