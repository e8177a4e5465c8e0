"""Reading a command line."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NoReturn

from mlirun.support.errors import suggestion

_WRONG_USAGE = 2


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        from mlirun.cli.help import versions

        sys.stdout.write(versions())
        parser.exit()


class Parser(argparse.ArgumentParser):
    """Takes a long flag with one dash or two, as upstream's tools do, and never a mere prefix."""

    def __init__(self, prog: str, description: str | None = None, **options: Any) -> None:
        # Each flag is checked by a formatter, and to ask for the terminal's width takes long.
        options["formatter_class"] = partial(argparse.HelpFormatter, width=80)
        self._flags: dict[str, argparse.Action] = {}
        super().__init__(prog, description=description, allow_abbrev=False, **options)
        help = "show the versions of mlirun and of what it uses"
        self.add_argument("--version", action=_Version, nargs=0, help=help)

    def add_argument(self, *names: str, **options: Any) -> argparse.Action:
        action = super().add_argument(*names, **options)
        self._flags |= dict.fromkeys(action.option_strings, action)
        return action

    def format_help(self) -> str:
        from mlirun.cli.help import closing_words

        self.formatter_class = argparse.HelpFormatter
        return super().format_help() + closing_words(self.prog)

    def knows(self, flag: str) -> bool:
        return flag in self._flags

    def with_two_dashes(self, arguments: Sequence[str]) -> list[str]:
        def is_long_flag(word: str) -> bool:
            return word.startswith("-") and self.knows("-" + word.partition("=")[0])

        return ["-" * is_long_flag(word) + word for word in arguments]

    def _with_negative_values_joined(self, arguments: Sequence[str]) -> list[str]:
        """argparse takes -1e3, -inf and -1,2 for flags, unless they follow an equals sign."""
        words: list[str] = []
        for word in arguments:
            flag = self._flags.get(words[-1]) if words else None
            if flag and flag.nargs != 0 and re.match(r"-([\d.]|inf$)", word):
                word = f"{words.pop()}={word}"
            words.append(word)
        return words

    def parse(self, arguments: Sequence[str]) -> argparse.Namespace:
        words = self._with_negative_values_joined(self.with_two_dashes(arguments))
        options, rest = self.parse_known_args(words)
        for word in rest:
            flag = "--" + word.lstrip("-").partition("=")[0]
            if word.startswith("-"):
                hint = suggestion(flag, self._flags) or self._completions(flag)
                self.error(f"unknown or unsupported flag '{word}'{hint}")
            self.error(f"unexpected argument '{word}'")
        return options

    def _completions(self, flag: str) -> str:
        """A hint for a shortened flag, or for the long name of one that is only short."""
        names = [
            f"'{action.option_strings[0]}'"
            for action in dict.fromkeys(self._flags.values())
            if action.dest.replace("_", "-").startswith(flag[2:])
        ]
        return f"; did you mean {' or '.join(names)}?" if 1 <= len(names) <= 2 else ""

    def protect(self, source: str, *outputs: str | None) -> None:
        """Refuse to write over the program."""
        for path in filter(None, outputs):
            with suppress(OSError):
                if os.path.isfile(path) and os.path.samefile(path, source):
                    self.error(
                        f"'{path}' is the program itself; choose another name for the output"
                    )

    def error(self, message: str) -> NoReturn:
        self.exit(_WRONG_USAGE, f"{self.prog}: error: {message}\nSee '{self.prog} --help'.\n")
