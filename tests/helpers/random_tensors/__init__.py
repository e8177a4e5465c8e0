"""Random programs on tensors, against NumPy, and against upstream's bufferisation and runner."""

import contextlib
import io
from functools import partial

from mlirun.builders import emit
from mlirun.builders.memrefs import define_global
from mlirun.ir import types as t
from mlirun.ir.attributes import DenseAttr
from mlirun.ir.builder import Builder
from mlirun.ir.symbols import SymbolTable
from mlirun.syntax.printer import print_module

from helpers import oracle, snippets, support
from helpers.observing import compile_verified
from helpers.random_tensors import model
from helpers.random_tensors.statements import function

BUFFERIZE = "--one-shot-bufferize=bufferize-function-boundaries allow-return-allocs-from-loops"
DEALLOCATE = "--buffer-deallocation-pipeline", "--convert-bufferization-to-memref"


def program(seeds, uses_cf=True):
    """Upstream never finishes some loops of cf branches, so it gets the same with scf."""
    calls = (
        f'vector.print str "== seed{seed}\\n"\n%n{seed} = arith.constant {seed} : index\n'
        f"call @seed{seed}(%n{seed}) : (index) -> ()\n"
        for seed in seeds
    )
    return (
        "".join(function(seed, uses_cf) for seed in seeds)
        + f"func.func @main() {{\n{''.join(calls)}return\n}}\n"
    )


def upstream(text, *flags):
    return support.call(support.upstream("mlir-opt"), *flags, stdin=text).stdout


def expected(seeds):
    return snippets.by_case(model.printed(program(seeds)))


def _by_upstream(seeds):
    flag = f"{BUFFERIZE} function-boundary-type-conversion=identity-layout-map"
    return snippets.by_case(oracle.upstream_output(upstream(program(seeds, False), flag)))


def output(text, device="cpu", **options):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        compile_verified(text, device, **options).main()
    return snippets.by_case(printed.getvalue())


def with_count_of_buffers(text):
    """A program on memrefs that also prints, as the case `left`, how many it has not freed."""
    module, type = oracle.read(text), t.MemRefType((), t.index)
    zero = DenseAttr.of(t.TensorType((), t.index), [0])
    define_global(SymbolTable(module), module.loc, "count", type=type, initial_value=zero)
    for op in module.find("memref.alloc", "memref.dealloc"):
        b = Builder.after(op)
        count = b("memref.get_global", to=type, name="count")
        step = emit.arith(b, "addi", b("memref.load", count), 1 if op.results else -1)
        b.op("memref.store", step, count)
    b = Builder.before(SymbolTable(module).get("main").body.terminator)
    b.op("vector.print", stringLiteral="== left\n")
    b.op("vector.print", b("memref.load", b("memref.get_global", to=type, name="count")))
    return print_module(module)


def _run(device, seeds, **options):
    return output(program(seeds), device, **options)


def _lowered_by_run(seeds):
    flags = "--mlirun-lower-tensors", "--scf-forall-to-for", "--convert-linalg-to-loops"
    return output(with_count_of_buffers(support.opt(program(seeds), *flags)))


def _through(bufferizer, deallocator, seeds):
    text = bufferizer(program(seeds, bufferizer is not upstream), BUFFERIZE)
    sequential = upstream(deallocator(text, *DEALLOCATE), "--scf-forall-to-for")
    return snippets.by_case(oracle.upstream_output(with_count_of_buffers(sequential)))


# Each gives what the programs of some seeds print.
ROUTES = {
    **{kind: partial(_run, kind) for kind in ("cpu", "cuda", "vulkan", "opencl", "rocm")},
    "no_optimize": partial(_run, "cpu", optimize=False),
    "check": partial(_run, "cpu", check=True),
    "upstream": _by_upstream,
    "temporaries": _lowered_by_run,
    "own_passes": partial(_through, support.opt, support.opt),
    "upstream_frees": partial(_through, support.opt, upstream),
    "upstream_bufferizes": partial(_through, upstream, support.opt),
}


def differences(given, wanted):
    return sorted(x for x in given | wanted if given.get(x) != wanted.get(x, "0\n"))
