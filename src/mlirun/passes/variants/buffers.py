"""What a variant knows about its buffers, and what it tells the code generator about them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from mlirun.analysis.effects import Use
from mlirun.analysis.strides import is_indexed_access
from mlirun.dialects.gpu.kernels import parameters_of
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT, DictAttr, IntegerAttr
from mlirun.ir.base import Attribute
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import behind_views
from mlirun.targets import STREAMED

ALIGNMENT = 16  # Of the widest access.

_MOST_COMPARED = 12
_IDS = ("gpu.thread_id", "gpu.block_id")
_SUMS = ("arith.addi", "arith.subi", "arith.muli", "arith.index_cast")


class Buffers:
    """A kernel's memref arguments, which the lists name by their places."""

    def __init__(self, kernel: Operation, usages: Sequence[Use]) -> None:
        """`usages` are those of the parameters in the kernel as it was written."""
        self._kernel = kernel
        arguments = parameters_of(kernel)
        self.values = {at: x for at, x in enumerate(arguments) if isinstance(x.type, t.MemRefType)}
        self.written = [at for at in self.values if Use.WRITTEN in usages[at]]
        self._accesses: dict[int, list[Operation]] = {at: [] for at in self.values}
        places = {value: at for at, value in self.values.items()}
        for op in kernel.walk():
            if is_indexed_access(op) and (root := behind_views(op.operand("memref"))) in places:
                self._accesses[places[root]].append(op)
        # Only across the passes of a loop is there much to gain from knowing them apart.
        is_worth = len(self.values) <= _MOST_COMPARED and kernel.find("scf.for", "scf.while")
        # A launch compares the spans of its arguments, which says nothing of what lies beyond.
        stays_within = not any(use & (Use.WIDENED | Use.KEPT) for use in usages)
        read = (at for at, ops in self._accesses.items() if ops and at not in self.written)
        self.constant = list(read) if is_worth and stays_within else []
        self.aligned = list(filter(self._gains_from_alignment, self.values))

    @property
    def apart(self) -> list[tuple[int, int]]:
        return [(at, other) for at in self.constant for other in self.written]

    def _gains_from_alignment(self, at: int) -> bool:
        """Whether it has vectors, or neighbouring accesses that might become one."""
        layout = t.as_memref(self.values[at].type).strided
        counts = Counter((op.name, op.block) for op in self._accesses[at])
        is_wide = any(name.startswith("vector.") or n > 1 for (name, _), n in counts.items())
        return is_wide and layout is not None and layout.offset is not None

    def spare_the_cache(self) -> None:
        """If one loop reads what another has read, keep what is done with from displacing that."""
        constants = (self._accesses[at] for at in self.constant)
        read_again = [
            x for x in constants if len({op.enclosing("scf.for") for op in x} - {None}) > 1
        ]
        if not read_again:
            return
        outputs = (x for x in self._accesses.values() if all(op.name == "memref.store" for op in x))
        last_reads = (ops[-1] for ops in read_again if self._ends_use(ops[-1], ops[-2]))
        for op in (*chain(*outputs), *last_reads):
            op.attrs[STREAMED] = UNIT

    def _ends_use(self, load: Operation, previous: Operation) -> bool:
        """Whether a load in the kernel's last loop is the final use of what it reads.

        The loop must have no other access to that buffer, and each thread its own elements.
        """
        loop = load.enclosing("scf.for")
        if load.name != "memref.load" or loop is None or loop.parent is not self._kernel:
            return False
        ids = {_id_of(op) for op in self._kernel.find(*_IDS)}
        found = {x for index in load.group("indices") for x in _ids_added_in(index)}
        return loop not in previous.ancestors() and found == ids and len({x for x, _ in ids}) > 1

    def declare(self) -> None:
        given, described = self._kernel["arg_attrs"] or (), []
        for at in range(len(self._kernel["function_type"].inputs)):
            own: dict[str, Attribute] = dict(given[at].items) if at < len(given) else {}
            if at in self.constant:
                own |= dict.fromkeys(("llvm.noalias", "llvm.readonly"), UNIT)
            if at in self.aligned:
                own.setdefault("llvm.align", IntegerAttr(ALIGNMENT))
            described.append(DictAttr.of(own))
        self._kernel.props["arg_attrs"] = tuple(described)


def _id_of(op: Operation) -> tuple[str, str]:
    return op.name, op["dimension"]


def _ids_added_in(index: Value) -> Iterator[tuple[str, str]]:
    """Those of threads and blocks of which it holds a multiple."""
    pending, seen = [index], set()
    while pending:
        seen.add(value := pending.pop())
        if op := value.made_by(*_IDS):
            yield _id_of(op)
        elif op := value.made_by(*_SUMS):
            pending += (each for each in op.operands if each not in seen)
        elif value.block and (loop := value.block.parent) and loop.name == "scf.for":
            pending += loop.operands[:1] if value is loop.body.args[0] else []
