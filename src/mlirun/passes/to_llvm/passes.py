"""Upstream's conversions of single dialects, and of all that need no device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar, Literal

from mlirun.ir.attributes import UNIT
from mlirun.ir.core import Operation
from mlirun.passes.expand.passes import ComplexToStandard
from mlirun.passes.manager.base import Context, Pass, run_steps
from mlirun.passes.manager.text import make_step
from mlirun.passes.to_llvm.allocations import heap_patterns
from mlirun.passes.to_llvm.control import C_INTERFACE
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.driver import PATTERNS, convert
from mlirun.targets import target_name

_DEVICE_FREE = "arith cf complex func index math memref mpi ub vector".split()


def check_index_width(width: int) -> None:
    if width not in (0, 32, 64):
        raise ValueError("needs an index-bitwidth of 32 or 64")


class _OneDialect(Pass):
    dialect: ClassVar[str]

    def converter(self, op: Operation) -> Converter:
        return Converter(op)

    def run(self, op: Operation, context: Context) -> None:
        convert(self.converter(op), dialects=[self.dialect])


@dataclass(frozen=True)
class _WithIndexWidth(_OneDialect):
    index_bitwidth: int = 0

    def __post_init__(self) -> None:
        check_index_width(self.index_bitwidth)

    def converter(self, op: Operation) -> Converter:
        return Converter(op, self.index_bitwidth)


class ArithToLLVM(_WithIndexWidth):
    """Convert the arith dialect to llvm."""

    name, dialect = "convert-arith-to-llvm", "arith"


class ControlFlowToLLVM(_WithIndexWidth):
    """Convert the cf dialect to llvm."""

    name, dialect = "convert-cf-to-llvm", "cf"


class IndexToLLVM(_WithIndexWidth):
    """Convert the index dialect to llvm."""

    name, dialect = "convert-index-to-llvm", "index"


@dataclass(frozen=True)
class MemRefToLLVM(_WithIndexWidth):
    """Convert the memref dialect to llvm."""

    name, dialect = "finalize-memref-to-llvm", "memref"

    use_aligned_alloc: bool = False
    use_generic_functions: bool = False

    def run(self, op: Operation, context: Context) -> None:
        heap = heap_patterns(self.use_aligned_alloc, self.use_generic_functions)
        convert(self.converter(op), {**PATTERNS, **heap}, dialects=[self.dialect])


class UBToLLVM(_WithIndexWidth):
    """Convert the ub dialect to llvm."""

    name, dialect = "convert-ub-to-llvm", "ub"


@dataclass(frozen=True)
class ComplexToLLVM(ComplexToStandard):
    """Convert the complex dialect to llvm."""

    name = "convert-complex-to-llvm"

    def run(self, op: Operation, context: Context) -> None:
        self.choose_division(op)
        convert(Converter(op), dialects=["complex"])


@dataclass(frozen=True)
class MathToLLVM(_OneDialect):
    """Convert the math dialect to llvm intrinsics and calls of the C library."""

    name, dialect = "convert-math-to-llvm", "math"

    approximate_log1p: bool = True  # A permission. The library's function is always called.


@dataclass(frozen=True)
class VectorToLLVM(_OneDialect):
    """Convert the vector dialect to llvm."""

    name, dialect = "convert-vector-to-llvm", "vector"

    # These permit or promise what could make the code faster. The plain code is right for each.
    reassociate_fp_reductions: bool = False
    force_32bit_vector_indices: bool = True
    use_vector_alignment: bool = False
    enable_amx: bool = False
    enable_arm_bf16: bool = False
    enable_arm_i8mm: bool = False
    enable_arm_neon: bool = False
    enable_arm_sve: bool = False
    enable_x86vector: bool = False
    # Ways to the same values. Both ops always become shuffles and elementwise ops.
    vector_contract_lowering: Literal["dot", "llvmintr", "outerproduct", "parallelarith"] = "dot"
    vector_transpose_lowering: Literal["eltwise", "llvmintr", "shuffle1d", "shuffle16x16"] = (
        "eltwise"
    )


@dataclass(frozen=True)
class FuncToLLVM(_WithIndexWidth):
    """Convert the func dialect to llvm."""

    name, dialect = "convert-func-to-llvm", "func"

    use_bare_ptr_memref_call_conv: bool = False

    def converter(self, op: Operation) -> Converter:
        return Converter(op, self.index_bitwidth, self.use_bare_ptr_memref_call_conv)


@dataclass(frozen=True)
class ConvertToLLVM(Pass):
    """Convert arith, cf, complex, func, index, math, memref, mpi, ub and vector to llvm."""

    name = "convert-to-llvm"

    filter_dialects: tuple[str, ...] = ()
    dynamic: bool = False  # Whether the target of each gpu.module converts that module.
    allow_pattern_rollback: bool = True  # How upstream's driver works; the result is the same.

    def __post_init__(self) -> None:
        for dialect in set(self.filter_dialects).difference(_DEVICE_FREE):
            raise ValueError(f"cannot convert the dialect '{dialect}'")

    def run(self, op: Operation, context: Context) -> None:
        for module in op.find("gpu.module") if self.dynamic else ():
            if any(target_name(each) == "nvvm.target" for each in module["targets"] or ()):
                run_steps([make_step("convert-gpu-to-nvvm")], module, Context(context.target))
        convert(Converter(op), dialects=self.filter_dialects or _DEVICE_FREE)


class RequestCWrappers(Pass):
    """Mark functions to be given a twin with a C interface."""

    name = "llvm-request-c-wrappers"
    anchor = "func.func"

    def run(self, op: Operation, context: Context) -> None:
        op.attrs[C_INTERFACE] = UNIT
