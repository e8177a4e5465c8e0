"""Host functions that do nothing but launch one kernel."""

from __future__ import annotations

from mlirun.dialects.gpu import launch
from mlirun.dialects.gpu.attributes import is_workgroup
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.ir import types as t
from mlirun.ir.attributes import UNIT
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.passes.to_llvm.converter import SHARED_SPACE
from mlirun.program.compile import signatures
from mlirun.program.compile.compiled import Parameter, Signature

_SIZES = tuple(
    Parameter(f"{level} {axis}", "index", "scalar", "index")
    for level in ("grid", "block")
    for axis in "xyz"
)
_SHARED = Parameter("shared", "i32", "scalar", "i32")


def kernels_of(module: Operation) -> dict[str, Operation]:
    return {
        f"{name_of(holder)}::{name_of(op)}": op
        for holder in module.body.ops()
        if holder.name == "gpu.module"
        for op in holder.body.ops()
        if op.name == "gpu.func" and is_kernel(op)
    }


def sharing_globals(module: Operation) -> list[str]:
    """The kernels that Python can launch, of each module with a global that outlasts a launch."""

    def is_lasting(op: Operation) -> bool:
        if op.name == "memref.global":
            return not (op["constant"] or is_workgroup(op["type"]))
        return (
            op.name == "llvm.mlir.global"
            and not op["constant"]
            and op["addr_space"] != SHARED_SPACE
        )

    holders = {
        op.parent for op in module.find("memref.global", "llvm.mlir.global") if is_lasting(op)
    }
    return [
        name
        for name, kernel in kernels_of(module).items()
        if kernel.parent in holders
        and all(x.kind in ("scalar", "memref") for x in signatures.describe(kernel).parameters)
    ]


def add_launcher(module: Operation, name: str) -> Signature:
    """Its parameters are the kernel's, then the grid, the block and the dynamic shared memory."""
    kernel = kernels_of(module)[name]
    assert kernel.parent is not None
    inputs = kernel["function_type"].inputs
    body = Block([*inputs, *[t.index] * len(_SIZES), t.i32])
    b = Builder(kernel.loc, body)
    arguments, (*sizes, shared) = body.args[: len(inputs)], body.args[len(inputs) :]
    path = name_of(kernel.parent), name_of(kernel)
    b.op("gpu.launch_func", (), *sizes, None, None, None, shared, arguments, to=(), kernel=path)
    b.op("func.return")
    function = Builder(kernel.loc, module.body).op(
        "func.func",
        regions=[Region([body])],
        sym_name=SymbolTable(module).fresh_name(name),
        function_type=t.FunctionType(tuple(each.type for each in body.args), ()),
    )
    module.attrs[launch.CONTAINER] = UNIT
    own = signatures.describe(kernel)
    return own._replace(name=name_of(function), parameters=(*own.parameters, *_SIZES, _SHARED))
