"""Writing one function's blocks. Each op is written by the entry for its name in a table."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from typing import TypeAlias, TypeVar

from mlirun.ir.attributes import StringAttr
from mlirun.ir.cfg import edges, reverse_postorder
from mlirun.ir.core import Block, Operation, Value
from mlirun.ir.rewrite import CAST
from mlirun.support.text import joined
from mlirun.targets.llvm import constants
from mlirun.targets.llvm.layout import UnsupportedType, spelt

# Gives the instruction that computes the op's result; None if it has written all that it needs.
Writer: TypeAlias = Callable[["FunctionWriter", Operation], str | None]
_W = TypeVar("_W", bound=Writer)

_LONGEST_BLOCK, _PIECE = 3000, 500  # In instructions: a longer block is cut into pieces.
_LOWERED_BY = {
    "affine": "lower-affine",
    "arith": "convert-arith-to-llvm",
    "async": "convert-async-to-llvm",
    "async.execute": "async-to-async-runtime",
    "cf": "convert-cf-to-llvm",
    "func": "convert-func-to-llvm",
    "gpu": "gpu-to-llvm",
    "gpu.launch": "gpu-kernel-outlining",
    "gpu.module": "gpu-module-to-binary",
    "gpu.func": "convert-gpu-to-nvvm",
    "index": "convert-index-to-llvm",
    "math": "convert-math-to-llvm",
    "memref": "finalize-memref-to-llvm",
    "scf": "convert-scf-to-cf",
    "ub": "convert-ub-to-llvm",
    "vector": "convert-vector-to-llvm",
    CAST: "reconcile-unrealized-casts",
}


class Writers(dict[str, Writer]):
    def __call__(self, *names: str) -> Callable[[_W], _W]:
        def add(writer: _W) -> _W:
            self.update(dict.fromkeys(names, writer))
            return writer

        return add


def not_lowered(op: Operation) -> Exception:
    """The error for an op that LLVM IR has no word for. A cast blames the op that needs it."""
    for _ in range(4):
        neighbours = [value.op for value in op.operands if value.op]
        neighbours += [user for value in op.results for user in value.users]
        culprits = [each for each in neighbours if not each.name.startswith("llvm.")]
        if op.name == CAST and culprits:
            op = min(culprits, key=lambda each: each.name == CAST)
    remedy = _LOWERED_BY.get(op.name) or _LOWERED_BY.get(op.name.partition(".")[0])
    if remedy is None:
        return op.error("is not supported for this target")
    return op.error(f"has not been lowered; the pass '{remedy}' does that, as does 'mlirun run'")


def _is_static(alloca: Operation) -> bool:
    return alloca.operands[0].made_by("llvm.mlir.constant") is not None


class FunctionWriter:
    def __init__(
        self,
        writers: Mapping[str, Writer],
        annotate: Callable[[Operation], str] | None = None,
        opaque_truth: Callable[[], str] | None = None,
    ) -> None:
        """`annotate` gives the metadata that follows each of an op's instructions.

        `opaque_truth` gives an instruction whose result is true, though LLVM cannot tell.
        """
        self._opaque_truth = opaque_truth
        self._annotate = annotate
        self._suffix = ""
        self.lines: list[str] = []
        self.prologue: list[str] = []  # For the start of the entry block.
        self.names: dict[Value, str] = {}
        self._writers = writers
        self._count = 0
        self._is_coroutine = False
        self._arrays: dict[tuple[str, ...], tuple[str, list[str]]] = {}
        self._labels: dict[Block, str] = {}
        self._incoming: dict[Block, list[tuple[str, list[Value]]]] = {}
        self._edge_blocks: list[str] = []
        self._label = ""  # Of the LLVM block that is being written.

    def fresh(self) -> str:
        self._count += 1
        return f"%v{self._count}"

    def typed(self, value: Value) -> str:
        return f"{spelt(value.type)} {self.names[value]}"

    def all_typed(self, values: Iterable[Value]) -> str:
        return joined(map(self.typed, values))

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}{self._suffix}")

    def let(self, instruction: str) -> str:
        name = self.fresh()
        self.lines.append(f"  {name} = {instruction}{self._suffix}")
        return name

    def slot(self, type: str) -> str:
        name = self.fresh()
        self.prologue.append(f"  {name} = alloca {type}")
        return name

    def slots_in_array(self, types: tuple[str, ...]) -> tuple[str, list[str]]:
        """An array of pointers to slots, and those. All who ask for these types share them."""
        if types in self._arrays:
            return self._arrays[types]
        array, slots = self.slot(f"[{len(types)} x ptr]"), list(map(self.slot, types))
        # A coroutine's slots move once it has begun, so each use there fills an array of its own.
        lines = self.lines if self._is_coroutine else self.prologue
        for at, slot in enumerate(slots):
            place = self.fresh()
            lines.append(f"  {place} = getelementptr ptr, ptr {array}, i64 {at}")
            lines.append(f"  store ptr {slot}, ptr {place}")
        if not self._is_coroutine:
            self._arrays[types] = array, slots
        return array, slots

    def labels(self, branch: Operation) -> list[str]:
        """Where a branch goes. A phi cannot tell two edges apart, so each gets its own block."""
        source, labels = self._label, []
        has_repeats = len(set(branch.successors)) < len(branch.successors)
        for block, values in edges(branch):
            label, origin = self._labels[block], source
            if has_repeats and values:
                origin = self.fresh()
                self._edge_blocks.append(f"{origin[1:]}:\n  br label {label}")
                label = origin
            self._incoming[block].append((origin, values))
            labels.append(f"label {label}")
        return labels

    def body(self, function: Operation) -> str:
        """The text between the braces; the entry arguments must already have names."""
        self._is_coroutine = StringAttr("presplitcoroutine") in (function["passthrough"] or ())
        blocks = reverse_postorder([function.body])
        for block in blocks:
            self._labels[block], self._incoming[block] = self.fresh(), []
        for block in blocks[1:]:
            self.names.update((argument, self.fresh()) for argument in block.args)
        written = []
        for block in blocks:
            self.lines, self._label, cut_at = [], self._labels[block], _LONGEST_BLOCK
            for op in block.ops():
                if len(self.lines) > cut_at and self._opaque_truth:
                    self._cut(self._opaque_truth())
                    cut_at = len(self.lines) + _PIECE
                self.write(op)
                if op.name == "llvm.alloca" and block is blocks[0] and _is_static(op):
                    self.prologue.append(self.lines.pop())  # It must stay in the first block.
            written.append(self.lines)
        text = []
        for block, lines in zip(blocks, written, strict=True):
            text.append(f"{self._labels[block][1:]}:")
            text += self.prologue if block is blocks[0] else self._phis(block)
            text += lines
        return "\n".join(text + self._edge_blocks)

    def _cut(self, truth: str) -> None:
        """Start a new block, which LLVM cannot join to the last.

        LLVM's schedulers and vectorisers take time that grows with the square of a block's length.
        """
        stop, self._label = self.fresh(), self.fresh()
        holds = self.let(truth)
        self.do(f"br i1 {holds}, label {self._label}, label {stop}")
        self.lines.append(f"{stop[1:]}:")
        self.do("call void @llvm.trap()")
        self.do("unreachable")
        self.lines.append(f"{self._label[1:]}:")

    def _phis(self, block: Block) -> Iterable[str]:
        for at, argument in enumerate(block.args):
            sources = (f"[{self.names[values[at]]}, {x}]" for x, values in self._incoming[block])
            yield f"  {self.names[argument]} = phi {spelt(argument.type)} {joined(sources)}"

    def write(self, op: Operation) -> None:
        try:
            if op.name in constants.CONSTANT_OPS:
                self.names[op.result] = constants.of_op(op)
                return
            writer = self._writers.get(op.name)
            if writer is None:
                raise not_lowered(op)
            self._suffix = self._annotate(op) if self._annotate else ""
            instruction = writer(self, op)
        except UnsupportedType as error:
            raise op.error(f"has the type {error}, which LLVM lacks") from None
        if instruction is not None and op.results:
            self.names[op.result] = self.let(instruction)
        elif instruction is not None:
            self.do(instruction)
