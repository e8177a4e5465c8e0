"""Upstream's conversions of single dialects, and of all that need no device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from mlirun.ir.attributes import UNIT
from mlirun.ir.core import Operation
from mlirun.passes.manager.base import Context, Pass
from mlirun.passes.to_llvm.control import C_INTERFACE
from mlirun.passes.to_llvm.converter import Converter
from mlirun.passes.to_llvm.driver import convert

_DEVICE_FREE = ("arith", "cf", "complex", "func", "index", "math", "memref", "ub", "vector")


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


class MemRefToLLVM(_WithIndexWidth):
    """Convert the memref dialect to llvm."""

    name, dialect = "finalize-memref-to-llvm", "memref"


class UBToLLVM(_WithIndexWidth):
    """Convert the ub dialect to llvm."""

    name, dialect = "convert-ub-to-llvm", "ub"


class ComplexToLLVM(_OneDialect):
    """Convert the complex dialect to llvm."""

    name, dialect = "convert-complex-to-llvm", "complex"


class MathToLLVM(_OneDialect):
    """Convert the math dialect to llvm intrinsics and calls of the C library."""

    name, dialect = "convert-math-to-llvm", "math"


class VectorToLLVM(_OneDialect):
    """Convert the vector dialect to llvm."""

    name, dialect = "convert-vector-to-llvm", "vector"


@dataclass(frozen=True)
class FuncToLLVM(_WithIndexWidth):
    """Convert the func dialect to llvm."""

    name, dialect = "convert-func-to-llvm", "func"

    use_bare_ptr_memref_call_conv: bool = False

    def converter(self, op: Operation) -> Converter:
        return Converter(op, self.index_bitwidth, self.use_bare_ptr_memref_call_conv)


@dataclass(frozen=True)
class ConvertToLLVM(Pass):
    """Convert arith, cf, complex, func, index, math, memref, ub and vector to llvm."""

    name = "convert-to-llvm"

    filter_dialects: tuple[str, ...] = ()
    allow_pattern_rollback: bool = True  # How upstream's driver works; the result is the same.

    def __post_init__(self) -> None:
        for dialect in set(self.filter_dialects).difference(_DEVICE_FREE):
            raise ValueError(f"cannot convert the dialect '{dialect}'")

    def run(self, op: Operation, context: Context) -> None:
        convert(Converter(op), dialects=self.filter_dialects or _DEVICE_FREE)


class RequestCWrappers(Pass):
    """Mark functions to be given a twin with a C interface."""

    name = "llvm-request-c-wrappers"
    anchor = "func.func"

    def run(self, op: Operation, context: Context) -> None:
        op.attrs[C_INTERFACE] = UNIT
