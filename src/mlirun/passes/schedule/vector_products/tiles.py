"""Seeing vectors of rank 2 as the factors and sums of matrix products."""

from __future__ import annotations

from typing import NamedTuple

from mlirun.dialects.vector.memory import moved_type, transfer_dimensions
from mlirun.ir import types as t
from mlirun.ir.affine import Dim
from mlirun.ir.base import Type
from mlirun.ir.core import Operation, Value
from mlirun.ir.folding import constant_of

# The ops that work on sums, and their names in `gpu.subgroup_mma_elementwise`.
ELEMENTWISE = {
    **{f"arith.{x}": x for x in "addf subf mulf divf addi subi muli".split()},
    "arith.maximumf": "maxf", "arith.minimumf": "minf", "arith.negf": "negatef",
    "arith.divsi": "divs", "arith.divui": "divu", "arith.extf": "extf",
}  # fmt: skip


class Window(NamedTuple):
    """Where a transfer finds its matrix."""

    transfer: Operation
    dims: list[int | None]  # The memref's, for the rows and columns. None where they repeat.
    shape: tuple[int, ...]
    stride: int  # That of the one which is not the memref's last.

    @property
    def is_transposed(self) -> bool:
        return self.dims[0] == len(self.transfer.group("indices")) - 1


class Factor(NamedTuple):
    source: Value  # It is read from memory, or the same in all elements.
    is_transposed: bool
    is_unsigned: bool

    @property
    def shape(self) -> tuple[int, ...]:
        return t.as_vector(self.source.type).shape[:: -1 if self.is_transposed else 1]

    @property
    def element(self) -> Type:
        return t.scalar_of(self.source.type)


def window_of(transfer: Operation, is_transposed: bool = False) -> Window | None:
    memref, dims = transfer.operand("memref").type, transfer_dimensions(transfer)
    if not isinstance(memref, t.MemRefType) or memref.element is not moved_type(transfer).element:
        return None
    is_masked = transfer.group("mask") or (transfer.parent and transfer.parent.has("fixed_body"))
    layout = memref.strided
    if is_masked or not all(transfer["in_bounds"]) or len(dims) != 2 or layout is None:
        return None
    if memref.rank - 1 not in dims or layout.strides[-1] != 1:
        return None
    other = dims[dims[0] == memref.rank - 1]
    stride = 0 if other is None else layout.strides[other]
    if stride is None or stride < 0:
        return None
    order = -1 if is_transposed else 1
    return Window(transfer, dims[::order], moved_type(transfer).shape[::order], stride)


def is_source(value: Value) -> bool:
    if read := value.made_by("vector.transfer_read"):
        return window_of(read) is not None
    spread = value.made_by("vector.broadcast")
    is_splat = getattr(constant_of(value), "is_splat", False)
    return is_splat or (spread is not None and t.is_number(spread.operands[0].type))


def _factor(value: Value, is_transposed: bool) -> Factor | None:
    """Widening is left to the product, which does it exactly."""
    widenings = []
    while op := value.made_by("vector.transpose", "arith.extf", "arith.extsi", "arith.extui"):
        is_transposed ^= op.props.get("permutation") == (1, 0)
        widenings += [op.name] * (op.name != "vector.transpose")
        value = op.operands[0]
    is_plain = len(widenings) <= 1 and is_source(value)
    return Factor(value, is_transposed, "arith.extui" in widenings) if is_plain else None


def factors_of(contract: Operation) -> tuple[Factor, Factor] | None:
    """The left and right one, if it is a plain matrix product."""
    *walks, sums = (map.results for map in contract["indexing_maps"])
    depths = [Dim(at) for at, x in enumerate(contract["iterator_types"]) if x == "reduction"]
    is_masked = contract.parent and contract.parent.has("fixed_body")
    if is_masked or contract["kind"] != "add" or (len(sums), len(depths)) != (2, 1):
        return None
    found = []
    for wanted in ((sums[0], depths[0]), (depths[0], sums[1])):
        pairs = zip(contract.operands, walks, strict=False)
        found += [_factor(x, walk != wanted) for x, walk in pairs if walk in (wanted, wanted[::-1])]
    match found:
        case [Factor() as left, Factor() as right] if left.element is right.element:
            return left, right
    return None


def sums_around(contract: Operation) -> list[Value] | None:
    """All values that a product's sums come from or become, if each could be a matrix."""
    found, pending = {contract.result: None}, [contract.result]
    while pending:
        value = pending.pop()
        if is_source(value):  # Its other users keep the vector.
            continue
        for joined in (_made_from(value), *(_made_into(user, value) for user in value.users)):
            if joined is None:
                return None
            pending += [each for each in joined if each not in found]
            found.update(dict.fromkeys(joined))
    return list(found)


def _carried(loop: Operation, at: int) -> list[Value]:
    groups = loop.group("inits"), loop.body.args[1:], loop.body.terminator.operands, loop.results
    return [group[at] for group in groups]


def _made_from(value: Value) -> list[Value] | None:
    op = value.owner
    if op and op.name in ("scf.for", "affine.for"):
        return _carried(op, (op.results if value.op else op.body.args[1:]).index(value))
    if op and op.name == "vector.contract" and factors_of(op):
        return [op.operand("acc")]
    return op.operands if op and op.name in ELEMENTWISE else None


def _made_into(user: Operation, value: Value) -> list[Value] | None:
    loop = user.parent if user.has("terminator") else user
    if loop and loop.name in ("scf.for", "affine.for"):
        passed = user.group("inits") if user is loop else user.operands
        return [x for at, each in enumerate(passed) if each is value for x in _carried(loop, at)]
    if user.name == "vector.transfer_write":
        return [] if window_of(user) else None
    is_sum = user.name == "vector.contract" and value not in user.operands[:2]
    return user.results if is_sum or user.name in ELEMENTWISE else None
