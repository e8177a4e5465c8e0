"""Widening the kernels of a module, each as far as it can be."""

from __future__ import annotations

from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.symbols import Symbols
from mlirun.passes.manager.base import Context
from mlirun.passes.simd import Unfit, prepare
from mlirun.passes.simd.blocks import run_for_all_threads
from mlirun.passes.simd.phases import split_into_phases
from mlirun.passes.simd.private_counters import use_private_counters
from mlirun.passes.simd.strided_loops import share_loops
from mlirun.passes.simplify.cleanup import CSE
from mlirun.targets.cpu import WHOLE_BLOCK
from mlirun.targets.target import Target


def widen(kernel: Operation, symbols: Symbols, target: Target) -> None:
    """Replace a kernel with one that runs a whole block, or else leave it as it is."""
    if len(kernel.walk()) > prepare.MOST_OPS:
        return
    copy = Builder.after(kernel).insert(kernel.clone({}))
    try:
        prepare.simplify(copy, symbols)
        counters = use_private_counters(copy)
        pauses = prepare.expand(copy, symbols, target)
        CSE().run(copy, Context())
        pauses += share_loops(copy)
        for phase in split_into_phases(copy, pauses):
            run_for_all_threads(phase, copy, target)
    except Unfit:
        copy.erase()
        return
    for each in counters:
        each.open_and_close()
    CSE().run(copy, Context())
    copy.attrs[WHOLE_BLOCK] = UNIT
    kernel.erase()
