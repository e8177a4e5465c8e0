"""The flags that the commands which run a program share."""

from __future__ import annotations

from argparse import Namespace

from mlirun.cli.parser import Parser
from mlirun.program.compile.request import ONLY_FUNCTION
from mlirun.runtime import devices


def add_program(parser: Parser) -> None:
    add = parser.add_argument
    add("file", help="the program; - is standard input")
    add(
        "-e",
        dest="entry",
        default=ONLY_FUNCTION,
        metavar="ENTRY",
        help="the function to call; by default the only public one, else main",
    )
    add(
        "--input",
        action="append",
        default=[],
        metavar="X",
        help="the next argument: 2.5, 4x8xf32=1, 4xi32=1,2,3,4, 1024xf32=random or a.npy",
    )
    add("--shared-libs", action="append", default=[], metavar="LIB,...", help="libraries to load")
    add("--no-cache", action="store_true", help="compile afresh, and keep nothing")


def add_device(parser: Parser) -> None:
    parser.add_argument(
        "--device",
        metavar="NAME[:N]",
        help="cuda, rocm, vulkan, opencl or cpu; by default MLIRUN_DEVICE, else the best GPU,"
        " else cpu",
    )


def add_tolerances(parser: Parser) -> None:
    for flag, kind in (("--rtol", "relative"), ("--atol", "absolute")):
        help = f"the {kind} tolerance for floats; by default one that suits their type"
        parser.add_argument(flag, type=tolerance, metavar="T", help=help)


def tolerance(text: str) -> float:
    if not float(text) >= 0:
        raise ValueError(text)
    return float(text)


def device_name(options: Namespace, parser: Parser) -> str:
    name = options.device or devices.default_name()
    try:
        devices.parse_name(name)
    except devices.UnknownDevice as error:
        parser.error(error.message)
    return name
