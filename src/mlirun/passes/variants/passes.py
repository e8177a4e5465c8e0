"""Giving a kernel a faster variant, and its launches the choice between the two."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from mlirun.analysis.aliases import Aliases
from mlirun.analysis.bounds import Bounds
from mlirun.builders import emit
from mlirun.builders.emit import product
from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.device import MOST_THREADS
from mlirun.dialects.gpu.kernels import known_size
from mlirun.dialects.mlirun import PLAN
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseArrayAttr
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation
from mlirun.ir.folding import known_integer
from mlirun.ir.symbols import Symbols, SymbolTable, name_of
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.simplify.canonicalize import tidy
from mlirun.passes.variants.addresses import flatten_addresses, gather_constants
from mlirun.passes.variants.buffers import Buffers
from mlirun.passes.variants.copying import insert_constants, plain_copy
from mlirun.passes.variants.costs import Weigher
from mlirun.passes.variants.guards import Assumptions, Guard
from mlirun.passes.variants.merging import merge_blocks, merging_factor
from mlirun.passes.variants.narrowing import narrow_indices
from mlirun.passes.variants.unrolling import unroll_loops


class _Variant(NamedTuple):
    kernel: Operation
    merged: int  # How many of the launch's blocks each of its own stands for.
    assumed: Assumptions


@dataclass(frozen=True)
class TuneKernels(Pass):
    """Give kernels faster variants. It runs once launches have the device's addresses."""

    name = "mlirun-tune-kernels"
    anchor = "builtin.module"

    fewest_threads: int = 2**12  # A launch that is known to have fewer is not worth the compile.
    fewest_merged: int = 2**20  # A quarter of these threads still fill a large GPU.
    long_ops: tuple[str, ...] = ()  # Those that the device expands into much code.

    def run(self, op: Operation, context: Context) -> None:
        symbols = Symbols()
        plain = filter(_is_plain, op.find("gpu.launch_func"))
        for kernel, calls in launch.by_kernel(plain, symbols).items():
            if PLAN in kernel.attrs:  # The scheduler has tuned it.
                continue
            calls = [call for call in calls if _may_have(call, self.fewest_threads)]
            if calls and (variant := self._variant(kernel, calls, symbols.around(kernel))):
                for call in calls:
                    self._offer(call, variant)

    def _variant(
        self, original: Operation, calls: list[Operation], table: SymbolTable
    ) -> _Variant | None:
        weigh = Weigher(frozenset(self.long_ops))
        kernel = plain_copy(original, table, weigh)
        if kernel is None:
            return None
        insert_constants(kernel, calls)
        flatten_addresses(kernel)
        tidy(kernel)
        is_large = all(_may_have(call, self.fewest_merged) for call in calls)
        merged = merging_factor(kernel, weigh) if is_large else 1
        if merged == 1 and not any(map(_gains_from_narrowing, kernel.walk())):
            kernel.erase()
            return None
        usages = list(map(Aliases(original).usage, original.body.args))
        buffers, bounds = Buffers(kernel, usages), Bounds(kernel)
        buffers.spare_the_cache()
        if merged > 1:
            merge_blocks(kernel, merged)
        else:
            unroll_loops(kernel, [buffers.values[at] for at in buffers.constant], bounds, weigh)
        tidy(kernel)
        gather_constants(kernel)
        tidy(kernel)
        bounds.forget()
        narrow_indices(kernel, bounds)
        tidy(kernel)
        buffers.declare()
        if not known_size(kernel, "block"):  # Else its registers could rule out a large block.
            kernel.attrs["nvvm.maxntid"] = DenseArrayAttr(t.i32, (MOST_THREADS, 1, 1))
        assumed = Assumptions(bounds.limits, buffers.apart, buffers.aligned)
        return _Variant(table.record(kernel), merged, assumed)

    def _offer(self, call: Operation, variant: _Variant) -> None:
        b, arguments = Builder.before(call), call.group("args")
        grid, block = launch.sizes(call, "grid"), launch.sizes(call, "block")
        conditions = [emit.constant(b, 1, t.i1)]
        if variant.merged > 1:
            threads = product(b, grid + block)
            conditions.append(emit.compare(b, "uge", threads, self.fewest_merged))
            # Blocks are merged along x, where the last may have little to do.
            conditions.append(emit.compare(b, "sge", grid[0], variant.merged))
            arguments = [*arguments, grid[0]]
            grid[0] = emit.arith(b, "ceildivui", grid[0], variant.merged)
        conditions += Guard(call, grid, block, arguments).conditions(variant.assumed)
        tuned, general = call.clone({}), call.clone({})
        tuned.props["kernel"] = call["kernel"][0], name_of(variant.kernel)
        tuned.set_group("gridX", grid[:1])
        tuned.set_group("args", arguments)
        suits = emit.all_of(b, conditions)
        sides = lambda: b.insert(tuned).results, lambda: b.insert(general).results
        call.replace_with(emit.if_(b, suits, *sides))


def _is_plain(call: Operation) -> bool:
    return call.operand("gridX").type is t.index and not call.group("clusterX")


def _may_have(call: Operation, threads: int) -> bool:
    grid = [known_integer(size) for size in launch.sizes(call, "grid")]
    block = [known_integer(size) for size in launch.sizes(call, "block")]
    most_in_block = MOST_THREADS if None in block else prod(filter(None, block))
    return None in grid or prod(filter(None, grid)) * most_in_block >= threads


def _gains_from_narrowing(op: Operation) -> bool:
    is_division = op.name.startswith("arith.") and ("div" in op.name or "rem" in op.name)
    return op.has("loop") or (is_division and op.result.type is t.index)
