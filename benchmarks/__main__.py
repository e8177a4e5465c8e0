"""Prints a Markdown table for each benchmark that this machine can run."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import chart, report
from benchmarks.harness import Unavailable


def run(name: str, parts: list[str]) -> list[str]:
    lines: list[str] = []
    try:
        for row in import_module(f"benchmarks.{name}").measure(*parts):
            if not lines:
                print(f"\n## `{name}`\n\n{report.HEADER}", end="")
            lines.append(report.line(row))
            print(lines[-1], end="", flush=True)
    except Unavailable as why:
        print(f"left out {'the rest of ' * bool(lines)}{name}: {why}", file=sys.stderr)
    return lines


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
        lines = run(name, parts.split(",") if parts else [])
        if lines and options.write:
            page = report.updated(report.PAGE.read_text(), name, lines)
            report.PAGE.write_text(page)
            chart.write(page)


if __name__ == "__main__":
    main()
