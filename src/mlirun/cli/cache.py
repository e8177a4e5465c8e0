"""`mlirun cache`"""

from __future__ import annotations

from argparse import Namespace

from mlirun.cli.parser import Parser
from mlirun.support import cache
from mlirun.support.errors import Error


def describe(parser: Parser) -> None:
    parser.add_argument(
        "action", choices=("info", "clear"), help="show its folder and size, or empty it"
    )


def command(options: Namespace, parser: Parser) -> int:
    if options.action == "clear":
        cache.shrink_to(-1)
        if cache.entries():
            raise Error(f"cannot remove all entries from '{cache.folder()}'")
        return 0
    entries = cache.entries()
    size = sum(status.st_size for _, status in entries)
    print(f"folder   {cache.folder()}")
    print(f"entries  {len(entries)}")
    print(f"size     {size / 2**20:.1f} MiB of at most {cache.most_bytes() >> 20}")
    return 0
