"""Prints a Markdown table for each benchmark that this machine can run."""

import argparse
import sys
from importlib import import_module
from pathlib import Path

from benchmarks import chart, report
from benchmarks.harness import Unavailable


def run(name: str, parts: list[str]) -> dict[str, list[str]]:
    """Gives the lines for each section of the page."""
    sections: dict[str, list[str]] = {}
    try:
        for row in import_module(f"benchmarks.{name}").measure(*parts):
            if not sections:
                print(f"\n## `{name}`\n\n{report.HEADER}", end="")
            sections.setdefault(row.section or name, []).append(line := report.line(row))
            print(line, end="", flush=True)
    except Unavailable as why:
        print(f"left out {'the rest of ' * bool(sections)}{name}: {why}", file=sys.stderr)
    return sections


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
        sections = run(name, parts.split(",") if parts else [])
        for section, lines in sections.items() if options.write else ():
            page = report.updated(report.PAGE.read_text(), section, lines)
            report.PAGE.write_text(page)
            chart.write(page)


if __name__ == "__main__":
    main()
