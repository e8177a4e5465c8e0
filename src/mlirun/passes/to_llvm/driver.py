"""The order of every conversion to the llvm dialect: expand, flatten control flow, convert."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from mlirun.ir.core import Operation
from mlirun.ir.definition import REGISTRY
from mlirun.ir.rewrite import Pattern, Rewriter
from mlirun.passes.control.scf_to_cf import lower_scf
from mlirun.passes.expand import arith, math
from mlirun.passes.expand import memref as memref_expansions
from mlirun.passes.expand import vector as vector_expansions
from mlirun.passes.expand.stages import expand_float8, expand_rare_ops, flatten_shaped_vectors
from mlirun.passes.simplify.cleanup import remove_dead_ops
from mlirun.passes.to_llvm import allocations, control, memref, numbers, vector
from mlirun.passes.to_llvm.converter import Converter

EXPANSIONS: Mapping[str, Pattern] = {
    **arith.DIVISIONS,
    **arith.EXTENDED,
    **arith.INDEX,
    **arith.AFFINE,
    **math.MATH,
    **memref_expansions.VIEWS,
    **memref_expansions.COMPOUND,
    **vector_expansions.TRANSFERS,
    **vector_expansions.PRINT,
    **vector_expansions.VECTOR,
    **allocations.EXPANSIONS,
    **memref.EXPANSIONS,
    **control.EXPANSIONS,
}
PATTERNS: Mapping[str, Pattern] = {
    **numbers.PATTERNS,
    **control.PATTERNS,
    **allocations.PATTERNS,
    **memref.PATTERNS,
    **vector.PATTERNS,
}


def convert(
    converter: Converter,
    patterns: Mapping[str, Pattern] = PATTERNS,
    expansions: Mapping[str, Pattern] = EXPANSIONS,
    expander: Rewriter | None = None,
    dialects: Collection[str] | None = None,
    skip: str | None = None,
) -> None:
    """Convert the ops of `dialects`, by default of all, and whatever they expand into."""
    root = converter.root
    others: set[Operation] = set()
    if dialects is not None:
        flatten_shaped_vectors(root)
        others = {op for op in root.walk() if op.name.partition(".")[0] not in dialects}

    def is_wanted(op: Operation) -> bool:
        return op not in others

    expand_rare_ops(root, dialects)
    (expander or Rewriter(root)).run(expansions, skip=skip, only=is_wanted)
    expand_float8(root, skip, is_wanted)
    lower_scf(root, skip, is_wanted)
    if "mpi.init" in REGISTRY.ops:  # Some program has named the dialect.
        from mlirun.passes.to_llvm import mpi

        patterns = {**patterns, **mpi.PATTERNS}
    converter.run(patterns, skip=skip, only=is_wanted)
    remove_dead_ops(root)
