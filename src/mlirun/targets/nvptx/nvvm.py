"""The nvvm dialect as LLVM IR."""

from __future__ import annotations

import re

from mlirun.dialects import nvvm
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.ir import attributes as a
from mlirun.ir import types as t
from mlirun.ir.base import quoted
from mlirun.ir.core import Operation
from mlirun.ir.definition import REGISTRY
from mlirun.ir.symbols import name_of
from mlirun.support.text import joined
from mlirun.syntax.functions import has_body
from mlirun.targets import UNROLL
from mlirun.targets.llvm.function import FunctionWriter, Writers
from mlirun.targets.llvm.instructions import WRITERS, call, convention, words
from mlirun.targets.llvm.layout import size_of, spelt
from mlirun.targets.llvm.lines import LineTables
from mlirun.targets.llvm.module import ModuleWriter
from mlirun.targets.llvm.storage import SHARED_SPACE, Room
from mlirun.targets.nvptx.chips import ptx_name

_WRITERS = Writers(WRITERS)
_BOUNDS = ("nvvm.maxntid", "nvvm.reqntid", "nvvm.cluster_dim", "nvvm.minctasm", "nvvm.maxnreg")
_UNROLLING = {2**at: f"!{1 + at}" for at in range(6)}  # The metadata for each count.


class KernelWriter(ModuleWriter):
    writers = _WRITERS
    room = Room(stack=512 << 10, shared=256 << 10)

    def __init__(self, module: Operation, flush_denormals: bool) -> None:
        super().__init__(module)
        self._flushes = flush_denormals
        self.lines = LineTables()

    def linked_name(self, name: str) -> str:
        return ptx_name(super().linked_name(name))

    def opaque_truth(self) -> str:
        """This one outlasts the back end's slow passes, and leaves no trace in the PTX."""
        return 'call i1 @llvm.allow.runtime.check(metadata !"mlirun")'

    def member(self, op: Operation) -> None:
        if op.name != "llvm.func" or not has_body(op):
            super().member(op)
            return
        suffix = words(
            "convergent nounwind",
            '"denormal-fp-math-f32"="preserve-sign,preserve-sign"' * self._flushes,
            *(f'"{name}"="{_bound(op, name)}"' for name in _BOUNDS if name in op.attrs),
        )
        if is_kernel(op) or "nvvm.kernel" in op.attrs:
            self.function(op, ptx_name(name_of(op)), "ptx_kernel", suffix)
        else:
            self.function(op, prefix=words("internal", convention(op)), suffix=suffix)

    def finish(self) -> None:
        for count, node in _UNROLLING.items():
            hint = f'count", i32 {count}' if count > 1 else 'disable"'
            self.parts.append(f'{node} = distinct !{{{node}, !{{!"llvm.loop.unroll.{hint}}}}}')
        if self._flushes:
            self.parts += [
                "!llvm.module.flags = !{!0}",
                '!0 = !{i32 4, !"nvvm-reflect-ftz", i32 1}',
            ]


def _bound(function: Operation, name: str) -> str:
    given = function.attrs[name]
    numbers = given.values if isinstance(given, a.DenseArrayAttr) else [getattr(given, "value", "")]
    if not all(isinstance(number, int) and 0 <= number < 2**32 for number in numbers):
        raise function.error(f"needs counts in '{name}', not {given}")
    return ",".join(map(str, numbers))


@_WRITERS(*(name for name in REGISTRY.ops if name.startswith(nvvm.REGISTER)))
def _register(w: FunctionWriter, op: Operation) -> str:
    name = re.sub(r"(dynamic|total)\.smem\.size", r"\1_smem_size", op.name)
    bounds = op.props.get("range")
    known = f"range(i32 {joined(bounds)})" if bounds and bounds[0] != bounds[1] else ""
    return words("call", known, spelt(op.result.type), f"@llvm.{name}()")


@_WRITERS("llvm.br")
def _branch(w: FunctionWriter, op: Operation) -> str:
    node = _UNROLLING.get(getattr(op.attrs.get(UNROLL), "value", 0))
    return f"{WRITERS[op.name](w, op)}{f', !llvm.loop {node}' if node else ''}"


@_WRITERS("nvvm.exit", "nvvm.bar.warp.sync", "nvvm.nanosleep", "nvvm.rcp.approx.ftz.f")
def _same_name(w: FunctionWriter, op: Operation) -> str:
    return call(op, f"llvm.{op.name}", map(w.typed, op.operands))


@_WRITERS("nvvm.barrier0", "nvvm.barrier")
def _barrier(w: FunctionWriter, op: Operation) -> str:
    id, threads, predicate = op.groups() or ([], [], [])
    variant = "count" if threads else "all"
    arguments = list(map(w.typed, id + threads)) or ["i32 0"]
    if not predicate:
        return call(op, f"llvm.nvvm.barrier.cta.sync.aligned.{variant}", arguments)
    arguments.append(f"i1 {w.let(f'icmp ne {w.typed(predicate[0])}, 0')}")
    name = f"@llvm.nvvm.barrier.cta.red.{op['reductionOp']}.aligned.{variant}({joined(arguments)})"
    if op["reductionOp"] == "popc":
        return f"call i32 {name}"
    return f"zext i1 {w.let(f'call i1 {name}')} to i32"


@_WRITERS("llvm.atomicrmw")
def _atomic(w: FunctionWriter, op: Operation) -> str | None:
    """LLVM 22 gives a relaxed instruction, whatever the ordering. That has the scope of the GPU."""
    ordering, is_shared = op["ordering"], getattr(op.operands[0].type, "space", 0) == SHARED_SPACE
    scope = op["syncscope"] or ("block" if is_shared else "device")
    fence = f"fence syncscope({quoted(scope)}) {'seq_cst' if ordering == 'seq_cst' else 'acq_rel'}"
    if ordering in ("release", "acq_rel", "seq_cst"):
        w.do(fence)
    if ordering not in ("acquire", "acq_rel", "seq_cst"):
        return WRITERS[op.name](w, op)
    old = w.let(WRITERS[op.name](w, op) or "")
    w.do(fence)
    return f"freeze {spelt(op.result.type)} {old}"


@_WRITERS("llvm.inline_asm")
def _assembly(w: FunctionWriter, op: Operation) -> str:
    """Any PTX may be an instruction that the lanes of a warp must reach together."""
    return words(WRITERS[op.name](w, op), "convergent")


@_WRITERS("llvm.intr.masked.load")
def _masked_load(w: FunctionWriter, op: Operation) -> str | None:
    """As a gather. LLVM 22 aborts on an aligned load once it knows the mask."""
    (address, *others), type = op.operands, t.as_vector(op.result.type)
    if not t.is_number(type.element) or t.bit_width(type.element) != 8 * size_of(type.element):
        return WRITERS[op.name](w, op)
    steps = joined(f"i32 {at}" for at in range(type.count))
    lanes = f"{w.typed(address)}, <{type.count} x i32> <{steps}>"
    addresses = w.let(f"getelementptr {spelt(type.element)}, {lanes}")
    alignment = min(op["alignment"] or 1, size_of(type.element))
    arguments = [f"<{type.count} x {spelt(address.type)}> align {alignment} {addresses}"]
    arguments += [*map(w.typed, others), f"{spelt(type)} poison"][:2]
    return call(op, "llvm.masked.gather", arguments)


@_WRITERS("nvvm.wmma.load", "nvvm.wmma.store", "nvvm.wmma.mma")
def _wmma(w: FunctionWriter, op: Operation) -> str:
    if op.name == "nvvm.wmma.mma":
        types = [op["eltypeB"]] * 2 if op["eltypeA"] == "f16" else [op["eltypeA"]]
        parts = ["mma", op["layoutA"], op["layoutB"], *types]
    else:
        verb = f"load.{op['frag']}" if op.results else "store.d"
        parts = [verb, op["layout"], "stride", op["eltype"]]
    name = f"llvm.nvvm.wmma.m{op['m']}n{op['n']}k{op['k']}.{'.'.join(parts)}"
    return call(op, name, map(w.typed, op.operands))


@_WRITERS("nvvm.shfl.sync")
def _shuffle(w: FunctionWriter, op: Operation) -> str:
    suffix = f"{op.operand('value').type}{'p' * op['return_value_and_is_valid']}"
    return call(op, f"llvm.nvvm.shfl.sync.{op['kind']}.{suffix}", map(w.typed, op.operands))


@_WRITERS("nvvm.vote.sync")
def _vote(w: FunctionWriter, op: Operation) -> str:
    if op.result.type is not (wanted := t.i32 if op["kind"] == "ballot" else t.i1):
        raise op.error(f"of kind '{op['kind']}' gives {wanted}")
    return call(op, f"llvm.nvvm.vote.{op['kind']}.sync", map(w.typed, op.operands))


@_WRITERS("nvvm.redux.sync")
def _reduce(w: FunctionWriter, op: Operation) -> str:
    return call(op, f"llvm.nvvm.redux.sync.{op['kind']}", map(w.typed, op.operands))
