"""The builder with which the ops of one function are bufferised, one after the other."""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from mlirun.analysis.tensor_flow import Updated, reads
from mlirun.builders import buffers, tensors
from mlirun.builders.memrefs import define_global
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.base import Type
from mlirun.ir.builder import Builder
from mlirun.ir.core import Operation, Value
from mlirun.ir.symbols import Symbols, SymbolTable, symbol_name
from mlirun.passes.tensors.storage import Placed, Placements, Storage
from mlirun.passes.tensors.temporaries import temporary_like


class Options(NamedTuple):
    """The defaults are those of `mlirun run`."""

    in_place: bool = True  # Otherwise each update is made in a copy.
    copies_in_kernels: bool = True
    converts_functions: bool = True
    writes_arguments: bool = False  # Of public functions.
    any_layout_in: bool = False  # For the parameters of functions.
    any_layout_out: bool = False  # For their results.
    any_layout_unknown: bool = True  # For what an op gives that is not bufferised.
    allows_unknown: bool = False
    obeys_deallocations: bool = False
    alignment: int | None = None
    spared: Container[Operation] = ()  # They stay on tensors, unless they hold regions of such.
    copying_functions: Container[str] = ()  # In these, nothing is in place.

    def within(self, function: Operation) -> Options:
        copies = symbol_name(function) in self.copying_functions
        return self._replace(in_place=False) if copies else self

    def parameter(self, type: Type) -> Type:
        return _memref_for(type, self.any_layout_in)

    def result(self, type: Type) -> Type:
        return _memref_for(type, self.any_layout_out)

    def unknown(self, type: Type) -> Type:
        return _memref_for(type, self.any_layout_unknown)


def _memref_for(type: Type, any_layout: bool) -> Type:
    if not t.is_tensor(type):
        return type
    return buffers.any_layout_type(type) if any_layout else buffers.plain_type(type)


class Shared:
    """What the functions of a module have in common."""

    def __init__(self, options: Options) -> None:
        self.options = options
        self.symbols = Symbols()
        self.updated: dict[Operation, Updated] = {}  # By the functions that are done.
        self._globals: dict[tuple[SymbolTable, DenseAttr], str] = {}

    def constant(self, op: Operation) -> str:
        """The name of the global that holds a constant tensor."""
        table, value = self.symbols.around(op), op["value"]
        if (table, value) not in self._globals:
            shape = "".join(f"{size}x" for size in value.type.shape)
            element = "".join(filter(str.isalnum, str(value.type.element)))
            name = self._globals[table, value] = table.fresh_name(f"__constant_{shape}{element}")
            props = {"constant": True, "initial_value": value, "alignment": self.options.alignment}
            define_global(table, op.loc, name, type=buffers.plain_type(value.type), **props)
        return self._globals[table, value]


class Bufferizer(Builder):
    """Replaced ops stay until the end, since the analysis still asks where they stand."""

    def __init__(self, function: Operation, shared: Shared, origins: Mapping[Value, Value]) -> None:
        super().__init__(function.loc, function.body)
        self.shared, self.options, self.origins = shared, shared.options.within(function), origins
        self.places = Placements(function)
        self.replaced: list[Operation] = []

    def move_to(self, op: Operation) -> None:
        """Build in front of an op, or of the one around it if that holds nothing else."""
        self.loc = op.loc
        while op.parent and (op.parent.has("fixed_body") or op.parent.has("terminator")):
            op = op.parent
        assert op.block is not None
        self.block, self.anchor = op.block, op

    def memref(self, value: Value) -> Value:
        """The buffer of a tensor. Any other value stands for itself."""
        return self.places[value].memref if t.is_tensor(value.type) else value

    def new(self, memref: Value, is_own: bool = True, is_writable: bool = True) -> Placed:
        """A buffer that holds no tensor yet."""
        born = self.places.reads.start[self.anchor] if self.anchor else 0
        return Placed(memref, Storage(born, is_own, int(not is_writable)))

    def view(self, tensor: Value, memref: Value, of: Value) -> None:
        self.places[tensor] = Placed(memref, self.places[of].storage)

    # Copies

    def aligned(self, buffer: Value) -> Value:
        assert buffer.op is not None
        buffer.op.props["alignment"] = self.options.alignment
        return buffer

    def copy_into(self, source: Value, target: Value) -> None:
        is_ranked = all(isinstance(each.type, t.MemRefType) for each in (source, target))
        if self.options.copies_in_kernels and is_ranked:
            tensors.copy_in_kernel(self, source, target)
        else:
            self.op("memref.copy", source, target)

    def duplicate(self, memref: Value, with_elements: bool = True) -> Value:
        """A new buffer without a layout."""
        has_rank = isinstance(memref.type, t.MemRefType) or memref.made_by("memref.cast")

        def of_ranked(source: Value) -> Value:
            fresh = self.aligned(temporary_like(self, source, buffers.plain_type(source.type)))
            if with_elements and has_rank:
                self.copy_into(source, fresh)
            elif with_elements:  # A kernel for each rank would take long to compile.
                self.op("memref.copy", source, fresh)
            return fresh

        return buffers.through_ranked(self, memref, of_ranked)

    def suited(self, memref: Value, type: Type) -> Value:
        """The memref or else a copy, which can be cast to a type."""
        if buffers.always_casts(memref.type, type):
            return memref
        if buffers.always_casts(buffers.plain_type(memref.type), type):
            return self.duplicate(memref)
        fresh = self.aligned(temporary_like(self, memref, type))
        self.copy_into(memref, fresh)
        return fresh

    def as_type(self, memref: Value, type: Type) -> Value:
        return tensors.cast(self, self.suited(memref, type), type)

    # Buffers that may be written

    def writable(self, op: Operation, at: int, ignored: int | None = None) -> Placed:
        """An operand's own buffer if the op may write that, or else a copy."""
        placed = self.places[op.operands[at]]
        if self.options.in_place and self.places.may_write(op, at, ignored):
            return placed
        return self.new(self.duplicate(placed.memref, reads(op, at)))

    @contextmanager
    def updating(self, op: Operation, places: Sequence[int]) -> Iterator[list[Placed]]:
        """The buffers in which an op updates some operands. Nothing else writes them meanwhile."""
        targets = []
        for at in places:
            targets.append(self.writable(op, at))
            targets[-1].storage.whole.locks += 1
        yield targets
        for target in targets:
            target.storage.whole.locks -= 1

    def handed_over(self, op: Operation, at: int) -> Value:
        """An operand's value in a plain buffer that is the op's from now on."""
        memref, storage = self.places[op.operands[at]]
        is_free = self.options.in_place and storage.is_own and _is_plain(memref)
        if not is_free or not self.places.may_write(op, at):
            return self.duplicate(memref)
        storage.locks += 1
        return memref

    def given_up(self, tensor: Value, holder: Operation) -> Value:
        """A tensor that leaves a region of `holder`, in a plain buffer that nothing else has."""
        memref, storage = self.places[tensor]
        is_free = storage.is_own and not storage.locks and self.places.is_local(storage, holder)
        if not is_free or not _is_plain(memref):
            return self.duplicate(memref)
        storage.locks += 1
        return memref

    def write_back(self, tensor: Value, target: Value) -> None:
        """Make sure that an updated form of the tensor that was in `target` is there too."""
        if self.memref(tensor) is not target:
            self.copy_into(self.memref(tensor), target)


def _is_plain(memref: Value) -> bool:
    if isinstance(memref.type, t.MemRefType):
        return memref.type is buffers.plain_type(memref.type)
    maker = memref.made_by("memref.cast", "memref.reshape")
    return maker is not None and _is_plain(maker.operands[0])
