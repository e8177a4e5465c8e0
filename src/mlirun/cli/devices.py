"""`mlirun devices`"""

from __future__ import annotations

import json
from argparse import Namespace
from typing import Any

from mlirun.cli.parser import Parser
from mlirun.runtime import devices
from mlirun.support.errors import Error


def describe(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print a list of JSON objects")


def _rows() -> list[dict[str, Any]]:
    default_kind, default_ordinal = devices.parse_name(devices.default_name())
    rows = []
    for kind in devices.KINDS:
        try:
            listings = devices.find(kind)
        except Error as absent:
            rows.append(
                {"name": kind, "available": False, "default": False, "detail": absent.message}
            )
            continue
        chosen = devices.preferred(listings) if default_ordinal is None else default_ordinal
        rows += [
            {
                "name": kind if kind == "cpu" else f"{kind}:{ordinal}",
                "available": True,
                "default": (kind, ordinal) == (default_kind, chosen),
                "detail": listing.description,
            }
            for ordinal, listing in enumerate(listings)
        ]
    return rows


def command(options: Namespace, parser: Parser) -> int:
    rows = _rows()
    if options.json:
        print(json.dumps(rows, indent=2))
        return 0
    width = max(len(row["name"]) for row in rows)
    for row in rows:
        state = "default" if row["default"] else "ready" if row["available"] else "absent"
        print(f"{row['name']:{width}}  {state:7}  {row['detail']}")
    return 0
