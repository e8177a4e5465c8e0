"""Showing where the time went."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from typing import Any, TextIO


def duration(seconds: float) -> str:
    unit, scale = next(
        x for x in (("s", 1), ("ms", 1e-3), ("us", 0)) if seconds >= x[1] or not x[1]
    )
    return f"{seconds / (scale or 1e-6):.2f} {unit}"


def _billions(rate: float | None) -> str:
    return f"{rate / 1e9:.1f}" if rate else "-"


def _rows(report: dict[str, Any]) -> Iterator[tuple[Sequence[str], list[Sequence[object]]]]:
    if call := report.get("call"):
        times = [duration(call[f"{key}_seconds"]) for key in ("median", "least", "most")]
        yield (
            ("function", "calls", "median", "least", "most"),
            [(call["name"], call["calls"], *times)],
        )
    yield (
        ("kernel", "calls", "total", "each", "GB/s", "Gop/s", "registers", "shared bytes"),
        [
            (
                *(x["name"], x["calls"], duration(x["seconds"])),
                duration(x["seconds"] / (x["calls"] or 1)),
                *(_billions(x.get(f"{key}_per_second")) for key in ("bytes", "operations")),
                *(x.get("registers", "-"), x.get("shared_bytes", "-")),
            )
            for x in report["kernels"]
        ],
    )
    yield ("kernel", "plan"), [(x["name"], x["plan"]) for x in report["kernels"] if "plan" in x]
    yield (
        ("copy", "calls", "bytes", "total", "GB/s"),
        [
            (
                *(x["direction"], x["calls"], f"{x['bytes']:,}", duration(x["seconds"])),
                f"{(x['bytes_per_second'] or 0) / 1e9:.2f}",
            )
            for x in report["copies"]
        ],
    )
    yield ("stage", "time"), [(x["name"], duration(x["seconds"])) for x in report["stages"]]


def show(report: dict[str, Any], as_json: bool, stream: TextIO) -> None:
    if as_json:
        print(json.dumps(report, indent=2), file=stream)
        return
    from rich.console import Console
    from rich.table import Table

    console = Console(
        file=stream, markup=False, highlight=False, width=None if stream.isatty() else 200
    )
    console.print(f"On {report['device']}; kernels and copies by the {report['clock']}'s clock")
    for (first, *others), rows in _rows(report):
        table = Table(first, box=None, pad_edge=False)
        for heading in others:
            table.add_column(heading, justify="left" if heading == "plan" else "right")
        for row in rows:
            table.add_row(*map(str, row))
        if rows:
            console.print()
            console.print(table)
