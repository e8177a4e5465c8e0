"""PYTHONPATH=tests python -m helpers.random_nests COUNT [--first SEED] [--routes cpu,cuda+random]

compares each route with NumPy, and prints a line for each fault.
"""

import argparse
import itertools
import math
import sys
import time

from helpers.random_nests import FAMILIES, STYLES, WAYS, family_of, program, workers


def routes(text):
    known = [*WAYS, *(f"{way}+{style}" for way in WAYS for style in STYLES)]
    if set(text.split(",")) - set(known):
        raise argparse.ArgumentTypeError(f"a route is one of {list(WAYS)}, with + one of {STYLES}")
    return text.split(",")


def arguments():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--routes", type=routes, default=["cpu"])
    parser.add_argument("--family", choices=FAMILIES)
    parser.add_argument("--large", action="store_true", help="big contractions and convolutions")
    parser.add_argument("--jobs", type=int, help="worker processes, which may crash")
    parser.add_argument("--timeout", type=float, default=120, help="for one run in a worker")
    parser.add_argument("--seconds", type=float, default=math.inf, help="then start no more")
    parser.add_argument("--show", action="store_true", help="print the first route's programs")
    return parser.parse_args()


def main():
    options = arguments()
    seeds, end = range(options.first, options.first + options.count), time.monotonic()
    end += options.seconds
    if options.show:
        for seed in seeds:
            print(program(seed, options.routes[0], options.family, options.large).text())
        return False
    tasks = (
        (seed, route, options.family or family_of(seed, options.large), options.large)
        for seed in itertools.takewhile(lambda _: time.monotonic() < end, seeds)
        for route in options.routes
    )
    if options.jobs:
        outcomes = workers.outcomes(tasks, options.jobs, options.timeout)
    else:
        outcomes = ((task, workers.outcome(task)) for task in tasks)
    runs = faults = 0
    for (seed, route, family, _), found in outcomes:
        runs, faults = runs + 1, faults + bool(found)
        if found:
            print(f"seed {seed} {family} {route}: {found}", flush=True)
    print(f"{runs // len(options.routes)} programs, {runs} runs, {faults} faults")
    return faults > 0


if __name__ == "__main__":
    sys.exit(main())
