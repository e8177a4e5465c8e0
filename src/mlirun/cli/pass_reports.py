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
from mlirun.syntax.printer import print_module


def _whole_text(module: Operation) -> str:
    return print_module(module, generic=True, longest_resource=0)


class PassReports:
    def __init__(self, options: Namespace, show: Callable[[Operation], str]) -> None:
        self._options, self._show = options, show
        self._times: list[tuple[str, float]] = []
        self._started = 0.0
        self._running: tuple[str, Operation] | None = None
        self._unchanged: str | None = None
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

    def _is_chosen(self, moment: str, name: str) -> bool:
        options = self._options
        if name in self._chosen[moment] or vars(options)[f"mlir_print_ir_{moment}_all"]:
            return True
        return moment == "after" and options.mlir_print_ir_after_change and not self._chosen[moment]

    def _dump(self, moment: str, name: str, text: str, outcome: str = "") -> None:
        kind = registry.find(name).__name__
        head = f"// -----// IR Dump {moment} {kind}{outcome} ({name}) //----- //"
        sys.stderr.buffer.write(to_bytes(f"{head}\n{text}\n"))
        sys.stderr.buffer.flush()

    def before_pass(self, name: str, module: Operation) -> None:
        if self._is_chosen("before", name):
            self._dump("Before", name, self._show(module))
        self._running = name, module
        self._unchanged = _whole_text(module) if self._options.mlir_print_ir_after_change else None
        self._started = time.perf_counter()

    def after_pass(self, name: str, module: Operation) -> None:
        self._times.append((name, time.perf_counter() - self._started))
        if self._options.verify_each:
            verify(module)
        self._running = None
        is_wanted = self._is_chosen("after", name) and not self._options.mlir_print_ir_after_failure
        if is_wanted and not (self._unchanged and self._unchanged == _whole_text(module)):
            self._dump("After", name, self._show(module))

    def after_failure(self) -> None:
        """Only the generic form can show what a pass has left half done."""
        if self._running:
            (name, module), self._running = self._running, None
            if self._options.mlir_print_ir_after_failure or self._is_chosen("after", name):
                self._dump("After", name, _whole_text(module), " Failed")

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
