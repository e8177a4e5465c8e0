"""Which of the host's loops every device could run."""

from __future__ import annotations

from mlirun.analysis.calls import CallGraph, reached_functions
from mlirun.dialects.gpu.attributes import GLOBAL, is_workgroup
from mlirun.dialects.mlirun import CHECK_APART, IS_INSIDE, LOAD_INSIDE, POISON_UNLESS
from mlirun.ir import types as t
from mlirun.ir.attributes import IntegerAttr
from mlirun.ir.base import Type
from mlirun.ir.core import Operation
from mlirun.ir.effects import effects_of
from mlirun.support.limits import MOST_THREAD_ELEMENTS

_DIALECTS = frozenset(
    {"affine", "arith", "cf", "complex", "index", "linalg", "math", "memref", "scf", "ub", "vector"}
)
_OWN_OPS = (IS_INSIDE, LOAD_INSIDE, POISON_UNLESS, CHECK_APART, "mlirun.not_finite")
_OTHER_OPS = ("func.func", "func.return", *_OWN_OPS)


def is_block_op(op: Operation) -> bool:
    """Whether the op makes sense only for a block of threads as a whole."""
    if op.name in ("memref.alloc", "memref.alloca", "memref.dealloc"):
        type = (op.results or op.operands)[0].type
        return is_workgroup(type) and isinstance(type, t.MemRefType) and type.count is not None
    return op.name == "gpu.barrier"


def _needs_host(op: Operation) -> bool:
    effects = effects_of(op)
    if effects is None or effects.prints:  # People expect the lines in order.
        return True
    return effects.allocates == "heap" or bool(effects.frees or effects.exposes)


def _suits(type: Type) -> bool:
    if isinstance(type, t.MemRefType):
        is_reachable = type.space in (None, GLOBAL, IntegerAttr(1)) or is_workgroup(type)
        is_flat = not isinstance(type.element, t.AnyMemRefType)
        return is_reachable and is_flat and type.strided is not None and _suits(type.element)
    scalar = type.part if isinstance(type, t.ComplexType) else t.scalar_of(type)
    return t.is_number(scalar) and t.bit_width(scalar) in (1, 8, 16, 32, 64)


class Eligibility:
    def __init__(self, module: Operation) -> None:
        self.graph = CallGraph(module)
        self._table = self.graph.symbols.table(module)
        self.in_kernels: set[Operation] = set()  # Functions that kernels call.
        self._callable: set[Operation] = set()
        for function in self.graph.callees_first():  # This leaves out the recursive ones.
            if self.admits(function):
                self._callable.add(function)
        for launch in module.find("gpu.launch"):
            self.note_kernel(launch)

    def admits(self, root: Operation, as_block: bool = False) -> bool:
        return all(
            (as_block and is_block_op(op)) or self._admits_one(op, root) for op in root.walk()
        )

    def _admits_one(self, op: Operation, root: Operation) -> bool:
        if op.name == "func.call":
            is_known = self._table.get(op["callee"]) in self._callable
        elif op.name == "memref.alloca":
            size = t.as_memref(op.result.type).count
            is_known = size is not None and size <= MOST_THREAD_ELEMENTS and not is_block_op(op)
        else:
            is_plain = op.name.partition(".")[0] in _DIALECTS and not _needs_host(op)
            is_known = is_plain or op.name in _OTHER_OPS
        return is_known and all(
            _suits(value.type) and (not is_workgroup(value.type) or root.defines(value))
            for value in op.operands + op.results
        )

    def note_kernel(self, root: Operation) -> None:
        self.in_kernels.update(reached_functions([root], self.graph.symbols))


_PARALLEL_LOOPS = ("scf.parallel", "scf.forall", "affine.parallel")


def is_linalg_nest(op: Operation) -> bool:
    return op.name.startswith("linalg.") and bool(op.regions)


def is_parallel_work(op: Operation) -> bool:
    return op.name in _PARALLEL_LOOPS or is_linalg_nest(op)
