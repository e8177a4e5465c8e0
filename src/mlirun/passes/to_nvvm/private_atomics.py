"""Atomics on a thread's own memory, for which PTX has no instruction and no need."""

from __future__ import annotations

from mlirun.builders import emit
from mlirun.builders.atomics import update_plainly
from mlirun.dialects.gpu.kernels import buffers_of, is_kernel
from mlirun.dialects.llvm.types import PointerType
from mlirun.ir import types as t
from mlirun.ir.core import Operation, Value
from mlirun.ir.effects import behind_views
from mlirun.ir.rewrite import KEEP, Replacement, Rewriter

ATOMICS = ("memref.atomic_rmw", "memref.generic_atomic_rmw")


def expand_private_atomics(module: Operation) -> None:
    private = {op.result for op in module.find("memref.alloca")}
    private.update(x for function in module.find("gpu.func") for x in buffers_of(function)[1])
    if not private:
        return
    visible = {op.result for op in module.find("memref.get_global", "gpu.dynamic_shared_memory")}
    visible.update(x for op in module.find("gpu.func") if is_kernel(op) for x in op.body.args)
    pending = set(module.find(*ATOMICS))

    def expand(rw: Rewriter, op: Operation) -> Replacement:
        root = behind_views(op.operand("memref"))
        if root in private:
            return update_plainly(rw, op)
        if root in visible or op not in pending or t.as_memref(op.operand("memref").type).space:
            return KEEP
        return emit.if_(
            rw,
            _is_private(rw, op.operand("memref")),
            lambda: [update_plainly(rw, op)],
            lambda: rw.insert(op.clone({})).results,
        )

    Rewriter(module).run(dict.fromkeys(ATOMICS, expand))


def _is_private(rw: Rewriter, memref: Value) -> Value:
    address = rw("memref.extract_aligned_pointer_as_index", memref, to=t.index)
    pointer = rw("llvm.inttoptr", emit.resize(rw, address, t.i64), to=PointerType())
    return rw("llvm.call_intrinsic", [pointer], to=t.i1, intrin="llvm.nvvm.isspacep.local")
