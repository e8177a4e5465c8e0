"""PYTHONPATH=tests python -m helpers.random_tensors COUNT [--first SEED] [ROUTE ...]

compares each route with NumPy; `upstream` is upstream's tools alone. `--show` prints the programs.
"""

import argparse
import sys

import mlirun

from helpers.random_tensors import ROUTES, differences, expected, program


def faults_of(route, seeds, wanted):
    try:
        return differences(route(seeds), wanted)
    except (mlirun.Error, AssertionError) as error:
        if len(seeds) == 1:
            return [f"seed{seeds[0]}: {str(error)[:200]!r}"]
    return [fault for seed in seeds for fault in faults_of(route, [seed], expected([seed]))]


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
            found = faults_of(ROUTES[name], seeds, wanted)
            faults += len(found)
            for each in found:
                print(f"{name} is wrong for {each}", flush=True)
    print(f"{options.count} programs, {faults} faults", file=sys.stderr)
    return faults > 0


sys.exit(main())
