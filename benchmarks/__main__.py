"""Prints a Markdown table for each benchmark that this machine can run."""

import argparse
import sys
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

from benchmarks import chart, report
from benchmarks.harness import Unavailable


def run(name: str, parts: list[str], writes: bool) -> None:
    """Each row is written at once, so that a run which ends early keeps what it has measured."""
    at = -1
    try:
        for at, row in enumerate(import_module(f"benchmarks.{name}").measure(*parts)):
            heading, line = f"\n## `{name}`\n\n{report.HEADER}" * (at == 0), report.line(row)
            print(heading + line, end="", flush=True)
            if writes:
                page = report.updated(report.PAGE.read_text(), row.section or name, [line])
                report.PAGE.write_text(page)
                chart.write(page)
    except Unavailable as why:
        print(f"left out {'the rest of ' * (at >= 0)}{name}: {why}", file=sys.stderr)


def main() -> None:
    modules = sorted(Path(__file__).parent.glob("*.py"))
    known = [module.stem for module in modules if "\ndef measure(" in module.read_text()]
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    choice = f"one of {', '.join(known)}; some take parts, as in cpu:add,scan"
    parser.add_argument("names", nargs="*", metavar="NAME", default=known, help=choice)
    parser.add_argument("--write", action="store_true", help="update docs/performance.md too")
    options = parser.parse_args()
    wanted = [name.partition(":") for name in options.names]
    if unknown := [name for name, _, _ in wanted if name not in known]:
        parser.error(f"no benchmark {', '.join(unknown)}; there are {', '.join(known)}")
    for name, _, parts in wanted:
        with ProcessPoolExecutor(1, get_context("fork")) as own:  # Their peers' LLVMs would clash.
            own.submit(run, name, parts.split(",") if parts else [], options.write).result()


if __name__ == "__main__":
    main()
