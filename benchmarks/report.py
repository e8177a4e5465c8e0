"""The tables of docs/performance.md, which is also where earlier results are kept.

Each benchmark has a section with its name and one table. A run replaces the rows that it measured.
"""

import os
import re
from contextlib import suppress
from pathlib import Path

from benchmarks import harness
from benchmarks.harness import Row

PAGE = Path(__file__).parents[1] / "docs/performance.md"
HEADER = "| What | mlirun | Peer | Peer's | Ratio | Hardware |\n|---|--:|---|--:|--:|---|\n"
_TABLE = re.compile(rf"{re.escape(HEADER)}((?:\|.*\n)*)")


def shown(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:.4g} {unit}"
    unit, scale = ("s", 1) if value >= 1 else ("ms", 1e3) if value >= 1e-3 else ("µs", 1e6)
    return f"{value * scale:.4g} {unit}"


def hardware(kind: str) -> str:
    with suppress(harness.Unavailable):  # Else the device runs on this processor.
        card = harness.need_device(kind, real=True).partition(",")[0]
        return re.sub(r"^NVIDIA | \d+GB.*| \(.*", "", card)
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = re.sub(r"\((R|TM)\)", "", model[1]) if model else os.uname().machine
    return f"{name}, {len(os.sched_getaffinity(0))} cores"


def line(row: Row) -> str:
    ours, peer = shown(row.ours, row.unit), shown(row.peer, row.unit)
    cells = row.what, ours, row.peer_name, peer, f"{row.ours / row.peer:.3f}", hardware(row.device)
    return f"| {' | '.join(cells)} |\n"


def cells(line: str) -> list[str]:
    return line.strip("| \n").split(" | ")


def _section(page: str, name: str) -> str:
    found = re.search(rf"^## `{name}`\n.*?(?=^## |\Z)", page, re.MULTILINE | re.DOTALL)
    return found[0] if found else ""


def lines_of(page: str, name: str) -> list[str]:
    table = _TABLE.search(_section(page, name))
    return table[1].splitlines(keepends=True) if table else []


def updated(page: str, name: str, lines: list[str]) -> str:
    """The page with these lines in the table of `name`, in place of any that measure the same."""
    if not _section(page, name):
        page += f"\n## `{name}`\n"
    old = new = _section(page, name)
    if not _TABLE.search(old):
        body = old.rstrip("\n")
        new = f"{body}\n\n{HEADER}{old[len(body) + 1 :]}"
    merged = {cells(line)[0]: line for line in (*lines_of(page, name), *lines)}
    return page.replace(old, _TABLE.sub(lambda _: HEADER + "".join(merged.values()), new, 1))
