"""A module of the llvm dialect as LLVM IR text."""

from __future__ import annotations

import re
from collections.abc import Mapping

from mlirun.dialects.llvm.metadata import MODULE_METADATA
from mlirun.dialects.llvm.symbols import FUNCTION_FLAGS
from mlirun.ir.attributes import ArrayAttr, StringAttr
from mlirun.ir.base import Attribute, quoted
from mlirun.ir.core import Operation
from mlirun.ir.symbols import Symbols, name_of, symbol_name
from mlirun.support.errors import CompileError
from mlirun.support.text import joined
from mlirun.syntax.functions import has_body
from mlirun.targets.llvm import constants
from mlirun.targets.llvm.constants import symbol
from mlirun.targets.llvm.function import FunctionWriter, Writer, not_lowered
from mlirun.targets.llvm.instructions import WRITERS, convention, value_attributes, words
from mlirun.targets.llvm.layout import UnsupportedType, alignment_of, size_of, spelt
from mlirun.targets.llvm.lines import LineTables
from mlirun.targets.llvm.names import apart_from_libraries
from mlirun.targets.llvm.storage import SHARED_SPACE, Room, check_function, check_global

_SYMBOL = re.compile(r'@"[^"]*"|"[^"]*"')
_KEYWORD_ATTRIBUTES = (
    "alwaysinline cold convergent hot inlinehint minsize mustprogress nofree noinline norecurse"
    " noreturn nosync nounwind optnone optsize presplitcoroutine returns_twice willreturn"
)


class ModuleWriter:
    """A target subclasses this to add ops, and to mark its kernels."""

    writers: Mapping[str, Writer] = WRITERS
    room = Room()
    constant_space = 0

    def __init__(self, module: Operation) -> None:
        self.module = module
        self.symbols = Symbols()
        self.parts: list[str] = []
        self._global_bytes = 0
        self._renamed: dict[str, str] = {}
        self._helpers: dict[str, None] = {}
        self.lines: LineTables | None = None  # Set by a target whose tools show source lines.

    def text(self) -> str:
        for call in self.module.walk("gpu.module"):  # Each of those has a writer of its own.
            if call.name == "llvm.call" and call["callee"] is not None:
                callee = self.symbols.resolve(call, call["callee"], "llvm.func")
                call.props["CConv"] = callee["CConv"]  # LLVM deletes a call that disagrees.
                if callee["function_type"].is_variadic and call["var_callee_type"] is None:
                    call.props["var_callee_type"] = callee["function_type"]
        for op in self.module.body.ops():
            _check_name(op)
            try:
                self.member(op)
            except UnsupportedType as error:
                raise op.error(f"has the type {error}, which LLVM lacks") from None
        self.finish()
        self.parts += self._helpers
        self.parts += self.lines.metadata if self.lines else ()
        text = "\n\n".join(self.parts) + "\n"
        # The program's symbols are always quoted, and the runtime's own never are.
        renamed = {symbol(old): symbol(new) for old, new in self._renamed.items()}
        return _SYMBOL.sub(lambda x: renamed.get(x[0], x[0]), text) if renamed else text

    def linked_name(self, name: str) -> str:
        """The name in LLVM IR of a function that the program defines."""
        return apart_from_libraries(name)

    def is_free(self, name: str) -> bool:
        """Whether the writer may declare a function of this name."""
        holder = self.symbols.table(self.module).get(name)
        if holder and holder.name == "llvm.mlir.global":
            raise name_taken(holder)
        return holder is None or holder.name.startswith("gpu.") or name in self._renamed

    def member(self, op: Operation) -> None:
        if op.name == "llvm.func":
            self.function(op)
        elif op.name == "llvm.mlir.global":
            self._global_bytes = check_global(op, self._global_bytes, self.room)
            self.variable(op)
        elif op.name not in MODULE_METADATA:
            raise not_lowered(op)

    def variable(self, op: Operation) -> None:
        self.parts.append(global_text(op))

    def opaque_truth(self) -> str:
        space = f"addrspace({self.constant_space})"
        definition = f"@mlirun.true = private {space} constant i1 true"
        self._helpers[definition] = None
        return f"load volatile i1, ptr {space} @mlirun.true"

    def finish(self) -> None:
        """Add whatever needs the whole module to have been seen."""

    def function(
        self, op: Operation, name: str = "", prefix: str | None = None, suffix: str = ""
    ) -> None:
        """Write a function; `prefix` replaces its linkage and convention."""
        type, is_defined = op["function_type"], has_body(op)
        scope = self.lines.scope(op) if self.lines and is_defined else None
        w = FunctionWriter(self.writers, scope.annotation if scope else None, self.opaque_truth)
        names = [w.fresh() for _ in type.inputs]
        attributes = value_attributes(op["arg_attrs"], len(names))
        parameters = list(map(words, map(spelt, type.inputs), attributes, names))
        if prefix is None:
            is_stated = is_defined or op["linkage"] == "extern_weak"
            prefix = words(op["linkage"].replace("external", "") * is_stated, convention(op))
        head = words(
            "define" if is_defined else "declare",
            prefix,
            *value_attributes(op["res_attrs"], 0),
            spelt(type.result),
            f"{symbol(name or name_of(op))}({joined(parameters + ['...'] * type.is_variadic)})",
            *(word for flag, word in FUNCTION_FLAGS.items() if op[flag]),
            *(_passed_through(op, each) for each in op["passthrough"] or ()),
            suffix,
            f"!dbg {scope.node}" if scope else "",
        )
        if is_defined:
            check_function(op, self.room)
            if not name and (linked := self.linked_name(name_of(op))) != name_of(op):
                self._renamed[name_of(op)] = self.symbols.table(self.module).fresh_name(linked)
            w.names.update(zip(op.body.args, names, strict=True))
            head += f" {{\n{w.body(op)}\n}}"
        self.parts.append(head)


def name_taken(holder: Operation) -> CompileError:
    return CompileError(f"the runtime needs the name '@{name_of(holder)}'; rename this", holder.loc)


def _check_name(op: Operation) -> None:
    is_intrinsic = op.name == "llvm.func" and not has_body(op)
    if (symbol_name(op) or "").startswith("llvm.") and not is_intrinsic:
        raise CompileError("LLVM keeps the names that start with 'llvm.' for itself", op.loc)


def _passed_through(op: Operation, attribute: Attribute) -> str:
    parts = attribute.items if isinstance(attribute, ArrayAttr) else (attribute,)
    texts = [part.value for part in parts if isinstance(part, StringAttr)]
    if len(texts) != len(parts) or len(texts) not in (1, 2):
        raise op.error(f"cannot pass {attribute} through to LLVM")
    is_keyword = len(texts) == 1 and texts[0] in _KEYWORD_ATTRIBUTES.split()
    return texts[0] if is_keyword else "=".join(map(quoted, texts))


def global_text(op: Operation, as_zeros: bool = False) -> str:
    """`as_zeros` gives storage that takes no room in the object, and that code may fill."""
    type, linkage, space = op["global_type"], op["linkage"], op["addr_space"]
    if op["value"] is not None or has_body(op):
        value = f"{spelt(type)} zeroinitializer" if as_zeros else constants.initializer(op)
        linkage = re.sub("^external$", "", linkage)
    elif space == SHARED_SPACE and not size_of(type):
        value, linkage = spelt(type), "external"  # Dynamic shared memory.
    else:
        value = spelt(type) + ("" if linkage in ("external", "extern_weak") else " undef")
    if op["thread_local_"]:
        raise op.error("cannot be thread_local: the JIT has no such storage")
    head = words(
        linkage,
        op["unnamed_addr"].replace("none", ""),
        f"addrspace({space})" if space else "",
        "externally_initialized" * op["externally_initialized"],
        "constant" if op["constant"] and not as_zeros else "global",
    )
    return f"{symbol(name_of(op))} = {head} {value}, align {op['alignment'] or alignment_of(type)}"


def outside_symbols(module: Operation) -> dict[str, Operation]:
    """Each name that a module uses but does not define, with an op that uses it."""
    declared = {
        name_of(op)
        for op in module.body.ops()
        if op.name in ("llvm.func", "llvm.mlir.global")
        and not has_body(op)
        and op.props.get("value") is None
        and op["linkage"] == "external"
        and op.props.get("addr_space") != SHARED_SPACE
    }
    found: dict[str, Operation] = {}
    for op in module.walk("gpu.module"):
        if op.name in ("llvm.call", "llvm.mlir.addressof"):
            name = op["callee" if op.name == "llvm.call" else "global_name"]
            if name in declared and not name.startswith("llvm."):
                found.setdefault(name, op)
    return found
