"""The stages that take the kernels of a `gpu.module` to a `spirv.module`."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import TypeAlias

from mlirun.builders import emit
from mlirun.dialects.gpu.kernels import is_kernel
from mlirun.dialects.spirv.attributes import (
    ENTRY_POINT_ABI,
    INTERFACE_VAR_ABI,
    EntryPointAbi,
    InterfaceVarAbi,
)
from mlirun.dialects.spirv.types import MatrixType, PointerType
from mlirun.ir import types as t
from mlirun.ir.attributes import DictAttr, IntegerAttr, wrapped
from mlirun.ir.base import Attribute
from mlirun.ir.builder import Builder
from mlirun.ir.core import Block, Operation, Region, Value, types_of
from mlirun.ir.rewrite import CAST, Rewriter
from mlirun.ir.symbols import SymbolTable, name_of
from mlirun.passes.control.structurize import structurize
from mlirun.passes.expand import arith, gpu, memref, vector
from mlirun.passes.expand.stages import expand_float8, expand_for_spirv
from mlirun.passes.kernels.helpers import InlineThreadHelpers
from mlirun.passes.manager.base import Context
from mlirun.passes.simplify import canonicalize
from mlirun.passes.simplify.cleanup import remove_dead_ops
from mlirun.passes.to_spirv import control, exchange, matrices, threads, wide_accesses
from mlirun.passes.to_spirv.barriers import mark_workgroup_barriers
from mlirun.passes.to_spirv.convergence import converge_at_subgroup_ops, lift_barriers_from_branches
from mlirun.passes.to_spirv.division import shorten_divisions
from mlirun.passes.to_spirv.indices import LEFT_CASTS
from mlirun.passes.to_spirv.instructions import INSTRUCTIONS, Converter
from mlirun.passes.to_spirv.memory import lower_memory
from mlirun.passes.to_spirv.numerics import simplify_numerics
from mlirun.passes.to_spirv.ordering import choose_memory_model, fence_atomics
from mlirun.passes.to_spirv.rewriter import Environment, KernelRewriter
from mlirun.passes.to_spirv.scalarize import scalarize, split_carried_vectors
from mlirun.passes.to_spirv.stopped_threads import idle_instead_of_exiting
from mlirun.passes.workarounds.choice import work_around_arithmetic, work_around_control

_EXPANSIONS = {
    **arith.INDEX,
    **LEFT_CASTS,
    **arith.AFFINE,
    **gpu.NO_CLUSTERS,
    **memref.VIEWS,
    **memref.COMPOUND,
    **memref.COPY,
    **vector.VECTOR,
    **vector.TRANSFERS,
    **control.SIMPLER,
}
_Tidy: TypeAlias = Callable[[Operation], None]
_ONLY_UNDER_RUN = ("gpu.printf", "cf.assert")


def convert_module(
    source: Operation, env: Environment, builder: Builder, simplify: bool = True
) -> Operation:
    """Build the `spirv.module` for a `gpu.module`, which is left as it is."""
    work = source.clone({})
    InlineThreadHelpers(everything=True).run(work, Context())
    expand_for_spirv(work)
    if env.is_kernel:
        models = f"Physical{env.index.width}", "OpenCL"
    else:
        models = "PhysicalStorageBuffer64" if env.device else "Logical", "GLSL450"
    module = builder.op(
        "spirv.module",
        regions=[Region([Block()])],
        sym_name=f"__spv__{name_of(source)}",
        addressing_model=models[0],
        memory_model=models[1],
    )
    globals, tidy = SymbolTable(module), canonicalize.tidy if simplify else remove_dead_ops
    for kernel in filter(is_kernel, work.body.ops()):
        if kernel.name != "gpu.func":
            raise kernel.error("is a kernel that is already lowered; only a 'gpu.func' converts")
        globals.record(_convert_kernel(kernel, env, globals, tidy))
    if not env.is_kernel:
        choose_memory_model(module, env)
    return module


def _convert_kernel(
    kernel: Operation, env: Environment, globals: SymbolTable, tidy: _Tidy
) -> Operation:
    abi = kernel.attrs.get(ENTRY_POINT_ABI) if env.device is None else EntryPointAbi()
    has_size = isinstance(abi, EntryPointAbi) and abi.workgroup_size is not None
    if not (has_size or env.is_kernel or env.device):
        raise kernel.error(
            f"needs {ENTRY_POINT_ABI} = #{ENTRY_POINT_ABI}<workgroup_size = [x, y, z]>"
            " under upstream's SPIR-V convention; `mlirun run` needs none"
        )
    rw = KernelRewriter(kernel, env, globals)
    tidy(kernel)
    matrices.give_cooperative_types(kernel, env)
    _check_types(kernel, env)
    fence_atomics(kernel, env)
    _expand(rw, tidy)
    if env.is_general_shader:
        mark_workgroup_barriers(kernel)
    lower_memory(rw)
    if env.cuts_loops and kernel.find("scf.for", "scf.while"):
        threads.mask_spare_lanes(rw)
    rw.run(threads.THREADS)
    if env.is_general_shader:
        threads.declare_block_size(rw)
    _give_index_its_width(kernel, env.index)
    expand_float8(kernel)
    simplify_numerics(rw)
    if not env.is_kernel:
        shorten_divisions(kernel)
    quirks = env.device.quirks if env.device else ()
    work_around_arithmetic(kernel, quirks, rw.disguised)
    tidy(kernel)
    work_around_control(kernel, quirks, partial(threads.disguised_by_thread, rw))
    Converter(kernel, env, globals).run(INSTRUCTIONS | control.CONTROL | matrices.INSTRUCTIONS)
    remove_dead_ops(kernel)
    for op in kernel.walk()[1:]:
        if not op.name.startswith("spirv.") and op.name != CAST:
            hint = "; `mlirun run` supports it" if op.name in _ONLY_UNDER_RUN else ""
            raise op.error(f"cannot be converted to SPIR-V{hint}")
    for op in kernel.find(CAST):
        raise op.error("cannot be converted to SPIR-V")
    return _make_function(kernel, env, abi or EntryPointAbi(), globals.module)


def _check_types(kernel: Operation, env: Environment) -> None:
    for op in kernel.walk():
        if op.name in ("func.call", "func.call_indirect"):
            raise op.error("needs a function with a body: SPIR-V kernels inline every call")
        for value in [x for x in kernel.body.args if x.users] if op is kernel else op.results:
            type = value.type
            if isinstance(type, t.AnyMemRefType | MatrixType) or t.scalar_of(type) is t.index:
                continue
            if not t.is_number(t.scalar_of(type)) or t.bit_width(type) > 64:
                raise op.error(f"uses {type}, which SPIR-V kernels do not support")
            if t.bit_width(type) > 32:
                env.require(op, "Float64" if t.is_float_like(type) else "Int64", str(type))


def _expand(rw: KernelRewriter, tidy: _Tidy) -> None:
    """Afterwards there are only scalar ops, plain accesses, and `scf.if`, `for` and `while`."""
    kernel, env = rw.root, rw.env
    rw.run(_EXPANSIONS)
    if env.is_general_shader:
        wide_accesses.move_as_words(rw)
    scalarize(rw)
    structurize(kernel)
    if env.device is None:  # Its subgroup size is only a hint, which all_reduce can do without.
        rw.run(threads.GROUP_OPS | {"gpu.all_reduce": exchange.all_reduce})
    elif env.lanes > 1 and exchange.EMULATED not in kernel.attrs:
        rw.run(threads.GROUP_OPS)
    else:
        rw.lanes = exchange.EMULATED_LANES
        converge_at_subgroup_ops(kernel)
        idle_instead_of_exiting(kernel)
        rw.run(exchange.BY_MEMORY)
        if env.has_quirk("mistakes_skipped_barriers"):
            lift_barriers_from_branches(kernel)
    structurize(kernel)  # The steps above may have made regions and vector ops again.
    if env.is_general_shader:
        split_carried_vectors(kernel)
    scalarize(rw)
    tidy(kernel)


def _give_index_its_width(kernel: Operation, integer: t.IntegerType) -> None:
    def retype(value: Value) -> None:
        if t.scalar_of(value.type) is t.index:
            value.type = t.shaped_like(value.type, integer)

    def cast(rw: Rewriter, op: Operation) -> Value:
        return emit.resize(rw, op.operands[0], op.result.type, signed=op.name == "arith.index_cast")

    for op in kernel.walk():
        if op.name == "arith.constant" and op.result.type is t.index:
            value = op["value"].value
            if not -(1 << integer.width - 1) <= value < 1 << integer.width:
                raise op.error(f"has an index that does not fit {integer.width} bits")
            op.props["value"] = IntegerAttr(wrapped(value, integer), integer)
        for value in op.own_values():
            retype(value)
    Rewriter(kernel).run(dict.fromkeys(("arith.index_cast", "arith.index_castui"), cast))


def _make_function(
    kernel: Operation, env: Environment, abi: Attribute, module: Operation
) -> Operation:
    inputs = types_of(kernel.body.args)
    bindings = [
        InterfaceVarAbi(0, at, None if isinstance(type, PointerType) else "StorageBuffer")
        for at, type in enumerate(inputs)
    ]
    for at, written in enumerate(kernel["arg_attrs"] or () if env.device is None else ()):
        if isinstance(own := written.get(INTERFACE_VAR_ABI), InterfaceVarAbi):
            bindings[at] = own
    attributes = tuple(DictAttr.of({INTERFACE_VAR_ABI: binding}) for binding in bindings)
    return Builder(kernel.loc, module.body).op(
        "spirv.func",
        regions=[Region(kernel.regions[0].take_blocks())],
        attrs={ENTRY_POINT_ABI: abi},
        sym_name=name_of(kernel),
        function_type=t.FunctionType(inputs, ()),
        function_control="None",
        arg_attrs=None if env.is_kernel or not inputs else attributes,
    )
