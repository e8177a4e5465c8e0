"""PYTHONPATH=tests python -m helpers.random_graphs COUNT [--first SEED] [DEVICE[:ROUTE] ...]

compares each with NumPy. `--show` prints the programs.
"""

import argparse
import sys

from helpers.random_graphs import case, wrong_seeds


def faults_of(seeds, *route):
    try:
        return [f"seed {seed}" for seed in wrong_seeds(seeds, *route)]
    except Exception as error:
        if len(seeds) == 1:
            return [f"seed {seeds[0]}: {error!r:.300}"]
    return [fault for seed in seeds for fault in faults_of([seed], *route)]


def main():
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("routes", nargs="*", default=["cpu"])
    parser.add_argument("--first", type=int, default=0, metavar="SEED")
    parser.add_argument("--show", action="store_true")
    options = parser.parse_intermixed_args()
    faults, every = 0, range(options.first, options.first + options.count)
    for seeds in (every[at : at + 5] for at in range(0, len(every), 5)):
        if options.show:
            print(*(case(seed).text for seed in seeds))
        for route in () if options.show else options.routes:
            for each in faults_of(seeds, *route.split(":")):
                faults += 1
                print(f"{route} is wrong for {each}", flush=True)
    print(f"{options.count} programs, {faults} faults", file=sys.stderr)
    return faults > 0


sys.exit(main())
