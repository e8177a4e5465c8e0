"""`mlirun`: its subcommands, each in a module with `describe(parser)` and `command`."""

from __future__ import annotations

from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from mlirun.cli.parser import Parser
from mlirun.cli.process import run_command
from mlirun.support.errors import suggestion

_COMMANDS = {
    "run": "Compile a program for a device, and run it.",
    "compare": "Run a program on every device, and show where they differ.",
    "bench": "Time a program's calls, kernels and copies.",
    "compile": "Compile a program for a device that need not be present.",
    "devices": "List the devices, and say what an absent one needs.",
    "cache": "Describe or empty the cache of compiled programs.",
}


def main() -> NoReturn:
    run_command("mlirun", command)


def command(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] == "help":
        arguments = [*arguments[1:2], "--help"]
    name = arguments[0] if arguments else ""
    if name in _COMMANDS:
        module = import_module(f"mlirun.cli.{name}")
        parser = Parser(f"mlirun {name}", _COMMANDS[name])
        module.describe(parser)
        status: int = module.command(parser.parse(arguments[1:]), parser)
        return status
    parser = Parser("mlirun", "Compile and run MLIR programs, from GPU kernels to tensors.")
    listed = parser.add_subparsers(title="commands", metavar="COMMAND")
    for each, description in _COMMANDS.items():
        listed.add_parser(each, help=description)
    if name.startswith("-"):
        if not parser.knows(name) and (later := [x for x in arguments if x in _COMMANDS]):
            parser.error(f"flags follow the command, as in 'mlirun {later[0]} {name} ...'")
        parser.parse(arguments[:1])
    if "." in name:
        hint = f"; did you mean 'mlirun run {name}'?"
    elif name in ("check", "profile"):
        hint = f"; did you mean 'mlirun run --{name}'?"
    else:
        hint = suggestion(name, _COMMANDS)
    listing = f"choose a command: {', '.join(_COMMANDS)}"
    return parser.error(f"unknown command '{name}'{hint}" if name else listing)
