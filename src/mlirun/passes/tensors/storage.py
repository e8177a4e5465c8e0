"""Deciding whether an op may write a buffer, given the tensors that it holds so far."""

from __future__ import annotations

from typing import NamedTuple

from mlirun.analysis.tensor_flow import Reads, is_sequential, reads
from mlirun.dialects.slices import Slice
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import viewed

INSERTIONS = ("tensor.insert_slice", "tensor.parallel_insert_slice")


class Storage:
    """One or more buffers that cannot be told apart, and the tensors that are in them."""

    def __init__(self, born: int, is_own: bool = True, locks: int = 0) -> None:
        self.born = born  # The number of the op in front of which it begins.
        self.is_own = is_own  # Otherwise somebody else will look for a result in it.
        self.locks = locks  # The reasons for which nothing may write it.
        self.tensors: list[Value] = []
        self._merged_into: Storage | None = None

    @property
    def whole(self) -> Storage:
        """The one that stands for all that have been merged with this."""
        found = self
        while found._merged_into:
            found = found._merged_into
        return found

    def merge(self, other: Storage) -> Storage:
        small, large = sorted((self.whole, other.whole), key=lambda each: len(each.tensors))
        if small is not large:
            large.born, large.is_own = min(small.born, large.born), small.is_own and large.is_own
            large.locks += small.locks
            large.tensors += small.tensors
            small._merged_into = large
        return large


class Placed(NamedTuple):
    memref: Value
    storage: Storage


class Placements:
    """Where each tensor is. Ops are placed in order, so it knows only those made so far."""

    def __init__(self, function: Operation) -> None:
        self.reads = Reads(function)
        self._placed: dict[Value, Placed] = {}

    def __getitem__(self, tensor: Value) -> Placed:
        memref, storage = self._placed[tensor]
        return Placed(memref, storage.whole)

    def __setitem__(self, tensor: Value, placed: Placed) -> None:
        self._placed[tensor] = placed
        placed.storage.whole.tensors.append(tensor)

    def __contains__(self, value: Value) -> bool:
        return value in self._placed

    def is_local(self, storage: Storage, op: Operation) -> bool:
        """Whether it begins anew each time that one of the op's regions runs."""
        return storage.whole.born > self.reads.start[op]

    def may_write(self, op: Operation, at: int, ignored: int | None = None) -> bool:
        """Whether an op may write the buffer of an operand. It has read the `ignored` one."""
        memref, storage = self[op.operands[at]]
        shared = next((outer for outer in op.ancestors() if not is_sequential(outer)), None)
        if storage.locks or (shared and not self.is_local(storage, shared)):
            return False
        for other, value in enumerate(op.operands):
            is_there = value in self and self[value].storage is storage
            if is_there and other not in (at, ignored) and reads(op, other):
                updates = op.definition.updates
                is_in_step = updates is not None and updates.is_in_step(op, other, at)
                if not is_in_step or self[value].memref is not memref:
                    return False
        storage.tensors = [x for x in storage.tensors if not self.reads.is_past(x, op)]
        return all(
            self._replaces(reader, tensor, memref)
            for tensor in storage.tensors
            for reader in self.reads.after(tensor, op)
        )

    def _replaces(self, reader: Operation, tensor: Value, written: Value) -> bool:
        """Whether all that an op does with a tensor is to replace a slice that holds `written`."""
        if reader.name not in INSERTIONS or reader.operands[0] is tensor:
            return False
        view: Value | None = written
        while view and not self.is_slice_of(view, reader):
            view = viewed(view)
        # Then each run of the op has the slice's offsets and sizes that the view was made with.
        around = (each.block for each in (reader, *reader.ancestors()))
        return view is not None and view.home in around

    def is_slice_of(self, memref: Value, insertion: Operation) -> bool:
        """Whether a memref is the very part of its destination that an op inserts into."""
        subview, whole = memref.made_by("memref.subview"), self[insertion.operand("dest")].memref
        if subview is None or subview.operands[0] is not whole:
            return False
        return Slice.of(subview) == Slice.of(insertion)
