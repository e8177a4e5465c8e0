"""What `mlirun-opt` can show on standard error while passes run."""

from __future__ import annotations

import sys
import time
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from mlirun.ir.core import Operation
from mlirun.ir.verifier import verify
from mlirun.passes.manager import registry
from mlirun.support.text import to_bytes


class PassReports:
    def __init__(self, options: Namespace, show: Callable[[Operation], str]) -> None:
        self._options, self._show = options, show
        self._times: list[tuple[str, float]] = []
        self._started = 0.0
        self._chosen = {
            moment: {
                name
                for names in vars(options)[f"mlir_print_ir_{moment}"]
                for name in names.split(",")
            }
            for moment in ("before", "after")
        }
        for name in sorted(set().union(*self._chosen.values())):
            registry.find(name)

    def _dump(self, moment: str, name: str, module: Operation) -> None:
        if name in self._chosen[moment] or vars(self._options)[f"mlir_print_ir_{moment}_all"]:
            kind = registry.find(name).__name__
            head = f"// -----// IR Dump {moment.title()} {kind} ({name}) //----- //"
            sys.stderr.buffer.write(to_bytes(f"{head}\n{self._show(module)}\n"))
            sys.stderr.buffer.flush()

    def before_pass(self, name: str, module: Operation) -> None:
        self._dump("before", name, module)
        self._started = time.perf_counter()

    def after_pass(self, name: str, module: Operation) -> None:
        self._times.append((name, time.perf_counter() - self._started))
        self._dump("after", name, module)
        if self._options.verify_each:
            verify(module)

    @contextmanager
    def timing(self, name: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self._times.append((name, time.perf_counter() - start))

    def report_times(self) -> None:
        total = sum(seconds for _, seconds in self._times)
        lines = [
            f"  Total Execution Time: {total:.4f} seconds",
            "",
            "  ----Wall Time----  ----Name----",
        ]
        lines += [
            f"  {seconds:8.4f} ({100 * seconds / (total or 1):5.1f}%)  {name}"
            for name, seconds in [*self._times, ("Total", total)]
        ]
        print("\n".join(lines), file=sys.stderr)
